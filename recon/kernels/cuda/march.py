"""Marching rays through a cached distance field. `Backend.trace` has the definition."""

import triton
import triton.language as tl

from recon.kernels import lattice
from recon.kernels.cuda.grid import TILE, Block, Pointer

MAX_STEPS, MIN_STEP = tl.constexpr(lattice.MAX_STEPS), tl.constexpr(lattice.MIN_STEP)


@triton.jit
def _axis(ray: Block, n: int, depth: Block, spacing: float, side: int, axis: tl.constexpr) -> tuple:
    position = (tl.load(ray + axis * n) + depth * tl.load(ray + (axis + 3) * n)) / spacing + (side - 1) * 0.5
    position = tl.minimum(tl.where(position > 0.0, position, 0.0), side - 1.001)
    cell = tl.floor(position)
    return cell.to(tl.int32), position - cell


@triton.jit
def _look_up(values: Pointer, nx: int, ny: int, nz: int, spacing: float, ray: Block, n: int, depth: Block) -> Block:
    i, fx = _axis(ray, n, depth, spacing, nx, 0)
    j, fy = _axis(ray, n, depth, spacing, ny, 1)
    k, fz = _axis(ray, n, depth, spacing, nz, 2)
    total = tl.zeros_like(depth)
    for edge in tl.static_range(4):
        node = values + ((i + edge // 2) * ny + j + edge % 2) * nz + k
        low, high = tl.load(node), tl.load(node + 1)
        wx, wy = (1 - edge // 2) + (edge // 2 * 2 - 1) * fx, (1 - edge % 2) + (edge % 2 * 2 - 1) * fy
        total += (low + (high - low) * fz) * wx * wy
    return total


@triton.jit(do_not_specialize=["nx", "ny", "nz", "n", "count"])
def trace(
    rays: Pointer,
    values: Pointer,
    nx: int,
    ny: int,
    nz: int,
    spacing: float,
    band_address: Pointer,
    result: Pointer,
    n: int,
    count: int,
    COLUMNS: tl.constexpr,
) -> None:
    """Fills `result` [count, n], unsorted. Each ray is marched twice: to measure its descent, then to share it out."""
    index, slot = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, COLUMNS)[None, :]
    ray, band = rays + index, tl.load(band_address)
    length, jitter = tl.load(ray + 6 * n), tl.load(ray + 7 * n)
    total, deepest = tl.zeros_like(length), tl.zeros_like(length)
    placed = tl.zeros((TILE, COLUMNS), tl.float32)
    for sweep in tl.static_range(2):
        wanted = total[:, None] * (slot + jitter[:, None]) / (count - 1)
        depth, total = tl.zeros_like(length), tl.zeros_like(length)
        value = _look_up(values, nx, ny, nz, spacing, ray, n, depth)
        lowest, step = value, 0
        going = (value > -band) & (depth < length)
        while (step < MAX_STEPS) & (tl.max(going.to(tl.int32), 0) > 0):
            ahead = tl.where(going, tl.minimum(depth + tl.maximum(value - band, MIN_STEP * spacing), length), depth)
            after = tl.where(going, _look_up(values, nx, ny, nz, spacing, ray, n, ahead), value)
            floor = tl.maximum(after, -band)
            passed = total + tl.maximum(tl.minimum(value, band) - floor, 0.0)
            if sweep == 0:
                deepest, lowest = tl.where(after < lowest, ahead, deepest), tl.minimum(lowest, after)
            else:
                here = (wanted >= total[:, None]) & (wanted < passed[:, None]) & (slot < count - 1)
                share = ((value - floor - passed)[:, None] + wanted) / tl.maximum(value - after, 1e-12)[:, None]
                placed = tl.where(here, depth[:, None] + share * (ahead - depth)[:, None], placed)
            depth, value, total, step = ahead, after, passed, step + 1
            going = (value > -band) & (depth < length)
        if sweep == 0:
            placed += deepest[:, None]
    tl.store(result + slot.to(tl.int64) * n + index[:, None], placed, mask=slot < count)
