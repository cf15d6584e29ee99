"""Where the checks of cameras draw their lines, and the measure that tells slightly wrong poses from faults."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.checks.camera_repairs import Repair
from recon.checks.cones import Cones, Sight, groups, misfit

# Misfits, in object radii beyond a pixel's slack: none to speak of, worth a warning, and past any flaw in a mask.
EXACT, NOTICEABLE, GROSS = 0.0004, 0.004, 0.25
# What a repair must divide the misfit by, and what puts it beyond doubt.
GAIN, SURE_GAIN = 4, 25
# A pose is far off beyond both: a turn in degrees, and what that moves the object by, in its radii.
SLIGHT_TURN, SLIGHT_SHIFT = 3.0, 0.4
# With fewer views than these, some repair may fit by chance: as well as small turns do, or even a faulty mask.
MANY_VIEWS, SOME_VIEWS = 8, 4


@dataclass(frozen=True)
class Aim:
    """The misfit before and after turning each camera toward the object."""

    before: float
    after: float
    turns: Float[ndarray, "views"]
    """In degrees."""
    far: Bool[ndarray, "views"]

    @classmethod
    def of(cls, sights: Sequence[Sight]) -> "Aim":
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


def as_good_as(misfit: float) -> float:
    """The largest misfit that is not clearly worse."""
    return 3 * misfit + NOTICEABLE


def likeliest(candidates: Sequence[Repair], misfits: Sequence[float]) -> tuple[Repair, float]:
    """The first of the best, which tie on a symmetric object."""
    enough = 1.25 * min(misfits) + NOTICEABLE / 2
    return next(pair for pair in zip(candidates, misfits, strict=True) if pair[1] <= enough)
