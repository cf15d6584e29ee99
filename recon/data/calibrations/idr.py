"""IDR's and NeuS's archive of projection matrices."""

from functools import partial
from pathlib import Path

from numpy import ndarray

from recon.data.arrays import read_npz
from recon.data.calibrations.shot import Calibration, Shape, Shot, projecting
from recon.data.camera import Camera


def read(path: Path) -> Calibration:
    matrices = read_npz(path, r"world_mat_\d{1,9}")

    # Late, because views without a mask may have a placeholder.
    def camera(name: str, matrix: ndarray, _: Shape) -> Camera:
        return projecting(matrix, f"{path}: {name}")

    shots = [Shot(name.removeprefix("world_mat_"), partial(camera, name, each)) for name, each in matrices.items()]
    return Calibration(path, shots, "world_mat_{}")
