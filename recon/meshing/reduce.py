"""Meshes with fewer faces."""

import igl
import numpy as np
import trimesh
from jaxtyping import Bool
from numpy import ndarray

from recon.errors import ReconError


def keep_faces(mesh: trimesh.Trimesh, keep: Bool[ndarray, "faces"]) -> trimesh.Trimesh:
    used, corners = np.unique(mesh.faces[keep], return_inverse=True)
    return trimesh.Trimesh(mesh.vertices[used], corners.reshape(-1, 3), process=False)


def decimate(mesh: trimesh.Trimesh, count: int) -> trimesh.Trimesh:
    """At most `count` faces, by quadric edge collapses that keep the topology: a closed mesh stays closed."""
    if len(mesh.faces) <= count:
        return mesh
    # Culling can leave two fans on one vertex, and qslim's tolerances are absolute.
    faces, sources = igl.split_nonmanifold(np.array(mesh.faces))
    centre, size = mesh.bounds.mean(0), mesh.extents.max()
    scaled = np.array(mesh.vertices[sources] - centre) / size
    vertices, faces = igl.qslim(scaled, faces.astype(np.int32), count)[:2]
    if not 0 < len(faces) <= count:
        raise ReconError(
            f"--faces: this mesh's parts and holes need more than {count} faces. Give {len(faces)} or more"
        )
    return trimesh.Trimesh(vertices * size + centre, faces, process=False)
