"""Drawings of a capture: where its cameras, bounds and lights are, and the visual hull seen from each view."""

from collections.abc import Collection, Sequence
from itertools import product

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy import ndarray

from recon.checks.cones import Sight, locate
from recon.checks.outlines import evenly, project
from recon.data.bounds import lattice_points
from recon.data.capture import View
from recon.data.hull import HULL_CELLS, Hull
from recon.data.lights import Lights

PANEL, TILE, COLUMNS, MOST_TILES = 560, 256, 5, 30
PAPER, INK, GREY = (255, 255, 255), (30, 30, 30), (200, 200, 200)
BLUE, RED, GREEN, AMBER = (40, 100, 220), (225, 50, 40), (20, 150, 70), (240, 160, 0)

_CORNERS = np.array(list(product((-1, 1), repeat=3)))
_EDGES = [(a, b) for a, b in product(range(8), repeat=2) if a < b and (a ^ b).bit_count() == 1]

Picture = UInt8[ndarray, "height width 3"]


def draw_cameras(
    sights: Sequence[Sight], hull: Hull | None, lights: Sequence[Lights], accused: Collection[int]
) -> Picture:
    """The scene along each of the world's axes."""
    origins = np.array([sight.camera.centre for sight in sights])
    centre = np.array(hull.bounds.centre) if hull else locate(sights)[0] if sights[1:] else origins[0] + [0, 0, 1]
    reach = float(np.median(np.linalg.norm(origins - centre, axis=1))) or 1.0
    drawn = [(_box(hull), GREEN)] if hull else []
    for each in lights:
        places = np.where(each.near, each.position[:, :3], centre + 0.7 * reach * each.position[:, :3])
        drawn.append((np.stack([places, places + 0.06 * reach * each.axis], 1), AMBER))
    drawn += [(_frustum(sight, 0.2 * reach), RED if sight.index_of_view in accused else BLUE) for sight in sights]
    points = np.concatenate([[centre], *(segments.reshape(-1, 3) for segments, _ in drawn)])
    middle, side = (points.min(0) + points.max(0)) / 2, 1.15 * np.ptp(points, axis=0).max()

    panels = []
    for axes in ([0, 1], [0, 2], [1, 2]):
        panel = np.full((PANEL, PANEL, 3), PAPER, np.uint8)
        for segments, colour in drawn:
            _lines(panel, placed := _on_panel((segments - middle)[..., axes] / side), colour)
            for lamp in placed[:, 0] if colour == AMBER else ():
                cv2.circle(panel, lamp.round().astype(int).tolist(), 3, colour, -1, cv2.LINE_AA)
        for sight, spot in zip(sights, origins + 0.06 * (origins - centre), strict=True):
            _text(panel, str(sight.index_of_view), _on_panel((spot - middle)[axes] / side) + np.array([-6, 4]), INK)
        _text(panel, f"{'xyz'[axes[0]]} right, {'xyz'[axes[1]]} up; {side:.4g} units across", (8, 18), INK)
        panel[:, -1] = GREY
        panels.append(panel)
    legend = [("cameras, ticked at the image's top", BLUE), ("at fault", RED), ("bounds", GREEN), ("lights", AMBER)]
    return _with_legend(np.hstack(panels), legend)


