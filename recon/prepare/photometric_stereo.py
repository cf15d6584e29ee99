"""Calibrated photometric stereo: a robust fit of normal and material per pixel, under a prior that pixels share.

A few lights cannot tell a tilt from a lobe at one pixel, but an object has few materials. So the prior on them is a
mixture of Gaussians fitted to a sample of the pixels. Each pixel is then fitted under each Gaussian from two starts,
and the fits are averaged by their evidence.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float
from numpy import float32, ndarray
from scipy.special import softmax

from recon.data.lights import Lights
from recon.models.lighting import illuminate, pack
from recon.prepare import reflectance as model
from recon.prepare.reflectance import TILE

ROUNDS = 16  # Of learning the prior, which is slow to converge on metal.
RAREST = 0.02  # A family with a smaller share of the sample is not worth its time.
INDEPENDENT_LIGHTS = 16  # Neighbouring lights share their model errors, so more of them say little more.
SHARPNESS = 0.35  # Of the choice between fits, whose evidence is overconfident for the same reason.
FIRST_NOISE = 0.2  # Wide, so that no observation is rejected before the fit has moved.
LEAST_NOISE = 0.02  # Lights are seldom calibrated better.
HALF_CONFIDENT = 0.1  # The expected error, in radians, at a confidence of one half.

# The prior's start, in units of the median observation. Columns are a material's rows.
MATTE = (0, -3, -3, -3.5, -1.4, -3, -0.3)
GLOSSY = (0, -2, -2.5, -3.5, -2.4, -4, -0.3)
METAL = (-2, 1, -1, -3.5, -1.6, -4, -0.3)
BRIGHTNESS = (1, 1, 1, 1, 0, 0, 0)
FIRST_COVARIANCE = np.diag(np.square([0.7, 1, 1, 1.5, 0.5, 2, 0.15])) + np.outer(BRIGHTNESS, BRIGHTNESS)


class Estimate(NamedTuple):
    normal: Float[ndarray, "pixels 3"]  # NaN with under three usable observations, where the others are 0.
    albedo: Float[ndarray, "pixels 3"]  # Pi times the diffuse BRDF.
    confidence: Float[ndarray, "pixels"]  # In [0, 1], falling with the expected angular error.


class _Family(NamedTuple):
    """One Gaussian of the prior."""

    share: float
    mean: Float[ndarray, "7"]
    covariance: Float[ndarray, "7 7"]
    noise: float  # The usual relative error of its observations.


class _Fits(NamedTuple):
    """Every family from every start."""

    evidence: Float[ndarray, "fits TILE"]
    state: Float[ndarray, "fits 22 TILE"]
    material: Float[ndarray, "fits 7 TILE"]
    covariance: Float[ndarray, "fits 9 9 TILE"]
    parts: Float[ndarray, "fits 4 lights TILE"]


def observations(
    radiance: Float[ndarray, "pixels lights 3"], lights: Lights, centre: Float[ndarray, "3"], offsets: ndarray
) -> tuple[ndarray, ndarray, ndarray]:
    """The arguments of `solve`, for points at `offsets` from a camera's `centre`."""
    # Radiance may be padded with NaN, for lights that only other views have.
    each, points = np.arange(radiance.shape[1]) % len(lights.mu), torch.from_numpy(offsets).float()
    arriving = illuminate(pack(lights.moved(np.eye(3), -centre))[:, None, each], points)
    reflected = radiance / (arriving.strength.numpy()[..., None] * lights.intensity[each].astype(float32))
    return reflected, arriving.direction.permute(1, 2, 0).numpy(), -(points / points.norm(dim=1, keepdim=True)).numpy()


