"""A reflectance model and its robust fit to a tile of pixels, which are the last axis so that loops are vectorised.

A material is a diffuse term, a microfacet lobe of free width and tails, a broad lobe and constant indirect light.
"""

import numpy as np
from jaxtyping import Float
from numba import njit
from numpy import float32, ndarray

from recon.kernels.compiling import cached_jit

# Not a power of two, whose rows would all compete for the same lines of cache.
TILE = 504
ZERO, HALF, ONE, TWO = float32(0), float32(0.5), float32(1), float32(2)

# A material's rows. All are logarithms but GRAZING, the diffuse term's relative gain under grazing light.
DIFFUSE, GLOSS, SHEEN, INDIRECT, ROUGHNESS, TAPER, GRAZING = range(7)
LOWEST, HIGHEST = (-12.0, -12.0, -12.0, -12.0, -3.5, -8.0, -1.0), (10.0, 10.0, 10.0, 10.0, -0.4, 1.0, 1.0)
SHEEN_ROUGHNESS = float32(0.4)
UNKNOWNS = 9  # Turns of the normal towards two tangents, then the material.

# A light's rows: two vectors, the observation, 1 if that is usable, and its likelihood as an outlier.
LIGHT, HALFWAY, OBSERVED, USABLE, OUTLIER = 0, 3, 6, 7, 8
# The state's rows: four vectors, the material without logarithms, the level under which errors are absolute
# rather than relative, their scale, and how much of an independent observation each light is worth.
NORMAL, TANGENT, BITANGENT, VIEW, LINEAR, FLOOR, NOISE, WORTH = 0, 3, 6, 9, 12, 19, 20, 21

STEPS = 10
LONGEST_TURN, DAMPING = float32(0.15), float32(2)
USUAL_NOISE_WORTH = float32(6)  # In observations, against a pixel's own residuals.
# A surface covers pixels in proportion to its cosine, so the prior on normals is that cosine plus this.
EDGE_ON = float32(0.1)

kernel = cached_jit(fastmath=True)
helper = njit(inline="always", fastmath=True, error_model="numpy")


@helper
def _dot(a: ndarray, i: int, b: ndarray, j: int, p: int) -> float32:
    return a[i, p] * b[j, p] + a[i + 1, p] * b[j + 1, p] + a[i + 2, p] * b[j + 2, p]


@helper
def _lobe(roughness: float32, taper: float32, lit: float32, seen: float32, half: float32) -> tuple[float32, ...]:
    """Pi times a lobe's BRDF, and its logarithm's slopes in the three cosines, log roughness (roughly) and log taper.

    With no taper it is GGX. With a half it is close to a Gaussian, as some metallic paints are.
    """
    narrow, k = ONE / (roughness * roughness), HALF * roughness
    off = (ONE - half * half) * (narrow - ONE)
    spread = ONE / (ONE + off + taper * off * off)
    fall = TWO * spread * (ONE + TWO * taper * off)
    shadowing, masking = ONE / (lit * (ONE - k) + k), ONE / (seen * (ONE - k) + k)
    return (
        narrow * spread * spread * shadowing * masking * HALF * HALF,
        (k - ONE) * shadowing,
        (k - ONE) * masking,
        TWO * fall * half * (narrow - ONE),
        TWO * fall * (ONE - half * half) * narrow - TWO,
        -TWO * spread * taper * off * off,
    )


@helper
def _along(state: ndarray, tangent: int, light: ndarray, slopes: tuple[float32, ...], p: int) -> float32:
    return (
        slopes[0] * _dot(state, tangent, light, LIGHT, p)
        + slopes[1] * _dot(state, tangent, state, VIEW, p)
        + slopes[2] * _dot(state, tangent, light, HALFWAY, p)
    )


