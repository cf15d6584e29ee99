"""Finding files by patterns such as `raw/{view}/{light}`, whatever their letter case, separators and suffixes."""

import os
import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import dropwhile
from pathlib import Path

from recon.data.images import ARRAY_SUFFIXES, SUFFIXES
from recon.errors import ReconError

Patterns = str | Sequence[str]
"""Alternatives, of which the first that matches anything is used."""

IMAGE_SUFFIXES = SUFFIXES + ARRAY_SUFFIXES
WILDCARDS = {
    "*": ".*",
    "{view}": "(?P<view>.+?)",
    "{view+1}": r"(?P<view_after>\d+)",
    "{light}": r"(?P<light>\d+)(?:_.*)?",
    "{angle}": r"(?P<angle>\d+)",
}
MAX_WILDCARDS, MAX_DEPTH = 3, 6


@dataclass(frozen=True)
class Match:
    path: Path
    fields: dict[str, str] = field(default_factory=dict)
    folder: Path = Path()
    pattern: str = ""

    def sibling(self, **fields: str) -> Path:
        """Where the file with other `fields` would be, or its folder if there are several."""
        text = self.pattern
        for name, value in fields.items():
            text = text.replace(f"{{{name}}}", value)
        if "{" in text:
            return self.folder / Path(text[: text.index("{")] + "_").parent
        return self.folder / (text if text.lower().endswith(IMAGE_SUFFIXES) else text + self.path.suffix)


def listed(patterns: Patterns) -> Sequence[str]:
    return [patterns] if isinstance(patterns, str) else patterns


def key(name: str) -> str:
    """Equal for names of one view: `IMG_07.JPG` and `img_7`, or `view_003.data` and `3`."""
    name = _plain(name).replace("\\", "/")
    while (suffix := name[name.rfind(".") :]) in (*IMAGE_SUFFIXES, ".data", ".dng", ".cr2", ".nef", ".arw", ".heic"):
        name = name.removesuffix(suffix)
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"(?:^|(?<=/))view[_-]?(?=\d+$)", "", name))


def contents(folder: Path) -> dict[str, str]:
    """Its names, by their plain forms."""
    # Camera files name paths on other machines, which may be anything here.
    return {_plain(name): name for name in _names(folder)} if os.access(folder, os.R_OK | os.X_OK) else {}


def entry(folder: Path, name: str, listing: Callable[[Path], dict[str, str]] = contents) -> Path:
    """`folder / name` in any letter case, and with either kind of slash."""
    for part in Path(name.replace("\\", "/")).parts:
        folder /= part if os.access(folder / part, os.F_OK) else listing(folder).get(_plain(part), part)
    return folder


def first_file(folder: Path, patterns: Patterns) -> Path | None:
    """The one file or folder that the first pattern to match anything names."""
    for pattern in listed(patterns):
        if len(found := find(folder, pattern, images=False)) > 1:
            raise ReconError(f"{found[0].path} and {found[1].path} both fit {pattern}. Name one in capture.yaml")
        if found:
            return found[0].path
    return None


def find(folder: Path, pattern: str, images: bool = True, depth: int = 1) -> list[Match]:
    """Sorted by path. If they are `images`, the suffix may be left out. `{view}` spans `depth` parts of a path."""
    parts = list(Path(pattern.replace("\\", "/")).parts)
    below = list(dropwhile(lambda part: not re.search(r"[*{]", part), parts))
    if ".." in below or len(below) > MAX_DEPTH:
        raise ReconError(f"in the pattern {pattern}, give at most {MAX_DEPTH} names from a wildcard on, and no '..'")
    steps = [(part, False) for part in parts]
    if depth > 1 and (named := [i for i, part in enumerate(parts) if part.startswith("{view}")]):
        steps[named[0] : named[0]] = [("*", True)] * (depth - 1)
    found: list[tuple[Path, str, dict[str, str]]] = [(folder, "", {})]
    for number, (part, in_view) in enumerate(steps, 1):
        open_suffix = images and number == len(steps) and not part.lower().endswith(IMAGE_SUFFIXES)
        found = [
            (path, f"{above}{path.name}/" if in_view else above, more | fields)
            for parent, above, fields in found
            for path, more in _step(parent, part, open_suffix, pattern)
            if all(key(fields.get(name, text)) == key(text) for name, text in more.items())
        ]
    return [
        Match(path, fields | ({"view": above + fields["view"]} if above else {}), folder, str(Path(*parts)))
        for path, above, fields in found
        if steps and (path.is_file() or not images)
    ]


def _step(folder: Path, part: str, open_suffix: bool, pattern: str) -> list[tuple[Path, dict[str, str]]]:
    pieces = re.split(r"(\*|\{[^{}]*\})", part)
    wildcards = pieces[1::2]
    if not wildcards and not open_suffix:
        return [(path, {})] if os.access(path := entry(folder, part), os.F_OK) else []
    named = [each for each in wildcards if each != "*"]
    if set(wildcards) - WILDCARDS.keys() or len(wildcards) > MAX_WILDCARDS or len(set(named)) < len(named):
        raise ReconError(f"in the pattern {pattern}, give each name at most {MAX_WILDCARDS} of {', '.join(WILDCARDS)}")
    text = "".join(WILDCARDS.get(piece) or re.escape(_plain(piece)) for piece in pieces)
    expression, found = re.compile(text, re.IGNORECASE), []
    names = {name: os.path.splitext(name) if open_suffix else (name, "") for name in _names(folder)}  # noqa: PTH122
    # An array beside an image of its name is usually a by-product.
    pictured = {stem for stem, suffix in names.values() if suffix.lower() in SUFFIXES}
    for name, (stem, suffix) in names.items():
        is_wanted = not open_suffix or suffix.lower() in (SUFFIXES if stem in pictured else ARRAY_SUFFIXES)
        if is_wanted and (match := expression.fullmatch(unicodedata.normalize("NFC", stem))):
            fields = match.groupdict()
            if "view_after" in fields:
                fields["view"] = str(int(fields.pop("view_after")) - 1)
            found.append((folder / name, fields))
    return found


def _names(folder: Path) -> list[str]:
    """As texts, which are far quicker than paths."""
    # The dot fails on a folder that may be listed but not entered, whose files pathlib would report as absent.
    names = os.listdir(f"{folder}/.") if folder.is_dir() else []  # noqa: PTH208
    return sorted(name for name in names if name[0] != ".")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", name).lower()