def solve(
    reflected: Float[ndarray, "pixels lights 3"],
    to_light: Float[ndarray, "pixels lights 3"],
    to_camera: Float[ndarray, "pixels 3"],
) -> Estimate:
    """Normals and albedo from linear RGB observations of BRDF x cos(incidence), at any exposure.

    NaN marks an unusable observation. Vectors are unit, in any one frame. Pixels inform each other's materials,
    so pass a whole view at once.
    """
    count = len(reflected)
    result = Estimate(np.full((count, 3), np.nan, float32), np.zeros((count, 3), float32), np.zeros(count, float32))
    usable = np.isfinite(np.einsum("plc->pl", reflected) + np.einsum("pli->pl", to_light))
    pixels = np.flatnonzero((usable.sum(1) >= 3) & np.isfinite(to_camera).all(1))
    if not len(pixels):
        return result
    sample = pixels[np.linspace(0, len(pixels) - 1, TILE).astype(int)]
    grey = reflected[sample][usable[sample]].mean(1)
    exposure = float(np.median(grey[grey > 0])) if (grey > 0).any() else 1.0

    families = _learn(*_tile(reflected[sample] / exposure, to_light[sample], to_camera[sample], usable[sample])[1:])

    def fill(start: int) -> None:
        chosen = np.resize(pixels[start : start + TILE], TILE)
        colour, lights, starts = _tile(
            reflected[chosen] / exposure, to_light[chosen], to_camera[chosen], usable[chosen]
        )
        for whole, part in zip(result, _estimate(colour, _fit(lights, starts, families)), strict=True):
            whole[chosen] = part

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        list(pool.map(fill, range(0, len(pixels), TILE)))
    result.albedo[:] *= np.pi * exposure
    return result


def _unit(vectors: Float[ndarray, "*batch 3 TILE"]) -> Float[ndarray, "*batch 3 TILE"]:
    return vectors / np.sqrt((vectors * vectors).sum(-2, keepdims=True) + 1e-30)


def _tile(
    reflected: ndarray, to_light: ndarray, to_camera: ndarray, usable: Bool[ndarray, "TILE lights"]
) -> tuple[Float[ndarray, "lights 3 TILE"], Float[ndarray, "lights 9 TILE"], Float[ndarray, "2 22 TILE"]]:
    """The colours; and for `model.fit`, the lights, and a Lambertian start and a mirror's."""
    colour, to_light = (
        np.where(usable[..., None], x, 0).transpose(1, 2, 0).astype(float32, order="C") for x in (reflected, to_light)
    )
    colour, to_camera, usable = colour.clip(0, 1e4), to_camera.T, usable.T
    grey, count, halfway = colour.mean(1), usable.sum(0), _unit(to_light + to_camera)
    ranks = np.outer([0.5, 0.7, 0.95, 1], count - 1).round().astype(int)
    median, bright, highlight, brightest = np.take_along_axis(np.sort(np.where(usable, grey, np.inf), 0), ranks, 0)
    level = bright + 0.02

    # Anything may be an outlier, but what is far darker than the pixel's lit level is likely to be a cast shadow.
    # With few lights, though, none can be spared.
    spare = ((count - 3) / 12).clip(0.05, 1) ** 2
    outlier = spare * (0.01 + 2 / (1 + np.square(np.square(grey / (0.12 * level)))))
    lights = np.concatenate([to_light, halfway, np.stack([grey, usable, outlier], 1)], 1, dtype=float32)

    # Trimmed lights keep a little weight, in case the others lie in a plane.
    kept = (grey >= np.minimum(median, level / 2)) & (grey <= highlight)
    weighted = to_light * np.where(kept, float32(1), float32(0.01))[:, None]
    matrix = np.einsum("lip,ljp->pij", weighted, to_light) + 1e-4 * np.eye(3)
    matte = np.linalg.solve(matrix, np.einsum("lip,lp->pi", weighted, grey)[..., None])[..., 0].T
    mirror = np.einsum("lip,lp->ip", halfway, np.square(np.square(grey / (brightest + 1e-9))))

    starts = np.zeros((2, model.WORTH + 1, TILE), float32)
    starts[:, model.NORMAL : model.NORMAL + 3] = _unit(np.stack([matte, mirror]) + 1e-6 * to_camera)
    starts[:, model.VIEW : model.VIEW + 3] = to_camera
    starts[:, model.FLOOR], starts[:, model.NOISE] = level / 4, FIRST_NOISE
    starts[:, model.WORTH] = INDEPENDENT_LIGHTS / (INDEPENDENT_LIGHTS + count)
    return colour, lights, starts


