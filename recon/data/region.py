"""Where to look for an object that has no masks."""

import logging
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.camera import meeting
from recon.data.capture import Capture, View
from recon.errors import ReconError

log = logging.getLogger(__name__)

# The object is in the frame of this share of the views, and the ball keeps this share of the way to the nearest.
MOST_VIEWS, CLEAR = 0.7, 0.8
# Axes that spread by less than about two degrees do not meet anywhere in particular.
LEAST_SPREAD = 1e-3
LEAST_POINTS, MOST_POINTS = 8, 50_000


class Ball(NamedTuple):
    centre: Float[ndarray, "3"]
    radius: float


def search_ball(capture: Capture, box: Sequence[float] | None = None) -> Ball:
    """Around the user's box, or else around all that the clues suggest: sparse points alone miss plain parts."""
    views = capture.views
    if box:
        low, high = np.reshape(box, (2, 3))
        if not _framed(views, (low + high)[None] / 2, 0.25)[0]:
            raise ReconError("data.bounds: few views look at that box. Give it in the cameras' frame and units")
        return Ball((low + high) / 2, float(np.linalg.norm(high - low)) / 2)
    clues = {"the cameras": _aimed_at(views), "sparse points": _around(capture.points(), views)}
    clues["scale_mat"] = Ball(*capture.sphere) if capture.sphere else None
    balls = {name: ball for name, ball in clues.items() if ball and _framed(views, ball.centre[None], 0.5)[0]}
    if not balls:
        raise ReconError(
            "the cameras do not look at one place, so the object cannot be found without masks. Matrices must map "
            "world to image, in OpenCV axes. If they do, give data.bounds=[xmin,ymin,zmin,xmax,ymax,zmax]"
        )
    (centre, radius), *others = balls.values()
    for other in others:
        gap = float(np.linalg.norm(other.centre - centre))
        joint = max(radius, other.radius, (gap + radius + other.radius) / 2)
        centre, radius = centre + (other.centre - centre) * min((joint - radius) / max(gap, 1e-30), 1), joint
    radius = min(radius, CLEAR * min(float(np.linalg.norm(view.camera.centre - centre)) for view in views))
    log.info("No masks: searching within %.4g of (%.4g, %.4g, %.4g), by %s", radius, *centre, " and ".join(balls))
    return Ball(centre, radius)


def _aimed_at(views: Sequence[View]) -> Ball | None:
    """As large as the frames' diagonals, where their central rays meet."""
    rays = np.array([view.camera.directions(*np.outer(view.mask.shape[::-1], [0.5, 0])) for view in views])
    if (centre := meeting([view.camera for view in views], list(rays[:, 0]), LEAST_SPREAD)) is None:
        return None
    sines = np.linalg.norm(np.cross(rays[:, 0], rays[:, 1]), axis=1)
    return Ball(centre, float(np.median(sines * [view.camera.depth(centre) for view in views])))


def _around(points: Float[ndarray, "n 3"], views: Sequence[View]) -> Ball | None:
    """Those that most views have in frame, less the strays."""
    points = points[:: len(points) // MOST_POINTS + 1]
    if len(points := points[_framed(views, points, MOST_VIEWS)]) < LEAST_POINTS:
        return None
    centre = np.median(points, 0)
    return Ball(centre, 1.3 * float(np.quantile(np.linalg.norm(points - centre, axis=1), 0.85)))


def _framed(views: Sequence[View], points: Float[ndarray, "n 3"], share: float) -> Bool[ndarray, "n"]:
    count = np.zeros(len(points))
    for view in views:
        u, v, z = view.camera.projection @ np.c_[points, np.ones(len(points))].T
        count += (u > 0) & (u < z * view.mask.shape[1]) & (v > 0) & (v < z * view.mask.shape[0])
    return count >= share * len(views)
