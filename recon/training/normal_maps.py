"""The `normals` verb: photometric stereo for every view of a capture."""

import logging
import math
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from recon.checks.inspection import Inspection, enforce
from recon.config import Data, Tree, override_layers, resolve, section
from recon.data.capture import Capture
from recon.data.convert import check_outside, write_capture
from recon.data.images import write_masked, write_normals
from recon.data.layout import TRUE_NORMALS
from recon.data.paths import entry
from recon.data.readers import Reader, find_reader
from recon.data.readers.native import Native
from recon.errors import ReconError
from recon.files import atomic_folder
from recon.models import transport
from recon.prepare.integration import integrate
from recon.prepare.photometric_stereo import Estimate, observations, solve
from recon.presets import merge
from recon.system import System
from recon.training.assembly import assemble, choose_device, start
from recon.training.fit import fit
from recon.training.plan import plan

log = logging.getLogger(__name__)

COARSE = {"trainer": {"max_steps": 400}, "rays": {"count": 2048}}
BOUNCES, RAYS_AT_ONCE = 16, 1 << 13
# Of normals and their integral in turn, for one view under near lights.
ROUNDS = 4
LEAST_CONFIDENCE = 0.04
WRITTEN = ("normal", "albedo", "confidence")


def normals(
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    distance: float | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> dict[str, float]:
    """Write a native capture in the new folder `out`, with normals, albedo and confidence from the LED images.

    Args:
        distance: For one view under near lights: the object's rough depth, in the lights' units.
        overrides: For several views: settings of the coarse reconstruction that gives depth and shadows.

    Returns:
        The mean `confidence`, and `normal_error` in degrees if the capture has true normals.
    """
    data, out, layers = Path(data), Path(out), override_layers(overrides)
    if distance is not None and not 0 < distance < math.inf:
        raise ReconError(f"--distance must be above zero, not {distance}")
    check_outside(out, data)
    chosen: Data = section(Data, reduce(merge, layers, Tree()), "data")
    if chosen.views is not None or chosen.holdout is not None:
        raise ReconError("data.views and data.holdout do not apply: every view gets normals. Remove them")
    reader = find_reader(data, chosen.format)
    capture = reader.read(data, TRUE_NORMALS)
    if "olat" not in capture.cues:
        raise ReconError(f"normals come from LED images, but {capture.absent.get('olat', 'this layout has none')}")
    capture.require_masks("recon normals")
    if len(capture.views) == 1 and any(layer.keys() - {"data", "skip_checks"} for layer in layers):
        raise ReconError("one view gets no coarse reconstruction, so there is nothing to set. Remove the KEY=VALUE")
    truth = [view.cues["normal"]() for view in capture.views] if "normal" in capture.cues else None

    with atomic_folder(out) as folder:
        found = [_one(capture, distance, layers)] if len(capture.views) == 1 else _many(data, layers)
        confidence = float(np.concatenate([each.confidence for each in found]).mean())
        if not confidence >= LEAST_CONFIDENCE:
            raise ReconError(
                f"the lights do not explain the images (mean confidence {confidence:.3f}). Check the lights' order, "
                "frame and units, and that the images are linear"
            )
        _copy(reader, data, capture, folder)
        brightest = max(float(np.quantile(each.albedo, 0.99)) for each in found)
        # With relative intensities, albedo has no scale of its own.
        scale = 1 if 0.02 < brightest < 1.5 else 0.8 / max(brightest, 1e-30)
        for view, each in zip(capture.views, found, strict=True):
            name = f"{view.index:03}.png"
            write_normals(folder / "normal" / name, each.normal @ view.camera.rotation.T, view.mask)
            write_masked(folder / "albedo" / name, each.albedo * scale, view.mask)
            write_masked(folder / "confidence" / name, each.confidence[:, None], view.mask)
    log.info("Wrote %s", out)
    scores = {"confidence": confidence}
    if truth:
        cosines = (np.concatenate(truth) * np.concatenate([each.normal for each in found])).sum(1)
        scores["normal_error"] = float(np.nanmean(np.degrees(np.arccos(cosines.clip(-1, 1)))))
    return scores


def _one(capture: Capture, distance: float | None, layers: Sequence[Tree]) -> Estimate:
    inspection = Inspection(capture.views, resolve(reduce(merge, layers, Tree())).general.skip_checks)
    enforce(inspection.geometry())
    view, radiance = capture.views[0], inspection.views[0].cues["olat"]()
    enforce(inspection.cues(["olat"]))
    assert view.lights
    lights, camera, (rows, columns) = view.lights(), view.camera, np.nonzero(view.mask)
    if lights.near.any() and distance is None:
        raise ReconError("one view under near lights needs the rough distance to the object. Give it with --distance")
    plane = np.c_[columns, rows, np.ones(len(rows))] @ camera.unprojection.T * (distance or 1)
    found = solve(*observations(radiance, lights, camera.centre, plane))
    for _ in range(ROUNDS - 1 if lights.near.any() else 0):
        depth = integrate(found.normal @ camera.rotation.T, view.mask, camera.intrinsics).depth
        found = solve(*observations(radiance, lights, camera.centre, plane * depth[:, None]))
    return found


def _many(data: Path, layers: Sequence[Tree]) -> list[Estimate]:
    settings, capture = plan(data, "near-field", [COARSE, *layers])
    if "near_field" not in settings.active_losses:
        raise ReconError("losses.near_field gives the depth and shadows. Leave it on")
    system, hull = assemble(settings, capture, None, device := choose_device(settings))
    start(system, hull, None)
    with tempfile.TemporaryDirectory() as scratch:
        fit(system, Path(scratch), dict, None)
    system.to(device).settle()
    found = []
    for view in range(len(capture.views)):
        found.append(solve(*_observations(system, view)))
        log.info("Photometric stereo: %d/%d views", len(found), len(capture.views))
    return found


@torch.no_grad()
def _observations(system: System, view: int) -> list[np.ndarray]:
    """The arguments of `solve`: each pixel's direct light alone, and NaN in cast shadows."""
    pixels, first, parts = system.pixels, system.pixels.starts[view], []
    for chunk in (pixels.rows[first : pixels.starts[view + 1]].nonzero()[:, 0] + first).split(RAYS_AT_ONCE):
        batch = pixels.batch(chunk)
        points = system.render(batch).surface
        arriving, intensity = system.shared["lights"](batch.view, points)
        albedo = system.shared["material"](points).albedo
        bounced, shadowed = _transport(system, batch.view, points, albedo)
        reflected = (batch.cues["olat"] - albedo[:, None] * bounced) / (arriving.strength[..., None] * intensity)
        lit = batch.valid["olat"] & ~shadowed
        part = reflected.where(lit[..., None], torch.nan), arriving.direction.permute(1, 2, 0), -batch.directions
        parts.append([each.cpu().numpy() for each in part])
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def _transport(system: System, view: Tensor, points: Tensor, albedo: Tensor) -> tuple[Tensor, Tensor]:
    """Bounced light and shadows. They are no finer than the cached surface, so points in one cell share them."""
    surface = system.shared["occluder"].cache
    cells = (points / surface.spacing).floor().long().cpu().numpy() @ [1 << 40, 1 << 20, 1]
    _, chosen, shared = np.unique(cells, return_index=True, return_inverse=True)
    view, points, albedo = view[chosen], points[chosen], albedo[chosen]
    normal, arriving = normalize(system.field(points)[1], dim=1), system.shared["lights"](view, points)[0]
    jitter = system.clock.uniform("bounces", RAYS_AT_ONCE, 2)[: len(chosen)]
    bounced = transport.bounced(surface, system.pixels, view, points, normal, albedo, jitter, BOUNCES)
    pairs = torch.arange(arriving.distance.numel(), device=points.device)
    return bounced[shared], transport.shadowed(surface, points, normal, arriving, pairs)[shared]


def _copy(reader: Reader, data: Path, capture: Capture, folder: Path) -> None:
    """All but what is being replaced: a plain native capture's very files, and any other converted."""
    if not isinstance(reader, Native) or reader.declaration:
        return write_capture(reader, data, capture, folder, without=WRITTEN)
    replaced = {entry(data, name).name for name in WRITTEN}

    def copy(source: Path, target: Path) -> None:
        # Not copytree, which would pass on a read-only source's permissions.
        if source.is_dir():
            target.mkdir(exist_ok=True)
            for child in source.iterdir():
                if source != data or child.name not in replaced:
                    copy(child, target / child.name)
        else:
            shutil.copyfile(source, target)

    copy(data, folder)
