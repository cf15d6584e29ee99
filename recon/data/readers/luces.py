"""One object of the single-view LUCES benchmark, and the parameter file that LUCES-MV shares."""

from pathlib import Path

import numpy as np

from recon.data.calibrations.shot import Calibration, Shape, Shot, intrinsics
from recon.data.camera import Camera
from recon.data.layout import Cameras, Layout, Lighting, Mask, Normal, Olat
from recon.data.layout.leds import Table
from recon.data.layout.site import Site
from recon.data.readers import LayoutReader
from recon.data.text import as_table, parsing, read_rows
from recon.errors import ReconError


class Parameters:
    """A title; the number of LEDs, both sides, f, x0, y0 and a distance; then a row for each LED."""

    def __init__(self, path: Path) -> None:
        self.path, rows = path, read_rows(path)
        count, *self.sides, focal, x, y, _ = as_table(rows[:1], (7,), path)[0]
        # Older files have one brightness for all three colours.
        table = as_table(rows[1:], (11, 10, 9, 8), path)
        if len(table) != count:
            raise ReconError(f"{path} announces {count:g} LEDs, but lists {len(table)}. Make them match")
        position, direction, intensity, rest = np.split(table, [3, 6, 9 if table.shape[1] > 9 else 7], axis=1)
        mu = rest[:, 0]
        self.lights = str(path), {"position": position, "direction": direction, "intensity": intensity, "mu": mu}
        with parsing(path, "a parameter file of LUCES"):
            self._intrinsics = intrinsics(focal, focal, x, y, first_centre=0)

    def intrinsics(self, shape: Shape) -> np.ndarray:
        # Its writers disagree on the order of the sides.
        if sorted(shape) != sorted(self.sides):
            raise ReconError(
                f"{self.path} is for images of {self.sides[1]:g} x {self.sides[0]:g}, but the mask is "
                f"{shape[1]} x {shape[0]}. Correct the sides, f, x0 and y0 there"
            )
        return self._intrinsics


class _Cameras(Cameras):
    def parse(self, path: Path, folder: Path) -> Calibration:
        matrix = Parameters(path).intrinsics
        return Calibration(path, [Shot("0", lambda shape: Camera(matrix(shape), np.eye(3), np.zeros(3)))])


class _Lighting(Lighting):
    def tables(self, site: Site, views: list[int]) -> dict[int, Table]:
        return {0: Parameters(site.calibration.path).lights}


class Luces(LayoutReader):
    marks = ("led_params.txt",)
    layout = Layout(
        cameras=_Cameras(file=marks, unit="mm"),
        mask=Mask(files="mask"),
        olat=Olat(files="{light}", ambient=()),
        lights=_Lighting(frame="opencv"),
        true_normal=Normal(files="normals"),
    )
