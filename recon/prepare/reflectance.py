"""A reflectance model and its robust least squares. Pixels are the last axis, so that each loop is vectorised.

A material is a diffuse term, a GGX lobe of free roughness, a broad lobe and constant indirect light.
"""

import numpy as np
from jaxtyping import Float
from numba import njit
from numpy import float32, ndarray

# A material's rows. All are logarithms but GRAZING, the diffuse term's relative gain under grazing light.
DIFFUSE, GLOSS, SHEEN, INDIRECT, ROUGHNESS, GRAZING = range(6)
UNKNOWNS = 8  # Two for the normal, then the material.
SHEEN_ROUGHNESS = 0.4
FREEDOM = 3  # Of Student's t, which the residuals follow.
TILE = 128
LOWEST, HIGHEST = (-12.0, -12.0, -12.0, -12.0, -3.5, -1.0), (10.0, 10.0, 10.0, 10.0, -0.4, 1.0)
ZERO, HALF, ONE, TWO = float32(0), float32(0.5), float32(1), float32(2)

kernel = njit(cache=True, fastmath=True, error_model="numpy", nogil=True)
helper = njit(inline="always", fastmath=True, error_model="numpy")


@helper
def _dot(a: ndarray, i: int, b: ndarray, j: int, pixel: int) -> float32:
    return a[i, pixel] * b[j, pixel] + a[i + 1, pixel] * b[j + 1, pixel] + a[i + 2, pixel] * b[j + 2, pixel]


@helper
def _lobe(roughness: float32, lit: float32, seen: float32, half: float32) -> tuple[float32, ...]:
    """GGX over the cosine of incidence, and its logarithm's slopes in the three cosines and in log roughness."""
    squared, k = roughness * roughness, HALF * roughness
    spread = ONE / (ONE + half * half * (squared - ONE))
    shadowing, masking = ONE / (lit * (ONE - k) + k), ONE / (seen * (ONE - k) + k)
    return (
        squared * spread * spread * shadowing * masking * HALF * HALF,
        (k - ONE) * shadowing,
        (k - ONE) * masking,
        TWO * TWO * half * (ONE - squared) * spread,
        TWO - TWO * TWO * half * half * squared * spread,
    )


