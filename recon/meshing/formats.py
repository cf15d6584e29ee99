"""Mesh files."""

import logging
from pathlib import Path

import numpy as np
import trimesh
from jaxtyping import Float
from numpy import ndarray

from recon.data.layout.maps import GAMMA
from recon.errors import ReconError
from recon.files import write_bytes

log = logging.getLogger(__name__)

SUFFIXES = (".ply", ".obj", ".stl", ".glb")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ReconError(f"{path}: cannot write that format. End the name with one of {', '.join(SUFFIXES)}")


def paint(mesh: trimesh.Trimesh, colours: Float[ndarray, "vertices 3"], kind: str) -> None:
    """From linear RGB. The mesh holds it gamma-coded, and names the `kind` in its metadata."""
    coded = np.round(255 * np.nan_to_num(colours).clip(0, 1) ** (1 / GAMMA)).astype(np.uint8)
    mesh.visual = trimesh.visual.ColorVisuals(mesh, vertex_colors=coded)
    mesh.metadata["vertex_colours"] = kind


def _describe(mesh: trimesh.Trimesh) -> str:
    kind = mesh.metadata.get("vertex_colours")
    return f"vertex colours hold {kind}" if kind else "no colours"


def write_mesh(path: Path, mesh: trimesh.Trimesh) -> None:
    """Keeps the mesh's precision however small it is, or however far from the origin."""
    check_suffix(path)
    size, suffix = mesh.extents.max(), path.suffix.lower()
    single_suffices = np.abs(mesh.bounds).max() < 16 * size
    if suffix == ".obj":
        digits = max(9 - int(np.floor(np.log10(size))), 0)
        text = trimesh.exchange.obj.export_obj(mesh, include_normals=False, digits=digits, header=_describe(mesh))
        content = text.encode()
    elif suffix == ".ply":
        content = _ply(mesh, single_suffices)
    elif suffix == ".glb":
        content = _glb(mesh, np.zeros(3) if single_suffices else mesh.bounds.mean(0))
    elif single_suffices:
        content = mesh.export(file_type="stl")
    else:
        raise ReconError(f"{path}: STL's single precision is too coarse this far from the origin. Use PLY, OBJ or GLB")
    write_bytes(path, content)
    log.info("Wrote %s: %d faces; %s", path, len(mesh.faces), "no colours" if suffix == ".stl" else _describe(mesh))


def _colours(mesh: trimesh.Trimesh) -> ndarray | None:
    return mesh.visual.vertex_colors[:, :3] if mesh.visual and mesh.visual.kind == "vertex" else None


def _glb(mesh: trimesh.Trimesh, origin: Float[ndarray, "3"]) -> bytes:
    """glTF's vertex colours are linear."""
    coded, scene = _colours(mesh), trimesh.Scene()
    colours = None if coded is None else np.round(255 * (coded / 255) ** GAMMA).astype(np.uint8)
    moved = trimesh.Trimesh(
        mesh.vertices - origin, mesh.faces, vertex_colors=colours, metadata=mesh.metadata, process=False
    )
    scene.add_geometry(moved, transform=trimesh.transformations.translation_matrix(origin))
    return scene.export(file_type="glb")


def _ply(mesh: trimesh.Trimesh, single: bool) -> bytes:
    """trimesh writes neither comments nor double precision."""
    colours = _colours(mesh)
    channels = [] if colours is None else ["red", "green", "blue"]
    vertices = np.empty(len(mesh.vertices), [("at", "<f4" if single else "<f8", 3), ("colour", "u1", (len(channels),))])
    vertices["at"], vertices["colour"] = mesh.vertices, 0 if colours is None else colours
    faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.faces
    header = [
        f"ply\nformat binary_little_endian 1.0\ncomment {_describe(mesh)}\nelement vertex {len(vertices)}",
        *(f"property {'float' if single else 'double'} {axis}" for axis in "xyz"),
        *(f"property uchar {channel}" for channel in channels),
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n",
    ]
    return "\n".join(header).encode() + vertices.tobytes() + faces.tobytes()
