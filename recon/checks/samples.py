"""The few pixels of a cue that the checks look at, and what the checks of normals and of lights share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.checks.findings import Finding, Repair, unless_all
from recon.checks.outlines import Outline, look_up, spaced
from recon.data.capture import View

SPREAD_PIXELS = 256
# How far inside the outline, in object radii and at least in pixels. The deeper ring survives a loose mask.
INSETS = ((0.015, 1.0), (0.04, 2.0))
# An axis with less of the outline facing along it says nothing.
LEAST_SHARE = 0.05
# Scores of `bulge`: less than this is no solid, and a repair must add this much.
POOR, GAIN = 0.15, 0.25

Probe = Callable[[Float[ndarray, "*n 2"]], Float[ndarray, "..."]]
"""A cue's values at the nearest pixels, and NaN where it has none."""


def probe_of(view: View, values: Float[ndarray, "pixels ..."]) -> Probe:
    rows = np.full(view.mask.shape, -1, np.int32)
    rows[view.mask] = np.arange(len(values))

    def probe(points: ndarray) -> ndarray:
        found = values[at := look_up(rows, points, beyond=-1)]
        found[at < 0] = found[np.isinf(found)] = np.nan
        return found

    return probe


def spread(view: View, count: int) -> Float[ndarray, "count 2"]:
    """Pixels from all over the mask."""
    masked = np.flatnonzero(view.mask)
    return np.stack(np.divmod(masked[spaced(len(masked), count)], view.mask.shape[1])[::-1], 1)


class Sample(NamedTuple):
    """Of pixels just inside the outline, and spread over the mask. Vectors are in the camera's frame."""

    view: View
    values: Float[ndarray, "n ..."]
    rays: Float[ndarray, "n 3"]
    outward: Float[ndarray, "n 3"]
    """Near the outline, the normal that a surface has on it."""
    on_rim: Bool[ndarray, "n"]

    @classmethod
    def of(cls, view: View, outline: Outline, probe: Probe) -> Sample:
        insets = np.array([max(share * outline.radius, least) for share, least in INSETS])
        inward = -insets[:, None, None] * outline.outward
        near, inner = np.rint(outline.points + inward), spread(view, SPREAD_PIXELS)
        # Toward the middle of a thin part the surface no longer leans out, and beyond that it leans in.
        inside = look_up(view.mask, near) & look_up(view.mask, outline.points + 3 * inward)
        pixels, flat = np.r_[near[inside], inner], np.r_[outline.outward[np.nonzero(inside)[1]], 0 * inner]
        rays = view.camera.directions(*pixels.T) @ view.camera.rotation.T
        outward = np.cross(np.c_[-flat[:, 1], flat[:, 0], np.zeros(len(flat))], rays)
        outward /= np.linalg.norm(outward, axis=1, keepdims=True).clip(min=1e-9)
        return cls(view, probe(pixels), rays, outward, flat.any(1))


def bulge(sample: Sample, normals: Float[ndarray, "n 3"], changes: Float[ndarray, "*m 3 3"]) -> Float[ndarray, "*m"]:
    """The least of three measures, once each of `changes` is applied to the normals. Each is 0.3 to 0.9 on a solid.

    Normals lean out of an outline, in x and in y, and face the camera. All three are linear in the normals.
    """
    valid = np.isfinite(normals).all(1)
    rim, inner = valid & sample.on_rim, valid & ~sample.on_rim
    # Less its mean, so that a tilt of the whole surface counts for nothing on an outline that the frame cuts.
    outward = sample.outward[rim, :2] - sample.outward[rim, :2].sum(0) / max(rim.sum(), 1)
    weights = np.square(outward).sum(0)
    leaning = outward.T @ normals[rim] / weights.clip(min=1e-9)[:, None]
    facing = sample.rays[inner, 2] @ -normals[inner] / max(inner.sum(), 1)
    known = np.r_[weights > max(LEAST_SHARE * rim.sum(), 4), inner.sum() > 8]
    return np.where(known, (changes * np.r_[leaning, [facing]]).sum(-1), 1).min(-1)


def on_views(samples: Sequence[Sample], chosen: Bool[ndarray, "views"]) -> tuple[int, ...]:
    return unless_all([samples[i].view.index for i in np.flatnonzero(chosen).tolist()], len(samples))


def blame(repair: Repair, margin: str, samples: Sequence[Sample], chosen: ndarray, is_solid: bool = False) -> Finding:
    """Normals lean inward all round in a thin dish, but only as seen from one side. That leaves a doubt."""
    finding = repair.finding(margin, on_views(samples, chosen))
    forward = np.array([sample.view.camera.rotation[2] for sample in samples])
    if repair.could_be_hollow and not is_solid and np.linalg.norm(forward[chosen].mean(0)) > 0.5:
        return Finding("doubt", f"unless the object is hollow, {finding.evidence}", repair.fix, is_fault=False)
    return finding


def choose(given: Float[ndarray, "views"], scores: Float[ndarray, "repairs views"]) -> tuple[int, ndarray] | None:
    """The repair that mends poor scores of `bulge`, and in which views. One view's score is noisier than the mean."""
    gains = scores - given
    general = _first_best(scores.mean(1))
    is_mended = given.mean() < POOR < scores[general].mean() and gains[general].mean() > GAIN
    if is_mended and gains[general].min() > -GAIN:
        return general, np.ones(len(given), bool)
    helped = (given < POOR) & (scores > 2 * POOR) & (gains > GAIN)
    best = _first_best((gains * helped).sum(1))
    return (best, helped[best]) if helped.any() else None


def _first_best(values: ndarray) -> int:
    """Repairs are listed with the likeliest first, which settles ties."""
    return int(np.argmax(values >= values.max() - 0.03 * abs(values.max())))
