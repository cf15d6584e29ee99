"""Scoring against a partial scan."""

import numpy as np
from jaxtyping import Float
from numpy import ndarray
from scipy.spatial.transform import Rotation

from recon.evaluate.surface import Surface

ALIGNMENT_STEPS, ALIGNMENT_POINTS, ALIGNMENT_FLOOR = 15, 10_000, 0.05


def scan_error(mesh: Surface, scan: Float[ndarray, "n 3"]) -> float:
    """The mean distance from a partial scan to the mesh, after the rigid motion that minimises it.

    That is point-to-plane ICP, with weights that turn least squares into least distances.
    """
    sample = np.sort(np.random.default_rng(0).permutation(len(scan))[:ALIGNMENT_POINTS])
    for _ in range(ALIGNMENT_STEPS):
        points, pivot = scan[sample], scan.mean(0)
        distance, face, nearest = mesh.closest(points)
        normals = mesh.normals(face)
        motions = np.c_[np.cross(points - pivot, normals), normals]
        weighted = motions / np.maximum(distance, ALIGNMENT_FLOOR)[:, None]
        gaps = np.einsum("ni,ni->n", nearest - points, normals)
        step = np.linalg.lstsq(weighted.T @ motions, weighted.T @ gaps)[0]
        scan = Rotation.from_rotvec(step[:3]).apply(scan - pivot) + pivot + step[3:]
        if np.abs(motions @ step).mean() < 0.005 * distance.mean():
            break
    return float(mesh.closest(scan)[0].mean())
