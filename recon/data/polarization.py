"""Linear polarization as Stokes vectors. Angles are in radians, anticlockwise from image right as displayed."""

import numpy as np
from jaxtyping import Float
from numpy import ndarray

ANGLES = (0, 45, 90, 135)


def stokes_from_angles(frames: Float[ndarray, "4 *n"]) -> Float[ndarray, "*n 3"]:
    """From linear intensities behind a polarizer at each of `ANGLES`."""
    return np.stack([frames.sum(0) / 2, frames[0] - frames[2], frames[1] - frames[3]], -1)


def behind_polarizers(stokes: Float[ndarray, "*n 3"]) -> Float[ndarray, "4 *n"]:
    """The inverse of `stokes_from_angles`."""
    s0, s1, s2 = np.moveaxis(stokes, -1, 0)
    return np.stack([s0 + s1, s0 + s2, s0 - s1, s0 - s2]) / 2


def stokes_from_polarization(
    s0: Float[ndarray, "*#n"] | float, angle: Float[ndarray, "*#n"], degree: Float[ndarray, "*#n"] | float
) -> Float[ndarray, "*n 3"]:
    return np.stack(np.broadcast_arrays(s0, s0 * degree * np.cos(2 * angle), s0 * degree * np.sin(2 * angle)), -1)


def angle_of(stokes: Float[ndarray, "*n 3"]) -> Float[ndarray, "*n"]:
    """From 0 to pi."""
    return np.arctan2(stokes[..., 2], stokes[..., 1]) / 2 % np.pi


def degree_of(stokes: Float[ndarray, "*n 3"]) -> Float[ndarray, "*n"]:
    """From 0 to 1, and 0 where there is no light."""
    s0 = stokes[..., 0]
    return np.minimum(np.hypot(stokes[..., 1], stokes[..., 2]) / np.where(s0 <= 0, np.inf, s0), 1)
