"""From a layout and a folder to a `Capture`."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from numpy import ndarray

from recon.data.capture import Capture, Files, Source, View
from recon.data.layout import Layout
from recon.data.layout.leds import Leds
from recon.data.layout.maps import has_native_coding
from recon.data.layout.masks import has_alpha
from recon.data.layout.site import Found, Read, Site, Stencil, singles
from recon.data.lens import undistorted
from recon.data.paths import Patterns, listed
from recon.errors import ReconError

log = logging.getLogger(__name__)


class NoMasksError(ReconError):
    """No file pairs with any camera, so the cameras may be those of other images."""


def assemble(folder: Path, layout: Layout, normals: str) -> Capture:
    layout = layout.with_normals(folder, normals)
    site = _site(folder, layout)
    images = _images(site, layout)
    masks = _masks(site, layout, images)
    if masks is images:
        layout = replace(layout, mask=replace(layout.mask, alpha=True))
    stencils, ignored = _stencils(site, layout, masks)

    patterns = {cue: getattr(layout, cue).files for cue in ("normal", "confidence", "albedo", "depth", "olat")}
    found = {cue: site.find(each) for cue, each in patterns.items()}
    patterns |= {"image": layout.image.files, "polar": layout.polar.patterns}
    found |= {"image": images, "polar": layout.polar.find(site)}
    faults = {cue: fault for cue, files in found.items() if (fault := _fault(site, files, masks, patterns[cue]))}
    whole = {cue: files for cue, files in found.items() if files and cue not in faults}
    places = {cue: _place(each) or cue for cue, each in patterns.items()} | {"normal": normals}
    for cue, files in found.items():
        layout.keep_promise(cue, bool(files), folder)

    leds = Leds(site, stencils, layout.olat, layout.lights, layout.cameras.length_of(layout.lights.unit, "lights"))
    cues, views = _cues(layout, whole, list(stencils.values()), leds, derive_image="image" not in faults), []
    for index, stencil in stencils.items():
        shot, lights = site.shots[index], partial(leds.lights, index)
        loaders = {name: partial(cue.read, stencil) for name, cue in cues.items()}
        sources = {name: cue.source(stencil) for name, cue in cues.items()}
        view = View(index, stencil.camera, stencil.mask, loaders, lights, ignored.get(index), shot.name, sources)
        views.append(undistorted(view, shot.distortion, stencil.mask_path) if shot.distortion else view)
    empty = {cue: f"{folder / places[cue]} has no images. Add them" for cue in found if cue not in cues}
    is_truth = _overlap(found["normal"], site.find(layout.true_normal.files))
    return Capture(tuple(views), empty | faults, frozenset(faults), is_truth)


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


def _site(folder: Path, layout: Layout) -> Site:
    if calibration := layout.cameras.read(folder):
        return Site(folder, calibration)
    site = Site(folder, layout.cameras.stand_in(folder, "0"))
    masks, shared = layout.mask.find(site), "{view" not in str(layout.mask.files)
    if (len(masks) != 1 and not shared) or "cameras" in layout.promised:
        raise ReconError(f"{site.calibration.path} is missing. Add it, or name the camera file in capture.yaml")
    return Site(folder, layout.cameras.stand_in(folder, str(next(iter(masks), 0))))


def _images(site: Site, layout: Layout) -> Found:
    """A camera file's own paths come first, unless the user names others."""
    if not layout.image.files:
        return {}
    return ({} if "image" in layout.promised else site.named("image")) or site.find(layout.image.files)


def _masks(site: Site, layout: Layout, images: Found) -> Found:
    masks = layout.mask.find(site)
    layout.keep_promise("mask", bool(masks), site.folder)
    if not masks and images and has_alpha(next(iter(images.values()))[0].path):
        masks = images
    source = site.calibration.path
    if not masks and "{view" not in str(layout.mask.files):
        raise NoMasksError(f"{site.folder / _place(layout.mask.files)}.png is missing. Add it, white on the object")
    if not masks:
        example = Path(next(iter(site.shots.values())).name.replace("\\", "/")).stem
        raise NoMasksError(
            f"{site.folder / _place(layout.mask.files)} has no masks named after the cameras in {source}. Add one for "
            f"each view, white on the object, such as {example.zfill(3)}.png, or give the images an alpha channel"
        )
    if site.calibration.entry:
        for index in sorted(masks.keys() - site.shots.keys()):
            name = site.calibration.entry.format(index)
            raise ReconError(f"{source} has no {name} for {masks[index][0].path}. Add it, or remove that view's files")
        return masks

    strays = site.strays(next(iter(masks.values()))[0].pattern)
    unmasked = sorted(site.shots.keys() - masks.keys())
    if strays and unmasked:
        raise ReconError(
            f"{strays[0]} has no camera in {source}, and the camera {site.shots[unmasked[0]].name} has no mask. "
            "Name each mask after its camera, and remove the others"
        )
    if unmasked and masks is images:
        raise ReconError(f"{site.expected(masks, unmasked[0])} is missing. Restore it, or remove it from {source}")
    if names := [path.name for path in strays] or [site.shots[index].name for index in unmasked]:
        lacking = "pose" if strays else "mask"
        log.warning("Leaving out %d views that have no %s: %s", len(names), lacking, ", ".join(names[:12]))
    return masks


