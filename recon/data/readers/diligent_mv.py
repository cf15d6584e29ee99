"""One object of DiLiGenT-MV: each view is a folder like single-view DiLiGenT's."""

from dataclasses import replace

from recon.data.layout import Cameras, Layout, Mask, Normal, Olat
from recon.data.readers import LayoutReader
from recon.data.readers.diligent import Diligent


class DiligentMv(LayoutReader):
    marks = ("Calib_Results.mat",)
    layout = Layout(
        cameras=Cameras(file=marks),
        mask=Mask(files="view_{view}/mask"),
        olat=Olat(files="view_{view}/{light}", ambient=()),
        lights=replace(
            Diligent.layout.lights,
            directions="view_{view}/light_directions.txt",
            intensities="view_{view}/light_intensities.txt",
        ),
        true_normal=Normal(files="view_{view}/Normal_gt.mat"),
    )
