"""Intrinsics, distortion and stereo extrinsics from images of a board."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.data.images import read_image, to_float
from recon.data.paths import find, key
from recon.errors import ReconError
from recon.rig.boards import Sighting, find_board, marker_family
from recon.rig.cameras import FORMAT, Pose, RigCamera, rigid, rms
from recon.rig.display import Sheet, grey

log = logging.getLogger(__name__)

FEWEST_IMAGES, FEWEST_POINTS, MOST_IMAGES, LEAST_TILT = 4, 8, 500, 10
LOOSEST_FOCAL, LOOSEST_CENTRE = 0.003, 0.01
# The terms of (k1, k2, p1, p2, k3) to choose among. One that the lens does not need blurs the focal length.
MODELS = ((), (0,), (0, 1), (0, 1, 2, 3), (0, 1, 2, 3, 4))
HOLDS = (cv2.CALIB_FIX_K1, cv2.CALIB_FIX_K2, cv2.CALIB_ZERO_TANGENT_DIST, 0, cv2.CALIB_FIX_K3)
ADVICE = (
    "With one camera to a folder, and its focus and zoom fixed, take 15 or more sharp images of a flat board that "
    "fills much of the frame, tilted by 20 to 45 degrees each way"
)
CAMERA_NAME = re.compile(r"left|(?<![bp])right|(?<![a-z])[lr](?![a-z])|cam(era)?[_-]?\d(?!\d)")


class Calibrated(NamedTuple):
    camera: RigCamera
    sightings: dict[str, Sighting]
    """Those that were used, without their outliers."""
    errors: dict[str, Float[ndarray, "n 2"]]
    deviations: Float[ndarray, "2"]
    """Of the focal length and the principal point, as shares of the former."""
    tilt: float
    """The widest angle between two boards, in degrees."""
    coverage: float
    criterion: float


def _read_grey(path: Path) -> Float[ndarray, "height width"]:
    return np.nan_to_num(grey(to_float(read_image(path)[..., :3])), posinf=0, neginf=0)


def calibrate_cameras(data: Path, square: float | None) -> tuple[dict[str, Any], dict[str, Any], Sheet]:
    """The file's content, the figures and the picture."""
    groups = _images(data)
    if len(groups) > 1 and not square:
        raise ReconError(f"{data} holds the cameras {', '.join(groups)}. Give --square MM, which sets their distance")
    images = [partial(_read_grey, path) for paths in groups.values() for path in paths.values()]
    remaining = iter(find_board(images, family := marker_family(images)))
    seen = {name: {frame: next(remaining) for frame in paths} for name, paths in groups.items()}
    fits = {name: _fit_camera(sightings, data / name) for name, sightings in seen.items()}
    errors = [each for fit in fits.values() for each in fit.errors.values()]
    figures = {"images": len(errors), "reprojection_error": rms(*errors)}
    figures["focal_uncertainty"] = max(float(fit.deviations[0]) for fit in fits.values())
    figures["coverage"] = min(fit.coverage for fit in fits.values())
    if figures["coverage"] < 0.5:
        log.warning("The boards cover %.0f%% of the frame. The distortion holds only there", 100 * figures["coverage"])
    first, cameras, tiles = next(iter(fits.values())), [], []
    for name, fit in fits.items():
        mount = np.eye(4)
        if fit is not first:
            mount, error = _mount(first, fit, square or 1, bool(family), data / name)
            figures["stereo_error"] = max(error, figures.get("stereo_error", 0))
        cameras.append({"name": name} | replace(fit.camera, mount=mount).tree())
        for frame, sighting in seen[name].items():
            left, pixels = fit.errors.get(frame, np.zeros((0, 2))), fit.sightings.get(frame, sighting).pixels
            label = f"{groups[name][frame].name}: " + (f"{rms(left):.2f} px" if len(left) else "not used")
            tiles.append((label, sighting.tile.marked(pixels[: len(left)], left)))
    tree = {"format": FORMAT, "unit": "mm", "cameras": cameras}
    return tree | figures, figures | {"focal_length": first.camera.focal}, tiles


