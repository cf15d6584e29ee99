"""Folder layouts, one module each. `data.format` names one, or gives the import path of a `Reader`."""

from abc import ABC, abstractmethod
from pathlib import Path

from recon import plugins
from recon.data.capture import Capture
from recon.errors import ReconError


class Reader(ABC):
    looks_for: str
    """What marks a folder as this layout, for messages."""

    @abstractmethod
    def recognises(self, folder: Path) -> bool: ...

    @abstractmethod
    def read(self, folder: Path, normals: str) -> Capture:
        """Convert every convention to `Capture`'s. `normals` names the folder of normal maps."""


def entry(folder: Path, name: str) -> Path:
    """`folder / name` in any letter case."""
    exact = folder / name
    return exact if exact.exists() else next((p for p in folder.iterdir() if p.name.lower() == name.lower()), exact)


def read_capture(folder: Path, format: str | None = None, normals: str = "normal") -> Capture:
    if not folder.is_dir():
        raise ReconError(f"{folder} is not a folder. Give the folder that holds the capture")
    if format is not None:
        return plugins.find(Reader, format, "data.format")().read(folder, normals)
    readers = [plugins.find(Reader, name, "data.format")() for name in plugins.built_in(Reader)]
    for reader in readers:
        if reader.recognises(folder):
            return reader.read(folder, normals)
    sought = "; ".join(reader.looks_for for reader in readers)
    raise ReconError(f"{folder} is in no known layout. Add what is missing: {sought}")
