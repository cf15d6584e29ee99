"""Open surfaces: the valleys of an unsigned distance, by surface nets."""

from collections.abc import Callable, Iterator

import igl
import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy import ndarray
from torch import Tensor

from recon.data.bounds import Bounds, lattice_points
from recon.errors import ReconError
from recon.meshing.clean import FLOATER_SHARE, keep_pieces
from recon.meshing.extract import BLOCK, BLOCKS_AT_ONCE

# In cells or pixel footprints, whichever are larger. Layers less than twice this apart become one.
REACH = 2.5
# In the same unit. A valley whose bottom is higher than this lies beyond the surface's rim.
HIGHEST_BOTTOM = 0.7
STEPS = torch.arange(-6.0, 7.0)
CORNERS = (2 * torch.ones(2, 2, 2).nonzero() - 1) * (REACH / 3**0.5)

Unsigned = Callable[[Float[Tensor, "n 3"]], tuple[Float[Tensor, "n"], Float[Tensor, "n 3"]]]


def extract_sheets(
    field: Unsigned, bounds: Bounds, spacing: float
) -> tuple[Float[ndarray, "v 3"], Int[ndarray, "f 3"]]:
    """In the unit frame, without floaters. Each piece faces away from its own centre, as far as it can."""
    shape = np.array(bounds.shape(spacing, BLOCK))
    middle, strides = (shape - 1) / 2, np.array([shape[1] * shape[2], shape[2], 1])
    nodes, offsets, valley = (torch.cat(each).numpy() for each in zip(*_survey(field, bounds, spacing), strict=True))
    order = np.argsort(keys := nodes @ strides)
    keys, nodes, offsets, valley = keys[order], nodes[order], offsets[order], valley[order]

    # Each lattice edge that crosses the surface gives a quad, which joins the four cells around it.
    crossings, cells = [], []
    for axis in range(3):
        other = np.searchsorted(keys, keys + strides[axis]).clip(max=len(keys) - 1)
        crosses = (keys[other] == keys + strides[axis]) & ((offsets * offsets[other]).sum(1) < 0)
        crosses &= valley | valley[other]
        near, far = (np.linalg.norm(offsets[each], axis=1, keepdims=True) for each in (crosses, other[crosses]))
        crossings.append(nodes[crosses] + np.eye(3)[axis] * near / (near + far))
        first, second = strides[axis - 2], strides[axis - 1]
        cells.append(keys[crosses, None] - [0, first, first + second, second])
    _, quads, counts = np.unique(np.concatenate(cells), return_inverse=True, return_counts=True)
    if not len(counts):
        raise ReconError("the field has no surface inside its bounds, so no mesh was written. Check masks and cameras")
    sums = np.stack([np.bincount(quads.ravel(), each.repeat(4)) for each in np.concatenate(crossings).T], 1)
    vertices = (sums / counts[:, None] - middle) * spacing
    faces, piece = igl.bfs_orient(quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
    return keep_pieces(vertices, igl.orient_outward(vertices, faces, piece[:, None])[0], FLOATER_SHARE)


def _survey(field: Unsigned, bounds: Bounds, spacing: float) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """The lattice's nodes that lie next to a valley or a ridge, in parts, with what `_probe` says of them."""
    counts = torch.tensor(bounds.shape(spacing, BLOCK)) // BLOCK
    unit, centres = max(spacing, bounds.footprint), lattice_points(tuple(counts.tolist()), BLOCK * spacing)
    coarse = torch.stack([field(slab.flatten(0, 1))[0].view(slab.shape[:2]) for slab in centres])
    for blocks in (coarse < 0.87 * BLOCK * spacing + REACH * unit).nonzero().split(BLOCKS_AT_ONCE):
        nodes = (blocks[:, None] * BLOCK + torch.ones([BLOCK] * 3).nonzero()).flatten(0, 1)
        points = (nodes - counts * BLOCK / 2) * spacing
        near = (field(points)[0] < REACH * unit) & (nodes > 0).all(1)
        offsets, valley = _probe(field, points[near], unit)
        kept = offsets.norm(dim=1) < 2 * spacing
        yield nodes[near][kept], offsets[kept], valley[kept]


def _probe(
    field: Unsigned, points: Float[Tensor, "n 3"], unit: float
) -> tuple[Float[Tensor, "n 3"], Bool[Tensor, "n"]]:
    """The way to each point from the middle of the layers around it, and whether that middle is a surface.

    The gradient is unreliable at a valley's bottom, so the normal is the main axis of the gradients around. Along it,
    the way is one step of mean shift. It converges on a surface, and diverges between layers that are far apart.
    """
    gradients = field((points[:, None] + CORNERS * unit).flatten(0, 1))[1].view(-1, len(CORNERS), 3)
    normal = torch.linalg.eigh(gradients.mT @ gradients)[1][..., -1]
    taps = points[:, None] + (STEPS * unit)[:, None] * normal[:, None]
    distance = field(taps.flatten(0, 1))[0].view(-1, len(STEPS)) / unit
    weights = (1 - distance).relu() * (-((STEPS / REACH) ** 2) / 2).exp()
    weights /= weights.sum(1, keepdim=True)  # NaN where the line meets no layer, and so never kept.
    mean = weights @ STEPS
    surface = (weights @ STEPS**2 - mean**2 < REACH**2) & (distance.amin(1) < HIGHEST_BOTTOM)
    return normal * (torch.where(mean == 0, 1e-6, mean) * unit)[:, None], surface
