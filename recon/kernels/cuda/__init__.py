"""Triton kernels, called with tensors. Atomic adds make their gradients vary in the last bits from run to run."""

import subprocess
from typing import Any

import torch
import triton
from jaxtyping import Float
from torch import Tensor

from recon.errors import ReconError
from recon.kernels.cuda import field, grid, march
from recon.kernels.lattice import Lattice
from recon.kernels.levels import FEATURES, Levels

TILE = 32


def start_driver() -> None:
    """Triton builds a small C module on first use."""
    try:
        triton.runtime.driver.active.get_current_target()
    except (RuntimeError, subprocess.CalledProcessError) as error:
        raise ReconError(
            f"Triton cannot start ({error}). Install gcc and Python's headers, or set backend=pytorch"
        ) from error


def _launch(kernel: Any, points: Tensor, *tensors: Tensor, count: int, **constants: Any) -> None:
    """One program for each tile of points. `tl.dot` needs 16 columns or more."""
    n, columns = points.shape[1], max(triton.next_power_of_2(count), 16)
    with torch.cuda.device_of(points):
        kernel[n // TILE,](points, *(each.detach() for each in tensors), n, count, TILE, columns, **constants)


def encode(points: Float[Tensor, "3 n"], table: Tensor, levels: Levels) -> tuple[Tensor, Tensor]:
    count = FEATURES * levels.count
    features, jacobian = points.new_empty(count, points.shape[1]), points.new_empty(count, 3, points.shape[1])
    _launch(grid.encode, points, table, *levels.tensors(points.device), features, jacobian, count=count)
    return features, jacobian


def encode_backward(points: Tensor, d_features: Tensor, d_jacobian: Tensor, levels: Levels, d_table: Tensor) -> None:
    geometry = levels.tensors(points.device)
    _launch(grid.encode_backward, points, d_features, d_jacobian, *geometry, d_table, count=len(d_features))


def _forward(points: Tensor, table: Tensor, hidden: Tensor, output: Tensor, levels: Levels, gradient: bool) -> Tensor:
    result = points.new_empty(4 if gradient else 1, points.shape[1])
    tensors = table, hidden, output, *levels.tensors(points.device), result
    _launch(field.sdf, points, *tensors, count=hidden.shape[1], WIDTH=len(output), GRADIENT=gradient)
    return result


def distance(points: Float[Tensor, "3 n"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
    return _forward(points, table, hidden, output, levels, gradient=False)[0]


def sdf(
    points: Float[Tensor, "3 n"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels
) -> tuple[Float[Tensor, "4 n"], Tensor]:
    """The backward pass gathers again, so all that it needs kept is the table."""
    return _forward(points, table, hidden, output, levels, gradient=True), table.detach()


def sdf_backward(
    points: Float[Tensor, "3 n"],
    table: Tensor,
    upstream: Float[Tensor, "4 n"],
    hidden: Tensor,
    output: Tensor,
    levels: Levels,
    d_table: Tensor,
) -> tuple[Tensor, Tensor]:
    width, count = hidden.shape
    shares = points.new_empty(points.shape[1] // TILE, width, count + 1)
    tensors = table, upstream, hidden, output, *levels.tensors(points.device), d_table, shares
    _launch(field.sdf_backward, points, *tensors, count=count, WIDTH=width)
    d_weights = shares.sum(0)
    return d_weights[:, :-1], d_weights[:, -1].contiguous()


def trace(lattice: Lattice, rays: Float[Tensor, "8 n"], band: Tensor, count: int) -> Float[Tensor, "count n"]:
    n, result = rays.shape[1], rays.new_empty(count, rays.shape[1])
    sizes = lattice.spacing, *lattice.values.shape, n, count, TILE, triton.next_power_of_2(count)
    with torch.cuda.device_of(rays):
        march.trace[n // TILE,](lattice.values, rays, band.detach(), result, *sizes, num_warps=1)
    return result.sort(0).values
