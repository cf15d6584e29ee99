"""Raw frames of Bayer sensors, and of Sony's polarization sensors.

A polarization sensor has cells of 2 x 2 pixels, with 90 and 45 degrees above 135 and 0. In the colour sensor, cells
form an RGGB pattern. So a frame is s0 / 2 + a (-1)^x + b (-1)^y, with a = -(s1 + s2) / 4 and b = (s2 - s1) / 4.
"""

import cv2
import numpy as np
from jaxtyping import Float
from numpy import ndarray

PERIODS = {"imx250mzr": 2, "imx250myr": 4}
"""Pixels after which each sensor's pattern repeats."""


def demosaic(raw: Float[ndarray, "height width"], pattern: str) -> Float[ndarray, "height width 3"]:
    """Bilinear, which keeps values linear. `pattern` names the top left 2 x 2 block in row order."""
    planes = np.zeros((3, *raw.shape), np.float32)
    for place, colour in enumerate(pattern.upper()):
        block = np.s_[place // 2 :: 2, place % 2 :: 2]
        planes["RGB".index(colour)][block] = raw[block]
    tent = np.outer([1, 2, 1], [1, 2, 1]) / 4
    cross = np.array([[0, 1, 0], [1, 4, 1], [0, 1, 0]]) / 4
    return np.dstack(
        [cv2.filter2D(plane, -1, kernel) for plane, kernel in zip(planes, (tent, cross, tent), strict=True)]
    )


def intensity(raw: Float[ndarray, "height width"], period: int, full: bool) -> Float[ndarray, "h w colours"]:
    """The mean of the four angles, at the frame's size if `full` and otherwise at half of it."""
    return _spread((raw[::2, ::2] + raw[::2, 1::2] + raw[1::2, ::2] + raw[1::2, 1::2]) / 4, period, full)


def stokes(raw: Float[ndarray, "height width"], period: int, full: bool) -> Float[ndarray, "h w colours 3"]:
    """Exact where the light varies linearly, and on both sides of a sharp edge. Sized like `intensity`."""
    across, down = _along_rows(raw, period), _along_rows(raw.T, period).T
    a, b = _spread(across, period, full), _spread(down, period, full)
    if full and period == 2:
        rows, columns = (np.resize(np.array([1, -1], np.float32), side) for side in raw.shape)
        mean = raw[..., None] - a * columns[:, None] - b * rows[:, None, None]
    else:
        # Where a and b vary, they do not quite cancel within a cell.
        slopes = _slope(across, period) + _slope(down.T, period).T
        mean = intensity(raw, period, full) + _spread(slopes / 2, period, full)
    return np.stack([2 * mean, -2 * (a + b), 2 * (b - a)], -1)


def _along_rows(raw: Float[ndarray, "height width"], period: int) -> Float[ndarray, "h w"]:
    """Each cell's a, from the cells of its colour."""
    cells = raw.reshape(len(raw) // 2, 2, -1, 2).transpose(3, 1, 0, 2)
    values, step = np.empty(cells.shape[2:], np.float32), period // 2
    for first in range(step):
        left, right = cells[..., first::step]
        values[:, first::step] = _alternation(left, right, period)
    return values


def _alternation(left: Float[ndarray, "2 h w"], right: Float[ndarray, "2 h w"], period: int) -> Float[ndarray, "h w"]:
    """The amplitude of (-1)^x.

    Each pixel gives an estimate: half of its difference from the other angle in its row, interpolated to its place.
    An edge spoils only the estimates beside it, and a blurred one spoils them with alternating signs. So the median
    of the twelve in three cells sees through edges, where their mean, which is bilinear demosaicing, does not.
    """
    left, right = (np.pad(side, ((0, 0), (0, 0), (2, 2)), "edge") for side in (left, right))
    within, far = (left - right)[..., 1:-1], 1 / period
    at_left = within + far * (right[..., 1:-1] - right[..., :-2])
    at_right = within + far * (left[..., 2:] - left[..., 1:-1])
    width = within.shape[2] - 2
    estimates = np.stack([row[:, i : i + width] for row in (*at_left, *at_right) for i in range(3)], -1)
    estimates.sort()
    return (estimates[..., 5] + estimates[..., 6]) / 4


def _slope(cells: Float[ndarray, "h w"], period: int) -> Float[ndarray, "h w"]:
    """For each pixel along a row, and zero at a step."""
    step = period // 2
    padded = np.pad(cells, ((0, 0), (step, step)), "edge")
    before, after = cells - padded[:, : -2 * step], padded[:, 2 * step :] - cells
    return after.clip(np.minimum(before, 0), np.maximum(before, 0)) / period


def _spread(cells: Float[ndarray, "rows columns"], period: int, full: bool) -> Float[ndarray, "h w colours"]:
    image = demosaic(cells, "RGGB") if period == 4 else cells
    return np.atleast_3d(cv2.resize(image, None, fx=2, fy=2, interpolation=cv2.INTER_LINEAR) if full else image)