@kernel
def _linearise(lights: ndarray, state: ndarray, system: ndarray, parts: ndarray) -> None:
    """Set `system` to the upper triangle of [J r]' W [J r], and `parts` as `fit` returns them."""
    system[:] = ZERO
    row = np.empty((UNKNOWNS + 1, TILE), float32)
    part = np.empty((4, TILE), float32)
    for index in range(len(lights)):
        light = lights[index]
        for p in range(TILE):
            lit, seen = max(_dot(state, NORMAL, light, LIGHT, p), ZERO), _dot(state, NORMAL, state, VIEW, p)
            half, slant = min(max(_dot(state, NORMAL, light, HALFWAY, p), ZERO), ONE), ONE - lit
            albedo, grazing = state[LINEAR + DIFFUSE, p], state[LINEAR + GRAZING, p]
            roughness, taper = state[LINEAR + ROUGHNESS, p], state[LINEAR + TAPER, p]
            gloss, gloss_l, gloss_v, gloss_h, gloss_r, gloss_t = _lobe(roughness, taper, lit, seen, half)
            sheen, sheen_l, sheen_v, sheen_h, _, _ = _lobe(SHEEN_ROUGHNESS, ZERO, lit, seen, half)
            gloss, sheen = gloss * state[LINEAR + GLOSS, p], sheen * state[LINEAR + SHEEN, p]
            diffuse, indirect = albedo * (ONE + grazing * slant * slant), state[LINEAR + INDIRECT, p]
            brdf = diffuse + gloss + sheen
            by_lit = brdf + lit * (gloss * gloss_l + sheen * sheen_l - TWO * albedo * grazing * slant)
            slopes = (
                by_lit if lit > ZERO else ZERO,
                lit * (gloss * gloss_v + sheen * sheen_v),
                lit * (gloss * gloss_h + sheen * sheen_h),
            )

            # The residual is close to the ratio's logarithm. Inliers follow Student's t with three degrees of freedom.
            expected, observed = lit * brdf + indirect + state[FLOOR, p], light[OBSERVED, p] + state[FLOOR, p]
            residual, precision = TWO * (observed - expected) / (observed + expected), ONE / state[NOISE, p]
            tail = ONE / (ONE + (residual * precision) * (residual * precision) * float32(1 / 3))
            inlier = tail * tail * precision
            share = light[USABLE, p] * inlier / (inlier + light[OUTLIER, p])
            root = np.sqrt(share * tail * float32(4 / 3))
            gain = root / expected

            row[0, p] = gain * _along(state, TANGENT, light, slopes, p)
            row[1, p] = gain * _along(state, BITANGENT, light, slopes, p)
            row[2 + DIFFUSE, p], row[2 + INDIRECT, p] = gain * lit * diffuse, gain * indirect
            row[2 + GLOSS, p], row[2 + SHEEN, p] = gain * lit * gloss, gain * lit * sheen
            row[2 + ROUGHNESS, p], row[2 + TAPER, p] = gain * lit * gloss * gloss_r, gain * lit * gloss * gloss_t
            row[2 + GRAZING, p], row[UNKNOWNS, p] = gain * lit * albedo * slant * slant, root * residual
            part[0, p], part[1, p] = inlier + light[OUTLIER, p], share
            part[2, p], part[3, p] = lit * diffuse, lit * (gloss + sheen)
        for i in range(4):
            for p in range(TILE):
                parts[i, index, p] = part[i, p]
        for i in range(UNKNOWNS + 1):
            for j in range(i, UNKNOWNS + 1):
                for p in range(TILE):
                    system[i, j, p] += row[i, p] * row[j, p]


@kernel
def _add_priors(system: ndarray, state: ndarray, material: ndarray, mean: ndarray, precision: ndarray) -> None:
    """Turn the observations' triangle into the posterior's full system."""
    weight = np.empty(TILE, float32)
    for p in range(TILE):  # Arithmetic on whole arrays takes Numba seconds to compile.
        weight[p] = state[WORTH, p] / (state[NOISE, p] * state[NOISE, p])
    for i in range(UNKNOWNS):
        for j in range(i, UNKNOWNS + 1):
            for p in range(TILE):
                system[i, j, p] *= weight[p]
        for j in range(i):
            for p in range(TILE):
                system[i, j, p] = system[j, i, p]
    for i in range(len(mean)):
        for j in range(len(mean)):
            entry, centre = precision[i, j], mean[j]
            for p in range(TILE):
                system[2 + i, 2 + j, p] += entry
                system[2 + i, UNKNOWNS, p] += entry * (centre - material[j, p])
    for i in range(2):
        for p in range(TILE):
            pull = ONE / (_dot(state, NORMAL, state, VIEW, p) + EDGE_ON)
            system[i, UNKNOWNS, p] += pull * _dot(state, TANGENT + 3 * i, state, VIEW, p)
            system[i, i, p] += DAMPING + pull * pull


@kernel
def _eliminate(system: ndarray) -> None:
    """Gauss-Jordan in place: the matrix becomes its inverse, the last column the solution, the last row the pivots."""
    # Loops that read one row of an array and write another are not vectorised, so these are copies.
    factor, row = np.empty(TILE, float32), np.empty((UNKNOWNS + 1, TILE), float32)
    for k in range(UNKNOWNS):
        for p in range(TILE):
            system[UNKNOWNS, k, p] = max(system[k, k, p], float32(1e-3))
            factor[p], system[k, k, p] = ONE / system[UNKNOWNS, k, p], ONE
        for j in range(UNKNOWNS + 1):
            for p in range(TILE):
                system[k, j, p] = row[j, p] = system[k, j, p] * factor[p]
        for i in range(UNKNOWNS):
            if i != k:
                for p in range(TILE):
                    factor[p], system[i, k, p] = system[i, k, p], ZERO
                for j in range(UNKNOWNS + 1):
                    for p in range(TILE):
                        system[i, j, p] -= factor[p] * row[j, p]


