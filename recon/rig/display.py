"""Progress, images as they are looked at, and the contact sheets that results are judged by."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np
from jaxtyping import Float, UInt8
from numpy import ndarray
from rich.console import Console
from rich.progress import Progress

from recon.data.capture import View
from recon.data.images import in_threads, write_image
from recon.errors import ReconError

log = logging.getLogger(__name__)

WIDTH, MOST_TILES, MAGNIFIED, LABEL_HEIGHT = 400, 120, 20, 24

Sheet = list[tuple[str, UInt8[ndarray, "height width 3"]]]
"""Pictures and their labels."""


def progress[Item, Result](
    task: str, work: Callable[[Item], Result], items: Sequence[Item], in_turn: bool = False
) -> list[Result]:
    """Do the work for each item under a progress bar, several at once unless `in_turn`."""
    log.info("%s (%d)", task, len(items))

    def counted(item: Item) -> Result:
        result = work(item)
        bar.advance(bar.task_ids[0])
        return result

    with Progress(console=(console := Console(stderr=True)), transient=True, disable=not console.is_terminal) as bar:
        bar.add_task(task, total=len(items))
        return [*map(counted, items)] if in_turn else in_threads(counted, items)


def photograph(view: View) -> Float[ndarray, "height width colours"]:
    """The whole frame in linear light, white where it is saturated. Failing that, the mean of the LED images."""
    if (source := view.sources.get("image") or view.sources.get("flash") or view.sources.get("olat")) is None:
        raise ReconError(f"view {view.name} has neither a photograph nor LED images. Add them, or try the turntable")
    total, count = np.zeros(1, np.float32), 0
    for values in source.frames():
        total, count = total + np.where(np.isfinite(values), values, 1), count + 1
    return total.reshape(*view.mask.shape, -1) / count


def grey(image: Float[ndarray, "height width colours"]) -> Float[ndarray, "height width"]:
    return cv2.transform(image, np.full((1, image.shape[2]), 1 / image.shape[2]))


def to_bytes(image: ndarray, gamma: float = 2.2, white_quantile: float = 0.999) -> UInt8[ndarray, "..."]:
    white = max(np.quantile(image[::4, ::4], white_quantile), 1e-20)
    return (255 * (image / white).clip(0, 1) ** (1 / gamma)).round().astype(np.uint8)


class Tile:
    """A small copy of an image, to draw on."""

    def __init__(self, image: Float[ndarray, "height width ..."]) -> None:
        self.size, self.scale = (image.shape[1], image.shape[0]), WIDTH / image.shape[1]
        small = cv2.resize(image, (WIDTH, max(round(len(image) * self.scale), 1)), interpolation=cv2.INTER_AREA)
        self.picture = np.atleast_3d(to_bytes(small)) * np.ones(3, np.uint8)

    def marked(self, pixels: Float[ndarray, "n 2"], errors: Float[ndarray, "n 2"]) -> UInt8[ndarray, "height width 3"]:
        """With a green dot on each measured point, and its error in red, `MAGNIFIED` pixels to one."""
        canvas, starts = self.picture.copy(), (pixels + 0.5) * self.scale - 0.5
        for start, end in np.stack([starts, starts + MAGNIFIED * errors.clip(-99, 99)], 1).round().astype(int).tolist():
            cv2.circle(canvas, start, 2, (0, 200, 0), -1)
            cv2.line(canvas, start, end, (255, 0, 0))
        return canvas


def write_sheet(path: Path, tiles: Sheet) -> None:
    tiles = tiles[:: -(-len(tiles) // MOST_TILES)]
    columns, height = int(np.ceil(len(tiles) ** 0.5)), max(len(tile) for _, tile in tiles) + LABEL_HEIGHT
    sheet = np.zeros((-(-len(tiles) // columns) * height, columns * (WIDTH + 4), 3), np.uint8)
    for number, (label, tile) in enumerate(tiles):
        top, left = number // columns * height + LABEL_HEIGHT, number % columns * (WIDTH + 4)
        sheet[top : top + tile.shape[0], left : left + tile.shape[1]] = tile
        cv2.putText(sheet, label, (left + 4, top - 7), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 230, 0), 1, cv2.LINE_AA)
    write_image(path, sheet)
