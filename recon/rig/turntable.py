"""Poses from silhouettes and a turntable's nominal angles.

The two planes through a pair of cameras that touch the object touch both of its outlines, whatever its shape.
"""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from scipy.ndimage import convolve1d, maximum_filter1d
from scipy.spatial.transform import Rotation

from recon.data.capture import View
from recon.errors import ReconError
from recon.rig.cameras import LOOSEST_DEGREES, Posed, Solution, Station, centre, rigid, triangulate
from recon.rig.display import Tile, progress
from recon.rig.solver import Fit, solve

FEWEST_STOPS, MOST_STOPS, MOST_PAIRS = 6, 360, 3000
LEAST_NOISE_PIXELS, LOOSEST_SCALE, MOST_MISS_DEGREES = 0.05, 0.005, 5
# The table has the axis's two tilts and a point on it. Each stop adds the same five, and its angle's error.
SHARED, OWN = 5, 6
# Savitzky and Golay's cubic filter. Importing scipy.signal for it would take a third of the verb's start.
SMOOTHING = np.linalg.pinv(np.vander(np.arange(-20, 21), 4))[-1]
ADVICE = "Capture 18 or more stops of a full turn from 20 degrees above or more, with all of the object, off the axis"


class _Outline(NamedTuple):
    pixels: Float[ndarray, "n 2"]
    is_cut: Bool[ndarray, "n"]
    """Where the frame's edge or an ignore-mask makes it."""
    hull: Int[ndarray, "corners"]


class _Result(NamedTuple):
    base: Float[ndarray, "3 3"]
    """The rotation from the table to the first camera that the fit's tilts start from."""
    fit: Fit
    pairs: Int[ndarray, "tangents 2"]
    places: Int[ndarray, "tangents 2"]


