"""From the frames taken under each light to linear radiance under a mask."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.images import read_sized, under
from recon.data.lights import Lights, Sensor
from recon.errors import ReconError

# Sensors bend before they clip.
SATURATED = 0.99
# A frame is black if its brightest parts have less than this share of the usual frame's.
BLACK_SHARE = 0.02


def read_frames(
    frames: Sequence[Sequence[Path]],
    ambient: Sequence[Path],
    lights: Lights,
    forward: Float[ndarray, "3"],
    sensor: Sensor,
    mask: Bool[ndarray, "height width"],
    mask_path: Path,
) -> Float[ndarray, "pixels lights 3"]:
    """Each light's repeats averaged, less the ambient frames. NaN where any of them saturates.

    `forward` is the camera's axis. Negative values stay: clamping noise would brighten shadows.
    """

    def average(paths: Sequence[Path]) -> ndarray:
        return reduce(np.add, (_linear(path, sensor, mask, mask_path) for path in paths)) / len(paths)

    room = average(ambient) if ambient else 0
    radiance = np.empty((int(mask.sum()), len(frames), 3), np.float32)
    for light, paths in enumerate(frames):
        radiance[:, light] = average(paths) - room

    sample = np.nan_to_num(radiance[:: max(len(radiance) // 4096, 1)], nan=np.inf).max(2)
    peaks = np.quantile(sample, 0.99, axis=0, method="lower") / lights.intensity.mean(1)
    usual = np.median(peaks[np.isfinite(peaks)]) if np.isfinite(peaks).any() else 0
    # A light that faces the camera from behind the object may well leave it dark.
    for light in np.flatnonzero((peaks <= BLACK_SHARE * usual) & (lights.axis @ forward > -0.5)).tolist():
        if np.nanmax(radiance[:, light], initial=0) <= 5 * BLACK_SHARE * usual * lights.intensity[light].mean():
            raise ReconError(f"{frames[light][0]} is black under the mask: light {light} was off. Take it again")
    return radiance


def _linear(path: Path, sensor: Sensor, mask: ndarray, mask_path: Path) -> Float[ndarray, "pixels channels"]:
    image = read_sized(path, mask, mask_path)
    is_float = image.dtype.kind == "f"
    white = sensor.white_level or (np.inf if is_float else np.iinfo(image.dtype).max)
    if sensor.bayer:
        if image.shape[2] != 1:
            raise ReconError(f"{path} is in colour, but lights.json says that it is raw. Remove bayer there")
        values = under(mask, demosaic(np.where(image < SATURATED * white, image, np.nan)[..., 0], sensor.bayer))
    else:
        coded = under(mask, image)
        values = coded.astype(np.float32)
        values[coded >= SATURATED * white] = np.nan
    return (values - np.float32(sensor.black_level)) / np.float32(1 if is_float else white - sensor.black_level)


def demosaic(raw: Float[ndarray, "height width"], pattern: str) -> Float[ndarray, "height width 3"]:
    """Bilinear, which keeps values linear. `pattern` names the top left 2 x 2 block in row order."""
    planes = np.zeros((3, *raw.shape), np.float32)
    for place, colour in enumerate(pattern):
        block = np.s_[place // 2 :: 2, place % 2 :: 2]
        planes["RGB".index(colour)][block] = raw[block]
    tent = np.outer([1, 2, 1], [1, 2, 1]) / 4
    cross = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    return np.dstack(
        [cv2.filter2D(plane, -1, kernel) for plane, kernel in zip(planes, (tent, cross, tent), strict=True)]
    )
