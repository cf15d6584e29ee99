"""Depth from one normal map, with its discontinuities kept: bilateral normal integration (Cao et al. 2022).

The unknown is log depth times the focal length, so that a step of 1 is as deep as a pixel is wide.
"""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from scipy.ndimage import distance_transform_edt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from recon.prepare.poisson import Poisson, kernel

ROUNDS = 30
# Maps of over 2.25 times this many pixels are thinned to about this many.
PIXELS = 80_000
# How firmly a pixel prefers the side with the smaller step: the paper's k.
SHARPNESS = 6.0
# The least cosine between a normal and the way to the camera.
GRAZING = 0.02
# The weight of a normal copied into a hole, against a measured one.
GUESSED = 0.01
# The weight left on a cut edge, so that no piece floats away.
FLOOR = 1e-8
# An edge with less trust than this is a discontinuity. A smooth one has 1.
CUT = 0.2
# So is one whose normals are over 30 degrees apart, with either over 70 degrees from the camera. As cosines:
BEND, RIM = 0.87, 0.34


class Integral(NamedTuple):
    depth: Float[ndarray, " pixels"]  # camera z up to scale, with median 1
    region: Int[ndarray, " pixels"]  # the continuous pieces, from 0 by decreasing size


def integrate(
    normals: Float[ndarray, "pixels 3"], mask: Bool[ndarray, "height width"], intrinsics: Float[ndarray, "3 3"]
) -> Integral:
    """Normals are unit, in OpenCV camera axes, at the mask's pixels in row order, and NaN where there is none.

    Normals do not tell how far apart two regions are: fit a scale to each before comparing with another depth.
    """
    if normals.shape != (np.count_nonzero(mask), 3):
        raise ValueError(f"normals of shape {normals.shape} do not fit a mask of {np.count_nonzero(mask)} pixels")
    if not len(normals):
        return Integral(np.zeros(0), np.zeros(0, np.int64))
    rows, columns = np.nonzero(mask)
    rays = np.stack([columns, rows, np.ones_like(rows)], 1) @ np.linalg.inv(intrinsics.astype(np.float64)).T
    if not (known := np.isfinite(normals).all(1)).any():
        normals = np.tile([0.0, 0.0, -1.0], (len(normals), 1))
    elif not known.all():
        normals = normals[known][_nearest(known, rows, columns)]
    # Normals that could not be seen are turned until they just can.
    back = -rays / np.linalg.norm(rays, axis=1, keepdims=True)
    facing = np.einsum("ni,ni->n", normals, back)
    normals, facing = normals + back * np.maximum(GRAZING - facing, 0)[:, None], np.maximum(facing, GRAZING)

    stride = max(round(np.sqrt(len(rows) / PIXELS)), 1)
    top, left = rows[0] % stride, columns[0] % stride
    kept = (rows % stride == top) & (columns % stride == left)
    focal = float(np.sqrt(abs(intrinsics[0, 0] * intrinsics[1, 1]))) / stride
    level, region = _solve(mask[top::stride, left::stride], focal, *(x[kept] for x in (normals, rays, facing, known)))
    # Each pixel that was left out hangs on the nearest that was kept.
    source = _nearest(kept, rows, columns)
    rise = _chords(normals, rays, np.flatnonzero(kept)[source], np.arange(len(rows)))[0]
    depth = np.exp(level[source] / focal + rise)
    return Integral(depth / np.median(depth), region[source])


def neighbours(mask: Bool[ndarray, "height width"]) -> tuple[Int[ndarray, " edges"], Int[ndarray, " edges"], int]:
    """Pairs of the mask's pixels along rows, then along columns, each line in order; and how many lie along rows."""
    index = np.cumsum(mask, dtype=np.int32).reshape(mask.shape) - 1
    right, down = mask[:, :-1] & mask[:, 1:], (mask[:-1] & mask[1:]).T
    return np.r_[index[:, :-1][right], index[:-1].T[down]], np.r_[index[:, 1:][right], index[1:].T[down]], right.sum()


def _nearest(kept: Bool[ndarray, " pixels"], rows: ndarray, columns: ndarray) -> Int[ndarray, " pixels"]:
    """For each pixel, which of those kept is nearest in the image."""
    rows, columns = rows - rows.min(), columns - columns.min()
    source = np.full((rows.max() + 1, columns.max() + 1), -1, np.int32)
    source[rows[kept], columns[kept]] = np.arange(kept.sum())
    nearest = distance_transform_edt(source < 0, return_distances=False, return_indices=True)
    return source[tuple(nearest[:, rows, columns])]


