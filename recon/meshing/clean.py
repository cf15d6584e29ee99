"""Removing floaters, inner shells and faces."""

import logging

import igl
import numpy as np
import trimesh
from jaxtyping import Float, Int
from numpy import ndarray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from recon.errors import ReconError

log = logging.getLogger(__name__)

# A separate solid is a floater if it has less than this share of the largest one's volume.
FLOATER_SHARE = 0.01
ROWS_AT_ONCE = 1 << 21


def batches(rows: ndarray) -> list[ndarray]:
    """Views, which keep temporary arrays small beside a fine mesh."""
    return np.array_split(rows, len(rows) // ROWS_AT_ONCE + 1)


def keep_solids(vertices: Float[ndarray, "v 3"], faces: Int[ndarray, "f 3"]) -> tuple[ndarray, ndarray]:
    """Drop floaters, cavities and anything inside another part. Separate objects of some size all stay."""
    count, part = len(vertices), np.arange(len(vertices), dtype=np.int32)
    for some in batches(faces):
        edges = part[some[:, :2]].ravel(), part[some[:, 1:]].ravel()
        count, joined = connected_components(coo_array((np.ones(2 * len(some), bool), edges), (count, count)), False)
        part = joined[part]
    if count == 1:
        return vertices, faces
    volumes = np.zeros(count)
    for some in batches(faces):
        a, b, c = vertices[some.T]
        volumes += np.bincount(part[some[:, 0]], np.einsum("ni,ni->n", a, np.cross(b, c)), count) / 6

    kept = [volumes.argmax()]
    for candidate in np.argsort(-volumes)[1:]:
        if volumes[candidate] < FLOATER_SHARE * volumes.max():
            break
        probe, held = vertices[part == candidate][:1], np.isin(part, kept)
        if sum(igl.winding_number(vertices, some[held[some[:, 0]]], probe)[0] for some in batches(faces)) < 0.5:
            kept.append(candidate)
    stays = np.isin(part, kept)
    if len(kept) < count:
        log.info("Mesh: removed %d floaters and inner shells (%d vertices)", count - len(kept), (~stays).sum())
    return without_unused(vertices, faces[stays[faces[:, 0]]])


def keep_pieces(vertices: Float[ndarray, "v 3"], faces: Int[ndarray, "f 3"], share: float) -> tuple[ndarray, ndarray]:
    """Those pieces of an open surface that have more than `share` of the largest one's area."""
    piece = igl.bfs_orient(faces)[1]
    areas = np.bincount(piece, igl.doublearea(vertices, faces))
    return without_unused(vertices, faces[areas[piece] > share * areas.max()])


def without_unused(vertices: Float[ndarray, "v 3"], faces: Int[ndarray, "f 3"]) -> tuple[ndarray, ndarray]:
    used = np.zeros(len(vertices), bool)
    used[faces] = True
    return vertices[used], (np.cumsum(used, dtype=faces.dtype) - 1)[faces]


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
