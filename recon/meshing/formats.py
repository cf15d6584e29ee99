"""Mesh files. All but GLB are written here in batches, since trimesh's writers copy a fine mesh several times."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from jaxtyping import Float
from numpy import ndarray
from PIL import Image

from recon.data.images import write_image
from recon.data.layout.maps import GAMMA
from recon.errors import ReconError
from recon.files import atomic, write_bytes
from recon.meshing.clean import batches
from recon.meshing.textures import Textures

log = logging.getLogger(__name__)

SUFFIXES, TEXTURED_SUFFIXES = (".ply", ".obj", ".stl", ".glb"), (".glb", ".obj")
UNLIT = "KHR_materials_unlit"


def check_suffix(path: Path, textured: bool = False) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ReconError(f"{path}: cannot write that format. End the name with one of {', '.join(SUFFIXES)}")
    if textured and path.suffix.lower() not in TEXTURED_SUFFIXES:
        raise ReconError(f"{path}: that format holds no texture. End the name with {' or '.join(TEXTURED_SUFFIXES)}")


def paint(mesh: trimesh.Trimesh, colours: Float[ndarray, "vertices 3"], kind: str) -> None:
    """From linear RGB. The mesh holds it gamma-coded, and names the `kind` in its metadata."""
    coded = np.round(255 * np.nan_to_num(colours).clip(0, 1) ** (1 / GAMMA)).astype(np.uint8)
    mesh.visual = trimesh.visual.ColorVisuals(mesh, vertex_colors=coded)
    mesh.metadata["vertex_colours"] = kind


def write_mesh(path: Path, mesh: trimesh.Trimesh, textures: Textures | None = None) -> None:
    """Keeps the mesh's precision however small it is, or however far from the origin."""
    check_suffix(path, textures is not None)
    suffix, kind = path.suffix.lower(), mesh.metadata.get("vertex_colours")
    holds = f"vertex colours hold {kind}" if kind and suffix != ".stl" else "no colours"
    if textures:
        maps = textures.kind if textures.finish is None else f"{textures.kind}, roughness and metalness"
        holds = f"the texture holds {maps}, at {len(textures.colour)} texels a side"
    if suffix == ".stl" and not _single_suffices(mesh):
        raise ReconError(f"{path}: STL's single precision is too coarse this far from the origin. Use PLY, OBJ or GLB")
    # A generator does nothing until it is read.
    writers = {".ply": _ply(mesh, holds), ".obj": _obj(mesh, textures, holds, path), ".glb": _glb(mesh, textures)}
    with atomic(path) as file:
        file.writelines(writers.get(suffix, _stl(mesh)))
    log.info("Wrote %s: %d faces; %s", path, len(mesh.faces), holds)


def _size(mesh: trimesh.Trimesh) -> float:
    # `mesh.bounds` would copy the faces to hash them.
    return max(np.ptp(along) for along in mesh.vertices.T)


def _single_suffices(mesh: trimesh.Trimesh) -> bool:
    return bool(np.abs(mesh.vertices).max() < 16 * _size(mesh))


def _colours(mesh: trimesh.Trimesh) -> ndarray | None:
    visual: Any = mesh.visual
    return visual.vertex_colors[:, :3] if visual.kind == "vertex" else None


def _normals(mesh: trimesh.Trimesh) -> Float[ndarray, "vertices 3"]:
    """Found before the seams are cut, so that shading is smooth across them, and at a size that suits trimesh."""
    return trimesh.Trimesh(mesh.vertices / _size(mesh) * 1e3, mesh.faces, process=False).vertex_normals


