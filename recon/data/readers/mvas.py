"""MVAS's azimuth maps, with the cameras of DiLiGenT-MV or of COLMAP."""

from dataclasses import replace
from pathlib import Path

from recon.data.calibrations import read_calibration
from recon.data.calibrations.matrices import read_matlab
from recon.data.calibrations.shot import Calibration, numbers
from recon.data.layout import Cameras, Layout, Mask, Polar
from recon.data.paths import entry
from recon.data.readers import LayoutReader
from recon.data.readers.colmap import MODEL
from recon.data.text import parsing, read_json

AZIMUTHS = "input_azimuth_maps/{view}"


class _Cameras(Cameras):
    def parse(self, path: Path, folder: Path) -> Calibration:
        if path.suffix.lower() != ".mat":
            return read_calibration(path)
        # The maps were cropped, so KK no longer holds.
        with parsing(cropped := entry(folder, "params.json"), "a file with a 3 x 3 K"):
            intrinsics = numbers([row[:3] for row in read_json(cropped)["K"][:3]], 3, 3)
        return read_matlab(path, intrinsics)


class Mvas(LayoutReader):
    marks = ("input_azimuth_maps",)
    refines = ("colmap", "diligent_mv")
    layout = Layout.around(_Cameras(file=("Calib_Results.mat", *MODEL)), polar=Polar(angle=AZIMUTHS, clockwise=True))

    def layout_of(self, folder: Path) -> Layout:
        return replace(self.layout, mask=masks_of(folder))


def masks_of(folder: Path) -> Mask:
    return Mask() if entry(folder, "mask").exists() else Mask(files=AZIMUTHS, alpha=True)
