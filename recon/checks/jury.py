"""Finding the views that agree with each other, and trying the others against them one at a time."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from recon.checks.camera_repairs import Repair, repairs
from recon.checks.cones import Cones, Sight, groups
from recon.checks.limits import EXACT, GAIN, GROSS, NOTICEABLE, SOME_VIEWS, SURE_GAIN, Aim, as_good_as, likeliest
from recon.checks.outlines import evenly

JURORS, MOST_SUSPECTS = 8, 16


class Suspect(NamedTuple):
    sight: Sight
    own_miss: float
    """Of its rays. Those of a mask that only lacks a part all hit."""
    jury_miss: float
    """Of the jury's rays. They all hit a mask that only has a part too many."""
    misfit: float
    """Of the worst view."""


class Jury:
    def __init__(self, sights: Sequence[Sight]) -> None:
        self.core = [sight for group in groups(sights) for sight in _consensus(group)]
        self.jurors = evenly(self.core, JURORS)
        self.usual = float(Cones(self.jurors).misses.max())
        agreed = {sight.index_of_view for sight in self.core}
        self.suspects = []
        for sight in [sight for sight in sights if sight.index_of_view not in agreed][:MOST_SUSPECTS]:
            misses = Cones([*self.jurors, sight]).misses
            self.suspects.append(Suspect(sight, misses[-1], misses[:-1].mean(), misses.max()))

    @property
    def guilty(self) -> list[Suspect]:
        return [each for each in self.suspects if each.misfit > max(GAIN * self.usual, NOTICEABLE)]

    def swaps(self) -> dict[int, tuple[int, float, float]]:
        """For masks that fit each other's cameras: the owner of each, and the misfit before and after."""
        found, sights = {}, [each.sight for each in self.guilty]
        for sight, _, _, before in self.guilty if len(self.jurors) >= SOME_VIEWS else ():
            after, filed = min((self._misfit(sight._replace(outline=outline)), index) for index, _, outline in sights)
            if self._accepts(before, after):
                found[filed] = sight.index_of_view, before, after
        return found if found.keys() == {owner for owner, _, _ in found.values()} else {}

    def verdict(self, suspect: Suspect) -> tuple[Repair | Literal["lost", "doubted"], float]:
        """And the misfit that is left."""
        sight, own_miss, jury_miss, before = suspect
        if own_miss < GAIN * NOTICEABLE:
            return "doubted", before
        candidates = repairs(sight)
        repair, after = likeliest(candidates, [self._misfit(repair(sight)) for repair in candidates])
        is_apart = own_miss > 2 * GROSS or min(own_miss, jury_miss) > GROSS
        if is_apart or self._accepts(before, after):
            aim = Aim.of([*self.jurors, sight])
            is_plain = aim.far[-1] or repair.is_suggested or (len(self.jurors) >= SOME_VIEWS and not aim.is_slight)
            if is_plain and self._accepts(before, after):
                return repair, after
            if is_apart and aim.far[-1]:
                return "lost", before
        return "doubted", before

    def _misfit(self, sight: Sight) -> float:
        return float(Cones([*self.jurors, sight]).misses.max())

    def _accepts(self, before: float, after: float) -> bool:
        return after <= max(min(before / GAIN, as_good_as(self.usual)), before / SURE_GAIN)


def _consensus(group: Sequence[Sight]) -> Sequence[Sight]:
    """Drop the worst view while more than a third are left, and go back to where that stopped helping much."""
    steps = [Cones(group)]
    while steps[-1].misses.mean() > EXACT and len(kept := steps[-1].sights) > max(len(group) // 3, 2):
        culprit = steps[-1].culprit
        steps.append(Cones([*kept[:culprit], *kept[culprit + 1 :]]))
    enough = max(EXACT, GAIN * steps[-1].misses.mean())
    return next(step.sights for step in steps if step.misses.mean() <= enough)