class _Table:
    """Lengths are in units of the object's rough distance."""

    def __init__(self, outlines: Sequence[_Outline], stations: Sequence[Station], degrees: ndarray) -> None:
        length = max(len(each.pixels) for each in outlines)
        self.pixels = np.array([np.resize(each.pixels, (length, 2)) for each in outlines])
        self.is_cut = np.array([np.resize(each.is_cut, length) for each in outlines])
        self.hulls = np.array([np.resize(each.hull, max(len(o.hull) for o in outlines)) for each in outlines])
        self.lengths, self.inner = [len(each.pixels) for each in outlines], np.zeros((2, 0, 2), int)
        rays = np.array([each.camera.rays(pixels) for each, pixels in zip(stations, self.pixels, strict=True)])
        mounts, stops = np.array([each.camera.mount for each in stations]), np.array([each.moment for each in stations])
        self.is_stereo, middles = len(stops) > len(degrees), (rays.min(1) + rays.max(1)) / 2
        middle = triangulate(mounts, middles) if self.is_stereo else middles.mean(0)
        self.unit, self.middle, self.angles = abs(middle[2]), middle / middle[2], np.radians(degrees)[stops]
        self.rays, self.eyes = rays @ mounts[:, :3, :3], np.array([centre(each) for each in mounts]) / self.unit
        self.focal = np.mean([each.camera.focal for each in stations])
        self.most_error = stations[0].camera.most_error
        self.own = SHARED + np.arange(OWN * len(degrees)).reshape(-1, OWN)
        self.uses = np.c_[np.tile(np.arange(SHARED), (len(stops), 1)), self.own[stops]]
        pairs = np.argwhere(stops[:, None] < stops)
        self.pairs = np.random.default_rng(0).permutation(pairs)[: max(MOST_PAIRS, 15 * len(stops))]

    def place(self, base: ndarray, values: ndarray, views: ndarray) -> tuple[ndarray, ndarray]:
        """The rotations from the world to the first camera, and the world's origin there."""
        moved, angles = values[:, :SHARED] + values[:, SHARED:-1], self.angles[views] + values[:, -1]
        # Written out, since SciPy's rotations would slow the whole fit.
        (c1, c2, c3), (s1, s2, s3) = (each([moved[:, 0], moved[:, 1], angles]) for each in (np.cos, np.sin))
        turns = [
            [c2 * c3, -c2 * s3, s2],
            [c1 * s3 + s1 * s2 * c3, c1 * c3 - s1 * s2 * s3, -s1 * c2],
            [s1 * s3 - c1 * s2 * c3, s1 * c3 + c1 * s2 * s3, c1 * c2],
        ]
        return base @ np.transpose(turns, (2, 0, 1)), self.middle + moved[:, 2:]

    def poses(self, base: ndarray, values: ndarray) -> tuple[ndarray, ndarray]:
        return self.place(base, values[self.uses], np.arange(len(self.uses)))

    def pencils(self, base: ndarray, values: ndarray, count: int | None) -> tuple[ndarray, ndarray, ndarray]:
        """The rotations, pairs of views, and two axes across each baseline: away from the origin, and toward it."""
        (turns, origins), pairs = self.poses(base, values), self.pairs[:count]
        one, other = np.vecmat(self.eyes - origins, turns)[pairs.T]
        axes = np.stack([normals := np.cross(one, other), np.cross(normals, one - other)], 2)
        return turns, pairs, axes / np.linalg.norm(axes, axis=1, keepdims=True)

    def tangents(self, base: ndarray, values: ndarray, count: int | None) -> tuple[ndarray, ndarray]:
        """Pairs of views, and the places on their outlines that one plane touches."""
        turns, pairs, axes = self.pencils(base, values, count)
        rays, ends, is_clear = np.take_along_axis(self.rays, self.hulls[..., None], 1) @ turns, [], np.True_
        for views in pairs.T:
            across, toward = np.moveaxis(rays[views] @ axes, 2, 0)
            # No plane touches an object that the line between the cameras pierces.
            is_clear = is_clear & ((toward.min(1) > 0) | (toward.max(1) < 0))
            ends.append(np.r_[(across / toward).argmin(1), (across / toward).argmax(1)])
        places = self.hulls[views := np.r_[pairs, pairs], np.transpose(ends)]
        good = np.r_[is_clear, is_clear] & ~self.is_cut[views, places].any(1)
        if good.sum() < 2 * FEWEST_STOPS:
            raise ReconError(f"too little of the object's outline can be seen. {ADVICE}")
        return np.r_[views[good], self.inner[0]], np.r_[places[good], self.inner[1]]

    def match_inner(self, base: ndarray, values: ndarray) -> None:
        """Planes also touch lesser bumps and hollows. Those can be told apart once the poses are close."""
        (turns, pairs, axes), found = self.pencils(base, values, 600), []
        for (pair, own), sign in product(zip(pairs, axes, strict=True), (1, -1)):
            peaks = []
            for view in pair:
                across, toward = (self.rays[view, : self.lengths[view]] @ (turns[view] @ own)).T
                heights = sign * self.focal * np.arctan(across / toward)
                is_peak = (heights == maximum_filter1d(heights, 31, mode="wrap")) & (heights < heights.max())
                peaks.append((places := np.flatnonzero(is_peak & ~self.is_cut[view, : len(heights)]), heights[places]))
            near = (gaps := abs(peaks[0][1][:, None] - peaks[1][1])) < 1.5
            matches = np.argwhere((gaps < 0.5) & (near.sum(0) == 1) & (near.sum(1, keepdims=True) == 1))
            found += [(pair, (peaks[0][0][i], peaks[1][0][j])) for i, j in matches]
        self.inner = np.array(found, int).reshape(-1, 2, 2).transpose(1, 0, 2)

    def fit(self, base: ndarray, values: ndarray, spreads: ndarray, count: int | None, rounds: int) -> _Result:
        """Alternate between finding the tangents and moving the cameras, until both rest."""
        groups = [self.own[:, part].ravel() for part in (0, 1, slice(2, 5), 5)]
        learned, noise = [group for group in groups if spreads[group[0]]], np.inf
        for _ in range(rounds):
            views, places = self.tangents(base, values, count)

            def errors(each: ndarray, views: ndarray = views, places: ndarray = places) -> ndarray:
                pairs = np.stack([each[:, : SHARED + OWN], np.c_[each[:, :SHARED], each[:, -OWN:]]], 1)
                turns, origins = self.place(base, pairs.reshape(-1, SHARED + OWN), views.ravel())
                rays = np.vecmat(self.rays[views, places].reshape(-1, 3), turns).reshape(-1, 2, 3)
                eyes = np.vecmat(self.eyes[views.ravel()] - origins, turns)
                normals = np.cross((eyes[::2] - eyes[1::2])[:, None], rays)
                return self.focal * np.vecdot(normals[:, 0], rays[:, 1]) / np.sqrt(np.square(normals).sum((1, 2)))

            uses = np.c_[self.uses[views[:, 0]], self.uses[views[:, 1], SHARED:]]
            fit = solve(errors, values, uses, LEAST_NOISE_PIXELS, spreads, learned, steps=1)
            values, spreads = fit.values, fit.spreads
            # A fit that stalls far off will not recover.
            if fit.converged or fit.noise > max(0.97 * noise, 3 * self.most_error):
                break
            noise = fit.noise
        return _Result(base, fit, views, places)

    def spreads(self, stop: Sequence[float]) -> ndarray:
        return np.r_[np.inf, np.inf, 0.3, 0.3, 0.3 * self.is_stereo, np.tile(stop, len(self.own))]


