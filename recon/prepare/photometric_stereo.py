"""Calibrated photometric stereo: a robust fit of normal and material per pixel, under priors that pixels share."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy import float32, ndarray

from recon.prepare.reflectance import DIFFUSE, TILE, UNKNOWNS, fit

T = dict(
    steps=10,
    nu=3,
    noise=0.03,
    damp=4,
    limit=0.25,
    cos=1,
    rel=0.5,
    floor=0.05,
    shadow=1.0,
    dark=0.15,
    out=0.02,
    eff=16,
    rounds=5,
    s0=0.2,
    keep=0.1,
    soft=0.5,
    prune=0.02,
    ind=-3.5,
    inds=1.0,
    gs=0.3,
    g0=-0.2,
    lo=0.3,
    hi=0.9,
    learn=1.0,
    prel=0.5,
)


class Estimate(NamedTuple):
    normal: Float[ndarray, "pixels 3"]  # NaN with under three usable observations.
    albedo: Float[ndarray, "pixels 3"]  # Pi times the diffuse BRDF.
    confidence: Float[ndarray, "pixels"]  # In [0, 1], falling with the expected angular error.


class _Family(NamedTuple):
    """One Gaussian in the mixture that is the prior on materials."""

    share: float
    mean: Float[ndarray, "6"]
    covariance: Float[ndarray, "6 6"]


class _Tile(NamedTuple):
    colour: Float[ndarray, "lights 3 TILE"]
    lights: Float[ndarray, "lights 9 TILE"]
    to_camera: Float[ndarray, "3 TILE"]
    level: Float[ndarray, "TILE"]
    worth: Float[ndarray, "TILE"]
    starts: list[Float[ndarray, "3 TILE"]]


class _Fit(NamedTuple):
    evidence: Float[ndarray, "*fits TILE"]
    normal: Float[ndarray, "*fits 3 TILE"]
    material: Float[ndarray, "*fits 6 TILE"]
    covariance: Float[ndarray, "*fits 8 8 TILE"]
    parts: Float[ndarray, "*fits lights 4 TILE"]


def solve(
    reflected: Float[ndarray, "pixels lights 3"],
    to_light: Float[ndarray, "pixels lights 3"],
    to_camera: Float[ndarray, "pixels 3"],
) -> Estimate:
    """Normals and albedo from BRDF x cos(incidence), at any exposure, with NaN for unusable observations."""
    count = len(reflected)
    result = Estimate(np.full((count, 3), np.nan, float32), np.zeros((count, 3), float32), np.zeros(count, float32))
    pixels = np.flatnonzero(np.isfinite(reflected.sum(2)).sum(1) >= 3)
    if not len(pixels):
        return result
    sample = pixels[np.linspace(0, len(pixels) - 1, min(1024, len(pixels))).astype(int)]
    exposure = float(np.nanmedian(reflected[sample].mean(2))) or 1.0

    def tile(chosen: ndarray) -> _Tile:
        chosen = np.resize(chosen, TILE)
        return _tile(reflected[chosen] / exposure, to_light[chosen], to_camera[chosen])

    families = _learn([tile(sample[start : start + TILE]) for start in range(0, len(sample), TILE)])
    for start in range(0, len(pixels), TILE):
        chosen = pixels[start : start + TILE]
        for whole, part in zip(result, _estimate(tile(chosen), families), strict=True):
            whole[chosen] = part[: len(chosen)]
    result.albedo[:] *= np.pi * exposure
    return result


def _unit(vectors: Float[ndarray, "... 3 TILE"]) -> Float[ndarray, "... 3 TILE"]:
    return vectors / np.sqrt((vectors * vectors).sum(-2, keepdims=True) + 1e-30)


def _tile(reflected: ndarray, to_light: ndarray, to_camera: ndarray) -> _Tile:
    colour, to_light, to_camera = (
        np.moveaxis(x, 0, -1).astype(float32, order="C") for x in (reflected, to_light, to_camera)
    )
    usable = np.isfinite(colour.sum(1))
    colour = np.where(usable[:, None], colour, 0).clip(min=0)
    grey, count = colour.mean(1), usable.sum(0)
    ranked = np.sort(np.where(usable, grey, np.inf), 0)

    def quantile(share: float) -> ndarray:
        return ranked[(share * (count - 1)).round().astype(int), np.arange(TILE)]

    level = quantile(0.7) + T["floor"]
    half = _unit(to_light + to_camera)
    outlier = T["out"] + T["shadow"] / (1 + (grey / (T["dark"] * level)) ** 4)
    weight = (
        usable * (0.01 + (grey >= np.minimum(quantile(T["lo"]), 0.5 * level)) * (grey <= quantile(T["hi"])))
    ).astype(float32)
    weighted = to_light * weight[:, None]
    matrix = np.einsum("lip,ljp->pij", weighted, to_light) + 1e-4 * np.eye(3)
    matte = np.linalg.solve(matrix, np.einsum("lip,lp->pi", weighted, grey)[..., None])[..., 0].T
    mirror = np.einsum("lip,lp->ip", half, (grey / (quantile(1) + 1e-9)) ** 4)
    lights = np.concatenate([to_light, half, np.stack([grey, usable, outlier], 1)], 1, dtype=float32)
    worth = (T["eff"] / (T["eff"] + count)).astype(float32)
    return _Tile(colour, lights, to_camera, level, worth, [_unit(x + 1e-6 * to_camera) for x in (matte, mirror)])


def _first_families() -> list[_Family]:
    scale = np.array([1, 1, 1, 1, 0, 0])
    covariance = np.diag(np.square([0.7, 1, 1, T["inds"], 0.5, T["gs"]])) + np.outer(scale, scale)
    means = [
        [0, -3, -3, T["ind"], -1.4, T["g0"]],
        [0, -2, -2.5, T["ind"], -2.4, T["g0"]],
        [-2, 1, -1, T["ind"], -1.6, T["g0"]],
    ]
    return [_Family(1 / 3, np.array(mean), covariance) for mean in means]


def _learn(tiles: list[_Tile]) -> list[_Family]:
    """Expectation maximisation of the prior."""
    families = first = _first_families()
    for _ in range(T["rounds"]):
        fits = [_fits(tile, families) for tile in tiles]
        weights = np.concatenate([_softmax(x.evidence, 1) for x in fits], -1).reshape(len(families), 2, -1)
        materials = np.concatenate([x.material for x in fits], -1).reshape(len(families), 2, 6, -1)
        spreads = np.concatenate([x.covariance[:, 2:, 2:] for x in fits], -1).reshape(len(families), 2, 6, 6, -1)
        families = []
        for start, weight, material, spread in zip(first, weights, materials, spreads, strict=True):
            share = weight.sum(0).mean() + 1e-6
            weight = weight / (weight.sum() + 1e-9)
            mean = np.einsum("sp,sip->i", weight, material)
            mean = start.mean + T["learn"] * (mean - start.mean)
            offset = material - mean[:, None]
            covariance = np.einsum("sp,sip,sjp->ij", weight, offset, offset) + np.einsum("sp,sijp->ij", weight, spread)
            families.append(_Family(share, mean, (1 - T["keep"]) * covariance + T["keep"] * start.covariance))
    return [family for family in families if family.share > T["prune"]]


def _softmax(evidence: Float[ndarray, "fits TILE"], sharpness: float) -> Float[ndarray, "fits TILE"]:
    weight = np.exp(sharpness * (evidence - evidence.max(0)))
    return weight / weight.sum(0)


def _fits(tile: _Tile, families: list[_Family]) -> _Fit:
    fits = []
    t = np.array([T[k] for k in ("steps", "nu", "noise", "damp", "limit", "cos")], float32)
    for family in families:
        mean, precision = family.mean.astype(float32), np.linalg.inv(family.covariance).astype(float32)
        occam = np.log(family.share) - np.linalg.slogdet(family.covariance)[1] / 2
        for normal in tile.starts:
            state = np.empty((20, TILE), float32)
            state[:3], state[9:12], state[18], state[19] = normal, tile.to_camera, T["rel"] * tile.level, T["s0"]
            material = np.repeat(mean[:, None], TILE, 1)
            system, parts = fit(tile.lights, state, material, mean, precision, tile.worth, t)
            offset = material - mean[:, None]
            evidence = tile.worth * (np.log(parts[:, 0]) * tile.lights[:, 7]).sum(0) + occam
            evidence -= ((offset * (precision @ offset)).sum(0) + np.log(system[UNKNOWNS, :UNKNOWNS]).sum(0)) / 2
            evidence -= T["nu"] * (np.log(state[19]) + (T["noise"] / state[19]) ** 2 / 2)
            evidence += T["cos"] * np.log((state[:3] * tile.to_camera).sum(0) + 0.1)
            fits.append((evidence, state[:3], material, system[:UNKNOWNS, :UNKNOWNS], parts))
    return _Fit(*map(np.stack, zip(*fits, strict=True)))


def _estimate(tile: _Tile, families: list[_Family]) -> Estimate:
    fits = _fits(tile, families)
    weight = _softmax(fits.evidence, T["soft"]).astype(float32)
    normal = _unit((weight[:, None] * fits.normal).sum(0))
    variance = fits.covariance[:, 0, 0] + fits.covariance[:, 1, 1] + ((fits.normal - normal) ** 2).sum(1)
    _, share, diffuse, specular = np.einsum("fp,flkp->klp", weight, fits.parts)
    trust = share * (diffuse / (diffuse + specular + 1e-9)) ** 2
    colour = np.einsum("lp,lcp->cp", trust, (tile.colour - specular[:, None])).clip(min=0) + 1e-9
    albedo = colour / colour.mean(0) * (weight * np.exp(fits.material[:, DIFFUSE])).sum(0)
    return Estimate(normal.T, albedo.T, 1 / (1 + (weight * variance).sum(0).clip(min=0) / 0.1**2))
