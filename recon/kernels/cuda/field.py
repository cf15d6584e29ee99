"""The grid and its network, fused. `kernels/cpu/field.py` explains the algebra."""

import triton
import triton.language as tl

from recon.kernels import levels
from recon.kernels.cuda.grid import Block, Pointer, gather, load_tile, scatter

LEADING_INPUTS, SOFTNESS = tl.constexpr(levels.LEADING_INPUTS), tl.constexpr(levels.SOFTNESS)


@triton.jit
def _dot(left: Block, right: Block) -> Block:
    """In full single precision: TF32's ten bits are coarser than the distances that matter."""
    return tl.dot(left, right, input_precision="ieee")


@triton.jit
def _inputs(point: tl.tuple, column: Block, count: int, grid: tl.tuple) -> tuple:
    """The network's inputs and their derivatives in x, y and z."""
    x, y, z = point
    value, dx, dy, dz = gather(point, column - LEADING_INPUTS, (column >= LEADING_INPUTS) & (column < count), grid)
    is_x, is_y, is_z = (column == 0).to(tl.float32), (column == 1).to(tl.float32), (column == 2).to(tl.float32)
    return value + x * is_x + y * is_y + z * is_z + (column == 3).to(tl.float32), dx + is_x, dy + is_y, dz + is_z


@triton.jit
def _weights(hidden: Pointer, output: Pointer, column: Block, count: int, WIDTH: tl.constexpr) -> tuple:
    unit = tl.arange(0, WIDTH)
    matrix = tl.load(hidden + unit[:, None] * count + column, mask=column < count, other=0.0)
    return matrix, tl.load(output + unit)[None, :]


@triton.jit
def _activate(z: Block) -> tuple:
    root = tl.sqrt(z * z + SOFTNESS)
    return (z + root) * 0.5, z / root * 0.5 + 0.5, SOFTNESS * 0.5 / (root * root * root)


@triton.jit(do_not_specialize=["n", "count"])
def sdf(
    points: Pointer,
    table: Pointer,
    scales: Pointer,
    layout: Pointer,
    hidden: Pointer,
    output: Pointer,
    result: Pointer,
    n: int,
    count: int,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
    GRADIENT: tl.constexpr,
) -> None:
    index, point = load_tile(points, n)
    column = tl.arange(0, COLUMNS)[None, :]
    inputs, dx, dy, dz = _inputs(point, column, count, (table, scales, layout))
    matrix, last = _weights(hidden, output, column, count, WIDTH)
    value, slope, _ = _activate(_dot(inputs, tl.trans(matrix)))
    tl.store(result + index, tl.sum(value * last, 1))
    if GRADIENT:
        sensitivity = _dot(slope * last, matrix)
        tl.store(result + n + index, tl.sum(sensitivity * dx, 1))
        tl.store(result + 2 * n + index, tl.sum(sensitivity * dy, 1))
        tl.store(result + 3 * n + index, tl.sum(sensitivity * dz, 1))


@triton.jit(do_not_specialize=["n", "count"])
def sdf_backward(
    points: Pointer,
    table: Pointer,
    scales: Pointer,
    layout: Pointer,
    hidden: Pointer,
    output: Pointer,
    upstream: Pointer,
    d_table: Pointer,
    d_weights: Pointer,
    n: int,
    count: int,
    COLUMNS: tl.constexpr,
    WIDTH: tl.constexpr,
) -> None:
    """Fills `d_weights` [tiles, WIDTH, count + 1] with each tile's share; the last column is for the output layer."""
    index, point = load_tile(points, n)
    column = tl.arange(0, COLUMNS)[None, :]
    inputs, dx, dy, dz = _inputs(point, column, count, (table, scales, layout))
    matrix, last = _weights(hidden, output, column, count, WIDTH)
    d_distance, gx = tl.load(upstream + index)[:, None], tl.load(upstream + n + index)[:, None]
    gy, gz = tl.load(upstream + 2 * n + index)[:, None], tl.load(upstream + 3 * n + index)[:, None]

    tangents = dx * gx + dy * gy + dz * gz
    value, slope, bend = _activate(_dot(inputs, tl.trans(matrix)))
    z_tangents = _dot(tangents, tl.trans(matrix))
    d_z, u = (d_distance * slope + z_tangents * bend) * last, slope * last

    share = d_weights + (tl.program_id(0).to(tl.int64) * WIDTH + tl.arange(0, WIDTH)) * (count + 1)
    tl.store(share[:, None] + column, _dot(tl.trans(d_z), inputs) + _dot(tl.trans(u), tangents), mask=column < count)
    tl.store(share + count, tl.sum(d_distance * value + z_tangents * slope, 0))

    used, q = (column >= LEADING_INPUTS) & (column < count), _dot(u, matrix)
    d_inputs = _dot(d_z, matrix), q * gx, q * gy, q * gz
    scatter(point, column - LEADING_INPUTS, used, (d_table, scales, layout), d_inputs)
