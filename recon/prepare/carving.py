"""Carving concavities out of the visual hull, by stereo on normal maps.

Descent cannot empty a deep hollow: views disagree about the normals of the false surface across it, and their mean
is as smooth as the truth. So each ray is searched for the depth at which other views report the same normal.
"""

import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from jaxtyping import Bool, Float
from scipy.ndimage import distance_transform_edt
from torch import Tensor

from recon.data.bounds import interpolate, lattice_points
from recon.data.camera import Camera
from recon.data.hull import Hull
from recon.data.pixels import Pixels
from recon.data.silhouettes import project
from recon.models.start import Shape

log = logging.getLogger(__name__)

CELL = 2 / 64
MOST_VIEWS, PARTNERS = 24, 6
# Normals match within about this many radians.
TOLERANCE = 0.2
# A depth must match in this many more views than the hull's own does.
LEAD = 0.8
# Left for descent to remove, in cells: the search is no finer than that.
MARGIN = 1.0
# Of the silhouettes. Normals that err alike in nearby views, as on metal, match far too deep.
LEAST_COVER = 0.98


@dataclass(frozen=True)
class _Map:
    """One view's normals, thinned to half a cell. They are zero where there is none."""

    camera: Camera
    normals: Float[Tensor, "3 height width"]

    def at(self, image: Float[Tensor, "channels height width"], points: Float[Tensor, "n 3"]) -> tuple[Tensor, Tensor]:
        """The nearest pixels of an image like this one, and the points' depths."""
        (columns, rows), depth = project(self.camera, points)
        height, width = image.shape[1:]
        pixel = (rows + 0.5).clamp(0, height - 1).int() * width + (columns + 0.5).clamp(0, width - 1).int()
        return image.flatten(1).index_select(1, pixel), depth


