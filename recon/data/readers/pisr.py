"""PISR's scenes: raw colour mosaics or angle maps, still distorted."""

from dataclasses import replace
from pathlib import Path

from recon.data.arrays import read_npz
from recon.data.calibrations.matrices import read_idr
from recon.data.calibrations.shot import Calibration, Shot, intrinsics, numbers
from recon.data.layout import Cameras, Layout, Polar
from recon.data.lens import Distortion
from recon.data.paths import entry, find, first_file
from recon.data.readers import LayoutReader
from recon.data.text import is_number, parsing
from recon.errors import ReconError


class _Cameras(Cameras):
    def parse(self, path: Path, folder: Path) -> Calibration:
        """Only the poses come from the projection matrices."""
        with parsing(lens := entry(folder, "intrinsics.npz"), "an archive with camera_matrix and dist_coeffs"):
            arrays = read_npz(lens, "camera_matrix|dist_coeffs")
            (fx, skew, cx), (_, fy, cy), _ = numbers(arrays["camera_matrix"], 3, 3)
            matrix = intrinsics(fx, fy, cx, cy, skew, first_centre=0.5)
            distortion = Distortion.opencv(numbers(arrays["dist_coeffs"]).tolist())

        def through_lens(shot: Shot) -> Shot:
            return Shot(shot.name, lambda shape: replace(shot.camera(shape), intrinsics=matrix), None, distortion)

        poses = read_idr(path)
        return replace(poses, shots=[through_lens(shot) for shot in poses.shots])


def _has_arrays(folder: Path, name: str) -> bool:
    return bool(find(folder, f"{name}/*.npy"))


class Pisr(LayoutReader):
    marks = ("intrinsics.npz",)
    refines = ("native", "colmap")
    layout = Layout(cameras=_Cameras(), polar=Polar(angle="aop/{view}", degree="dop/{view}"))

    def recognises(self, folder: Path) -> bool:
        return super().recognises(folder) and (_has_arrays(folder, "raw") or _has_arrays(folder, "aop"))

    def layout_of(self, folder: Path) -> Layout:
        if not _has_arrays(folder, "raw"):
            return self.layout
        named = first_file(folder, "gamma*.txt")
        if not (named and is_number(gamma := named.stem[5:].lstrip("_= ")) and 0.01 < float(gamma) < 100):
            raise ReconError(f"{folder} has raw frames, but no file named after their gamma. Add one like gamma1.0.txt")
        raw = Polar(mosaic="raw/{view}", sensor="imx250myr", white_level=4095, gamma=1 / float(gamma))
        return replace(self.layout, polar=raw)
