"""Guessing which mask belongs to which camera."""

from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.checks.cones import Sight, locate

MOST_SEARCHED, BEAM = 50, 200
# In object radii: the most that one pair of views can count, and what it costs to move a mask.
WORST_PAIR, MOVE = 0.1, 0.002


def orders(sights: Sequence[Sight]) -> Iterator[list[int]]:
    """For each camera, the position of the mask that may be its own."""
    places = np.arange(len(sights))
    as_text = np.argsort([str(sight.index_of_view) for sight in sights])
    as_text_from_one = np.argsort([str(place + 1) for place in places])
    guesses = [np.roll(places, 1), np.roll(places, -1), places[::-1]]
    guesses += [order for text in (as_text, as_text_from_one) for order in (text, np.argsort(text))]
    if len(sights) <= MOST_SEARCHED:
        guesses.append(_search(sights))
    yield from map(list, dict.fromkeys(tuple(guess.tolist()) for guess in guesses if (guess != places).any()))


def _search(sights: Sequence[Sight]) -> ndarray:
    """A beam search for the order in which each two views' outlines touch the same two planes through both cameras."""
    tangents, count = _tangents(sights), len(sights)
    beam, costs = np.zeros((1, 0), int), np.zeros(1)
    for camera in range(count):
        # Seen from the other end of the baseline, angles change sign.
        theirs = -tangents[np.arange(camera), camera, beam][:, None, :, ::-1]
        gaps = np.abs(tangents[camera, :camera].transpose(1, 0, 2) - theirs)
        moves = MOVE * camera * (np.arange(count) != camera)
        trials = costs[:, None] + np.minimum(gaps, WORST_PAIR).sum((2, 3)) + moves
        np.put_along_axis(trials, beam, np.inf, 1)
        kept = np.argsort(trials, axis=None)[: min(BEAM * (10 if camera < 3 else 1), np.isfinite(trials).sum())]
        beam, costs = np.c_[beam[kept // count], kept % count], trials.ravel()[kept]
    return beam[0]


def _tangents(sights: Sequence[Sight]) -> Float[ndarray, "camera other mask 2"]:
    """The least and the greatest angle of a mask about a baseline, as heights at the object in its radii."""
    centre, radius = locate(sights)
    origins = (np.array([sight.camera.centre for sight in sights]) - centre) / radius
    pixels = np.concatenate([sight.outline.extremes for sight in sights])
    tangents = []
    for sight, origin in zip(sights, origins, strict=True):
        baselines = origins - origin
        baselines /= np.linalg.norm(baselines, axis=1, keepdims=True).clip(min=1e-9)
        inward = baselines * (baselines @ origin)[:, None] - origin
        rays = sight.camera.directions(*pixels.T).T
        angles = np.arctan2(np.cross(baselines, inward) @ rays, inward @ rays).reshape(len(sights), len(sights), -1)
        tangents.append(np.dstack([angles.min(2), angles.max(2)]) * np.linalg.norm(inward, axis=1)[:, None, None])
    return np.array(tangents, np.float32)
