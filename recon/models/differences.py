"""Gradients by finite differences: SuperNormal's on 3 x 3 patches, and Neuralangelo's on four taps."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from recon.data.pixels import Batch
from recon.models.fields import Field

# Samples closer than this along a ray would give a slope of rounding noise. In pixel footprints.
MIN_GAP = 0.05


def tap_differences(
    field: Field, points: Float[Tensor, "rays samples 3"], distance: Float[Tensor, "rays samples"]
) -> tuple[Float[Tensor, "rays samples 3"], Float[Tensor, "rays samples"]]:
    """The gradient and the Laplacian, from a tetrahedron whose corners lie one cell from each point."""
    signs = 2 * torch.eye(3, device=points.device) - 1
    corners, step = torch.cat([signs, signs[:1].abs()]), field.cell / math.sqrt(3)
    around = points.movedim(-1, 0).flatten(1)[:, None] + step * corners.T[..., None]
    values = field(around.flatten(1).T)[0].view(4, -1) - distance.flatten()
    gradient = (corners.T @ values / (4 * step)).T.unflatten(0, distance.shape)
    return gradient, values.sum(0).view_as(distance) / (2 * step**2)


def plane_depths(
    batch: Batch, centre: Float[Tensor, "patches samples"], footprint: float
) -> Float[Tensor, "rays samples"]:
    """Depths that put each patch's nine rays on the centre ray's planes of constant camera z."""
    gaps = MIN_GAP * footprint * torch.arange(centre.shape[1], device=centre.device)
    forward = (batch.directions * batch.rotation[:, 2]).sum(1).view(-1, 9, 1)
    return ((centre + gaps)[:, None] * (forward[:, 4:5] / forward)).flatten(0, 1)


def patch_gradient(
    batch: Batch, depths: Float[Tensor, "rays samples"], distance: Float[Tensor, "rays samples"]
) -> Float[Tensor, "rays samples 3"]:
    """The gradient from differences along the ray, and between neighbouring rays in each plane."""
    # Toward the nearer neighbour: the samples of one ray may lie on surfaces far apart.
    gaps = depths.diff(dim=1)
    slopes = distance.diff(dim=1) / gaps.clamp(min=1e-7)
    inner = torch.where(gaps[:, 1:] <= gaps[:, :-1], slopes[:, 1:], slopes[:, :-1])
    along = torch.cat([slopes[:, :1], inner, slopes[:, -1:]], 1).view(-1, 3, 3, depths.shape[1])

    local = (batch.rotation * batch.directions[:, None]).sum(2).view(-1, 3, 3, 3, 1)
    x, y, z = local.unbind(3)
    plane = (depths.view_as(along) * z)[:, 1:2, 1:2].clamp(min=1e-3)
    u, v, values = x / z, y / z, distance.view_as(along)
    down_step, right_step = (v[:, 2:, :1] - v[:, :1, :1]) / 2, (u[:, :1, 2:] - u[:, :1, :1]) / 2
    skew = (u[:, 2:, :1] - u[:, :1, :1]) / 2
    right = _differences(values, 2) / (plane * right_step)
    down = (_differences(values, 1) / plane - right * skew) / down_step
    forward = (along - right * x - down * y) / z

    rotation = batch.rotation.permute(1, 2, 0)[..., None]
    right, down, forward = (each.view_as(distance) for each in (right, down, forward))
    return (right * rotation[0] + down * rotation[1] + forward * rotation[2]).movedim(0, -1)


def _differences(values: Tensor, dim: int) -> Tensor:
    """Central in the middle of three, one-sided at the ends."""
    first, middle, last = values.unbind(dim)
    return torch.stack([middle - first, (last - first) / 2, last - middle], dim)
