"""One object of LUCES-MV: stereo pairs, in which each camera has its own calibration of the LEDs."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy import ndarray

from recon.data.arrays import read_npz
from recon.data.calibrations.shot import Calibration, Shape, Shot, numbers, projecting
from recon.data.camera import Camera
from recon.data.layout import Cameras, Layout, Lighting, Mask, Normal, Olat
from recon.data.layout.leds import Columns
from recon.data.layout.site import Site
from recon.data.paths import find, first_file
from recon.data.readers import LayoutReader
from recon.data.readers.luces import Parameters
from recon.data.text import parsing
from recon.errors import ReconError

POSES = "view_{view}/RT.npz"
VIEWS_A_CAMERA = 36


def _parameters(folder: Path, view: int) -> Parameters:
    name = f"cam{view // VIEWS_A_CAMERA + 1}_params.txt"
    if (path := first_file(folder, ["../" * up + name for up in range(4)])) is None:
        raise ReconError(
            f"{name} is missing. It is a separate download: put it in {folder}, or up to three folders above"
        )
    return Parameters(path)


def _camera(parameters: Parameters, pose: ndarray, path: Path, shape: Shape) -> Camera:
    return projecting(parameters.intrinsics(shape) @ pose, f"{path}: K [R T]")


@dataclass(frozen=True, kw_only=True)
class _Cameras(Cameras):
    def read(self, folder: Path) -> Calibration | None:
        shots = []
        for match in find(folder, POSES, images=False):
            with parsing(match.path, "a numbered view's pose, with R and T"):
                arrays, view = read_npz(match.path, "R|T"), int(match.fields["view"])
                pose = np.c_[numbers(arrays["R"], 3, 3), numbers(arrays["T"], 3)]
            shots.append(Shot(str(view), partial(_camera, _parameters(folder, view), pose, match.path)))
        return Calibration(folder, shots) if shots else None


@dataclass(frozen=True, kw_only=True)
class _Lighting(Lighting):
    def tables(self, site: Site, indices: list[int]) -> dict[int, tuple[str, Columns]]:
        files = {index: _parameters(site.folder, index) for index in indices}
        return {index: (str(file.path), file.lights) for index, file in files.items()}


class LucesMv(LayoutReader):
    marks = ("view_*/RT.npz",)
    layout = Layout(
        cameras=_Cameras(file=marks, unit="mm"),
        mask=Mask(files="view_{view}/mask"),
        olat=Olat(files="view_{view}/{light}", ambient=()),
        lights=_Lighting(frame="opencv"),
        true_normal=Normal(files=("view_{view}/normals", "view_{view}/normal")),
    )
