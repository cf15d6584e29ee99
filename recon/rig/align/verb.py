"""The `align` verb."""

import json
import logging
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import trimesh
from numpy import ndarray

from recon.data.capture import View
from recon.data.convert import check_outside
from recon.data.images import write_normals
from recon.data.readers import read_capture, reading_settings
from recon.errors import ReconError
from recon.evaluate.frames import check_mesh
from recon.evaluate.surface import Surface
from recon.evaluate.visibility import render
from recon.files import atomic_folder, write_bytes
from recon.meshing.formats import check_suffix, write_mesh
from recon.rig.align.fitting import move
from recon.rig.align.solve import Alignment
from recon.rig.display import WIDTH, progress, write_sheet

log = logging.getLogger(__name__)

FORMAT = 1
POOR_IOU = 0.9


def align(
    mesh: str | PathLike[str],
    data: str | PathLike[str],
    out: str | PathLike[str],
    *,
    reconstruction: str | PathLike[str] | None = None,
    scale: float | str = 1.0,
    per_view: bool = False,
    overwrite: bool = False,
    skip_checks: bool = False,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> dict[str, Any]:
    """Move a scanned mesh, from any pose, into the frame of a capture's cameras.

    Args:
        out: The moved mesh. For `NAME.ply`, `NAME.json`, `NAME.png` and `NAME_normal_gt/` are written beside it.
        reconstruction: A mesh in the cameras' frame, or a run's folder. It settles what silhouettes leave open.
        scale: The cameras' units in one unit of the mesh, or `fit`.
        per_view: Also fit the pose to each view alone, for that view's normal map and IoU.
        skip_checks: Write the best attempt even if the mesh does not fit the masks.
        overrides: `data.format`, as a `KEY=VALUE` text or in a mapping.

    Returns:
        What `NAME.json` holds.
    """
    mesh, data, out, factor = Path(mesh), Path(data), Path(out), _factor(scale)
    check_suffix(out)
    guide = None if reconstruction is None else Path(reconstruction)
    guide = guide / "mesh.ply" if guide and guide.is_dir() else guide
    record, drawing, maps = (out.with_name(out.stem + end) for end in (".json", ".png", "_normal_gt"))
    for path in (out, record, drawing, maps):
        check_outside(path, data)
        if any(each.resolve().is_relative_to(path.resolve()) for each in (mesh, data, guide or mesh)):
            raise ReconError(f"writing {path} would replace an input. Give another --out")
        if path.exists() and not overwrite:
            raise ReconError(f"{path} already exists. Give another --out, or add --overwrite")
    capture = read_capture(data, reading_settings(overrides, ["format"]).get("format"))
    capture.require_masks("align")
    views, scan = [replace(view, cues={}) for view in capture.views], Surface.read(mesh)

    found = Alignment(scan, views, factor, _guide(guide, views) if guide else None)
    if (fault := found.fault()) and not skip_checks:
        raise ReconError(f"{mesh} {fault}. To see the best attempt, add --skip-checks")
    transform = found.transform(found.pose)
    poses = [found.for_view(i) if per_view else found.pose for i in range(len(views))]
    record.unlink(missing_ok=True)  # Written last, it vouches for the other files.
    write_mesh(out, trimesh.Trimesh(move(transform, scan.vertices), scan.faces, process=False))
    seen = list(map(found.beside_mesh, views, poses, strict=True))
    shutil.rmtree(maps, ignore_errors=True)
    with atomic_folder(maps) as folder:
        drawn = progress("Rendering true normals", partial(_draw, folder, found.mesh), seen)
    write_sheet(drawing, [tile for _, tile in drawn])
    ious = {str(view.index): iou for view, (iou, _) in zip(views, drawn, strict=True)}
    result = {
        "format": FORMAT,
        "transform": transform.tolist(),
        "scale": found.scale,
        "fitted_scale": found.fitted_scale,
        "residual_pixels": found.residual,
        "mean_iou": float(np.mean(list(ious.values()))),
        "least_iou": min(ious.values()),
        "iou": ious,
        "ambiguous": found.symmetry is not None,
        "symmetry": found.symmetry,
        "fault": fault,
    }
    if per_view:
        result["view_transforms"] = {i: found.transform(pose).tolist() for i, pose in zip(ious, poses, strict=True)}
    write_bytes(record, json.dumps(result, indent=1).encode())
    log.info("Wrote %s, %s and %s", record, drawing, maps)
    if fault:
        log.warning("Do not use this result: %s %s", mesh, fault)
    if poor := [int(index) for index, iou in ious.items() if iou < POOR_IOU]:
        log.warning("Views %s have an IoU under %s. Look at their masks in %s", poor, POOR_IOU, drawing)
    if found.symmetry:
        log.warning(_describe(found.symmetry, found.pixel * found.bounds.scale, guide is not None))
    return result


def _factor(scale: float | str) -> float | None:
    if scale == "fit":
        return None
    with suppress(ValueError):
        if 0 < float(scale) < np.inf:
            return float(scale)
    raise ReconError(f"--scale must be a positive number or 'fit', not {scale!r}")


def _guide(path: Path, views: Sequence[View]) -> Surface:
    surface = Surface.read(path)
    try:
        check_mesh(surface, views)
    except ReconError as error:
        raise ReconError(f"--reconstruction: {path} does not fit the masks. Give one made from this capture") from error
    return surface


def _draw(folder: Path, mesh: Surface, view: View) -> tuple[float, tuple[str, ndarray]]:
    """Writes the view's normal map, and returns its IoU and picture."""
    camera, (depth, normals) = view.camera, render(mesh, view)
    covered = depth > 0
    # Scans are wound either way.
    facing = np.vecdot(normals @ camera.rotation, camera.directions(*np.nonzero(covered)[::-1]))
    write_normals(folder / f"{view.index:03}.png", np.where(facing[:, None] > 0, -normals, normals), covered)
    mask = view.mask if view.ignored is None else view.mask | (view.ignored & covered)
    iou = float((view.mask & covered).sum() / (view.mask | (covered & ~mask)).sum())
    image = np.full((*mask.shape, 3), 255, np.uint8)
    image[covered] = 70 + 160 * abs(facing)[:, None]
    image[mask & ~covered], image[covered & ~mask] = (225, 50, 40), (40, 100, 220)
    left, top, width, height = cv2.boundingRect((mask | covered).view(np.uint8))
    size = np.ceil(np.multiply((width, height), WIDTH / max(width, height))).astype(int).tolist()
    crop = cv2.resize(image[top : top + height, left : left + width], size, interpolation=cv2.INTER_AREA)
    label = f"{view.index}: IoU {iou:.4f}. Red is mask alone, blue mesh alone"
    return iou, (label, crop)


def _describe(symmetry: Mapping[str, Any], pixel: float, guided: bool) -> str:
    turn = f"a turn of {symmetry['degrees']:g} degrees" if symmetry["degrees"] else "any turn"
    text = f"The pose is ambiguous ({symmetry['kind']} symmetry): {turn} about {symmetry['axis']} fits as well."
    if symmetry["surface_gap"] < pixel:
        return f"{text} The mesh has that symmetry too, so its surface is right to within a pixel"
    fix = "Add views that show what breaks the symmetry" if guided else "Settle it with --reconstruction RUN"
    return f"{text} THE SURFACE MAY BE WRONG by {symmetry['surface_gap']:.3g} units. {fix}"
