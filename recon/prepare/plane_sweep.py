"""Coarse depth maps from photographs, by sweeping planes through the visual hull."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import cv2
import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.camera import Camera
from recon.data.hull import Hull
from recon.data.pixels import Pixels

# In the unit frame.
PIXEL, STEP = 2 / 200, 2 / 100
MOST_VIEWS, PARTNERS, WINDOW = 24, 4, 7
LEAST_ANGLE = np.radians(5)
# Contrast below this, in gamma-coded grey, counts as noise.
NOISE = 0.002
LEAST_SCORE, CONFIRMATIONS = 0.5, 3


@dataclass(frozen=True)
class Photo:
    """One view, cropped to its mask and shrunk."""

    camera: Camera
    mask: Bool[ndarray, "height width"]
    pattern: Float[ndarray, "height width"]
    """Locally of zero mean and unit variance, so that a mean of products is a correlation."""

    def points(self, depth: Float[ndarray, "height width"]) -> Float[ndarray, "height width 3"]:
        rows, columns = np.indices(depth.shape)
        rays = np.stack([columns, rows, np.ones_like(rows)], -1) @ self.camera.unprojection.T
        return (self.camera.centre + rays * depth[..., None]).astype(np.float32)


def depth_maps(hull: Hull, pixels: Pixels):
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        count = min(len(pixels.views), 2 * MOST_VIEWS)
        photos = list(pool.map(lambda view: _photo(hull, pixels, view), np.arange(count) * len(pixels.views) // count))
        references = photos[:: -(-count // MOST_VIEWS)]
        swept = list(pool.map(lambda photo: _sweep(photo, photos, hull), references))
    found = [(photo, depth) for photo, (depth, _) in zip(references, swept, strict=True)]
    maps = []
    for photo, (depth, front) in zip(references, swept, strict=True):
        sure = _confirmations(photo, depth, found) >= min(CONFIRMATIONS, len(references) - 1)
        maps.append((photo, np.where(sure, depth, np.nan), front))
    return maps


def _mean(image: ndarray) -> ndarray:
    return cv2.blur(image, (WINDOW, WINDOW))


def _photo(hull: Hull, pixels: Pixels, view: int) -> Photo:
    rows = pixels.rows[pixels.starts[view] : pixels.starts[view + 1]].view(pixels.shapes[view])
    left, top, width, height = cv2.boundingRect(pixels.views[view].mask.view(np.uint8))
    colour = pixels.cues["image"][rows[top : top + height, left : left + width]].float().clamp(0, 1).sqrt()
    grey = colour.mean(2).cpu().numpy()
    shrink = min(hull.bounds.footprint / PIXEL, 1)
    size = np.maximum(np.round(np.array([width, height]) * shrink), 1).astype(int)
    grey, share = (cv2.resize(each, size, interpolation=cv2.INTER_AREA) for each in (np.nan_to_num(grey), np.isfinite(grey).astype(np.float32)))
    mask = share > 0.99
    weight = _mean(mask.astype(np.float32)) + 1e-6
    detail = (grey - _mean(grey * mask) / weight) * mask
    pattern = detail / np.sqrt(_mean(detail * detail) / weight + NOISE**2)
    x, y = size / [width, height]
    to_small = np.array([[x, 0, (0.5 - left) * x - 0.5], [0, y, (0.5 - top) * y - 0.5], [0, 0, 1]])
    camera = pixels.cameras[view]
    return Photo(replace(camera, intrinsics=to_small @ camera.intrinsics), share > 0.5, pattern)


def _sweep(photo: Photo, photos: list[Photo], hull: Hull):
    """Camera z of the best match, NaN where it is poor; and of the hull's front."""
    camera, (height, width) = photo.camera, photo.mask.shape
    angles = np.arccos(np.clip([each.camera.centre @ camera.centre / np.linalg.norm(each.camera.centre) / np.linalg.norm(camera.centre) for each in photos], -1, 1))
    partners = [photos[i] for i in np.argsort(angles) if angles[i] > LEAST_ANGLE][:PARTNERS]
    radius = np.abs(camera.rotation[2]) @ hull.bounds.extents
    depths = camera.depth(np.zeros(3)) + np.arange(-radius, radius, STEP)
    # The hull is looked up at every third pixel.
    rays = photo.points(np.ones(photo.mask.shape))[1::3, 1::3] - camera.centre
    points = torch.from_numpy(camera.centre + depths[:, None, None, None] * rays).float()
    outside = hull.distance(points.view(-1, 3)).view(points.shape[:3]).numpy()
    scores = np.full((len(depths), height, width), -1, np.float32)
    front = np.full((height, width), np.nan, np.float32)
    for i in np.flatnonzero(outside.min((1, 2)) < STEP):
        distance = cv2.resize(outside[i], (width, height))
        front[np.isnan(front) & (distance < STEP / 2)] = depths[i]
        first = second = np.full((height, width), -1, np.float32)
        for other in partners:
            plane = other.camera.projection @ np.r_[depths[i] * camera.unprojection + np.outer(camera.centre, [0, 0, 1]), [[0, 0, 1]]]
            warped = cv2.warpPerspective(other.pattern, plane, (width, height), flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
            match = _mean(warped * photo.pattern)
            first, second = np.maximum(first, match), np.maximum(second, np.minimum(first, match))
        scores[i] = np.where(distance < STEP, (first + second) / 2, -1)
    best = scores.argmax(0).clip(1, len(depths) - 2)
    before, peak, after = (np.take_along_axis(scores, best[None] + shift, 0)[0] for shift in (-1, 0, 1))
    offset = ((after - before) / (2 * (2 * peak - before - after)).clip(min=1e-6)).clip(-0.5, 0.5)
    return np.where((peak > LEAST_SCORE) & photo.mask, depths[best] + offset * STEP, np.nan), front


def _confirmations(photo, depth, found):
    known = np.isfinite(depth)
    points, count = photo.points(depth)[known], np.zeros(depth.shape, int)
    for other, theirs in found:
        if other is not photo:
            u, v, z = other.camera.projection[:, :3] @ points.T + other.camera.projection[:, 3:]
            columns, rows = ((each / z).round().clip(0, side - 1).astype(int) for each, side in zip((u, v), theirs.shape[::-1]))
            count[known] += np.abs(theirs[rows, columns] - z) < STEP
    return count


CELL, REACH, PRIOR, BLUR = 2 / 96, 3, 0.05, 1.0


def fuse(hull, pixels):
    from scipy.ndimage import gaussian_filter, distance_transform_edt
    from recon.data.bounds import interpolate, lattice_points
    from recon.data.silhouettes import project
    nodes = lattice_points(hull.bounds.shape(CELL), CELL)
    points = nodes.reshape(-1, 3)
    outside = hull.distance(points)
    near = (outside < REACH * CELL).nonzero()[:, 0]
    votes = torch.zeros(len(near))
    for photo, depth, _ in depth_maps(hull, pixels):
        (columns, rows), z = project(photo.camera, points[near])
        seen = torch.from_numpy(np.pad(depth, 1, constant_values=np.nan)).float()[(rows + 1.5).clamp(0, depth.shape[0] + 1).long(), (columns + 1.5).clamp(0, depth.shape[1] + 1).long()]
        gap = (seen - z) / (REACH * CELL)
        votes += torch.where(gap > -1.5, gap.clamp(-1, 1), 0)
    total = torch.zeros(len(points)); total[near] = votes
    total = total.view(nodes.shape[:3]).numpy()
    total = gaussian_filter(total, BLUR) + 0.2 * gaussian_filter(total, 3 * BLUR)
    free = (total > PRIOR * 10) | (outside > 2 * CELL).view(nodes.shape[:3]).numpy()
    void = torch.from_numpy(gaussian_filter(distance_transform_edt(~free) - distance_transform_edt(free) + free - 0.5, 0.8)).float() * CELL
    return lambda at: torch.maximum(hull.distance(at), -interpolate(void.to(at.device), CELL, at))
