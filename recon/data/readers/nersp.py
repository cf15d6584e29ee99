"""NeRSP's scenes. The alpha channel of their azimuth maps is the only mask."""

from pathlib import Path

from recon.data.layout import Layout, Polar
from recon.data.paths import entry
from recon.data.readers import LayoutReader
from recon.data.readers.mvas import Mvas, masks_of
from recon.data.readers.native import Native
from recon.data.readers.pandora import stokes_files


class Nersp(LayoutReader):
    marks = ("s0", "input_azimuth_maps")
    refines = ("native", "colmap", "mvas", "pandora")

    def recognises(self, folder: Path) -> bool:
        return super().recognises(folder) and Native().recognises(folder)

    def layout_of(self, folder: Path) -> Layout:
        if entry(folder, "s0").exists():
            polar = Polar(s0="s0/{view}", s1="s1/{view}", s2="s2/{view}")
        else:
            polar = stokes_files("{view+1}") if entry(folder, "images_stokes").exists() else Mvas.layout.polar
        return Layout(mask=masks_of(folder), polar=polar)
