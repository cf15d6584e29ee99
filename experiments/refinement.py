"""Pose refinement: turn each camera about the object's centre and shift it, train, and score against the truth.

The capture needs mesh_gt.ply and exact cameras. `aligned` is the mean distance from the truth's visible points to the
mesh, after the rigid motion that minimises it.
"""

import tempfile
import time
from argparse import ArgumentParser
from dataclasses import replace
from pathlib import Path

import numpy as np
import trimesh
from scipy.spatial.transform import Rotation

import recon
from recon.data.camera import Camera
from recon.data.readers import read_capture
from recon.data.readers.native import write_cameras
from recon.evaluate.protocols import scan_error
from recon.evaluate.surface import Surface
from recon.evaluate.visibility import Sight


def common(shifts: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """The shift and the growth of the whole frame that best explain those of cameras at these places."""
    whole = np.dstack([np.tile(np.eye(3), (len(centres), 1, 1)), centres])
    return np.linalg.lstsq(whole.reshape(-1, 4), shifts.ravel())[0]


def errors(centres: np.ndarray, degrees: float, shift: float, seed: int, centred: bool) -> tuple[Rotation, np.ndarray]:
    """Of equal size and in random directions. `centred` takes out the part that moves or scales the whole frame."""
    ways = np.random.default_rng(seed).normal(size=(2, len(centres), 3))
    axes, ways = ways / np.linalg.norm(ways, axis=2, keepdims=True)
    if centred:
        frame = common(ways, centres)
        axes, ways = axes - axes.mean(0), ways - frame[:3] - frame[3] * centres
    return Rotation.from_rotvec(axes * degrees, degrees=True), ways * shift


def perturbed(cameras: list[Camera], middle: np.ndarray, turns: Rotation, shifts: np.ndarray) -> list[Camera]:
    return [
        replace(camera, rotation=camera.rotation @ turn.T, centre=turn @ (camera.centre - middle) + middle + shift)
        for camera, turn, shift in zip(cameras, turns.as_matrix(), shifts, strict=True)
    ]


def motions(old: list[Camera], new: list[Camera], middle: np.ndarray) -> np.ndarray:
    """Each camera's turn about `middle` in degrees, and its shift."""
    turns = Rotation.from_matrix([b.rotation.T @ a.rotation for a, b in zip(old, new, strict=True)])
    shifts = [b.centre - middle for b in new] - turns.apply([a.centre - middle for a in old])
    return np.c_[turns.as_rotvec(degrees=True), shifts]


def score(mesh: Path, capture: Path) -> str:
    seen = Sight.of(Surface.read(capture / "mesh_gt.ply"), read_capture(capture).views, 20_000).points
    return f"Chamfer {recon.eval(mesh, capture)['chamfer']:.4f}, aligned {scan_error(Surface.read(mesh), seen):.4f}"


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("capture", type=Path)
    parser.add_argument("overrides", nargs="*", help="as in method=mvps components.poses.learn=true")
    parser.add_argument("--degrees", type=float, default=1.0)
    parser.add_argument("--shift", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--centred", action="store_true", help="take the motion of the whole frame out of the errors")
    arguments = parser.parse_intermixed_args()

    views = read_capture(arguments.capture).views
    exact, middle = [view.camera for view in views], trimesh.load_mesh(arguments.capture / "mesh_gt.ply").bounds.mean(0)
    centres = np.array([camera.centre for camera in exact]) - middle
    drawn = errors(centres, arguments.degrees, arguments.shift, arguments.seed, arguments.centred)
    with tempfile.TemporaryDirectory() as name:
        data, run = Path(name, "data"), Path(name, "run")
        write_cameras(data, dict(zip((view.index for view in views), perturbed(exact, middle, *drawn), strict=True)))
        for path in arguments.capture.iterdir():
            if path.name not in ("cameras.npz", "mesh_gt.ply", "normal_gt"):
                (data / path.name).symlink_to(path.resolve())
        began = time.process_time()
        mesh = recon.train(data, run, overrides=arguments.overrides).mesh
        print(f"{time.process_time() - began:.0f} CPU seconds")
        if (run / "refined/cameras.npz").exists():
            (run / "refined/cameras.npz").replace(data / "cameras.npz")
        left = motions(exact, [view.camera for view in read_capture(data).views], middle)
        print("Cameras: {:.3f} degrees and {:.3f}".format(*np.linalg.norm(left.reshape(-1, 2, 3), axis=2).mean(0)))
        print(score(mesh, arguments.capture))


if __name__ == "__main__":
    main()
