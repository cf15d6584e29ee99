"""One view of a run side by side: the input normals, the shaded mesh, and its error where there is a true mesh."""

from argparse import ArgumentParser
from pathlib import Path

import cv2
import numpy as np

from recon.data.images import FLIP_YZ, write_image
from recon.data.readers import read_capture
from recon.evaluate.surface import Surface

parser = ArgumentParser(description=__doc__)
parser.add_argument("mesh", type=Path)
parser.add_argument("capture", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--view", type=int, default=0)
parser.add_argument("--largest-error", type=float, default=0.25, help="the top of the colour scale")
arguments = parser.parse_args()

view = read_capture(arguments.capture).views[arguments.view]
camera, (rows, columns) = view.camera, np.nonzero(view.mask)
points, normals = Surface.read(arguments.mesh).cast(camera.centre, camera.directions(columns, rows))
light = np.array([-0.45, -0.55, -0.7]) @ camera.rotation
panels = [(0.2 + 0.75 * (normals @ light).clip(0))[:, None] * [1, 0.96, 0.9]]
if "normal" in view.cues:
    panels.insert(0, view.cues["normal"]() @ camera.rotation.T * FLIP_YZ / 2 + 0.5)
if (truth := arguments.capture / "mesh_gt.ply").exists():
    error = Surface.read(truth).closest(np.nan_to_num(points))[0] * np.isfinite(points[:, 0])
    level = (255 * (error / arguments.largest_error).clip(0, 1)).astype(np.uint8)
    panels.append(cv2.applyColorMap(level[:, None], cv2.COLORMAP_VIRIDIS)[:, 0, ::-1] / 255)

image = np.ones((len(panels), np.ptp(rows) + 21, np.ptp(columns) + 21, 3))
image[:, rows - rows.min() + 10, columns - columns.min() + 10] = np.nan_to_num(panels, nan=1)
write_image(arguments.out, (np.hstack(image).clip(0, 1) * 255).astype(np.uint8))
