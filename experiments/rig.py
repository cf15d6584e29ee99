"""Accuracy and time of `calibrate` and `poses` on a simulated rig: `python -m experiments.rig [CAPTURE ...]`.

A CAPTURE has cameras, which are taken away and found again: from its masks, or with --colmap from its photographs.
"""

import argparse
import json
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import recon
from recon.data.readers import read_capture
from recon.rig.cameras import triangulate
from tests.rig import studio

# 612 x 512 pixels, and about 0.25 mm to a pixel at the object.
NEAR, FAR = studio.Lens(612, 512, 1370), studio.Lens(612, 512, 2540, (-0.2, 0, 0, 0))
MIDDLE = (0, 0, 30)


def timed(name: str, verb: Callable[..., dict[str, Any]], *arguments: Any, **options: Any) -> None:
    start = time.process_time()
    figures = verb(*arguments, **options)
    print(f"{name}: {time.process_time() - start:.1f} s,", {k: v for k, v in figures.items() if k != "picture"})


def show_poses(out: Path, true: list[np.ndarray], middle: Any = MIDDLE, **options: bool) -> None:
    found = studio.read_poses(out)
    errors = studio.pose_errors(found.values(), [true[index] for index in found], middle, **options)
    print("  degrees, mm at the object, mm at the camera: mean", np.mean(errors, 1), "largest", np.max(errors, 1))


def cameras(folder: Path, random: np.random.Generator) -> None:
    for kind in ("checker", "charuco", "grid"):
        poses = [*studio.waved(15, (100, 80), 350, random, sway=0.04)]
        for name, mount in (("left", np.eye(4)), ("right", studio.RIGHT)):
            studio.write_boards(
                folder / kind / name, NEAR, studio.pattern(kind), 10, [mount @ p for p in poses], random
            )
        timed(kind, recon.calibrate, "camera", folder / kind, folder / f"{kind}.json", square=10)
        found = json.loads((folder / f"{kind}.json").read_text())["cameras"]
        focal = max(abs(each["K"][0][0] / NEAR.focal - 1) for each in found)
        print(f"  focal {focal:.3%}, baseline {np.linalg.norm(found[1]['t'] - studio.RIGHT[:3, 3]):.3f} mm")


def lights(folder: Path, random: np.random.Generator) -> None:
    rigs = {
        "near": (NEAR, 350, 15, 90, {}),
        "far": (FAR, 650, 16, 300, {}),
        "faulty": (NEAR, 350, 15, 90, {"ambient": 0.1, "vignetting": 2, "flicker": 0.002}),
    }
    for name, (lens, distance, count, radius, faults) in rigs.items():
        true, poses = (
            studio.leds(count, random, distance, radius),
            studio.waved(8, (90, 70), distance, random, sway=0.01),
        )
        data = studio.write_target(folder / name, lens, true, (90, 70), poses, random, **faults)
        lens.write(data / "camera.json")
        timed(f"lights, {name}", recon.calibrate, "lights", data, folder / f"{name}.json", target=(90, 70))
        found = json.loads((folder / f"{name}.json").read_text())["lights"]
        errors = np.linalg.norm(
            [np.subtract(a["position"], b["position"]) for a, b in zip(found, true, strict=True)], axis=1
        )
        print(f"  positions: mean {errors.mean():.2f} mm, largest {errors.max():.2f} mm")
        shutil.rmtree(data)


def boards(folder: Path, random: np.random.Generator) -> None:
    true, flip = studio.orbit(np.arange(20) * 18, 30, aim=(0, 0, 25)), studio.pose((180, 0, 0), (-70, 56, 0))
    for kind in ("charuco", "grid"):
        data, balls = folder / f"under-{kind}", studio.LUMP * [1.2, -1.2, -1.2, 1.2] + [70, 56, 0, 0]
        studio.write_boards(data, NEAR, studio.pattern(kind), 14, [each @ flip for each in true], random, balls)
        timed(
            f"{kind} under the object",
            recon.poses,
            data,
            f"{data}-out",
            square=14,
            camera=NEAR.write(folder / "c.json"),
        )
        show_poses(
            Path(f"{data}-out"), [each @ studio.pose(shift=(-70, 56, 0)) for each in true], (70, -56, 30), align=False
        )


def turntables(folder: Path, random: np.random.Generator) -> None:
    for name, stops, mounts in (("one camera", 20, [np.eye(4)]), ("stereo", 36, [np.eye(4), studio.RIGHT])):
        angles = np.arange(stops) * 360 / stops + random.normal(0, 0.3, stops)
        true = [mount @ each for mount in mounts for each in studio.orbit(angles)]
        data = studio.write_masks(folder / name, NEAR, true, studio.LUMP * 1.2 - [0, 0, 8, 0])
        length = {"distance": np.hypot(*np.linalg.inv(true[0])[:2, 3])} if len(mounts) == 1 else {}
        timed(
            f"turntable, {name}",
            recon.poses,
            data,
            f"{data}-out",
            camera=NEAR.write(folder / "c.json", mounts),
            **length,
        )
        show_poses(Path(f"{data}-out"), true)


def found_again(folder: Path, source: Path, colmap: bool, stereo: bool) -> None:
    views = read_capture(source).views
    true = [np.r_[np.c_[v.camera.rotation, -v.camera.rotation @ v.camera.centre], [[0, 0, 0, 1]]] for v in views]
    shutil.copytree(source / (kind := "image" if colmap else "mask"), folder / "in" / kind)
    mounts = [each @ np.linalg.inv(true[0]) for each in true[: 1 + stereo]]
    rig = [{"K": views[0].camera.intrinsics.tolist(), "R": m[:3, :3].tolist(), "t": m[:3, 3].tolist()} for m in mounts]
    if not colmap:
        (folder / "in/camera.json").write_text(json.dumps({"cameras": rig}))
    timed(source.name, recon.poses, folder / "in", folder / "out", method="colmap" if colmap else "turntable")
    middle = triangulate(np.array(true), np.tile([0, 0, 1.0], (len(true), 1)))
    show_poses(folder / "out", true, middle, rescale=not stereo)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("captures", metavar="CAPTURE", nargs="*", type=Path)
    parser.add_argument("--colmap", action="store_true")
    parser.add_argument("--stereo", action="store_true", help="the views come in pairs")
    parser.add_argument("--only", choices=("cameras", "lights", "boards", "turntables"))
    options = parser.parse_args()
    np.set_printoptions(precision=3, suppress=True)
    for capture in options.captures:
        with TemporaryDirectory() as place:
            found_again(Path(place), capture, options.colmap, options.stereo)
    for part in () if options.captures else (cameras, lights, boards, turntables):
        if options.only in (None, part.__name__):
            with TemporaryDirectory() as place:
                part(Path(place), np.random.default_rng(0))
