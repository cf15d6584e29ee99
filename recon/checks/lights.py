"""Lights in the wrong frame, unit or direction: photometric stereo with them gives no solid, or is impossible."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.checks.cones import Sight, locate
from recon.checks.findings import Finding, Repair, declare
from recon.checks.outlines import evenly
from recon.checks.samples import POOR, Sample, blame, bulge, choose, on_views
from recon.data.camera import Camera
from recon.data.lights import Lights

# Lights are impossible if most are aimed this far (a cosine) off the object, or if their spread has this little depth.
AIMED, FLAT = 0.05, 0.01
# Values below this share of a pixel's brightest may be shadow.
SHADOW = 0.1
# For one view, the depths that are tried, in distances from the camera to its farthest light.
DEPTHS = (0.5, 1, 2, 4, 8)
SHARING_VIEWS = 4
UNLIT = "they are aimed away from the object, or lie in one plane with it"
UNITS = {1000: "metres and millimetres", 100: "metres and centimetres", 10: "centimetres and millimetres"}
WRONG_DIRECTION = "lights with the wrong direction"


class Fit(NamedTuple):
    score: float
    """Of `bulge`, less the residual, and -2 for impossible lights."""
    residual: float
    """The share of a typical pixel's values that a matte surface leaves unexplained."""


IMPOSSIBLE = Fit(-2, 1)


def check_lights(samples: Sequence[Sample], sights: Sequence[Sight]) -> list[Finding]:
    place = locate(sights) if len(sights) > 1 else None
    placed = [(sample.view.lights(), sample.view.camera) for sample in samples if sample.view.lights]
    # In the frame that they were declared in, which is where mistakes are made.
    lights = [_seen_from(camera, each) if each.on_camera else each for each, camera in placed]
    # Views that share their lights share any fault in them.
    if are_shared := all(np.array_equal(each.identity, lights[0].identity) for each in lights):
        samples, lights = evenly(samples, SHARING_VIEWS), evenly(lights, SHARING_VIEWS)

    def fits(undo: Callable[[Lights], Lights]) -> Float[ndarray, "2 views"]:
        return np.array([_best_fit(sample, undo(each), place) for sample, each in zip(samples, lights, strict=True)]).T

    given, residual = fits(lambda same: same)
    if given.min() > POOR:
        return []
    repairs = list(_repairs(lights[0], has_scale=place is not None))
    scores, residuals = np.stack([fits(repair.undo) for repair in repairs], axis=1)
    is_possible = given > IMPOSSIBLE.score
    # Moving lights closer together makes any relief bulge, so there the images themselves must fit better.
    allowed = [0.7 * residual if "too large" in repair.mistake else 1.5 * residual + 0.005 for repair in repairs]
    scores = np.minimum(scores, np.where((residuals < np.array(allowed)) | ~is_possible, np.inf, given))
    if are_shared:
        given, scores = np.full_like(given, given.mean()), np.broadcast_to(scores.mean(1)[:, None], scores.shape)
    if choice := choose(given, scores):
        best, chosen = choice
        after = scores[best, chosen].mean()
        margin = f"normals from them score {given[chosen].mean():.2f} against the outlines, and {after:.2f}"
        if not is_possible[chosen].any():
            margin = f"{UNLIT}; normals from them score {after:.2f} against the outlines"
        return [blame(repairs[best], margin, samples, chosen)]
    fix = "Positions are in the cameras' units, and directions point out of the lights, with z forward"
    if (backward := np.array([_face_the_camera(each) for each in lights])).any():
        return [Finding(WRONG_DIRECTION, "all face the camera", fix, on_views(samples, backward))]
    if not is_possible.any() and place is not None:
        return [Finding(WRONG_DIRECTION, UNLIT, fix)]
    return []


def _face_the_camera(lights: Lights) -> bool:
    """They are in its frame. Lights that stay in place may all be behind the object."""
    is_aimed = (lights.near[:, 0] == 0) | (lights.mu > 0)
    return lights.on_camera and bool((is_aimed & (lights.axis[:, 2] < 0)).all())


def _seen_from(camera: Camera, lights: Lights) -> Lights:
    return lights.moved(camera.rotation, -camera.rotation @ camera.centre)