@kernel
def linearise(
    lights: Float[ndarray, "lights 9 TILE"], state: Float[ndarray, "20 TILE"]
) -> tuple[Float[ndarray, "9 9 TILE"], Float[ndarray, "lights 4 TILE"]]:
    """The upper triangle of [J r]' W [J r], and each light's likelihood, inlier share, diffuse and specular parts.

    `lights` has the directions to the light and half-way to the camera, the observation, whether it is usable,
    and its likelihood as an outlier. `state` has the normal, two tangents, the direction to the camera, the
    material without logarithms, the level under which errors are absolute rather than relative, and their scale.
    """
    system = np.zeros((UNKNOWNS + 1, UNKNOWNS + 1, TILE), float32)
    parts = np.empty((len(lights), 4, TILE), float32)
    rows = np.empty((len(lights), UNKNOWNS + 1, TILE), float32)
    for index in range(len(lights)):
        light, row, part = lights[index], rows[index], parts[index]
        for p in range(TILE):
            lit, seen = max(_dot(state, 0, light, 0, p), ZERO), max(_dot(state, 0, state, 9, p), ZERO)
            half = min(max(_dot(state, 0, light, 3, p), ZERO), ONE)
            albedo, indirect, grazing = state[12 + DIFFUSE, p], state[12 + INDIRECT, p], state[12 + GRAZING, p]
            gloss, gloss_l, gloss_v, gloss_h, gloss_r = _lobe(state[12 + ROUGHNESS, p], lit, seen, half)
            sheen, sheen_l, sheen_v, sheen_h, _ = _lobe(float32(SHEEN_ROUGHNESS), lit, seen, half)
            gloss, sheen = gloss * state[12 + GLOSS, p], sheen * state[12 + SHEEN, p]
            slant = ONE - lit
            diffuse = albedo * (ONE + grazing * slant * slant)
            by_l = diffuse + gloss + sheen + lit * (gloss * gloss_l + sheen * sheen_l - TWO * albedo * grazing * slant)
            by_l = by_l if lit > ZERO else ZERO
            by_v, by_h = lit * (gloss * gloss_v + sheen * sheen_v), lit * (gloss * gloss_h + sheen * sheen_h)

            # Close to the logarithm of the ratio, but bounded and cheaper.
            expected, observed = lit * (diffuse + gloss + sheen) + indirect + state[18, p], light[6, p] + state[18, p]
            residual, precision = TWO * (observed - expected) / (observed + expected), ONE / state[19, p]
            tail = ONE / (ONE + (residual * precision) * (residual * precision) * float32(1 / FREEDOM))
            inlier = tail * tail * precision
            share = light[7, p] * inlier / (inlier + light[8, p])
            root = np.sqrt(share * tail * float32(1 + 1 / FREEDOM))
            gain = root / expected

            row[0, p] = gain * (
                by_l * _dot(state, 3, light, 0, p)
                + by_v * _dot(state, 3, state, 9, p)
                + by_h * _dot(state, 3, light, 3, p)
            )
            row[1, p] = gain * (
                by_l * _dot(state, 6, light, 0, p)
                + by_v * _dot(state, 6, state, 9, p)
                + by_h * _dot(state, 6, light, 3, p)
            )
            row[2 + DIFFUSE, p], row[2 + INDIRECT, p] = gain * lit * diffuse, gain * indirect
            row[2 + GLOSS, p], row[2 + SHEEN, p] = gain * lit * gloss, gain * lit * sheen
            row[2 + ROUGHNESS, p] = gain * lit * gloss * gloss_r
            row[2 + GRAZING, p], row[UNKNOWNS, p] = gain * lit * albedo * slant * slant, root * residual
            part[0, p], part[1, p] = inlier + light[8, p], share
            part[2, p], part[3, p] = lit * diffuse, lit * (gloss + sheen)
        for i in range(UNKNOWNS + 1):
            for j in range(i, UNKNOWNS + 1):
                for p in range(TILE):
                    system[i, j, p] += row[i, p] * row[j, p]
    return system, parts


@kernel
def eliminate(system: Float[ndarray, "9 9 TILE"]) -> None:
    """Gauss-Jordan in place: the matrix becomes its inverse, the last column the solution, the last row the pivots."""
    factor = np.empty(TILE, system.dtype)
    for k in range(UNKNOWNS):
        for p in range(TILE):
            system[UNKNOWNS, k, p] = max(system[k, k, p], float32(1e-3))
            factor[p], system[k, k, p] = ONE / system[UNKNOWNS, k, p], ONE
        for j in range(UNKNOWNS + 1):
            for p in range(TILE):
                system[k, j, p] *= factor[p]
        for i in range(UNKNOWNS):
            if i != k:
                for p in range(TILE):
                    factor[p], system[i, k, p] = system[i, k, p], ZERO
                for j in range(UNKNOWNS + 1):
                    for p in range(TILE):
                        system[i, j, p] -= factor[p] * system[k, j, p]


@kernel
def _step(state: ndarray, material: ndarray, system: ndarray, limit: float32) -> None:
    """Apply a solved system's step, shortened to where the linearisation holds."""
    length = np.empty(TILE, float32)
    for p in range(TILE):
        length[p] = ONE / max(ONE, np.sqrt(system[0, UNKNOWNS, p] ** 2 + system[1, UNKNOWNS, p] ** 2) / limit)
    for i in range(UNKNOWNS - 2):
        for p in range(TILE):
            material[i, p] += min(max(length[p] * system[2 + i, UNKNOWNS, p], -ONE), ONE)
    for i in range(3):
        for p in range(TILE):
            turn = system[0, UNKNOWNS, p] * state[3 + i, p] + system[1, UNKNOWNS, p] * state[6 + i, p]
            state[i, p] += length[p] * turn


