"""Where a layout keeps its cameras."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from recon.data.calibrations import read_calibration
from recon.data.calibrations.shot import Calibration, Shot
from recon.data.camera import Camera
from recon.data.paths import Patterns, first_file, listed
from recon.errors import ReconError
from recon.options import Positive

Unit = Literal["mm", "cm", "m", "in"] | Positive | None
"""A name, or a length in millimetres."""
MILLIMETRES = {"mm": 1.0, "cm": 10.0, "m": 1000.0, "in": 25.4}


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
        return read_calibration(path)

    def stand_in(self, folder: Path, name: str) -> Calibration:
        """For a single view without a camera file."""
        return Calibration(folder / next(iter(listed(self.file)), "cameras.npz"), [Shot(name, Camera.far_away)], "{}")

    def length_of(self, unit: Unit, key: str) -> float:
        """In the cameras' unit."""
        if unit is None:
            return 1
        if self.unit is None:
            raise ReconError(f"{key}.unit is given in capture.yaml, but cameras.unit is not. Add it")
        theirs, ours = (MILLIMETRES[each] if isinstance(each, str) else each for each in (unit, self.unit))
        return theirs / ours
