"""The verdict on cameras and masks.

A mistake is named only if the capture as given misfits, undoing the mistake all but removes the misfit, and a small
error in each pose is not as good an explanation.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from recon.checks.camera_repairs import Repair, repairs
from recon.checks.cones import Cones, Sight, groups, misfit
from recon.checks.findings import Finding, unless_all
from recon.checks.order import describe, orders
from recon.checks.outlines import evenly

# Misfits, in object radii beyond a pixel's slack: none to speak of, worth a warning, and past any flaw in a mask.
EXACT, NOTICEABLE, GROSS = 0.0004, 0.004, 0.25
# A repair must divide the misfit by this, and by twice this if slightly wrong poses explain it too.
GAIN = 4
# A pose is far off beyond both: a turn in degrees, and what that moves the object by, in its radii.
SLIGHT_TURN, SLIGHT_SHIFT = 3.0, 0.4
# With fewer views than these, some repair may fit by chance: as well as small turns do, or even a faulty mask.
MANY_VIEWS, SOME_VIEWS = 8, 4
WITNESSES, MOST_SUSPECTS = 8, 16


@dataclass(frozen=True)
class Aim:
    """What is gained by turning each camera toward the object."""

    before: float
    after: float
    turns: ndarray
    """In degrees."""
    far: ndarray

    @classmethod
    def of(cls, sights: Sequence[Sight]) -> "Aim":
        cones = [Cones(group) for group in groups(sights)]
        moved, shifts = zip(*(each.aimed() for each in cones), strict=True)
        turns = np.degrees(np.arctan(np.concatenate(shifts) / np.concatenate([each.distances for each in cones])))
        far = (turns > SLIGHT_TURN) & (np.concatenate(shifts) > SLIGHT_SHIFT)
        before, after = np.mean([each.misses.mean() for each in cones]), np.mean([misfit(each) for each in moved])
        return cls(float(before), float(after), turns, far | np.concatenate([each.behind for each in cones]))

    @property
    def is_hopeless(self) -> bool:
        return self.after > GROSS or self.far.mean() >= 0.5

    @property
    def is_slight(self) -> bool:
        return not self.far.any() and self.after <= max(self.before / GAIN, EXACT)


def check_cameras(sights: Sequence[Sight]) -> list[Finding]:
    if len(sights) < 2 or misfit(sights) <= EXACT:
        return []
    aim = Aim.of(sights)
    if finding := _in_all_views(sights, aim):
        return [finding]
    core, suspects = _consensus(sights)
    findings = _in_some_views(core, suspects, sights)
    if any(finding.is_fault for finding in findings):
        return findings
    if aim.is_slight or not findings:
        return _unnamed(sights, aim)
    return findings + _unnamed(core, Aim.of(core))


def _in_all_views(sights: Sequence[Sight], aim: Aim) -> Finding | None:
    def convinces(after: float, is_suggested: bool = False) -> bool:
        if aim.is_hopeless or is_suggested:
            return after <= min(aim.before / GAIN, 3 * aim.after + NOTICEABLE)
        if len(sights) < (MANY_VIEWS if aim.is_slight else SOME_VIEWS):
            return False
        return after <= min(aim.before / (GAIN * (1 + aim.is_slight)), 3 * aim.after + NOTICEABLE / 2)

    candidates = repairs(sights[0])
    repair, after = _best(candidates, [misfit([repair(sight) for sight in sights]) for repair in candidates])
    order, reordered = min(
        ((order, misfit(_reordered(sights, order))) for order in orders(sights)), key=lambda pair: pair[1]
    )
    if convinces(reordered) and not _ties(after, reordered):
        owners = {sights[k].index_of_view: sights[i].index_of_view for i, k in enumerate(order) if i != k}
        return _mispaired(owners, sights, aim.before, reordered)
    # The poses may be slightly off as well.
    if not convinces(after, repair.kind == "intrinsics for another image size"):
        if not aim.is_hopeless or not (repaired := Aim.of([repair(sight) for sight in sights])).is_slight:
            return None
        after = repaired.after
    return _named(repair, aim.before, after)


def _named(repair: Repair, before: float, after: float, views: tuple[int, ...] = ()) -> Finding:
    return Finding(repair.kind, f"{repair.mistake} ({_gain(before, after)})", repair.fix, views)


def _mispaired(owners: dict[int, int], sights: Sequence[Sight], before: float, after: float) -> Finding:
    indices = [sight.index_of_view for sight in sights]
    return Finding(
        "images paired with the wrong cameras",
        f"the masks are {describe(owners, indices)} ({_gain(before, after)})",
        "Renumber the masks and the images that go with them, or the cameras",
        unless_all(list(owners), len(indices)),
    )


def _gain(before: float, after: float) -> str:
    return f"silhouettes miss each other by {before:.2%} of the object's radius, and by {after:.2%} once that is undone"


def _ties(score: float, best: float) -> bool:
    return score <= 1.25 * best + EXACT / 4


def _best(candidates: Sequence[Repair], scores: Sequence[float]) -> tuple[Repair, float]:
    """The likeliest of those that tie, as on a symmetric object."""
    return next(pair for pair in zip(candidates, scores, strict=True) if _ties(pair[1], min(scores)))


def _reordered(sights: Sequence[Sight], order: Sequence[int]) -> list[Sight]:
    return [sight._replace(outline=sights[k].outline) for sight, k in zip(sights, order, strict=True)]


def _consensus(sights: Sequence[Sight]) -> tuple[list[Sight], list[Sight]]:
    """Views that agree with each other, and the rest, from dropping the worst one at a time."""
    core: list[Sight] = []
    suspects: list[Sight] = []
    for group in groups(sights):
        steps = [Cones(group)]
        while steps[-1].misses.mean() > EXACT and len(kept := steps[-1].sights) > max(len(group) // 3, 2):
            steps.append(Cones([sight for i, sight in enumerate(kept) if i != steps[-1].culprit]))
        enough = max(EXACT, GAIN * steps[-1].misses.mean())
        agreed = next(step.sights for step in steps if step.misses.mean() <= enough)
        core += agreed
        suspects += [sight for sight in group if all(sight is not other for other in agreed)]
    return core, suspects


def _in_some_views(core: list[Sight], suspects: list[Sight], sights: Sequence[Sight]) -> list[Finding]:
    witnesses = evenly(core, WITNESSES)

    def worst(sight: Sight) -> float:
        return float(Cones([*witnesses, sight]).misses.max())

    usual = float(Cones(witnesses).misses.max())
    wrong = {sight.index_of_view: (sight, worst(sight)) for sight in suspects[:MOST_SUSPECTS]}
    wrong = {index: pair for index, pair in wrong.items() if pair[1] > max(GAIN * usual, NOTICEABLE)}
    repaired: dict[tuple[str, str], list[tuple[Repair, int, float, float]]] = defaultdict(list)
    owners, swapped, lost, doubted = {}, [], [], []
    for index, (sight, before) in wrong.items():
        bound = min(before / GAIN, 3 * usual + NOTICEABLE)
        masks = {other: worst(sight._replace(outline=pair[0].outline)) for other, pair in wrong.items()}
        if masks[filed := min(masks, key=masks.__getitem__)] <= bound and len(core) >= SOME_VIEWS:
            owners[filed] = index
            swapped.append((before, masks[filed]))
        cones = Cones([*witnesses, sight])
        # The rays of a mask that only lacks a part all hit.
        miss = cones.misses[-1]
        is_far = cones.behind[-1] or miss >= min(max(SLIGHT_SHIFT, np.radians(SLIGHT_TURN) * cones.distances[-1]), 1)
        candidates = repairs(sight)
        repair, after = _best(candidates, [worst(repair(sight)) for repair in candidates])
        is_suggested = repair.kind == "intrinsics for another image size"
        aim = Aim.of([*witnesses, sight]) if after <= bound or is_far else None
        if aim and after <= bound and (is_suggested or aim.far[-1] or not (aim.is_slight or len(core) < SOME_VIEWS)):
            repaired[repair.mistake, repair.fix].append((repair, index, before, after))
        else:
            (lost if aim and is_far and (aim.far[-1] or aim.after > GROSS / len(core)) else doubted).append(index)

    if owners and owners.keys() == set(owners.values()):
        return [_mispaired(owners, sights, *np.mean(swapped, axis=0))]
    findings = []
    for group in repaired.values():
        (repair, *_), views, befores, afters = zip(*group, strict=True)
        findings.append(_named(repair, float(np.mean(befores)), float(np.mean(afters)), tuple(sorted(views))))
    leave_out = "Correct the mask or the camera, or leave the view out with data.holdout"
    if lost:
        evidence = "the mask is far from where the other views put the object"
        findings.append(Finding("cameras and masks disagree", evidence, leave_out, tuple(sorted(lost))))
    if doubted:
        evidence = "the mask and the other views disagree in part"
        findings.append(Finding("doubt", evidence, leave_out, tuple(sorted(doubted)), is_fault=False))
    return findings


def _unnamed(sights: Sequence[Sight], aim: Aim) -> list[Finding]:
    if aim.before <= NOTICEABLE:
        return []
    pixels = aim.before * np.median([sight.outline.radius for sight in sights])
    evidence = f"silhouettes miss each other by {aim.before:.1%} of the object's radius ({pixels:.1f} pixels)"
    if aim.is_hopeless:
        fix = "Each camera must map the world to the image with its number, in OpenCV's axes, at that image's size"
        return [Finding("cameras and masks disagree", f"{evidence}, and no usual mistake explains it", fix)]
    if aim.after <= aim.before / 2:
        evidence += f", much of which turning the cameras by up to {aim.turns.max():.2g} degrees removes"
        fix = "Training can go ahead; calibrating again would give a finer mesh"
        return [Finding("poses slightly off", evidence, fix, is_fault=False)]
    return [Finding("doubt", evidence, "Look for faulty masks in the picture that recon check draws", is_fault=False)]