@kernel
def _refresh(state: ndarray, material: ndarray) -> None:
    """Make the state follow a moved normal and material."""
    for p in range(TILE):
        behind = min(_dot(state, 0, state, 9, p) - float32(0.02), ZERO)
        x, y = state[0, p] - behind * state[9, p], state[1, p] - behind * state[10, p]
        z = state[2, p] - behind * state[11, p]
        scale = ONE / np.sqrt(x * x + y * y + z * z)
        x, y, z = x * scale, y * scale, z * scale
        sign = ONE if z >= ZERO else -ONE
        a = -ONE / (sign + z)
        state[0, p], state[1, p], state[2, p] = x, y, z
        state[3, p], state[4, p], state[5, p] = ONE + sign * x * x * a, sign * x * y * a, -sign * x
        state[6, p], state[7, p], state[8, p] = x * y * a, sign + y * y * a, -y
    for i in range(UNKNOWNS - 2):
        for p in range(TILE):
            material[i, p] = min(max(material[i, p], float32(LOWEST[i])), float32(HIGHEST[i]))
            state[12 + i, p] = material[i, p]
        if i != GRAZING:
            for p in range(TILE):  # Unlike exp, a power is vectorised.
                x = material[i, p] * float32(1 / 64)
                state[12 + i, p] = (ONE + x * (ONE + x * (HALF + x * float32(1 / 6)))) ** 64


@kernel
def fit(
    lights: Float[ndarray, "lights 9 TILE"],
    state: Float[ndarray, "20 TILE"],
    material: Float[ndarray, "6 TILE"],
    mean: Float[ndarray, "6"],
    precision: Float[ndarray, "6 6"],
    worth: Float[ndarray, "TILE"],
    t: ndarray,
) -> tuple[Float[ndarray, "9 9 TILE"], Float[ndarray, "lights 4 TILE"]]:
    """Reweighted Gauss-Newton on `state` and `material`, under a Gaussian prior. Returns the last solved system."""
    count, weight = np.empty(TILE, float32), np.empty(TILE, float32)
    steps = int(t[0])
    for step in range(steps + 1):
        _refresh(state, material)
        system, parts = linearise(lights, state)
        count[:] = t[1]
        for index in range(len(lights)):
            for p in range(TILE):
                count[p] += worth[p] * parts[index, 1, p]
        for p in range(TILE):
            weight[p] = worth[p] / (state[19, p] * state[19, p])
        for i in range(UNKNOWNS):
            for j in range(i, UNKNOWNS + 1):
                for p in range(TILE):
                    system[i, j, p] *= weight[p]
                if i < j < UNKNOWNS:
                    for p in range(TILE):
                        system[j, i, p] = system[i, j, p]
        for i in range(UNKNOWNS - 2):
            for j in range(UNKNOWNS - 2):
                for p in range(TILE):
                    system[2 + i, 2 + j, p] += precision[i, j]
                    system[2 + i, UNKNOWNS, p] += precision[i, j] * (mean[j] - material[j, p])
        for i in range(2):
            for p in range(TILE):
                # Surfaces fill pixels in proportion to their cosine. The material moves first.
                seen = _dot(state, 0, state, 9, p) + float32(0.1)
                system[i, UNKNOWNS, p] += t[5] * _dot(state, 3 + 3 * i, state, 9, p) / seen
                system[i, i, p] += (t[3] + t[5] / (seen * seen)) if step else float32(1e4)
        eliminate(system)
        if step < steps:
            _step(state, material, system, t[4])
            for p in range(TILE):
                state[19, p] = np.sqrt((worth[p] * system[UNKNOWNS, UNKNOWNS, p] + t[1] * t[2] * t[2]) / count[p])
    return system, parts
