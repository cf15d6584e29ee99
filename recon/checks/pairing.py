"""Cue images that belong to another view than their mask: the other view's outline shows in them as an edge."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from recon.checks.cones import Sight
from recon.checks.findings import MISPAIRED, Finding, describe_order
from recon.checks.outlines import look_up
from recon.checks.samples import Probe
from recon.data.capture import View

# Views to either side, by number, whose outlines are tried.
NEIGHBOURS = 16
# Half the length of a step across an outline, in object radii and at least in pixels.
STEP, LEAST_STEP = 0.01, 1.0
# A step this many times those on both sides of it is an edge.
EDGE = 2.0
# Shares of an outline that lie on an edge: what texture gives, what suggests the outline, and what shows it.
CHANCE, FAINT, PLAIN = 0.2, 0.35, 0.55
LEAST_POINTS = 10
# A straight edge, such as the highlight on a cylinder, matches any straight outline. A circle's bend is 0.5.
LEAST_BEND = 0.06


class Owner(NamedTuple):
    index_of_view: int
    is_plain: bool


def owner(place: int, view: View, sights: Sequence[Sight], probe: Probe) -> Owner | None:
    """The other view whose outline shows in the cue of the one at `place` among `sights`, if any."""
    own = sights[place].outline
    nearby = sorted({(place + step) % len(sights) for step in range(-NEIGHBOURS, NEIGHBOURS + 1)} - {place})
    steps = max(STEP * own.radius, LEAST_STEP) * np.array([-3, -1, 1, 3])[:, None, None]
    scores = {}
    for other in (sights[i] for i in nearby if sights[i].outline.shape == own.shape):
        points = other.outline.points + steps * other.outline.outward
        within = look_up(view.mask, points)
        # An outline that lies wholly inside may just be the object's own, in a loose mask.
        if (inside := within.all(0)).sum() < LEAST_POINTS or within[1].mean() > 0.95:
            continue
        seen = probe(points[:, inside])
        before, across, after = np.abs(np.diff(np.nan_to_num(seen), axis=0)).reshape(3, inside.sum(), -1).sum(2)
        on_edge = across > EDGE * np.maximum(before, after)
        if (share := on_edge.mean()) > FAINT:
            outward = other.outline.outward[inside][on_edge]
            is_bent = np.linalg.eigvalsh(outward.T @ outward)[0] > LEAST_BEND * len(outward)
            # A map that ends at an outline shows it, however straight. Stacks are empty in highlights too.
            ends = seen.ndim == 3 and (np.isnan(seen[3, :, 0]) & ~np.isnan(seen[0, :, 0])).mean() > PLAIN
            is_plain = bool(ends or (share > PLAIN and is_bent))
            scores[Owner(other.index_of_view, is_plain)] = (share - CHANCE) * np.sqrt(inside.sum())
    return max(scores, key=scores.__getitem__, default=None)


def check_pairing(cue: str, owners: Mapping[int, Owner], read: int, indices: Sequence[int]) -> list[Finding]:
    """One view proves nothing: of the `read` views, two must hold each other's images, or a third of them others'."""
    claims = Counter(each.index_of_view for each in owners.values() if each.is_plain)
    misfiled = {filed: index for filed, (index, is_plain) in owners.items() if is_plain and claims[index] == 1}
    is_general = len(misfiled) >= max(read / 3, 3)
    if not is_general:
        pairs = [pair for pair in misfiled.items() if pair[1] in owners and owners[pair[1]].index_of_view == pair[0]]
        misfiled = dict(pairs) | {index: filed for filed, index in pairs}
    if not misfiled:
        return []
    order = describe_order(misfiled, indices)
    evidence = f"the '{cue}' images show the outlines of other views' masks: they are {order}"
    views = () if is_general else tuple(sorted(misfiled))
    return [Finding(MISPAIRED, evidence, f"Renumber the '{cue}' images, or else the masks", views)]
