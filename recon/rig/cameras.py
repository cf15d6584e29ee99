"""The cameras of a rig, the file that `calibrate camera` writes, and what the ways of posing them return."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.data.calibrations import read_calibration
from recon.data.calibrations.shot import Shot, image_size, intrinsics, numbers, posed
from recon.data.camera import Camera
from recon.data.lens import Distortion
from recon.data.paths import first_file
from recon.data.text import parsing, read_json
from recon.errors import ReconError
from recon.rig.display import Tile

FORMAT = 1
# OpenCV's default of five iterations leaves a wide lens pixels off.
UNBENT = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-8
LOOSEST_DEGREES = 0.25
"""The largest standard deviation of a pose that is written."""
Pose = Float[ndarray, "4 4"]


@dataclass(frozen=True)
class RigCamera:
    intrinsics: Float[ndarray, "3 3"]
    distortion: Float[ndarray, "terms"]
    """In OpenCV's order."""
    size: tuple[int, int] | None
    """Width and height."""
    mount: Pose = field(default_factory=lambda: np.eye(4))
    """From the first camera's frame to this one's."""

    @property
    def focal(self) -> float:
        return float(self.intrinsics[0, 0])

    @property
    def most_error(self) -> float:
        """In pixels. Large sensors outresolve their lenses and boards."""
        return max(1, max(self.size or [0]) / 2500)

    def sized(self, shape: tuple[int, ...], source: Path) -> RigCamera:
        """For images that were scaled since the calibration."""
        shot = Shot.of("", Camera(self.intrinsics, np.eye(3), np.zeros(3)), self.size)
        return replace(self, intrinsics=shot.camera_for(shape, source).intrinsics, size=(shape[1], shape[0]))

    def rays(self, pixels: Float[ndarray, "n 2"]) -> Float[ndarray, "n 3"]:
        """With z at 1, in the camera's own frame."""
        rays = np.c_[pixels, np.ones(len(pixels))] @ np.linalg.inv(self.intrinsics).T
        if len(rays):
            rays[:, :2] = cv2.undistortImagePoints(rays[:, :2].copy(), np.eye(3), self.distortion, None, UNBENT)[:, 0]
        return rays

    def tree(self) -> dict[str, Any]:
        arrays = {"K": self.intrinsics, "distortion": self.distortion, "R": self.mount[:3, :3], "t": self.mount[:3, 3]}
        return {"size": self.size} | {key: array.tolist() for key, array in arrays.items()}


class Station(NamedTuple):
    """A view's place in the capture. The views of one `moment` were taken at once, by the cameras of a rig."""

    moment: int
    camera: RigCamera


class Posed(NamedTuple):
    camera: RigCamera
    pose: Pose
    """From the world to the camera."""
    pixels: Float[ndarray, "n 2"]
    errors: Float[ndarray, "n 2"]
    tile: Tile


class Solution(NamedTuple):
    views: Mapping[int, Posed]
    """By their places in the capture."""
    figures: Mapping[str, float]
    is_metric: bool
    points: Float[ndarray, "n 3"] = np.zeros((0, 3))

    @property
    def residual(self) -> float:
        return rms(*(each.errors for each in self.views.values()))

    def scaled(self, factor: float) -> Solution:
        """Into millimetres."""
        growth = np.diag([factor, factor, factor, 1])
        views = {n: each._replace(pose=growth @ each.pose / growth.diagonal()) for n, each in self.views.items()}
        return Solution(views, self.figures, True, self.points * factor)


def rms(*errors: Float[ndarray, "n 2"]) -> float:
    return float(np.sqrt(sum(np.square(each).sum() for each in errors) / max(sum(map(len, errors)), 1)))


def rigid(rotation: ndarray, shift: ndarray) -> Pose:
    """From a rotation matrix or vector."""
    matrix = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation
    return np.r_[np.c_[matrix, shift.ravel()], [[0, 0, 0, 1]]]


def centre(pose: Pose) -> Float[ndarray, "3"]:
    return -pose[:3, 3] @ pose[:3, :3]


def triangulate(poses: Float[ndarray, "n 4 4"], rays: Float[ndarray, "n 3"]) -> Float[ndarray, "3"]:
    """The point nearest to rays that are given in their cameras' frames."""
    rows = np.cross(rays[:, None], poses[:, :3].mT).mT.reshape(-1, 4)
    return np.linalg.lstsq(rows[:, :3], -rows[:, 3])[0]


def read_rig(path: Path | None, data: Path) -> list[RigCamera]:
    """From `path`, or else from a file in `data`. Empty if there is none."""
    if (path := path or first_file(data, ("camera.json", "K.txt"))) is None:
        return []
    if path.suffix.lower() in (".txt", ".npz"):
        shots = read_calibration(path).shots
        first, *others = (shot.camera((1, 1)).intrinsics for shot in shots)
        if shots[0].distortion or not all(np.allclose(first, other, atol=0.1) for other in others):
            raise ReconError(f"{path} holds more than one pinhole camera. Give the file of `recon calibrate camera`")
        return [RigCamera(first, np.zeros(5), shots[0].size)]
    with parsing(path, "a file of `recon calibrate camera`"):
        if (tree := read_json(path)).get("format", FORMAT) != FORMAT:
            raise ReconError(f"{path} has format {tree['format']}, and recon reads {FORMAT}. Upgrade recon")
        return [_camera(entry) for entry in tree.get("cameras") or [tree]]


def _camera(entry: dict[str, Any]) -> RigCamera:
    (fx, skew, cx), (_, fy, cy), _ = numbers(entry["K"], 3, 3)
    matrix, terms = intrinsics(fx, fy, cx, cy, skew, first_centre=0), numbers(entry.get("distortion", [0] * 5))
    mount = rigid(numbers(entry.get("R", np.eye(3)), 3, 3), numbers(entry.get("t", [0, 0, 0]), 3))
    # Both refuse what they cannot represent.
    posed(matrix, mount), Distortion.opencv(terms.tolist())
    size = image_size(*entry["size"]) if "size" in entry else None
    return RigCamera(matrix, np.r_[terms, np.zeros(8)][:8], size, mount)
