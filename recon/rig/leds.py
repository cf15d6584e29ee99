"""Each LED's position, axis, anisotropy and brightness, from images of a flat diffuse target."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from numpy import ndarray
from scipy.ndimage import map_coordinates
from scipy.optimize import least_squares

from recon.data.images import read_image
from recon.data.layout import DECLARATION, Declaration, Layout
from recon.data.led_images import Exposures
from recon.data.paths import entry, find, key, listed
from recon.errors import ReconError
from recon.rig.cameras import RigCamera, rigid
from recon.rig.display import Sheet, Tile, grey, progress
from recon.rig.solver import pose_plane, solve

log = logging.getLogger(__name__)

CELLS, MARGIN, SPOTS = 16, 0.04, 2000
FEWEST_POSES, MOST_IMAGES, MOST_ERROR = 3, 3000, 0.02
LOOSEST = 0.0025
"""The largest standard deviation of a position, as a share of the target's distance."""
ADVICE = "Capture the target in 8 or more poses, near and far, tilted by 20 to 40 degrees each way"


class Plate(NamedTuple):
    """The target in one pose."""

    name: str
    plane: Float[ndarray, "3"]
    """Its dot product with each of the target's points is 1."""
    doubt: Float[ndarray, "3 3"]
    """A square root of the plane's covariance."""
    rays: Float[ndarray, "cells+spots 3"]
    """To the middles of the cells, then through some single pixels."""
    radiance: Float[ndarray, "lights cells+spots 3"]
    """NaN where clipped."""
    tile: ndarray


def calibrate_lights(
    data: Path, camera: RigCamera, size: Sequence[float], albedo: float, tolerance: float | None
) -> tuple[dict[str, Any], dict[str, Any], Sheet]:
    """The file's content, the figures and the picture."""
    poses = _exposures(data)
    found = progress("Measuring the target", lambda name: _plate(name, poses[name], camera, size), [*poses])
    plates = [plate for plate in found if plate]
    if missed := ", ".join(name for name, plate in zip(poses, found, strict=True) if not plate):
        missed = (
            f"No rectangle of {size[0]:g} x {size[1]:g} mm was found in the poses {missed}. Check --target and "
            "--camera, and keep its four edges in the frame, before a dark background. "
        )
        log.warning(missed)
    if len(plates) < FEWEST_POSES:
        raise ReconError(f"{data} has {len(plates)} usable poses of the target, too few. {missed}{ADVICE}")

    radiance = np.stack([plate.radiance for plate in plates], 1)
    lamps, rendered, deviations, lost = _fit(plates, radiance.mean(3), data)
    colours = radiance.sum((1, 2), where=np.isfinite(radiance).all(3, keepdims=True))
    colours /= colours.mean(1, keepdims=True)
    errors = rendered[..., None] * colours[:, None, None] - radiance
    error = float(np.nanmean(abs(errors[:, :, CELLS**2 :])))
    if not deviations.max() < (tolerance or LOOSEST * np.median([1 / plate.plane[2] for plate in plates])):
        raise ReconError(
            f"the images in {data} fix the position of light {deviations.argmax()} only to {deviations.max():.1f} mm. "
            f"{ADVICE}. Keep the exposure fixed and below white, and let the LEDs warm up. Or raise --tolerance"
        )
    lights = [
        {"position": lamp[:3].tolist(), "direction": _axis(lamp).tolist(), "mu": float(max(lamp[5], 0))}
        | {"intensity": (np.exp(lamp[6]) * colour * np.pi / albedo).tolist()}
        for lamp, colour in zip(lamps, colours, strict=True)
    ]
    figures = {"poses": len(plates), "lights": len(lights), "rerendering_error": error, "vignetting": max(lost, 0.0)}
    tiles = [(p.name, each) for i, p in enumerate(plates) for each in (p.tile, _error_tile(errors[:, i], p.tile))]
    return {"frame": "camera", "lights": lights}, figures | {"position_uncertainty": float(deviations.max())}, tiles


