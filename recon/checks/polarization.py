"""Polarization angles that run the wrong way, or start elsewhere.

Near an outline, light is polarized along it if specular and across it if diffuse. So four times the angle between
the two is near zero, whatever the material.
"""

from collections.abc import Sequence

import numpy as np

from recon.checks.findings import Finding
from recon.checks.samples import Sample, on_views

# Alignment runs from 0 by chance to 1. A fault needs this much under its repair, and this many times that as given.
ALIGNED, GAIN = 0.15, 3
# The standard errors by which it must exceed chance, given that neighbours on an outline are alike.
SIGNIFICANT, ALIKE = 3, 4
TURNED_DEGREES = 20
# Larger degrees of polarization weigh no more, so that noise in dark pixels does not rule.
FULL_WEIGHT = 0.1
ANTICLOCKWISE = "Angles run anticlockwise from image right, as displayed"


def check_polarization(samples: Sequence[Sample]) -> list[Finding]:
    sums = np.array([_sums(sample) for sample in samples])

    def alignment(totals: np.ndarray) -> tuple[complex, complex, float]:
        """As given, mirrored, and the least that is not chance."""
        given, mirrored, weight, squares = totals
        weight = max(weight.real, 1e-9)
        return given / weight, mirrored / weight, max(ALIGNED, SIGNIFICANT * np.sqrt(ALIKE * squares.real / 2) / weight)

    def is_mirrored(totals: np.ndarray) -> bool:
        given, mirrored, least = alignment(totals)
        return abs(mirrored) > max(least, GAIN * abs(given))

    chosen = np.array([is_mirrored(each) and each[1].real > 0 for each in sums])
    rest = alignment(sums[~chosen].sum(0))
    # Some views alone are accused only if the others show that this object does align.
    if rest[0].real < max(rest[2], GAIN * abs(rest[1])):
        chosen[:] = is_mirrored(sums.sum(0))
    if chosen.any():
        given, mirrored, _ = alignment(sums[chosen].sum(0))
        evidence = (
            "they run clockwise, or the 45 and 135 degree images are swapped (their alignment with the outlines is "
            f"{abs(given):.2f}, and {abs(mirrored):.2f} once mirrored)"
        )
        fix = f"Swap the 45 and 135 degree images, or negate s2. {ANTICLOCKWISE}"
        return [Finding("mirrored polarization angles", evidence, fix, on_views(samples, chosen))]
    given, mirrored, least = alignment(sums.sum(0))
    turn = np.degrees(np.angle(given)) / 4
    if abs(given) > max(2 * least, GAIN * abs(mirrored)) and abs(turn) > TURNED_DEGREES:
        evidence = f"they lie {turn:.0f} degrees off the outlines, give or take 90 (alignment {abs(given):.2f})"
        return [Finding("turned polarization angles", evidence, f"Check which image has which angle. {ANTICLOCKWISE}")]
    return []


def _sums(sample: Sample) -> list[complex]:
    stokes = sample.values[sample.on_rim].sum(1, dtype=float)
    valid = np.isfinite(stokes).all(1) & (stokes[:, 0] > 0)
    (total, s1, s2), (x, y, _) = stokes[valid].T, sample.outward[sample.on_rim][valid].T
    weights = np.minimum(np.hypot(s1, s2) / total, FULL_WEIGHT)
    angles, outward = np.exp(2j * np.arctan2(s2, s1)), np.exp(-4j * np.arctan2(-y, x))
    return [weights @ (angles * outward), weights @ (angles.conj() * outward), weights.sum(), weights @ weights]
