"""What a capture's views see of a surface."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from scipy.spatial import KDTree

from recon.data.capture import View
from recon.errors import ReconError
from recon.evaluate.surface import Surface

MAX_RAYS, RAYS_AT_ONCE = 1 << 25, 1 << 18
# A hit this near to a point, in the mesh's radii, is the point itself.
SAME_POINT = 1e-4


@dataclass(frozen=True)
class Sight:
    """The first hits of rays through the masks."""

    points: Float[ndarray, "hits 3"]
    rays: int
    angles: dict[int, Float[ndarray, "rays"]]
    """For each view, if asked for and it has true normals: the hit faces' errors in degrees, or NaN."""

    @classmethod
    def of(cls, mesh: Surface, views: Sequence[View], most: int | None = None, with_angles: bool = False) -> Sight:
        """Through every mask pixel, or a fixed random subset of about `most`."""
        total = sum(np.count_nonzero(view.mask) for view in views)
        if not most and total > MAX_RAYS:
            raise ReconError(f"the masks have {total:,} pixels, and this protocol takes {MAX_RAYS:,}. Use 'default'")
        random, hits, rays, angles = np.random.default_rng(0), [], 0, {}
        for view in views:
            pixels = np.flatnonzero(view.mask)
            chosen = random.random(len(pixels)) < (most or total) / max(total, 1)
            rows, columns = np.divmod(pixels[chosen], view.mask.shape[1])
            points, normals = mesh.cast(view.camera.centre, view.camera.directions(columns, rows))
            hits.append(points[np.isfinite(points).all(1)])
            rays += len(points)
            if with_angles and "normal" in view.cues:
                angles[view.index] = degrees_between(view.cues["normal"]()[chosen], normals)
        if not any(map(len, hits)):
            raise ReconError(f"no ray through the masks hits {mesh.name}. Put it in the cameras' frame and units")
        return cls(np.concatenate(hits), rays, angles)

    @property
    def share(self) -> float:
        return len(self.points) / self.rays


def degrees_between(one: Float[ndarray, "n 3"], other: Float[ndarray, "n 3"]) -> Float[ndarray, "n"]:
    return np.degrees(np.arccos(np.einsum("ni,ni->n", one, other, dtype=float).clip(-1, 1)))


def pixels_of(view: View, points: Float[ndarray, "n 3"]) -> tuple[Int[ndarray, "2 framed"], Bool[ndarray, "n"]]:
    """The rows and columns of the points that are in the view's frame, and which points those are."""
    projection = view.camera.projection
    image = projection[:, :3] @ points.T + projection[:, 3:]
    pixels = np.rint(image[1::-1] / image[2].clip(min=1e-30))
    framed = (image[2] > 0) & ((pixels >= 0) & (pixels < np.array(view.mask.shape)[:, None])).all(0)
    return pixels[:, framed].astype(int), framed


def outside_masks(views: Sequence[View], points: Float[ndarray, "n 3"], margin: float) -> Int[ndarray, "n"]:
    """How many views show each point more than `margin` pixels from their mask.

    Ignored pixels say nothing, and neither does the space beyond a frame that cuts the object off.
    """
    count = np.zeros(len(points), int)
    for view in (view for view in views if view.mask.any()):
        allowed = view.mask if view.ignored is None else view.mask | view.ignored
        borders = cv2.findContours(allowed.astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        border = np.concatenate(borders)[:, 0, ::-1]
        pixels, framed = pixels_of(view, points)
        off = ~allowed[tuple(pixels)]
        count[np.flatnonzero(framed)[off]] += KDTree(border).query(pixels.T[off])[0] > margin
        count[~framed] += np.minimum(border, np.array(allowed.shape) - 1 - border).min() > margin
    return count


def visible(mesh: Surface, views: Sequence[View], points: Float[ndarray, "n 3"], clear: bool = False) -> ndarray:
    """Which of the mesh's own points are in some view's frame, unhidden by the mesh, and if `clear` not ignored."""
    seen = np.zeros(len(points), bool)
    for view, first in product(views, range(0, len(points), RAYS_AT_ONCE)):
        pending = first + np.flatnonzero(~seen[first : first + RAYS_AT_ONCE])
        (rows, columns), framed = pixels_of(view, points[pending])
        pending = pending[framed][~view.ignored[rows, columns] if clear and view.ignored is not None else ...]
        ways = points[pending] - view.camera.centre
        lengths = np.linalg.norm(ways, axis=1)
        hits = mesh.cast(view.camera.centre, ways / lengths[:, None])[0]
        seen[pending] = ~(np.linalg.norm(hits - view.camera.centre, axis=1) < lengths - SAME_POINT * mesh.radius)
    return seen


def render(mesh: Surface, view: View) -> tuple[Float[ndarray, "height width"], Float[ndarray, "hits 3"]]:
    """Camera z, which is 0 off the mesh, and the faces' normals in the camera's axes."""
    camera = view.camera
    pixels, framed = pixels_of(view, mesh.vertices)
    low, high = (pixels.min(1), pixels.max(1) + 1) if framed.all() else ((0, 0), view.mask.shape)
    window = np.mgrid[low[0] : high[0], low[1] : high[1]].reshape(2, -1)
    depth, normals = np.zeros(view.mask.shape, np.float32), []
    for rows, columns in np.array_split(window, -(-window.shape[1] // RAYS_AT_ONCE), axis=1):
        points, facing = mesh.cast(camera.centre, camera.directions(columns, rows))
        z = np.nan_to_num((points - camera.centre) @ camera.rotation[2], posinf=0).clip(min=0).astype(np.float32)
        depth[rows, columns] = z
        normals.append(facing[z > 0] @ camera.rotation.T)
    return depth, np.concatenate(normals)