def _glb(mesh: trimesh.Trimesh, textures: Textures | None) -> Iterator[bytes]:
    origin = np.zeros(3) if _single_suffices(mesh) else mesh.bounds.mean(0)
    moved = trimesh.Trimesh(mesh.vertices - origin, mesh.faces, metadata=mesh.metadata, process=False)
    kind = textures.kind if textures else mesh.metadata.get("vertex_colours")
    if textures:
        vertices, normals = moved.vertices[textures.sources], _normals(mesh)[textures.sources]
        moved = trimesh.Trimesh(vertices, textures.faces, vertex_normals=normals, process=False)
        moved.metadata["texture"] = kind
        material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(textures.colour))
        if textures.finish is not None:
            # glTF reads roughness from green and metalness from blue.
            material.metallicRoughnessTexture = Image.fromarray(np.insert(textures.finish, 0, 255, axis=2))
        moved.visual = trimesh.visual.TextureVisuals(textures.uv, material)
    elif (coded := _colours(mesh)) is not None:
        linear = np.round(255 * np.linspace(0, 1, 256) ** GAMMA).astype(np.uint8)
        moved.visual = trimesh.visual.ColorVisuals(moved, vertex_colors=linear[coded])

    def amend(tree: dict[str, Any]) -> None:
        # Without a material, or a factor in it, glTF shows a mesh as metal.
        material = tree.setdefault("materials", [{"pbrMetallicRoughness": {}}])[0]
        finish, material["name"] = material["pbrMetallicRoughness"], kind or "plain"
        finish["metallicFactor"] = float("metallicRoughnessTexture" in finish)
        tree["meshes"][0]["primitives"][0]["material"] = 0
        if kind == "radiance":  # It is lit already.
            tree["extensionsUsed"], material["extensions"] = [UNLIT], {UNLIT: {}}

    scene = trimesh.Scene()
    scene.add_geometry(moved, transform=trimesh.transformations.translation_matrix(origin))
    yield scene.export(file_type="glb", include_normals=textures is not None, tree_postprocessor=amend)


def _ply(mesh: trimesh.Trimesh, comment: str) -> Iterator[bytes]:
    colours, single = _colours(mesh), _single_suffices(mesh)
    channels = [] if colours is None else ["red", "green", "blue"]
    vertices = np.empty(len(mesh.vertices), [("at", "<f4" if single else "<f8", 3), ("colour", "u1", (len(channels),))])
    vertices["at"], vertices["colour"] = mesh.vertices, 0 if colours is None else colours
    header = [
        f"ply\nformat binary_little_endian 1.0\ncomment {comment}\nelement vertex {len(vertices)}",
        *(f"property {'float' if single else 'double'} {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in channels),
        f"element face {len(mesh.faces)}\nproperty list uchar int vertex_indices\nend_header\n",
    ]
    yield from ("\n".join(header).encode(), vertices.tobytes())
    for some in batches(mesh.faces):
        faces = np.empty(len(some), [("count", "u1"), ("corners", "<i4", 3)])
        faces["count"], faces["corners"] = 3, some
        yield faces.tobytes()


def _obj(mesh: trimesh.Trimesh, textures: Textures | None, comment: str, path: Path) -> Iterator[bytes]:
    def lines(keyword: bytes, entry: bytes, rows: ndarray) -> Iterator[bytes]:
        line = keyword + b" %b" % entry * rows.shape[1] + b"\n"
        return (line * len(some) % tuple(some.ravel().tolist()) for some in batches(rows))

    colours, decimals = _colours(mesh), max(9 - int(np.floor(np.log10(_size(mesh)))), 0)
    vertices = mesh.vertices if colours is None or textures else np.c_[mesh.vertices, colours / 255]
    material = f"mtllib {_write_material(path, textures)}\nusemtl {textures.kind}\n" if textures else ""
    yield f"# {comment}\n{material}".encode()
    yield from lines(b"v", b"%%.%df" % decimals, vertices)
    if textures:
        yield from lines(b"vt", b"%.7f", textures.uv)
        yield from lines(b"vn", b"%.5f", _normals(mesh))
        yield from lines(b"f", b"%d/%d/%d", np.dstack([mesh.faces, textures.faces, mesh.faces]) + 1)
    else:
        yield from lines(b"f", b"%d", mesh.faces + 1)
    yield b"\n"


def _write_material(path: Path, textures: Textures) -> str:
    """Beside the OBJ at `path`. Returns its name."""
    stem = re.sub(r"[\s#]", "_", path.stem)  # Readers split names there.
    maps = {"map_Kd": (textures.kind, textures.colour)}
    if textures.finish is not None:
        maps |= {"map_Pr": ("roughness", textures.finish[..., 0]), "map_Pm": ("metalness", textures.finish[..., 1])}
    material = f"newmtl {textures.kind}\nKd 1 1 1\n"
    for keyword, (name, image) in maps.items():
        write_image(path.with_name(f"{stem}_{name}.png"), image)
        material += f"{keyword} {stem}_{name}.png\n"
    write_bytes(path.with_name(f"{stem}.mtl"), material.encode())
    return f"{stem}.mtl"


def _stl(mesh: trimesh.Trimesh) -> Iterator[bytes]:
    yield bytes(80) + len(mesh.faces).to_bytes(4, "little")
    for some in batches(mesh.faces):
        corners = mesh.vertices[some]
        faces = np.zeros(len(some), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])
        faces["normal"], faces["corners"] = trimesh.util.unitize(trimesh.triangles.cross(corners)), corners
        yield faces.tobytes()
