"""The native layout, which extends those of IDR, NeuS and RNb-NeuS: docs/captures.md."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from recon.data.camera import Camera
from recon.data.layout import Layout
from recon.data.readers import LayoutReader
from recon.files import atomic


class Native(LayoutReader):
    marks = ("cameras.npz", "cameras_sphere.npz")
    layout = Layout()


def write_cameras(folder: Path, cameras: Mapping[int, Camera]) -> None:
    matrices = {f"world_mat_{index}": np.r_[camera.projection, [[0, 0, 0, 1]]] for index, camera in cameras.items()}
    with atomic(folder / Native.marks[0]) as file:
        np.savez(file, allow_pickle=False, **matrices)
