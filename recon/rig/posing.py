"""The `poses` verb."""

import json
import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy import ndarray

from recon.data.camera import Camera
from recon.data.capture import Capture, View
from recon.data.convert import check_outside, write_capture
from recon.data.lens import Distortion, undistorted
from recon.data.lights import Lights, lights_tree
from recon.data.paths import key
from recon.data.readers import Reader, find_reader, reading_settings
from recon.data.text import as_table, read_rows
from recon.errors import ReconError
from recon.files import atomic_folder, write_bytes
from recon.rig import board_poses, turntable
from recon.rig.boards import find_board, marker_family
from recon.rig.calibration import check_lengths
from recon.rig.cameras import Posed, RigCamera, Solution, Station, centre, read_rig, rms, triangulate
from recon.rig.colmap import colmap_poses
from recon.rig.display import grey, photograph, write_sheet

log = logging.getLogger(__name__)

Location = str | PathLike[str]
LEAST_POSED = 0.75
ADVICE = {
    "board": "Keep a ChArUco board or ArUco grid flat, sharp and in sight around the object, and check --camera",
    "colmap": "Take sharp photographs of a textured scene, 15 degrees apart or less",
    "turntable": "Check their masks",
}
MARK = re.compile(r"(.+?):(\d+\.?\d*),(\d+\.?\d*)(?:\+|$)")
MOST_MISS = 5
"""Between the marks of one point, in pixels."""


