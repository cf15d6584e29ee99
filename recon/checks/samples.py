"""The few pixels of a cue that the checks look at: just inside the outline, and spread over the mask."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.checks.outlines import Outline, flat_index, spaced
from recon.data.capture import View

SPREAD_PIXELS = 256
# How far inside the outline, in object radii and at least in pixels. The deeper ring survives a loose mask.
INSETS = ((0.015, 1.0), (0.04, 2.0))
# An axis with less of the outline facing along it says nothing.
LEAST_SHARE = 0.05
# Scores of `Bulge`: less than this is no solid, and a repair must add this much.
POOR, GAIN = 0.15, 0.25


class Rows:
    """Where pixels are in a cue's values."""

    def __init__(self, view: View) -> None:
        self.shape, self.masked = view.mask.shape, np.flatnonzero(view.mask)

    def at(self, points: Float[ndarray, "*n 2"]) -> ndarray:
        """-1 outside the mask."""
        index = flat_index(self.shape, points)
        rows = np.searchsorted(self.masked, index).clip(max=len(self.masked) - 1)
        return np.where(self.masked[rows] == index, rows, -1)

    def pixels(self, rows: ndarray) -> tuple[ndarray, ndarray]:
        """Columns and rows of the image."""
        return self.masked[rows] % self.shape[1], self.masked[rows] // self.shape[1]

    def spread(self, count: int) -> ndarray:
        return spaced(len(self.masked), count)


@dataclass(frozen=True)
class Sample:
    """Vectors are in the camera's frame."""

    view: View
    values: Float[ndarray, "n ..."]
    rays: Float[ndarray, "n 3"]
    outward: Float[ndarray, "n 3"]
    """Near the outline, the normal that a surface has on it. Zero for the pixels spread over the mask."""

    @classmethod
    def of(cls, view: View, outline: Outline, rows: Rows, values: ndarray) -> "Sample":
        insets = np.array([max(share * outline.radius, least) for share, least in INSETS])
        near = rows.at(outline.points - insets[:, None, None] * outline.outward)
        chosen = np.r_[near[near >= 0], rows.spread(SPREAD_PIXELS)]
        rays = view.camera.directions(*rows.pixels(chosen)) @ view.camera.rotation.T
        flat = np.zeros((len(chosen), 2))
        flat[: (near >= 0).sum()] = outline.outward[np.nonzero(near >= 0)[1]]
        outward = np.cross(np.c_[-flat[:, 1], flat[:, 0], np.zeros(len(flat))], rays)
        seen = np.where(np.isfinite(values[chosen]), values[chosen], np.nan)
        return cls(view, seen, rays, outward / np.linalg.norm(outward, axis=1, keepdims=True).clip(min=1e-9))

    @property
    def on_rim(self) -> ndarray:
        return np.abs(self.outward).sum(1) > 0


class Bulge(NamedTuple):
    """Normals lean out of an outline, in x and in y, and face the camera. Each of the three is 0.3 to 0.9 on a solid.

    All are linear in the normals, so any change of their axes is scored without going back to the pixels.
    """

    moments: Float[ndarray, "3 3"]
    """The three measures, as rows, against the normals' coordinates."""
    known: ndarray

    @classmethod
    def of(cls, sample: Sample, normals: Float[ndarray, "n 3"]) -> "Bulge":
        valid = np.isfinite(normals).all(1)
        rim, inner = valid & sample.on_rim, valid & ~sample.on_rim
        # Less its mean, so that a tilt of the whole surface counts for nothing on an outline that the frame cuts.
        outward = sample.outward[rim, :2] - sample.outward[rim, :2].sum(0) / max(rim.sum(), 1)
        weights = np.square(outward).sum(0)
        leaning = outward.T @ normals[rim] / weights.clip(min=1e-9)[:, None]
        facing = sample.rays[inner, 2] @ -normals[inner] / max(inner.sum(), 1)
        return cls(np.r_[leaning, [facing]], np.r_[weights > max(LEAST_SHARE * rim.sum(), 4), inner.sum() > 8])

    def scores(self, changes: Float[ndarray, "*n 3 3"]) -> Float[ndarray, "*n"]:
        """The least of the measures, once each of `changes` is applied to the normals."""
        return np.where(self.known, (changes * self.moments).sum(-1), 1).min(-1)


def on_views(samples: Sequence[Sample], chosen: ndarray) -> tuple[int, ...]:
    return (
        () if chosen.all() else tuple(sample.view.index for sample, each in zip(samples, chosen, strict=True) if each)
    )


def may_look_into_a_dish(samples: Sequence[Sample], chosen: ndarray) -> bool:
    """Normals lean inward all round in a thin dish, but only as seen from one side."""
    forward = np.array([sample.view.camera.rotation[2] for sample in samples])
    return bool(np.linalg.norm(forward[chosen].mean(0)) > 0.5)


def choose(given: Float[ndarray, "views"], scores: Float[ndarray, "repairs views"]) -> tuple[int, ndarray] | None:
    """The repair that mends poor scores of `Bulge`, and in which views. One view's score is noisier than the mean."""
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
