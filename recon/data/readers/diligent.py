"""One object of the single-view DiLiGenT benchmark: images under distant lights, and no camera."""

import re
from functools import partial
from pathlib import Path

import numpy as np
from numpy import ndarray

from recon.data.camera import Camera
from recon.data.capture import Capture, View
from recon.data.images import FLIP_YZ, read_mask
from recon.data.led_images import read_frames
from recon.data.lights import MAX_BYTES, MAX_LIGHTS, MIN_LIGHTS, Lights, Sensor
from recon.data.readers import Reader, entry
from recon.errors import ReconError


class Diligent(Reader):
    looks_for = "DiLiGenT has light_directions.txt"

    def recognises(self, folder: Path) -> bool:
        return entry(folder, "light_directions.txt").exists()

    def read(self, folder: Path, normals: str) -> Capture:
        mask_path = entry(folder, "mask.png")
        mask = read_mask(mask_path)
        names = [line for line in _lines(entry(folder, "filenames.txt")) if "." in line]
        if not MIN_LIGHTS <= len(names) <= MAX_LIGHTS:
            raise ReconError(f"{folder / 'filenames.txt'} names {len(names)} images. Give {MIN_LIGHTS} to {MAX_LIGHTS}")
        towards = _table(entry(folder, "light_directions.txt"), len(names)) * FLIP_YZ
        towards /= np.linalg.norm(towards, axis=1, keepdims=True)
        intensity = _table(entry(folder, "light_intensities.txt"), len(names))
        if intensity.min() <= 0:
            raise ReconError(f"{folder / 'light_intensities.txt'}: light {intensity.min(1).argmin()} is not above zero")
        zeros = np.zeros(len(names))
        lights = Lights(np.c_[towards, zeros], -towards, zeros, intensity, np.arange(len(names)), on_camera=True)
        frames = [[entry(folder, Path(name).name)] for name in names]
        cues = {"olat": partial(read_frames, frames, [], lights, np.eye(3)[2], Sensor(), mask, mask_path)}
        if normals.lower() == "normal_gt" and (truth := entry(folder, "Normal_gt.mat")).exists():
            cues["normal"] = partial(_true_normals, truth, mask)
        return Capture((View(0, Camera.far_away(mask.shape), mask, cues, lambda: lights),))


def _lines(path: Path) -> list[str]:
    if not path.is_file() or path.stat().st_size > MAX_BYTES:
        raise ReconError(f"{path} is missing, or over {MAX_BYTES:,} bytes. Restore it")
    return [line.strip() for line in path.read_text("utf-8-sig", "replace").splitlines() if line.strip(" \t,;")]


def _table(path: Path, count: int) -> ndarray:
    """Three numbers for each light, under any title."""
    rows: list[list[float]] = []
    for number, line in enumerate(_lines(path)):
        try:
            row = [float(text) for text in re.split(r"[\s,;]+", line.strip(",;"))]
        except ValueError:
            if number == 0:
                continue
            row = []
        if len(row) != 3 or not np.isfinite(row).all() or not any(row):
            raise ReconError(f"{path}: light {len(rows)} must be three finite numbers, not all zero: '{line[:60]}'")
        rows.append(row)
    if len(rows) != count:
        raise ReconError(f"{path} has {len(rows)} lights, but filenames.txt names {count} images. Make them match")
    return np.array(rows)


def _true_normals(path: Path, mask: ndarray) -> ndarray:
    from scipy.io import loadmat

    try:
        normals = loadmat(path, variable_names=["Normal_gt"])["Normal_gt"][mask] * FLIP_YZ
    except Exception as error:  # The parser fails in many ways.
        raise ReconError(f"{path} is damaged, or has no Normal_gt of the mask's size. Restore or remove it") from error
    length = np.linalg.norm(normals, axis=1, keepdims=True)
    return normals / np.where(length > 0.5, length, np.nan)
