"""Write a test shape with thin parts and holes, 110 mm across: python experiments/lantern.py OUT.ply

A pierced base, six wire ribs 2.4 mm thick, a twisted blade 1.6 mm thick with three windows, and a ring to hang it by.
"""

import sys

import mcubes
import numpy as np
import trimesh

STEP = 0.3  # mm


def distance(x: np.ndarray, y: np.ndarray, z: np.ndarray) -> np.ndarray:
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    spoke = (angle + np.pi / 6) % (np.pi / 3) - np.pi / 6
    along, across = radius * np.cos(spoke), radius * np.sin(spoke)
    base = np.maximum(radius - 26, np.abs(z + 38) - 3)
    base = np.maximum(base, 4 - np.hypot(along - 15, across))
    ribs = np.maximum(np.hypot(np.hypot(along, z + 8) - 38, across) - 1.2, -38 - z)
    u, v = x * np.cos(z / 18) + y * np.sin(z / 18), y * np.cos(z / 18) - x * np.sin(z / 18)
    blade = np.maximum.reduce(np.broadcast_arrays(np.abs(v) - 0.8, np.abs(u) - 12, np.abs(z + 4) - 34))
    for height in (-22, -6, 10):
        blade = np.maximum(blade, 4.5 - np.hypot(u, z - height))
    ring = np.hypot(np.hypot(x, z - 41) - 9, y) - 2
    cap = np.sqrt(radius**2 + (z - 30) ** 2) - 5
    parts = np.stack(np.broadcast_arrays(base, ribs, blade, ring, cap))
    return -np.logaddexp.reduce(-3 * parts, axis=0) / 3  # rounds the joints


if __name__ == "__main__":
    side, heights = np.arange(-42.07, 42, STEP), np.arange(-44.13, 55, STEP)
    volume = np.stack([distance(side[:, None], side[None], np.array(z)) for z in heights], -1)
    vertices, faces = mcubes.marching_cubes(-volume, 0)
    mesh = trimesh.Trimesh(vertices * STEP, faces)
    mesh.fix_normals()
    mesh.export(sys.argv[1])
