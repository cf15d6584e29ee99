"""Refusing what is in other units or another frame than the cameras. The masks are the witness."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.checks.inspection import Inspection
from recon.checks.outlines import evenly
from recon.data.capture import View
from recon.errors import ReconError
from recon.evaluate.surface import Surface
from recon.evaluate.truth import Truth
from recon.evaluate.visibility import Sight, outside_masks, pixels_of

PROBES, NORMAL_VIEWS = 20_000, 6
LEAST_SCAN_SPAN, MOST_TRUE_DEGREES = 0.15, 25
SKIP = "--skip-checks (for train and sweep, skip_checks=[truth])"
FIX = f"Put it in the cameras' frame and units, or score it anyway with {SKIP}"


class Tolerance(NamedTuple):
    least_hit: float
    margin: float
    """Round the masks, as a share of their size."""
    most_outside: float


# A reconstruction may be poor or partial, and must still get its score.
TRUTH, RECONSTRUCTION = Tolerance(0.85, 0.03, 0.1), Tolerance(0.25, 0.1, 0.2)


def check_mesh(mesh: Surface, views: Sequence[View], tolerance: Tolerance = RECONSTRUCTION) -> None:
    sight = Sight.of(mesh, views, PROBES)
    if not views[0].has_mask:
        return
    if sight.share < tolerance.least_hit:
        raise ReconError(f"{mesh.name} covers only {sight.share:.1%} of the masks. {FIX}")
    _check_inside(sight.points, mesh.name, views, tolerance)
    if sight.share < TRUTH.least_hit:
        # A partial mesh stays within the masks, and one with a background covers them. A misplaced one does neither.
        _check_inside(mesh.sample(PROBES), mesh.name, views, TRUTH)


def check_truth(truth: Truth) -> None:
    views = truth.capture.views
    if has_normals := "normal" in truth.capture.cues:
        check_normals(views, f"the true normals of {truth.folder}")
    if truth.mesh:
        check_mesh(truth.mesh, views, TRUTH)
    if truth.mesh and has_normals:
        angles = Sight.of(truth.mesh, evenly(views, NORMAL_VIEWS), PROBES, with_angles=True).angles
        # A scan's faces may be wound either way.
        typical = np.nanmedian(90 - np.abs(np.concatenate(list(angles.values())) - 90))
        if typical > MOST_TRUE_DEGREES:
            raise ReconError(f"{truth.mesh.name} is turned {typical:.0f} degrees from the true normal maps. {FIX}")
    if truth.scan is not None:
        name, points = f"the scan in {truth.folder}", truth.scan[:: len(truth.scan) // PROBES + 1]
        _check_inside(points, name, views, RECONSTRUCTION)
        pixels = [pixels_of(view, points)[0] for view in views]
        span = max((np.ptp(each, axis=1).max() for each in pixels if each.size), default=0) / _size(views)
        if span < LEAST_SCAN_SPAN:
            raise ReconError(f"{name} spans only {span:.1%} of the object. {FIX}")


def check_normals(views: Sequence[View], name: str) -> None:
    for finding in Inspection(evenly(views, NORMAL_VIEWS), ["pairing"]).cues(["normal"]).get("normals", []):
        if finding.is_fault:
            raise ReconError(f"{name} are not in the expected axes: {finding} If they are right, use {SKIP}")


def _size(views: Sequence[View]) -> float:
    """The object's, in pixels."""
    return float(np.sqrt(np.median([np.count_nonzero(view.mask) for view in views])))


def _check_inside(points: Float[ndarray, "n 3"], name: str, views: Sequence[View], tolerance: Tolerance) -> None:
    # Several views must agree, since some masks are wrong.
    outside = (outside_masks(views, points, 1 + tolerance.margin * _size(views)) > len(views) // 8).mean()
    if outside > tolerance.most_outside:
        raise ReconError(f"{outside:.0%} of {name} lies well outside the masks. {FIX}")
