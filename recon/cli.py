"""The command line. It parses, calls a function of `recon`, and prints."""

import atexit
import gc
import json
import logging
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import recon
from recon.errors import on_memory_error


def _parser() -> ArgumentParser:
    parser = ArgumentParser(prog="recon", description="Accurate meshes from multi-view captures.")
    verbs = parser.add_subparsers(dest="verb", required=True, metavar="VERB")

    def verb(name: str, summary: str) -> ArgumentParser:
        return verbs.add_parser(name, help=summary, description=summary)

    demo = verb("demo", "Generate a capture and reconstruct it.")
    demo.add_argument("--out", metavar="DIR", default="runs/demo", help="default: %(default)s")
    train = verb("train", "Reconstruct a capture.")
    train.add_argument("data", metavar="DATA", help="the capture's folder")
    train.add_argument("--method", metavar="NAME", help="a preset; by default, the best for the capture's cues")
    train.add_argument("--config", metavar="FILE", action="append", default=[], help="YAML over the preset; repeatable")
    train.add_argument("--out", metavar="DIR", help="default: runs/ and the capture's name")
    for trains in (demo, train):
        earlier = trains.add_mutually_exclusive_group()
        earlier.add_argument("--resume", action="store_true", help="continue from DIR's checkpoint, if any")
        earlier.add_argument("--overwrite", action="store_true", help="replace an earlier run in DIR")
        trains.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="as in trainer.max_steps=500")

    check = verb("check", "Find wrong conventions in a capture, and draw it.")
    check.add_argument("data", metavar="DATA", help="the capture's folder")
    check.add_argument("--out", metavar="DIR", help="for the pictures; default: runs/NAME/check")
    check.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="as in data.views=6")

    export = verb("export", "Write a run's mesh as PLY, OBJ, STL or GLB.")
    export.add_argument("run", metavar="RUN", help="a checkpoint, or a folder that holds last.ckpt")
    export.add_argument("--out", metavar="FILE", required=True)
    export.add_argument("--resolution", metavar="N", type=int, help="cells along the longest side; default: as trained")
    export.add_argument("--faces", metavar="N", type=int, help="simplify to at most this many")
    export.add_argument("--texture", action="store_true", help="UV textures in place of vertex colours; GLB or OBJ")
    export.add_argument("--texture-size", metavar="N", type=int, help="texels a side; default: to suit the capture")
    export.add_argument("--data", metavar="DATA", help="the capture's folder, for --cull and --maps")
    export.add_argument("--cull", metavar="BY", action="append", default=[], help="masks or visibility; repeatable")
    export.add_argument("--maps", metavar="DIR", help="a new folder for each view's rendered depth and normals")
    export.add_argument("--refined", metavar="DIR", help="a new folder for the refined cameras.npz and lights.json")
    export.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="data.format")

    score = verb("eval", "Score a mesh against a capture's ground truth.")
    score.add_argument("mesh", metavar="MESH", help="a mesh; for normal-maps, also a folder of normal maps")
    score.add_argument("data", metavar="DATA")
    protocols = "default, luces-mv, evalmvx, supernormal, rnb-neus or normal-maps"
    score.add_argument("--protocol", metavar="NAME", default="default", help=protocols)
    score.add_argument("--skip-checks", action="store_true", help="score even what seems to be in another frame")
    score.add_argument("--json", action="store_true", help="print one JSON object")
    score.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="data.format and data.views")

    convert = verb("convert", "Write a capture of any layout in the native one.")
    convert.add_argument("data", metavar="DATA")
    convert.add_argument("--out", metavar="DIR", required=True)
    convert.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="data.format and data.normals")

    normals = verb("normals", "Write a capture with normals, albedo and confidence from its LED images.")
    normals.add_argument("data", metavar="DATA")
    normals.add_argument("--out", metavar="DIR", required=True)
    normals.add_argument("--distance", metavar="Z", type=float, help="the object's rough depth, for one near-lit view")
    normals.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="for the coarse reconstruction")

    mask = verb("mask", "Write a capture with masks, cut out of its LED images or photographs.")
    mask.add_argument("data", metavar="DATA", help="it needs no cameras, and any masks in it are not read")
    mask.add_argument("--out", metavar="DIR", required=True, help="a new folder; masks.png there shows the result")
    mask.add_argument("--source", choices=("leds", "sam"), help="default: leds, given LED images and no option for SAM")
    mask.add_argument("--point", metavar=("X", "Y"), nargs=2, type=float, help="a pixel on the object, for SAM 2")
    sides = "LEFT", "TOP", "RIGHT", "BOTTOM"
    mask.add_argument("--box", metavar=sides, nargs=4, type=float, help="or a box around it")
    mask.add_argument("--view", metavar="N", type=int, help="the view that is prompted; default: the first")
    model = "on Hugging Face, or a folder; default: facebook/sam2.1-hiera-tiny"
    mask.add_argument("--model", metavar="NAME", help=model)
    mask.add_argument("--no-repair", dest="repair", action="store_false", help="do not hold a mask to the other views")
    mask.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="data.format and data.normals")

    align = verb("align", "Move a scanned mesh, from any pose, into the frame of a capture's cameras.")
    align.add_argument("mesh", metavar="MESH")
    align.add_argument("data", metavar="DATA", help="the capture's folder; only its cameras and masks are read")
    beside = "NAME.ply, .obj, .stl or .glb; NAME.json, NAME.png and NAME_normal_gt/ go beside it"
    align.add_argument("--out", metavar="FILE", required=True, help=beside)
    align.add_argument("--reconstruction", metavar="RUN", help="a run's folder or a mesh, to add to the silhouettes")
    align.add_argument("--scale", metavar="FACTOR", default=1.0, help="from the mesh's units to the cameras', or 'fit'")
    align.add_argument("--per-view", action="store_true", help="refit each view alone, for its normal map and IoU")
    align.add_argument("--overwrite", action="store_true", help="replace earlier results")
    align.add_argument("--skip-checks", action="store_true", help="write the best attempt even if it does not fit")
    align.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="data.format")

    calibrate = verb("calibrate", "Calibrate cameras from a board, or LEDs from a white target.")
    calibrate.add_argument("what", choices=("camera", "lights"))
    calibrate.add_argument("data", metavar="DATA", help="images, in a folder for each camera; or olat/POSE/LIGHT.png")
    calibrate.add_argument("--out", metavar="FILE", required=True, help="JSON; a picture is written beside it")
    calibrate.add_argument("--target", metavar="MM", type=float, nargs=2, help="lights: its width and height")
    calibrate.add_argument("--albedo", type=float, default=0.99, help="lights: the target's; default: 0.99")
    calibrate.add_argument("--tolerance", metavar="MM", type=float, help="lights: the position uncertainty to accept")
    calibrate.add_argument("--overwrite", action="store_true", help="replace FILE and its picture")
    poses = verb("poses", "Write a capture with cameras from a board, COLMAP or a turntable's silhouettes.")
    poses.add_argument("data", metavar="DATA", nargs="?")
    poses.add_argument("--out", metavar="DIR")
    poses.add_argument("--method", choices=("board", "colmap", "turntable"), help="default: detected")
    for rig in (calibrate, poses):
        rig.add_argument("--camera", metavar="FILE", help="a calibration, or K as text; default: DATA/camera.json")
        rig.add_argument("--square", metavar="MM", type=float, help="the board's; in an ArUco grid, marker plus gap")
    poses.add_argument("--lights-frame", choices=("first", "own"), help="a rig: the camera that lights.json is in")
    poses.add_argument("--step", metavar="DEGREES", type=float, help="turntable: default: even stops of a full turn")
    poses.add_argument("--angles", metavar="FILE", help="turntable: each stop's nominal angle, in degrees")
    poses.add_argument("--distance", metavar="MM", type=float, help="turntable: from the first camera to the axis")
    poses.add_argument("--width", metavar="MM", type=float, help="turntable: the object's greatest, across the axis")
    poses.add_argument("--length", metavar="MM", type=float, help="the distance --between two places")
    poses.add_argument("--between", metavar="PLACE", nargs=2, help="a view's camera, or a point as VIEW:X,Y+VIEW:X,Y")
    poses.add_argument("--print-board", metavar="FILE", help="only write a ChArUco board, as PDF or PNG on A4")
    poses.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="data.format")

    sweep = verb("sweep", "Do every run that a file lists, and write the report.")
    sweep.add_argument("file", metavar="FILE")
    sweep.add_argument("--out", metavar="DIR", required=True, help="runs that are finished there are skipped")
    sweep.add_argument("--data", metavar="DIR", help="the folder that holds the captures")
    sweep.add_argument("--object", metavar="NAME", dest="objects", action="append", default=[], help="repeatable")
    sweep.add_argument("--workers", metavar="N", type=int, help="runs at once; default: one for each GPU, or one")
    sweep.add_argument("--slurm", action="store_true", help="submit the runs to Slurm, and wait for them")
    sweep.add_argument("--dry-run", action="store_true", help="only check the runs and list them")
    sweep.add_argument("--no-report", dest="report", action="store_false")
    sweep.add_argument("overrides", metavar="KEY=VALUE", nargs="*", default=[], help="for every run")

    report = verb("report", "Write the tables and the offline page of a run or a sweep.")
    report.add_argument("folder", metavar="DIR")
    report.add_argument("--out", metavar="DIR", help="default: DIR/report")
    report.add_argument("--data", metavar="DIR", help="the run's capture, or the folder of the sweep's, if it moved")
    report.add_argument("--cut", metavar="MM", type=float, default=1.0, help="the top of the colour bar; default: 1")
    report.add_argument("--angle-cut", metavar="DEGREES", type=float, default=20.0, help="default: 20")
    report.add_argument("--view", metavar="N", type=int, help="the view to picture; default: the first")

    verb("methods", "List the presets.")
    return parser


