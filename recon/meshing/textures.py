"""UV textures. Charts are flat projections along the axes: xatlas packs them, but takes minutes to find any."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import igl
import numpy as np
import trimesh
from jaxtyping import Float, Int, UInt8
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
MIN_SIZE, MAX_SIZE = 64, 8192
TEXELS_AT_ONCE = 1 << 19

Paint = Callable[[Float[ndarray, "n 3"]], Float[ndarray, "n channels"]]
"""World points to linear RGB, which GGX's alpha and metalness may follow."""


class Textures(NamedTuple):
    kind: str
    """What the colours hold: `albedo` or `radiance`."""
    sources: Int[ndarray, "split"]
    """Vertices are split along the seams. This is each one's vertex in the mesh."""
    faces: Int[ndarray, "faces 3"]
    uv: Float[ndarray, "split 2"]
    """From the bottom left, in [0, 1]."""
    colour: UInt8[ndarray, "size size 3"]
    """sRGB."""
    finish: UInt8[ndarray, "size size 2"] | None
    """Roughness, which is the square root of alpha, and metalness. Both are linear."""


def natural_size(area: float, footprint: float) -> int:
    """The power of two that gives each pixel's footprint two texels or more, when half of the atlas is used."""
    return int(np.clip(2 ** np.ceil(np.log2(2 * np.sqrt(area) / footprint)), 4 * MIN_SIZE, MAX_SIZE // 2))


def bake(mesh: trimesh.Trimesh, paint: Paint, kind: str, size: int) -> Textures:
    sources, faces, uv = _unwrap(mesh, size)
    vertices = mesh.vertices[sources]
    # Columns and rows, with texel centres at integers.
    at = np.c_[uv[:, 0], 1 - uv[:, 1]] * size - 0.5
    # Vertices go first, for the charts too small to cover a texel's centre.
    coded = _coded(paint(vertices))
    image, painted = np.zeros((size * size, coded.shape[1]), np.uint8), np.zeros(size * size, bool)
    texels = at.round().clip(0, size - 1).astype(int) @ [1, size]
    image[texels], painted[texels] = coded, True

    flat = trimesh.Trimesh(np.c_[at, np.zeros(len(at))], faces, process=False)
    for first in range(0, size * size, TEXELS_AT_ONCE):
        texels = np.arange(first, min(first + TEXELS_AT_ONCE, size * size))
        centres = np.c_[texels % size, texels // size, np.zeros(len(texels))]
        down = np.broadcast_to([0.0, 0.0, -1.0], centres.shape)
        face = flat.ray.intersects_first(centres - down, down)
        if (hit := face >= 0).any():
            corners = faces[face[hit]]
            weights = trimesh.triangles.points_to_barycentric(flat.vertices[corners], centres[hit], "cross")
            points = np.einsum("nc,nci->ni", np.nan_to_num(weights, nan=1 / 3), vertices[corners])
            image[texels[hit]], painted[texels[hit]] = _coded(paint(points)), True

    # Every other texel copies the nearest painted one, so that filtering finds no background at a seam.
    unpainted = (~painted).view(np.uint8).reshape(size, size)
    nearest = cv2.distanceTransformWithLabels(unpainted, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    padded = image[painted][nearest.astype(np.int32) - 1]
    return Textures(kind, sources, faces, uv, padded[..., :3], padded[..., 3:] if padded.shape[2] > 3 else None)


def _coded(values: Float[ndarray, "n channels"]) -> UInt8[ndarray, "n channels"]:
    linear, alpha, metalness = np.split(np.nan_to_num(values).clip(0, 1), [3, 4], 1)
    srgb = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.round(255 * np.c_[srgb, np.sqrt(alpha), metalness]).astype(np.uint8)


def _unwrap(mesh: trimesh.Trimesh, size: int) -> tuple[ndarray, ndarray, ndarray]:
    """The `sources`, `faces` and `uv` of `Textures`."""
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
    return sources[order], packed.astype(np.int64), (uv.astype(float) * (size - 2 * PADDING) + PADDING) / size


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
