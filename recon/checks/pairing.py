"""Cue images that belong to another view than their mask: the other view's outline shows in them as an edge."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy import ndarray

from recon.checks.cones import Sight
from recon.checks.findings import Finding, unless_all
from recon.checks.order import describe
from recon.checks.outlines import look_up
from recon.checks.samples import Rows
from recon.data.capture import View

# Views to either side, by number, whose outlines are tried.
NEIGHBOURS = 16
# Half the length of a step across an outline, in object radii and at least in pixels.
STEP, LEAST_STEP = 0.01, 1.0
# A step this many times those on both sides of it is an edge. Texture gives one at about a tenth of an outline.
EDGE, MOST_OF_OUTLINE, LEAST_POINTS = 2.0, 0.55, 10


def owner(place: int, view: View, sights: Sequence[Sight], rows: Rows, values: ndarray) -> int | None:
    """The other view whose outline shows in the `values` of the one at `place` among `sights`, if any."""
    own = sights[place].outline
    nearby = sorted({(place + step) % len(sights) for step in range(-NEIGHBOURS, NEIGHBOURS + 1)} - {place})
    steps = max(STEP * own.radius, LEAST_STEP) * np.array([-3, -1, 1, 3])[:, None, None]
    scores = {}
    for other in (sights[i] for i in nearby if sights[i].outline.shape == own.shape):
        probes = other.outline.points + steps * other.outline.outward
        within = look_up(view.mask, probes)
        # An outline that lies wholly inside may just be the object's own, in a loose mask.
        if (inside := within.all(0)).sum() < LEAST_POINTS or within[1].mean() > 0.95:
            continue
        seen = np.nan_to_num(values[rows.at(probes[:, inside])]).reshape(4, inside.sum(), -1)
        before, across, after = np.abs(np.diff(seen, axis=0)).sum(2)
        share = (across > EDGE * np.maximum(before, after)).mean()
        scores[other.index_of_view] = (share - MOST_OF_OUTLINE) * np.sqrt(inside.sum())
    best = max(scores, key=scores.__getitem__, default=None)
    return best if best is not None and scores[best] > 0 else None


def check_pairing(cue: str, owners: Mapping[int, int | None], indices: Sequence[int]) -> list[Finding]:
    """One view alone proves nothing: if its image is another's, then that view's is misplaced too."""
    found = {filed: each for filed, each in owners.items() if each is not None}
    closed = {filed: each for filed, each in found.items() if found.get(each) == filed}
    if len(found) >= max(len(owners) / 4, 3):
        closed = found
    if not closed:
        return []
    return [
        Finding(
            "images paired with the wrong cameras",
            f"the '{cue}' images show the outlines of other views' masks: they are {describe(closed, indices)}",
            f"Renumber the '{cue}' images, or else the masks",
            unless_all(list(closed), 0.75 * len(owners)),
        )
    ]
