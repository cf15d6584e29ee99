"""Rough silhouettes without masks, from coarse volumes of the object and of all that lies behind it.

Each pixel goes to the volume that explains it better, given how closely each fits elsewhere. So before a plain
backdrop even metal stands out, while in a cluttered room it takes agreement between views.
"""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np
import torch
from jaxtyping import Float
from numpy import ndarray
from torch import Tensor
from torch.nn import functional

from recon.data.bounds import Bounds
from recon.data.capture import Capture, View
from recon.data.hull import Hull, box_at, visual_hull
from recon.data.images import in_threads
from recon.data.layout.maps import GAMMA
from recon.data.pixels import ROUGH
from recon.data.region import Ball, search_ball
from recon.data.silhouettes import main_parts
from recon.errors import ReconError

log = logging.getLogger(__name__)

# Nodes across the inner and the outer volume. The outer stays too coarse to pass for the object.
STAGES, STEPS, RAYS, OUTER_SAMPLES = ((24, 16), (48, 32), (80, 32)), 150, 1024, 12
# In radii of the ball: a pixel's width, how near a ray must pass to be of use, and the room left around the surface.
PIXEL, REACH, CLEARANCE = 2 / 100, 1.6, 0.08
INNER_RATE, OUTER_RATE, GAIN_RATE, COLOUR_RATE = 0.3, 0.05, 0.003, 0.25
# Noise in gamma-coded colour; the share of the loss that judges samples one by one; and the price of opacity.
NOISE, APART, PRICE = 0.004, 0.7, 0.05
# Pieces under this share of a silhouette's largest are specks.
SPECK = 0.05
# The least shares of the surface seen that lie in a table, and above it.
LEAST_TABLE, LEAST_OBJECT = 0.2, 0.03

Photo = Float[Tensor, "height width 9"]
"""Each ray's origin, direction and colour, with the ball as the unit."""


class _Samples(NamedTuple):
    points: Float[Tensor, "rays samples 3"]
    weights: Float[Tensor, "rays samples"]
    colours: Float[Tensor, "3 rays samples"]


def surveyed_hull(capture: Capture, box: Sequence[float] | None, bounds: Bounds | None = None) -> Hull:
    """`box` is the user's, and `bounds` are those of an earlier run."""
    ball = search_ball(capture, box)
    views, (low, high) = _outlined(capture.views, ball, box)
    # The cameras' ball may be far too large for the object.
    if not box and (radius := 0.6 * float(np.linalg.norm(high - low))) < 0.6 * ball.radius:
        views, (low, high) = _outlined(capture.views, Ball((low + high) / 2, radius), box)
    hull = visual_hull(views, report=False)
    # If the views are all on one side, the hull reaches far behind anything that they show.
    half = hull.bounds.scale * (np.array(hull.bounds.extents) + ROUGH)
    low, high = np.maximum(hull.bounds.centre - half, low), np.minimum(hull.bounds.centre + half, high)
    hull = replace(hull, bounds=box_at(views, (low + high) / 2, (high - low) / 2))
    return replace(hull.within(bounds), distrusted=[~view.mask for view in capture.views])


def _outlined(views: Sequence[View], ball: Ball, box: Sequence[float] | None) -> tuple[list[View], ndarray]:
    """The views with rough masks, and the corners of a box around the surface that they show."""
    photos: list[Photo] = in_threads(partial(_photo, ball), views)
    volume, outlined, seen = _fit(photos).detach(), [], []
    up, floor = _table(volume, torch.cat([photo.flatten(0, 1) for photo in photos]))
    low, high = (np.reshape(box, (2, 3)) - ball.centre) / ball.radius if box else (-2, 2)
    for view, photo in zip(views, photos, strict=True):
        points, weights, _ = (each.numpy() for each in _inside(volume, photo.flatten(0, 1), torch.tensor(0.5)))
        weights = weights * ((points > low) & (points < high)).all(2) * (points @ up > floor)
        opacity = weights.sum(1).reshape(photo.shape[:2])
        main = main_parts(opacity > 0.5, least=SPECK)
        if not (
            mask := (cv2.resize(opacity * (main | (opacity <= 0.5)), view.mask.shape[::-1]) > 0.5) & view.mask
        ).any():
            raise ReconError(
                f"nothing stands out from the background in view {view.index}. Check the cameras, leave that view out "
                "with data.views, say where the object is with data.bounds, or add masks"
            )
        hit = np.flatnonzero(main)
        outlined.append(replace(view, mask=mask))
        seen.append(points[hit, weights[hit].argmax(1)])
    surface = np.concatenate(seen)
    corners = np.array([surface.min(0) - CLEARANCE, surface.max(0) + CLEARANCE]).clip(low, high)
    return outlined, ball.centre + corners * ball.radius