def _images(data: Path) -> dict[str, dict[str, Path]]:
    """By camera, then by a name that the images of one moment share."""
    patterns = ("image/*", "images/*", "*", "*/*", "*/*/*")
    candidates = [[match.path for match in find(data, pattern)] for pattern in patterns]
    paths = next((each for each in candidates if len(each) >= FEWEST_IMAGES), max(candidates, key=len))
    if not FEWEST_IMAGES <= len(paths) <= MOST_IMAGES:
        raise ReconError(f"{data} has {len(paths)} images, not {FEWEST_IMAGES} to {MOST_IMAGES}. {ADVICE}")
    groups: dict[str, dict[str, Path]] = {}
    for path in sorted(paths, key=lambda each: re.sub(r"\d+", lambda n: n[0].zfill(20), str(each).lower())):
        named, folder = CAMERA_NAME.search(stem := path.stem.lower()), path.parent.relative_to(data).as_posix()
        name = folder if paths[0].parent != paths[-1].parent else named[0] if named else ""
        groups.setdefault(name, {})[key(CAMERA_NAME.sub("", stem))] = path
    if len(set(map(len, groups.values()))) == 1 and not set.intersection(*map(set, groups.values())):
        return {name: {str(i): path for i, path in enumerate(each.values())} for name, each in groups.items()}
    return groups


def _points(cells: ndarray) -> ndarray:
    return np.c_[cells, np.zeros(len(cells))].astype(np.float32)


def _is_usable(cells: ndarray) -> bool:
    return len(cells) >= FEWEST_POINTS and np.linalg.eigvalsh(np.cov(cells.T))[0] > 0.2


def _fit_camera(seen: dict[str, Sighting], source: Path) -> Calibrated:
    """Drop the points that the fullest model misses, and then choose the model."""
    if len(sizes := {each.tile.size for each in seen.values() if len(each.cells)}) > 1:
        raise ReconError(f"{source} has images of the sizes {[*sizes]}. Keep each camera's in a folder, none turned")
    rough, kept = _fit(seen, MODELS[-1], source), dict(seen)
    limit = max(5 * np.median(np.hypot(*np.concatenate([*rough.errors.values()]).T)), 0.2)
    for name, errors in rough.errors.items():
        good = np.hypot(*errors.T) < limit
        good &= good.mean() > 0.8
        kept[name] = Sighting(seen[name].cells[good], seen[name].pixels[good], seen[name].tile)
    fit = min((_fit(kept, terms, source) for terms in MODELS), key=lambda each: each.criterion)
    if not (error := rms(*fit.errors.values())) < fit.camera.most_error:
        raise ReconError(f"the fit to {source} is {error:.1f} px off. {ADVICE}")
    if fit.tilt < LEAST_TILT:
        raise ReconError(f"the boards in {source} are nearly parallel, which leaves the focal length free. {ADVICE}")
    if not (fit.deviations < (LOOSEST_FOCAL, LOOSEST_CENTRE)).all():
        raise ReconError(
            f"the images of {source} fix the focal length only to {fit.deviations[0]:.2%}, and the principal point to "
            f"{fit.deviations[1] * fit.camera.focal:.1f} px. {ADVICE}"
        )
    if unused := [name for name in seen if name not in fit.errors]:
        log.warning("No board was found, or none that fits, in %d images: %s", len(unused), ", ".join(unused[:12]))
    return fit


