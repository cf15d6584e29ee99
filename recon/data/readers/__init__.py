"""Folder layouts, one module each.

`data.format` names one, or gives the import path of a `Reader` or the path of a `capture.yaml`. Other packages
register theirs as entry points in the group `recon.readers`.
"""

import inspect
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

from recon import plugins
from recon.data.calibrations import Unit
from recon.data.capture import Capture
from recon.data.layout import ANY_PHOTOGRAPHS, DECLARATION, TRUE_NORMALS, Declaration, Layout, TruthFiles
from recon.data.layout.assemble import NoMasksError, assemble
from recon.data.paths import entry, find
from recon.errors import ReconError
from recon.options import reject_unknown

log = logging.getLogger(__name__)

ENTRY_POINTS = "recon.readers"


class Reader(ABC):
    looks_for: str
    """What marks a folder as this layout, for messages."""
    refines: tuple[str, ...] = ()
    """Readers that recognise this layout too, but would miss some of it."""

    @abstractmethod
    def recognises(self, folder: Path) -> bool: ...

    @abstractmethod
    def read(self, folder: Path, normals: str) -> Capture:
        """Convert every convention to `Capture`'s. `normals` names the folder of normal maps."""

    def truth(self, folder: Path) -> TruthFiles:
        """If there are true normals, `read` gives them for `normals="normal_gt"`."""
        return Layout().truth(folder)

    def unit(self, folder: Path) -> Unit:
        """That of the cameras, if it is known."""
        return None

    def read_true_normals(self, folder: Path) -> Capture:
        capture = self.read(folder, TRUE_NORMALS)
        if "normal" not in capture.cues:
            reason = capture.absent.get("normal", "they do not cover every view. Complete or remove them")
            raise ReconError(f"the true normals of {folder}: {reason}")
        return capture


class LayoutReader(Reader):
    """A reader that only declares its layout, which a `capture.yaml` can then amend."""

    marks: tuple[str, ...]
    """Patterns, any of which marks a folder as this layout."""
    layout: Layout
    declaration: Declaration | None = None
    use_masks = needs_cameras = True

    @property
    def looks_for(self) -> str:  # type: ignore[override]
        return " or ".join(self.marks)

    def recognises(self, folder: Path) -> bool:
        return any(find(folder, mark, images=False) for mark in self.marks)

    def layout_of(self, folder: Path) -> Layout:
        """Override this if the layout has variants."""
        return self.layout

    def read(self, folder: Path, normals: str) -> Capture:
        return assemble(folder, self._amended(folder), normals, self.needs_cameras)

    def truth(self, folder: Path) -> TruthFiles:
        return self._amended(folder).truth(folder)

    def unit(self, folder: Path) -> Unit:
        return self._amended(folder).cameras.unit

    def _amended(self, folder: Path) -> Layout:
        layout = self.declaration.amend(self.layout_of(folder)) if self.declaration else self.layout_of(folder)
        return layout if self.use_masks else replace(layout, mask=replace(layout.mask, use=False))


class _Photographs(LayoutReader):
    layout = Layout(image=ANY_PHOTOGRAPHS)


def read_capture(folder: Path, format: str | None = None, normals: str = "normal", masks: bool = True) -> Capture:
    return find_reader(folder, format, masks=masks).read(folder, normals)


def check_stored_format(format: str | None) -> None:
    """A run may be another person's, so its `data.format` may not import anything."""
    if format and "." in format and not format.lower().endswith((".yaml", ".yml")):
        plugins.find(Reader, format, "data.format", trusted=False)


def check_named_normals(capture: Capture, normals: str) -> None:
    if normals != "normal" and "normal" not in capture.cues:
        raise ReconError(f"data.normals: {capture.absent.get('normal', 'this layout has none')}")


def reading_settings(overrides: Sequence[str] | Mapping[str, Any], keys: Sequence[str]) -> dict[str, str]:
    """The `data` keys of a verb that only reads, and so need not import the whole config."""
    pairs = overrides if isinstance(overrides, Mapping) else dict(text.partition("=")[::2] for text in overrides)
    reject_unknown(pairs, [f"data.{key}" for key in keys], "")
    return {key.removeprefix("data."): str(value) for key, value in pairs.items() if value not in (None, "", "null")}


