"""Cameras as plain matrices: IDR's and NeuS's archive, the MATLAB calibration toolbox's results, and one view's K."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.data.arrays import read_mat, read_npz
from recon.data.calibrations.shot import Calibration, Shot, numbers, projecting
from recon.data.text import as_table, parsing, read_rows

log = logging.getLogger(__name__)

POINTS, MOST_POINTS = "sparse_points.txt", 50_000


def read_idr(path: Path) -> Calibration:
    matrices = read_npz(path, r"world_mat_\d{1,9}|scale_mat_0")
    scaling, sphere = matrices.pop("scale_mat_0", None), None
    if scaling is not None and scaling.shape == (4, 4) and np.isfinite(scaling).all():
        sphere = scaling[:3, 3], float(np.linalg.norm(scaling[:3, 0]))
    # WildLight's addition.
    lit = {name.split("_")[-1] for name, each in read_npz(path, r"light_energy_\d{1,9}").items() if each.any()}

    def shot(name: str) -> Shot:
        # Its matrix is checked late, because views without a mask may have a placeholder.
        view = name.removeprefix("world_mat_")
        return Shot(view, lambda _: projecting(matrices[name], f"{path}: {name}"), has_flash=view in lit)

    return Calibration(path, list(map(shot, matrices)), "world_mat_{}", partial(_points, path.parent / POINTS), sphere)


def _points(path: Path) -> Float[ndarray, "n 3"]:
    return as_table(read_rows(path), (3,), path) if path.exists() else np.zeros((0, 3))


def read_matlab(path: Path, intrinsics: Float[ndarray, "3 3"] | None = None) -> Calibration:
    arrays, shots = read_mat(path, r"KK|[RT]c_\d{1,9}"), []
    with parsing(path, "a calibration with KK, Rc_1 and Tc_1"):
        matrix = numbers(arrays["KK"], 3, 3) if intrinsics is None else intrinsics
        for name in (name[3:] for name in arrays if name.startswith("Rc_")):
            pose = np.c_[numbers(arrays[f"Rc_{name}"], 3, 3), numbers(arrays[f"Tc_{name}"], 3)]
            if np.abs(pose[:, :3] @ pose[:, :3].T - np.eye(3)).max() > 1e-3:
                log.warning("Warning: Rc_%s in %s is not quite a rotation. Its rays are kept as they are", name, path)
            shots.append(Shot.of(name, projecting(matrix @ pose, f"{path}: KK [Rc_{name} Tc_{name}]")))
    return Calibration(path, shots, "Rc_{}")


def read_single(path: Path) -> Calibration:
    with parsing(path, "a 3 x 3 matrix"):
        matrix = numbers(as_table(read_rows(path), (3,), path), 3, 3)
        if matrix[2].tolist() != [0, 0, 1]:
            raise ValueError("its last row is not 0 0 1")
    return Calibration(path, [Shot.of("0", projecting(np.c_[matrix, np.zeros(3)], str(path)))])
