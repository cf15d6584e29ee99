"""A COLMAP project, with masks and cues in folders beside its model."""

from recon.data.layout import Cameras, Layout
from recon.data.readers import LayoutReader

MODEL = tuple(f"{place}cameras.{suffix}" for place in ("sparse/0/", "sparse/", "") for suffix in ("bin", "txt"))


class Colmap(LayoutReader):
    marks = MODEL
    layout = Layout.around(Cameras(file=MODEL))
