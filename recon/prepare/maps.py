"""Small maps of the views, whose size depends on the volume that they serve and not on the camera's resolution."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.camera import Camera
from recon.data.hull import Hull
from recon.data.pixels import Pixels
from recon.prepare.photometric_stereo import observations, solve


@dataclass(frozen=True)
class Map:
    camera: Camera
    values: Float[ndarray, "height width *channels"]
    """NaN where there is none."""

    @property
    def known(self) -> Bool[ndarray, "height width"]:
        return np.isfinite(self.values).all(tuple(range(2, self.values.ndim)))

    @property
    def rays(self) -> Float[ndarray, "height width 3"]:
        """Scaled so that camera z is 1."""
        rows, columns = np.indices(self.values.shape[:2])
        return np.dstack([columns, rows, np.ones_like(rows)]) @ self.camera.unprojection.T

    def at(self, points: Float[ndarray, "n 3"]) -> tuple[Float[ndarray, "n *channels"], Float[ndarray, "n"]]:
        """The nearest pixels' values, and the points' camera z."""
        projection = self.camera.projection.astype(np.float32)
        u, v, z = projection[:, :3] @ points.T + projection[:, 3:]
        rows, columns = (
            (each / z.clip(min=1e-6) + 0.5).clip(0, side - 1).astype(np.int32)
            for each, side in zip((v, u), self.values.shape[:2], strict=True)
        )
        return self.values[rows, columns], z

    def beyond(self, points: Float[ndarray, "n 3"]) -> Float[ndarray, "n"]:
        """For a map of camera z: how far behind each point its surface lies."""
        return np.subtract(*self.at(points))


def reframed(camera: Camera, x: float, y: float, left: float, top: float) -> Camera:
    """For pixels whose column and row are (x u + left, y v + top)."""
    return replace(camera, intrinsics=np.array([[x, 0, left], [0, y, top], [0, 0, 1]]) @ camera.intrinsics)


def thinned(hull: Hull, pixels: Pixels, cue: str, view: int, stride: int, border: int = 1) -> Map:
    """Every `stride`th row and column of a cue, cropped to the silhouette, in a border of NaN for points beyond."""
    mask = pixels.views[view].mask if pixels.has_masks else hull.edges[view] < 0
    left, top, width, height = cv2.boundingRect(mask.view(np.uint8))
    window = np.s_[top : top + height : stride, left : left + width : stride]
    rows = pixels.rows[pixels.starts[view] : pixels.starts[view + 1]].view(mask.shape)[window].cpu().numpy()
    values = pixels.cues[cue][np.pad(rows * mask[window], border)].float().cpu().numpy()
    camera = reframed(pixels.cameras[view], 1 / stride, 1 / stride, border - left / stride, border - top / stride)
    return Map(camera, values)


def normal_maps(hull: Hull, pixels: Pixels, cue: str, views: Iterable[int], stride: int) -> list[Map]:
    """From `normal`; or from `olat` by photometric stereo, as if each point lay abreast of the object's centre."""
    maps, parts = [], []
    for view in views:
        maps.append(each := thinned(hull, pixels, cue, view, stride))
        if cue == "olat":
            read_lights, centre, rays = pixels.views[view].lights, each.camera.centre, each.rays.reshape(-1, 3)
            assert read_lights
            offsets = rays * (-(rays @ centre) / np.vecdot(rays, rays))[:, None]
            radiance = each.values.reshape(len(rays), -1, 3)
            parts.append(observations(radiance, read_lights().in_unit_frame(hull.bounds), centre, offsets))
    if not parts:
        return maps
    # All at once, so that the materials are learned only once.
    normals = solve(*map(np.concatenate, zip(*parts, strict=True))).normal
    found = np.split(normals, np.cumsum([len(part[0]) for part in parts[:-1]]))
    return [Map(x.camera, own.reshape(*x.values.shape[:2], 3)) for x, own in zip(maps, found, strict=True)]
