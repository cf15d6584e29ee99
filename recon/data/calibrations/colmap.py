"""COLMAP's sparse models, as text or binary. pycolmap is not used: it refuses text that other tools write."""

import io
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import dropwhile, islice
from pathlib import Path
from typing import Any

import numpy as np

from recon.data.calibrations.shot import Calibration, Shot, image_size, intrinsics, limited, numbers
from recon.data.camera import Camera
from recon.data.lens import Distortion
from recon.data.paths import entry
from recon.data.text import MAX_BYTES, SEPARATORS, is_number, parsing, read_bytes, read_lines
from recon.errors import ReconError

# In the order of their numbers in binary files. k is radial, d divides, p is tangential and s is a thin prism.
MODELS = {
    "SIMPLE_PINHOLE": "f cx cy",
    "PINHOLE": "f f cx cy",
    "SIMPLE_RADIAL": "f cx cy k",
    "RADIAL": "f cx cy k k",
    "OPENCV": "f f cx cy k k p p",
    "OPENCV_FISHEYE": "f f cx cy k k k k",
    "FULL_OPENCV": "f f cx cy k k p p k d d d",
    "FOV": "f f cx cy omega",
    "SIMPLE_RADIAL_FISHEYE": "f cx cy k",
    "RADIAL_FISHEYE": "f cx cy k k",
    "THIN_PRISM_FISHEYE": "f f cx cy k k p p k k s s",
}
Take = Callable[[str], tuple[Any, ...]]
"""Unpacks the next bytes of a binary file."""


def read(folder: Path) -> Calibration:
    suffix = ".bin" if entry(folder, "cameras.bin").exists() else ".txt"
    cameras, images, points = (entry(folder, name + suffix) for name in ("cameras", "images", "points3D"))
    with parsing(cameras, "COLMAP's list of cameras"):
        records = _binary(cameras, _camera_record) if suffix == ".bin" else _text(cameras)
        lenses = {int(number): _lens(cameras, *rest) for number, *rest in limited(records)}
    with parsing(images, "COLMAP's list of images"):
        records, shots = _binary(images, _image_record) if suffix == ".bin" else filter(_is_pose, _text(images, 9)), []
        for _, *pose, number, name in limited(records):
            if int(number) not in lenses:
                raise ReconError(f"{cameras} lacks camera {number}, which {name} uses. Export the model again")
            matrix, *rest = lenses[int(number)]
            rotation = _rotation(numbers(pose[:4]))
            shots.append(Shot.of(name, Camera(matrix, rotation, -numbers(pose[4:]) @ rotation), *rest))
    return Calibration(images, shots, points=partial(_points, points))


def _points(path: Path) -> np.ndarray:
    with parsing(path, "COLMAP's list of points"):
        records = _binary(path, _point_record) if path.suffix.lower() == ".bin" else _text(path, 4)
        return numbers([record[1:4] for record in records] if path.exists() else [], -1, 3)


def _rotation(quaternion: np.ndarray) -> np.ndarray:
    if abs(np.linalg.norm(quaternion) - 1) > 0.01:
        raise ValueError(f"the quaternion {quaternion} is not of unit length")
    w, x, y, z = quaternion / np.linalg.norm(quaternion)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    return np.eye(3) + 2 * w * cross + 2 * cross @ cross


def _lens(path: Path, model: str, width: Any, height: Any, *values: Any) -> tuple[Any, ...]:
    if (model := model.upper()) not in MODELS:
        raise ReconError(f"{path}: camera model {model} is not supported. Run colmap image_undistorter first")
    if len(kinds := MODELS[model].split()) != len(values):
        raise ValueError(f"{model} has {len(kinds)} parameters, not {len(values)}")

    def of(kind: str) -> tuple[float, ...]:
        return tuple(value for each, value in zip(kinds, numbers(values).tolist(), strict=True) if each == kind)

    matrix = intrinsics(of("f")[0], of("f")[-1], *of("cx"), *of("cy"), first_centre=0.5)
    distortion = Distortion(
        of("k"), of("p") or (0, 0), of("d"), (), of("s") or (0, 0), "FISHEYE" in model, sum(of("omega"))
    )
    return matrix, image_size(width, height), distortion


def _text(path: Path, splits: int = 0) -> Iterator[Sequence[Any]]:
    rows = (re.split(SEPARATORS, line, maxsplit=splits) for _, line in read_lines(path, MAX_BYTES))
    # A title does not begin with a number.
    yield from dropwhile(lambda fields: not is_number(fields[0]), rows)


def _is_pose(fields: Sequence[str]) -> bool:
    """Lines are told apart by content, because editors drop the empty line of an image without points."""
    rest = re.split(SEPARATORS, fields[-1], maxsplit=8)
    if len(fields) == 10 and (len(rest) == 1 or not all(map(is_number, rest[:8]))):
        return True
    if len(fields) not in (3, 6, 9, 10) or not all(map(is_number, fields[:9])):
        raise ValueError(f"the line '{' '.join(fields)[:60]}' is neither a pose nor points")
    return False


def _binary(path: Path, record: Callable[[Take], Sequence[Any]]) -> Iterator[Sequence[Any]]:
    """Nothing is allocated from a count: a record that the file does not hold is an error."""
    file = io.BytesIO(read_bytes(path))

    def take(layout: str) -> tuple[Any, ...]:
        return struct.unpack(f"<{layout}", file.read(struct.calcsize(f"<{layout}")))

    yield from (record(take) for _ in range(*take("Q")))


def _camera_record(take: Take) -> Sequence[Any]:
    number, model, *size = take("IiQQ")
    name = dict(enumerate(MODELS)).get(model, str(model))
    return number, name, *size, *take(f"{len(MODELS.get(name, '').split())}d")


def _image_record(take: Take) -> Sequence[Any]:
    pose, name = take("I7dI"), b"".join(islice(iter(lambda: take("c")[0], b"\0"), 4096))
    take(f"{24 * take('Q')[0]}x")
    return *pose, name.decode()


def _point_record(take: Take) -> Sequence[Any]:
    *record, track = take("Q3d11xQ")
    take(f"{8 * track}x")
    return record
