"""One object of the single-view DiLiGenT benchmark: images under distant lights, and no pose."""

from dataclasses import replace
from pathlib import Path

from recon.data.layout import Cameras, Layout, Lighting, Mask, Normal, Olat
from recon.data.paths import entry
from recon.data.readers import LayoutReader


class Diligent(LayoutReader):
    marks = ("light_directions.txt",)
    layout = Layout(
        cameras=Cameras(file=("K.txt", "../K.txt")),
        mask=Mask(files="mask"),
        olat=Olat(files="{light}", ambient=()),
        lights=Lighting(
            directions="light_directions.txt", intensities="light_intensities.txt", frame="opengl", toward_light=True
        ),
        true_normal=Normal(files=("Normal_gt.mat", "Normal_gt.png")),
    )

    def layout_of(self, folder: Path) -> Layout:
        listed = replace(self.layout, olat=Olat(files="*", ambient=(), order="filenames.txt"))
        return listed if entry(folder, "filenames.txt").exists() else self.layout
