"""The `check` verb: what a capture holds, what can run on it, and what is wrong with it."""

import logging
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from os import PathLike
from pathlib import Path
from typing import Any

from recon import presets
from recon.checks.findings import listed
from recon.checks.inspection import Findings, Inspection, faults
from recon.checks.outlines import evenly
from recon.checks.pictures import draw_cameras, draw_silhouettes
from recon.config import Tree, override_layers, resolve
from recon.data.capture import Capture
from recon.data.convert import check_outside
from recon.data.hull import Hull, visual_hull
from recon.data.images import write_image
from recon.data.lights import Lights
from recon.data.readers import check_named_normals, read_capture
from recon.errors import CheckError, ReconError
from recon.prepare.survey import surveyed_hull
from recon.presets import merge
from recon.training import plan

LIGHTS_DRAWN = 2


@dataclass(frozen=True)
class Report:
    contents: dict[str, str]
    """What was found, in words."""
    presets: dict[str, str | None]
    """For each, why it cannot run, if it cannot."""
    findings: Findings
    """By the name of each check that ran."""
    pictures: list[Path]

    def __str__(self) -> str:
        alike: dict[str | None, list[str]] = {None: []}
        for name, reason in self.presets.items():
            alike.setdefault(reason, []).append(name)
        rows = [*self.contents.items(), ("can run", ", ".join(alike.pop(None)) or "nothing")]
        rows += [("cannot run", f"{', '.join(names)}: {reason}") for reason, names in alike.items()]
        rows += [("picture", str(path)) for path in self.pictures]
        for name, findings in self.findings.items():
            verdicts = [f"FAULT: {each.kind}" if each.is_fault else f"warning: {each}" for each in findings]
            rows += [(name, verdict) for verdict in verdicts or ["no fault found"]]
        return "\n".join(f"{name:<14} {text}" for name, text in rows)


def check(
    data: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> Report:
    """Test the capture in `data` for wrong conventions, and draw it into `out`, by default `runs/NAME/check`.

    Args:
        overrides: Settings, as for `train`.

    Raises:
        CheckError: If there is a fault. It holds the report.
    """
    data, layers = Path(data), override_layers(overrides)
    settings = resolve(reduce(merge, layers, Tree()))
    capture = read_capture(data, settings.data.format, settings.data.normals, settings.data.masks)
    check_named_normals(capture, settings.data.normals)
    if len(capture.views) > 1:
        capture = capture.select(settings.data.views, settings.data.held_out)
    if "image" not in capture.cues:
        capture.require_masks("a capture with no photographs")
    out = _folder(data, out)

    inspection = Inspection(capture.views, settings.general.skip_checks)
    found = inspection.geometry()
    is_sound, errors, hull = not faults(found), [capture.absent[cue] for cue in sorted(capture.incomplete)], None
    box = settings.data.bounds
    find_hull = partial(visual_hull, capture.views) if capture.has_masks else partial(surveyed_hull, capture, box)
    with ThreadPoolExecutor(1) as pool:
        carving = pool.submit(find_hull) if len(capture.views) > 1 else None
        for cue in sorted(capture.any_cues) if is_sound else ():
            try:
                for name, findings in inspection.cues({cue} & capture.cues).items():
                    found[name] = found.get(name, []) + findings
                inspection.files(cue)
            except ReconError as error:
                errors.append(str(error))
        try:
            hull = carving.result() if carving else None
        except ReconError as error:
            errors += [str(error)] * is_sound

    lights = []
    with suppress(ReconError):  # Any trouble with their file is reported with the cue.
        if "olat" in capture.cues:
            lights = [view.lights() for view in evenly(capture.views, LIGHTS_DRAWN) if view.lights]
    accused = {index for findings in found.values() for each in findings if each.is_fault for index in each.views}
    outlined = list(capture.views)
    if hull and not capture.has_masks:
        outlined = [replace(view, mask=edge < 0) for view, edge in zip(outlined, hull.edges, strict=True)]
    pictures = [out / "cameras.png", out / "silhouettes.png"]
    write_image(pictures[0], draw_cameras(inspection.sights, hull, lights, accused))
    write_image(pictures[1], draw_silhouettes(outlined, hull, accused))
    contents = _contents(capture, hull, lights)
    if not is_sound and capture.cues:
        contents["cues"] += " (not checked until the cameras and masks are right)"
    report = Report(contents, _presets(capture, layers), found, pictures)
    if messages := [*dict.fromkeys(errors), *faults(found)]:
        raise CheckError("\n  ".join(messages), report)
    return report


def _folder(data: Path, out: str | PathLike[str] | None) -> Path:
    folder = Path("runs", data.resolve().name, "check") if out is None else Path(out)
    if out is None and folder.resolve().is_relative_to(data.resolve()):
        return Path(tempfile.mkdtemp(prefix="recon-check-"))
    check_outside(folder, data)
    return folder


def _contents(capture: Capture, hull: Hull | None, lights: Sequence[Lights]) -> dict[str, str]:
    sizes = dict.fromkeys("{1} x {0}".format(*view.mask.shape) for view in capture.views)
    contents = {
        "views": f"{len(capture.views)}, of {listed(sizes)} pixels",
        "cues": ", ".join(sorted(capture.any_cues)) or "none but the masks",
    }
    if not capture.has_masks:
        contents["masks"] = "none, so conventions are not checked. The pictures show the silhouettes that were found"
    if lights:
        kind, frame = "near" if lights[0].near.any() else "distant", "camera" if lights[0].on_camera else "world"
        contents["lighting"] = f"{len(lights[0].mu)} {kind} lights in the first view, fixed to the {frame}"
    if hull:
        bounds = hull.bounds
        sides = " x ".join(f"{2 * extent * bounds.scale:.3g}" for extent in bounds.extents)
        centre = ", ".join(f"{each:.4g}" for each in bounds.centre)
        contents["bounds"] = f"{sides} around ({centre}); a pixel covers {bounds.footprint * bounds.scale:.2g}"
    return contents


def _presets(capture: Capture, layers: Sequence[Tree]) -> dict[str, str | None]:
    if len(capture.views) < 2:
        return dict.fromkeys(presets.methods(), "training needs two views or more")
    reasons: dict[str, str | None] = dict.fromkeys(presets.methods())
    capture, level = plan.with_derived(capture), plan.log.level
    # What one preset would drop is no news here.
    plan.log.setLevel(logging.WARNING)
    try:
        for name in reasons:
            try:
                plan.configure(name, layers, capture)
            except ReconError as error:
                reasons[name] = str(error)
    finally:
        plan.log.setLevel(level)
    return reasons
