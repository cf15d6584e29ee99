"""Meshroom's SfM data, with masks and cues in folders beside it."""

from recon.data.layout import Cameras, Layout
from recon.data.readers import LayoutReader


class Meshroom(LayoutReader):
    marks = ("cameras.sfm", "*.sfm", "sfm.json")
    layout = Layout.around(Cameras(file=marks))
