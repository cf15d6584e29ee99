"""A start for views from one side, whose visual hull is a long spindle: a shell behind the surface that they see.

Integrated normals give each view's depth but for a slowly varying scale, and stereo finds that scale. Matching thus
follows the surface's own slant, over windows far wider than its bumps.
"""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from scipy import ndimage, sparse
from scipy.sparse.linalg import splu

from recon.data.bounds import lattice_points
from recon.data.hull import HULL_CELLS, Hull, box_at
from recon.data.pixels import Pixels
from recon.data.silhouettes import cone_distances
from recon.errors import ReconError
from recon.prepare.carving import signed_distance
from recon.prepare.integration import integrate, neighbours
from recon.prepare.maps import Map, normal_maps

# Maps are thinned to about this many pixels, and searched at this many scales.
PIXELS, SCALES = 16_000, 192
# Normals match within about this many radians.
TOLERANCE = 0.12
# As shares of the object's width: the reach of a match's support, and the shell's thickness.
WINDOW, THICKNESS = 0.04, 0.12
# Neighbours on either side of a step in depth support each other this much.
LEAK = 0.002
# The views agree on a point within this share of the object's width, and must do so on this share of their pixels.
AGREEMENT, LEAST_AGREED = 0.03, 0.15


class _Relief:
    """One view's integrated normals. Its arrays hold the known pixels, in row order."""

    def __init__(self, normals: Map) -> None:
        self.map, self.camera, self.mask = normals, normals.camera, normals.known
        self.normals, self.distance = normals.values[self.mask], self.camera.depth(np.zeros(3))
        depth, region = integrate(self.normals @ self.camera.rotation.T, self.mask, self.camera.intrinsics)
        self.depth = depth * self.distance
        self.offsets = normals.rays[self.mask] * self.depth[:, None]
        a, b, _ = neighbours(self.mask)
        joined = (region[a] == region[b]) & (np.abs(depth[a] - depth[b]) * self.camera.focal < 3)
        links = sparse.coo_array((np.where(joined, 1, LEAK), (a, b)), (len(depth), len(depth)))
        self.laplacian = sparse.csgraph.laplacian(links + links.T)

    def points(self, scale: Float[ndarray, "#n"]) -> Float[ndarray, "n 3"]:
        return self.camera.centre + self.offsets * scale[:, None]

    def spread(self, values: ndarray, weight: ndarray, reach: float) -> ndarray:
        """A weighted mean over about `reach` pixels that stops at steps in depth. `values` include the weight."""
        system = sparse.diags_array(weight + 1e-9) + reach**2 * self.laplacian
        return splu(system.tocsc(), "MMD_AT_PLUS_A").solve(values)

    def search(self, other: Map, reach: float) -> Float[ndarray, "n"]:
        """Each pixel's scale. Those tried move the surface right through the unit frame."""
        scales = np.exp(np.linspace(-1, 1, SCALES) / self.distance)
        cosines = np.stack([np.vecdot(other.at(self.points(scale))[0], self.normals) for scale in scales[:, None]], 1)
        matches = 1 / (1 + 2 * (1 - np.nan_to_num(cosines)).clip(min=0) / TOLERANCE**2)
        return scales[self.spread(matches, np.ones(len(matches)), reach).argmax(1)]

    def behind(self, scale: Float[ndarray, "n"], points: Float[ndarray, "m 3"]) -> Float[ndarray, "m"]:
        """How far points lie behind the surface. Beyond the mask, its nearest pixel counts."""
        image = np.zeros(self.mask.shape)
        image[self.mask] = self.depth * scale
        nearest = ndimage.distance_transform_edt(~self.mask, return_distances=False, return_indices=True)
        return -Map(self.camera, image[tuple(nearest)]).beyond(points)


def shell(hull: Hull, pixels: Pixels) -> Hull:
    """In place of `hull`, with bounds of its own."""
    if not {"normal", "olat"} & pixels.cues.keys():
        raise ReconError("start=shell needs a term that reads normal maps or LED images. Add one, or set start=hull")
    area = np.median([view.mask.sum() for view in pixels.views])
    stride, width = max(round(np.sqrt(area / PIXELS)), 1), float(np.sqrt(area)) * hull.bounds.footprint
    reach = WINDOW * np.sqrt(area) / stride
    # Our own photometric stereo allows for highlights, which lie elsewhere in each view and would tear the match.
    cue = "olat" if "olat" in pixels.cues else "normal"
    reliefs = list(map(_Relief, normal_maps(hull, pixels, cue, range(len(pixels.views)), stride)))
    partners = pixels.neighbours[:, 0].tolist()
    found = [each.search(reliefs[other].map, reach) for each, other in zip(reliefs, partners, strict=True)]

    scales = []
    for relief, scale, other in zip(reliefs, found, partners, strict=True):
        agreed = np.abs(reliefs[other].behind(found[other], relief.points(scale))) < AGREEMENT * width
        if agreed.mean() < LEAST_AGREED:
            raise ReconError(
                f"view {pixels.views[other].index} matches only {agreed.mean():.0%} of its neighbour, too little for "
                "stereo. Name two views that are close together, as in data.views=[0,1], or set start=hull"
            )
        # What only this view sees takes its scale from the surface around it.
        scales.append(relief.spread(scale * agreed, agreed, reach / 2))

    seen = np.concatenate(list(map(_Relief.points, reliefs, scales, strict=True)))
    low, high = hull.bounds.to_world(np.array([seen.min(0) - THICKNESS * width, seen.max(0) + THICKNESS * width]))
    box = box_at(pixels.views, (low + high) / 2, (high - low) / 2 * 1.05)
    nodes = lattice_points(box.shape(2 / HULL_CELLS), 2 / HULL_CELLS)
    points = hull.bounds.to_unit(box.to_world(nodes.reshape(-1, 3).numpy())).astype(np.float32)
    behind = np.min([relief.behind(scale, points) for relief, scale in zip(reliefs, scales, strict=True)], 0)
    solid = signed_distance(((behind > 0) & (behind < THICKNESS * width)).reshape(nodes.shape[:3])) * (2 / HULL_CELLS)
    outside = torch.stack(list(cone_distances(pixels.cameras, hull.edges, torch.from_numpy(points)))).amax(0)
    smooth = torch.from_numpy(ndimage.gaussian_filter(solid, 0.7))
    lattice = torch.maximum(smooth, outside.view_as(smooth) * (hull.bounds.scale / box.scale))
    return replace(hull, bounds=box, lattice=lattice, lattice_bounds=box)