def _facing(state: Float[ndarray, "*fits 22 TILE"]) -> Float[ndarray, "*fits TILE"]:
    return (state[..., model.NORMAL : model.NORMAL + 3, :] * state[..., model.VIEW : model.VIEW + 3, :]).sum(-2)


def _fit(lights: ndarray, starts: ndarray, families: list[_Family]) -> _Fits:
    """The evidence is a logarithm, by Laplace's approximation."""
    fits = []
    for family in families:
        mean, precision = family.mean.astype(float32), np.linalg.inv(family.covariance).astype(float32)
        constant = np.log(family.share) - np.linalg.slogdet(family.covariance)[1] / 2
        for start in starts:
            state, material = start.copy(), np.repeat(mean[:, None], TILE, 1)
            covariance, pivots, parts = model.fit(lights, state, material, mean, precision, float32(family.noise))
            offset, noise = material - mean[:, None], state[model.NOISE]
            evidence = state[model.WORTH] * (np.log(parts[0]) * lights[:, model.USABLE]).sum(0) + constant
            evidence -= (offset * (precision @ offset)).sum(0) / 2 + np.log(pivots).sum(0) / 2
            evidence -= model.USUAL_NOISE_WORTH * (np.log(noise / family.noise) + (family.noise / noise) ** 2 / 2)
            evidence += np.log(_facing(state) + model.EDGE_ON)
            fits.append((evidence, state, material, covariance, parts))
    return _Fits(*map(np.stack, zip(*fits, strict=True)))


def _learn(lights: ndarray, starts: ndarray) -> list[_Family]:
    """Expectation maximisation of the prior. A family's start counts as one more member, so that it cannot collapse."""
    firsts = np.array([MATTE, GLOSSY, METAL])
    families = [_Family(1 / 3, mean, FIRST_COVARIANCE, LEAST_NOISE) for mean in firsts]
    for _ in range(ROUNDS):
        fits = _fit(lights, starts, families)
        members = softmax(fits.evidence, 0), fits.material, fits.covariance[:, 2:, 2:], fits.state[:, model.NOISE]
        families = []
        for first, weight, material, spread, noise in zip(firsts, *(np.split(x, 3) for x in members), strict=True):
            total = float(weight.sum()) + 1
            mean = (np.einsum("sp,sip->i", weight, material) + first) / total
            offset = material - mean[:, None]
            scatter = np.einsum("sp,sijp->ij", weight, offset[:, :, None] * offset[:, None] + spread)
            covariance = ((scatter + scatter.T) / 2 + FIRST_COVARIANCE) / total + 0.03 * FIRST_COVARIANCE
            usual = (((weight / noise**2).sum() + 1 / LEAST_NOISE**2) / total) ** -0.5
            families.append(_Family(total / TILE, mean, covariance, max(usual, LEAST_NOISE)))
    return [family for family in families if family.share > RAREST]


def _estimate(colour: Float[ndarray, "lights 3 TILE"], fits: _Fits) -> Estimate:
    weight = softmax(SHARPNESS * fits.evidence, 0).astype(float32)
    normals = fits.state[:, model.NORMAL : model.NORMAL + 3]
    normal = _unit((weight[:, None] * normals).sum(0))

    # Each fit's own variance, their disagreement, and the model's error, which grows towards the outline.
    variance = fits.covariance[:, 0, 0] + fits.covariance[:, 1, 1] + ((normals - normal) ** 2).sum(1)
    variance = (weight * (variance + 0.003 * (1 - _facing(fits.state)))).sum(0).clip(min=0)

    # The fit is to grey. Hue comes from the most diffuse inliers, less a white highlight.
    _, inlier, diffuse, specular = np.einsum("fp,fklp->klp", weight, fits.parts)
    trust = inlier * (diffuse / (diffuse + specular + 1e-9)) ** 2
    hue = np.einsum("lp,lcp->cp", trust, colour - specular[:, None]).clip(min=0) + 1e-9
    albedo = hue / hue.mean(0) * (weight * fits.state[:, model.LINEAR + model.DIFFUSE]).sum(0)

    # A black pixel fits well, as a shadow, and says nothing.
    lit = colour.any((0, 1))
    return Estimate(normal.T, (lit * albedo).T, lit / (1 + variance / HALF_CONFIDENT**2))
