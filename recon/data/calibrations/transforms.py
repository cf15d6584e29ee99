"""`transforms.json` of NeRF's Blender scenes, instant-ngp, nerfstudio and NeuS2."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from recon.data.calibrations.shot import Calibration, Shape, Shot, image_size, intrinsics, limited, numbers, posed
from recon.data.camera import Camera
from recon.data.lens import Distortion
from recon.data.text import parsing

KIND = "a transforms.json"
PERSPECTIVE = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL")


def read(path: Path, tree: Any) -> Calibration:
    with parsing(path, KIND):
        return Calibration(path, [_shot(path, tree | frame) for frame in limited(tree["frames"])])


def _shot(path: Path, frame: dict[str, Any]) -> Shot:
    pose = numbers(frame["transform_matrix"], -1, 4)[:3]
    # NeuS2 has OpenCV's axes and a normalised world. The others have OpenGL's axes.
    pose = pose if frame.get("from_na") else pose * [1, -1, -1, 1]
    unsized = posed(np.eye(3), numbers(frame.get("n2w", np.eye(4)), 4, 4) @ np.r_[pose, [[0, 0, 0, 1]]])

    def camera(shape: Shape) -> Camera:
        with parsing(path, KIND):
            return replace(unsized, intrinsics=_intrinsics(frame, *shape))

    name = frame["file_path"]
    files = {"image": name if Path(name).suffix else f"{name}.png", "mask": frame.get("mask_path", "")}
    return Shot(name, camera, image_size(frame["w"], frame["h"]) if "w" in frame else None, _distortion(frame), files)


def _intrinsics(frame: dict[str, Any], height: int, width: int) -> ndarray:
    if "intrinsic_matrix" in frame:
        (fx, skew, cx), (_, fy, cy) = (row[:3] for row in frame["intrinsic_matrix"][:2])
        # NeuS2's converters copy this from IDR's cameras, whose pixel centres lie at integers.
        return intrinsics(*numbers([fx, fy, cx, cy, skew]), first_centre=0 if frame.get("from_na") else 0.5)

    def focal(axis: str, side: int) -> float | None:
        if f"fl_{axis}" in frame:
            return float(frame[f"fl_{axis}"])
        angle = np.radians(float(frame[f"{axis}_fov"])) if f"{axis}_fov" in frame else frame.get(f"camera_angle_{axis}")
        return None if angle is None else side / 2 / np.tan(float(angle) / 2)

    known = [each for each in (focal("x", width), focal("y", height)) if each is not None]
    if not known:
        raise KeyError("fl_x or camera_angle_x")
    centre = numbers([frame.get("cx", width / 2), frame.get("cy", height / 2)])
    return intrinsics(known[0], known[-1], *centre, first_centre=0.5)


def _distortion(frame: dict[str, Any]) -> Distortion:
    model = frame.get("camera_model", "OPENCV_FISHEYE" if frame.get("is_fisheye") else "OPENCV").upper()
    if model not in (*PERSPECTIVE, "OPENCV_FISHEYE"):
        raise ValueError(f"camera_model {model} is not supported")
    terms = frame.get("distortion_params") or [frame.get(name, 0) for name in ("k1", "k2", "k3", "k4", "p1", "p2")]
    *radial, p1, p2 = numbers(terms, 6).tolist()
    return Distortion(tuple(radial), (p1, p2), fisheye=model not in PERSPECTIVE)
