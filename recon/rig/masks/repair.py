"""Finding and repairing masks that the other views contradict."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import cv2
import numpy as np
import torch
from scipy import ndimage

from recon.data.capture import View
from recon.data.hull import HULL_CELLS, Hull, visual_hull
from recon.data.mask_faults import enclosed
from recon.errors import ReconError
from recon.rig.masks.leds import Map, Mask, seeded

LEAST_VIEWS, MOST_SUSPECTS, LEAST_AGREEMENT = 4, 4, 0.8
# In cells of the hull, which loses thin parts and whatever a few other masks miss.
SURPLUS = 4


def repaired(views: Sequence[View], masks: Sequence[Mask], least: float) -> tuple[list[Mask], list[float]]:
    """The masks, of which some may be empty, and each one's IoU with the visual hull.

    A true hole that few views look through is not confirmed either, so gaps under the share `least` of a mask stay.
    """
    views = [replace(view, mask=mask) for view, mask in zip(views, masks, strict=True)]
    trusted, suspects = [view for view in views if view.mask.any()], []
    hull = visual_hull(trusted)
    # One mask that misses a part casts suspicion on sound ones. So set the worst aside, and then try each alone.
    while len(trusted) > max(LEAST_VIEWS, len(views) - MOST_SUSPECTS):
        pairs = zip(trusted, hull.distrusted, strict=True)
        shares = [(each & ~_excused(view)).sum() / view.mask.sum() for view, each in pairs]
        if max(shares) < 0.01:
            break
        suspects.append(trusted.pop(int(np.argmax(shares))))
        hull = visual_hull(trusted)
    distrusted = {v.index: each & _excused(v) for v, each in zip(trusted, hull.distrusted, strict=True)}
    distrusted |= {view.index: visual_hull([*trusted, view]).distrusted[-1] for view in suspects}

    filled, trimmed, agreement = [], [], []
    for view in views:
        inside = (gap := _gap(hull, view)) < 0
        labels = ndimage.label(distrusted.get(view.index, True) & inside & ~view.mask)[0]
        filled.append(view.mask | (labels > 0) & (np.bincount(labels.ravel()) > least * view.mask.sum())[labels])
        trimmed.append(filled[-1] & ~seeded(view.mask & ~inside, gap > SURPLUS))
        agreement.append(float((inside & filled[-1]).sum() / max((inside | filled[-1]).sum(), 1)))
    if np.median(agreement) < LEAST_AGREEMENT:
        raise ReconError(f"the masks share little volume: their median IoU with it is {np.median(agreement):.2f}")
    # If many views have a surplus, it is the hull that lacks something.
    surplus = sum(not np.array_equal(*pair) for pair in zip(filled, trimmed, strict=True))
    return trimmed if surplus <= len(views) / 3 else filled, agreement


def _excused(view: View) -> Mask:
    """Pixels that may be distrusted in a view that misses no part: holes, and what is ignored."""
    return (enclosed(view.mask) > 0) | (view.ignored if view.ignored is not None else False)


def _gap(hull: Hull, view: View) -> Map:
    """How far each pixel's ray passes from the hull, in its cells. Negative for a hit."""
    box, (height, width) = hull.bounds, view.mask.shape
    camera, cell = view.camera.in_frame(np.array(box.centre), box.scale), 2 / HULL_CELLS
    step = max(cell / box.footprint * 0.7, 1)
    rows, columns = (((np.arange(n := int(side / step) + 1) + 0.5) * side / n - 0.5) for side in (height, width))
    directions = camera.directions(*(each.ravel() for each in np.meshgrid(columns, rows)))
    nearest, reach = camera.centre - (directions @ camera.centre)[:, None] * directions, np.linalg.norm(box.extents)
    near, gap = np.linalg.norm(nearest, axis=1) < reach, np.full(len(nearest), HULL_CELLS, np.float32)
    middles, ways = (torch.from_numpy(each[near]).float() for each in (nearest, directions))
    along = (hull.distance(middles + depth * ways) for depth in np.arange(-reach, reach, cell).tolist())
    gap[near] = reduce(torch.minimum, along).numpy() / cell
    return cv2.resize(gap.reshape(len(rows), -1), (width, height))
