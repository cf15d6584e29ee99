"""Robust least squares that also says how well the data fix the result, and the pose of a plane by it."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Float, Int
from numpy import ndarray
from scipy import sparse

from recon.rig.cameras import RigCamera, rigid

STEP, LEAST_NOISE_PIXELS = 1e-6, 0.02


class Fit(NamedTuple):
    values: Float[ndarray, "parameters"]
    covariance: Float[ndarray, "parameters parameters"]
    residuals: Float[ndarray, "rows *parts"]
    noise: float
    spreads: Float[ndarray, "parameters"]
    converged: bool


def solve(
    model: Callable[[Float[ndarray, "rows used"]], Float[ndarray, "rows *parts"]],
    start: Float[ndarray, "parameters"],
    uses: Int[ndarray, "rows used"],
    least_noise: float,
    spreads: Float[ndarray, "parameters"] | None = None,
    learned: Sequence[ndarray] = (),
    steps: int = 60,
) -> Fit:
    """Levenberg-Marquardt with Cauchy weights. `model` turns the few parameters that each row `uses` into residuals.

    `spreads` are the deviations of priors about zero: infinite for a free parameter, and 0 for one that is held.
    Each group of `learned` parameters shares a spread, set by MacKay's rule. So a fault of the rig that the data do
    not show costs no accuracy, and one that they do show widens the covariance.
    """
    values, spreads = start.copy(), np.full(len(start), np.inf) if spreads is None else spreads.copy()
    free, residuals, damping = spreads > 0, model(values[uses]), 1e-6
    columns = np.repeat(uses, residuals.size // len(uses), axis=0)
    rows, fitted = np.indices(columns.shape)[0], 0.0
    for _ in range(steps):
        slopes = np.array([(model(values[uses] + step) - residuals).ravel() for step in np.eye(uses.shape[1]) * STEP]).T
        noise = 1.4826 * np.median(abs(residuals)) * np.sqrt(residuals.size / max(residuals.size - fitted, 1))
        noise, precision = max(float(noise), least_noise), np.divide(1, spreads**2, out=0 * values, where=free)
        weights = 1 / np.hypot(noise, residuals.ravel() / 3)
        entries = (slopes * weights[:, None] * free[columns] / STEP).ravel()
        jacobian = sparse.csr_array((entries, (rows.ravel(), columns.ravel())), (len(rows), len(values)))
        hessian = (jacobian.T @ jacobian).toarray() + np.diag(precision + 1e-30)
        gradient = jacobian.T @ (weights * residuals.ravel()) + precision * values
        # The parameters' units differ by many orders.
        scale = hessian.diagonal() ** -0.5
        balanced, identity = hessian * scale * scale[:, None], np.eye(len(values))
        covariance = np.linalg.inv(balanced + 1e-13 * identity) * np.outer(scale * free, scale * free)
        # How far the data, rather than its prior, hold each parameter.
        held = 1 - covariance.diagonal() * precision
        fitted, gain = held[free].sum(), 0.0
        while damping < 1e4:
            trial = values - scale * np.linalg.solve(balanced + damping * identity, scale * gradient)
            left = model(trial[uses])
            ratios = (9 * noise**2 + residuals**2) / (9 * noise**2 + left**2)
            if (gain := 9 * np.log(ratios).sum() + precision @ (values**2 - trial**2)) >= -1e-9:
                values, residuals, damping = trial, left, damping / 10
                break
            damping = max(damping * 10, 1e-9)
        change = 0.0
        for group in learned:
            spread = max(np.sqrt(values[group] @ values[group] / max(held[group].sum(), 1e-3)), 1e-7)
            change += abs(np.log(spread / spreads[group[0]])) * held[group].sum()
            spreads[group] = spread
        if converged := bool(gain < 0.02 and change < 0.2):
            break
    return Fit(values, covariance, residuals, noise, spreads, converged)


def pose_plane(views: Sequence[tuple[RigCamera, Float[ndarray, "n 2"], Float[ndarray, "n 3"]]]) -> list[Fit]:
    """From each camera's points on the plane and rays to them: rotation vector and shift into the first camera.

    From afar, a plane looks much the same tilted either way. So there may be two fits, the better one first.
    """
    camera, flat, seen = max(views, key=lambda view: len(view[1]))
    if len(flat) < 4:
        return []
    points, rays = (np.concatenate([view[part] for view in views]) for part in (1, 2))
    points, owners = np.c_[points, np.zeros(len(points)), np.ones(len(points))], [v[0] for v in views for _ in v[1]]
    mounts, focals = np.array([each.mount[:3] for each in owners]), np.array([[each.focal] for each in owners])

    def errors(poses: ndarray) -> ndarray:
        placed = np.matvec(mounts, points @ rigid(poses[0, :3], poses[0, 3:]).T)
        return (placed[:, :2] / placed[:, 2:] - rays[:, :2]) * focals

    _, turns, shifts, _ = cv2.solvePnPGeneric(
        np.c_[flat, np.zeros(len(flat))], seen[:, :2].copy(), np.eye(3), np.zeros(5), flags=cv2.SOLVEPNP_IPPE
    )
    starts = [np.linalg.inv(camera.mount) @ rigid(*pair) for pair in zip(turns, shifts, strict=True)]
    vectors = [np.r_[cv2.Rodrigues(pose[:3, :3])[0].ravel(), pose[:3, 3]] for pose in starts if np.isfinite(pose).all()]
    fits = [solve(errors, start, np.tile(np.arange(6), (len(points), 1)), LEAST_NOISE_PIXELS) for start in vectors]
    return sorted(fits, key=lambda fit: fit.noise + 1e-3 * abs(fit.residuals).mean())
