"""Coarse depth maps from photographs or normal maps, by sweeping planes through the visual hull."""

import math
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray

from recon.checks.outlines import spaced
from recon.data.hull import Hull
from recon.data.pixels import Pixels
from recon.prepare.maps import Map, normal_maps, reframed, thinned

MOST_MAPS = 24
# Nearer views than this have too little parallax.
LEAST_ANGLE = np.radians(5)
# For photographs: the side of a patch, and the contrast that counts as noise, in the square root of grey.
WINDOW, NOISE = 7, 0.002
LEAST_CORRELATION, CONFIRMATIONS = 0.5, 3
# Normals match within about this many radians, and a depth must match in this many more views than the hull's does.
TOLERANCE, LEAD = 0.2, 0.8

Match = Callable[[ndarray, Iterable[ndarray]], Float[ndarray, "height width"]]
"""Scores a map against its partners', warped onto it by one plane."""


def by_normals(hull: Hull, pixels: Pixels, step: float) -> list[Map]:
    """Depths at which nearby views report the same normal, where that is clearly not on the hull."""
    cue, stride = "normal" if "normal" in pixels.cues else "olat", max(round(step / hull.bounds.footprint), 1)
    normals = normal_maps(hull, pixels, cue, spaced(len(pixels.views), MOST_MAPS), stride)
    maps = [Map(each.camera, np.nan_to_num(each.values)) for each in normals]

    def search(own: Map) -> Map:
        depths, scores = _sweep(hull, own, _partners(own, maps, 6), step, _agreement)
        # A box filter's running sums can leave a score just under zero.
        at_hull = np.where((scores > -1).cumsum(0) <= 2, scores, 0).max(0)
        found = (scores.max(0) > at_hull + LEAD) & own.values.any(2)
        return Map(own.camera, np.where(found, depths[scores.argmax(0)], np.nan))

    return list(map(search, maps))


def by_photographs(hull: Hull, pixels: Pixels, step: float) -> list[Map]:
    """Only depths that other maps confirm are kept, which removes most highlights and all chance matches."""
    photos = [_pattern(hull, pixels, view, step) for view in spaced(len(pixels.views), 2 * MOST_MAPS)]
    patterns = [Map(each.camera, np.nan_to_num(each.values)) for each in photos]

    def search(i: int) -> Map:
        depths, scores = _sweep(hull, patterns[i], _partners(patterns[i], patterns, 4), step, _correlation)
        best = scores.argmax(0).clip(1, len(depths) - 2)
        before, peak, after = (np.take_along_axis(scores, best[None] + shift, 0)[0] for shift in (-1, 0, 1))
        offset = ((after - before) / (4 * peak - 2 * before - 2 * after).clip(min=1e-6)).clip(-0.5, 0.5)
        found = (peak > LEAST_CORRELATION) & photos[i].known
        return Map(photos[i].camera, np.where(found, depths[best] + offset * step, np.nan))

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        maps = list(pool.map(search, range(0, len(photos), 2 if pixels.has_masks and len(photos) > MOST_MAPS else 1)))
    return [_confirmed(each, maps, step) for each in maps]


def _partners(own: Map, maps: list[Map], count: int) -> list[Map]:
    bearing, *bearings = (each.camera.centre / np.linalg.norm(each.camera.centre) for each in (own, *maps))
    cosines = np.array(bearings) @ bearing
    return [maps[i] for i in np.argsort(-cosines) if cosines[i] < np.cos(LEAST_ANGLE)][:count]


def _sweep(
    hull: Hull, own: Map, partners: list[Map], step: float, match: Match
) -> tuple[Float[ndarray, "planes"], Float[ndarray, "planes height width"]]:
    """Each plane's camera z, and its scores, which are -1 outside the hull."""
    camera, size = own.camera, own.values.shape[1::-1]
    radius = np.abs(camera.rotation[2]) @ hull.bounds.extents
    depths = camera.depth(np.zeros(3)) + np.arange(-radius - step, radius + step, step)
    # The hull is smooth, so fewer rays will do.
    points = camera.centre + depths[:, None, None, None] * cv2.resize(own.rays, [side // 3 + 1 for side in size])
    outside = hull.distance(torch.from_numpy(points).float().view(-1, 3)).view(points.shape[:3]).numpy()

    scores, flags = np.full((len(depths), *size[::-1]), -1, np.float32), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    for i in np.flatnonzero(outside.min((1, 2)) < step):
        plane = np.r_[depths[i] * camera.unprojection + np.outer(camera.centre, [0, 0, 1]), [[0, 0, 1]]]
        warped = (cv2.warpPerspective(x.values, x.camera.projection @ plane, size, flags=flags) for x in partners)
        scores[i] = np.where(cv2.resize(outside[i], size) < step, match(own.values, warped), -1)
    return depths.astype(np.float32), scores


def _agreement(own: ndarray, others: Iterable[ndarray]) -> ndarray:
    """About how many others have the same normal. Neighbours vote together, so that a chance match counts little."""
    votes = np.zeros(own.shape[:2], np.float32)
    for other in others:
        votes += np.exp(np.square(other - own) @ np.full(3, -0.5 / TOLERANCE**2, np.float32))
    return cv2.blur(votes * own.any(2), (5, 5))


def _correlation(own: ndarray, others: Iterable[ndarray]) -> ndarray:
    """With the best two others, since the point may be hidden in the rest."""
    first = second = np.full_like(own, -1)
    for other in others:
        match = _mean(own * other)
        first, second = np.maximum(first, match), np.maximum(second, np.minimum(first, match))
    return (first + second) / 2


def _mean(image: ndarray) -> ndarray:
    return cv2.blur(image, (WINDOW, WINDOW))


def _pattern(hull: Hull, pixels: Pixels, view: int, step: float) -> Map:
    """Half a step to the pixel, and locally of zero mean and unit variance: a mean of products is a correlation."""
    shrink = max(step / 2 / hull.bounds.footprint, 1)
    # Three samples across a pixel are enough to average.
    stride = max(int(shrink / 3), 1)
    photo = thinned(hull, pixels, "image", view, stride, border=math.ceil(shrink / stride))
    grey = np.sqrt(photo.values.clip(min=0)) @ np.full(3, 1 / 3, np.float32)
    size = np.ceil(np.array(grey.shape[::-1]) * stride / shrink).astype(int)
    layers = np.dstack([np.nan_to_num(grey), np.isfinite(grey)])
    small, share = cv2.split(cv2.resize(layers, size.tolist(), interpolation=cv2.INTER_AREA))
    whole = share > 0.99
    weight = _mean(whole.astype(np.float32)) + 1e-6
    detail = (small - _mean(small * whole) / weight) * whole
    pattern = np.where(share > 0.5, detail / np.sqrt(_mean(detail * detail) / weight + NOISE**2), np.nan)
    x, y = size / grey.shape[::-1]
    return Map(reframed(photo.camera, x, y, (x - 1) / 2, (y - 1) / 2), pattern)


def _confirmed(own: Map, maps: list[Map], step: float) -> Map:
    known, count = own.known, np.zeros(own.values.shape, int)
    points = (own.camera.centre + own.rays[known] * own.values[known, None]).astype(np.float32)
    count[known] = sum(np.abs(other.beyond(points)) < step for other in maps if other is not own)
    return Map(own.camera, np.where(count >= min(CONFIRMATIONS, len(maps) - 1), own.values, np.nan))
