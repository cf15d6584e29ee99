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
        for path in (match.path for match in find(folder, "*.xml", images=False)):
            with path.open("rb") as file:
                if path.stem.lower() == "cameras" or b"<chunk" in file.read(4096):
                    return True
        return False
