"""The false polarization that demosaicing gives at unpolarized edges."""

import itertools

import numpy as np
from scipy import ndimage, special

from recon.data import mosaic
from recon.data.polarization import degree_of, stokes_from_angles

BLURS = (1e-6, 0.4, 0.8, 1.5, 3)
ROWS, COLUMNS = np.mgrid[:64, :64] - 32


def bilinear(raw: np.ndarray, period: int, _: bool) -> np.ndarray:
    """Each angle of the first colour interpolated on its own, to the centres of the cells."""
    centres = np.mgrid[: len(raw) : 2, : len(raw) : 2] + 0.5
    frames = [
        ndimage.map_coordinates(raw[y::period, x::period], (centres - [[[y]], [[x]]]) / period, order=1, mode="nearest")
        for y, x in ((1, 1), (0, 1), (0, 0), (1, 0))
    ]
    return stokes_from_angles(np.stack(frames))


def edges(blur: float) -> list[np.ndarray]:
    places = itertools.product(np.radians(np.arange(0, 180, 7.5)), np.arange(0.13, 4, 0.5))
    distances = (COLUMNS * np.cos(turn) + ROWS * np.sin(turn) - shift for turn, shift in places)
    return [np.float32(0.45 + 0.35 * special.erf(distance / blur / np.sqrt(2))) for distance in distances]


for (sensor, period), (name, method) in itertools.product(
    mosaic.PERIODS.items(), {"bilinear": bilinear, "recon": mosaic.stokes}.items()
):
    worst = [max(degree_of(method(raw, period, False))[6:-6, 6:-6].max() for raw in edges(blur)) for blur in BLURS]
    print(f"| {sensor.upper()}, {name} |", " | ".join(f"{each:.3f}" for each in worst), "|")