def _fit(seen: dict[str, Sighting], terms: Sequence[int], source: Path) -> Calibrated:
    if len(used := {name: each for name, each in seen.items() if _is_usable(each.cells)}) < FEWEST_IMAGES:
        raise ReconError(f"a board was found in {len(used)} of the {len(seen)} images of {source}. {ADVICE}")
    points, pixels = [_points(e.cells) for e in used.values()], [e.pixels.astype(np.float32) for e in used.values()]
    size, flags = next(iter(used.values())).tile.size, sum(hold for i, hold in enumerate(HOLDS) if i not in terms)
    try:
        _, matrix, distortion, turns, shifts = cv2.calibrateCamera(points, pixels, size, None, None, flags=flags)
    except cv2.error as error:
        raise ReconError(f"no camera fits the boards in {source}. {ADVICE}") from error
    errors, shares, pulls = {}, [], []
    for name, board, measured, turn, shift in zip(used, points, pixels, turns, shifts, strict=True):
        projected, slopes = cv2.projectPoints(board.astype(float), turn, shift, matrix, distortion)
        errors[name], own = projected.reshape(-1, 2) - measured, slopes[:, [6, 7, 8, 9, *(10 + i for i in terms)]]
        # What a change of the board's pose can mimic says nothing about the camera.
        own = own - slopes[:, :6] @ np.linalg.lstsq(slopes[:, :6], own)[0]
        shares.append(own.T @ own)
        pulls.append(own.T @ errors[name].ravel())
    left, information = np.concatenate([*errors.values()]).ravel(), sum(shares) + 1e-12 * np.eye(4 + len(terms))
    variance = max(float(left @ left) / (len(left) - 6 * len(used) - len(information)), 1e-8)
    # Images that disagree, as after refocusing, hardly raise the error. Leaving out each in turn shows them.
    jackknife = np.matvec(np.linalg.inv(information - shares), pulls).var(0) * (len(used) - 1)
    variances = np.maximum(variance * np.linalg.inv(information).diagonal(), jackknife)[:4].reshape(2, 2).max(1)
    normals = np.array([cv2.Rodrigues(turn)[0][:, 2] for turn in turns])
    tilt = np.degrees(np.arccos(abs(normals @ normals.T).min(initial=1)))
    camera, criterion = RigCamera(matrix, distortion.ravel(), size), len(left) * np.log(variance) + 4 * len(terms)
    coverage = cv2.contourArea(cv2.convexHull(np.concatenate(pixels))) / size[0] / size[1]
    return Calibrated(camera, used, errors, np.sqrt(variances) / camera.focal, tilt, coverage, criterion)


def _mount(first: Calibrated, other: Calibrated, square: float, has_markers: bool, source: Path) -> tuple[Pose, float]:
    """From the first camera's frame to the other's, and the error in pixels."""
    shared = []
    for name in sorted(first.sightings.keys() & other.sightings.keys()):
        one, two = first.sightings[name], other.sightings[name]
        cells = two.cells if has_markers else _alike(one, two)
        ours, theirs = np.nonzero((abs(one.cells[:, None] - cells) < 0.01).all(2))
        if _is_usable(one.cells[ours]):
            pixels = (each.astype(np.float32) for each in (one.pixels[ours], two.pixels[theirs]))
            shared.append((_points(one.cells[ours] * square), *pixels))
    advice = "Show both cameras the whole board at once and hold it still, and name the two images alike"
    if len(shared) < 3:
        raise ReconError(f"{source} shares only {len(shared)} views of the board with the first camera. {advice}")
    lenses = [array for fit in (first, other) for array in (fit.camera.intrinsics, fit.camera.distortion)]
    error, *_, rotation, shift, _, _ = cv2.stereoCalibrate(*zip(*shared, strict=True), *lenses, first.camera.size)  # type: ignore[call-overload]
    alone = max(rms(*fit.errors.values()) for fit in (first, other))
    if not error < 2 * alone + 0.2:
        raise ReconError(f"{source} and the first camera disagree by {error:.1f} px on where the board is. {advice}")
    return rigid(rotation, shift), error


def _alike(one: Sighting, two: Sighting) -> ndarray:
    """A checkerboard's cells in `two`, counted as in `one`. None match unless both show all of it, the same way up."""
    axes = [np.linalg.lstsq(_points(each.cells) + np.array([0, 0, 1]), each.pixels)[0][:2] for each in (one, two)]
    turn = axes[1] @ np.linalg.inv(axes[0])
    cells = two.cells @ (np.sign(turn) * (abs(turn) == abs(turn).max(1, keepdims=True)))
    is_whole = np.array_equal(np.ptp(cells, axis=0), np.ptp(one.cells, axis=0))
    return cells - cells.min(0) + one.cells.min(0) if is_whole else cells * np.nan
