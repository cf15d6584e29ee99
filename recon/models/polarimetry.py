"""Normals as a polarization camera sees them. An angle a is (cos 2a, sin 2a), with no 180 degree ambiguity."""

from typing import Literal

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

Reflection = Literal["either", "diffuse", "specular"]

INDEX = 1.5
NOISE_RATE = 10.0
# Student's t, between a Gaussian and Cauchy's distribution.
FREEDOM = 3.0


def reflectances(cosine: Tensor) -> tuple[Tensor, Tensor]:
    """Of a dielectric, at this cosine of incidence: the mean of the s and p reflectances, and half their difference."""
    inner = (INDEX**2 - 1 + cosine * cosine).sqrt()
    s, p = (((each - inner) / (each + inner)).square() for each in (cosine, INDEX**2 * cosine))
    return (s + p) / 2, (s - p) / 2


def grey_stokes(
    polar: Float[Tensor, "*n colours 3"],
) -> tuple[Float[Tensor, "*n"], Float[Tensor, "2 *n"], Bool[Tensor, "*n"]]:
    """s0 and (s1, s2) over all colours, and where they hold an angle. Saturated colours must be zero."""
    stokes = polar.mean(-2).movedim(-1, 0).contiguous()
    return stokes[0], stokes[1:], (stokes[0] > 0) & (stokes[1:] != 0).any(0)


def projected(
    normal: Float[Tensor, "3 *n"], directions: Float[Tensor, "3 *n"], up: Float[Tensor, "3 *n"]
) -> tuple[Float[Tensor, "2 *n"], Float[Tensor, "*n"]]:
    """The normal's azimuth about each ray, anticlockwise from image right, times its tilt; and that tilt.

    `up` is the camera's. The tilt is the squared sine of the angle between normal and ray.
    """
    right = torch.linalg.cross(directions, up, dim=0)
    right = right * (right * right).sum(0).clamp(min=1e-12).rsqrt()
    x, y = (normal * right).sum(0), (normal * torch.linalg.cross(right, directions, dim=0)).sum(0)
    xx, yy = x * x, y * y
    return torch.stack([xx - yy, 2 * x * y]), xx + yy


def misalignment(
    azimuth: Float[Tensor, "2 *n"], length: Tensor | float, angle: Float[Tensor, "2 *n"], reflection: Reflection
) -> Float[Tensor, "*n"]:
    """About the squared difference of the doubled angles, where that is small. `angle` has length one.

    Diffuse light is polarized along the normal's azimuth, and specular light across it.
    """
    if reflection == "either":
        return (azimuth[0] * angle[1] - azimuth[1] * angle[0]).square()
    along = (azimuth * angle).sum(0)
    return 2 * (length - along if reflection == "diffuse" else length + along).relu()


class Noise(nn.Module):
    """Learns the variance of s1 and s2: read noise, shot noise, and an error of angle that scales with the signal."""

    def __init__(self) -> None:
        super().__init__()
        self.log_shares = nn.Parameter(torch.zeros(3))

    def forward(self, s0: Float[Tensor, "n"], signal: Float[Tensor, "n"]) -> Float[Tensor, "n"]:
        """`signal` is s1² + s2²."""
        sources = torch.stack([torch.full_like(s0, 1e-5), 1e-4 * s0.relu(), 0.03 * signal])
        return ((self.log_shares * NOISE_RATE).exp() + 0.01) @ sources


def surprise(squared_error: Float[Tensor, "n"], variance: Float[Tensor, "n"], dimensions: int) -> Float[Tensor, "n"]:
    """The negative log likelihood. Its normaliser gives a gradient but no value, so the logged loss has no unit."""
    normaliser = dimensions / 2 * variance.log()
    return (FREEDOM + dimensions) / 2 * (squared_error / variance / FREEDOM).log1p() + normaliser - normaliser.detach()
