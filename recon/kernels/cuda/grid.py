"""Hash-grid gathers and scatters. A tile has a point in each row and a feature in each column."""

import triton
import triton.language as tl

from recon.kernels import levels

PRIME_Y, PRIME_Z = tl.constexpr(levels.PRIME_Y), tl.constexpr(levels.PRIME_Z)


@triton.jit
def load_points(points: tl.tensor, n: int, index: tl.tensor) -> tuple:
    """Columns of x, y and z, clamped to the cube. NaN fails the comparison and becomes -1."""
    x, y, z = tl.load(points + index), tl.load(points + n + index), tl.load(points + 2 * n + index)
    x = tl.minimum(tl.where(x > -1.0, x, -1.0), 1.0)
    y = tl.minimum(tl.where(y > -1.0, y, -1.0), 1.0)
    z = tl.minimum(tl.where(z > -1.0, z, -1.0), 1.0)
    return x[:, None], y[:, None], z[:, None]


@triton.jit
def _axis(coordinate: tl.tensor, scale: tl.tensor, upper: tl.constexpr) -> tuple:
    """One corner's node along one axis, its weight, and that weight's slope."""
    position = (coordinate * 0.5 + 0.5) * scale + 0.5
    cell = tl.floor(position)
    weight = (1 - upper) + (2 * upper - 1) * (position - cell)
    return (cell.to(tl.int32) + upper).to(tl.uint32), weight, (upper - 0.5) * scale


@triton.jit
def _corner(
    x: tl.tensor,
    y: tl.tensor,
    z: tl.tensor,
    feature: tl.tensor,
    used: tl.tensor,
    scales: tl.tensor,
    layout: tl.tensor,
    corner: tl.constexpr,
) -> tuple:
    """The corner's place in the table, its weight, and that weight's gradient."""
    level = tl.where(used, feature // 2, 0)
    scale, first = tl.load(scales + level), tl.load(layout + 3 * level)
    count, side = tl.load(layout + 3 * level + 1).to(tl.uint32), tl.load(layout + 3 * level + 2).to(tl.uint32)
    i, wx, sx = _axis(x, scale, corner % 2)
    j, wy, sy = _axis(y, scale, corner // 2 % 2)
    k, wz, sz = _axis(z, scale, corner // 4)
    dense = i + (j + k * side) * side
    hashed = i ^ (j * tl.full((1, 1), PRIME_Y, tl.uint32)) ^ (k * tl.full((1, 1), PRIME_Z, tl.uint32))
    row = tl.where(side > 0, tl.where(dense < count, dense, dense - count), hashed & (count - 1))
    return 2 * (first + row.to(tl.int32)) + (feature & 1), wx * wy * wz, sx * wy * wz, wx * sy * wz, wx * wy * sz


@triton.jit
def gather(
    x: tl.tensor,
    y: tl.tensor,
    z: tl.tensor,
    feature: tl.tensor,
    used: tl.tensor,
    table: tl.tensor,
    scales: tl.tensor,
    layout: tl.tensor,
) -> tuple:
    """Features and their derivatives in x, y and z. Columns that are not `used` are zero."""
    value = tl.zeros((x.shape[0], feature.shape[1]), tl.float32)
    dx, dy, dz = value, value, value
    for corner in tl.static_range(8):
        place, weight, gx, gy, gz = _corner(x, y, z, feature, used, scales, layout, corner)
        entry = tl.load(table + place, mask=tl.broadcast_to(used, place.shape), other=0.0)
        value, dx, dy, dz = value + entry * weight, dx + entry * gx, dy + entry * gy, dz + entry * gz
    return value, dx, dy, dz


@triton.jit
def scatter(
    x: tl.tensor,
    y: tl.tensor,
    z: tl.tensor,
    feature: tl.tensor,
    used: tl.tensor,
    value: tl.tensor,
    dx: tl.tensor,
    dy: tl.tensor,
    dz: tl.tensor,
    d_table: tl.tensor,
    scales: tl.tensor,
    layout: tl.tensor,
) -> None:
    """The transpose of `gather`."""
    for corner in tl.static_range(8):
        place, weight, gx, gy, gz = _corner(x, y, z, feature, used, scales, layout, corner)
        share = value * weight + dx * gx + dy * gy + dz * gz
        tl.atomic_add(d_table + place, share, mask=tl.broadcast_to(used, place.shape), sem="relaxed")


@triton.jit(do_not_specialize=["n", "count"])
def encode(
    points: tl.tensor,
    table: tl.tensor,
    scales: tl.tensor,
    layout: tl.tensor,
    features: tl.tensor,
    jacobian: tl.tensor,
    n: int,
    count: int,
    TILE: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    index, feature = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, COLUMNS)[None, :]
    x, y, z = load_points(points, n, index)
    used, row = feature < count, feature.to(tl.int64) * n
    value, dx, dy, dz = gather(x, y, z, feature, used, table, scales, layout)
    tl.store(features + row + index[:, None], value, mask=used)
    tl.store(jacobian + 3 * row + index[:, None], dx, mask=used)
    tl.store(jacobian + 3 * row + n + index[:, None], dy, mask=used)
    tl.store(jacobian + 3 * row + 2 * n + index[:, None], dz, mask=used)


@triton.jit(do_not_specialize=["n", "count"])
def encode_backward(
    points: tl.tensor,
    d_features: tl.tensor,
    d_jacobian: tl.tensor,
    scales: tl.tensor,
    layout: tl.tensor,
    d_table: tl.tensor,
    n: int,
    count: int,
    TILE: tl.constexpr,
    COLUMNS: tl.constexpr,
) -> None:
    index, feature = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, COLUMNS)[None, :]
    x, y, z = load_points(points, n, index)
    used, row = feature < count, feature.to(tl.int64) * n
    value = tl.load(d_features + row + index[:, None], mask=used, other=0.0)
    dx = tl.load(d_jacobian + 3 * row + index[:, None], mask=used, other=0.0)
    dy = tl.load(d_jacobian + 3 * row + n + index[:, None], mask=used, other=0.0)
    dz = tl.load(d_jacobian + 3 * row + 2 * n + index[:, None], mask=used, other=0.0)
    scatter(x, y, z, feature, used, value, dx, dy, dz, d_table, scales, layout)