def find_reader(folder: Path, format: str | None = None, *, masks: bool = True, needs_cameras: bool = True) -> Reader:
    """Without `masks`, it reads as if there were none. Unless it `needs_cameras`, a folder of photographs will do."""
    if not folder.is_dir():
        raise ReconError(f"{folder} is not a folder. Give the folder that holds the capture")
    declaration, readers = None, _registered()
    if format and format.lower().endswith((".yaml", ".yml")):
        declaration, format = Declaration(Path(format).expanduser()), None
    elif format:
        readers[format] = readers.get(format) or plugins.find(Reader, format, "data.format")()
        if not isinstance(readers[format], LayoutReader):
            if not masks:
                raise ReconError(f"the reader {format} cannot leave out its masks. Convert the capture first")
            return readers[format]
    if not declaration and (path := entry(folder, DECLARATION)).exists():
        declaration = Declaration(path)
    # A file in a capture may not name code to import.
    if declaration and declaration.layout not in (None, *readers):
        raise ReconError(f"{declaration.path}: layout must be one of {', '.join(readers)}")
    if name := format or (declaration and declaration.layout):
        readers = {name: readers[name]}
    elif declaration and declaration.names_cameras:
        readers = {"native": readers["native"]}
    else:
        readers = _recognising(folder, readers, declaration, needs_cameras)
    for name, reader in readers.items():
        if isinstance(reader, LayoutReader):
            reader.declaration, reader.use_masks, reader.needs_cameras = declaration, masks, needs_cameras
        elif declaration:
            raise ReconError(f"the reader {name} takes no {declaration.path}. Remove that, or name another layout")
    return _agreed(folder, readers) if len(readers) > 1 else readers.popitem()[1]


def _registered() -> dict[str, Reader]:
    names = sorted(plugins.built_in(Reader), key=lambda name: name != "native")
    readers = {name: plugins.find(Reader, name, "data.format")() for name in names}
    for point in metadata.entry_points(group=ENTRY_POINTS):
        try:
            found = point.load()
            if not (inspect.isclass(found) and issubclass(found, Reader)):
                raise TypeError("it is not a Reader")
            readers.setdefault(point.name, found())
        except Exception as error:  # Another package's fault should not close every capture.
            log.warning("The reader %s (%s) cannot be loaded: %s", point.name, point.value, error)
    return readers


def _recognising(
    folder: Path, readers: Mapping[str, Reader], declaration: Declaration | None, needs_cameras: bool
) -> dict[str, Reader]:
    fitting = {name: reader for name, reader in readers.items() if reader.recognises(folder)}
    refined = {name for reader in fitting.values() for name in reader.refines}
    if fitting:
        return {name: reader for name, reader in fitting.items() if name not in refined} or fitting
    if not needs_cameras:
        return {"native": _Photographs()}
    # A single view needs no camera file.
    single = sum(match.fields["view"].isdecimal() for match in find(folder, "mask/{view}")) == 1
    if single or (declaration and "mask" in declaration.sections):
        return {"native": readers["native"]}
    inner = (match.path for match in find(folder, "*", images=False)[:20] if os.access(match.path, os.R_OK))
    nested = [path for path in inner if path.is_dir() and any(each.recognises(path) for each in readers.values())]
    raise ReconError(
        f"{folder} is in no known layout: cameras.npz is missing, and so is the mark of every other. "
        + (f"Give the folder {nested[0]}, or add" if nested else "Add")
        + f" one of these, find the cameras with 'recon poses', or describe the folder in a {DECLARATION}"
        + "".join(f"\n  {name}: {reader.looks_for}" for name, reader in readers.items())
    )


def _agreed(folder: Path, readers: Mapping[str, Reader]) -> Reader:
    """The first reader, if the others that can read the folder find the same cameras."""
    captures, errors = {}, []
    for name, reader in readers.items():
        try:
            captures[name] = reader.read(folder, "normal")
        except ReconError as error:
            if not captures and not isinstance(error, NoMasksError):
                raise ReconError(f"{error}. Or set data.format to one of {', '.join(readers)}") from error
            errors.append(error)
    if not captures:
        raise errors[0]
    first, *others = [name for name, each in captures.items() if each.has_masks] or captures
    for other in others:
        if not _same_cameras(captures[first], captures[other]):
            raise ReconError(
                f"{folder} fits two layouts, whose cameras differ: {first} ({readers[first].looks_for}) and {other} "
                f"({readers[other].looks_for}). Choose with data.format={first} or data.format={other}"
            )
    return readers[first]


def _same_cameras(one: Capture, other: Capture) -> bool:
    """To the rounding of text files, and the half pixel that converters lose."""
    reach = np.ptp([view.camera.centre for view in one.views], axis=0).max()
    return len(one.views) == len(other.views) and all(
        np.allclose(a.camera.intrinsics, b.camera.intrinsics, rtol=1e-4, atol=0.51)
        and np.allclose(a.camera.rotation, b.camera.rotation, atol=1e-4)
        and np.allclose(a.camera.centre, b.camera.centre, rtol=0, atol=1e-4 * reach + 1e-9)
        for a, b in zip(one.views, other.views, strict=True)
    )