def _table(volume: Tensor, rays: Tensor) -> tuple[Float[ndarray, "3"], float]:
    """The normal and height of a plane that runs out of the ball, with something on it and nothing under it.

    Left in the silhouettes, it would hide the outlines of all that stands before it.
    """
    random, cell = np.random.default_rng(0), 2 / volume.shape[-1]
    rays = rays[random.integers(len(rays), size=4000)]
    points, weights, _ = (each.numpy() for each in _inside(volume, rays, torch.tensor(0.5)))
    hit = np.flatnonzero(weights.sum(1) > 0.5)
    if len(points := points[hit, weights[hit].argmax(1)]) > 100:
        corners = random.choice(points, (3, 500))
        normals = np.cross(*(corners[1:] - corners[0]))
        heights = points @ normals.T - np.vecdot(corners[0], normals)
        flat = points[max(np.abs(heights.T) < cell * np.linalg.norm(normals, axis=1, keepdims=True), key=np.sum)]
        up, middle = np.linalg.eigh(np.cov(flat.T))[1][:, 0], flat.mean(0)
        up *= np.sign((rays[:, :3].numpy().mean(0) - middle) @ up)
        under, above = (np.mean(side * (points - middle) @ up > 2 * cell) for side in (-1, 1))
        reach = np.quantile(np.linalg.norm(flat, axis=1), 0.9)
        if len(flat) > LEAST_TABLE * len(points) and above > max(LEAST_OBJECT, 5 * under) and reach > 0.85:
            log.info("No masks: leaving out the plane that the object stands on")
            return up, middle @ up + cell
    return np.zeros(3), -1


def _photo(ball: Ball, view: View) -> Photo:
    camera, (height, width) = view.camera.in_frame(*ball), view.mask.shape
    shrink = min(float(np.linalg.norm(camera.centre)) / camera.focal / PIXEL, 1)
    across, down = (max(round(side * shrink), 1) for side in (width, height))
    frame = np.full((height, width, 3), np.nan, np.float32)
    frame[view.mask] = view.cues["image"]()
    colour = cv2.resize(frame, (across, down), interpolation=cv2.INTER_AREA).clip(0, 1) ** (1 / GAMMA)
    rows, columns = np.indices((down, across)).reshape(2, -1) + 0.5
    directions = camera.directions(columns * width / across - 0.5, rows * height / down - 0.5).reshape(colour.shape)
    return torch.from_numpy(np.dstack([np.broadcast_to(camera.centre, colour.shape), directions, colour])).float()


def _fit(photos: Sequence[Photo]) -> Float[Tensor, "1 4 z y x"]:
    """The inner volume: the logarithm of density, and colour."""
    random = torch.Generator().manual_seed(0)
    rays = torch.cat([functional.pad(each.flatten(0, 1), (0, 1), value=i) for i, each in enumerate(photos)])
    rays = rays[rays.isfinite().all(1) & (torch.linalg.cross(rays[:, :3], rays[:, 3:6]).norm(dim=1) < REACH)]
    grey, gains = rays[:, 6:9].mean(0).logit(0.02), torch.zeros(3, len(photos), 1, requires_grad=True)
    # Unless the outer volume has a plain backdrop's colour from the start, the inner one fills up with it.
    border = torch.cat([side for each in photos for side in (each[0], each[-1], each[:, 0], each[:, -1])])[:, 6:]
    backdrop = border.nanmedian(0).values.nan_to_num(0.5).logit(NOISE)
    starts = functional.pad(grey / COLOUR_RATE, (1, 0), value=-1), functional.pad(backdrop, (1, 0))
    volumes = [each.view(1, 4, 1, 1, 1) for each in starts]
    for sides in STAGES:
        volumes = [
            functional.interpolate(each.detach(), side, mode="trilinear", align_corners=True).requires_grad_()
            for each, side in zip(volumes, sides, strict=True)
        ]
        rates = zip((*volumes, gains), (INNER_RATE, OUTER_RATE, GAIN_RATE), strict=True)
        groups = [{"params": each, "lr": rate} for each, rate in rates]
        adam = torch.optim.Adam(groups, betas=(0.9, 0.99), eps=1e-9, fused=True)
        for _ in range(STEPS):
            batch = rays[torch.randint(len(rays), (RAYS,), generator=random).sort().values]
            jitter = torch.rand(RAYS, 1, generator=random)
            gain = (gains - gains.mean(1, keepdim=True)).index_select(1, batch[:, 9].long()).exp()
            near, far = _inside(volumes[0], batch, jitter), _behind(volumes[1], batch, jitter)
            _loss(near, far, batch[:, 6:9].T[..., None] * gain).backward()
            adam.step()
            adam.zero_grad()
    return volumes[0]


