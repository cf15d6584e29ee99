"""The CPU time of `recon eval` for a million faces against a million, under each protocol."""

import shutil
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import trimesh
from measure import python

from recon.evaluate.protocols import PROTOCOLS

FACES = 1_000_000


def refined(path: Path) -> trimesh.Trimesh:
    """With its largest faces split until there are a million."""
    mesh = trimesh.load_mesh(path)
    while (lacking := FACES - len(mesh.faces)) > 0:
        mesh = mesh.subdivide(np.argsort(-mesh.area_faces)[: -(-lacking // 3)])
    return mesh


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("mesh", type=Path)
    parser.add_argument("capture", type=Path, help="a native one, with mesh_gt.ply and normal_gt/")
    parser.add_argument("protocols", nargs="*", default=list(PROTOCOLS))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        shutil.copy(arguments.capture / "cameras.npz", folder)
        for name in ("mask", "normal_gt"):
            shutil.copytree(arguments.capture / name, folder / name)
        refined(arguments.capture / "mesh_gt.ply").export(folder / "mesh_gt.ply")
        refined(arguments.mesh).export(folder / "mesh.ply")
        for protocol in arguments.protocols:
            cost = python("-m", "recon", "eval", folder / "mesh.ply", folder, "--protocol", protocol)
            print(f"{protocol:12} {cost.cpu_seconds:5.1f} s of CPU {cost.seconds:5.1f} s {cost.gigabytes:5.2f} GB")


if __name__ == "__main__":
    main()