def _repairs(like: Lights, has_scale: bool) -> Iterator[Repair]:
    """The likeliest first."""

    def change(axes: ndarray, scale: float = 1, on_camera: bool = like.on_camera) -> Callable[[Lights], Lights]:
        return lambda lights: replace(lights, on_camera=on_camera).moved(axes, np.zeros(3), scale)

    def reverse(lights: Lights) -> Lights:
        return replace(lights, position=np.where(lights.near, lights.position, -lights.position), axis=-lights.axis)

    fix = f"They must point out of the lights: negate them, or for tables {declare('lights', 'toward_light', 'true')}"
    yield Repair(WRONG_DIRECTION, "the directions are reversed", fix, reverse)
    frame, each = partial(Repair, "lights in the wrong frame"), "in each position and direction"
    same, opengl = np.eye(3), np.diag([1, -1, -1])
    fix = f"Negate y and z {each}, or for tables {declare('lights', 'frame', 'opengl')}"
    yield frame("y and z are flipped, as in OpenGL", fix, change(opengl))
    for names in ("y", "x", "z", "x and z", "x and y"):
        mistake = f"{names} {'are' if names[1:] else 'is'} flipped"
        fix = f"Negate {names} {each}. OpenCV's axes are x right, y down and z forward"
        flip = change(np.diag([-1 if axis in names else 1 for axis in "xyz"]))
        yield frame(mistake, fix, flip, could_be_hollow=names == "x and y")
    yield frame("x and y are swapped", f"Swap them {each}", change(same[[1, 0, 2]]))
    true, declared = ("world", "camera") if like.on_camera else ("camera", "world")
    mistake, fix = f"they are in the {true}'s frame, not the {declared}'s", f"Set the lights' frame to {true}"
    yield frame(mistake, fix, change(same, on_camera=not like.on_camera))
    if not like.on_camera:
        yield frame(f"{mistake}, in OpenGL's axes", f"{fix}, and negate y and z", change(opengl, on_camera=True))
    for factor, units in UNITS.items() if has_scale and like.near.any() else ():
        for scale, size in ((factor, "small"), (1 / factor, "large")):
            mistake = f"the positions are about {factor} times too {size}, as between {units}"
            fix = f"Multiply them by {scale:g}, or give cameras.unit and lights.unit in capture.yaml"
            yield Repair("lights in the wrong unit", mistake, fix, change(same, scale))


def _best_fit(sample: Sample, lights: Lights, place: tuple[ndarray, float] | None) -> Fit:
    """With the object as a plane through its centre. One view does not say where that is."""
    camera = sample.view.camera
    local = lights if lights.on_camera else _seen_from(camera, lights)
    if place is not None:
        return _fit(sample, local, camera.depth(place[0]))
    reach = np.linalg.norm(local.position[:, :3], axis=1).max()
    return max(_fit(sample, local, reach * depth) for depth in (DEPTHS if local.near.any() else (1,)))


def _fit(sample: Sample, lights: Lights, depth: float) -> Fit:
    """Lambertian photometric stereo, with the lights in the camera's frame."""
    if _face_the_camera(lights):
        return IMPOSSIBLE
    points = sample.rays * (depth / sample.rays[:, 2:])
    offsets = lights.position[:, :3] - lights.near * points[:, None]
    squared = np.einsum("nli,nli->nl", offsets, offsets).clip(min=1e-30)
    towards = offsets / np.sqrt(squared)[..., None]
    aim = -np.einsum("nli,li->nl", towards, lights.axis)
    spread = np.linalg.svd(towards[len(towards) // 2], compute_uv=False)
    if ((aim.max(0) < AIMED) & (lights.mu > 0)).mean() > 0.5 or spread[-1] < FLAT * spread[0]:
        return IMPOSSIBLE

    radiance = sample.values.sum(2, dtype=float)
    lit = radiance > SHADOW * np.nan_to_num(radiance).max(1, keepdims=True).clip(min=0)
    strength = aim.clip(min=1e-6) ** lights.mu / squared * lights.intensity.sum(1)
    usable = lit.sum(1) >= min(4, lit.shape[1])
    if not usable.any():
        return Fit(1, 0)
    seen = np.where(lit, radiance, 0)[usable]
    seen /= np.linalg.norm(seen, axis=1, keepdims=True)
    design = (towards * (lit * strength / strength.max(1, keepdims=True).clip(min=1e-300))[..., None])[usable]
    transposed = design.transpose(0, 2, 1)
    scaled = np.linalg.solve(transposed @ design + 1e-9 * np.eye(3), transposed @ seen[..., None])
    residual = float(np.median(np.linalg.norm((design @ scaled)[..., 0] - seen, axis=1)))
    normals = np.full((len(points), 3), np.nan)
    normals[usable] = scaled[..., 0] / np.linalg.norm(scaled, axis=1).clip(min=1e-30)
    return Fit(float(bulge(sample, normals, np.eye(3))) - residual, residual)
