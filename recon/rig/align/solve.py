"""From any pose to the one that fits the masks, or to the reason why none does."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy import ndarray
from scipy import ndimage
from scipy.spatial import ConvexHull, KDTree
from scipy.spatial.transform import Rotation
from trimesh.transformations import scale_and_translate

from recon.data.camera import Camera
from recon.data.capture import View
from recon.data.hull import Hull, visual_hull
from recon.data.mask_faults import enclosed
from recon.errors import ReconError
from recon.evaluate.frames import TRUTH
from recon.evaluate.surface import Surface
from recon.evaluate.visibility import Sight, outside_masks
from recon.rig.align import fitting
from recon.rig.align.fitting import Pose, Poses, Rays, Term, compose, cost, descend, distinct, move, scale_of

log = logging.getLogger(__name__)

SAMPLES, PROBES, FEW_RAYS, MANY_RAYS, LEAST_PLANES = 100_000, 300, 3000, 30_000, 12
ROTATIONS, STARTS, FINALISTS, CELLS = 5000, 96, 24, 20
# In the unit frame: what the search's coarse terms cannot tell from a perfect fit.
WIDTH = 0.02
# Limits on a misfit, as (pixels, share of the object's radius): of the median outline, and of the size.
OUTLINE_LIMIT, SIZE_LIMIT = (0.6, 0.01), (1.5, 0.02)
# Costs within the first factor are equal. A mirror image or another size must fit better by the second.
TIE, CLEARLY = 1.15, 1.5
STRAY, MOST_OUTSIDE = 0.02, 0.05
# No common symmetry of finite order includes both of these turns.
ODD_TURNS = np.radians([[38.7], [101.3]])


class Alignment:
    """`pose` takes the mesh, centred and scaled to about the unit ball, to the hull's unit frame."""

    def __init__(self, mesh: Surface, views: Sequence[View], scale: float | None, guide: Surface | None) -> None:
        points, hull = _body(mesh), visual_hull(views)
        centre, radius = points.mean(0), np.linalg.norm(points - points.mean(0), axis=1).max()
        self.mesh, self.points = Surface((mesh.vertices - centre) / radius, mesh.faces), (points - centre) / radius
        self.views, self.bounds, self.pixel = views, hull.bounds, hull.bounds.footprint
        self.before = scale_and_translate(1 / radius, -centre / radius)
        self.after = scale_and_translate(self.bounds.scale, self.bounds.centre)
        self.outlines, convex = zip(*map(self._trace, views, hull.distrusted, strict=True), strict=True)
        if len((planes := Rays.join(convex, PROBES)).origins) < LEAST_PLANES:
            raise ReconError("the masks show almost no outline. Capture views that hold the whole object in the frame")
        coarse, fine = ([self._toward(guide, count)] if guide else [] for count in (PROBES, FEW_RAYS))

        log.info("Searching all rotations, then ICP against the %s", "reconstruction" if guide else "visual hull")
        poses = _search(self.points, planes, hull, coarse)
        log.info("Refining the best %d against the outlines of %d views", len(poses), len(views))
        terms = [self._against(self.outlines, FEW_RAYS), *fine]
        poses = descend(poses, terms, self.pixel, 5, scaling=True)
        costs, proper = cost(poses, terms, self.pixel), scale_of(poses) > 0
        is_mirrored = costs[proper].min() > CLEARLY * costs.min()
        self.mirror_gap = self._gap(poses[costs.argmin()], terms[0]) if is_mirrored else np.inf
        poses, costs = poses[proper], costs[proper]
        best = costs.argmin()
        poses[best] = fitting.slide(poses[best], terms, self.pixel)
        costs[best] = cost(poses[best, None], terms, self.pixel)[0]
        ties = poses[[i for i in distinct(poses, costs, 3, len(poses)) if costs[i] <= TIE * costs.min()]]
        self.symmetry = self._symmetry(ties, terms, TIE * costs.min()) if len(ties) > 1 else None

        terms = [self._against(self.outlines, MANY_RAYS), *fine]
        self.pose = descend(ties[:1], terms, self.pixel, 2, scaling=True)[0]
        self.free_gap, self.fitted_scale = self._gap(self.pose, terms[0]), float(scale_of(self.transform(self.pose)))
        self.scale = scale or self.fitted_scale
        self.pose[:3, :3] *= self.scale / self.fitted_scale
        self.pose = descend(self.pose[None], terms, self.pixel, 3)[0]
        gaps = terms[0](self.pose[None]).gaps / self.pixel
        self.residual, self.spread = float(np.median(abs(gaps))), np.median(abs(gaps - np.median(gaps)))

    def transform(self, pose: Pose) -> Pose:
        """From the mesh's file to the cameras' world."""
        return self.after @ pose @ self.before

    def for_view(self, place: int) -> Pose:
        """The pose that suits one view alone. Damping holds the depth and tilt, which one outline hardly shows."""
        if len(self.outlines[place].origins) < LEAST_PLANES:
            return self.pose
        terms = [self._against([self.outlines[place]], FEW_RAYS)]
        return descend(self.pose[None], terms, self.pixel, 6, damping=0.05)[0]

    def beside_mesh(self, view: View, pose: Pose) -> View:
        """The view in the frame of `mesh`, whose tree of triangles is dear to build again."""
        return replace(view, camera=Camera.from_projection(view.camera.projection @ self.after @ pose))

    def fault(self) -> str | None:
        """What is wrong with the mesh, and the fix."""
        limit = OUTLINE_LIMIT[0] + OUTLINE_LIMIT[1] / self.pixel
        if self.mirror_gap < limit:
            return "is a mirror image of the object. Negate one axis of the mesh, or check the cameras' handedness"
        if self.free_gap > limit:
            return (
                f"fits the masks in no pose: the outlines stay {self.free_gap:.1f} pixels apart, and the limit is "
                f"{limit:.1f}. Give a whole scan of this object alone, and test the capture with `recon check`"
            )
        # Masks that are all a little wide or narrow also ask for another size, but they leave even gaps.
        uneven = self.spread > CLEARLY * self.free_gap
        if uneven or abs(np.log(self.fitted_scale / self.scale)) > SIZE_LIMIT[0] * self.pixel + SIZE_LIMIT[1]:
            return (
                f"fits the masks only at {self.fitted_scale:.4g} times its size, so its units are not the cameras'. "
                "Give the exact factor with --scale, or use --scale fit"
            )
        views = [self.beside_mesh(view, self.pose) for view in self.views]
        if (share := Sight.of(self.mesh, views, FEW_RAYS).share) < TRUTH.least_hit:
            return f"covers only {share:.0%} of the masks. Scan the rest of the object, or correct the masks"
        outside = outside_masks(views, self.points[:FEW_RAYS], 4 * limit) > len(views) / 4
        if outside.mean() > MOST_OUTSIDE:
            return f"has {outside.mean():.0%} of its area outside the masks. Cut away what is not the object"
        return None

    def _against(self, outlines: Sequence[Rays], most: int) -> Term:
        return partial(fitting.silhouettes, self.mesh, Rays.join(outlines, most), self.pixel)

    def _gap(self, pose: Pose, term: Term) -> float:
        return float(np.median(abs(term(pose[None]).gaps))) / self.pixel

    def _toward(self, reconstruction: Surface, count: int) -> Term:
        """Only what the views see of it, since the rest is a guess."""
        targets = Sight.of(reconstruction, self.views, count).points
        normals = reconstruction.normals(reconstruction.closest(targets)[1])
        return partial(fitting.nearest, KDTree(self.points[: 30 * count]), self.bounds.to_unit(targets), normals)

    def _trace(self, view: View, distrusted: ndarray) -> tuple[Rays, Rays]:
        # Of the hull's doubts only false holes count. Its missing parts can hold good outline, and the fit is robust.
        unknown = distrusted & (enclosed(view.mask) > 0) | (view.ignored is not None and view.ignored)
        return fitting.trace(view.camera.in_frame(np.array(self.bounds.centre), self.bounds.scale), view.mask, unknown)

    def _symmetry(self, ties: Poses, terms: Sequence[Term], limit: float) -> dict[str, Any]:
        """Of the first pose. `limit` is the highest cost that ties with it."""
        best, motions = ties[0], ties[1:] @ np.linalg.inv(ties[0])
        turns = fitting.rotation_of(motions)
        axes, angles = turns.as_rotvec() / turns.magnitude()[:, None], np.degrees(turns.magnitude())
        least = angles.argmin()
        found = {"kind": "discrete", "axis": axes[least].round(4).tolist(), "degrees": angles[least].round(1).item()}
        # Large turns show their axes best.
        for i in np.argsort(-angles):
            pivot = np.linalg.lstsq(np.eye(3) - turns[i].as_matrix(), motions[i, :3, 3], rcond=1e-6)[0]
            spins = Rotation.from_rotvec(ODD_TURNS * axes[i])
            if cost(compose(spins.as_matrix(), pivot - spins.apply(pivot)) @ best, terms, self.pixel).max() < limit:
                found = {"kind": "continuous", "axis": axes[i].round(4).tolist(), "degrees": None}
                break
        rivals = move(np.linalg.inv(best) @ ties[1:], self.points[:FEW_RAYS]).reshape(-1, 3)
        return found | {"surface_gap": float(self.mesh.closest(rivals)[0].max() * scale_of(self.after @ best))}