@kernel
def _step(state: ndarray, material: ndarray, system: ndarray, shares: ndarray, noise: float32) -> None:
    """Apply a solved system's step, shortened to where the linearisation holds, and re-estimate the noise."""
    length, inliers = np.empty(TILE, float32), np.zeros(TILE, float32)
    for p in range(TILE):
        x, y = system[0, UNKNOWNS, p], system[1, UNKNOWNS, p]
        length[p] = LONGEST_TURN / max(LONGEST_TURN, np.sqrt(x * x + y * y))
    for i in range(len(material)):
        lowest, highest = float32(LOWEST[i]), float32(HIGHEST[i])
        for p in range(TILE):
            change = min(max(length[p] * system[2 + i, UNKNOWNS, p], -ONE), ONE)
            material[i, p] = min(max(material[i, p] + change, lowest), highest)
    for i in range(3):
        for p in range(TILE):
            turn = system[0, UNKNOWNS, p] * state[TANGENT + i, p] + system[1, UNKNOWNS, p] * state[BITANGENT + i, p]
            state[NORMAL + i, p] += length[p] * turn
    for index in range(len(shares)):
        for p in range(TILE):
            inliers[p] += shares[index, p]
    for p in range(TILE):
        squares = state[WORTH, p] * system[UNKNOWNS, UNKNOWNS, p] + USUAL_NOISE_WORTH * noise * noise
        state[NOISE, p] = np.sqrt(squares / (state[WORTH, p] * inliers[p] + USUAL_NOISE_WORTH))


@kernel
def _refresh(state: ndarray, material: ndarray) -> None:
    """Make the normal unit and visible, and the state's tangents and material current."""
    for p in range(TILE):
        behind = min(_dot(state, NORMAL, state, VIEW, p) - float32(0.02), ZERO)
        x = state[NORMAL, p] - behind * state[VIEW, p]
        y = state[NORMAL + 1, p] - behind * state[VIEW + 1, p]
        z = state[NORMAL + 2, p] - behind * state[VIEW + 2, p]
        scale = ONE / np.sqrt(x * x + y * y + z * z)
        x, y, z = x * scale, y * scale, z * scale
        sign = ONE if z >= ZERO else -ONE
        a = -ONE / (sign + z)
        state[NORMAL, p], state[TANGENT, p], state[BITANGENT, p] = x, ONE + sign * x * x * a, x * y * a
        state[NORMAL + 1, p], state[TANGENT + 1, p], state[BITANGENT + 1, p] = y, sign * x * y * a, sign + y * y * a
        state[NORMAL + 2, p], state[TANGENT + 2, p], state[BITANGENT + 2, p] = z, -sign * x, -y
    for i in range(len(material)):
        for p in range(TILE):
            small = material[i, p] * float32(1 / 64)  # Unlike exp, a series and a power are vectorised.
            power = (ONE + small * (ONE + small * (HALF + small * float32(1 / 6)))) ** 64
            state[LINEAR + i, p] = material[i, p] if i == GRAZING else power


@kernel
def fit(
    lights: Float[ndarray, "lights 9 TILE"],
    state: Float[ndarray, "22 TILE"],
    material: Float[ndarray, "7 TILE"],
    mean: Float[ndarray, "7"],
    precision: Float[ndarray, "7 7"],
    noise: float32,
) -> tuple[Float[ndarray, "9 9 TILE"], Float[ndarray, "9 TILE"], Float[ndarray, "4 lights TILE"]]:
    """Reweighted Gauss-Newton on `state` and `material`, in place, given a Gaussian prior and the usual noise.

    Returns the unknowns' covariance, the pivots of its inverse, and each observation's likelihood, probability of
    being an inlier, diffuse part and specular part.
    """
    system = np.empty((UNKNOWNS + 1, UNKNOWNS + 1, TILE), float32)
    parts = np.empty((4, len(lights), TILE), float32)
    for step in range(STEPS + 1):
        _refresh(state, material)
        _linearise(lights, state, system, parts)
        _add_priors(system, state, material, mean, precision)
        if step == 0:  # The normal waits until the material is about as bright as the pixel.
            for p in range(TILE):
                system[0, 0, p] += float32(1e4)
                system[1, 1, p] += float32(1e4)
        _eliminate(system)
        if step < STEPS:
            _step(state, material, system, parts[1], noise)
    return system[:UNKNOWNS, :UNKNOWNS], system[UNKNOWNS, :UNKNOWNS], parts
