"""Texture coordinates. Charts are flat projections along the axes: xatlas packs them, but takes minutes to find any."""

from typing import NamedTuple

import igl
import numpy as np
import trimesh
from jaxtyping import Float, Int
from numpy import ndarray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from recon.errors import ReconError

# Six sides, each as a rotation to (u, v, height).
SIDES = np.array([np.roll(np.eye(3), axis, 1) * [[sign], [1], [sign]] for axis in range(3) for sign in (1, -1)])
# A face may lean this far from its side to stay with its neighbours, which stretches its texels fourfold.
LEAST_COSINE = 0.25
# Normals are smoothed over this share of the mesh's size.
SMOOTHING = 0.015
PADDING, MAX_SPLITS = 2, 16


class Atlas(NamedTuple):
    """The mesh with its vertices split along the seams."""

    sources: Int[ndarray, "split"]
    """Each one's vertex in the mesh."""
    faces: Int[ndarray, "faces 3"]
    uv: Float[ndarray, "split 2"]
    """From the bottom left, in [0, 1]."""


def unwrap(mesh: trimesh.Trimesh, size: int) -> Atlas:
    """For a texture of `size` texels a side."""
    import xatlas

    # In about texels, since xatlas drops faces whose area is near zero.
    vertices = (mesh.vertices - mesh.bounds.mean(0)) * size / np.sqrt(mesh.area)
    faces = np.array(mesh.faces)
    neighbours = igl.triangle_triangle_adjacency(faces)[0]
    neighbours = np.where(neighbours < 0, np.arange(len(faces))[:, None], neighbours)
    side = _sides(mesh, neighbours)
    chart = _connected(side, neighbours)
    corners = vertices[faces] @ SIDES[side].transpose(0, 2, 1)
    height = corners[..., 2].mean(1)
    for _ in range(MAX_SPLITS):
        if not len(clashing := _clashing(corners, chart, neighbours)):
            break
        upper = height > (np.bincount(chart, height) / np.bincount(chart))[chart]
        chart = _connected(2 * chart + (upper & np.isin(chart, clashing)), neighbours)

    _, first, split = np.unique(chart[:, None] * len(vertices) + faces, return_index=True, return_inverse=True)
    sources, flat = faces.ravel()[first], corners.reshape(-1, 3)[first, :2].astype(np.float32)
    packer, options = xatlas.Atlas(), xatlas.PackOptions()
    # As materials, since xatlas would join charts whose coordinates coincide.
    packer.add_uv_mesh(flat, split.reshape(-1, 3).astype(np.uint32), chart[:, None].astype(np.uint32))
    options.resolution, options.padding = size, PADDING
    packer.generate(pack_options=options)
    if size < (needed := max(packer.width, packer.height)) / PADDING:
        raise ReconError(f"--texture-size: {size} leaves no room between the charts. Give {needed} or more")
    order, packed, uv = packer[0]
    # Textures repeat, so the borders need padding too.
    return Atlas(sources[order], packed.astype(np.int64), (uv.astype(float) * (size - 2 * PADDING) + PADDING) / size)


def _sides(mesh: trimesh.Trimesh, neighbours: Int[ndarray, "faces 3"]) -> Int[ndarray, "faces"]:
    """By smoothed normals, so that fine relief does not shatter the charts."""
    own = mesh.face_normals.astype(np.float32)
    smooth, mean = own, _graph(neighbours, np.full(neighbours.shape, 1 / 4, np.float32)).tocsr()
    for _ in range(min(int(SMOOTHING**2 * len(own)) + 2, 100)):
        smooth = smooth / 4 + mean @ smooth
    up = SIDES[:, 2].T
    return np.where(own @ up > LEAST_COSINE, smooth @ up, -2).argmax(1)


def _graph(neighbours: Int[ndarray, "faces 3"], weights: Float[ndarray, "faces 3"]) -> coo_array:
    rows, columns = np.nonzero(weights)
    return coo_array((weights[rows, columns], (rows, neighbours[rows, columns])), shape=(len(neighbours),) * 2)


def _connected(labels: Int[ndarray, "faces"], neighbours: Int[ndarray, "faces 3"]) -> Int[ndarray, "faces"]:
    return connected_components(_graph(neighbours, labels[neighbours] == labels[:, None]))[1].astype(np.int64)


def _clashing(
    corners: Float[ndarray, "faces 3 3"], chart: Int[ndarray, "faces"], neighbours: Int[ndarray, "faces 3"]
) -> Int[ndarray, "n"]:
    """The charts whose outline meets itself at another height, as on a thread or a spiral ramp."""
    face, edge = np.nonzero((chart[neighbours] != chart[:, None]) | (neighbours == np.arange(len(chart))[:, None]))
    start, way = corners[face, edge], corners[face, (edge + 1) % 3] - corners[face, edge]
    counts = np.linalg.norm(way, axis=1).astype(int) + 1
    owner = np.repeat(np.arange(len(face)), counts)
    along = (np.arange(len(owner)) - (counts.cumsum() - counts)[owner]) / counts[owner]
    outline, charts = start[owner] + along[:, None] * way[owner], chart[face[owner]]
    reach = PADDING + 1
    one, other = KDTree(np.c_[outline[:, :2], charts * 2 * reach]).query_pairs(reach, output_type="ndarray").T
    apart = outline[one] - outline[other]
    return np.unique(charts[one[np.abs(apart[:, 2]) > reach + np.hypot(*apart.T[:2]) / LEAST_COSINE]])
