"""Numba kernels, called with tensors. Results do not depend on the number of threads."""

import numba
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from recon.kernels.cpu import field, grid, march
from recon.kernels.cpu.grid import TILE
from recon.kernels.fused import Pass
from recon.kernels.lattice import Lattice
from recon.kernels.levels import Levels


def start() -> None:
    """Give Numba torch's thread count. Starting Numba's pool resets that count, so it is restored."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    torch.set_num_threads(threads)


def _arrays(*tensors: Tensor) -> list[np.ndarray]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


def encode(points: Float[Tensor, "3 n"], table: Tensor, levels: Levels) -> Pass:
    def backward(d_features: Tensor, d_jacobian: Tensor, d_table: Tensor) -> tuple[()]:
        grid.encode_backward(*_arrays(points, d_features, d_jacobian, *geometry, d_table.view(-1)))
        return ()

    geometry, n = levels.tensors(points.device), points.shape[1]
    features, jacobian = torch.empty(2 * levels.count, n), torch.empty(2 * levels.count, 3, n)
    grid.encode(*_arrays(points, table.view(-1), *geometry, features, jacobian))
    return features, jacobian, backward


def distance(points: Float[Tensor, "3 n"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Tensor:
    result = torch.empty(points.shape[1])
    field.distance(*_arrays(points, table.view(-1), hidden, output, *levels.tensors(points.device), result))
    return result


def sdf(points: Float[Tensor, "3 n"], table: Tensor, hidden: Tensor, output: Tensor, levels: Levels) -> Pass:
    def backward(d_distance: Tensor, d_gradient: Tensor, d_table: Tensor) -> tuple[Tensor, Tensor]:
        upstream, d_inputs = torch.cat([d_distance[None], d_gradient]), torch.empty(tiles, hidden.shape[1], 2 * TILE)
        d_hidden, d_output = torch.empty(field.TASKS, *hidden.shape), torch.empty(field.TASKS, len(output), 1)
        field.network_backward(*_arrays(points, encoding, upstream, *network, d_hidden, d_output, d_inputs))
        field.grid_backward(*_arrays(points, d_inputs, upstream, *geometry, d_table.view(-1)))
        return d_hidden.sum(0), d_output.sum(0)[:, 0]

    geometry, network, tiles = levels.tensors(points.device), (hidden, hidden.T, output), points.shape[1] // TILE
    result, encoding = torch.empty(4, points.shape[1]), torch.empty(tiles, 2 * levels.count, 4, TILE)
    field.sdf(*_arrays(points, table.view(-1), *network, *geometry, result, encoding))
    return result[0], result[1:], backward


def trace(lattice: Lattice, rays: Float[Tensor, "8 n"], band: Tensor, count: int) -> Float[Tensor, "count n"]:
    result = torch.empty(count, rays.shape[1])
    values, columns, depths = _arrays(lattice.values.view(-1), rays, result)
    march.trace(values, tuple(lattice.values.shape), lattice.spacing, columns, np.float32(band.item()), depths)
    return result