def carve(hull: Hull, pixels: Pixels) -> Shape:
    """The hull without the space that two views see through. With neither normals nor LED images, the hull."""
    if not {"normal", "olat"} & pixels.cues.keys():
        from recon.prepare.plane_sweep import fuse
        return fuse(hull, pixels)
    count = min(len(pixels.views), MOST_VIEWS)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        maps = list(pool.map(partial(_normal_map, hull, pixels), np.arange(count) * len(pixels.views) // count))
    nodes = lattice_points(hull.bounds.shape(CELL), CELL)
    points = nodes.reshape(-1, 3)
    outside = hull.distance(points)
    near = (outside < 2 * CELL).nonzero()[:, 0]
    votes = torch.zeros(len(near))
    for reference in maps:
        seen, depth = reference.at(_search(reference, maps, hull)[None], points[near])
        votes += seen[0] > depth + MARGIN * CELL
    free = torch.zeros(len(points), dtype=torch.bool)
    free[near] = votes >= 2
    if not (hollow := free & (outside < -CELL)).any():
        return hull.distance
    solid = outside < 0
    if np.mean([_cover(each, points[solid & ~free]) / _cover(each, points[solid]) for each in maps]) < LEAST_COVER:
        log.info("Start: the hull, since stereo on these normals contradicts the masks")
        return hull.distance
    log.info("Start: carved %.1f%% of the hull", 100 * hollow.sum() / solid.sum())
    void = _signed_distance((free | (outside > 2 * CELL)).view(nodes.shape[:3]))
    return lambda at: torch.maximum(hull.distance(at), -interpolate(void.to(at.device), CELL, at))


def _cover(view: _Map, points: Float[Tensor, "n 3"]) -> int:
    """The area of the points' silhouette, in blocks of three pixels."""
    columns, rows = (project(view.camera, points)[0] / 3).long()
    return len((rows * view.normals.shape[2] + columns).unique())


def _signed_distance(inside: Bool[Tensor, "x y z"]) -> Float[Tensor, "x y z"]:
    mask = inside.numpy()
    return torch.from_numpy(distance_transform_edt(~mask) - distance_transform_edt(mask) + mask - 0.5).float() * CELL


def _search(reference: _Map, maps: list[_Map], hull: Hull) -> Float[Tensor, "height width"]:
    """Camera z where another depth beats the hull's, and zero elsewhere. Every third pixel is searched."""
    camera, thinned = reference.camera, reference.normals[:, 1::3, 1::3]
    rows, columns = thinned.any(0).nonzero().unbind(1)
    rays = torch.from_numpy(np.c_[3 * columns + 1, 3 * rows + 1, np.ones(len(rows))] @ camera.unprojection.T).float()
    radius = float(np.linalg.norm(hull.bounds.extents))
    depths = camera.depth(np.zeros(3)) + torch.arange(-radius, radius, CELL)
    points = torch.from_numpy(camera.centre).float() + depths[:, None] * rays[:, None]
    inside = hull.distance(points.view(-1, 3)).view(points.shape[:2]) < CELL / 2
    ray = inside.nonzero()[:, 0]
    points, own = points[inside], thinned[:, rows[ray], columns[ray]]

    matches = torch.zeros(len(points))
    partners = sorted(maps, key=lambda other: -float(other.camera.rotation[2] @ camera.rotation[2]))
    for other in [each for each in partners if each is not reference][:PARTNERS]:
        matches += ((other.at(other.normals, points)[0] * own).sum(0) - 1).div(TOLERANCE**2).exp()
    score = torch.zeros(inside.shape).masked_scatter_(inside, matches)
    # Neighbouring rays vote together, so that a chance match counts for little.
    volume = torch.zeros(len(depths), *thinned.shape[1:])
    volume[:, rows, columns] = score.T
    pooled = torch.nn.functional.avg_pool2d(volume[None], 3, 1, 1)[0, :, rows, columns].T * inside
    best, where = pooled.max(1)
    at_hull = (pooled * (inside.cumsum(1) <= 2)).amax(1)

    found = torch.zeros(thinned.shape[1:])
    found[rows, columns] = depths[where] * (best > at_hull + LEAD)
    return found.repeat_interleave(3, 0).repeat_interleave(3, 1)[
        : reference.normals.shape[1], : reference.normals.shape[2]
    ]


def _normal_map(hull: Hull, pixels: Pixels, view: int) -> _Map:
    camera, stride = pixels.cameras[view], max(round(CELL / 2 / hull.bounds.footprint), 1)
    rows = pixels.rows[pixels.starts[view] : pixels.starts[view + 1]].view(pixels.shapes[view])[::stride, ::stride]
    # An empty border for points beyond the frame to land on, and whole blocks of three.
    rows = torch.nn.functional.pad(rows, (3, 3 + -rows.shape[1] % 3, 3, 3 + -rows.shape[0] % 3))
    camera = replace(
        camera, intrinsics=np.array([[1 / stride, 0, 3], [0, 1 / stride, 3], [0, 0, 1]]) @ camera.intrinsics
    )
    used = rows.cpu() > 0
    values = pixels.cues["normal" if "normal" in pixels.cues else "olat"][rows[rows > 0]].cpu().float()
    if "normal" not in pixels.cues:
        values = _rough_normals(values, hull, pixels, view, camera.directions(*used.nonzero().numpy().T[::-1]))
    normals = torch.zeros(3, *used.shape)
    normals[:, used] = values.nan_to_num().T
    return _Map(camera, normals)


def _rough_normals(
    radiance: Float[Tensor, "n lights 3"], hull: Hull, pixels: Pixels, view: int, directions: np.ndarray
) -> Float[Tensor, "n 3"]:
    """Photometric stereo, as if each point lay abreast of the object's centre."""
    from recon.prepare.single_view import at_points

    camera, read_lights = pixels.cameras[view], pixels.views[view].lights
    assert read_lights
    lights = read_lights().in_unit_frame(hull.bounds)
    points = camera.centre - (directions @ camera.centre)[:, None] * directions
    return torch.from_numpy(at_points(radiance[:, : len(lights.mu)].numpy(), lights, camera, points).normal)
