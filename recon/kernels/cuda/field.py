"""The grid and its network, fused. `kernels/cpu/field.py` explains the algebra.

Products are in full single precision: TF32's ten bits are coarser than the distances that matter.
"""

import triton
import triton.language as tl

from recon.kernels import levels
from recon.kernels.cuda.grid import gather, load_points, scatter

LEADING_INPUTS, SOFTNESS = tl.constexpr(levels.LEADING_INPUTS), tl.constexpr(levels.SOFTNESS)


@triton.jit
def _inputs(
    x: tl.tensor,
    y: tl.tensor,
    z: tl.tensor,
    column: tl.tensor,
    count: int,
    table: tl.tensor,
    scales: tl.tensor,
    layout: tl.tensor,
) -> tuple:
    """The network's inputs and their derivatives in x, y and z."""
    used = (column >= LEADING_INPUTS) & (column < count)
    value, dx, dy, dz = gather(x, y, z, column - LEADING_INPUTS, used, table, scales, layout)
    is_x, is_y, is_z = (column == 0).to(tl.float32), (column == 1).to(tl.float32), (column == 2).to(tl.float32)
    return value + x * is_x + y * is_y + z * is_z + (column == 3).to(tl.float32), dx + is_x, dy + is_y, dz + is_z


@triton.jit
def _weights(hidden: tl.tensor, output: tl.tensor, column: tl.tensor, count: int, WIDTH: tl.constexpr) -> tuple:
    unit = tl.arange(0, WIDTH)
    matrix = tl.load(hidden + unit[:, None] * count + column, mask=column < count, other=0.0)
    return matrix, tl.load(output + unit)[None, :]


@triton.jit
def _activate(z: tl.tensor) -> tuple:
    root = tl.sqrt(z * z + SOFTNESS)
    return (z + root) * 0.5, z / root * 0.5 + 0.5, SOFTNESS * 0.5 / (root * root * root)


@triton.jit(do_not_specialize=["n", "count"])
def sdf(
    points: tl.tensor,
    table: tl.tensor,
    hidden: tl.tensor,
    output: tl.tensor,
    scales: tl.tensor,
    layout: tl.tensor,
    result: tl.tensor,
    n: int,
    count: int,
    TILE: tl.constexpr,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    GRADIENT: tl.constexpr,
) -> None:
    index, column = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, COLUMNS)[None, :]
    x, y, z = load_points(points, n, index)
    inputs, dx, dy, dz = _inputs(x, y, z, column, count, table, scales, layout)
    matrix, last = _weights(hidden, output, column, count, WIDTH)
    value, slope, _ = _activate(tl.dot(inputs, tl.trans(matrix), input_precision="ieee"))
    tl.store(result + index, tl.sum(value * last, 1))
    if GRADIENT:
        sensitivity = tl.dot(slope * last, matrix, input_precision="ieee")
        tl.store(result + n + index, tl.sum(sensitivity * dx, 1))
        tl.store(result + 2 * n + index, tl.sum(sensitivity * dy, 1))
        tl.store(result + 3 * n + index, tl.sum(sensitivity * dz, 1))


@triton.jit(do_not_specialize=["n", "count"])
def sdf_backward(
    points: tl.tensor,
    table: tl.tensor,
    upstream: tl.tensor,
    hidden: tl.tensor,
    output: tl.tensor,
    scales: tl.tensor,
    layout: tl.tensor,
    d_table: tl.tensor,
    d_weights: tl.tensor,
    n: int,
    count: int,
    TILE: tl.constexpr,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Fills `d_weights` [tiles, WIDTH, count + 1] with each tile's share; the last column is for the output layer."""
    index, column = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, COLUMNS)[None, :]
    x, y, z = load_points(points, n, index)
    inputs, dx, dy, dz = _inputs(x, y, z, column, count, table, scales, layout)
    matrix, last = _weights(hidden, output, column, count, WIDTH)
    d_distance, gx = tl.load(upstream + index)[:, None], tl.load(upstream + n + index)[:, None]
    gy, gz = tl.load(upstream + 2 * n + index)[:, None], tl.load(upstream + 3 * n + index)[:, None]

    tangents = dx * gx + dy * gy + dz * gz
    value, slope, bend = _activate(tl.dot(inputs, tl.trans(matrix), input_precision="ieee"))
    z_tangents = tl.dot(tangents, tl.trans(matrix), input_precision="ieee")
    d_z, u = (d_distance * slope + z_tangents * bend) * last, slope * last

    share = d_weights + (tl.program_id(0) * WIDTH + tl.arange(0, WIDTH)) * (count + 1)
    d_matrix = tl.dot(tl.trans(d_z), inputs, input_precision="ieee")
    d_matrix += tl.dot(tl.trans(u), tangents, input_precision="ieee")
    tl.store(share[:, None] + column, d_matrix, mask=column < count)
    tl.store(share + count, tl.sum(d_distance * value + z_tangents * slope, 0))

    d_inputs, q = tl.dot(d_z, matrix, input_precision="ieee"), tl.dot(u, matrix, input_precision="ieee")
    used = (column >= LEADING_INPUTS) & (column < count)
    scatter(x, y, z, column - LEADING_INPUTS, used, d_inputs, q * gx, q * gy, q * gz, d_table, scales, layout)
