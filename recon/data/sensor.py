"""From the values in an image file to linear light."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data import mosaic
from recon.data.images import check_size, read_image, under
from recon.errors import ReconError
from recon.options import NonNegative, Positive

# Sensors bend before they clip.
SATURATED = 0.99
# Pixels around a mask that demosaicing draws on.
REACH = 16


@dataclass(frozen=True, kw_only=True)
class Levels:
    gamma: Positive | Literal["srgb"] | None = None
    black_level: NonNegative = 0.0
    white_level: Positive | None = None
    """Both levels are in the files' own values."""

    def white(self, coded: ndarray) -> float:
        """Floats have none, unless it is declared."""
        return self.white_level or (np.inf if coded.dtype.kind == "f" else np.iinfo(coded.dtype).max)

    def saturated(self, coded: ndarray) -> ndarray:
        return coded >= np.float32(SATURATED * self.white(coded))

    def linear(self, values: ndarray, path: Path, usual_gamma: float = 1, white: float | None = None) -> ndarray:
        """With white at 1, if there is one. `white` is for values that are no longer in the file's type."""
        white, gamma = white or self.white(values), self.gamma or usual_gamma
        if self.black_level >= white:
            raise ReconError(f"black_level is not below white, which is {white:g} in {path}. Lower it")
        if gamma != 1 and values.dtype.kind == "u":
            # Powers are slow, and there are few values.
            table = np.arange(np.iinfo(values.dtype).max + 1, dtype=np.float32)
            return self.linear(table, path, usual_gamma, white).take(values)
        values = np.subtract(values, self.black_level, dtype=np.float32)
        values /= np.float32(white - self.black_level if white < np.inf else 1)
        if gamma == "srgb":
            return np.where(values <= 0.04045, values / 12.92, ((np.abs(values) + 0.055) / 1.055) ** 2.4)
        return values if gamma == 1 else np.copysign(np.abs(values) ** gamma, values)


@dataclass(frozen=True, kw_only=True)
class Sensor(Levels):
    sensor: Literal["imx250mzr", "imx250myr", "rggb", "bggr", "grbg", "gbrg"] | None = None
    """If the files are raw frames."""

    def radiance(self, path: Path, mask: ndarray, mask_path: Path) -> Float[ndarray, "pixels channels"]:
        """Unpolarized, and NaN where saturated. Linear floats keep their scale."""
        if self.sensor in mosaic.PERIODS:
            frame = PolarFrame(self, path, mask, mask_path)
            return frame.intensity(np.where(frame.saturated, np.nan, frame.raw))
        coded = check_size(read_image(path), path, mask, mask_path)
        coded = _grey(coded, path) if self.sensor else under(mask, coded)
        values = coded.astype(np.float32)
        values[self.saturated(coded)] = np.nan
        if self.sensor:
            values = under(mask, mosaic.demosaic(values, self.sensor))
        white = np.inf if coded.dtype.kind == "f" and not self.gamma else self.white(coded)
        return self.linear(values, path, white=white)


class PolarFrame:
    """The part of a polarization sensor's frame that lies around a mask."""

    def __init__(self, sensor: Sensor, path: Path, mask: Bool[ndarray, "height width"], mask_path: Path) -> None:
        # On a grey scene the two sensors' frames look alike, and on any other the wrong choice gives wrong angles.
        if sensor.sensor not in mosaic.PERIODS:
            raise ReconError(
                f"{path} is a raw mosaic of an undeclared sensor. In capture.yaml, write "
                "'polar: {sensor: IMX250MZR}' for the mono sensor, or IMX250MYR for the colour one"
            )
        self.period, coded = mosaic.PERIODS[sensor.sensor], _grey(read_image(path), path)
        height, width = coded.shape
        if height % self.period or width % self.period:
            raise ReconError(f"{path} is {width} x {height}. Crop a mosaic only by multiples of {self.period}")
        self.full = coded.shape == mask.shape
        if not self.full and (height // 2, width // 2) != mask.shape:
            raise ReconError(
                f"{path} is {width} x {height}, but {mask_path} is {mask.shape[1]} x {mask.shape[0]}. "
                "Save the mask at the mosaic's size, or at half of it"
            )
        self.white = sensor.white(coded)
        if coded.dtype.kind != "f" and not sensor.white_level and coded.max() <= self.white / 16:
            raise ReconError(
                f"{path} uses only its lowest bits, so saturation cannot be told. Give white_level in capture.yaml: "
                "4095 for 12 bits"
            )
        left, top, across, down = cv2.boundingRect(mask.view(np.uint8))
        spans = [(max(low - REACH, 0) // 4 * 4, (low + n + REACH) // 4 * 4) for low, n in ((top, down), (left, across))]
        zoom = 1 if self.full else 2
        self.mask = mask[tuple(slice(low, high) for low, high in spans)]
        coded = coded[tuple(slice(low * zoom, high * zoom) for low, high in spans)]
        self.raw, self.saturated = sensor.linear(coded, path), sensor.saturated(coded)

    def intensity(self, raw: Float[ndarray, "height width"]) -> Float[ndarray, "pixels colours"]:
        return under(self.mask, mosaic.intensity(raw, self.period, self.full))

    def stokes(self) -> Float[ndarray, "pixels colours 3"]:
        stokes = mosaic.stokes(self.raw, self.period, self.full)
        return stokes.reshape(self.mask.size, -1, 3).compress(self.mask.ravel(), axis=0)


def _grey(image: ndarray, path: Path) -> ndarray:
    if image.shape[2] > 1 and not np.array_equal(image[..., 0], image[..., 2], equal_nan=True):
        raise ReconError(f"{path} is in colour, but should be a raw frame. Save it raw, or remove sensor or bayer")
    return image[..., 0]
