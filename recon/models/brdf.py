"""A diffuse base under a GGX lobe: matte, glossy and metal surfaces alike."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from recon.models.lighting import dot

# What plastic, paint and glaze reflect at normal incidence.
DIELECTRIC = 0.04


def transmitted(cosine: Tensor, coating: Float[Tensor, "3"]) -> Tensor:
    """The share of light that passes the coating to or from the diffuse base, relative to normal incidence."""
    away = 1 - cosine
    return (1 + away * (coating[0] + away * (coating[1] + away * away * away * coating[2]))).clamp(min=0)


def sheen(cosine: Tensor, roughness: Tensor) -> Tensor:
    """The share of its surroundings that a dielectric mirrors: Schlick's, with less of a rise where it is rough."""
    return DIELECTRIC + (1 - DIELECTRIC - roughness).relu() * (1 - cosine).square().square() * (1 - cosine)


def lobes(
    normal: Float[Tensor, "n 3"],
    to_camera: Float[Tensor, "n 3"],
    to_light: Float[Tensor, "3 n lights"],
    roughness: Float[Tensor, "n 1"],
    coating: Float[Tensor, "3"],
) -> tuple[Float[Tensor, "n lights"], Float[Tensor, "n lights"], Float[Tensor, "n lights"]]:
    """BRDF x cosine for a unit albedo and for a unit specular colour, and Schlick's share of white in that colour."""
    n_v = (normal * to_camera).sum(1, keepdim=True).clamp(min=0.02)
    n_l = dot(to_light, normal.T[..., None]).relu()
    l_h = ((1 + dot(to_light.detach(), to_camera.T[..., None])) / 2).clamp(min=1e-4).sqrt()
    n_h = ((n_l + n_v) / (2 * l_h)).clamp(max=1)
    squared = roughness.square()
    spread = torch.addcmul(torch.ones_like(squared), n_h * n_h, squared - 1)
    masking = [each + torch.addcmul(squared, 1 - squared, each * each).sqrt() for each in (n_l, n_v)]
    specular = (squared / math.pi / masking[1]) * n_l / (spread * spread * masking[0])
    return (
        n_l * transmitted(n_l, coating) * (transmitted(n_v, coating) / math.pi),
        specular,
        (1 - l_h).square().square() * (1 - l_h),
    )