def turntable_poses(views: Sequence[View], stations: Sequence[Station], degrees: Float[ndarray, "stops"]) -> Solution:
    """The world's z runs up the axis. A stereo rig's baseline gives the scale."""
    if not FEWEST_STOPS <= len(degrees) <= MOST_STOPS:
        raise ReconError(f"the turntable has {len(degrees)} stops, not {FEWEST_STOPS} to {MOST_STOPS}. {ADVICE}")
    table = _Table(progress("Tracing the outlines", _outline, views), stations, degrees)
    starts, steady = _starts(table), table.spreads([0, 0, 0, 0, 0, 0.005])
    results = progress("Fitting the stops", lambda start: table.fit(*start, steady, None, 30), starts, in_turn=True)
    # Wobble can soak up the noise of a round object's outline, so it must explain much more than that.
    loose = table.spreads([0.01, 0.003, 0.0003, 0.0003, 0.0003, 0.005])
    if (least := min(each.fit.noise for each in results)) > 1.5 * LEAST_NOISE_PIXELS:
        wobbling = progress(
            "Allowing for wobble", lambda start: table.fit(*start, loose, None, 40), starts, in_turn=True
        )
        results = wobbling if 1.5 * min(each.fit.noise for each in wobbling) < least else results
    base, fit, pairs, places = min(results, key=lambda each: each.fit.noise)
    if not (fit.noise < table.most_error and np.degrees(fit.values[table.own[:, -1]].std()) < MOST_MISS_DEGREES):
        raise ReconError(
            "the masks fit no turntable with these angles. Check --step or --angles, --camera and the masks, and "
            f"keep the object and the camera from slipping. {ADVICE}"
        )

    # Noise in a symmetric outline looks like information, so also see whether the fit comes back from elsewhere.
    push = np.r_[np.radians(2), [0] * (SHARED - 1), np.random.default_rng(0).normal(0, fit.spreads[SHARED:] / 2)]
    results.append(table.fit(base, fit.values + push, fit.spreads, None, 25))
    rivals = [table.poses(each.base, each.fit.values)[0] for each in results if each.fit.noise < 1.2 * fit.noise]
    gaps = [_disagreement(table.poses(base, fit.values)[0], each) for each in rivals]
    for _ in range(2):
        table.match_inner(base, fit.values)
        _, fit, pairs, places = table.fit(base, fit.values, fit.spreads, None, 10)
    (turns, origins), own = table.poses(base, fit.values), np.degrees(fit.values[table.own])
    draws = np.random.default_rng(0).multivariate_normal(fit.values, fit.covariance, 40, "ignore", method="eigh")
    drawn = [table.poses(base, each) for each in draws]
    deviations = np.max([np.sqrt(np.mean([_disagreement(turns, each) ** 2 for each, _ in drawn], 0)), *gaps], 0)
    scale = np.std([np.log(np.linalg.norm(np.vecmat(at, turn)[:, :2], axis=1).mean()) for turn, at in drawn])
    if not np.median(deviations) < LOOSEST_DEGREES or (table.is_stereo and not scale < LOOSEST_SCALE):
        raise ReconError(
            f"the outlines fix the poses only to {np.median(deviations):.2f} degrees and {scale:.1%} in scale, as "
            f"when the object is symmetric about the axis or --step is wrong. {ADVICE}, or put a board under it"
        )

    upright = np.diag([1.0, *[-np.sign(base[1, 2] + base[2, 2])] * 2])
    found = {}
    for number, (_, camera) in enumerate(stations):
        pose = camera.mount @ rigid(turns[number] @ upright, origins[number] * table.unit)
        rows, side = np.nonzero(pairs == number)
        pixels, errors = table.pixels[number, places[rows, side]], fit.residuals[rows, None]
        # A wrong mask would bend its own pose.
        if len(rows) and deviations[number] < LOOSEST_DEGREES and np.quantile(abs(errors), 0.75) < 5 * fit.noise:
            outward, tile = pixels - pixels.mean(0) + 1e-9, Tile(views[number].mask * np.float32(1))
            found[number] = Posed(camera, pose, pixels, errors * outward / np.hypot(*outward.T)[:, None], tile)
    figures = {"angle_error": own[:, -1].std(), "wobble": np.hypot(*own[:, :2].std(0))}
    return Solution(found, figures | {"angle_uncertainty": deviations[[*found]].max(initial=0)}, table.is_stereo)


