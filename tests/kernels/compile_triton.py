"""Compile each Triton kernel for one compute capability, and print its name. It needs no GPU."""

import sys

import triton
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

from recon.kernels.cuda import TILE, field, grid, march

TYPES = {"layout": "*i32", "spacing": "fp32"} | dict.fromkeys(["n", "count", "nx", "ny", "nz"], "i32")
GRID = {"TILE": TILE, "COLUMNS": 16}
NETWORK = {"TILE": TILE, "COLUMNS": 32, "WIDTH": 32}

for kernel, constants in [
    (grid.encode, GRID),
    (grid.encode_backward, GRID),
    (field.sdf, NETWORK | {"GRADIENT": False}),
    (field.sdf, NETWORK | {"GRADIENT": True}),
    (field.sdf_backward, NETWORK),
    (march.trace, {"TILE": TILE, "SLOTS": 8}),
]:
    signature = {name: "constexpr" if name in constants else TYPES.get(name, "*fp32") for name in kernel.arg_names}
    compiled = triton.compile(ASTSource(kernel, signature, constants), target=GPUTarget("cuda", int(sys.argv[1]), 32))
    assert compiled.asm["cubin"]
    print(kernel.__name__)
