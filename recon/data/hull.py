"""The bounds and the visual hull, from masks of which one or two may be wrong."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy import ndarray
from torch import Tensor

from recon.data.bounds import Bounds, interpolate, lattice_points
from recon.data.camera import Camera, meeting
from recon.data.capture import View
from recon.data.mask_faults import enclosed, false_holes, missing_parts
from recon.data.silhouettes import cone_distances, edge_distance, largest
from recon.errors import ReconError

log = logging.getLogger(__name__)

SEARCH_CELLS, HULL_CELLS = 48, 80
MARGIN = 0.05
CLEARANCE = 0.02


@dataclass(frozen=True)
class Hull:
    bounds: Bounds
    edges: list[Float[ndarray, "height width"]]
    """Each view's distance to its outline in pixels, negative inside, with distrusted background filled in."""
    distrusted: list[Bool[ndarray, "height width"]]
    lattice: Float[Tensor, "x y z"]
    lattice_bounds: Bounds

    def distance(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        """An approximate signed distance, in the unit frame."""
        ratio = self.bounds.scale / self.lattice_bounds.scale
        shift = torch.from_numpy(self.lattice_bounds.to_unit(np.array(self.bounds.centre))).to(points)
        return interpolate(self.lattice.to(points.device), 2 / HULL_CELLS, points * ratio + shift) / ratio

    def within(self, earlier: Bounds | None) -> Hull:
        """In the bounds of an earlier run, if there is one."""
        own, bounds = self.bounds, earlier or self.bounds
        if not (math.dist(own.centre, bounds.centre) < 0.6 * own.scale and 0.4 < own.scale / bounds.scale < 2.5):
            raise ReconError("the earlier run has another place or size than this capture. Start afresh, without init")
        return replace(self, bounds=bounds)


def visual_hull(views: Sequence[View], bounds: Bounds | None = None, report: bool = True) -> Hull:
    """The hull of the trusted background, in `bounds` if given and otherwise in its own."""
    tolerated = min(len(views) // 4, 2)
    hidden = [_may_hide(view) for view in views]
    masks = [view.mask | each for view, each in zip(views, hidden, strict=True)]
    holes = [enclosed(mask) for mask in masks]
    # Every hole starts out distrusted, and carves only once the other views confirm it.
    distrusted = [labels > 0 for labels in holes]
    edges = [edge_distance(mask | filled) for mask, filled in zip(masks, distrusted, strict=True)]
    shown = [edge_distance(view.mask) for view in views] if any(each.any() for each in hidden) else None

    def carve(box: Bounds, cells: int, wrong: int) -> list[Tensor]:
        nodes = lattice_points(box.shape(2 / cells), 2 / cells)
        hulls = largest(cone_distances(_cameras(views, box), edges, nodes.reshape(-1, 3)), wrong + 1)
        if shown:
            # Space that every view ignores would otherwise be solid.
            nearest = reduce(torch.minimum, cone_distances(_cameras(views, box), shown, nodes.reshape(-1, 3)))
            hulls = [torch.maximum(hull, nearest) for hull in hulls]
        return [hull.view(nodes.shape[:3]) for hull in hulls]

    search = _search_box(views)
    box = _enclose(views, search, carve(search, SEARCH_CELLS, tolerated)[-1], 2 / SEARCH_CELLS)
    spacing, cameras = 2 / HULL_CELLS, _cameras(views, box)
    hulls = carve(box, HULL_CELLS, tolerated)
    parts = missing_parts(cameras, edges, hidden, hulls[0], hulls[-1], spacing)
    false = false_holes(cameras, holes, hulls[0], spacing, tolerated)
    for kind, faults in (("missing parts", parts), ("holes that other views do not confirm", false)):
        if faulty := [view.index for view, fault in zip(views, faults, strict=True) if report and fault.any()]:
            log.info("Masks: ignoring %s in views %s", kind, faulty)

    changed = False
    for i, mask in enumerate(masks):
        if not np.array_equal(faults := parts[i] | false[i], distrusted[i]):
            distrusted[i], edges[i], changed = faults, edge_distance(mask | faults), True
    strict = carve(box, HULL_CELLS, 0)[0] if changed else hulls[0]
    own = _enclose(views, box, strict, spacing)
    distrusted = [
        each if view.ignored is None else each | view.ignored for view, each in zip(views, distrusted, strict=True)
    ]
    return Hull(own, edges, distrusted, strict, box).within(bounds)


def _may_hide(view: View) -> Bool[ndarray, "height width"]:
    """The ignored pixels, less any border that the object stays clear of: that is like the space beyond the frame."""
    if view.ignored is None:
        return np.zeros(view.mask.shape, bool)
    labels = np.asarray(cv2.connectedComponents(view.ignored.astype(np.uint8))[1])
    near = edge_distance(view.mask) < max(CLEARANCE * max(view.mask.shape), 2)
    borders = np.setdiff1d(np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]], labels[near])
    return view.ignored & ~np.isin(labels, borders)


def _cameras(views: Sequence[View], box: Bounds) -> list[Camera]:
    return [view.camera.in_frame(np.array(box.centre), box.scale) for view in views]


def _search_box(views: Sequence[View]) -> Bounds:
    """A generous cube around the point where the rays through the masks' centroids meet."""
    middles, pixels = [], []
    for view in views:
        rows, columns = np.nonzero(view.mask)
        middles.append(view.camera.directions(columns.mean(keepdims=True), rows.mean(keepdims=True))[0])
        pixels.append(np.array(np.meshgrid([columns.min(), columns.max()], [rows[0], rows[-1]])).reshape(2, 4))
    if (centre := meeting([view.camera for view in views], middles, 1e-5)) is None:
        raise ReconError("all views look along one line, so the object has no depth. Add views from other sides")
    if behind := [view.index for view in views if view.camera.depth(centre) <= 0]:
        raise ReconError(f"the object lies behind cameras {behind}. Matrices must map world to image, in OpenCV axes")
    radii = [
        np.linalg.norm(np.cross(view.camera.directions(*corners), centre - view.camera.centre), axis=1).max()
        for view, corners in zip(views, pixels, strict=True)
    ]
    return box_at(views, centre, np.full(3, 1.5 * max(radii)))


def _enclose(views: Sequence[View], box: Bounds, distance: Float[Tensor, "x y z"], spacing: float) -> Bounds:
    """The bounds of a hull. Nodes just outside it count, so that parts thinner than a cell are kept."""
    inside = lattice_points(tuple(distance.shape), spacing)[distance < 0.87 * spacing].double().numpy()
    if distance.min() > spacing / 2:
        raise ReconError(
            "the masks share no volume. Check that they are white on the object, and that each camera matrix "
            "maps world to image for the mask with its number"
        )
    low, high = box.to_world(inside.min(0)), box.to_world(inside.max(0))
    return box_at(views, (low + high) / 2, (high - low) / 2 + max(MARGIN * (high - low).max() / 2, spacing * box.scale))


def box_at(views: Sequence[View], centre: ndarray, half_sides: ndarray) -> Bounds:
    scale = float(half_sides.max())
    pixel = float(np.median([view.camera.depth(centre) / view.camera.focal for view in views]))
    return Bounds(tuple(centre.tolist()), scale, tuple((half_sides / scale).tolist()), pixel / scale)