def distance(solution: Solution) -> float:
    """From the first camera to the axis."""
    return float(np.hypot(*centre(solution.views[min(solution.views)].pose)[:2]))


def width(solution: Solution) -> float:
    """The object's greatest, across the axis: that of its visual hull, seen from above."""
    hull = None
    for each in solution.views.values():
        eye = centre(each.pose)[:2] @ [1, 1j]
        ways = each.camera.rays(each.pixels) @ each.pose[:3, :2] @ [1, 1j]
        angles = np.angle(ways / -eye)
        wedge = eye - 4 * eye * np.r_[0, np.exp(1j * np.array([angles.min(), angles.max()]))]
        corners = np.c_[wedge.real, wedge.imag].astype(np.float32) * 1000
        hull = corners if hull is None else cv2.intersectConvexConvex(hull, corners)[1]
    points = np.array(hull).reshape(-1, 2) / 1000
    return float(np.linalg.norm(points[:, None] - points, axis=2).max())


def _starts(table: _Table) -> list[tuple[ndarray, ndarray]]:
    """The best few fits of a faultless table. Its axis may point any way, which covers both senses of turning."""
    stiff, found, kept = table.spreads([0] * OWN), [], list[tuple[ndarray, ndarray]]()
    for roll, elevation in product((0, 90, 180, 270), (-50, -15, 15, 50)):
        base = Rotation.from_euler("xz", [90 + elevation, roll], degrees=True).as_matrix()
        fit = table.fit(base, np.zeros(len(stiff)), stiff, 150, 12).fit
        turns, origins = table.poses(base, fit.values)
        axis, right = turns[0, :, 2], np.cross(origins[0], turns[0, :, 2])
        right /= np.linalg.norm(right)
        found.append((abs(fit.residuals).mean(), np.c_[right, np.cross(axis, right), axis], fit.values))
    found.sort(key=lambda start: start[0])
    for error, base, values in found:
        if error <= 3 * found[0][0] and all(base[:, 2] @ other[:, 2] < 0.999 for other, _ in kept):
            kept.append((base, np.r_[0, 0, values[2:]]))
    return kept[:3]


def _disagreement(one: Float[ndarray, "n 3 3"], other: Float[ndarray, "n 3 3"]) -> Float[ndarray, "n"]:
    """In degrees, apart from a turn of the whole world."""
    turns = Rotation.from_matrix(one.mT @ other)
    return np.degrees((turns * turns.mean().inv()).magnitude())


def _outline(view: View) -> _Outline:
    """Smoothing along the outline turns the lengths of its steps into parts of a pixel."""
    left, top, width, height = cv2.boundingRect(view.mask.view(np.uint8))
    fine = view.mask[top : top + height, left : left + width].view(np.uint8).repeat(3, 0).repeat(3, 1)
    contours = cv2.findContours(fine, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
    large = [each[:, 0] * 1.0 for each in contours if len(each) > max(map(len, contours)) / 20]
    smooth = np.concatenate([convolve1d(each, SMOOTHING, axis=0, mode="wrap")[::2] for each in large])
    pixels = (smooth - 1) / 3 + [left, top]
    unknown = np.pad(np.zeros_like(view.mask) if view.ignored is None else view.ignored, 1, constant_values=True)
    near = cv2.dilate(unknown.view(np.uint8), np.ones((7, 7), np.uint8))
    is_cut = near[*(pixels + 1).round().astype(int).T[::-1].clip(0, np.c_[[*near.shape]] - 1)] > 0
    return _Outline(pixels, is_cut, cv2.convexHull(pixels.astype(np.float32), returnPoints=False).ravel())
