"""From the frames taken under each light to linear radiance under a mask."""

from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.images import holds_floats
from recon.data.lights import Lights
from recon.data.sensor import Sensor
from recon.errors import ReconError

MOST_SATURATED = 0.9
# A frame is dim if its brightest parts have less than this share of white, or of the brightest frame's.
BLACK_SHARE = 0.02


class Exposures(NamedTuple):
    frames: Sequence[Sequence[Path]]
    """Each light's repeats."""
    ambient: Sequence[Path]
    sensor: Sensor

    def radiances(self, mask: ndarray, mask_path: Path) -> Iterator[Float[ndarray, "pixels colours"]]:
        """Each light's repeats averaged, less the ambient frames. NaN where any of them saturates.

        Negative values stay: clamping noise would brighten shadows.
        """

        def average(paths: Sequence[Path]) -> ndarray:
            return reduce(np.add, (self.sensor.radiance(path, mask, mask_path) for path in paths)) / len(paths)

        room = average(self.ambient) if self.ambient else 0
        return (average(paths) - room for paths in self.frames)


def read_frames(
    exposures: Exposures, lights: Lights, forward: Float[ndarray, "3"], mask: ndarray, mask_path: Path
) -> Float[ndarray, "pixels lights 3"]:
    """`forward` is the camera's axis."""
    frames = exposures.frames
    radiance = np.empty((int(mask.sum()), len(frames), 3), np.float32)
    for light, values in enumerate(exposures.radiances(mask, mask_path)):
        radiance[:, light] = values

    if np.isnan(radiance[::7]).mean() > MOST_SATURATED:
        raise ReconError(
            f"the images in {frames[0][0].parent} are saturated. Check white_level, in the files' own values"
        )
    # A light that stays in place may be behind the object, and rightly leave it dark.
    may_be_behind = (lights.axis @ forward < -0.5) | (
        (lights.near[:, 0] > 0) & (lights.mu == 0) & (not lights.on_camera)
    )
    is_float = holds_floats(frames[0][0])
    if black := np.flatnonzero(_black(radiance, white=0 if is_float else 1) & ~may_be_behind).tolist():
        raise ReconError(f"{frames[black[0]][0]} is black under the mask: light {black[0]} was off. Take it again")
    return radiance


def _black(radiance: Float[ndarray, "pixels lights 3"], white: float) -> Bool[ndarray, "lights"]:
    """Frames that are dim, and whose pixels are no more alike nearby than far apart: noise alone."""
    stride = max(len(radiance) // 4096, 1)
    here, nearby = (np.nan_to_num(each[::stride].mean(2, dtype=float)) for each in (radiance[:-3], radiance[3:]))
    if not len(here):
        return np.zeros(radiance.shape[1], bool)
    peaks = np.quantile(here, 0.99, axis=0)
    return (peaks <= BLACK_SHARE * max(peaks.max(), white)) & ((here - nearby).var(0) >= 1.4 * here.var(0))
