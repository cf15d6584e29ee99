"""Hash-grid gathers and scatters. A tile has a point in each row and a feature in each column.

A `point` is the tile's x, y and z, and a `grid` the pointers to the table, the scales and the layout.
"""

from typing import TypeAlias

import triton
import triton.language as tl

from recon.kernels import levels

Pointer: TypeAlias = tl.tensor
Block: TypeAlias = tl.tensor
TILE = tl.constexpr(32)
PRIME_Y, PRIME_Z = tl.constexpr(levels.PRIME_Y), tl.constexpr(levels.PRIME_Z)


@triton.jit
def _coordinate(pointers: Block) -> Block:
    """Clamped to the cube. NaN fails the comparison and becomes -1."""
    value = tl.load(pointers)
    return tl.minimum(tl.where(value > -1.0, value, -1.0), 1.0)[:, None]


@triton.jit
def load_tile(points: Pointer, n: int) -> tuple:
    """This program's indices, and its point."""
    index = tl.program_id(0) * TILE + tl.arange(0, TILE)
    return index, (_coordinate(points + index), _coordinate(points + n + index), _coordinate(points + 2 * n + index))


@triton.jit
def _axis(coordinate: Block, scale: Block, upper: tl.constexpr) -> tuple:
    """One corner's node along one axis, its weight, and that weight's slope."""
    position = (coordinate * 0.5 + 0.5) * scale + 0.5
    cell = tl.floor(position)
    weight = (1 - upper) + (2 * upper - 1) * (position - cell)
    return (cell.to(tl.int32) + upper).to(tl.uint32), weight, (upper - 0.5) * scale


@triton.jit
def _corner(point: tl.tuple, feature: Block, used: Block, grid: tl.tuple, corner: tl.constexpr) -> tuple:
    """The corner's entries in the table, its weight, and that weight's gradient."""
    table, scales, layout = grid
    level = tl.where(used, feature // 2, 0)
    scale, first = tl.load(scales + level), tl.load(layout + 3 * level)
    count, side = tl.load(layout + 3 * level + 1).to(tl.uint32), tl.load(layout + 3 * level + 2).to(tl.uint32)
    i, wx, sx = _axis(point[0], scale, corner % 2)
    j, wy, sy = _axis(point[1], scale, corner // 2 % 2)
    k, wz, sz = _axis(point[2], scale, corner // 4)
    dense = i + (j + k * side) * side
    hashed = i ^ (j * tl.full((1, 1), PRIME_Y, tl.uint32)) ^ (k * tl.full((1, 1), PRIME_Z, tl.uint32))
    row = tl.where(side > 0, tl.where(dense < count, dense, dense - count), hashed & (count - 1))
    entries = table + (2 * (first + row.to(tl.int32)) + (feature & 1))
    return entries, wx * wy * wz, sx * wy * wz, wx * sy * wz, wx * wy * sz


@triton.jit
def gather(point: tl.tuple, feature: Block, used: Block, grid: tl.tuple) -> tuple:
    """Features and their derivatives in x, y and z. Columns that are not `used` are zero."""
    value = tl.zeros((TILE, feature.shape[1]), tl.float32)
    dx, dy, dz = value, value, value
    for corner in tl.static_range(8):
        entries, weight, gx, gy, gz = _corner(point, feature, used, grid, corner)
        entry = tl.load(entries, mask=tl.broadcast_to(used, entries.shape), other=0.0)
        value, dx, dy, dz = value + entry * weight, dx + entry * gx, dy + entry * gy, dz + entry * gz
    return value, dx, dy, dz


@triton.jit
def scatter(point: tl.tuple, feature: Block, used: Block, grid: tl.tuple, upstream: tl.tuple) -> None:
    """The transpose of `gather`."""
    value, dx, dy, dz = upstream
    for corner in tl.static_range(8):
        entries, weight, gx, gy, gz = _corner(point, feature, used, grid, corner)
        share = value * weight + dx * gx + dy * gy + dz * gz
        tl.atomic_add(entries, share, mask=tl.broadcast_to(used, entries.shape), sem="relaxed")


@triton.jit(do_not_specialize=["n", "count"])
def encode(
    points: Pointer,
    table: Pointer,
    scales: Pointer,
    layout: Pointer,
    features: Pointer,
    jacobian: Pointer,
    n: int,
    count: int,
    COLUMNS: tl.constexpr,
    BACKWARD: tl.constexpr,
) -> None:
    """From the table to features and Jacobian, or `BACKWARD` from their gradients to the table's."""
    index, point = load_tile(points, n)
    feature, grid = tl.arange(0, COLUMNS)[None, :], (table, scales, layout)
    used, row = feature < count, feature.to(tl.int64) * n
    along_x = jacobian + 3 * row + index[:, None]
    places = features + row + index[:, None], along_x, along_x + n, along_x + 2 * n
    if BACKWARD:
        scatter(point, feature, used, grid, [tl.load(each, mask=used, other=0.0) for each in places])
    else:
        values = gather(point, feature, used, grid)
        for part in tl.static_range(4):
            tl.store(places[part], values[part], mask=used)
