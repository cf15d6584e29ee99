"""The grid and its network, fused on tiles that stay in cache.

With inputs e, their Jacobian J, z = hidden e and u = output * activation'(z), the distance is output . activation(z)
and its gradient is J^T hidden^T u. The backward pass carries the tangent J d_gradient through the same layer, in the
right half of each scratch tile, so that one matrix product serves both halves.
"""

from typing import Any

import numpy as np
from numba import prange
from numpy import ndarray

from recon.kernels.cpu.grid import (
    TILE,
    aligned,
    balanced,
    blend,
    coordinate,
    gather,
    grid_scratch,
    helper,
    kernel,
    locate,
    scatter,
    unblend,
)
from recon.kernels.cpu.lanes import LANES, load, sqrt, store, zeros
from recon.kernels.levels import LEADING_INPUTS, SOFTNESS

# Tiles are dealt to this many tasks whatever the thread count, which fixes the order of every sum.
TASKS = 16


@helper
def _tiles(task: int, points: ndarray) -> Any:
    count = points.shape[1] // TILE
    return range(np.int64(task) * count // TASKS, (np.int64(task) + 1) * count // TASKS)


@helper
def _multiply(matrix: ndarray, source: ndarray, target: ndarray) -> None:
    """target = matrix @ source, two rows by four vectors at a time: eight sums in registers."""
    for start in range(0, source.shape[1], 4 * LANES):
        for row in range(0, matrix.shape[0], 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zeros()
            for k in range(matrix.shape[1]):
                a, b = matrix[row, k], matrix[row + 1, k]
                x0, x1 = load(source, (k, start)), load(source, (k, start + LANES))
                x2, x3 = load(source, (k, start + 2 * LANES)), load(source, (k, start + 3 * LANES))
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
            for j in range(4):
                store(target, (row, start + j * LANES), (a0, a1, a2, a3)[j])
                store(target, (row + 1, start + j * LANES), (b0, b1, b2, b3)[j])


@helper
def _add_outer(left: ndarray, right: ndarray, total: ndarray) -> None:
    """total += left @ right^T, with each entry's lanes still to be summed."""
    for row in range(0, left.shape[0], 4):
        for k in range(0, right.shape[0], 2):
            a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zeros()
            for i in range(0, 2 * TILE, LANES):
                a, b = load(right, (k, i)), load(right, (k + 1, i))
                x0, x1 = load(left, (row, i)), load(left, (row + 1, i))
                x2, x3 = load(left, (row + 2, i)), load(left, (row + 3, i))
                a0, a1, a2, a3 = a0 + a * x0, a1 + a * x1, a2 + a * x2, a3 + a * x3
                b0, b1, b2, b3 = b0 + b * x0, b1 + b * x1, b2 + b * x2, b3 + b * x3
            for j in range(4):
                here, beside = (row + j, k * LANES), (row + j, (k + 1) * LANES)
                store(total, here, load(total, here) + (a0, a1, a2, a3)[j])
                store(total, beside, load(total, beside) + (b0, b1, b2, b3)[j])


@helper
def _leading_inputs(points: ndarray, start: int, inputs: ndarray) -> None:
    for i in range(0, TILE, LANES):
        for axis in range(3):
            store(inputs, (axis, i), coordinate(points, axis, start + i))
        store(inputs, (3, i), zeros() + 1.0)


@helper
def _activate(z: Any) -> Any:
    """Squareplus and its first two derivatives."""
    root = sqrt(z * z + SOFTNESS)
    inverse = 1.0 / root
    return (z + root) * 0.5, z * inverse * 0.5 + 0.5, inverse * inverse * inverse * (SOFTNESS / 2)


@kernel
def distance(
    points: ndarray, table: ndarray, hidden: ndarray, output: ndarray, scales: ndarray, layout: ndarray, result: ndarray
) -> None:
    for task in prange(TASKS):
        scratch, inputs, z = grid_scratch(), aligned(hidden.shape[1], TILE), aligned(len(output), TILE)
        for tile in _tiles(task, points):
            _leading_inputs(points, tile * TILE, inputs)
            for level in range(len(scales)):
                locate(points, tile * TILE, scales, layout, level, scratch)
                gather(table, scratch)
                for i in range(0, TILE, LANES):
                    first, second = blend(scratch, i, scales[level])
                    store(inputs, (LEADING_INPUTS + 2 * level, i), first[0])
                    store(inputs, (LEADING_INPUTS + 2 * level + 1, i), second[0])
            _multiply(hidden, inputs, z)
            for i in range(0, TILE, LANES):
                total = zeros()
                for unit in range(len(output)):
                    total = total + output[unit] * _activate(load(z, (unit, i)))[0]
                store(result, (tile * TILE + i,), total)


@helper
def _forward_network(
    tile: int, encoding: ndarray, hidden: ndarray, transposed: ndarray, output: ndarray, work: Any, result: ndarray
) -> None:
    inputs, z = work
    _multiply(hidden, inputs, z)
    for i in range(0, TILE, LANES):
        total = zeros()
        for unit in range(len(output)):
            value, slope, _ = _activate(load(z, (unit, i)))
            total += output[unit] * value
            store(z, (unit, i), output[unit] * slope)
        store(result, (0, tile * TILE + i), total)
    _multiply(transposed, z, inputs)
    for i in range(0, TILE, LANES):
        for axis in range(3):
            total = load(inputs, (axis, i))
            for row in range(encoding.shape[1]):
                total += load(inputs, (LEADING_INPUTS + row, i)) * load(encoding, (tile, row, axis + 1, i))
            store(result, (axis + 1, tile * TILE + i), total)


@kernel
def sdf(
    points: ndarray,
    table: ndarray,
    hidden: ndarray,
    transposed: ndarray,
    output: ndarray,
    scales: ndarray,
    layout: ndarray,
    result: ndarray,
    encoding: ndarray,
) -> None:
    """Fills `result` [4, n], and `encoding` [tiles, features, value and Jacobian, TILE] for the backward pass."""
    for task in prange(TASKS):
        scratch, inputs, z = grid_scratch(), aligned(hidden.shape[1], TILE), aligned(len(output), TILE)
        for tile in _tiles(task, points):
            _leading_inputs(points, tile * TILE, inputs)
            for level in range(len(scales)):
                locate(points, tile * TILE, scales, layout, level, scratch)
                gather(table, scratch)
                for i in range(0, TILE, LANES):
                    both = blend(scratch, i, scales[level])
                    for channel in range(2):
                        store(inputs, (LEADING_INPUTS + 2 * level + channel, i), both[channel][0])
                        for part in range(4):
                            store(encoding, (tile, 2 * level + channel, part, i), both[channel][part])
            _forward_network(tile, encoding, hidden, transposed, output, (inputs, z), result)


@helper
def _inputs_and_tangents(points: ndarray, encoding: ndarray, upstream: ndarray, tile: int, inputs: ndarray) -> None:
    _leading_inputs(points, tile * TILE, inputs)
    for i in range(0, TILE, LANES):
        column = tile * TILE + i
        direction = load(upstream, (1, column)), load(upstream, (2, column)), load(upstream, (3, column))
        for axis in range(3):
            store(inputs, (axis, TILE + i), direction[axis])
        store(inputs, (3, TILE + i), zeros())
        for row in range(encoding.shape[1]):
            tangent = zeros()
            for axis in range(3):
                tangent += load(encoding, (tile, row, axis + 1, i)) * direction[axis]
            store(inputs, (LEADING_INPUTS + row, i), load(encoding, (tile, row, 0, i)))
            store(inputs, (LEADING_INPUTS + row, TILE + i), tangent)


@helper
def _backward_activation(upstream: ndarray, tile: int, output: ndarray, z: ndarray, d_output: ndarray) -> None:
    for unit in range(len(output)):
        total = load(d_output, (unit, 0))
        for i in range(0, TILE, LANES):
            d_distance, tangent = load(upstream, (0, tile * TILE + i)), load(z, (unit, TILE + i))
            value, slope, bend = _activate(load(z, (unit, i)))
            total += d_distance * value + tangent * slope
            store(z, (unit, i), (d_distance * slope + tangent * bend) * output[unit])
            store(z, (unit, TILE + i), slope * output[unit])
        store(d_output, (unit, 0), total)


@helper
def _sum_lanes(source: ndarray, target: ndarray, task: int) -> None:
    for row in range(target.shape[1]):
        for column in range(target.shape[2]):
            total = np.float32(0)
            for lane in range(LANES):
                total += source[row, column * LANES + lane]
            target[task, row, column] = total


@kernel
def network_backward(
    points: ndarray,
    encoding: ndarray,
    upstream: ndarray,
    hidden: ndarray,
    transposed: ndarray,
    output: ndarray,
    d_hidden: ndarray,
    d_output: ndarray,
    d_inputs: ndarray,
) -> None:
    """Fills each task's share of the weights' gradients, and `d_inputs` [tiles, inputs, 2 TILE] for the grid."""
    width, count = hidden.shape
    for task in prange(TASKS):
        inputs, z = aligned(count, 2 * TILE), aligned(width, 2 * TILE)
        hidden_lanes, output_lanes = aligned(width, count * LANES), aligned(width, LANES)
        for tile in _tiles(task, points):
            _inputs_and_tangents(points, encoding, upstream, tile, inputs)
            _multiply(hidden, inputs, z)
            _backward_activation(upstream, tile, output, z, output_lanes)
            _add_outer(z, inputs, hidden_lanes)
            _multiply(transposed, z, d_inputs[tile])
        _sum_lanes(hidden_lanes, d_hidden, task)
        _sum_lanes(output_lanes, d_output, task)


@helper
def _feature_gradient(d_inputs: ndarray, upstream: ndarray, tile: int, row: int, i: int) -> Any:
    sensitivity, column = load(d_inputs, (tile, row, TILE + i)), tile * TILE + i
    return (
        load(d_inputs, (tile, row, i)),
        sensitivity * load(upstream, (1, column)),
        sensitivity * load(upstream, (2, column)),
        sensitivity * load(upstream, (3, column)),
    )


@kernel
def grid_backward(
    points: ndarray, d_inputs: ndarray, upstream: ndarray, scales: ndarray, layout: ndarray, d_table: ndarray
) -> None:
    for task in prange(len(scales)):
        level, scratch = balanced(task, len(scales)), grid_scratch()
        for tile in range(len(d_inputs)):
            locate(points, tile * TILE, scales, layout, level, scratch)
            for i in range(0, TILE, LANES):
                first = _feature_gradient(d_inputs, upstream, tile, LEADING_INPUTS + 2 * level, i)
                second = _feature_gradient(d_inputs, upstream, tile, LEADING_INPUTS + 2 * level + 1, i)
                unblend(scratch, i, scales[level], first, second)
            scatter(d_table, scratch)