def _body(mesh: Surface) -> Float[ndarray, "n 3"]:
    """Even samples in random order, less those of the small floating pieces that scanners leave."""
    points = np.random.default_rng(0).permutation(mesh.sample(SAMPLES))
    offsets = points - np.median(points, 0)
    cells = tuple((offsets / np.quantile(abs(offsets).max(1), 0.9) * 16 + 48).clip(0, 96).astype(int).T)
    occupied = np.zeros((97, 97, 97), bool)
    occupied[cells] = True
    pieces = ndimage.label(occupied, np.ones((3, 3, 3)))[0][cells]
    sizes = np.bincount(pieces)
    return points[sizes[pieces] >= STRAY * sizes.max()]


def _search(points: Float[ndarray, "n 3"], planes: Rays, hull: Hull, others: list[Term]) -> Poses:
    """The best few poses of each handedness, at whatever scale fits. `points` are about the origin.

    Every plane that touches a mask's convex outline touches the object too, however hollow that is. Given a rotation,
    the planes fix the shift and the scale by linear least squares, so trying all rotations is cheap.
    """
    table, offsets = _farthest(points[: SAMPLES // 4]), np.vecdot(planes.normals, planes.origins)

    def farthest(turns: Float[ndarray, "poses 3 3"]) -> tuple[Float[ndarray, "poses n 3"], Float[ndarray, "poses n 3"]]:
        """In the mesh's frame: the planes' normals, and the point that lies farthest along each."""
        ways = planes.normals @ turns
        cells = (ways * CELLS + (CELLS + 0.5)).astype(np.int32)
        return ways, table.take(cells @ (2 * CELLS + 1) ** np.array([2, 1, 0], np.int32), 0)

    def touching(poses: Poses) -> fitting.Contacts:
        touches = move(poses, farthest(poses[:, :3, :3] / abs(scale_of(poses))[:, None, None])[1])
        return fitting.Contacts(touches, planes.normals, np.vecdot(touches, planes.normals) - offsets)

    turns = Rotation.random(ROTATIONS, rng=0).as_matrix()
    turns = np.r_[turns, -turns]
    heights = np.concatenate([np.einsum("pni,pni->pn", *farthest(batch)) for batch in np.array_split(turns, 200)])
    solver = np.linalg.pinv(planes.normals).T
    # What no shift can explain.
    own, wanted = (each - each @ solver @ planes.normals.T for each in (heights, offsets))
    scales = (abs(own @ wanted) / np.vecdot(own, own))[:, None]
    poses = compose(turns * scales[..., None], (offsets - scales * heights) @ solver)
    poses = poses[distinct(poses, abs(scales * own - wanted).mean(1), 15, STARTS)]

    terms: list[Term] = [touching, partial(fitting.outside_hull, hull, points[:PROBES]), *others]
    width = max(WIDTH, hull.bounds.footprint)
    poses = descend(poses, terms, width, 12, scaling=True)
    costs = cost(poses, terms, width)
    kept = np.array(distinct(poses, costs, 5, FINALISTS))
    # The best that is no mirror image always goes on, to be judged by the silhouettes.
    proper = costs[np.linalg.det(poses) > 0].min()
    return poses[kept[(costs[kept] < 2 * costs.min() + 0.1) | (costs[kept] == proper)]]


def _farthest(points: Float[ndarray, "n 3"]) -> Float[ndarray, "cells 3"]:
    """The point that lies farthest toward each cell of a cubic grid that the unit sphere passes through."""
    ways = np.indices([2 * CELLS + 1] * 3).reshape(3, -1).T - CELLS
    corners = points[ConvexHull(points, qhull_options="QJ").vertices]
    table = np.zeros(ways.shape)
    for cells in np.array_split(np.flatnonzero(abs(np.linalg.norm(ways, axis=1) - CELLS) < 0.87), 200):
        table[cells] = corners[(ways[cells] @ corners.T).argmax(1)]
    return table