def _loss(near: _Samples, far: _Samples, target: Float[Tensor, "3 rays 1"]) -> Float[Tensor, ""]:
    """Judging each sample alone leaves no fog. Judging the blend too lets mixed pixels be mixed."""

    def error(colours: Tensor) -> Tensor:
        return ((colours - target).square().mean(0) + NOISE**2).sqrt()

    def surprise(errors: Tensor, weights: Tensor) -> Tensor:
        """The negative logarithm of a heavy-tailed density, as wide as the typical error."""
        typical = ((weights * errors.log()).sum() / weights.sum().clamp(min=1e-6)).exp().detach()
        return (weights * (2 * (errors + typical).log() - typical.log())).sum(1, keepdim=True)

    opacity = near.weights.sum(1, keepdim=True)
    front, back = ((each.weights * each.colours).sum(2, keepdim=True) for each in (near, far))
    apart = surprise(error(near.colours), near.weights) + surprise(error(back), 1 - opacity)
    return (torch.lerp(error(front + (1 - opacity) * back).log(), apart, APART) + PRICE * opacity).mean()


def _chord(rays: Float[Tensor, "rays 6+"]) -> tuple[Float[Tensor, "rays 1 3"], Float[Tensor, "rays 1"]]:
    """The middle of each ray's way through the ball, and half its length."""
    origins, directions = rays[:, None, :3], rays[:, None, 3:6]
    middle = origins - (origins * directions).sum(2, keepdim=True) * directions
    return middle, (1 - middle.square().sum(2)).relu().sqrt()


def _inside(volume: Tensor, rays: Tensor, jitter: Tensor) -> _Samples:
    (middle, half), count = _chord(rays), volume.shape[-1] * 2 // 3
    points = middle + (((torch.arange(count) + jitter) * (2 / count) - 1) * half)[..., None] * rays[:, None, 3:6]
    density, colours = _look_up(volume, points)
    return _Samples(points, _weights(density * (half * 2 / count)), (colours * COLOUR_RATE).sigmoid())


def _behind(volume: Tensor, rays: Tensor, jitter: Tensor) -> _Samples:
    """Space is contracted as in mip-NeRF 360 (Barron et al. 2022). The last sample is at infinity, and opaque."""
    middle, half = _chord(rays)
    share = functional.pad((torch.arange(OUTER_SAMPLES - 1) + jitter) / OUTER_SAMPLES, (0, 1), value=0.999)
    points = middle + (half + share / (1 - share))[..., None] * rays[:, None, 3:6]
    length = points.norm(dim=2, keepdim=True)
    density, colours = _look_up(volume, points / length * (1 - 0.5 / length))
    return _Samples(points, _weights(functional.pad(0.03 * density[:, :-1], (0, 1), value=20)), colours.sigmoid())


def _look_up(volume: Tensor, points: Float[Tensor, "rays samples 3"]) -> tuple[Tensor, Tensor]:
    values = functional.grid_sample(volume, points[None, None], align_corners=True, padding_mode="border")[0, :, 0]
    return values[0].clamp(max=6).exp(), values[1:]


def _weights(optical_depth: Float[Tensor, "rays samples"]) -> Float[Tensor, "rays samples"]:
    return (optical_depth - optical_depth.cumsum(1)).exp() * -(-optical_depth).expm1()
