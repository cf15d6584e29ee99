"""PANDORA's real scenes: Stokes images as Radiance files, which cannot hold negative values."""

from dataclasses import replace
from pathlib import Path

from recon.data.images import read_shape
from recon.data.layout import Cameras, Image, Layout, Mask, Polar
from recon.data.paths import find
from recon.data.readers import LayoutReader


def stokes_files(view: str) -> Polar:
    s0, s1, s2 = (f"images_stokes/{view}_{name}" for name in ("s0", "s0p1", "s0p2"))
    return Polar(s0=s0, s1=s1, s2=s2, plus_s0=True)


class Pandora(LayoutReader):
    marks = ("images_stokes",)
    refines = ("native", "colmap")
    # images/ is tone-mapped, so colours come from s0.
    layout = Layout(
        mask=Mask(corrections="mask_corrections/{view}"), image=Image(files=()), polar=stokes_files("{view}")
    )

    def layout_of(self, folder: Path) -> Layout:
        """The cameras were calibrated on images/, whose size may not be the masks'."""
        for match in find(folder, "images/*")[:1]:
            height, width = read_shape(match.path)
            return replace(self.layout, cameras=Cameras(size=[width, height]))
        return self.layout
