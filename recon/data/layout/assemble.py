"""From a layout and a folder to a `Capture`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy import ndarray

from recon.data.calibrations.shot import Calibration, Shot
from recon.data.camera import Camera
from recon.data.capture import Capture, Files, Flash, View
from recon.data.images import in_threads, is_transparent, read_image, read_shape
from recon.data.layout import Layout
from recon.data.layout.leds import Leds
from recon.data.layout.maps import common_scale, has_native_coding
from recon.data.layout.site import Cue, Found, Site, Stencil, only
from recon.data.lens import undistorted
from recon.data.lights import MIN_LIGHTS
from recon.data.paths import Patterns, find, key, listed
from recon.errors import ReconError

log = logging.getLogger(__name__)


class NoMasksError(ReconError):
    """No file pairs with any camera, so the cameras may be those of other images."""


def assemble(folder: Path, layout: Layout, normals: str, needs_cameras: bool = True) -> Capture:
    layout, calibration = layout.with_normals(folder, normals), layout.cameras.read(folder)
    has_cameras = bool(calibration) or needs_cameras or "cameras" in layout.promised
    site = Site(folder, calibration or (_single if has_cameras else _unposed)(folder, layout))
    found = _find(site, layout)
    photographs = found["flash"] | found["image"]
    masks = _masks(site, layout, photographs) if layout.mask.use else {}
    if masks and masks is photographs:
        layout = replace(layout, mask=replace(layout.mask, alpha=True))
    # These files say which views there are, and their sizes.
    frames = masks or photographs or found["polar"] or found["olat"] or found["normal"]
    if not frames:
        raise _no_masks(site, layout)
    _check_pairs(site, frames, are_masks=bool(masks) and masks is not photographs)
    stencils = _stencils(site, layout, frames, bool(masks))

    absent, incomplete = {}, set()
    for cue, files in found.items():
        layout.keep_promise(cue, files, folder)
        patterns = getattr(layout, cue).files
        if not (fault := _fault(site, files, frames, patterns)):
            continue
        # By hand, each view is taken either with flash or without.
        if cue in ("image", "flash") and files and found["flash"] and photographs.keys() == frames.keys():
            kind, having = "with" if cue == "flash" else "without", ",".join(map(str, sorted(files)))
            lacking = min(frames.keys() - files.keys())
            fault = f"view {lacking} has no photograph {kind} flash. Add it, or set data.views=[{having}]"
        else:
            incomplete.add(cue)
        absent[cue] = fault

    usable = {cue: files for cue, files in found.items() if files and cue not in incomplete}
    unit = layout.cameras.length_of(layout.lights.unit, "lights")
    leds = Leds(site, usable.get("olat", {}), stencils, layout.olat, layout.lights, unit)
    if uncalibrated := "olat" in usable and not (needs_cameras or layout.mask.use) and leds.are_unlisted:
        leds.stand_in()
    cues = _cues(layout, usable, list(stencils.values()), leds)
    if "image" in incomplete:  # One derived from polarization would hide the lost file.
        cues.pop("image", None)
    for cue in found.keys() - cues.keys() - incomplete:
        place = normals if cue == "normal" else _place(getattr(layout, cue).files) or cue
        absent[cue] = f"{folder / place} has no images. Add them"
    if not masks:
        reason = f"{folder} has none" if layout.mask.use else "they are switched off"
        absent["mask"] = f"{reason}. Make them with 'recon mask {folder} --out DIR'"

    def view_of(stencil: Stencil) -> View:
        index, shot = stencil.index, site.shots[stencil.index]
        own = {name: cue for name, cue in cues.items() if name not in usable or index in usable[name]}
        view = View(
            index,
            stencil.camera,
            stencil.mask,
            cues={name: partial(cue.read, stencil) for name, cue in own.items()},
            lights=None if uncalibrated else partial(leds.lights, index, MIN_LIGHTS),
            ignored=stencil.ignored,
            name=shot.name,
            sources={name: cue.source(stencil) for name, cue in own.items()},
            has_mask=bool(masks),
            flash=Flash(partial(leds.flash, stencil), partial(leds.read_flash, stencil) if leds.found else None),
        )
        return undistorted(view, shot.distortion, stencil.mask_path) if shot.distortion else view

    views = tuple(map(view_of, stencils.values()))
    is_truth = not _resolved(found["normal"]).isdisjoint(_resolved(site.find(layout.true_normal.files)))
    capture = Capture(views, absent, frozenset(incomplete), is_truth, has_cameras=has_cameras)
    return replace(capture, points=site.calibration.points, sphere=site.calibration.sphere)


def _single(folder: Path, layout: Layout) -> Calibration:
    """One view needs no camera file."""
    path = folder / next(iter(listed(layout.cameras.file)), "cameras.npz")
    masks = layout.mask.find(Site(folder, Calibration(path, [Shot("0", Camera.far_away)], "{}")))
    if (len(masks) != 1 and "{view" in str(layout.mask.files)) or "cameras" in layout.promised:
        raise ReconError(f"{path} is missing. Add it, or name the camera file in capture.yaml")
    return Calibration(path, [Shot(str(next(iter(masks), 0)), Camera.far_away)], "{}")


def _unposed(folder: Path, layout: Layout) -> Calibration:
    """A stand-in for each name that the photographs have."""
    kinds = (layout.image, layout.flash, layout.polar, layout.olat, layout.normal)
    # Loose files may be anything, so they come last. Silhouettes alone can pose a turntable.
    patterns = sorted((each for kind in kinds for each in listed(kind.files)), key=lambda each: each == "{view}")
    for pattern in (*patterns, *listed(layout.mask.files)):
        if names := {key(name): name for match in find(folder, pattern) if (name := match.fields.get("view"))}:
            return Calibration(folder, [Shot(name, Camera.far_away) for name in names.values()])
    raise ReconError(f"{folder} has no photographs. Put them in image/, or describe the folder in a capture.yaml")


def _find(site: Site, layout: Layout) -> dict[str, Found]:
    """The files of every cue."""
    # A camera file's own paths come first, unless the user names others.
    named = site.named("image") if layout.image.files and "image" not in layout.promised else {}
    images, flashes = named or site.find(layout.image.files), site.find(layout.flash.files)
    unlit = {i: files for i, files in images.items() if not (i in site.shots and site.shots[i].has_flash)}
    # With the flash in every view there is no pair, and they are ordinary photographs.
    if unlit and not flashes:
        images, flashes = unlit, {i: files for i, files in images.items() if i not in unlit}
    found = {cue: site.find(getattr(layout, cue).files) for cue in ("normal", "confidence", "albedo", "depth", "olat")}
    return found | {"image": images, "flash": flashes, "polar": layout.polar.find(site)}


def _masks(site: Site, layout: Layout, photographs: Found) -> Found:
    """Empty if the capture has none. Masks that pair with no view are an error."""
    layout.keep_promise("mask", masks := layout.mask.find(site), site.folder)
    if masks:
        return masks
    for first, *_ in list(photographs.values())[:1]:
        if first.path.suffix.lower() not in (".jpg", ".jpeg") and is_transparent(read_image(first.path)):
            return photographs
    if site.strays(layout.mask.files):
        raise _no_masks(site, layout)
    return {}


def _no_masks(site: Site, layout: Layout) -> NoMasksError:
    place = site.folder / _place(layout.mask.files)
    if "{view" not in str(layout.mask.files):
        return NoMasksError(f"{place}.png is missing. Add it, white on the object")
    example = Path(next(iter(site.shots.values())).name.replace("\\", "/")).stem
    return NoMasksError(
        f"{place} has no masks named after the cameras in {site.calibration.path}. Name each view's image, and its "
        f"mask if it has one, after its camera, such as {example.zfill(3)}.png"
    )


def _check_pairs(site: Site, masks: Found, are_masks: bool) -> None:
    """Of cameras with masks, or with the images that stand in for them."""
    source, kind = site.calibration.path, "mask" if are_masks else "image"
    if site.calibration.entry:
        for index in sorted(masks.keys() - site.shots.keys()):
            name = site.calibration.entry.format(index)
            raise ReconError(f"{source} has no {name} for {masks[index][0].path}. Add it, or remove that view's files")
        return
    strays = site.strays(next(iter(masks.values()))[0].pattern)
    unmasked = sorted(site.shots.keys() - masks.keys())
    if strays and unmasked:
        raise ReconError(
            f"{strays[0]} has no camera in {source}, and the camera {site.shots[unmasked[0]].name} has no {kind}. "
            f"Name each {kind} after its camera, and remove the others"
        )
    if unmasked and not are_masks:
        raise ReconError(f"{site.expected(masks, unmasked[0])} is missing. Restore it, or remove it from {source}")
    if names := [path.name for path in strays] or [site.shots[index].name for index in unmasked]:
        lacking = "pose" if strays else "mask"
        log.warning("Leaving out %d views that have no %s: %s", len(names), lacking, ", ".join(names[:12]))


def _stencils(site: Site, layout: Layout, frames: Found, are_masks: bool) -> dict[int, Stencil]:
    hiding = {index: files for index, files in site.find(layout.ignore.files).items() if index in frames}
    layout.keep_promise("ignore", hiding, site.folder)
    if not hiding and (strays := site.strays(layout.ignore.files)):
        raise ReconError(site.unpaired(strays[0]))

    def stencil_of(index: int) -> Stencil:
        shot, first = site.shots[index], frames[index][0]
        mask = layout.mask.read(only(frames[index], index)) if are_masks else np.ones(read_shape(first.path), bool)
        height, width = mask.shape
        # Cameras may be for a mosaic's cells, at half its size. With no mask, only the principal point tells.
        is_unsized = first.fields.get("part") == "mosaic" and not shot.size
        if is_unsized and (shot.camera(mask.shape).intrinsics[:2, 2] < [0.375 * width, 0.375 * height]).all():
            mask = np.ones((height // 2, width // 2), bool)
        ignored = layout.ignore.read(only(hiding[index], index), mask, first.path) if index in hiding else None
        seen = mask if ignored is None else mask & ~ignored
        return Stencil(index, shot.camera_for(mask.shape, first.path), seen, first.path, ignored, strict=are_masks)

    # Views may differ in size, but not when they share intrinsics.
    stencils, alike = in_threads(stencil_of, sorted(frames)), defaultdict(list)
    for stencil in stencils:
        alike[tuple(stencil.camera.intrinsics.round(1).flat)].append(stencil)
    for group in alike.values():
        height, width = usual = Counter(each.mask.shape for each in group).most_common(1)[0][0]
        for odd in (each for each in group if each.mask.shape != usual):
            raise ReconError(
                f"{odd.mask_path} is {odd.mask.shape[1]} x {odd.mask.shape[0]}, but the other views with "
                f"its intrinsics are {width} x {height}. Save it at that size"
            )
    return {stencil.index: stencil for stencil in stencils}


def _fault(site: Site, files: Found, masks: Found, patterns: Patterns) -> str | None:
    """Why a cue's files cannot be used, if it has any."""
    if not files:
        # Among numbered views, files with other names have nothing to do with the capture.
        strays = [] if site.calibration.entry else site.strays(patterns)
        return site.unpaired(strays[0]) if strays else None
    if lacking := sorted(masks.keys() - files.keys()):
        return f"{site.expected(files, lacking[0])} is missing. Restore it"
    if extra := sorted(files.keys() - masks.keys()):
        return f"{site.expected(masks, extra[0])} is missing. Restore it, or remove {files[extra[0]][0].path}"
    return None


