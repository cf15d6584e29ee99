"""What a camera file says about one view."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.data.arrays import MAX_CAMERAS
from recon.data.camera import Camera
from recon.data.lens import Distortion
from recon.errors import ReconError

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Shot:
    name: str
    camera: Callable[[Shape], Camera]
    """For images of the given height and width."""
    size: tuple[int, int] | None = None
    """The width and height that were calibrated, if known."""
    distortion: Distortion = field(default_factory=Distortion)
    files: Mapping[str, str] = field(default_factory=dict)
    """Its `image` and `mask`, if the camera file names them, from its folder."""
    has_flash: bool = False
    """Whether the camera file says that its image was taken with flash."""

    @classmethod
    def of(cls, name: str, camera: Camera, *rest: Any) -> Shot:
        return cls(name, lambda _: camera, *rest)

    def camera_for(self, shape: Shape, mask_path: Path) -> Camera:
        """Images may have been scaled since the calibration, but not cropped or turned."""
        (height, width), (across, down) = shape, self.size or shape[::-1]
        camera = self.camera((down, across))
        if (across, down) == (width, height):
            return camera
        x, y = width / across, height / down
        if abs(x - y) > max(x, 1) * (1 / across + 1 / down):
            raise ReconError(
                f"{mask_path} is {width} x {height}, but its camera was calibrated for {across} x {down}. "
                "Save it at that size or in proportion, and not turned"
            )
        scaling = np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])
        return replace(camera, intrinsics=scaling @ camera.intrinsics)


@dataclass(frozen=True)
class Calibration:
    path: Path
    shots: Sequence[Shot]
    entry: str | None = None
    """For a file that must hold every view by number: its name for a view's entry, such as `world_mat_{}`."""
    points: Callable[[], Float[ndarray, "n 3"]] = lambda: np.zeros((0, 3))
    sphere: tuple[Float[ndarray, "3"], float] | None = None
    """These two are as in `Capture`."""


def limited[Record](records: Iterable[Record]) -> list[Record]:
    if len(first := list(islice(records, MAX_CAMERAS + 1))) > MAX_CAMERAS:
        raise ValueError(f"it has more than {MAX_CAMERAS:,} cameras, the limit")
    return first


def numbers(values: Any, *shape: int) -> ndarray:
    """Finite floats, from numbers or their texts."""
    array = np.array(values, float).reshape(shape or -1)
    if not (np.abs(array) < 1e30).all():
        raise ValueError("a number is not finite")
    return array


def image_size(width: Any, height: Any) -> tuple[int, int]:
    across, down = (round(side) for side in numbers([width, height]))
    if min(across, down) < 1:
        raise ValueError(f"an image size is {across} x {down}")
    return across, down


def intrinsics(fx: float, fy: float, cx: float, cy: float, skew: float = 0, *, first_centre: float) -> ndarray:
    """`first_centre` is the coordinate that the format gives to the centre of the first pixel."""
    if not (fx > 0 and fy > 0):
        raise ValueError("a focal length is not above zero")
    return numbers([fx, skew, cx - first_centre, 0, fy, cy - first_centre, 0, 0, 1], 3, 3)


def posed(matrix: Float[ndarray, "3 3"], to_world: Float[ndarray, "rows 4"]) -> Camera:
    """From a camera-to-world matrix in OpenCV's axes, which may be scaled."""
    left, scales, right = np.linalg.svd(to_world[:3, :3])
    if np.linalg.det(to_world[:3, :3]) <= 0 or scales[0] > 1.02 * scales[2]:
        raise ValueError("a pose is mirrored or sheared")
    return Camera(matrix, (left @ right).T, to_world[:3, 3])


def projecting(projection: ndarray, name: str) -> Camera:
    """From K[R|t]. It keeps the rays even if R is not quite a rotation."""
    is_matrix = projection.shape in ((3, 4), (4, 4)) and (np.abs(projection) < 1e30).all()
    if not is_matrix or np.linalg.matrix_rank(projection[:3, :3]) < 3:
        raise ReconError(f"{name} must be a finite 4 x 4 matrix with K[R|t] in its first three rows")
    return Camera.from_projection(projection[:3])
