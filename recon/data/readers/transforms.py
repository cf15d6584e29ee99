"""A folder with a `transforms.json`. Of a Blender scene's three lists, that for training is used."""

from recon.data.layout import Cameras, Layout
from recon.data.readers import LayoutReader


class Transforms(LayoutReader):
    marks = ("transforms.json", "transforms_train.json", "transform.json", "transform_train.json")
    layout = Layout.around(Cameras(file=marks))
