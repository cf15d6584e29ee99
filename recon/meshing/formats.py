"""Mesh files."""

from pathlib import Path

import numpy as np
import trimesh

from recon.errors import ReconError
from recon.files import write_bytes

SUFFIXES = (".ply", ".obj", ".stl", ".glb")


def check_suffix(path: Path) -> None:
    if path.suffix.lower() not in SUFFIXES:
        raise ReconError(f"{path}: cannot write that format. End the name with one of {', '.join(SUFFIXES)}")


def write_mesh(path: Path, mesh: trimesh.Trimesh) -> None:
    """Keeps the mesh's precision however small it is, or however far from the origin."""
    check_suffix(path)
    size, suffix = mesh.extents.max(), path.suffix.lower()
    single_suffices = np.abs(mesh.bounds).max() < 16 * size
    if suffix == ".obj":
        digits = max(9 - int(np.floor(np.log10(size))), 0)
        content = trimesh.exchange.obj.export_obj(mesh, include_normals=False, digits=digits, header=None).encode()
    elif single_suffices:
        content = mesh.export(file_type=suffix[1:])
    elif suffix == ".ply":
        content = _double_ply(mesh)
    elif suffix == ".glb":
        centre, scene = mesh.bounds.mean(0), trimesh.Scene()
        centred = trimesh.Trimesh(mesh.vertices - centre, mesh.faces, process=False)
        scene.add_geometry(centred, transform=trimesh.transformations.translation_matrix(centre))
        content = scene.export(file_type="glb")
    else:
        raise ReconError(f"{path}: STL's single precision is too coarse this far from the origin. Use PLY, OBJ or GLB")
    write_bytes(path, content)


def _double_ply(mesh: trimesh.Trimesh) -> bytes:
    """trimesh writes single precision only."""
    faces = np.empty(len(mesh.faces), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"], faces["corners"] = 3, mesh.faces
    header = (
        f"ply\nformat binary_little_endian 1.0\nelement vertex {len(mesh.vertices)}\n"
        "property double x\nproperty double y\nproperty double z\n"
        f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
    )
    return header.encode() + mesh.vertices.astype("<f8").tobytes() + faces.tobytes()
