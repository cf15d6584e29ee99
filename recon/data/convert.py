"""The `convert` verb: any capture, written in the native layout."""

import json
import logging
import shutil
from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from jaxtyping import Float
from numpy import ndarray

from recon.data.capture import Capture, View
from recon.data.images import write_image, write_masked, write_normals
from recon.data.layout import TRUE_NORMALS, declaration
from recon.data.layout.maps import GAMMA
from recon.data.lights import lights_tree
from recon.data.polarization import ANGLES, angle_of, degree_of
from recon.data.readers import Reader, find_reader, reading_settings
from recon.data.readers.native import write_cameras
from recon.data.sensor import SATURATED
from recon.errors import ReconError
from recon.files import atomic_folder, write_bytes

log = logging.getLogger(__name__)

# Sixteen bits are as exact as training's half precision, for values that reach this share of white.
DIMMEST = 1 / 16


def convert(
    data: str | PathLike[str], out: str | PathLike[str], *, overrides: Sequence[str] | Mapping[str, Any] = ()
) -> Path:
    """Write the capture in `data` to the new folder `out`, in the native layout.

    Args:
        overrides: `data.format` and `data.normals`, as `KEY=VALUE` texts or a mapping.
    """
    data, out, settings = Path(data), Path(out), reading_settings(overrides, ("format", "normals"))
    check_outside(out, data)
    reader, normals = find_reader(data, settings.get("format")), settings.get("normals", "normal")
    capture = reader.read(data, normals)
    if capture.normals_are_truth:
        raise ReconError(f"data.normals: the true normals go to {TRUE_NORMALS}/ anyway. Name them when you train")
    if normals != "normal" and "normal" not in capture.cues:
        raise ReconError(f"data.normals: {capture.absent.get('normal', 'this layout has none')}")
    with atomic_folder(out) as folder:
        write_capture(reader, data, capture, folder)
    log.info("Wrote %s: %d views with %s", out, len(capture.views), ", ".join(["mask", *sorted(capture.cues)]))
    return out


def check_outside(out: Path, data: Path) -> None:
    if out.resolve().is_relative_to(data.resolve()):
        raise ReconError(f"{out} is inside {data}, which stays untouched. Give another --out")


def write_capture(reader: Reader, data: Path, capture: Capture, folder: Path, without: Collection[str] = ()) -> None:
    """With the ground truth that `reader` finds in `data`."""
    for cue in sorted(capture.incomplete.difference(without)):
        raise ReconError(f"the '{cue}' cue would be lost: {capture.absent[cue]}")
    cues, views = capture.cues.difference(without), capture.views
    write_cameras(folder, {view.index: view.camera for view in views})
    write_bytes(folder / "names.json", json.dumps({view.index: view.name for view in views}, indent=1).encode())
    if "olat" in cues:
        tree = lights_tree({view.index: (view.lights(), view.camera) for view in views if view.lights})
        write_bytes(folder / "lights.json", json.dumps(tree, indent=1).encode())
    for view in views:
        for name, image in (("mask", view.mask), ("ignore", view.ignored)):
            if image is not None:
                write_image(folder / name / f"{view.index:03}.png", image.astype(np.uint8) * 255)
        for cue in sorted(cues - {"polar"}):
            _write_cue(cue, view, folder / cue / f"{view.index:03}")
    if "polar" in cues:
        _write_polar(views, folder / "polar", has_intensity="image" in capture.cues)
    # Some views may be in floats and others not, so floats must keep their scale.
    if floats := {cue: {"scale": 1} for cue in ("image", "polar") if any(folder.glob(f"{cue}/**/*.exr"))}:
        write_bytes(folder / declaration.NAME, yaml.safe_dump(floats).encode())
    _write_truth(reader, data, folder)


def _write_truth(reader: Reader, data: Path, folder: Path) -> None:
    truth = reader.truth(data)
    for source, name in ((truth.mesh, "mesh_gt"), (truth.scan, "scan_points")):
        if source:
            shutil.copyfile(source, folder / f"{name}{source.suffix.lower()}")
    for view in reader.read_true_normals(data).views if truth.normals else ():
        _write_cue("normal", view, folder / TRUE_NORMALS / f"{view.index:03}")


def _write_cue(cue: str, view: View, stem: Path) -> None:
    if cue == "image" and view.photograph:
        return write_bytes(stem.with_suffix(view.photograph.suffix.lower()), view.photograph.read_bytes())
    values, mask = view.cues[cue](), view.mask
    if cue == "normal":
        write_normals(stem.with_suffix(".png"), values @ view.camera.rotation.T, mask)
    elif cue == "depth":
        _write_floats(stem, values[:, :1], mask)
    elif cue == "olat":
        write = _write_frame if _fits(values) else _write_floats
        for light in range(values.shape[1]):
            write(stem / f"{light:02}", values[:, light], mask)
    elif cue in ("image", "albedo", "confidence"):
        if np.isfinite(values).all() and _fits(values, 1):
            write_masked(stem.with_suffix(".png"), values.clip(0) ** (1 / GAMMA if cue == "image" else 1), mask)
        else:
            _write_floats(stem, values, mask)
    else:
        raise ReconError(f"the native layout cannot hold the '{cue}' cue. Train on the capture as it is")


def _write_polar(views: Sequence[View], folder: Path, has_intensity: bool) -> None:
    """In one form for all views: four angles if they fit in integers, or else Stokes images or angle maps."""
    for view in views:
        s0, s1, s2 = np.moveaxis(view.cues["polar"](), -1, 0)
        if not (has_intensity and _fits(frames := np.stack([s0 + s1, s0 + s2, s0 - s1, s0 - s2]) / 2)):
            break
        for angle, frame in zip(ANGLES, frames, strict=True):
            _write_frame(folder / f"{view.index:03}/{angle:03}", frame, view.mask)
    else:
        return
    shutil.rmtree(folder, ignore_errors=True)
    for view in views:
        stokes = view.cues["polar"]()
        parts = {"angle": angle_of(stokes), "degree": degree_of(stokes)}
        for name, values in ({f"s{i}": stokes[..., i] for i in range(3)} if has_intensity else parts).items():
            _write_floats(folder / f"{view.index:03}/{name}", values, view.mask)


def _fits(values: ndarray, most: float = SATURATED - 1e-4) -> bool:
    known = values[~np.isnan(values)]
    return bool(len(known) and known.min() > -1e-6 and DIMMEST <= known.max() <= most)


def _write_frame(stem: Path, values: Float[ndarray, "pixels colours"], mask: ndarray) -> None:
    """White stands for a saturated value."""
    write_masked(stem.with_suffix(".png"), np.nan_to_num(values, nan=1), mask)


def _write_floats(stem: Path, values: Float[ndarray, "pixels channels"], mask: ndarray) -> None:
    image = np.zeros((*mask.shape, values.shape[1]), np.float32)
    image[mask] = values
    write_image(stem.with_suffix(".exr"), image)
