"""One object of LUCES-MV: stereo pairs, in which each camera has its own calibration of the LEDs."""

from pathlib import Path

import numpy as np

from recon.data.arrays import read_npz
from recon.data.calibrations.shot import Calibration, Shot, numbers, projecting
from recon.data.layout import Cameras, Layout, Lighting, Mask, Normal, Olat
from recon.data.layout.leds import Table
from recon.data.layout.site import Site
from recon.data.paths import Match, find, first_file
from recon.data.readers import LayoutReader
from recon.data.readers.luces import Parameters
from recon.data.text import parsing
from recon.errors import ReconError

VIEWS_A_CAMERA = 36


def _parameters(folder: Path, view: int) -> Parameters:
    name = f"cam{view // VIEWS_A_CAMERA + 1}_params.txt"
    if (path := first_file(folder, ["../" * up + name for up in range(4)])) is None:
        raise ReconError(f"{name} is missing. Download it too, into {folder} or up to three folders above")
    return Parameters(path)


def _shot(folder: Path, match: Match) -> Shot:
    with parsing(match.path, "a numbered view's pose, with R and T"):
        arrays, view = read_npz(match.path, "R|T"), int(match.fields["view"])
        pose = np.c_[numbers(arrays["R"], 3, 3), numbers(arrays["T"], 3)]
    matrix = _parameters(folder, view).intrinsics
    return Shot(str(view), lambda shape: projecting(matrix(shape) @ pose, f"{match.path}: K [R T]"))


class _Cameras(Cameras):
    def read(self, folder: Path) -> Calibration | None:
        shots = [_shot(folder, match) for match in find(folder, "view_{view}/RT.npz", images=False)]
        return Calibration(folder, shots) if shots else None


class _Lighting(Lighting):
    def tables(self, site: Site, views: list[int]) -> dict[int, Table]:
        return {view: _parameters(site.folder, view).lights for view in views}


class LucesMv(LayoutReader):
    marks = ("view_*/RT.npz",)
    layout = Layout(
        cameras=_Cameras(file=marks, unit="mm"),
        mask=Mask(files="view_{view}/mask"),
        olat=Olat(files="view_{view}/{light}", ambient=()),
        lights=_Lighting(frame="opencv"),
        true_normal=Normal(files=("view_{view}/normals", "view_{view}/normal")),
    )