def _solve(
    mask: ndarray, focal: float, normals: ndarray, rays: ndarray, facing: ndarray, known: ndarray
) -> tuple[Float[ndarray, " pixels"], Int[ndarray, " pixels"]]:
    """The unknown, and the regions. `facing`, the cosine to the camera, turns depth into distance along the normal."""
    first, second, along_rows = neighbours(mask)
    last = second != np.roll(first, -1)  # of an unbroken line
    last[along_rows - 1 : along_rows] = last[-1:] = True
    rise, cosine, convex = _chords(normals, rays, first, second)
    rise, mean_facing = focal * rise, (facing[first] + facing[second]) / 2
    weight = np.where(known[first] & known[second], 1, GUESSED) * mean_facing**2

    poisson = Poisson(first, second, len(normals))
    level = poisson.solve(rise, weight + FLOOR, steps=6)
    for _ in range(ROUNDS):
        trust, misfit = _judge(level, facing, first, second, rise, last)
        # The weights are about to change again, so one step is enough.
        level += poisson.solve(misfit, trust * weight + FLOOR, steps=1)
    trust, misfit = _judge(level, facing, first, second, rise, last)
    # Steps side by side split the vote evenly, so an edge must also fit to within a pixel along the normal.
    fits = np.abs(misfit) * mean_facing < 1

    def regions(kept: Bool[ndarray, " edges"]) -> Int[ndarray, " pixels"]:
        links = coo_array((kept[kept], (first[kept], second[kept])), (len(level), len(level)))
        _, label = connected_components(links, directed=False)
        return np.argsort(np.argsort(-np.bincount(label), kind="stable"))[label]

    # Only sure cuts may move a piece. A rim's own steps lose the vote too, but are convex where occlusions are not.
    loose = regions(fits & ((trust > CUT) | convex))
    level += _gaps(first, second, np.sign(rise), misfit, loose)[loose]
    # Nothing relates the mask's components, so they get the same mean.
    component = regions(np.ones_like(fits))
    level -= (np.bincount(component, level) / np.bincount(component))[component]
    # The labels err the other way: one missed edge would join two regions, while a needless cut costs little.
    contour = (cosine < BEND) & (np.minimum(facing[first], facing[second]) < RIM)
    return level, regions(fits & (trust > CUT) & ~contour)


@kernel
def _chords(normals: ndarray, rays: ndarray, first: ndarray, second: ndarray) -> tuple[ndarray, ndarray, ndarray]:
    """Each edge's rise in log depth, the cosine between its ends' normals, and whether they diverge.

    The rise puts the chord square to the sum of those normals, which is exact on planes and spheres.
    """
    rise, cosine, spread = np.zeros((3, len(first)))
    for edge in range(len(first)):
        i, j = first[edge], second[edge]
        before = after = 0.0
        for axis in range(3):
            before -= (normals[i, axis] + normals[j, axis]) * rays[i, axis]
            after -= (normals[i, axis] + normals[j, axis]) * rays[j, axis]
            cosine[edge] += normals[i, axis] * normals[j, axis]
            spread[edge] += (normals[j, axis] - normals[i, axis]) * (rays[j, axis] - rays[i, axis])
        rise[edge] = np.log(max(before, GRAZING) / max(after, GRAZING))
    return rise, cosine, spread > 0


@kernel
def _judge(
    level: ndarray, facing: ndarray, first: ndarray, second: ndarray, rise: ndarray, last: ndarray
) -> tuple[ndarray, ndarray]:
    """Each edge's trust, and the part of its rise that is missing.

    A pixel shares its vote between its two edges on a line, in favour of the smaller step. Trust is the product of
    both ends' votes, so that either can cut the edge.
    """
    edges = len(first)
    trust, step = np.empty(edges), np.empty(edges)
    for edge in range(edges):
        step[edge] = level[second[edge]] - level[first[edge]]
    vote = 0.5
    for edge in range(edges):
        # At the mask's border there is no other side, and the step is compared with what the normals predict.
        if edge == 0 or last[edge - 1]:
            vote = 1 - _vote(rise[edge], step[edge], facing[first[edge]])
        next_vote = _vote(step[edge], rise[edge] if last[edge] else step[edge + 1], facing[second[edge]])
        trust[edge] = 4 * vote * next_vote
        vote = 1 - next_vote
    return trust, rise - step


@kernel
def _vote(step: float, other: float, facing: float) -> float:
    return 1 / (1 + np.exp(min(SHARPNESS * facing**2 * (step**2 - other**2), 50.0)))


def _gaps(first: ndarray, second: ndarray, sign: ndarray, misfit: ndarray, region: ndarray) -> ndarray:
    """Shifts that open the contours around regions that are cut loose.

    The fit leaves such a region touching its neighbour, the least that the gap can be. This is a guess at the rest:
    the side that turns away is in front, by the radius of a disc as large as the smaller of the two.
    """
    area, between = np.bincount(region), region[first] != region[second]
    # Only pixels with four neighbours in their region count for its radius, so that slivers stay where they are.
    inner = np.bincount(np.append(first[~between], second[~between]), minlength=len(region)) == 4
    radius = np.sqrt(np.bincount(region, inner) / np.pi)
    first, second = region[first[between]], region[second[between]]
    smaller = np.minimum(area[first], area[second]).astype(np.float64)
    lacking = np.maximum(np.minimum(radius[first], radius[second]) + (sign * misfit)[between], 0)
    # Weighted by area, the crumbs along a contour do not hold its sides together.
    return Poisson(first, second, len(area)).solve(sign[between] * lacking, smaller, steps=20)
