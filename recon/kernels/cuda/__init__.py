"""Triton kernels, called with tensors. Atomic adds make their gradients vary in the last bits from run to run."""

import subprocess
from typing import Any

import torch
import triton
from jaxtyping import Float
from torch import Tensor

from recon.errors import ReconError
from recon.kernels.cuda import field, grid, march
from recon.kernels.cuda.grid import TILE
from recon.kernels.fused import Pass
from recon.kernels.lattice import Lattice
from recon.kernels.levels import FEATURES, Levels


def start() -> None:
    """Triton builds a small C module on first use, and asserts that it finds the driver's library."""
    try:
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, AssertionError, subprocess.CalledProcessError) as error:
        fix = "Install gcc and Python's headers, or set backend=pytorch"
        raise ReconError(f"Triton cannot start ({error}). {fix}") from error


def _launch(kernel: Any, points: Tensor, *arguments: Any, count: int, **options: Any) -> None:
    """One program for each tile of points, with a column for each of `count`. `tl.dot` needs 16 columns or more."""
    n, options = points.shape[1], {"COLUMNS": max(triton.next_power_of_2(count), 16)} | options
    plain = (each.detach() if isinstance(each, Tensor) else each for each in arguments)
    with torch.cuda.device_of(points):
        # Triton 3.9 warns unless fusion is asked for, since its default is to change.
        kernel[n // TILE.value,](points, *plain, n, count, enable_fp_fusion=True, **options)


def encode(points: Float[Tensor, "3 n"], table: Tensor, levels: Levels) -> Pass:
    def backward(d_features: Tensor, d_jacobian: Tensor, d_table: Tensor) -> tuple[()]:
        _launch(grid.encode, points, d_table, *geometry, d_features, d_jacobian, count=count, BACKWARD=True)
        return ()

    geometry, count = levels.tensors(points.device), FEATURES * levels.count
    features, jacobian = points.new_empty(count, points.shape[1]), points.new_empty(count, 3, points.shape[1])
    _launch(grid.encode, points, table, *geometry, features, jacobian, count=count, BACKWARD=False)
    return features, jacobian, backward


def _forward(points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels, gradient: bool) -> Tensor:
    result = points.new_empty(4 if gradient else 1, points.shape[1])
    tensors = table, *levels.tensors(points.device), hidden, output, result
    _launch(field.sdf, points, *tensors, count=hidden.shape[1], WIDTH=len(output), GRADIENT=gradient)
    return result


def distance(points: Float[Tensor, "3 n"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
    return _forward(points, table, hidden, output, levels, gradient=False)[0]


def sdf(points: Float[Tensor, "3 n"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Pass:
    def backward(d_distance: Tensor, d_gradient: Tensor, d_table: Tensor) -> tuple[Tensor, Tensor]:
        """It gathers again, so nothing of the forward pass is kept."""
        (width, count), upstream = hidden.shape, torch.cat([d_distance[None], d_gradient])
        shares = points.new_empty(points.shape[1] // TILE.value, width, count + 1)
        tensors = table, *levels.tensors(points.device), hidden, output, upstream, d_table, shares
        _launch(field.sdf_backward, points, *tensors, count=count, WIDTH=width)
        d_weights = shares.sum(0)
        return d_weights[:, :-1], d_weights[:, -1].contiguous()

    result = _forward(points, table, hidden, output, levels, gradient=True)
    return result[0], result[1:], backward


def trace(lattice: Lattice, rays: Float[Tensor, "8 n"], band: Tensor, count: int) -> Float[Tensor, "count n"]:
    result = rays.new_empty(count, rays.shape[1])
    arguments = lattice.values, *lattice.values.shape, lattice.spacing, band, result
    _launch(march.trace, rays, *arguments, count=count, COLUMNS=triton.next_power_of_2(count), num_warps=1)
    return result.sort(0).values
