"""Finding background pixels that the other views contradict: false holes and missing parts."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from torch import Tensor

from recon.data.bounds import interpolate, lattice_points
from recon.data.camera import Camera
from recon.data.silhouettes import project

RAYS_PER_VIEW = 64
DEPTHS_PER_RAY = 96
# A true hole keeps this share of its peak support past the first half of the object.
FAR_SUPPORT = 0.7


def enclosed(mask: Bool[ndarray, "height width"]) -> Int[ndarray, "height width"]:
    """A label for each piece of background that the mask surrounds, and 0 elsewhere."""
    count, labels = cv2.connectedComponents((~mask).view(np.uint8), connectivity=4)
    kept = np.arange(count, dtype=np.int32)
    kept[np.r_[labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = 0
    return kept[np.asarray(labels, np.int32)]


def false_holes(
    cameras: Sequence[Camera],
    holes: Sequence[Int[ndarray, "height width"]],
    solid: Float[Tensor, "x y z"],
    spacing: float,
    tolerated: int,
) -> list[Bool[ndarray, "height width"]]:
    """The `holes` that do not go through the object, whose hull with every hole filled is `solid`.

    A point's support is the number of views that see it in a hole. The rays through a true hole cross deep within
    the object, with the support of more than `tolerated` views. A dark spot can have as much support, but only where
    it lies: at the surface that faces those cameras.
    """
    openings = [(camera, labels > 0) for camera, labels in zip(cameras, holes, strict=True) if labels.any()]
    reach = np.linalg.norm(solid.shape) * spacing / 2
    faults = []
    for camera, labels in zip(cameras, holes, strict=True):
        rows, columns = np.nonzero(labels)
        if not len(rows):
            faults.append(np.zeros(labels.shape, bool))
            continue
        hole = labels[rows, columns]
        tried = np.random.default_rng(0).permutation(len(hole))
        tried = np.r_[tried[:RAYS_PER_VIEW], tried[np.unique(hole[tried], return_index=True)[1]]]
        directions = camera.directions(columns[tried], rows[tried])
        depths = -(directions @ camera.centre)[:, None] + np.linspace(-reach, reach, DEPTHS_PER_RAY)
        points = torch.from_numpy(camera.centre + depths[..., None] * directions[:, None]).float()
        inside = interpolate(solid, spacing, points.view(-1, 3)).view(depths.shape).numpy() < spacing / 2

        support, within = np.zeros(depths.shape), points[torch.from_numpy(inside)]
        support[inside] = sum(opening[_pixels(other, within, opening.shape)] for other, opening in openings)
        far = inside.cumsum(1) >= inside.sum(1, keepdims=True) // 2
        peak, far_peak = support.max(1), (support * far).max(1)
        votes = np.bincount(hole[tried], np.where((peak > tolerated) & (far_peak >= FAR_SUPPORT * peak), 1, -1))
        # The other views' outlines alone may already clear a ray.
        votes[hole[tried][~inside.any(1)]] = 0
        faults.append((votes < 0)[labels])
    return faults


def missing_parts(
    cameras: Sequence[Camera],
    edges: Sequence[Float[ndarray, "height width"]],
    hidden: Sequence[Bool[ndarray, "height width"]],
    strict: Float[Tensor, "x y z"],
    consensus: Float[Tensor, "x y z"],
    spacing: float,
) -> list[Bool[ndarray, "height width"]]:
    """Background that carves away voxels which two or more other views need to fill their masks."""
    nodes = lattice_points(tuple(strict.shape), spacing)
    kept = nodes[(strict < spacing) & (strict > -spacing)]
    disputed = nodes[(strict >= spacing) & (consensus < spacing / 2)]
    # Pixels across one voxel, in each view.
    widths = [max(spacing * camera.focal / camera.depth(np.zeros(3)), 1.0) for camera in cameras]

    needed_by = torch.zeros(len(disputed), dtype=torch.int32)
    for camera, edge, width, ignored in zip(cameras, edges, widths, hidden, strict=True):
        unfilled = (edge < -1) & ~ignored & ~_splat(camera, kept, edge.shape, width)
        if unfilled.any():
            needed_by += torch.from_numpy(unfilled[_pixels(camera, disputed, edge.shape)])
    needed = disputed[needed_by >= 2]
    if not len(needed):
        return [np.zeros(edge.shape, bool) for edge in edges]

    faults = []
    for camera, edge, width in zip(cameras, edges, widths, strict=True):
        doubtful = _splat(camera, disputed, edge.shape, width / 2) & (edge > width)
        labels = cv2.connectedComponents(doubtful.view(np.uint8))[1]
        guilty = np.setdiff1d(labels[_pixels(camera, needed, edge.shape)], [0])
        faults.append(_dilate(np.isin(labels, guilty), 2 * width) & (edge > 0))
    return faults


def _pixels(camera: Camera, points: Float[Tensor, "n 3"], shape: tuple[int, ...]) -> tuple[ndarray, ndarray]:
    columns, rows = project(camera, points)[0].round()
    return rows.clamp(0, shape[0] - 1).long().numpy(), columns.clamp(0, shape[1] - 1).long().numpy()


def _splat(camera: Camera, points: Float[Tensor, "n 3"], shape: tuple[int, ...], radius: float) -> ndarray:
    image = np.zeros(shape, bool)
    image[_pixels(camera, points, shape)] = True
    return _dilate(image, radius)


def _dilate(image: Bool[ndarray, "height width"], radius: float) -> Bool[ndarray, "height width"]:
    side = 2 * int(np.ceil(radius)) + 1
    return cv2.dilate(image.view(np.uint8), np.ones((side, side), np.uint8)).view(bool)
