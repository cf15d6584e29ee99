"""What the checks use of a mask: its outline, and the convex polygon around it."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.capture import View

SIDES, OUTLINE_POINTS = 24, 128
# Pieces of a mask under this share of the largest one's area are specks.
SPECK = 0.02
# Masks often stop just short of the frame that cuts the object off.
FRAME_MARGIN = 0.01
SLACK_PIXELS = 1.0

_ANGLES = np.arange(SIDES) * 2 * np.pi / SIDES
_COMPASS = np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]


class Outline(NamedTuple):
    """In pixels, as (column, row). Lines are (a, b, c), with a u + b v + c the distance from them."""

    shape: tuple[int, ...]
    extremes: Float[ndarray, "sides 2"]
    """The object's farthest pixel in each direction."""
    sides: Float[ndarray, "sides 3"]
    """Lines that the object stays behind, as far as it is in the frame."""
    frame: Float[ndarray, "4 3"]
    """The frame's edges, positive inside."""
    leaves: Bool[ndarray, "4"]
    """The edges that the object may cross."""
    points: Float[ndarray, "n 2"]
    """Along the outline, where background is known to lie beyond it."""
    outward: Float[ndarray, "n 2"]

    @property
    def middle(self) -> Float[ndarray, "2"]:
        return (self.extremes.min(0) + self.extremes.max(0)) / 2

    @property
    def radius(self) -> float:
        return max(float(np.ptp(self.extremes @ _COMPASS.T, axis=0).max()) / 2, 1.0)


def outline_of(view: View) -> Outline:
    (height, width), borders = view.mask.shape, pieces(view.mask)
    border = np.concatenate(borders)
    extremes = border[(border @ _COMPASS.T).argmax(0)]
    possible = extremes if view.ignored is None else np.concatenate([extremes, *_touching(view.ignored, view.mask)])
    sides = np.c_[_COMPASS, -(possible @ _COMPASS.T).max(0) - SLACK_PIXELS]
    frame = np.array([[1, 0, 0], [0, 1, 0], [-1, 0, width - 1], [0, -1, height - 1.0]])
    frame[:, 2] -= FRAME_MARGIN * max(height, width)
    leaves = (possible @ frame[:, :2].T + frame[:, 2]).min(0) <= 0

    # Tangents over a few pixels, which smooths the staircase.
    reach = max(len(border) // 200, 2)
    along = np.concatenate([np.roll(piece, -reach, 0) - np.roll(piece, reach, 0) for piece in borders])
    length = np.linalg.norm(along, axis=1, keepdims=True)
    outward = along[:, ::-1] * [-1, 1] / length.clip(min=1)
    usable = ((border @ frame[:, :2].T + frame[:, 2]).min(1) > 0) & (length[:, 0] >= reach)
    if view.ignored is not None:
        usable &= ~look_up(view.ignored, border + 2 * outward)
    chosen = np.flatnonzero(usable)[spaced(usable.sum(), OUTLINE_POINTS)]
    return Outline(view.mask.shape, extremes, sides, frame, leaves, border[chosen], outward[chosen])


def _touching(ignored: Bool[ndarray, "height width"], mask: ndarray) -> list[Float[ndarray, "n 2"]]:
    """The borders of the ignored regions that the object may go on behind."""
    labels = np.asarray(cv2.connectedComponents(ignored.astype(np.uint8))[1])
    side = 2 * round(FRAME_MARGIN * max(mask.shape)) + 3
    near = cv2.dilate(mask.astype(np.uint8), np.ones((side, side), np.uint8)) > 0
    return pieces(ignored & np.isin(labels, np.unique(labels[near])), speck=0)


def pieces(mask: Bool[ndarray, "height width"], speck: float = SPECK) -> list[Float[ndarray, "n 2"]]:
    """Outer borders, anticlockwise as displayed."""
    borders = cv2.findContours(np.ascontiguousarray(mask).view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
    areas = [cv2.contourArea(border) for border in borders]
    least = speck * max(areas, default=0)
    return [border[:, 0].astype(float) for border, area in zip(borders, areas, strict=True) if area >= least]


def look_up(image: ndarray, points: Float[ndarray, "*n 2"], beyond: int = False) -> ndarray:
    """The nearest pixels' values."""
    column, row = np.moveaxis(np.rint(points.clip(-1, 1e6)).astype(int), -1, 0)
    framed = (column >= 0) & (column < image.shape[1]) & (row >= 0) & (row < image.shape[0])
    return np.where(framed, image[row * framed, column * framed], beyond)


def project(view: View, points: Float[ndarray, "*n 3"]) -> Float[ndarray, "*n 2"]:
    image = points @ view.camera.projection[:, :3].T + view.camera.projection[:, 3]
    return image[..., :2] / image[..., 2:].clip(min=1e-12)


def spaced(count: int, most: int) -> ndarray:
    """At most `most` positions, evenly among `count`."""
    return np.arange(min(count, most)) * count // max(min(count, most), 1)


def evenly[Item](items: Sequence[Item], most: int) -> list[Item]:
    return [items[i] for i in spaced(len(items), most)]
