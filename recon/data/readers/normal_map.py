"""One normal map and its mask, as in the data of bilateral normal integration."""

from recon.data.layout import Cameras, Layout, Mask, Normal
from recon.data.readers import LayoutReader


class NormalMap(LayoutReader):
    marks = ("normal_map.png",)
    layout = Layout(cameras=Cameras(file="K.txt"), mask=Mask(files="mask"), normal=Normal(files="normal_map"))
