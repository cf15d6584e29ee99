"""From colours over space to textures."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import trimesh
from jaxtyping import Float, UInt8
from numpy import ndarray

from recon.meshing.atlas import Atlas, unwrap

MIN_SIZE, MAX_SIZE = 64, 8192
TEXELS_AT_ONCE = 1 << 19

Paint = Callable[[Float[ndarray, "n 3"]], Float[ndarray, "n channels"]]
"""World points to linear RGB, which GGX's alpha and metalness may follow."""


@dataclass(frozen=True)
class Textures:
    atlas: Atlas
    kind: str
    """What the colours hold: `albedo` or `radiance`."""
    colour: UInt8[ndarray, "size size 3"]
    """sRGB."""
    finish: UInt8[ndarray, "size size 2"] | None
    """Roughness, which is the square root of alpha, and metalness. Both are linear."""


def natural_size(area: float, footprint: float) -> int:
    """The power of two that gives each pixel's footprint two texels or more, when half of the atlas is used."""
    return int(np.clip(2 ** np.ceil(np.log2(2 * np.sqrt(area) / footprint)), 4 * MIN_SIZE, MAX_SIZE // 2))


def bake(mesh: trimesh.Trimesh, paint: Paint, kind: str, size: int) -> Textures:
    atlas = unwrap(mesh, size)
    vertices = mesh.vertices[atlas.sources]
    # Columns and rows, with texel centres at integers.
    at = np.c_[atlas.uv[:, 0], 1 - atlas.uv[:, 1]] * size - 0.5
    # Vertices go first, for the charts too small to cover a texel's centre.
    coded = _coded(paint(vertices))
    image, painted = np.zeros((size * size, coded.shape[1]), np.uint8), np.zeros(size * size, bool)
    texels = at.round().clip(0, size - 1).astype(int) @ [1, size]
    image[texels], painted[texels] = coded, True

    flat = trimesh.Trimesh(np.c_[at, np.zeros(len(at))], atlas.faces, process=False)
    for first in range(0, size * size, TEXELS_AT_ONCE):
        texels = np.arange(first, min(first + TEXELS_AT_ONCE, size * size))
        centres = np.c_[texels % size, texels // size, np.zeros(len(texels))]
        down = np.broadcast_to([0.0, 0.0, -1.0], centres.shape)
        face = flat.ray.intersects_first(centres - down, down)
        if (hit := face >= 0).any():
            corners = atlas.faces[face[hit]]
            weights = trimesh.triangles.points_to_barycentric(flat.vertices[corners], centres[hit], "cross")
            points = np.einsum("nc,nci->ni", np.nan_to_num(weights, nan=1 / 3), vertices[corners])
            image[texels[hit]], painted[texels[hit]] = _coded(paint(points)), True

    # Every other texel copies the nearest painted one, so that filtering finds no background at a seam.
    unpainted = (~painted).view(np.uint8).reshape(size, size)
    nearest = cv2.distanceTransformWithLabels(unpainted, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
    padded = image[painted][nearest.astype(np.int32) - 1]
    return Textures(atlas, kind, padded[..., :3], padded[..., 3:] if padded.shape[2] > 3 else None)


def _coded(values: Float[ndarray, "n channels"]) -> UInt8[ndarray, "n channels"]:
    linear, alpha, metalness = np.split(np.nan_to_num(values).clip(0, 1), [3, 4], 1)
    srgb = np.where(linear < 0.0031308, 12.92 * linear, 1.055 * linear ** (1 / 2.4) - 0.055)
    return np.round(255 * np.c_[srgb, np.sqrt(alpha), metalness]).astype(np.uint8)
