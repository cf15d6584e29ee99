"""Finding background pixels that the other views contradict: false holes and missing parts."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy import ndarray
from torch import Tensor

from recon.data.bounds import interpolate, lattice_points
from recon.data.camera import Camera
from recon.data.silhouettes import project

RAYS_PER_VIEW = 500
DEPTHS_PER_RAY = 96
# In voxels: how deep the freest ray of a hole must run for the hole to be false.
SOLID_DEPTH = 1.5


def false_holes(
    camera: Camera, mask: Bool[ndarray, "height width"], consensus: Float[Tensor, "x y z"], spacing: float
) -> Bool[ndarray, "height width"]:
    """Holes through which no ray gets past the `consensus` hull.

    Other views see through a true hole too, so they clear its rays. A dark spot is cleared only where it lies.
    """
    count, labels = cv2.connectedComponents((~mask).view(np.uint8), connectivity=4)
    is_hole = np.ones(count, bool)
    is_hole[np.r_[0, labels[0], labels[-1], labels[:, 0], labels[:, -1]]] = False
    if not is_hole.any():
        return np.zeros_like(mask)
    rows, columns = np.nonzero(is_hole[labels])
    hole = labels[rows, columns]
    spread = np.random.default_rng(0).permutation(len(hole))[:RAYS_PER_VIEW]
    tried = np.union1d(spread, np.unique(hole, return_index=True)[1])

    directions = camera.directions(columns[tried], rows[tried])
    reach = np.linalg.norm(consensus.shape) * spacing / 2
    depths = -(directions @ camera.centre)[:, None] + np.linspace(-reach, reach, DEPTHS_PER_RAY)
    points = torch.from_numpy(camera.centre + depths[..., None] * directions[:, None]).float()
    deepest = interpolate(consensus, spacing, points.view(-1, 3)).view(len(tried), -1).amin(1).numpy()
    is_hole[hole[tried][deepest > -SOLID_DEPTH * spacing]] = False
    return is_hole[labels]


def missing_parts(
    cameras: Sequence[Camera],
    edges: Sequence[Float[ndarray, "height width"]],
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
    for camera, edge, width in zip(cameras, edges, widths, strict=True):
        unfilled = (edge < -1) & ~_splat(camera, kept, edge.shape, width)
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
