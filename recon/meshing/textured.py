"""Textured mesh files."""

import logging
import re
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from numpy import ndarray
from PIL import Image

from recon.data.images import write_image
from recon.files import write_bytes
from recon.meshing.baking import Textures
from recon.meshing.formats import decimals, glb

log = logging.getLogger(__name__)

SUFFIXES = (".glb", ".obj")
UNLIT = "KHR_materials_unlit"


def write_textured(path: Path, mesh: trimesh.Trimesh, textures: Textures) -> None:
    (_write_glb if path.suffix.lower() == ".glb" else _write_obj)(path, mesh, textures)
    maps = textures.kind if textures.finish is None else f"{textures.kind}, roughness and metalness"
    log.info("Wrote %s: %d faces; %s at %d texels a side", path, len(mesh.faces), maps, len(textures.colour))


def _write_glb(path: Path, mesh: trimesh.Trimesh, textures: Textures) -> None:
    atlas, finish = textures.atlas, textures.finish
    # glTF reads roughness from green and metalness from blue.
    material = trimesh.visual.material.PBRMaterial(
        name=textures.kind,
        baseColorTexture=Image.fromarray(textures.colour),
        metallicRoughnessTexture=None if finish is None else Image.fromarray(np.insert(finish, 0, 255, axis=2)),
        metallicFactor=float(finish is not None),
    )
    split = trimesh.Trimesh(
        mesh.vertices[atlas.sources],
        atlas.faces,
        visual=trimesh.visual.TextureVisuals(atlas.uv, material),
        metadata={"texture": textures.kind},
        process=False,
    )

    def amend(tree: dict[str, Any]) -> None:
        if textures.kind == "radiance":  # It is lit already.
            tree["extensionsUsed"], tree["materials"][0]["extensions"] = [UNLIT], {UNLIT: {}}

    write_bytes(path, glb(split, _normals(mesh)[atlas.sources], amend))


def _write_obj(path: Path, mesh: trimesh.Trimesh, textures: Textures) -> None:
    """By hand, since trimesh would open the mesh along its seams and knows no PBR maps."""
    stem = re.sub(r"[\s#]", "_", path.stem)  # Readers split names there.
    maps = {"map_Kd": (textures.kind, textures.colour)}
    if textures.finish is not None:
        maps |= {"map_Pr": ("roughness", textures.finish[..., 0]), "map_Pm": ("metalness", textures.finish[..., 1])}
    material = f"newmtl {textures.kind}\nKd 1 1 1\n"
    for keyword, (name, image) in maps.items():
        write_image(path.with_name(f"{stem}_{name}.png"), image)
        material += f"{keyword} {stem}_{name}.png\n"
    write_bytes(path.with_name(f"{stem}.mtl"), material.encode())

    def lines(keyword: str, entry: str, values: ndarray, entries: int = 3) -> str:
        return (keyword + f" {entry}" * entries + "\n") * len(values) % tuple(values.ravel().tolist())

    parts = [
        f"# the texture holds {textures.kind}\nmtllib {stem}.mtl\nusemtl {textures.kind}\n",
        lines("v", f"%.{decimals(mesh)}f", mesh.vertices),
        lines("vt", "%.7f", textures.atlas.uv, 2),
        lines("vn", "%.5f", _normals(mesh)),
        lines("f", "%d/%d/%d", np.dstack([mesh.faces, textures.atlas.faces, mesh.faces]) + 1),
    ]
    write_bytes(path, "".join(parts).encode())


def _normals(mesh: trimesh.Trimesh) -> ndarray:
    """Found before the seams are cut, so that shading is smooth across them, and at a size that suits trimesh."""
    return trimesh.Trimesh(mesh.vertices / mesh.scale * 1e3, mesh.faces, process=False).vertex_normals
