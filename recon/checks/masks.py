"""Masks that are white on the background."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from recon.checks.cones import Sight, misfit
from recon.checks.findings import Finding, declare, unless_all
from recon.checks.outlines import outline_of
from recon.data.capture import View

# Shares of the frame's border. An object that covers the second in every view has no silhouette.
MUCH, ALL = 0.5, 0.95
# Smaller gaps in a full frame are flaws, not an object.
LEAST_OBJECT = 0.002
# In object radii. Loose, since the poses may be slightly off too.
CONSISTENT = 0.1


def check_masks(views: Sequence[View], sights: Sequence[Sight]) -> list[Finding]:
    """An object is seen more in the frame than on its border. A close-up may not be, but its gaps form no solid."""
    border = np.array([np.r_[view.mask[[0, -1]].ravel(), view.mask[:, [0, -1]].ravel()].mean() for view in views])
    inverses = {
        i: replace(view, mask=inverse)
        for i, view in enumerate(views)
        if border[i] > MUCH and border[i] > view.mask.mean() and (inverse := _background(view)).mean() > LEAST_OBJECT
    }
    if not inverses:
        return []
    if len(inverses) < len(views) or np.median(border) < ALL:
        mended = [
            sight._replace(outline=outline_of(inverses[i])) if i in inverses else sight
            for i, sight in enumerate(sights)
        ]
        if len(views) < 2 or misfit(mended) > CONSISTENT:
            return []
    evidence = f"they are white on {border[list(inverses)].mean():.0%} of the frame's border, and black on the object"
    indices = unless_all([views[i].index for i in inverses], len(views))
    fix = "A mask is white on the object: invert them" + f", or {declare('mask', 'invert', 'true')}" * (not indices)
    return [Finding("inverted masks", evidence, fix, indices)]


def _background(view: View) -> np.ndarray:
    return ~view.mask if view.ignored is None else ~(view.mask | view.ignored)
