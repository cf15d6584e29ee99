"""SuperNormal's data: IDR's cameras, and signed normals in the world's frame."""

from pathlib import Path

from recon.data.layout import Layout, Normal
from recon.data.readers import LayoutReader
from recon.data.readers.native import Native

ESTIMATES = ("normal_world_space_sdmunips", "normal_camera_space_sdmunips")


class SuperNormal(LayoutReader):
    marks = (*ESTIMATES, "normal_world_space_GT")
    # Its own captures keep the XML that their cameras were converted from.
    refines = ("native", "metashape")
    layout = Layout(normal=Normal(files=[f"{name}/{{view}}" for name in ("normal", *ESTIMATES)]))

    def recognises(self, folder: Path) -> bool:
        return super().recognises(folder) and Native().recognises(folder)
