"""Linear polarization as Stokes vectors. Angles run anticlockwise from image right, as displayed."""

import numpy as np
from jaxtyping import Float
from numpy import ndarray

ANGLES = (0, 45, 90, 135)


def stokes_from_angles(frames: Float[ndarray, "4 *n"]) -> Float[ndarray, "*n 3"]:
    """From linear intensities behind a polarizer at each of `ANGLES`."""
    return np.stack([frames.sum(0) / 2, frames[0] - frames[2], frames[1] - frames[3]], -1)
