"""Camera files, one module a format, and the section of a layout that names one."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from recon.data.calibrations import colmap, meshroom, metashape, transforms
from recon.data.calibrations.matrices import read_idr, read_matlab, read_single
from recon.data.calibrations.shot import Calibration
from recon.data.paths import Patterns, first_file
from recon.data.text import read_json
from recon.errors import ReconError
from recon.options import Positive

Unit = Literal["mm", "cm", "m", "in"] | Positive | None
"""A name, or a length in millimetres."""
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}


def read_calibration(path: Path) -> Calibration:
    """Of any format. A COLMAP model is named by its folder, or by its cameras file."""
    suffix = path.suffix.lower()
    if path.is_dir() or path.name.lower() in ("cameras.txt", "cameras.bin"):
        return colmap.read(path if path.is_dir() else path.parent)
    if suffix in (".json", ".sfm"):
        tree = read_json(path)
        return (meshroom if isinstance(tree, dict) and "views" in tree else transforms).read(path, tree)
    formats = {".npz": read_idr, ".xml": metashape.read, ".mat": read_matlab, ".txt": read_single}
    if suffix not in formats:
        raise ReconError(f"{path} is no camera file. Give a COLMAP folder, or .json, .sfm, {', '.join(formats)}")
    return formats[suffix](path)


@dataclass(frozen=True, kw_only=True)
class Cameras:
    file: Patterns = ("cameras.npz", "cameras_sphere.npz")
    size: list[int] | None = None
    """The width and height that were calibrated, for a file that does not say."""
    unit: Unit = None

    def read(self, folder: Path) -> Calibration | None:
        if (path := first_file(folder, self.file)) is None:
            return None
        calibration = self.parse(path, folder)
        if not calibration.shots:
            raise ReconError(f"{calibration.path} has no camera with a pose. Align the photographs, and export again")
        if self.size is None:
            return calibration
        if len(self.size) != 2 or min(self.size) < 1:
            raise ReconError(f"cameras.size must be [width, height], not {self.size}")
        size = self.size[0], self.size[1]
        return replace(calibration, shots=[replace(shot, size=size) for shot in calibration.shots])

    def parse(self, path: Path, folder: Path) -> Calibration:
        """Override this for a format of your own."""
        return read_calibration(path)

    def length_of(self, unit: Unit, key: str) -> float:
        """In the cameras' unit."""
        if unit is None:
            return 1
        if self.unit is None:
            raise ReconError(f"{key}.unit is given in capture.yaml, but cameras.unit is not. Add it")
        theirs, ours = (MILLIMETRES[each] if isinstance(each, str) else each for each in (unit, self.unit))
        return theirs / ours
