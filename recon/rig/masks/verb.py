"""The `mask` verb."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import cv2
import numpy as np
from numpy import ndarray
from scipy import ndimage

from recon.data.capture import View
from recon.data.convert import check_outside, write_capture
from recon.data.readers import check_named_normals, find_reader, reading_settings
from recon.errors import ReconError
from recon.files import atomic_folder
from recon.rig.display import Tile, grey, photograph, progress, to_bytes, write_sheet
from recon.rig.masks import leds, sam
from recon.rig.masks.leds import Mask
from recon.rig.masks.repair import LEAST_VIEWS, repaired

log = logging.getLogger(__name__)

# A mask with a share of its frame outside these limits has missed the object.
SMALLEST, LARGEST = 0.0005, 0.97
NOTABLE = 0.02


def mask(
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    source: Literal["leds", "sam"] | None = None,
    point: Sequence[float] | None = None,
    box: Sequence[float] | None = None,
    view: int | None = None,
    model: str | PathLike[str] | None = None,
    repair: bool = True,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> dict[str, float]:
    """Write the capture in `data` to the new folder `out` with new masks, which `masks.png` there shows.

    Args:
        source: By default `leds` if there are LED images and nothing is given for SAM.
        point: A pixel on the object, as x and y, in the view numbered `view` or else in the first.
        box: Left, top, right and bottom, around the object there.
        model: SAM 2's name on the Hugging Face hub, or a folder.
        repair: Whether to hold each mask to the others, if there are cameras.
        overrides: `data.format` and `data.normals`.

    Returns:
        The residuals that docs/masks.md describes.
    """
    data, out, settings = Path(data), Path(out), reading_settings(overrides, ("format", "normals"))
    check_outside(out, data)
    reader = find_reader(data, settings.get("format"), masks=False, needs_cameras=False)
    capture = reader.read(data, normals := settings.get("normals", "normal"))
    check_named_normals(capture, normals)
    for cue in sorted(capture.incomplete):
        raise ReconError(f"the '{cue}' cue would be lost: {capture.absent[cue]}")
    if not capture.cues & {"image", "olat"}:
        raise ReconError(f"masks come from photographs or LED images, but {data} has neither. Add image/ or olat/")
    usual = "leds" if "olat" in capture.cues and all(each is None for each in (point, box, view, model)) else "sam"
    if source not in (None, usual, "sam"):
        raise ReconError("--source must be sam, or leds for LED images with no --point, --box, --view or --model")
    if view not in (None, *(numbers := [each.index for each in capture.views])):
        raise ReconError(f"--view: there is no view {view}. Choose from {numbers}")
    first = 0 if view is None else numbers.index(view)
    # SAM follows the object from the prompted view to the last, and then back to the first.
    views = [*capture.views[first:], *capture.views[:first][::-1]]
    prompt = sam.Prompt.of(point, box, views[0].mask.shape)

    with atomic_folder(out) as folder:
        tracker = sam.Tracker(str(model or sam.MODEL), prompt) if (source or usual) == "sam" else None
        if tracker:
            results = progress("Masking views with SAM 2", partial(_by_sam, tracker), views, in_turn=True)
        else:
            results = progress("Masking views by their LED images", _by_leds, views)
        cuts, doubts, tiles = zip(*results, strict=True)
        found = [cut & each.mask & (SMALLEST < cut.mean() < LARGEST) for each, cut in zip(views, cuts, strict=True)]
        masks, scores = list(found), {"doubt": float(np.mean(doubts)), "most_doubt": max(doubts)}
        if repair and capture.has_cameras and sum(each.any() for each in found) >= max(LEAST_VIEWS, len(found) / 2):
            masks, agreement = _repair(views, found, tracker)
            scores |= {"hull_iou": float(np.mean(agreement)), "least_hull_iou": min(agreement)}
        if empty := sorted(each.index for each, cut in zip(views, masks, strict=True) if not cut.any()):
            raise ReconError(
                f"no object stands out in views {empty} of {data}. Capture it lit, with background around it, "
                "or show it to SAM with --point or --box"
            )
        write_capture(reader, data, capture, folder, masks={v.index: m for v, m in zip(views, masks, strict=True)})
        order = np.argsort([each.index for each in views])
        write_sheet(folder / "masks.png", [(str(views[i].index), _drawn(tiles[i], found[i], masks[i])) for i in order])
    log.info("Wrote %s. Look at %s", out, out / "masks.png")
    return scores


def _repair(views: Sequence[View], found: list[Mask], tracker: sam.Tracker | None) -> tuple[list[Mask], list[float]]:
    # LED images show a true hole more surely than a few other views do.
    least = 0 if tracker else 0.01 * max(20 / len(views), 1) ** 2
    try:
        masks, agreement = repaired(views, found, least)
    except ReconError as error:
        raise ReconError(f"{error}. Check the cameras, or pass --no-repair and look at masks.png") from error
    for i, view in enumerate(views):
        if (change := (masks[i] ^ found[i]).sum() / max(masks[i].sum(), 1)) > NOTABLE:
            log.info("View %d: the other views changed %.0f%% of its mask", view.index, 100 * change)
            # The hull's outline is coarse. Once SAM knows what to look for, its own is better.
            again = _by_sam(tracker, view, masks[i])[0] if tracker else found[i]
            if tracker and (again ^ masks[i]).sum() < 0.5 * (found[i] ^ masks[i]).sum():
                masks[i] = again
    return [cut & view.mask for cut, view in zip(masks, views, strict=True)], agreement


def _by_leds(view: View) -> tuple[Mask, float, Tile]:
    greys = (grey(values.reshape(*view.mask.shape, -1)) for values in view.sources["olat"].frames())
    frames: ndarray = np.fromiter(greys, np.dtype((np.float32, view.mask.shape)))
    # Saturated pixels are as bright as any.
    frames[~np.isfinite(frames)] = np.nanmax(frames, initial=0)
    return *leds.segment(frames := frames[:, *_unignored(view)]), Tile(frames.mean(0))


def _by_sam(tracker: sam.Tracker, view: View, expected: Mask | None = None) -> tuple[Mask, float, Tile]:
    image = photograph(view)[*_unignored(view)]
    return *tracker.segment(to_bytes(image) * np.ones(3, np.uint8), expected), Tile(image)


def _unignored(view: View) -> tuple[Any, ...]:
    """An index that makes ignored pixels like their nearest neighbours."""
    if view.ignored is None:
        return ()
    return tuple(ndimage.distance_transform_edt(~view.mask, return_distances=False, return_indices=True))


def _drawn(tile: Tile, found: Mask, final: Mask) -> ndarray:
    """The outline in green. Repair added what is blue, and removed what is red."""
    picture = tile.picture
    before, after = (cv2.resize(each * np.float32(1), picture.shape[1::-1]) > 0.5 for each in (found, final))
    picture[after & ~before], picture[before & ~after] = (40, 100, 255), (255, 50, 40)
    picture[after & ~ndimage.binary_erosion(after)] = 0, 255, 0
    return picture
