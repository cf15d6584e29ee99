"""One object of the single-view DiLiGenT benchmark: images under distant lights, and no pose."""

from recon.data.layout import Cameras, Layout, Lighting, Mask, Normal, Olat
from recon.data.readers import LayoutReader


class Diligent(LayoutReader):
    marks = ("light_directions.txt",)
    layout = Layout(
        cameras=Cameras(file=("K.txt", "../K.txt")),
        mask=Mask(files="mask"),
        olat=Olat(files="*", ambient=(), order="filenames.txt"),
        lights=Lighting(
            directions="light_directions.txt", intensities="light_intensities.txt", frame="opengl", toward_light=True
        ),
        true_normal=Normal(files=("Normal_gt.mat", "Normal_gt.png")),
    )