def poses(
    data: Location | None = None,
    out: Location | None = None,
    *,
    method: str | None = None,
    camera: Location | None = None,
    lights_frame: str | None = None,
    square: float | None = None,
    step: float | None = None,
    angles: Location | None = None,
    distance: float | None = None,
    width: float | None = None,
    length: float | None = None,
    between: Sequence[str] | None = None,
    print_board: Location | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> dict[str, Any]:
    """Write the capture in `data` to the new folder `out` with its cameras, and return their residuals.

    The options are those of the command line, which docs/calibration.md describes. Lengths are in millimetres.
    """
    check_lengths(square=square, distance=distance, width=width, length=length, step=step and abs(step))
    if print_board and not (data or out):
        return {"board": board_poses.print_board(Path(print_board), square or 20)}
    if print_board or not (data and out):
        raise ReconError("give either DATA and --out DIR, or --print-board FILE")
    if sum(map(bool, (square, distance, width, length))) > 1 or len(between or ()) != (2 if length else 0):
        raise ReconError("give at most one length: --square, --distance, --width, or --length with --between A B")
    implied = {"board": square, "turntable": step or angles or distance or width}
    methods = [*{name for name, given in implied.items() if given} | ({method} if method else set())]
    if len(methods) > 1 or set(methods) - ADVICE.keys():
        raise ReconError("--method is board (with --square), colmap, or turntable (with its angles and lengths)")
    data, out = Path(data), Path(out)
    check_outside(out, data)
    reader = find_reader(data, reading_settings(overrides, ("format",)).get("format"), needs_cameras=False)
    capture = reader.read(data, "normal")
    views, orders = capture.views, _orders(read_rig(Path(camera) if camera else None, data), capture, data)
    lamps = lights_tree({v.index: (v.lights(), v.camera) for v in views if v.lights}) if "olat" in capture.cues else {}
    if lamps.get("frame") == "world":
        raise ReconError(f"the lights of {data} are in a world frame that new poses would outdate. Give the camera's")
    if lights_frame not in ("first", "own") and (lights_frame or (len(orders) > 1 and "lights" in lamps)):
        raise ReconError(
            f"{data} has one list of lights for all the rig's cameras. Give --lights-frame first if it is in the first "
            "one's frame, as `recon calibrate lights` writes it, or --lights-frame own if it holds for each camera"
        )
    images = [lambda view=view: grey(photograph(view)) for view in views]
    family, sightings = cache(lambda: marker_family(images)), cache(lambda: find_board(images, family()))
    if not methods and capture.cues & {"image", "olat"} and family():
        methods = ["board"]
    # The turntable comes before COLMAP, since it finds out in seconds that it does not fit.
    methods = methods or ["turntable"] * capture.has_masks + ["colmap"] * ("image" in capture.cues)

    def attempt(method: str, stations: list[Station]) -> Solution:
        if method == "colmap":
            if len(orders) > 1:
                raise ReconError("COLMAP is run for one camera. For a rig, use a board or the turntable")
            return colmap_poses(views, stations)
        if not stations:
            raise ReconError("the camera is unknown. Give --camera FILE, as `recon calibrate camera` writes it")
        if method == "turntable":
            capture.require_masks("the turntable's fit")
            return turntable.turntable_poses(views, stations, _angles(views, stations, step, angles))
        if not square:
            raise ReconError(f"the board in {data} has no known size. Measure its squares, and give --square MM")
        if family() is None:
            raise ReconError(f"no markers were found in {data}, and a checkerboard has no origin. {ADVICE['board']}")
        return board_poses.board_poses(sightings(), stations, square)

    with atomic_folder(out) as folder:
        method, solution = _first_to_succeed(methods or ["turntable"], orders or [[]], attempt, views)
        if given := distance or width or length:
            measure = turntable.distance if distance else turntable.width
            found = _between(solution, views, between) if between else measure(solution)
            if solution.is_metric and abs(given / found - 1) > 0.03:
                raise ReconError(f"the stereo rig measures {found:.4g} mm, not {given:g}. Check that, or leave it out")
            solution = solution.scaled(given / found)
        figures = _write(reader, data, capture, solution, folder, lights_frame == "first", method)
    return figures | {"picture": str(out / "poses.png")}


def _first_to_succeed(
    methods: Sequence[str], orders: list[list[Station]], attempt: Callable[..., Solution], views: Sequence[View]
) -> tuple[str, Solution]:
    """A method has an attempt for each order of a rig's views, and the one that fits best counts."""
    faults = []
    for method in methods:
        log.info("Finding the poses of %d views with --method %s", len(views), method)
        solutions = []
        for order in orders:
            try:
                solutions.append(attempt(method, order))
            except ReconError as error:
                faults.append(f"{method}: {error}")
        if best := min(solutions, key=lambda each: (-len(each.views), each.residual), default=None):
            lost = ", ".join([view.name for number, view in enumerate(views) if number not in best.views][:12])
            if len(best.views) >= max(LEAST_POSED * len(views), 2):
                if lost:
                    log.warning("Leaving out the views that could not be posed: %s. %s", lost, ADVICE[method])
                return method, best
            faults.append(f"{method}: only {len(best.views)} of {len(views)} views fit, not {lost}. {ADVICE[method]}")
    raise ReconError("no poses were found.\n  " + "\n  ".join(dict.fromkeys(faults)))


def _orders(rig: list[RigCamera], capture: Capture, data: Path) -> list[list[Station]]:
    """The ways in which a rig's cameras may have taken the views: by turns, or one after the other."""
    views = capture.views
    if not rig and capture.has_cameras:
        own = [RigCamera(view.camera.intrinsics, np.zeros(5), view.mask.shape[::-1]) for view in views]
        return [[Station(*each) for each in enumerate(own)]]
    if rig and len(views) % len(rig):
        raise ReconError(f"{data} has {len(views)} views, but the rig {len(rig)} cameras. Give each camera every stop")
    numbers, count = np.arange(len(views)), len(rig)
    splits = [divmod(numbers, count), divmod(numbers, len(views) // count)[::-1]][:count] if rig else []
    lenses = [[camera.sized(view.mask.shape, data / view.name) for camera in rig] for view in views]
    return [[Station(int(at), own[i]) for own, at, i in zip(lenses, *split, strict=True)] for split in splits]


def _angles(views: Sequence[View], stations: list[Station], step: float | None, file: Location | None) -> ndarray:
    """Each stop's, in degrees. A gap in the views' numbers is a stop that was left out."""
    count = stations[-1].moment + 1
    if file:
        rows = read_rows(Path(file))
        if len(degrees := as_table(rows, (1, count), Path(file)).ravel()) != count:
            raise ReconError(f"{file} has {len(degrees)} angles, but there are {count} stops. Give one for each")
        return degrees
    numbers = np.array([view.index - views[0].index for view in views]) if count == len(views) else np.arange(count)
    numbers //= max(np.gcd.reduce(numbers), 1)
    return numbers * (step or 360 / (numbers[-1] + 1))


def _between(solution: Solution, views: Sequence[View], ends: Sequence[str]) -> float:
    """Each end is a view's camera, or a point marked in several views as `VIEW:X,Y+VIEW:X,Y`."""
    named = {key(views[number].name): each for number, each in solution.views.items()}

    def posed(name: str) -> Posed:
        if key(name) not in named:
            raise ReconError(f"--between: no posed view is named {name}. Choose from {', '.join([*named][:40])}")
        return named[key(name)]

    def point(text: str) -> ndarray:
        if not (marks := MARK.findall(text)):
            return centre(posed(text).pose)
        poses = np.array([posed(name).pose for name, _, _ in marks])
        rays = np.concatenate([posed(name).camera.rays(np.array([pixel], float)) for name, *pixel in marks])
        seen = poses[:, :3] @ np.r_[place := triangulate(poses, rays), 1]
        ways, miss = np.vecmat(rays, poses[:, :3, :3]), abs(seen / seen[:, 2:] - rays).max()
        if np.linalg.matrix_rank(ways, rtol=0.03) < 2 or not miss * posed(marks[0][0]).camera.focal < MOST_MISS:
            raise ReconError(f"--between: the rays of {text} do not cross. Mark one point in two views that lie apart")
        return place

    one, other = map(point, ends)
    if not (length := float(np.linalg.norm(one - other))):
        raise ReconError("--between names the same place twice. Give both ends of the --length")
    return length


def _write(
    reader: Reader, data: Path, capture: Capture, solution: Solution, folder: Path, carry_lights: bool, method: str
) -> dict[str, Any]:
    views, cameras, tiles, without = [], {}, [], ["truth"]
    for number, (lens, pose, pixels, errors, tile) in sorted(solution.views.items()):
        view, distortion = capture.views[number], Distortion.opencv(lens.distortion.tolist())
        tiles.append((f"{view.name}: {rms(errors):.2f} px", tile.marked(pixels, errors)))
        view = replace(view, camera=replace(view.camera, intrinsics=lens.intrinsics))
        if carry_lights:
            view = replace(view, lights=partial(_carried, view, lens))
        views.append(undistorted(view, distortion, data / view.name) if distortion else view)
        cameras[view.index] = Camera(views[-1].camera.intrinsics, pose[:3, :3], centre(pose))
    if (doubt := solution.figures.get("angle_uncertainty", 0)) > 0.1:
        log.warning("Poses may be up to %.1f degrees off. Refine them while training, or use a board", 4 * doubt)
    if not solution.is_metric:
        log.warning("The units are arbitrary. For millimetres, give --length with --between, --distance or --width")
        is_near = "olat" in capture.cues and views[0].lights and views[0].lights().near.any()
        without += sorted(capture.cues & ({"depth", "olat"} if is_near else {"depth"}))
        for cue in without[1:]:
            log.warning("Leaving out %s/, which is of no use without a length", cue)
    posed = replace(capture, views=tuple(views), points=lambda: solution.points)
    write_capture(reader, data, posed, folder, without, cameras=cameras)
    write_sheet(folder / "poses.png", tiles)
    figures = {"method": method, "views": len(views), "units": "mm" if solution.is_metric else "arbitrary"}
    figures |= {"residual": solution.residual} | {name: float(each) for name, each in solution.figures.items()}
    write_bytes(folder / "poses.json", json.dumps(figures, indent=1).encode())
    return figures


def _carried(view: View, lens: RigCamera) -> Lights:
    """The view's lights, if their file is in the frame of the rig's first camera."""
    assert view.lights
    turn, eye = view.camera.rotation, view.camera.centre
    return view.lights().moved(turn, -turn @ eye).moved(lens.mount[:3, :3], lens.mount[:3, 3]).moved(turn.T, eye)
