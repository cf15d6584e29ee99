"""One view's 3 x 3 intrinsics, as text."""

from pathlib import Path

import numpy as np

from recon.data.calibrations.shot import Calibration, Shot, numbers, projecting
from recon.data.text import as_table, parsing, read_rows


def read(path: Path) -> Calibration:
    with parsing(path, "a 3 x 3 matrix"):
        matrix = numbers(as_table(read_rows(path), (3,), path), 3, 3)
        if matrix[2].tolist() != [0, 0, 1]:
            raise ValueError("its last row is not 0 0 1")
    return Calibration(path, [Shot.of("0", projecting(np.c_[matrix, np.zeros(3)], str(path)))])