@on_memory_error()
def _run(arguments: Namespace) -> None:
    options = vars(arguments)
    verb, as_json = options.pop("verb"), options.pop("json", False)
    result = getattr(recon, verb)(**options)
    if as_json:
        print(json.dumps(result))
    elif verb == "check":
        print(result)
    elif isinstance(result, dict):
        for name, value in result.items():
            if verb not in ("eval", "align") or isinstance(value, float):
                print(f"{name:<19} {value:{'.4g' if isinstance(value, float) else ''}}")


def main(argv: Sequence[str] | None = None, *, freeze: bool = False) -> int:
    """`freeze` hides the verb's imports from the garbage collector for good."""
    parser = _parser()
    # argparse collects only the first run of positional arguments, and settings may stand anywhere.
    arguments, rest = parser.parse_known_args(argv)
    if rest and ("overrides" not in arguments or any(text.startswith("-") for text in rest)):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    if rest:
        arguments.overrides = [*arguments.overrides, *rest]

    log, handler = logging.getLogger("recon"), logging.StreamHandler()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        if freeze:
            gc.disable()
            getattr(recon, arguments.verb)
            gc.freeze()
            gc.enable()
        _run(arguments)
    except BrokenPipeError:  # As in `recon methods | head -1`.
        return 141
    except (recon.ReconError, OSError) as error:
        if isinstance(error, recon.CheckError):
            with suppress(BrokenPipeError):
                print(error.report, flush=True)
        print(f"recon: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
    return 0


def command() -> None:
    """`main` in a process of its own. Searching torch's objects for garbage, and freeing them, would take 2 s."""
    status: Any = 1

    @atexit.register  # It runs after the handlers of every library that is imported later.
    def leave() -> None:
        with suppress(BrokenPipeError):
            sys.stdout.flush()
        os._exit(status if isinstance(status, int) else int(bool(status)))

    try:
        status = main(freeze=True)
    except SystemExit as stop:  # From argparse, or SIGTERM.
        status = stop.code
    sys.exit(status)