def _exposures(data: Path) -> dict[str, Exposures]:
    """As in a capture's `olat/`, with a pose for a view. That folder itself will do."""
    olat = (Declaration(path).amend(Layout()) if (path := entry(data, DECLARATION)).exists() else Layout()).olat
    if not find(data, listed(olat.files)[0]):
        olat = replace(olat, files="{view}/{light}", ambient="{view}/ambient*")
    frames: dict[str, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
    ambient = [match for pattern in listed(olat.ambient) for match in find(data, pattern)]
    for match in (match for pattern in listed(olat.files)[:1] for match in find(data, pattern)):
        frames[match.fields.get("view", "")][int(match.fields.get("light", 0))].append(match.path)
    numbers = sorted({number for each in frames.values() for number in each})
    if not 0 < len(frames) * len(numbers) <= MOST_IMAGES:
        raise ReconError(f"{data} must hold 1 to {MOST_IMAGES} images as olat/POSE/LIGHT.png, such as olat/000/00.png")
    poses = {}
    for name, each in frames.items():
        if lacking := sorted(set(range(numbers[0], numbers[0] + len(numbers))) - each.keys()):
            raise ReconError(f"pose {name} in {data} has no image of light {lacking[0]}. Take it, or remove the pose")
        dark = [match.path for match in ambient if key(match.fields.get("view", name)) == key(name)]
        poses[name] = Exposures([each[number] for number in numbers], dark, olat)
    return poses


def _plate(name: str, exposures: Exposures, camera: RigCamera, size: Sequence[float]) -> Plate | None:
    first = exposures.frames[0][0]
    shape = read_image(first).shape[:2]
    camera, total, stride, frames = camera.sized(shape, first), np.zeros(shape, np.float32), 1 + max(shape) // 1000, []
    for values in exposures.radiances(np.ones(shape, bool), first):
        light = grey(frame := values.reshape(*shape, -1))
        frames.append(frame[::stride, ::stride].copy())
        # Clipping moves an edge, so frames that clip count for little.
        total += np.where(clipped := np.isnan(light), np.nanmax(light, initial=0), light) / (1 + clipped.sum() / 100)
    if (corners := _rectangle(total, camera)) is None:
        return None
    outlines = [np.array([[0, 0], [x, 0], [x, y], [0, y]], float) for x, y in (size, size[::-1])]
    fits = [(fit, outline) for outline in outlines for fit in pose_plane([(camera, outline, corners)])]
    fit, outline = min(fits, key=lambda pair: np.square(pair[0].residuals).sum())
    if not abs(fit.residuals).max() < camera.most_error:
        return None

    bent = cv2.projectPoints(corners, np.zeros(3), np.zeros(3), camera.intrinsics, camera.distortion)[0][:, 0]
    region = cv2.fillConvexPoly(np.zeros(shape, np.uint8), bent.round().astype(np.int32), 1)
    rows, columns = np.nonzero(region[::stride, ::stride])
    rays = camera.rays(np.c_[columns, rows] * stride)
    on_plane = rays @ np.linalg.inv(rigid(fit.values[:3], fit.values[3:])[:3, [0, 1, 3]]).T
    places = (on_plane[:, :2] / on_plane[:, 2:] / outline[2] - MARGIN) / (1 - 2 * MARGIN)
    inside = ((places > 0) & (places < 1)).all(1)
    cells = (places[inside] * CELLS).astype(int) @ [1, CELLS]
    counts, spots = np.bincount(cells, minlength=CELLS**2), np.linspace(0, len(cells) - 1, SPOTS).astype(int)
    if not counts.all():
        return None

    def sampled(values: ndarray) -> ndarray:
        means = np.stack([np.bincount(cells, channel) / counts for channel in values.T], 1)
        return np.broadcast_to(np.r_[means, values[spots]], (CELLS**2 + SPOTS, 3))

    def plane_of(vector: ndarray) -> ndarray:
        normal = rigid(vector[:3], vector[3:])[:3, 2]
        return normal / (normal @ vector[3:])

    radiance = np.array([sampled(frame[rows[inside], columns[inside]]) for frame in frames])
    slopes = np.array([plane_of(fit.values + step) - plane_of(fit.values) for step in np.eye(6) * 1e-6]) / 1e-6
    doubt, tile = np.linalg.cholesky(slopes.T @ fit.covariance @ slopes), Tile(total).marked(bent, fit.residuals)
    return Plate(name, plane_of(fit.values), doubt, sampled(rays[inside]), radiance, tile)


def _rectangle(image: Float[ndarray, "height width"], camera: RigCamera) -> Float[ndarray, "4 3"] | None:
    """Rays to the corners of the largest bright quadrilateral, in order around it. `image` is linear."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1)
    white = np.quantile(smooth, 0.99)
    for level in (0.4, 0.25, 0.55, 0.12, 0.7):
        # Opening removes a thin stand.
        bright = cv2.morphologyEx((smooth > level * white).view(np.uint8), cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
        outlines = cv2.findContours(bright, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        if not outlines or cv2.contourArea(outline := max(outlines, key=cv2.contourArea)) < image.size / 400:
            continue
        if len(rough := cv2.approxPolyDP(outline, 0.025 * cv2.arcLength(outline, True), True)[:, 0] * 1.0) == 4:
            edges = [_edge(image, camera, rough[i - 1], rough[i]) for i in range(4)]
            if np.isfinite(corners := np.cross(edges, np.roll(edges, -1, axis=0))).all():
                return corners / corners[:, 2:]
    return None


def _edge(image: ndarray, camera: RigCamera, start: ndarray, end: ndarray) -> Float[ndarray, "3"]:
    """The normal of the plane through the camera and an edge. NaN if it is not straight, or not in the frame."""
    length = np.hypot(*(end - start))
    across, reach = (end - start)[::-1] * [1, -1] / length, max(5, round(length / 100))
    spots, offsets = np.linspace(start, end, 240)[15:-15], np.arange(-reach, reach + 0.1, 0.25)
    for width in (2, 1, 1):
        places = spots[:, None] + width * offsets[:, None] * across
        profiles = map_coordinates(image, places.T[::-1], order=1, cval=np.nan).T
        one, other = profiles[:, :6].mean(1), profiles[:, -6:].mean(1)
        # Blur moves no light, so the area under the step places it.
        with np.errstate(all="ignore"):
            shares = (profiles.mean(1) - other) / (one - other)
        is_step = (abs(shares - 0.5) < 0.5) & (abs(one - other) > 0.2 * np.maximum(one, other))
        spots = (spots + ((shares - 0.5) * width * len(offsets) / 4)[:, None] * across)[is_step]
    if len(spots) < 100:
        return np.full(3, np.nan)
    rays = camera.rays(spots)
    x, y, *middle = cv2.fitLine(rays[:, :2] * camera.focal, cv2.DIST_HUBER, 0.3, 1e-4, 1e-6).ravel().astype(float)
    normal = np.cross([x, y, 0], [*middle, camera.focal]) / camera.focal
    return normal if np.quantile(abs(rays @ normal), 0.7) * camera.focal < reach / 8 else normal * np.nan


def _axis(lamps: ndarray) -> ndarray:
    axes = np.concatenate([lamps[..., 3:5], np.ones_like(lamps[..., :1])], -1)
    return axes / np.sqrt(np.vecdot(axes, axes))[..., None]


def _render(lamps: Float[ndarray, "*n 7"], planes: Float[ndarray, "*n 3"], rays: Float[ndarray, "*n 3"]) -> ndarray:
    """A lamp is its position, the slopes of its axis, mu, and the logarithm of intensity x albedo / pi."""
    paths = rays / np.vecdot(rays, planes)[..., None] - lamps[..., :3]
    distances = np.sqrt(np.vecdot(paths, paths))
    beam = (np.vecdot(paths, _axis(lamps)) / distances).clip(min=1e-6) ** lamps[..., 5]
    incidence = (np.vecdot(paths, planes) / distances / np.sqrt(np.vecdot(planes, planes))).clip(min=0)
    return np.exp(lamps[..., 6]) * beam * incidence / distances**2


def _rough_lamp(seen: Float[ndarray, "n"], planes: Float[ndarray, "n 3"], rays: Float[ndarray, "n 3"]) -> ndarray:
    """By way of a beam whose logarithm is linear in direction, since that fit converges from anywhere."""
    points = rays / np.vecdot(rays, planes)[:, None]

    def unexplained(position: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        ways = (points - position) / np.linalg.norm(points - position, axis=1, keepdims=True)
        beam = np.log(seen / _render(np.r_[position, 0, 0, 0, 0], planes, rays).clip(min=1e-30))
        slope = np.linalg.lstsq(ways - ways.mean(0), beam - beam.mean())[0]
        return beam - beam.mean() - (ways - ways.mean(0)) @ slope, slope, ways.mean(0)

    position = least_squares(lambda each: unexplained(each)[0], np.zeros(3), x_scale=points[0, 2], method="lm").x
    _, slope, way = unexplained(position)
    mu = max(slope @ way, 0.5)
    axis = slope + (mu - slope @ way) * way
    lamp = np.r_[position, axis[:2] / max(axis[2], 0.3 * mu), mu, 0]
    return np.r_[lamp[:6], np.log(seen.sum() / _render(lamp, planes, rays).sum())]


def _fit(
    plates: Sequence[Plate], greys: Float[ndarray, "lights poses n"], data: Path
) -> tuple[ndarray, ndarray, ndarray, float]:
    """The lamps, their images, the deviations of their positions, and the light that the lens loses at the rim."""
    (count, poses, _), cells = greys.shape, greys[..., : CELLS**2]
    planes, doubts, rays = (np.array([getattr(plate, part) for plate in plates]) for part in ("plane", "doubt", "rays"))
    for number in np.flatnonzero((np.isfinite(cells).mean(2) > 0.1).sum(1) < FEWEST_POSES):
        raise ReconError(f"the target is white under light {number} in nearly all of {data}. Shorten the exposure")
    levels = np.nanmean(cells, axis=(1, 2))
    for number in np.flatnonzero(levels <= 0.01 * abs(levels).max()):
        raise ReconError(f"the target is black under light {number} in {data}. Check that LED, and capture it again")
    light, pose, cell = np.nonzero(np.isfinite(cells))
    seen, aims, radii = cells[light, pose, cell], rays[pose, cell], np.square(rays[..., :2]).sum(2)
    radii = (radii / radii.max())[..., None] ** [1, 2, 3] * [1, 0.2, 0.05]
    weights = 1 / np.sqrt(levels[light] * np.maximum(seen, 0.1 * levels[light]))

    # Beside the lamps: errors of the planes, stray light in each pose, flicker in each image, and vignetting.
    sizes = [7 * count, 3 * poses, poses, count * poses, 3]
    flat, tilts, strays, flickers, rim = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
    lamps, own = flat.reshape(count, 7), np.c_[tilts.reshape(-1, 3), strays]
    uses = np.c_[lamps[light], own[pose], flickers[light * poses + pose], np.tile(rim, (len(pose), 1))]
    rough, doubt, radius = planes[pose], doubts[pose], radii[pose, cell]

    def errors(each: ndarray) -> ndarray:
        direct = _render(each[:, :7], rough + np.matvec(doubt, each[:, 7:10]), aims) * (1 + each[:, 11])
        return (direct * np.exp(-np.vecdot(each[:, 12:], radius)) + each[:, 10] * levels.mean() - seen) * weights

    start, spreads = np.zeros(sum(sizes)), np.repeat([np.inf, 2, 0.01, 0.003, 0.05], sizes)
    # A lamp that shines equally all round has no axis, and this gives it the camera's.
    spreads[lamps[:, 3:5]] = 1
    log.info("Fitting %d lights", count)
    with np.errstate(all="ignore"):
        for index, places in enumerate(lamps):
            rows = (light == index) & (seen > 0.1 * levels[index])
            start[places] = _rough_lamp(seen[rows], rough[rows], aims[rows])
        fit = solve(errors, start, uses, 1e-4, spreads, (tilts, strays, flickers, rim), steps=150)
    # Beyond these, the faults that are allowed for would be standing in for a wrong model.
    if not (fit.converged and max(fit.noise, fit.spreads[flickers[0]]) < MOST_ERROR and fit.spreads[tilts[0]] < 50):
        raise ReconError(
            f"the fit to {data} did not converge. The images must be linear and of one exposure, and the target "
            f"matte, plain and unshadowed. Give any gamma or white_level in capture.yaml. {ADVICE}"
        )
    # What the model misses is alike in neighbouring cells, and so does not average out as noise does.
    blocks = np.ravel_multi_index((light, pose, cell // CELLS // 4, cell % CELLS // 4), (count, poses, CELLS, CELLS))
    left = fit.residuals.clip(-5 * fit.noise, 5 * fit.noise)
    likeness = max(np.square(np.bincount(blocks, left)).sum() / (left @ left), 1)
    values, deviations = fit.values, np.sqrt(likeness * fit.covariance.diagonal()[lamps[:, :3]].sum(1))
    planes = planes + np.matvec(doubts, values[tilts].reshape(-1, 3))
    rendered = _render(values[lamps][:, None, None], planes[:, None], rays) * (passed := np.exp(-radii @ values[rim]))
    return values[lamps], rendered + values[strays, None] * levels.mean(), deviations, float(1 - passed.min())


def _error_tile(errors: Float[ndarray, "lights n 3"], like: ndarray) -> ndarray:
    """The target under each light: red where the model is too bright and blue where too dark, fully so at 0.01."""
    side = int(np.ceil(len(errors) ** 0.5))
    maps = np.full((side**2, CELLS + 1, CELLS + 1), np.nan)
    maps[: len(errors), 1:, 1:] = errors[:, : CELLS**2].mean(2).reshape(-1, CELLS, CELLS) / 0.01
    mosaic = np.block([[*row] for row in maps.reshape(side, side, CELLS + 1, CELLS + 1)])
    colours = np.nan_to_num(1 - np.dstack([-mosaic, abs(mosaic), mosaic]).clip(0, 1)) * 255
    return cv2.resize(colours.astype(np.uint8), like.shape[1::-1], interpolation=cv2.INTER_NEAREST)
