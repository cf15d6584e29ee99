"""Depth from one normal map, with its discontinuities kept: bilateral normal integration (Cao et al. 2022)."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from recon.prepare.poisson import Poisson

ROUNDS = 40
STEPS = 2
SHARPNESS = 2.0
GRAZING = 0.02
FLOOR = 1e-6
CUT = 1.0


class Integral(NamedTuple):
    depth: Float[ndarray, " pixels"]  # camera z, with median 1
    region: Int[ndarray, " pixels"]  # the continuous pieces, from 0 by decreasing size


class Edges(NamedTuple):
    first: Int[ndarray, " edges"]
    second: Int[ndarray, " edges"]
    axis: Int[ndarray, " edges"]
    rise: Float[ndarray, " edges"]
    facing: Float[ndarray, "2 edges"]
    focal: Float[ndarray, " edges"]


def integrate(
    normals: Float[ndarray, "pixels 3"], mask: Bool[ndarray, "height width"], intrinsics: Float[ndarray, "3 3"]
) -> Integral:
    """Normals are unit, in OpenCV camera axes, at the mask's pixels in row order, and NaN where there is none."""
    pixels = len(normals)
    if not pixels:
        return Integral(np.zeros(0), np.zeros(0, np.int64))
    e = _edges(normals, mask, intrinsics)
    poisson = Poisson(e.first, e.second, pixels)
    x = poisson.solve(e.rise, (e.facing**2).mean(0) + FLOOR, 8)
    for _ in range(ROUNDS):
        d = x[e.second] - x[e.first]
        jump = (e.facing * e.focal * d) ** 2
        side = np.zeros((2, 2, pixels))
        side[0, e.axis, e.first], side[1, e.axis, e.second] = jump
        w = 0.5 + 0.5 * np.tanh(SHARPNESS / 2 * (side[1] - side[0]))
        weights = w[e.axis, e.first] * e.facing[0] ** 2 + (1 - w[e.axis, e.second]) * e.facing[1] ** 2
        x += poisson.solve(e.rise - d, weights + FLOOR, STEPS)
    whole = np.abs(x[e.second] - x[e.first] - e.rise) * e.focal < CUT
    depth = np.exp(x - np.median(x))
    return Integral(depth / np.median(depth), _pieces(e.first[whole], e.second[whole], pixels))


def _edges(normals: ndarray, mask: ndarray, intrinsics: ndarray) -> Edges:
    index = np.full(mask.shape, -1)
    index[mask] = np.arange(len(normals))
    right, down = mask[:, :-1] & mask[:, 1:], mask[:-1] & mask[1:]
    first = np.concatenate([index[:, :-1][right], index[:-1][down]])
    second = np.concatenate([index[:, 1:][right], index[1:][down]])
    axis = np.repeat([0, 1], [right.sum(), down.sum()])
    v, u = np.nonzero(mask)
    rays = np.stack([u, v, np.ones_like(u)], 1) @ np.linalg.inv(intrinsics.astype(np.float64)).T
    view = rays / np.linalg.norm(rays, axis=1, keepdims=True)
    known = np.isfinite(normals).all(1)
    normals = np.where(known[:, None], normals, -view)
    facing = -(normals * view).sum(1)
    normals = normals - view * np.maximum(GRAZING - facing, 0)[:, None]
    facing = np.maximum(facing, GRAZING) * known
    mean = normals[first] + normals[second]
    rise = np.log(np.maximum(-(mean * rays[first]).sum(1), 1e-3) / np.maximum(-(mean * rays[second]).sum(1), 1e-3))
    return Edges(first, second, axis, rise, facing[np.stack([first, second])], np.diag(intrinsics)[axis])


def _pieces(first: ndarray, second: ndarray, pixels: int) -> ndarray:
    _, label = connected_components(coo_array((np.ones(len(first), bool), (first, second)), (pixels, pixels)), False)
    return np.argsort(np.argsort(-np.bincount(label), kind="stable"))[label]
