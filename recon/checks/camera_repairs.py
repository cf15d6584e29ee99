"""The usual mistakes in cameras and in the order of the masks, each as the change that undoes it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.checks.cones import Sight, locate
from recon.checks.findings import Repair, declare
from recon.data.camera import Camera

# Ratios of image sizes: this near to 1 suggests nothing, and this near to a simple fraction is that fraction.
CENTRED, SAME = 0.06, 0.005
INVERT = "Invert each pose: it must map the world to the camera"
TO_OPENCV = "Negate the camera's y and z axes, so that y is down and z is forward"
MOST_SEARCHED, BEAM = 50, 200
# In object radii: the most that one pair of views can count, and what it costs to move a mask.
WORST_PAIR, MOVE = 0.1, 0.002


def repairs(sight: Sight) -> list[Repair]:
    """For cameras like this one, the likeliest first."""
    return [*_pose_repairs(), *_size_repairs(sight)]


def _transposed(camera: Camera) -> Camera:
    return replace(camera, rotation=camera.rotation.T)


def _t_as_centre(camera: Camera) -> Camera:
    return replace(camera, centre=-camera.rotation @ camera.centre)


def _inverse(camera: Camera) -> Camera:
    return _transposed(_t_as_centre(camera))


def _intrinsics(left: ndarray, right: ndarray, camera: Camera) -> Camera:
    return replace(camera, intrinsics=left @ camera.intrinsics @ right)


def _axes(rows: list[list[int]], camera: Camera) -> Camera:
    """The new x and y axes from the old. A projection has no sign, so z follows from them."""
    x, y = np.array(rows) @ camera.rotation[:2]
    return replace(camera, rotation=np.array([x, y, np.cross(x, y)]))


def _pose_repairs() -> Iterator[Repair]:
    inverted, flipped = partial(Repair, "inverted poses"), partial(Repair, "flipped camera axes")
    opengl = partial(_axes, [[1, 0], [0, -1]])
    yield inverted("they are camera-to-world", INVERT, _inverse)
    yield flipped("y and z are flipped, as in OpenGL or Blender (or x alone is)", TO_OPENCV, opengl)
    for mistake, fix, rows in [
        ("x and z are flipped (or y alone is)", "Negate the camera's x and z axes", [[-1, 0], [0, 1]]),
        ("x and y are flipped (or z alone is)", "Negate the camera's x and y axes", [[-1, 0], [0, -1]]),
        ("x and y are exchanged", "Exchange the camera's x and y axes, and negate z", [[0, 1], [1, 0]]),
        ("they are a quarter turn from the images'", "Take the camera's y as x, and -x as y", [[0, 1], [-1, 0]]),
        ("they are a quarter turn from the images'", "Take the camera's -y as x, and x as y", [[0, -1], [1, 0]]),
    ]:
        yield flipped(mistake, f"{fix}: x is right, y down, z forward", partial(_axes, rows))
    both = "they are camera-to-world, and the camera's y and z axes are flipped too, as in OpenGL"
    yield inverted(both, f"{INVERT}. {TO_OPENCV}", lambda camera: opengl(_inverse(camera)))
    yield inverted(both, f"{TO_OPENCV}. {INVERT}", lambda camera: _inverse(opengl(camera)))
    transposed = partial(inverted, "the rotations are transposed")
    yield transposed("Transpose R, and keep the camera's centre", _transposed)
    yield transposed("Transpose R in [R|t], and keep t", lambda camera: _transposed(_t_as_centre(_t_as_centre(camera))))
    yield inverted("the t of [R|t] holds the camera's centre C", "Write t = -R C", _t_as_centre)


def _size_repairs(sight: Sight) -> Iterator[Repair]:
    """The principal point lies near the middle of the image that was calibrated, which gives that image's size."""
    size = np.array(sight.outline.shape[::-1])
    ratios = (2 * sight.camera.intrinsics[:2, 2] + 1) / size
    if _is_centred(ratios):
        return
    actual = f"but the images are {size[0]} x {size[1]}"
    repair = partial(Repair, "intrinsics for another image size")
    if ratios.min() > 0:
        mean = float(np.sqrt(ratios.prod()))
        simple = float(Fraction(max(mean, 1 / mean)).limit_denominator(3)) ** (1 if mean > 1 else -1)
        is_simple = np.abs(ratios / simple - 1).max() < SAME
        for x, y in [(simple, simple)] * (simple != 1) + [(mean, mean), tuple(ratios)] * (not is_simple):
            shrink = np.array([[1 / x, 0, (1 / x - 1) / 2], [0, 1 / y, (1 / y - 1) / 2], [0, 0, 1]])
            mistake = f"they are for about {size[0] * x:.0f} x {size[1] * y:.0f} pixels, {actual}"
            fix = f"Multiply fx and cx by {1 / x:.4g}, and fy and cy by {1 / y:.4g}"
            fix += f", or {declare('cameras', 'size', np.rint(size * x).astype(int).tolist())}" if x == y else ""
            yield repair(mistake, fix, partial(_intrinsics, shrink, np.eye(3)), x == y and _is_centred(ratios / x))
    swap, middle = np.eye(3)[[1, 0, 2]], np.r_[(size - 1) / 2, 1]
    mistake, fix = f"they are for {size[1]} x {size[0]} pixels, {actual}", "Exchange cx with cy, and fx with fy"
    yield repair(mistake, fix, partial(_intrinsics, swap, swap), _is_centred(ratios * size / size[::-1]))
    yield repair(
        "the principal point is that of images before a crop, or has another origin",
        f"Move (cx, cy) to about ({middle[0]:g}, {middle[1]:g})",
        lambda camera: replace(camera, intrinsics=np.c_[camera.intrinsics[:, :2], middle]),
    )


def _is_centred(ratios: ndarray) -> bool:
    return bool(np.abs(ratios - 1).max() < CENTRED)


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
