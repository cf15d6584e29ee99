"""The verbs that need no training."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
import trimesh

from recon import checkpoint, kernels
from recon.config import Mesh, section
from recon.data.capture import View
from recon.data.convert import check_outside
from recon.data.images import write_image, write_normals
from recon.data.readers import read_capture, reading_settings
from recon.data.readers.native import write_cameras
from recon.data.refined import as_refined, write_refined
from recon.errors import ReconError, on_memory_error
from recon.evaluate.frames import check_mesh
from recon.evaluate.surface import Surface
from recon.evaluate.visibility import outside_masks, render, visible
from recon.files import atomic_folder, check_vacant
from recon.meshing.clean import decimate, without_unused
from recon.meshing.formats import check_suffix, paint, write_mesh
from recon.meshing.textures import MAX_SIZE, MIN_SIZE, bake, natural_size
from recon.reconstruction import Reconstruction

log = logging.getLogger(__name__)

MIN_FACES, CULLING_PIXELS = 20, 2
CULLINGS = ("masks", "visibility")


@on_memory_error("Free some, or load the run on another device")
def load(run: str | PathLike[str], device: str | torch.device | None = None) -> Reconstruction:
    """The field of a checkpoint, or of a folder that holds `last.ckpt`. By default it goes on the GPU, if any."""
    stored = checkpoint.read(Path(run))
    use_gpu = torch.cuda.is_available() and stored.config["trainer"]["accelerator"] != "cpu"
    field = stored.field().to(device or ("cuda" if use_gpu else "cpu"))
    # As trained, if that runs anywhere: back ends round differently, and export should repeat the run's mesh.
    backend: kernels.BackendName = "pytorch" if stored.config["backend"] == "pytorch" else "auto"
    field.backend = kernels.backend(backend, next(field.parameters()).device)
    return Reconstruction(field, section(Mesh, stored.config, "mesh"), stored.painter(), stored.views)


@on_memory_error("Lower --resolution or --texture-size")
def export(
    run: str | PathLike[str],
    out: str | PathLike[str],
    resolution: int | None = None,
    *,
    faces: int | None = None,
    texture: bool = False,
    texture_size: int | None = None,
    data: str | PathLike[str] | None = None,
    cull: str | Sequence[str] = (),
    maps: str | PathLike[str] | None = None,
    refined: str | PathLike[str] | None = None,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> Path:
    """Write a run's mesh as PLY, OBJ, STL or GLB.

    Args:
        resolution: In cells along the longest side.
        faces: The most that the mesh may have, after culling.
        texture: UV textures in place of vertex colours, for GLB or OBJ.
        texture_size: Texels a side, which implies `texture`. By default it suits the capture's pixels.
        data: The capture's folder, for `cull` and `maps`.
        cull: `masks`, `visibility` or both. The log says what each removed.
        maps: A new folder, for each view's rendered depth, normals and mask.
        refined: A new folder, for the cameras and lights that the run refined.
        overrides: `data.format`, as a `KEY=VALUE` text or in a mapping.
    """
    run, out, maps = Path(run), Path(out), None if maps is None else Path(maps)
    refined = None if refined is None else Path(refined)
    cull, texture = [cull] if isinstance(cull, str) else cull, texture or texture_size is not None
    check_suffix(out, texture)
    section(Mesh, {"mesh": {"resolution": resolution}}, "mesh")
    if faces is not None and not (isinstance(faces, int) and faces >= MIN_FACES):
        raise ReconError(f"--faces must be a whole number of at least {MIN_FACES}, not {faces}")
    if texture_size is not None and not (isinstance(texture_size, int) and MIN_SIZE <= texture_size <= MAX_SIZE):
        raise ReconError(f"--texture-size must be a whole number from {MIN_SIZE} to {MAX_SIZE}, not {texture_size}")
    if unknown := [name for name in cull if name not in CULLINGS]:
        raise ReconError(f"--cull: unknown choice '{unknown[0]}'. Use {' or '.join(CULLINGS)}")
    if (faces or cull) and out.resolve() == ((run if run.is_dir() else run.parent) / "mesh.ply").resolve():
        raise ReconError(f"{out} is the run's own mesh, which its scores describe. Give another --out")
    check_vacant(maps, "--maps")
    check_vacant(refined, "--refined")
    format, views = reading_settings(overrides, ["format"]).get("format"), tuple[View, ...]()
    if data is None and (cull or maps or format):
        raise ReconError("--cull, --maps and data.format need the capture. Give its folder with --data")
    if data is not None:
        if not (cull or maps):
            raise ReconError("--data serves only --cull and --maps. Add one, or leave it out")
        for path in filter(None, (out, maps, refined)):
            check_outside(path, Path(data))
        views = (capture := read_capture(Path(data), format)).views
        if "masks" in cull:
            capture.require_masks("--cull masks")
    model, learned = load(run), checkpoint.read(run).refined if views or refined else {}
    if refined and not learned:
        raise ReconError(f"{run} refined no poses or lights. Train with components.poses.learn=true")
    views = as_refined(views, learned)
    if texture and not model.paints:
        raise ReconError(f"{run} learned no colours. Leave out --texture, or train a method that renders images")

    mesh = whole = model.mesh(resolution)
    try:
        if views:
            check_mesh(Surface(mesh.vertices, mesh.faces), views)
    except ReconError as error:
        raise ReconError(f"the mesh of {run} does not fit the masks of {data}. Give the run's own capture") from error
    for name in cull:
        mesh = _cull(mesh, name, views)
    dense, mesh = mesh, decimate(mesh, faces) if faces else mesh
    colours, textures = partial(model.colours, project=mesh is not dense), None
    if texture and model.paints:
        size = texture_size or natural_size(mesh.area, model.bounds.footprint * model.bounds.scale)
        textures = bake(mesh, colours, model.paints, size)
    elif mesh is not whole and model.paints:
        paint(mesh, colours(mesh.vertices)[:, :3], model.paints)
    if refined:
        with atomic_folder(refined) as folder:
            write_refined(folder, learned)
    if maps:
        with atomic_folder(maps) as folder:
            _write_maps(folder, Surface(mesh.vertices, mesh.faces), views)
        log.info("Wrote %s: depth, normals and masks of %d views", maps, len(views))
    write_mesh(out, mesh, textures)
    return out


def _write_maps(folder: Path, mesh: Surface, views: Sequence[View]) -> None:
    """A native capture of depth, normals and masks."""
    write_cameras(folder, {view.index: view.camera for view in views})
    for view in views:
        (depth, normals), name = render(mesh, view), f"{view.index:03}"
        write_image(folder / f"depth/{name}.exr", depth)
        write_image(folder / f"mask/{name}.png", (depth > 0).astype(np.uint8) * 255)
        write_normals(folder / f"normal/{name}.png", normals, depth > 0)


def _cull(mesh: trimesh.Trimesh, name: str, views: Sequence[View]) -> trimesh.Trimesh:
    """A face stays if any of its corners does."""
    if name == "masks":
        # Real masks have false holes, and neighbouring views share them, so it takes a majority.
        stays = outside_masks(views, mesh.vertices, CULLING_PIXELS) <= len(views) // 2
    else:
        stays = visible(Surface(mesh.vertices, mesh.faces), views, mesh.vertices)
    keep = np.logical_or.reduce(stays[mesh.faces], 1)
    share = mesh.area_faces[~keep].sum() / mesh.area
    log.info("Culling by %s removed %d of %d faces, %.2f%% of the area", name, (~keep).sum(), len(keep), 100 * share)
    return trimesh.Trimesh(*without_unused(mesh.vertices, mesh.faces[keep]), process=False)