def draw_silhouettes(views: Sequence[View], hull: Hull | None, accused: Collection[int]) -> Picture:
    """Masks, and over them what all the views leave of the object. With no hull, the masks alone."""
    spacing, shell = 2 / HULL_CELLS, np.zeros((0, 3))
    if hull:
        near = (hull.lattice < 0) & (hull.lattice > -2 * spacing)
        shell = hull.lattice_bounds.to_world(lattice_points(tuple(near.shape), spacing)[near].double().numpy())
    shown = [view for view in views if view.index in accused][: MOST_TILES // 2]
    first = {view.index for view in shown}
    shown += evenly([view for view in views if view.index not in first], MOST_TILES - len(shown))
    height = min(max(round(TILE * view.mask.shape[0] / view.mask.shape[1]) for view in shown), TILE)
    sheet = np.full((-(-len(shown) // COLUMNS) * height, COLUMNS * TILE, 3), PAPER, np.uint8)
    for i, view in enumerate(sorted(shown, key=lambda view: view.index)):
        zoom = min(height / view.mask.shape[0], TILE / view.mask.shape[1])
        size = np.maximum(np.array(view.mask.shape[::-1]) * zoom, 1).astype(int).tolist()
        mask = cv2.resize(view.mask.astype(np.uint8) * 255, size, interpolation=cv2.INTER_AREA) > 127
        tile = np.where(mask[..., None], GREY, PAPER).astype(np.uint8)
        if hull:
            cell = spacing * hull.lattice_bounds.scale / view.camera.depth(np.array(hull.bounds.centre))
            covered = _splat(mask.shape, (project(view, shell) + 0.5) * zoom, cell * view.camera.focal * zoom)
            tile[mask & (covered == 0)] = RED
            cv2.drawContours(tile, cv2.findContours(covered, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0], -1, BLUE)
            _lines(tile, (project(view, _box(hull)) + 0.5) * zoom - 0.5, GREEN)
        tile[-1] = tile[:, -1] = INK
        _text(tile, str(view.index), (5, 16), RED if view.index in accused else INK)
        row, column = i // COLUMNS * height, i % COLUMNS * TILE
        sheet[row : row + size[1], column : column + size[0]] = tile
    legend = [("mask that the hull does not cover", RED), ("the hull's outline", BLUE), ("bounds", GREEN)]
    return _with_legend(sheet, [("grey: masks", INK), *(legend if hull else [("there is no hull to draw", RED)])])


def _on_panel(offsets: Float[ndarray, "*n 2"]) -> Float[ndarray, "*n 2"]:
    return (offsets * [1, -1] + 0.5) * PANEL


def _box(hull: Hull) -> Float[ndarray, "12 2 3"]:
    return hull.bounds.to_world(_CORNERS * hull.bounds.extents)[np.array(_EDGES)]


def _frustum(sight: Sight, length: float) -> Float[ndarray, "n 2 3"]:
    (height, width), apex = sight.outline.shape, sight.camera.centre
    columns, rows = np.array([0, 1, 1, 0, 0.5, 0.5]) * width, np.array([0, 0, 1, 1, 0, -0.4]) * height
    *corners, top, tick = apex + length * sight.camera.directions(columns, rows)
    sides = [(corner, end) for i, corner in enumerate(corners) for end in (apex, corners[i - 1])]
    return np.array([(top, tick), *sides])


def _splat(shape: tuple[int, ...], pixels: Float[ndarray, "n 2"], width: float) -> UInt8[ndarray, "height width"]:
    image = np.zeros(shape, np.uint8)
    columns, rows = pixels[((pixels >= 0) & (pixels < shape[::-1])).all(1)].astype(int).T
    image[rows, columns] = 1
    side = 2 * int(np.clip(np.ceil(0.6 * width), 1, TILE // 8)) + 1
    return cv2.dilate(image, np.ones((side, side), np.uint8))


def _lines(image: Picture, segments: Float[ndarray, "n 2 2"], colour: tuple[int, ...]) -> None:
    cv2.polylines(image, list(segments.clip(-1e4, 1e4).round().astype(np.int32)), False, colour, 1, cv2.LINE_AA)


def _text(image: Picture, text: str, at: Sequence[float] | ndarray, colour: tuple[int, ...]) -> None:
    cv2.putText(image, text, (round(at[0]), round(at[1])), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA)


def _with_legend(image: Picture, entries: Sequence[tuple[str, tuple[int, ...]]]) -> Picture:
    strip, left = np.full((28, image.shape[1], 3), PAPER, np.uint8), 8
    for text, colour in entries:
        _text(strip, text, (left, 19), colour)
        left += 8 * len(text) + 24
    return np.vstack([image, strip])