def _cues(layout: Layout, found: Mapping[str, Found], stencils: Sequence[Stencil], leds: Leds) -> dict[str, Cue]:
    paths = {cue: {i: only(each, i) for i, each in found[cue].items()} for cue in found if cue not in ("olat", "polar")}
    # Photographs with flash share the scale of those without.
    like = paths.get("image") or paths.get("flash") or {}
    having = [stencil for stencil in stencils if stencil.index in like]
    scale = common_scale(lambda stencil: layout.image.read(like[stencil.index], stencil), having, layout.image.scale)
    readers: dict[str, Callable[[Path, Stencil], ndarray]] = {
        "image": partial(layout.image.read, scale=scale),
        "flash": partial(layout.image.read, scale=scale),
        "depth": partial(layout.depth.read, length=layout.cameras.length_of(layout.depth.unit, "depth")),
    }

    def one_file(cue: str) -> Cue:
        section = getattr(layout, "image" if cue == "flash" else cue)
        read = readers.get(cue, section.read)

        def files(stencil: Stencil) -> Files:
            path = paths[cue][stencil.index]
            return Files([path], section.frame_of(path) == "opengl" if cue == "normal" else has_native_coding(section))

        return Cue(lambda stencil: read(paths[cue][stencil.index], stencil), files)

    cues = {cue: one_file(cue) for cue in paths}
    if "olat" in found:
        cues["olat"] = Cue(leds.read, leds.files, leds.frames)
    if "polar" in found:
        photograph = cues["image"].read if len(found.get("image", ())) == len(stencils) else None
        cues = layout.polar.cues(found["polar"], stencils, photograph) | cues
    return cues


def _place(patterns: Patterns) -> str:
    """The folder that messages name."""
    return next(iter(listed(patterns)), "").split("/{")[0]


def _resolved(found: Found) -> set[Path]:
    return {match.path.resolve() for matches in found.values() for match in matches}
