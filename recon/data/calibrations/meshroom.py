"""AliceVision's SfM data as JSON, from version 1.0 on. Its numbers are strings, and an empty list may be ""."""

from pathlib import Path
from typing import Any

import numpy as np

from recon.data.calibrations.shot import Calibration, Shot, image_size, intrinsics, limited, numbers, posed
from recon.data.lens import Distortion
from recon.data.text import parsing
from recon.errors import ReconError


def read(path: Path, tree: Any) -> Calibration:
    with parsing(path, "Meshroom's SfM data"):
        version = tuple(map(int, tree["version"]))
        lenses = {str(each["intrinsicId"]): each for each in tree["intrinsics"]}
        poses = {str(each["poseId"]): each["pose"]["transform"] for each in tree.get("poses", ())}
        shots = []
        for view in limited(tree["views"]):
            if "rigId" in view and str(view.get("isPoseIndependant")).lower() in ("0", "false"):
                raise ReconError(f"{path} has a camera rig, which is not supported. Solve it without the rig")
            if pose := poses.get(str(view.get("poseId"))):
                matrix, *rest = _lens(path, lenses[str(view["intrinsicId"])], version)
                # World to camera by columns is camera to world by rows.
                camera = posed(matrix, np.c_[numbers(pose["rotation"], 3, 3), numbers(pose["center"], 3)])
                shots.append(Shot.of(name := str(view["path"]), camera, *rest, {"image": name}))

    def points() -> np.ndarray:
        with parsing(path, "Meshroom's SfM data"):
            return numbers([each["X"] for each in tree.get("structure") or ()], -1, 3)

    return Calibration(path, shots, points=points)


def _lens(path: Path, lens: dict[str, Any], version: tuple[int, ...]) -> tuple[Any, ...]:
    width, height = image_size(lens["width"], lens["height"])
    if version < (1, 2, 2):
        fx, fy = np.broadcast_to(numbers(lens["pxFocalLength"]), 2)
    else:
        fx = fy = float(lens["focalLength"]) * width / float(lens["sensorWidth"])
        ratio = float(lens.get("pixelRatio", 1))
        if version >= (1, 2, 11):
            fx /= ratio
        else:
            fy *= ratio if version >= (1, 2, 5) else 1 / ratio
    cx, cy = numbers(lens["principalPoint"], 2) + np.array([width, height]) / 2 * (version >= (1, 2, 1))

    model, terms = lens.get("distortionType", lens["type"]), tuple(numbers(lens.get("distortionParams") or []).tolist())
    distortion = {
        **dict.fromkeys(["none", "pinhole"], Distortion()),
        **dict.fromkeys(["radial1", "radial3", "radialk1", "radialk3"], Distortion(terms)),
        **dict.fromkeys(["fisheye4", "fisheye"], Distortion(terms, fisheye=True)),
        "brown": Distortion(terms[:3], (*terms, 0, 0, 0, 0, 0)[3:5]),
        "fisheye1": Distortion(field_of_view=sum(terms)),
    }.get(model)
    if distortion is None or "equidistant" in lens["type"] or lens.get("undistortionType", "none") != "none":
        raise ReconError(f"{path}: the lens model of intrinsic {lens['intrinsicId']} is not supported. Use radial3")
    return intrinsics(fx, fy, cx, cy, first_centre=0), (width, height), distortion
