"""The verdict on cameras and masks.

A mistake is named only if the capture as given misfits, undoing the mistake all but removes the misfit, and a small
error in each pose is not as good an explanation.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.checks.camera_repairs import orders, repairs
from recon.checks.cones import Cones, Sight, groups, misfit
from recon.checks.findings import MISPAIRED, Finding, Repair, declare, describe_order, unless_all
from recon.checks.outlines import evenly, outline_of
from recon.data.capture import View

# Misfits, in object radii beyond a pixel's slack: none to speak of, worth a warning, and past any flaw in a mask.
EXACT, NOTICEABLE, GROSS = 0.0004, 0.004, 0.25
# What a repair must divide the misfit by, and what puts it beyond doubt.
GAIN, SURE_GAIN = 4, 25
# A pose is far off beyond both: a turn in degrees, and what that moves the object by, in its radii.
SLIGHT_TURN, SLIGHT_SHIFT = 3.0, 0.4
# With fewer views than these, some repair may fit by chance: as well as small turns do, or even a faulty mask.
MANY_VIEWS, SOME_VIEWS = 8, 4
JURORS, MOST_SUSPECTS = 8, 16
# Shares of the frame's border. An object that covers the second in every view has no silhouette.
MUCH, ALL = 0.5, 0.95
# Smaller gaps in a full frame are flaws, not an object.
LEAST_OBJECT = 0.002
# In object radii. Loose, since the poses may be slightly off too.
CONSISTENT = 0.1

LEAVE_OUT = "Correct the mask or the camera, or leave the view out with data.holdout"
LOST = Finding("cameras and masks disagree", "the mask is far from where the other views put the object", LEAVE_OUT)
DOUBTED = Finding("doubt", "the mask and the other views disagree in part", LEAVE_OUT, is_fault=False)


def check_masks(views: Sequence[View], sights: Sequence[Sight]) -> list[Finding]:
    """An object is seen more in the frame than on its border. A close-up may not be, but its gaps form no solid."""
    border = np.array([np.r_[view.mask[[0, -1]].ravel(), view.mask[:, [0, -1]].ravel()].mean() for view in views])
    mended, inverted = list(sights), []
    for i in np.flatnonzero(border > MUCH).tolist():
        view = views[i]
        inverse = ~view.mask if view.ignored is None else ~(view.mask | view.ignored)
        if border[i] > view.mask.mean() and inverse.mean() > LEAST_OBJECT:
            mended[i] = sights[i]._replace(outline=outline_of(replace(view, mask=inverse)))
            inverted.append(i)
    is_plain = len(inverted) == len(views) and np.median(border) >= ALL
    if not inverted or not (is_plain or (len(views) > 1 and misfit(mended) <= CONSISTENT)):
        return []
    evidence = f"they are white on {border[inverted].mean():.0%} of the frame's border, and black on the object"
    indices = unless_all([views[i].index for i in inverted], len(views))
    fix = "A mask is white on the object: invert them" + f", or {declare('mask', 'invert', 'true')}" * (not indices)
    return [Finding("inverted masks", evidence, fix, indices)]


def check_cameras(sights: Sequence[Sight]) -> list[Finding]:
    if misfit(sights) <= EXACT:
        return []
    aim, jury = Aim.of(sights), Jury(sights)
    # A repair could turn a part that a mask lacks to where no other view misses it.
    only_lack_parts = jury.suspects and max(misses[-1] for _, misses in jury.suspects) < aim.before / GAIN
    if (aim.is_hopeless or not only_lack_parts) and (finding := _in_all_views(sights, aim)):
        return [finding]
    if not only_lack_parts and (finding := jury.swaps(sights)):
        return [finding]
    findings = list(jury.findings())
    if any(finding.kind not in (DOUBTED.kind, LOST.kind) for finding in findings):
        return findings
    if aim.is_slight or not findings or (aim.is_hopeless and len(jury.core) <= len(sights) / 2):
        return _unnamed(sights, aim)
    return findings + _unnamed(jury.core, Aim.of(jury.core))


class Aim(NamedTuple):
    """The misfit before and after turning each camera toward the object."""

    before: float
    after: float
    turns: Float[ndarray, "views"]
    """In degrees."""
    far: Bool[ndarray, "views"]

    @classmethod
    def of(cls, sights: Sequence[Sight]) -> Aim:
        cones = [Cones(group) for group in groups(sights)]
        moved, shifts = zip(*(each.aimed() for each in cones), strict=True)
        turns = np.degrees(np.arctan(np.concatenate(shifts) / np.concatenate([each.distances for each in cones])))
        misses, behind = np.concatenate([(each.misses, each.behind) for each in cones], axis=1)
        # Faulty masks draw the cameras far back, where their cones are wider, but do not miss by so much.
        far = (turns > SLIGHT_TURN) & (np.concatenate(shifts) > SLIGHT_SHIFT) & (misses > GROSS)
        return cls(float(misses.mean()), float(np.mean([misfit(each) for each in moved])), turns, far | (behind > 0))

    @property
    def is_hopeless(self) -> bool:
        return self.after > GROSS or self.far.mean() >= 0.5

    @property
    def is_slight(self) -> bool:
        return not self.far.any() and self.after <= max(self.before / GAIN, EXACT)


def _in_all_views(sights: Sequence[Sight], aim: Aim) -> Finding | None:
    def convinces(after: float, is_no_chance: bool = False) -> bool:
        if aim.is_hopeless or is_no_chance:
            gain = GAIN
        elif len(sights) >= MANY_VIEWS:
            gain = 2 * GAIN if aim.is_slight else GAIN
        elif len(sights) >= SOME_VIEWS and not aim.is_slight:
            gain = SURE_GAIN
        else:
            return False
        return after <= min(aim.before / gain, _as_good_as(aim.after))

    def reordered(order: Sequence[int]) -> list[Sight]:
        return [sight._replace(outline=sights[k].outline) for sight, k in zip(sights, order, strict=True)]

    repair, after = _likeliest({each: misfit(_repaired(sights, each)) for each in repairs(sights[0])})
    in_order, order = min((misfit(reordered(order)), order) for order in orders(sights))
    # One step of a turntable leaves little trace. Any other order was picked from many, and must do better.
    is_shift = len({(k - i) % len(order) for i, k in enumerate(order)}) == 1
    stands_out = is_shift or aim.before > max(2 * GAIN * in_order, NOTICEABLE)
    if stands_out and convinces(in_order) and after > 2 * in_order + EXACT:
        owners = {sights[k].index_of_view: sights[i].index_of_view for i, k in enumerate(order) if i != k}
        return _mispaired(owners, sights, aim.before, in_order)
    # Unlike a roll, an inverse moves the cameras elsewhere, where they do not fit by chance however few they are.
    is_moved = repair.kind == "inverted poses" and aim.before > SURE_GAIN * max(after, NOTICEABLE)
    if aim.before > NOTICEABLE and convinces(after, repair.is_suggested or is_moved):
        return repair.finding(_gain(aim.before, after))
    # The poses may be slightly off as well.
    if aim.is_hopeless and (repaired := Aim.of(_repaired(sights, repair))).is_slight:
        return repair.finding(_gain(aim.before, repaired.after))
    return None


class Jury:
    """Finds the views that agree with each other, and tries the others against them one at a time."""

    def __init__(self, sights: Sequence[Sight]) -> None:
        self.core = [sight for group in groups(sights) for sight in _consensus(group)]
        self.jurors = evenly(self.core, JURORS)
        self.usual = float(Cones(self.jurors).misses.max())
        agreed = {sight.index_of_view for sight in self.core}
        others = [sight for sight in sights if sight.index_of_view not in agreed][:MOST_SUSPECTS]
        self.suspects = [(sight, Cones([*self.jurors, sight]).misses) for sight in others]
        """Each with the misses of the jurors' rays, and last of its own."""
        self.guilty = [each for each in self.suspects if each[1].max() > max(GAIN * self.usual, NOTICEABLE)]

    def swaps(self, sights: Sequence[Sight]) -> Finding | None:
        """Of masks that fit each other's cameras."""
        owners, gains, masks = {}, [], [(sight.index_of_view, sight.outline) for sight, _ in self.guilty]
        for sight, misses in self.guilty if len(self.jurors) >= SOME_VIEWS else ():
            after, filed = min((self._misfit([sight._replace(outline=outline)]), index) for index, outline in masks)
            if self._accepts(misses.max(), after):
                owners[filed] = sight.index_of_view
                gains.append((misses.max(), after))
        is_closed = owners and owners.keys() == set(owners.values())
        return _mispaired(owners, sights, *np.mean(gains, axis=0)) if is_closed else None

    def findings(self) -> Iterator[Finding]:
        """One for all the views that get the same verdict."""
        alike: dict[Repair | Finding, dict[int, tuple[float, float]]] = defaultdict(dict)
        for sight, misses in self.guilty:
            verdict, after = self._verdict(sight, misses)
            alike[verdict][sight.index_of_view] = misses.max(), after
        for verdict, gains in alike.items():
            margin = _gain(*np.mean(list(gains.values()), axis=0))
            yield replace(
                verdict.finding(margin) if isinstance(verdict, Repair) else verdict, views=tuple(sorted(gains))
            )

    def _verdict(self, sight: Sight, misses: Float[ndarray, "views"]) -> tuple[Repair | Finding, float]:
        """And the misfit that is left."""
        # A mask that only lacks a part has no miss of its own, and one with a part too many causes none in the jury.
        own_miss, jury_miss, before = misses[-1], misses[:-1].mean(), misses.max()
        if own_miss < GAIN * NOTICEABLE:
            return DOUBTED, before
        repair, after = _likeliest({each: self._misfit(_repaired([sight], each)) for each in repairs(sight)})
        is_apart = own_miss > 2 * GROSS or min(own_miss, jury_miss) > GROSS
        if is_apart or self._accepts(before, after):
            aim = Aim.of([*self.jurors, sight])
            is_plain = aim.far[-1] or repair.is_suggested or (len(self.jurors) >= SOME_VIEWS and not aim.is_slight)
            if is_plain and self._accepts(before, after):
                return repair, after
            if is_apart and aim.far[-1]:
                return LOST, before
        return DOUBTED, before

    def _misfit(self, sights: Sequence[Sight]) -> float:
        return float(Cones([*self.jurors, *sights]).misses.max())

    def _accepts(self, before: float, after: float) -> bool:
        return after <= max(min(before / GAIN, _as_good_as(self.usual)), before / SURE_GAIN)


