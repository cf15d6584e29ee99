"""What a check has to say."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

CheckName = Literal["masks", "cameras", "pairing", "normals", "polarization", "lights", "truth"]
MOST_LISTED = 12
MISPAIRED = "images paired with the wrong cameras"


@dataclass(frozen=True)
class Finding:
    kind: str
    evidence: str
    fix: str
    views: tuple[int, ...] = ()
    """The indices of those concerned, unless all are."""
    is_fault: bool = True
    """Otherwise it is a warning, and training goes ahead."""

    def __str__(self) -> str:
        where = f" in view{'s' * (len(self.views) > 1)} {listed(self.views)}" if self.views else ""
        return f"{self.kind}{where}: {self.evidence}. {self.fix}."


@dataclass(frozen=True)
class Repair:
    """A usual mistake, and the change that undoes it."""

    kind: str
    mistake: str
    fix: str
    undo: Callable[[Any], Any] = field(compare=False)
    is_suggested: bool = False
    """By the input itself, so that a fit is no coincidence."""
    could_be_hollow: bool = False
    """The mistake makes a solid look like a dish, so a real dish looks like the mistake."""

    def finding(self, margin: str, views: tuple[int, ...] = ()) -> Finding:
        return Finding(self.kind, f"{self.mistake} ({margin} once that is undone)", self.fix, views)


def declare(section: str, key: str, value: object) -> str:
    return f"write '{section}: {{{key}: {value}}}' in capture.yaml"


def listed(items: Iterable[object]) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:MOST_LISTED]) + (f" and {len(texts) - MOST_LISTED} more" * (len(texts) > MOST_LISTED))


def unless_all(some: Collection[int], count: int) -> tuple[int, ...]:
    return tuple(sorted(some)) if len(some) < count else ()


def describe_order(owners: Mapping[int, int], indices: Sequence[int]) -> str:
    """`owners` gives, for the view that a file is filed under, the view that it belongs to."""
    place = {index: position for position, index in enumerate(indices)}
    steps = {(place[owner] - place[filed]) % len(indices) for filed, owner in owners.items()}
    moves = listed(f"{filed} to {owner}" for filed, owner in sorted(owners.items()))
    if all(owners.get(owner) == filed for filed, owner in owners.items()):
        return "swapped: " + listed(f"{filed} with {owner}" for filed, owner in sorted(owners.items()) if filed < owner)
    if len(steps) == 1:
        step = steps.pop()
        return f"shifted by {min(step, len(indices) - step)}, and belong as follows: {moves}"
    return f"shuffled, and belong as follows: {moves}"
