"""Marching cubes on only those blocks of a lattice that the surface passes through."""

from array import array
from collections.abc import Callable

import mcubes
import numpy as np
import torch
from jaxtyping import Float, Int
from numpy import ndarray
from torch import Tensor
from torch.nn.functional import interpolate

from recon.data.bounds import Bounds, lattice_points
from recon.errors import ReconError
from recon.meshing.clean import batches

BLOCK = 8
BLOCKS_AT_ONCE = 1024
# Values keep this far from zero, in cells, so that no two vertices coincide even in float32.
NUDGE = 0.005
# In cells. Nodes farther than this from the surface hold no vertex, so only their signs matter.
NEAR = 2

Distance = Callable[[Float[Tensor, "n 3"]], Float[Tensor, "n"]]


def extract(distance: Distance, bounds: Bounds, spacing: float) -> tuple[Float[ndarray, "v 3"], Int[ndarray, "f 3"]]:
    """The zero level in the unit frame, facing outward, and closed where it meets the bounds.

    Blocks near a coarse estimate of the surface are seeds. The surface is then followed into neighbouring blocks, so
    it stays closed even where the field is not a true distance.
    """
    shape = np.array(bounds.shape(spacing, BLOCK))
    counts = (shape - 1) // BLOCK
    coarse = distance(lattice_points(tuple(counts), spacing * BLOCK).reshape(-1, 3)).numpy().reshape(counts)
    if not np.isfinite(coarse).all():
        raise ReconError("the field is not finite, so it has no surface. Train again, with lower rates under optimizer")
    visited = np.abs(coarse) < 0.87 * BLOCK * spacing
    for axis in range(3):
        inside, seeds = np.moveaxis(coarse < 0, axis, 0), np.moveaxis(visited, axis, 0)
        seeds[1:] |= inside[1:] != inside[:-1]
        seeds[[0, -1]] |= inside[[0, -1]] & (coarse.max() > 0)

    # Growing buffers, since many small arrays would take twice the memory and never give it back.
    pending, vertices, faces = np.argwhere(visited), array("d"), array("i")
    while len(pending):
        blocks, pending = pending[:BLOCKS_AT_ONCE], pending[BLOCKS_AT_ONCE:]
        values = _sample(distance, blocks, shape, spacing)
        solid = values < 0
        for index in np.flatnonzero(_mixed(solid)):
            block_vertices, block_faces = mcubes.marching_cubes(values[index], 0.0)
            faces.frombytes((block_faces.astype(np.intc) + len(vertices) // 3).tobytes())
            vertices.frombytes((block_vertices + blocks[index] * BLOCK).tobytes())
        for axis in range(3):
            for side, step in ((0, -1), (BLOCK, 1)):
                reached = blocks[_mixed(np.moveaxis(solid, axis + 1, 0)[side])] + step * np.eye(3, dtype=int)[axis]
                reached = reached[~visited[tuple(reached.T)]]
                visited[tuple(reached.T)] = True
                pending = np.concatenate([pending, reached])
    if not faces:
        low, high = coarse.min() * bounds.scale, coarse.max() * bounds.scale
        raise ReconError(
            f"the field has no surface inside its bounds (distances run from {low:.4g} to {high:.4g}), so no mesh was "
            "written. Check the masks and cameras, and that a mask term is on"
        )
    welded, triangles = _weld(np.asarray(vertices).reshape(-1, 3), np.asarray(faces).reshape(-1, 3), shape)
    welded -= (shape - 1) / 2
    welded *= spacing
    return welded, triangles[:, ::-1]


def _mixed(inside: ndarray) -> ndarray:
    flat = inside.reshape(len(inside), -1)
    return flat.max(1) > flat.min(1)


def _sample(distance: Distance, blocks: Int[ndarray, "n 3"], shape: ndarray, spacing: float) -> ndarray:
    """Each block's nodes, in cells. The lattice's outermost nodes are outside."""
    nodes = torch.from_numpy(blocks.T[..., None] * BLOCK + np.arange(BLOCK + 1))
    last = torch.from_numpy(shape - 1)[:, None, None]
    x, y, z = ((nodes - last / 2) * spacing).float()
    points = torch.stack(torch.broadcast_tensors(x[..., None, None], y[:, None, :, None], z[:, None, None]))
    # Every other node comes first. Between those, what looks like a distance and is not near the surface is believed.
    sparse = distance(points[..., ::2, ::2, ::2].flatten(1).T).view(len(blocks), 1, *[BLOCK // 2 + 1] * 3)
    values = interpolate(sparse / spacing, points.shape[2:], mode="trilinear", align_corners=True)[:, 0]
    believed = (values.abs() > NEAR) & (values.abs() < 2 * BLOCK)
    believed[:, ::2, ::2, ::2] = True
    if len(rest := torch.from_numpy(np.flatnonzero(~believed))):
        values.view(-1)[rest] = distance(points.flatten(1).index_select(1, rest).T) / spacing
    values = values.clamp(-NEAR, NEAR)
    values = torch.where(values < 0, values.clamp(max=-NUDGE), values.clamp(min=NUDGE))
    x, y, z = (nodes == 0) | (nodes == last)
    border = x[..., None, None] | y[:, None, :, None] | z[:, None, None]
    return torch.where(border, values.abs(), values).double().numpy()


def _weld(vertices: ndarray, faces: ndarray, shape: ndarray) -> tuple[ndarray, ndarray]:
    """Join blocks by the lattice edge that each vertex lies on, which needs no tolerance."""
    edge = np.concatenate(
        [np.ravel_multi_index(part.T.astype(int), shape) * 3 + (part % 1).argmax(1) for part in batches(vertices)]
    )
    first, inverse = np.unique(edge, return_index=True, return_inverse=True)[1:]
    for part in batches(faces):
        part[:] = inverse[part]
    return vertices[first], faces
