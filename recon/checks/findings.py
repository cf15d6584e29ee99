"""What a check has to say."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

CheckName = Literal["masks", "cameras", "pairing", "normals", "polarization", "lights", "truth"]
Kind = Literal[
    "inverted poses",
    "flipped camera axes",
    "intrinsics for another image size",
    "images paired with the wrong cameras",
    "inverted masks",
    "flipped or swapped normal channels",
    "normals in the wrong frame",
    "mirrored polarization angles",
    "turned polarization angles",
    "lights in the wrong frame",
    "lights in the wrong unit",
    "lights with the wrong direction",
    "cameras and masks disagree",
    "poses slightly off",
    "doubt",
]
MOST_LISTED = 12


@dataclass(frozen=True)
class Finding:
    kind: Kind
    evidence: str
    fix: str
    views: tuple[int, ...] = ()
    """The indices of those concerned, unless all are."""
    is_fault: bool = True
    """Otherwise it is a warning, and training goes ahead."""

    def __str__(self) -> str:
        where = f" in view{'s' * (len(self.views) > 1)} {listed(self.views)}" if self.views else ""
        return f"{self.kind}{where}: {self.evidence}. {self.fix}."


def declare(section: str, key: str, value: object) -> str:
    return f"write '{section}: {{{key}: {value}}}' in capture.yaml"


def listed(items: Iterable[object]) -> str:
    texts = [str(item) for item in items]
    return ", ".join(texts[:MOST_LISTED]) + (f" and {len(texts) - MOST_LISTED} more" * (len(texts) > MOST_LISTED))


def unless_all(some: Sequence[int], count: int) -> tuple[int, ...]:
    return tuple(sorted(some)) if len(some) < count else ()
