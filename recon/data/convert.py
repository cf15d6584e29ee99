"""The `convert` verb: any capture, written in the native layout."""

import json
import logging
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.calibrations.matrices import MOST_POINTS, POINTS
from recon.data.camera import Camera
from recon.data.capture import Capture, View, check_files
from recon.data.images import FLIP_YZ, holds_floats, in_threads, read_header, sixteen_bits, under, write_image
from recon.data.layout import DECLARATION, TRUE_NORMALS
from recon.data.layout.maps import GAMMA, rgb
from recon.data.lights import lights_tree
from recon.data.polarization import ANGLES, angle_of, behind_polarizers, degree_of
from recon.data.readers import Reader, check_named_normals, find_reader, reading_settings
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
    check_named_normals(capture, normals)
    with atomic_folder(out) as folder:
        write_capture(reader, data, capture, folder)
    log.info("Wrote %s: %d views with %s", out, len(capture.views), ", ".join(sorted(capture.offers)))
    return out


def check_outside(out: Path, data: Path) -> None:
    if out.resolve().is_relative_to(data.resolve()):
        raise ReconError(f"{out} is inside {data}, which stays untouched. Give another --out")


def write_capture(
    reader: Reader,
    data: Path,
    capture: Capture,
    folder: Path,
    without: Collection[str] = (),
    *,
    masks: Mapping[int, Bool[ndarray, "height width"]] | None = None,
    cameras: Mapping[int, Camera] | None = None,
) -> None:
    """With the ground truth that `reader` finds in `data`, unless that is named in `without` as `truth`.

    Args:
        masks: For each view's index, in place of the capture's own.
        cameras: Likewise. Views without one are left out. Normals, and lights on the camera, turn with it.
    """
    for cue in sorted(capture.incomplete.difference(without)):
        raise ReconError(f"the '{cue}' cue would be lost: {capture.absent[cue]}")
    views = [view for view in capture.views if not cameras or view.index in cameras]
    cues, names = capture.any_cues.difference(without), {view.index: view.name for view in views}
    if cameras or capture.has_cameras:
        write_cameras(folder, cameras or {view.index: view.camera for view in views})
    # They bound a capture that has no masks.
    if (cameras or not capture.has_masks) and len(points := capture.points()):
        np.savetxt(folder / POINTS, points[:: len(points) // MOST_POINTS + 1], "%.9g")
    write_bytes(folder / "names.json", json.dumps(names, indent=1).encode())
    lights = {view.index: (view.lights(), view.camera) for view in views if view.lights and "olat" in cues}
    if "olat" not in cues and any("flash" in view.cues for view in views):
        lights = {view.index: (view.flash.light(), view.camera) for view in views if view.flash}
    if lights:
        write_bytes(folder / "lights.json", json.dumps(lights_tree(lights), indent=1).encode())
    for view in views:
        mask = masks[view.index] if masks else view.mask if view.has_mask else None
        for name, image in (("mask", mask), ("ignore", view.ignored)):
            if image is not None:
                write_image(folder / name / f"{view.index:03}.png", image * np.uint8(255))

    scaled = set()
    for cue in sorted(cues):
        was_copied = _write_cue(cue, [view for view in views if cue in view.cues], folder / cue)
        # Some views may be in floats and others not, so floats must keep their scale.
        if cue in ("image", "flash", "polar") and not was_copied and any(folder.glob(f"{cue}/**/*.exr")):
            scaled.add("image" if cue == "flash" else cue)
    if scaled:
        write_bytes(folder / DECLARATION, "".join(f"{key}: {{scale: 1}}\n" for key in sorted(scaled)).encode())
    if "truth" not in without:
        mesh, scan, has_normals = reader.truth(data)
        for source, name in ((mesh, "mesh_gt"), (scan, "scan_points")):
            if source:
                _copy(source, folder / f"{name}{source.suffix.lower()}")
        if has_normals:
            true_views = [view for view in reader.read_true_normals(data).views if view.index in names]
            _write_cue("normal", true_views, folder / TRUE_NORMALS)


def _write_cue(cue: str, views: Sequence[View], folder: Path) -> bool:
    """Copy its files if the native layout reads them alike, and say so. Otherwise code it anew, and keep them too."""
    files = {view.index: view.sources[cue].files() for view in views if cue in view.sources}
    are_usual = (each.are_native and all(_is_usual(cue, path) for path in each.paths) for each in files.values())
    if is_copied := len(files) == len(views) and all(are_usual):
        check_files(views, cue)
    else:
        _recode(cue, views, folder)
    for index, (paths, _, stems) in files.items():
        for number, path in enumerate(paths):
            if is_copied:
                stem = _stem(cue, folder, index, number)
                _copy(path, (stem.with_name(stems[number]) if stems else stem).with_suffix(path.suffix.lower()))
            else:  # Their own names may be alike, as in a folder for each angle.
                _copy(path, folder.parent / "originals" / folder.name / f"{index:03}/{number:02}_{path.name}")
    return is_copied


def _is_usual(cue: str, path: Path) -> bool:
    """Other programs expect 16-bit PNG of normals, and of LED images and angles unless they are floats."""
    header = read_header(path)
    if cue == "normal":
        return header is not None and header.coding == "RGB;16B"
    return cue not in ("olat", "polar") or header is None or header.is_float or header.coding.endswith(";16B")


def _stem(cue: str, folder: Path, view: int, number: int) -> Path:
    """For the frame of a light or an angle, by its `number`."""
    name = f"{ANGLES[number]:03}" if cue == "polar" else f"{number:02}" if cue == "olat" else ""
    return folder / f"{view:03}" / name


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)


def _recode(cue: str, views: Sequence[View], folder: Path) -> None:
    """In 16 bits if those can hold it, and otherwise in floats."""
    if cue not in ("normal", "depth", "olat", "polar", "image", "flash", "albedo", "confidence"):
        raise ReconError(f"the native layout cannot hold the '{cue}' cue. Train on the capture as it is")
    views[0].cues[cue]()  # Unlike whole frames, this refuses a wrong convention.
    as_integers, as_floats = partial(_as_integers, cue, folder), partial(_as_floats, cue, folder)
    if cue != "polar":
        in_threads(lambda view: as_integers(view) or as_floats(view), views)
    # Polarization has one form in all views, which the first usually decides.
    elif not (as_integers(views[0]) and all(in_threads(as_integers, views[1:]))):
        shutil.rmtree(folder, ignore_errors=True)
        in_threads(as_floats, views)


def _frames(cue: str, view: View) -> Iterator[Float[ndarray, "height width ..."]]:
    """One, or one for each light. Around the mask they hold what the reader can give."""
    if cue in view.sources:
        for values in view.sources[cue].frames():
            if cue == "normal":  # Only the object's pixels tell whether its floats are signed.
                values[view.mask.ravel()] = view.cues[cue]()
            yield (rgb(values) if cue == "olat" else values).reshape(*view.mask.shape, -1, *values.shape[2:])
        return
    for values in np.moveaxis(view.cues[cue](), 1, 0) if cue == "olat" else [view.cues[cue]()]:
        frame = np.zeros((*view.mask.shape, *values.shape[1:]), np.float32)
        frame[view.mask] = values
        yield frame


def _as_integers(cue: str, folder: Path, view: View) -> bool:
    """False, and no file is left, if the values under the mask do not fit."""
    if cue == "normal":
        coded = (next(_frames(cue, view)) @ view.camera.rotation.T * FLIP_YZ + 1) / 2
        write_image(folder / f"{view.index:03}.png", sixteen_bits(coded))
        return True
    originals = view.sources[cue].files().paths[:1] if cue in view.sources else ()
    needs_floats = "image" not in view.cues if cue == "polar" else cue == "depth" or any(map(holds_floats, originals))
    if needs_floats:
        return False
    # In LED images and angles, white stands for a saturated value. Elsewhere, resampling rounds it to just over 1.
    saturates, peak, written = cue in ("olat", "polar"), 0.0, []
    most = SATURATED - 1e-4 if saturates else 1 + 1e-6
    for number, frame in enumerate(behind_polarizers(*_frames(cue, view)) if cue == "polar" else _frames(cue, view)):
        values = under(view.mask, frame)
        peak = np.fmax(peak, np.fmax.reduce(values, None))
        if peak > most or (values <= -1e-6).any() or (not saturates and np.isnan(values).any()):
            break
        written.append(_stem(cue, folder, view.index, number).with_suffix(".png"))
        coded = frame.clip(0) ** (1 / GAMMA) if cue in ("image", "flash") else frame
        write_image(written[-1], sixteen_bits(coded, nan=saturates))
    else:
        if peak >= DIMMEST:
            return True
    for path in written:
        path.unlink()
    return False


def _as_floats(cue: str, folder: Path, view: View) -> None:
    place = folder / f"{view.index:03}"
    for number, frame in enumerate(_frames(cue, view)):
        if cue != "polar":
            parts = {_stem(cue, folder, view.index, number): frame[..., :1] if cue == "depth" else frame}
        elif "image" in view.cues:
            parts = {place / f"s{i}": frame[..., i] for i in range(3)}
        else:
            parts = {place / "angle": angle_of(frame), place / "degree": degree_of(frame)}
        for stem, part in parts.items():
            write_image(stem.with_suffix(".exr"), part)
