"""Each fused back end against the PyTorch definition. Without a GPU, Triton's kernels run in its interpreter."""

import os
import subprocess
import sys
from importlib import import_module

import numba
import pytest
import torch

from recon import kernels
from recon.data.bounds import lattice_points
from recon.kernels.fused import FusedBackend
from recon.kernels.lattice import Lattice
from recon.kernels.levels import Levels
from recon.kernels.reference import Backend
from tests.kernels.cases import LEVELS, assert_agree, parameters, with_gradients

needs_triton = pytest.mark.skipif(sys.platform != "linux", reason="Triton is built for Linux only")


@pytest.fixture(params=["numba", pytest.param("triton", marks=needs_triton)])
def fused(request):
    if request.param == "numba":
        return kernels.backend("numba", torch.device("cpu")), "cpu"
    return FusedBackend("triton", import_module("recon.kernels.cuda")), "cuda" if torch.cuda.is_available() else "cpu"


@pytest.mark.parametrize(
    ("seed", "count", "levels", "width"),
    [(0, 70, LEVELS, 16), (1, 1, LEVELS.first(1), 32), (2, 129, Levels(8, 12, 1.6, 12), 64)],
)
def test_field_and_its_gradients(fused, seed, count, levels, width):
    backend, device = fused
    points, *weights = parameters(seed, count, levels, width)
    points[0] = torch.tensor([1.0, -3.0, torch.nan])
    expected = with_gradients(Backend().sdf(points, *weights, levels), weights)
    moved = [each.to(device) for each in (points, *weights)]
    assert_agree(with_gradients(backend.sdf(*moved, levels), weights), expected)
    assert_agree([backend.distance(*moved, levels).cpu()], expected[:1])


def test_encoding_and_its_gradients(fused):
    backend, device = fused
    points, table, _, _ = parameters(3)
    expected = with_gradients(Backend().encode(points, table, LEVELS), [table])
    assert_agree(with_gradients(backend.encode(points.to(device), table.to(device), LEVELS), [table]), expected)


def test_a_sink_receives_the_tables_gradient(fused):
    backend, device = fused
    points, *weights = parameters(4)
    expected = with_gradients(Backend().sdf(points, *weights, LEVELS), weights[:1])[-1]
    sink = torch.ones_like(weights[0], device=device)
    with_gradients(backend.sdf(*(each.to(device) for each in (points, *weights)), LEVELS, sink), weights[1:])
    assert_agree([sink.cpu() - 1], [expected])


def test_derivatives_in_the_points_are_never_a_silent_zero(fused):
    backend, device = fused
    points, *weights = (each.to(device) for each in parameters(5))
    distance, gradient = backend.sdf(points.requires_grad_(), *weights, LEVELS)
    assert_agree(torch.autograd.grad(distance.sum(), points), [gradient])


def test_trace(fused):
    backend, device = fused
    random = torch.Generator().manual_seed(0)
    nodes = lattice_points((41, 37, 45), 0.05)
    values = torch.minimum(nodes.norm(dim=-1) - 0.5, (nodes - torch.tensor([0.5, 0, -0.6])).norm(dim=-1) - 0.2)
    origins = torch.cat([torch.rand(90, 2, generator=random) * 1.4 - 0.7, -torch.ones(90, 1)], 1)
    directions = torch.nn.functional.normalize(torch.randn(90, 3, generator=random) * 0.1 + torch.eye(3)[2], dim=1)
    rays = origins, directions, torch.full((90,), 1.9), torch.tensor(0.06), torch.rand(90, generator=random)
    expected = Backend().trace(Lattice(values, 0.05), *rays, 8)
    ours = backend.trace(Lattice(values.to(device), 0.05), *(each.to(device) for each in rays), 8)
    torch.testing.assert_close(ours.cpu(), expected, atol=2e-3, rtol=0)


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="needs two threads")
def test_numba_gives_the_same_bits_on_any_number_of_threads():
    backend, (points, *weights) = kernels.backend("numba", torch.device("cpu")), parameters(6, count=3000)
    threads, results = numba.get_num_threads(), []
    for count in (1, max(threads, 2)):
        numba.set_num_threads(count)
        results.append(with_gradients(backend.sdf(points, *weights, LEVELS), weights))
    assert all(map(torch.equal, *results, strict=True))


@needs_triton
def test_triton_kernels_compile_for_current_cards(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.kernels.compile_triton", "80", "89", "90"]
    words = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    assert words[::2] == ["encode", "encode", "sdf", "sdf", "sdf_backward", "trace"] * 3
    assert max(map(int, words[1::2])) <= 48 << 10, "every card has this much shared memory for a block"
