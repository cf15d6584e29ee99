"""Numba kernels, called with tensors. Results do not depend on the number of threads."""

import numba
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from recon.kernels.cpu import field, grid, march
from recon.kernels.lattice import Lattice
from recon.kernels.levels import Levels

TILE = grid.TILE


def share_threads() -> None:
    """Give Numba torch's thread count. Starting Numba's pool resets that count, so it is restored."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def encode(points: Float[Tensor, "3 n"], table: Tensor, levels: Levels) -> tuple[Tensor, Tensor]:
    features = torch.empty(2 * levels.count, points.shape[1])
    jacobian = torch.empty(2 * levels.count, 3, points.shape[1])
    grid.encode(*_arrays(points, table.view(-1), *levels.tensors(points.device), features, jacobian))
    return features, jacobian


def encode_backward(points: Tensor, d_features: Tensor, d_jacobian: Tensor, levels: Levels, d_table: Tensor) -> None:
    grid.encode_backward(*_arrays(points, d_features, d_jacobian, *levels.tensors(points.device), d_table.view(-1)))


def distance(points: Float[Tensor, "3 n"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
    result = torch.empty(points.shape[1])
    field.distance(*_arrays(points, table.view(-1), hidden, output, *levels.tensors(points.device), result))
    return result


def sdf(
    points: Float[Tensor, "3 n"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels
) -> tuple[Float[Tensor, "4 n"], Tensor]:
    result = torch.empty(4, points.shape[1])
    encoding = torch.empty(points.shape[1] // TILE, 2 * levels.count, 4, TILE)
    geometry = levels.tensors(points.device)
    field.sdf(*_arrays(points, table.view(-1), hidden, hidden.T, output, *geometry, result, encoding))
    return result, encoding


def sdf_backward(
    points: Float[Tensor, "3 n"],
    encoding: Tensor,
    upstream: Float[Tensor, "4 n"],
    hidden: Tensor,
    output: Tensor,
    levels: Levels,
    d_table: Tensor,
) -> tuple[Tensor, Tensor]:
    d_hidden, d_output = torch.empty(field.TASKS, *hidden.shape), torch.empty(field.TASKS, len(output), 1)
    d_inputs = torch.empty(len(encoding), hidden.shape[1], 2 * TILE)
    field.network_backward(*_arrays(points, encoding, upstream, hidden, hidden.T, output, d_hidden, d_output, d_inputs))
    field.grid_backward(*_arrays(points, d_inputs, upstream, *levels.tensors(points.device), d_table.view(-1)))
    return d_hidden.sum(0), d_output.sum(0)[:, 0]


def trace(lattice: Lattice, rays: Float[Tensor, "8 n"], band: Tensor, count: int) -> Float[Tensor, "count n"]:
    result = torch.empty(count, rays.shape[1])
    values, columns, depths = _arrays(lattice.values.view(-1), rays, result)
    march.trace(values, tuple(lattice.values.shape), lattice.spacing, columns, np.float32(band.item()), depths)
    return result
