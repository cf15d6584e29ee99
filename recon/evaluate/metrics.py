"""The `eval` verb, and the scores that a run records."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

from recon.data.capture import Capture, View
from recon.data.readers import read_capture, reading_settings
from recon.errors import ReconError
from recon.evaluate import frames, protocols
from recon.evaluate.surface import Surface
from recon.evaluate.truth import Truth
from recon.evaluate.visibility import degrees_between
from recon.options import Views, validate
from recon.presets import parse_yaml

log = logging.getLogger(__name__)

FORMAT = 1


@dataclass
class _Choice:
    views: Views


def score(mesh: Surface, truth: Truth, views: Sequence[View]) -> dict[str, float]:
    """The default protocol's scores that depend on rays through the views' masks."""
    return evaluate(mesh, replace(truth, capture=Capture(tuple(views)), scan=None))


def evaluate(mesh: Surface, truth: Truth) -> dict[str, float]:
    """The default protocol's scores, for a mesh and truth that are known to be in the cameras' frame."""
    protocols.default(sheet := protocols.Sheet(), mesh, truth)
    return sheet.scores


def refusal(truth: Truth) -> str | None:
    """Why a run is not to be scored against this truth. It is trained all the same."""
    try:
        frames.check_truth(truth)
    except ReconError as error:
        log.warning("This run will have no scores against the truth: %s", error)
        return str(error)
    return None


def eval(
    mesh: str | PathLike[str],
    data: str | PathLike[str],
    protocol: str = "default",
    overrides: Sequence[str] | Mapping[str, Any] = (),
    *,
    skip_checks: bool = False,
) -> dict[str, Any]:
    """Score any mesh against the ground truth in a capture's folder, as far as that truth allows.

    Args:
        mesh: A file, or for the protocol `normal-maps` also a folder of normal maps.
        overrides: `data.format`, and `data.views` to score only what some views see, as `KEY=VALUE` texts or a mapping.
        skip_checks: Score even what seems to be in other units or another frame.

    Returns:
        Plain data. The floats at its top level are the scores, and the rest says how they were found.
    """
    path, data, settings = Path(mesh), Path(data), reading_settings(overrides, ["format", "views"])
    format = settings.get("format")
    views = validate(_Choice, {"views": parse_yaml(settings.get("views", ""), "data.views")}, "data.")["views"]
    if protocol not in protocols.PROTOCOLS:
        raise ReconError(f"unknown protocol '{protocol}'. Use one of {', '.join(protocols.PROTOCOLS)}")
    if path.is_dir() and protocol != "normal-maps":
        raise ReconError(f"{path} is a folder. Give a mesh's file, or for normal maps add --protocol normal-maps")
    if (truth := Truth.read(data, format, verify=False)) is None:
        raise ReconError(f"{data} has no ground truth. Add mesh_gt.ply, scan_points.ply or normal_gt/")
    estimate = _read_normal_maps(path, data, format) if path.is_dir() else Surface.read(path)
    if not skip_checks:
        frames.check_truth(truth)
    truth, sheet = truth.through(views), protocols.Sheet()
    if isinstance(estimate, Surface):
        if not skip_checks:
            frames.check_mesh(estimate, truth.capture.views)
        protocols.PROTOCOLS[protocol](sheet, estimate, truth)
    else:
        pairs = [(estimate[view.index].within(view.mask), view) for view in protocols.views_with_normals(truth)]
        if not skip_checks:
            frames.check_normals([view for view, _ in pairs], f"the normals in {path}")
        sheet.add_angles({a.index: degrees_between(a.cues["normal"](), b.cues["normal"]()) for a, b in pairs})
    units = f"{truth.unit:g} mm" if isinstance(truth.unit, float | int) else truth.unit or "capture units"
    if truth.unit and protocol != "default":
        units = "mm"
    log.info("Protocol: %s, with distances in %s", protocol, units)
    for side, steps in sheet.culled.items():
        log.info("Culled from the %s: %s", side, ", ".join(f"{step} {share:.2%}" for step, share in steps.items()))
    if views is None and sheet.scores.get("mask_hit", 1) < frames.TRUTH.least_hit:
        log.warning("The mesh misses much of the masks. To score only what some views see, give data.views")
    facts = asdict(sheet)
    return facts.pop("scores") | {"format": FORMAT, "protocol": protocol, "units": units} | facts


def _read_normal_maps(folder: Path, data: Path, format: str | None) -> dict[int, View]:
    """Paired with the views as `data.normals` would be."""
    folder = folder / "normal" if (folder / "normal").is_dir() else folder
    capture = read_capture(data, format, str(folder.resolve()))
    if "normal" not in capture.cues:
        raise ReconError(f"the normal maps to score: {capture.absent.get('normal', 'this layout takes none')}")
    return {view.index: view for view in capture.views}
