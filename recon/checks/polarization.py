"""Polarization angles that run the wrong way, or start elsewhere.

Near an outline, light is polarized along it if specular and across it if diffuse. So four times the angle between
the two is near zero, whatever the material.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Complex
from numpy import ndarray

from recon.checks.cones import Sight
from recon.checks.findings import Finding, declare
from recon.checks.samples import Sample, on_views

# Alignment runs from 0 by chance to 1. A fault needs its repair to add this much.
ALIGNED = 0.15
# The standard errors by which that must exceed chance, and how many neighbours on an outline count as one.
SIGNIFICANT, ALIKE = 3, 4
TURNED_DEGREES = 20
# Larger degrees of polarization weigh no more, so that noise in dark pixels does not rule.
FULL_WEIGHT = 0.1
ANTICLOCKWISE = "Angles run anticlockwise from image right, as displayed"


def check_polarization(samples: Sequence[Sample], sights: Sequence[Sight]) -> list[Finding]:
    sums = np.array([_sums(sample) for sample in samples])
    chosen = np.array([lean > 1 and mirrored.real > 0 for _, mirrored, lean in map(_alignment, sums[:, None])])
    whole, _, whole_lean = _alignment(sums)
    # Some views alone are accused only if the others show that this object does align.
    if _alignment(sums[~chosen])[2] >= -1:
        chosen[:] = whole_lean > 1
    if chosen.any():
        given, mirrored, _ = _alignment(sums[chosen])
        evidence = (
            "they run clockwise, or the 45 and 135 degree images are swapped (their alignment with the outlines is "
            f"{abs(given):.2f}, and {abs(mirrored):.2f} once mirrored)"
        )
        fix = f"{ANTICLOCKWISE}: swap those two images, or {declare('polar', 'clockwise', 'true')}"
        return [Finding("mirrored polarization angles", evidence, fix, on_views(samples, chosen))]
    turn = np.degrees(np.angle(whole)) / 4
    if whole_lean < -1 and abs(turn) > TURNED_DEGREES:
        evidence = f"they lie {turn:.0f} degrees off the outlines, give or take 90 (alignment {abs(whole):.2f})"
        fix = f"{ANTICLOCKWISE}: check which image has which, or {declare('polar', 'zero', round(-turn))}"
        return [Finding("turned polarization angles", evidence, fix)]
    return []


def _alignment(sums: Complex[ndarray, "views 5"]) -> tuple[complex, complex, float]:
    """Of the angles with the outlines, as given and mirrored, and how far it leans to the mirrored: beyond 1 is clear.

    The argument is four times the angle between them. Upright and level outlines cannot tell the two apart.
    """
    given, mirrored, weight, slanted, squares = sums.sum(0)
    weight = max(weight.real, 1e-9)
    least = max(2 * ALIGNED * slanted.real, SIGNIFICANT * np.sqrt(2 * ALIKE * squares.real), 0.02 * weight)
    return given / weight, mirrored / weight, (abs(mirrored) - abs(given)) / least


def _sums(sample: Sample) -> list[complex]:
    stokes = sample.values[sample.on_rim].sum(1, dtype=float)
    valid = np.isfinite(stokes).all(1) & (stokes[:, 0] > 0)
    (total, s1, s2), (x, y, _) = stokes[valid].T, sample.outward[sample.on_rim][valid].T
    weights = np.minimum(np.hypot(s1, s2) / total, FULL_WEIGHT)
    angles, outward = np.exp(2j * np.arctan2(s2, s1)), np.exp(-4j * np.arctan2(-y, x))
    slant = outward.imag**2
    aligned = [weights @ (each * outward) for each in (angles, angles.conj())]
    return [*aligned, weights.sum(), weights @ slant, weights**2 @ slant]