def _stencils(site: Site, layout: Layout, masks: Found) -> tuple[dict[int, Stencil], dict[int, ndarray]]:
    """And the views' ignored pixels, which the stencils leave out."""
    paths, hiding = singles(masks, sorted(masks)), singles(site.find(layout.ignore.files), masks)
    layout.keep_promise("ignore", bool(hiding), site.folder)
    if not hiding and (strays := site.strays(layout.ignore.files)):
        raise ReconError(site.unpaired(strays[0]))
    with ThreadPoolExecutor() as pool:
        whole = dict(zip(paths, pool.map(layout.mask.read, paths.values()), strict=True))
    ignored = {index: layout.ignore.read(path, whole[index], paths[index]) for index, path in hiding.items()}
    stencils = {
        i: Stencil(
            i, site.shots[i].camera_for(mask.shape, paths[i]), mask & ~ignored[i] if i in ignored else mask, paths[i]
        )
        for i, mask in whole.items()
    }
    _check_sizes(stencils)
    return stencils, ignored


def _check_sizes(stencils: Mapping[int, Stencil]) -> None:
    """Views may differ in size, but not when they share intrinsics."""
    alike = defaultdict(list)
    for stencil in stencils.values():
        alike[tuple(stencil.camera.intrinsics.round(1).flat)].append(stencil)
    for group in alike.values():
        height, width = usual = Counter(each.mask.shape for each in group).most_common(1)[0][0]
        for odd in (each for each in group if each.mask.shape != usual):
            raise ReconError(
                f"{odd.mask_path} is {odd.mask.shape[1]} x {odd.mask.shape[0]}, but the other views with "
                f"its intrinsics are {width} x {height}. Save it at that size"
            )


class _Cue(NamedTuple):
    read: Read
    files: Callable[[Stencil], Files] = lambda _: Files((), are_native=False)
    frames: Callable[[Stencil], Iterable[ndarray]] | None = None

    def source(self, stencil: Stencil) -> Source:
        frames = self.frames or (lambda each: [self.read(each.whole())])
        return Source(partial(self.files, stencil), stencil.mask.shape, partial(frames, stencil))


def _cues(
    layout: Layout, found: Mapping[str, Found], stencils: Sequence[Stencil], leds: Leds, derive_image: bool
) -> dict[str, _Cue]:
    length = layout.cameras.length_of(layout.depth.unit, "depth")

    def one_file(name: str) -> _Cue:
        section, paths = getattr(layout, name), singles(found[name], found[name])

        def read(stencil: Stencil) -> ndarray:
            values: ndarray = section.read(paths[stencil.index], stencil)
            return values * length if name == "depth" else values

        def files(stencil: Stencil) -> Files:
            path = paths[stencil.index]
            return Files([path], section.is_native(path) if name == "normal" else has_native_coding(section))

        return _Cue(section.reader(paths, stencils) if name == "image" else read, files)

    cues = {name: one_file(name) for name in found if name not in ("olat", "polar")}
    if "olat" in found:
        frames = found["olat"]
        cues["olat"] = _Cue(partial(leds.read, frames), partial(leds.files_of, frames), partial(leds.frames, frames))
    if "polar" in found:
        polar, derived = layout.polar.readers(found["polar"], stencils, cues["image"].read if "image" in cues else None)
        cues["polar"] = _Cue(polar, partial(layout.polar.files_of, found["polar"]))
        if derived and derive_image:
            cues.setdefault("image", _Cue(derived))
    return cues


def _place(patterns: Patterns) -> str:
    """The folder that messages name."""
    return next(iter(listed(patterns)), "").split("/{")[0]


def _overlap(one: Found, other: Found) -> bool:
    first, second = ({match.path.resolve() for each in found.values() for match in each} for found in (one, other))
    return bool(first & second)
