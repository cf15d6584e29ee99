"""Compile the Triton kernels for some compute capabilities, and print each one's name and shared memory.

The calls are the back end's own, so Triton specialises the arguments as it would on a GPU. Only the launch is left out.
"""

import sys
from types import SimpleNamespace

import torch
import triton
from triton.backends.compiler import GPUTarget

from recon.kernels import cuda
from recon.kernels.fused import FusedBackend
from recon.kernels.lattice import Lattice
from recon.kernels.levels import Levels
from tests.kernels.cases import parameters, with_gradients

run = triton.JITFunction.run


def compile_only(kernel, *arguments, **options):
    compiled = run(kernel, *arguments, **options | {"warmup": True})
    assert compiled.asm["cubin"]
    print(kernel.__name__, compiled.metadata.shared)


triton.JITFunction.run = compile_only
backend, levels = FusedBackend("triton", cuda), Levels(10, 4, 1.5, 9)
points, *weights = parameters(0, levels=levels, width=32)
for card in map(int, sys.argv[1:]):
    driver = SimpleNamespace(
        get_current_target=lambda card=card: GPUTarget("cuda", card, 32),
        get_current_device=lambda card=card: card,
        get_current_stream=lambda _: 0,
    )
    triton.runtime.driver.set_active(driver)
    with_gradients(backend.encode(points, weights[0], levels), weights[:1])
    backend.distance(points, *weights, levels)
    with_gradients(backend.sdf(points, *weights, levels), weights)
    backend.trace(Lattice(torch.zeros(5, 5, 5), 0.1), points, points, points[:, 0], torch.ones(()), points[:, 0], 8)
