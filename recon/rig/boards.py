"""Finding checkerboards, ChArUco boards and ArUco grids in images, with no description of them."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from numpy import ndarray
from scipy.cluster.hierarchy import DisjointSet

from recon.rig.display import Tile, progress, to_bytes

log = logging.getLogger(__name__)

# The smaller dictionaries of each family are the first markers of these.
FAMILIES = ["4X4_1000", "5X5_1000", "6X6_1000", "7X7_1000", "ARUCO_ORIGINAL", "ARUCO_MIP_36H12"]
FAMILIES += ["APRILTAG_16H5", "APRILTAG_25H9", "APRILTAG_36H10", "APRILTAG_36H11"]
CORNERS = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]], np.float32) / 2
FEWEST_POINTS = 6

Images = Sequence[Callable[[], Float[ndarray, "height width"]]]
Markers = dict[int, Float[ndarray, "4 2"]]


class Sighting(NamedTuple):
    cells: Float[ndarray, "n 2"]
    """On the board, in squares: x right and y down, as it is printed."""
    pixels: Float[ndarray, "n 2"]
    tile: Tile


def marker_family(images: Images) -> str | None:
    """The dictionary whose markers a few of the images show most of."""
    samples = [_small(load(), 2000) for load in images[:: -(-len(images) // 3)]]
    counts = {family: [len(_markers(*sample, family)) for sample in samples] for family in FAMILIES}
    family = max(counts, key=lambda name: sum(counts[name]))
    return family if max(counts[family]) >= 4 else None


def find_board(images: Images, family: str | None) -> list[Sighting]:
    """On a board without markers, each image has its own origin."""
    if family is None:
        return progress("Looking for a checkerboard", lambda load: _checkerboard(load()), images)
    seen = progress("Reading markers", lambda load: _markers(*_small(load(), 2000), family), images)
    places, side, is_charuco = _layout(seen)
    size = np.max([*places.values()], axis=0) + 1
    log.info("The board seems to be %s of %d x %d, from %s", "ChArUco" if is_charuco else "a grid", *size, family)
    # Points are the centres of a ChArUco board's crossings, or those of a grid's markers with their black borders.
    if is_charuco:
        # The bands keep well clear of the markers, which are often drawn half a dot off centre.
        points, probes = np.argwhere(np.ones(size - 1)) + 1.0, _bands(0.4, 0, 0.2 * (1 - side))
    else:
        points, probes = np.array([*places.values()]) + side / 2, _bands(side / 2, side / 2, min(side / 14, 1 - side))

    def measured(image: int) -> Sighting:
        known = {number: quad for number, quad in seen[image].items() if number in places}
        cells = np.reshape([places[n] + (0.5 if is_charuco else side / 2) + CORNERS * side for n in known], (-1, 2))
        return _measure(images[image](), cells, np.reshape([*known.values()], (-1, 2)), points, probes)

    return progress("Measuring corners", measured, range(len(images)))


def _small(image: ndarray, side: int) -> tuple[ndarray, float]:
    """In eight bits, with dim parts raised, and the factor back to the image's size."""
    factor = -(-max(image.shape) // side)
    height, width = np.array(image.shape) // factor
    small = cv2.resize(image[: height * factor, : width * factor], (width, height), interpolation=cv2.INTER_AREA)
    return to_bytes(small, gamma=1.4, white_quantile=0.995), factor


def _markers(small: ndarray, factor: float, family: str) -> Markers:
    settings = cv2.aruco.DetectorParameters()
    settings.cornerRefinementMethod, settings.minMarkerDistanceRate = cv2.aruco.CORNER_REFINE_SUBPIX, 0.05
    dictionary = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{family}"))
    corners, found, _ = cv2.aruco.ArucoDetector(dictionary, settings).detectMarkers(small)
    numbers = [] if found is None else found.ravel().tolist()
    pairs = zip(numbers, corners, strict=True)
    return {int(n): (quad.reshape(4, 2) + 0.5) * factor - 0.5 for n, quad in pairs if numbers.count(n) == 1}


def _layout(seen: Sequence[Markers]) -> tuple[dict[int, ndarray], float, bool]:
    """Each marker's cell, a marker's side in cells, and whether markers alternate with black squares.

    Markers are placed by their neighbours, so the order of their numbers does not matter.
    """
    pairs, nearest = [], []
    for markers in (each for each in seen if len(each) > 1):
        numbers, centres = np.array([*markers]), np.mean([*markers.values()], axis=1)
        for number, quad in markers.items():
            others = numbers != number
            offsets = _mapped(cv2.getPerspectiveTransform(quad, CORNERS), centres[others])
            order = abs(offsets).max(1).argsort()[:8]
            pairs += [(number, int(numbers[others][i]), offsets[i]) for i in order]
            nearest.append(np.sort(abs(offsets[np.hypot(*offsets.T).argmin()])))
    across, pitch = np.quantile(nearest, 0.4, axis=0)
    close = ((one, other, offset / pitch) for one, other, offset in pairs if abs(offset).max() < 2.3 * pitch)
    votes = Counter((a, b, *step.round().tolist()) for a, b, step in close if abs(step - step.round()).max() < 0.2)
    places = {number: np.zeros(2) for markers in seen for number in markers}
    joined = DisjointSet(places)
    for (one, other, *step), _ in votes.most_common():
        if not joined.connected(one, other):
            shift = places[one] + step - places[other]
            places |= {number: places[number] + shift for number in joined.subset(other)}
            joined.merge(one, other)
    board = max(joined.subsets(), key=len)
    origin = np.min([places[number] for number in board], axis=0)
    return {number: (places[number] - origin).astype(int) for number in board}, 1 / pitch, across > pitch / 2


def _checkerboard(image: ndarray) -> Sighting:
    small, factor = _small(image, 1400)
    shape, corners, seeds = (0, 0), np.zeros((0, 2)), [(3, 3), (5, 5)]
    # The search grows only so far beyond its seed, so what it finds is the next seed.
    for seed in seeds:
        found, more, grid = cv2.findChessboardCornersSBWithMeta(small, seed, cv2.CALIB_CB_LARGER)
        if found and grid.size > len(corners):
            shape, corners = grid.shape, more.reshape(-1, 2).astype(float)
            seeds.append((shape[1], shape[0]))
    cells = np.argwhere(np.ones(shape))[:, ::-1] * 1.0
    return _measure(image, cells, (corners + 0.5) * factor - 0.5, cells, _bands(0.4, 0, 0.12))


def _bands(length: float, offset: float, width: float) -> Float[ndarray, "probes 2"]:
    """Places along two edges, `offset` from a point, at which the board looks as it does opposite."""
    band = np.stack(np.meshgrid(np.linspace(-length, length, 30), offset + np.linspace(-width, width, 7)), -1)
    return np.r_[band, band[..., ::-1]].reshape(-1, 2)


def _mapped(homography: ndarray, points: ndarray) -> ndarray:
    return cv2.perspectiveTransform(points[None].astype(float), homography)[0]


def _measure(image: ndarray, cells: ndarray, pixels: ndarray, points: ndarray, probes: ndarray) -> Sighting:
    """Move each of the board's `points` from where the rough matches put it to the image's centre of symmetry.

    Blur and the sensor's response do not shift that centre, and anything that hides a part of it breaks the symmetry.
    """
    nothing = Sighting(np.zeros((0, 2)), np.zeros((0, 2)), Tile(image))
    if len(cells) < 8 or (rough := cv2.findHomography(pixels, cells, cv2.RANSAC, 0.4))[0] is None:
        return nothing
    cells, pixels = (each[rough[1].ravel() > 0] for each in (cells, pixels))
    kept, spots = [], []
    for point in points:
        distances = np.hypot(*(cells - point).T)
        near = distances.argsort()[:16]
        if distances.min() < 2.5 and (local := cv2.findHomography(cells[near], pixels[near])[0]) is not None:
            kept.append(point)
            spots.append(_mapped(local, point + np.r_[probes, -probes, [[0, 0]]]))
    if not kept:
        return nothing
    places = np.array(spots, np.float32)
    reach = np.median(np.linalg.norm(places[:, 0] - places[:, -1], axis=1))
    smooth = cv2.GaussianBlur(image, (0, 0), max(0.7, reach / 30))
    layers = cv2.merge([smooth, *(cv2.Sobel(smooth, -1, 1 - y, y, scale=1 / 8) for y in (0, 1))])
    for _ in range(8):
        ahead, behind = np.split(cv2.remap(layers, places[:, :-1].copy(), None, cv2.INTER_LINEAR), 2, axis=1)
        level, odd = (ahead + behind)[..., :1] / 2, ahead - behind
        # The last two unknowns are the slope of the lighting.
        design = np.dstack([odd[..., 1:], level * probes])
        step = -np.linalg.pinv(design.mT @ design) @ (design.mT @ odd[..., :1])
        places += step[:, None, :2, 0].clip(-reach / 8, reach / 8)
    asymmetry = (odd[..., :1] + design @ step).std((1, 2)) / level.std((1, 2)).clip(min=1e-9)
    strength = np.linalg.eigvalsh(odd[..., 1:].mT @ odd[..., 1:])
    inside = ((places >= 0) & (places <= np.array(image.shape[::-1]) - 1)).all((1, 2))
    good = inside & (asymmetry < 0.4) & (abs(step[:, :2, 0]).max(1) < 0.05) & (strength[:, 0] > 0.01 * strength[:, 1])
    good &= np.hypot(*(places[:, -1] - np.array(spots)[:, -1]).T) < reach / 3
    if good.sum() < FEWEST_POINTS:
        return nothing
    good &= asymmetry < max(3 * np.median(asymmetry[good]), 0.05)
    return Sighting(np.array(kept)[good], places[good, -1].astype(float), nothing.tile)
