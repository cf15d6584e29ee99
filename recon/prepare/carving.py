"""Carving concavities out of the visual hull, by stereo.

Descent cannot empty a deep hollow: views disagree about the false surface across it, and their mean is as smooth as
the truth.
"""

import logging

import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy import ndarray
from scipy.ndimage import distance_transform_edt, gaussian_filter

from recon.data.bounds import interpolate, lattice_points
from recon.data.camera import Camera
from recon.data.hull import Hull
from recon.data.pixels import Pixels
from recon.models.start import Shape
from recon.prepare import stereo

log = logging.getLogger(__name__)

# In the unit frame: for normals, for photographs, and for those without masks, whose rough hull has more to lose.
NORMAL_CELL, PHOTO_CELL, FINE_CELL = 2 / 64, 2 / 100, 2 / 130
# Of the silhouettes. Views that err alike, as on metal, match far too deep.
LEAST_COVER = 0.98
# Depth maps vote on points up to this many cells from their surface. One lone vote does not carve.
REACH, LEAST_VOTES = 3, 0.5
# Cells kept on each side of a thin wall, and the cosine below which two views face each other.
WALL, OPPOSED = 1.5, -0.5
# About half of stereo's windows, in cells.
THIN = 2


def carve(hull: Hull, pixels: Pixels) -> Shape:
    """The hull without the space that the views see through. With no cue for stereo, the hull."""
    has_normals = bool({"normal", "olat"} & pixels.cues.keys())
    if not has_normals and "image" not in pixels.cues:
        return hull.distance
    cell = NORMAL_CELL if has_normals else PHOTO_CELL if pixels.has_masks else FINE_CELL
    maps = (stereo.by_normals if has_normals else stereo.by_photographs)(hull, pixels, cell)
    nodes = lattice_points(hull.bounds.shape(cell), cell).numpy()
    outside = hull.distance(torch.from_numpy(nodes.reshape(-1, 3))).view(nodes.shape[:3]).numpy() / cell
    near, solid, free = outside < 2, outside < 0, np.zeros(outside.shape, bool)
    points = nodes[near]
    gaps, cameras = np.array([each.beyond(points) / cell for each in maps]), [each.camera for each in maps]
    free[near] = _outvoted(gaps) if has_normals else _fused(gaps, near, cameras)
    # A part that is thinner than a window takes the depth of what lies behind it, so only thick ones are carved.
    core = outside < -THIN
    free &= distance_transform_edt(~core) < 2 * THIN

    if not core.any() or not (hollow := free & (outside < -1)).any():
        return hull.distance
    # Stereo resolves nothing finer than a few pixels.
    kept, whole, block = nodes[solid & ~free], nodes[solid], max(1.5 * cell, 3 * hull.bounds.footprint)
    if np.mean([_cover(each, kept, block) / max(_cover(each, whole, block), 1) for each in cameras]) < LEAST_COVER:
        log.info("Start: the hull, since stereo contradicts the masks")
        return hull.distance
    log.info("Start: carved %.1f%% of the hull", 100 * hollow.sum() / solid.sum())
    void = torch.from_numpy(signed_distance(free | ~near) * cell)
    return lambda at: torch.maximum(hull.distance(at), -interpolate(void.to(at.device), cell, at))


def _outvoted(gaps: Float[ndarray, "maps n"]) -> Bool[ndarray, "n"]:
    """Where two maps or more see through, and fewer see a surface just in front."""
    return (gaps > 0).sum(0) > np.maximum(((gaps < 0) & (gaps > -REACH)).sum(0), 1)


def _fused(gaps: Float[ndarray, "maps n"], near: Bool[ndarray, "x y z"], cameras: list[Camera]) -> Bool[ndarray, "n"]:
    """Where truncated signed distances sum to free space. Blurring carries them across holes in the maps."""
    votes = np.zeros(near.shape, np.float32)
    votes[near] = sum(np.where(gap > -1.5 * REACH, (gap / REACH).clip(-1, 1), 0) for gap in gaps)
    free = gaussian_filter(votes, 1) + 0.2 * gaussian_filter(votes, 3) > LEAST_VOTES
    # A wall that is seen from both sides would be voted away by each in turn.
    axes = np.array([camera.rotation[2] for camera in cameras])
    behind, before = (gaps > -WALL) & (gaps < 0), (gaps > 0) & (gaps < REACH)
    opposed = (axes @ axes.T < OPPOSED).astype(np.float32)
    return free[near] & ~(behind & (opposed @ before > 0)).any(0)


def _cover(camera: Camera, points: Float[ndarray, "n 3"], block: float) -> int:
    """The area of the points' silhouette, in blocks of that side."""
    x, y, z = camera.rotation @ (points - camera.centre).T
    columns, rows = np.floor(np.array([x, y]) / z * camera.depth(np.zeros(3)) / block).astype(int)
    return len(np.unique((rows << 20) + columns))


def signed_distance(inside: Bool[ndarray, "x y z"]) -> Float[ndarray, "x y z"]:
    """In cells."""
    return (distance_transform_edt(~inside) - distance_transform_edt(inside) + inside - 0.5).astype(np.float32)
