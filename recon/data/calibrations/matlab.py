"""`Calib_Results.mat` of the MATLAB calibration toolbox."""

import logging
from pathlib import Path

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.data.arrays import read_mat
from recon.data.calibrations.shot import Calibration, Shot, numbers, projecting
from recon.data.text import parsing

log = logging.getLogger(__name__)


def read(path: Path, intrinsics: Float[ndarray, "3 3"] | None = None) -> Calibration:
    arrays, shots = read_mat(path, r"KK|[RT]c_\d{1,9}"), []
    with parsing(path, "a calibration with KK, Rc_1 and Tc_1"):
        matrix = numbers(arrays["KK"], 3, 3) if intrinsics is None else intrinsics
        for name in (name[3:] for name in arrays if name.startswith("Rc_")):
            pose = np.c_[numbers(arrays[f"Rc_{name}"], 3, 3), numbers(arrays[f"Tc_{name}"], 3)]
            if np.abs(pose[:, :3] @ pose[:, :3].T - np.eye(3)).max() > 1e-3:
                log.warning("Warning: Rc_%s in %s is not quite a rotation. Its rays are kept as they are", name, path)
            shots.append(Shot.of(name, projecting(matrix @ pose, f"{path}: KK [Rc_{name} Tc_{name}]")))
    return Calibration(path, shots, "Rc_{}")
