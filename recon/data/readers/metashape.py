"""Metashape's exported cameras, with masks and cues in folders beside them."""

from pathlib import Path

from recon.data.layout import Cameras, Layout
from recon.data.paths import find
from recon.data.readers import LayoutReader


class Metashape(LayoutReader):
    marks = ("cameras.xml", "*.xml")
    layout = Layout.around(Cameras(file=marks))

    def recognises(self, folder: Path) -> bool:
        """Many programs leave XML files."""
        return any(
            path.stem.lower() == "cameras" or _has_chunk(path)
            for path in (m.path for m in find(folder, "*.xml", False))
        )


def _has_chunk(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<chunk" in file.read(4096)
