"""Whether cameras and outlines can be of one object: each view's outermost rays must meet all other views' cones.

The cones are convex, so holes in a mask do not matter, and one test takes milliseconds.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.checks.outlines import SIDES, Outline, evenly
from recon.data.camera import Camera

# Views are compared within groups of this size, which keeps the cost linear.
GROUP = 24
# The search along a ray: its reach in object radii, its first samples, and how often their step is halved.
REACH, DEPTHS, HALVINGS = 2.5, 9, 7
# Holds cameras in place where the outlines leave them free.
STIFFNESS = 0.2


class Sight(NamedTuple):
    index_of_view: int
    camera: Camera
    outline: Outline


def groups(sights: Sequence[Sight]) -> list[Sequence[Sight]]:
    count = -(-len(sights) // GROUP)
    return [sights[first::count] for first in range(count)]


def misfit(sights: Sequence[Sight]) -> float:
    """By how much of the object's radius a typical view's rays miss."""
    return float(np.concatenate([Cones(group).misses for group in groups(sights)]).mean())


def locate(sights: Sequence[Sight]) -> tuple[Float[ndarray, "3"], float]:
    """The object's rough centre and radius: where most rays through the masks' middles meet."""
    sights = evenly(sights, GROUP)
    origins = np.array([sight.camera.centre for sight in sights])
    rays = np.concatenate([sight.camera.directions(*sight.outline.middle[:, None]) for sight in sights])
    spans = np.array([sight.outline.radius / sight.camera.focal for sight in sights])
    i, j = np.triu_indices(len(sights), 1)
    cosine, baseline = (rays[i] * rays[j]).sum(1), origins[j] - origins[i]
    own, other = (baseline * rays[i]).sum(1), -(baseline * rays[j]).sum(1)
    # Rays that face each other meet anywhere, so damping draws those to halfway.
    diagonal = 1 + np.where(cosine < -0.98, 1e-2, 1e-9)
    depths = np.array([diagonal * own + cosine * other, diagonal * other + cosine * own]) / (diagonal**2 - cosine**2)
    meetings = (origins[i] + origins[j] + depths[0, :, None] * rays[i] + depths[1, :, None] * rays[j]) / 2
    offsets = meetings[:, None] - origins
    angles = np.arctan2(np.linalg.norm(np.cross(offsets, rays), axis=2), (offsets * rays).sum(2))
    best = np.log1p(angles / spans).sum(1).argmin()
    return meetings[best], float(np.median(np.linalg.norm(offsets[best], axis=1) * spans)) or 1.0


class Cones:
    """Of two views or more, in a frame where the object is about the unit ball."""

    def __init__(self, sights: Sequence[Sight]) -> None:
        self.sights = sights
        centre, self.radius = locate(sights)
        self.origins = (np.array([sight.camera.centre for sight in sights]) - centre) / self.radius
        self.distances = np.linalg.norm(self.origins, axis=1).clip(min=1e-6)
        self.rays = np.array([sight.camera.directions(*sight.outline.extremes.T) for sight in sights])
        self.middles = -np.einsum("vri,vi->vr", self.rays, self.origins)
        self.behind = np.einsum("vi,vi->v", self.rays.sum(1), self.origins) >= 0
        lines = np.array([np.r_[sight.outline.sides, sight.outline.frame] for sight in sights])
        normals = lines @ np.array([sight.camera.intrinsics @ sight.camera.rotation for sight in sights])
        self.normals = normals / np.linalg.norm(normals, axis=2, keepdims=True)
        offsets = -np.einsum("vki,vi->vk", self.normals, self.origins)
        offsets[:, SIDES:][~np.array([sight.outline.leaves for sight in sights])] = 1e6
        self.planes = np.dstack([self.normals, offsets]).transpose(1, 0, 2).astype(np.float32)
        self._depths = self._closest()
        self._gaps = self._outside(self._depths).clip(min=0)
        self.misses = np.where(self.behind, 1, self._gaps.max(0).clip(max=1).mean(1))
        """The mean over each view's rays, in object radii and at most 1."""

    def _heights(self, depths: Float[ndarray, "views rays"]) -> Float[ndarray, "planes cones points"]:
        points = self.origins[:, None] + depths[..., None] * self.rays
        homogeneous = np.c_[points.reshape(-1, 3), np.ones(depths.size)].astype(np.float32)
        return (self.planes.reshape(-1, 4) @ homogeneous.T).reshape(*self.planes.shape[:2], -1)

    def _outside(self, depths: Float[ndarray, "views rays"]) -> Float[ndarray, "cones views rays"]:
        """What lies beyond an edge of the frame that the object crosses is outside no cone."""
        heights, own = self._heights(depths), np.arange(len(depths))
        outside = np.minimum(heights[:SIDES].max(0), heights[SIDES:].min(0)).reshape(-1, *depths.shape)
        outside[own, own] = -np.inf
        return outside

    def _closest(self) -> Float[ndarray, "views rays"]:
        """The depth at which each ray is least outside the other cones."""

        def best(trials: ndarray) -> ndarray:
            trials = np.maximum(trials, 0.05 * self.distances[:, None])
            choice = np.argmin([self._outside(trial).max(0) for trial in trials], axis=0)
            return np.take_along_axis(trials, choice[None], 0)[0]

        steps, step = np.linspace(-REACH, REACH, DEPTHS, retstep=True)
        depths = best(self.middles + steps[:, None, None])
        for halving in range(1, HALVINGS + 1):
            depths = best(depths + np.array([0, -step, step])[:, None, None] / 2**halving)
        return depths

    @property
    def culprit(self) -> int:
        """The view that has most part in the misses, by its rays or by its cone."""
        worst = self._gaps.max(0)
        by_cone = np.bincount(self._gaps.argmax(0).ravel(), worst.ravel(), len(worst))
        return int(np.where(self.behind, np.inf, worst.sum(1) + by_cone).argmax())

    def aimed(self) -> tuple[list[Sight], Float[ndarray, "views"]]:
        """The cameras moved sideways to fit best, and by how many radii. For a small angle that equals turning them."""
        from scipy.optimize import minimize

        count, normals = len(self.sights), self.normals[:, :SIDES].transpose(1, 0, 2).astype(np.float32)
        # A camera's shift moves all of its rays and planes, so it takes smaller steps than one ray's depth.
        across = np.array([sight.camera.rotation[:2] for sight in self.sights]) / np.sqrt(2 * SIDES)
        heights = self._heights(self._depths)
        counted = (heights[SIDES:].min(0) > 0) & ~np.eye(count, dtype=bool).repeat(SIDES, 1)
        start = np.where(counted, heights[:SIDES], np.float32(-1e6)).reshape(SIDES * count, -1)
        flat = normals.reshape(-1, 3)

        def shifts_of(unknowns: ndarray) -> ndarray:
            return np.einsum("va,vai->vi", unknowns[: 2 * count].reshape(count, 2), across)

        def cost(unknowns: ndarray) -> tuple[float, ndarray]:
            shifts = shifts_of(unknowns)
            moves = (shifts[:, None] + unknowns[2 * count :].reshape(count, -1, 1) * self.rays).reshape(-1, 3)
            by_planes = (normals * shifts).sum(2).reshape(-1, 1).astype(np.float32)
            excess = np.maximum(start + flat @ moves.T.astype(np.float32) - by_planes, 0)
            on_points = (excess.T @ flat).reshape(self.rays.shape)
            on_planes = (excess.sum(1).reshape(SIDES, count, 1) * normals).sum(0)
            on_views = np.einsum("vi,vai->va", on_points.sum(1) - on_planes + STIFFNESS * shifts, across)
            value = np.vdot(excess, excess) + STIFFNESS * np.vdot(shifts, shifts)
            return float(value) / 2, np.r_[on_views.ravel(), (on_points * self.rays).sum(2).ravel()]

        unknowns = np.zeros(count * (2 + SIDES))
        shifts = shifts_of(minimize(cost, unknowns, jac=True, method="L-BFGS-B", options={"maxfun": 60}).x)
        moved = [
            sight._replace(camera=replace(sight.camera, centre=sight.camera.centre + shift * self.radius))
            for sight, shift in zip(self.sights, shifts, strict=True)
        ]
        return moved, np.linalg.norm(shifts, axis=1)
