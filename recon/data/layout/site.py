"""Pairing a folder's files with views, by name."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool
from numpy import ndarray

from recon.data.calibrations.shot import Calibration
from recon.data.camera import Camera
from recon.data.capture import Files, Source
from recon.data.images import check_size, read_image, under
from recon.data.paths import Match, Patterns, contents, entry, find, key, listed
from recon.data.text import parsing
from recon.errors import ReconError

MAX_VIEWS = 4096
# Parts of a path that can tell views apart, as in left/001 and right/001.
MAX_DEPTH = 3

Found = dict[int, list[Match]]
"""The files of each view, by its index."""


@dataclass(frozen=True)
class Stencil:
    """What is needed to read one view's cues."""

    index: int
    camera: Camera
    mask: Bool[ndarray, "height width"]
    mask_path: Path
    ignored: Bool[ndarray, "height width"] | None
    strict: bool
    """Whether the values must look like those of an object."""

    def whole(self) -> Stencil:
        return replace(self, mask=np.ones_like(self.mask), strict=False)

    def read(self, path: Path) -> ndarray:
        return under(self.mask, check_size(read_image(path), path, self.mask, self.mask_path))


Read = Callable[[Stencil], ndarray]


class Cue(NamedTuple):
    """How to read one cue, in any view. The fields are as in `View` and `Source`."""

    read: Read
    files: Callable[[Stencil], Files] = lambda _: Files((), are_native=False)
    frames: Callable[[Stencil], Iterable[ndarray]] | None = None

    def source(self, stencil: Stencil) -> Source:
        frames = self.frames or (lambda each: [self.read(each.whole())])
        return Source(partial(self.files, stencil), stencil.mask.shape, partial(frames, stencil))


class Site:
    """A view's index is its name if all names are numbers, and otherwise its place among the names in order."""

    def __init__(self, folder: Path, calibration: Calibration) -> None:
        self.folder, self.calibration = folder, calibration
        shots = sorted(calibration.shots, key=lambda shot: re.sub(r"\d+", lambda n: n[0].zfill(20), key(shot.name)))
        parts = [key(shot.name).split("/")[-MAX_DEPTH:] for shot in shots]
        tails = [["/".join(each[i:]) for i in range(len(each))] for each in parts]
        uses = Counter(tail for each in tails for tail in each)
        if twins := [shot.name for shot, each in zip(shots, tails, strict=True) if uses[each[0]] > 1]:
            raise ReconError(f"{calibration.path} has several cameras named like {twins[0]}. Give each its own name")
        by_number = all(_is_index(each[-1]) and uses[each[-1]] == 1 for each in tails)
        indices = [int(each[-1]) if by_number else place for place, each in enumerate(tails)]
        self.shots = dict(sorted(zip(indices, shots, strict=True)))
        self.indices = {tail: i for i, each in zip(indices, tails, strict=True) for tail in each if uses[tail] == 1}
        self.depth = max(map(len, parts), default=1)

    def index(self, name: str) -> int | None:
        name = key(name)
        return int(name) if self.calibration.entry and _is_index(name) else self.indices.get(name)

    def find(self, patterns: Patterns, images: bool = True) -> Found:
        """A pattern without `{view}` gives the same files to every view."""
        for pattern in listed(patterns):
            found: Found = {}
            for depth in range(1, self.depth + 1 if re.search(r"(^|[/\\])\{view\}", pattern) else 2):
                for match in find(self.folder, pattern, images, depth):
                    for index in [self.index(match.fields["view"])] if "view" in match.fields else self.shots:
                        if index is not None:
                            found.setdefault(index, []).append(match)
            if len(found) > MAX_VIEWS:
                raise ReconError(f"{self.folder / pattern} has {len(found)} views, and the limit is {MAX_VIEWS}")
            if found:
                return dict(sorted(found.items()))
        return {}

    def strays(self, patterns: Patterns) -> list[Path]:
        """Files in folders of their own that fit a pattern, but no view."""
        matches = (match for each in listed(patterns) if "/" in each for match in find(self.folder, each))
        return [match.path for match in matches if "view" in match.fields and self.index(match.fields["view"]) is None]

    def unpaired(self, stray: Path) -> str:
        return f"{stray} is named after no camera in {self.calibration.path}. Rename or remove it"

    def named(self, kind: str) -> Found:
        """The files that the camera file itself names."""
        source, listing = self.calibration.path, cache(contents)
        with parsing(source, "a camera file with valid paths"):
            names = {index: shot.files[kind] for index, shot in self.shots.items() if shot.files.get(kind)}
            paths = {index: entry(source.parent, name, listing) for index, name in names.items()}
        return {index: [Match(path)] for index, path in paths.items() if os.access(path, os.F_OK)}

    def expected(self, found: Found, index: int) -> Path | str:
        """Where a view's file would be, to judge by the others."""
        example, shot = next(iter(found.values()))[0], self.shots.get(index)
        if "{view}" not in example.pattern:
            return f"the file like {example.path} for view {shot.name if shot else index}"
        if shot and not _is_index(key(shot.name)):
            return example.sibling(view=Path(shot.name.replace("\\", "/")).stem)
        return example.sibling(view=re.sub(r"\d+", lambda n: str(index).zfill(len(n[0])), example.fields["view"]))


def only(matches: Sequence[Match], index: int) -> Path:
    if len(matches) > 1:
        raise ReconError(f"{matches[0].path} and {matches[1].path} both claim view {index}. Remove one")
    return matches[0].path


def _is_index(name: str) -> bool:
    return name.isdecimal() and len(name) < 10