def _consensus(group: Sequence[Sight]) -> Sequence[Sight]:
    """Drop the worst view while more than a third are left, and go back to where that stopped helping much."""
    steps = [Cones(group)]
    while steps[-1].misses.mean() > EXACT and len(kept := steps[-1].sights) > max(len(group) // 3, 2):
        culprit = steps[-1].culprit
        steps.append(Cones([*kept[:culprit], *kept[culprit + 1 :]]))
    enough = max(EXACT, GAIN * steps[-1].misses.mean())
    return next(step.sights for step in steps if step.misses.mean() <= enough)


def _repaired(sights: Sequence[Sight], repair: Repair) -> list[Sight]:
    return [sight._replace(camera=repair.undo(sight.camera)) for sight in sights]


def _as_good_as(misfit: float) -> float:
    """The largest misfit that is not clearly worse."""
    return 3 * misfit + NOTICEABLE


def _likeliest(misfits: dict[Repair, float]) -> tuple[Repair, float]:
    """The first of the best, which tie on a symmetric object."""
    enough = 1.25 * min(misfits.values()) + NOTICEABLE / 2
    return next((repair, left) for repair, left in misfits.items() if left <= enough)


def _mispaired(owners: dict[int, int], sights: Sequence[Sight], before: float, after: float) -> Finding:
    order = describe_order(owners, [sight.index_of_view for sight in sights])
    evidence = f"the masks are {order} ({_gain(before, after)} once that is undone)"
    fix = "Renumber the masks and the images that go with them, or the cameras"
    return Finding(MISPAIRED, evidence, fix, unless_all(owners, len(sights)))


def _gain(before: float, after: float) -> str:
    return f"silhouettes miss each other by {before:.2%} of the object's radius, and by {after:.2%}"


def _unnamed(sights: Sequence[Sight], aim: Aim) -> list[Finding]:
    if aim.before <= NOTICEABLE:
        return []
    pixels = aim.before * np.median([sight.outline.radius for sight in sights])
    evidence = f"silhouettes miss each other by {aim.before:.1%} of the object's radius ({pixels:.1f} pixels)"
    if aim.is_hopeless:
        fix = "Each camera must map the world to the image with its number, in OpenCV's axes, at that image's size"
        return [Finding(LOST.kind, f"{evidence}, and no usual mistake explains it", fix)]
    if aim.after <= aim.before / 2:
        evidence += f", much of which turning the cameras by up to {aim.turns.max():.2g} degrees removes"
        fix = "Training can go ahead; components.poses.learn=true or calibrating again would give a finer mesh"
        return [Finding("poses slightly off", evidence, fix, is_fault=False)]
    return [Finding("doubt", evidence, "Look for faulty masks in the picture that recon check draws", is_fault=False)]
