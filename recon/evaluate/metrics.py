"""The scores of docs/evaluation.md."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from jaxtyping import Float
from numpy import ndarray
from scipy.spatial.transform import Rotation

from recon.data.capture import Capture, View
from recon.data.layout import TRUE_NORMALS
from recon.data.readers import find_reader, reading_settings
from recon.errors import ReconError
from recon.evaluate.surface import Surface, read_geometry

FORMAT = 1
RAYS = 200_000
F_THRESHOLD = 0.25
ALIGNMENT_STEPS, ALIGNMENT_POINTS, ALIGNMENT_FLOOR = 15, 10_000, 0.05

Metrics = dict[str, float]


@dataclass(frozen=True)
class Truth:
    """What a folder holds for scoring. It is kept apart from the `Capture` that training sees."""

    capture: Capture
    """With the true normal maps, if any, as its `normal` cue."""
    mesh: Surface | None
    scan: Float[ndarray, "n 3"] | None

    @classmethod
    def read(cls, folder: Path, format: str | None = None) -> "Truth | None":
        reader = find_reader(folder, format)
        mesh, scan, normals = reader.truth(folder)
        if not (mesh or scan or normals):
            return None
        capture = reader.read_true_normals(folder) if normals else reader.read(folder, TRUE_NORMALS)
        for view in capture.views if normals else ():
            view.cues["normal"]()  # A damaged map should stop a run before it trains.
        return cls(capture, Surface.read(mesh) if mesh else None, read_geometry(scan)[0] if scan else None)


def score(mesh: Surface, truth: Truth, views: Sequence[View]) -> Metrics:
    """The scores that depend on rays through the views' masks."""
    share = min(RAYS / sum(int(view.mask.sum()) for view in views), 1)
    random = np.random.default_rng(0)
    seen, seen_truth, angles = [], [], []
    for view in views:
        rows, columns = np.nonzero(view.mask)
        chosen = random.random(len(rows)) < share
        directions = view.camera.directions(columns[chosen], rows[chosen])
        points, normals = mesh.cast(view.camera.centre, directions)
        seen.append(points)
        if truth.mesh:
            seen_truth.append(truth.mesh.cast(view.camera.centre, directions)[0])
        if "normal" in view.cues:
            cosine = np.einsum("ni,ni->n", view.cues["normal"]()[chosen], normals)
            angles.append(np.degrees(np.arccos(cosine.clip(-1, 1))))

    hits = _hits(seen, "the mesh")
    metrics = {"mask_hit": len(hits) / sum(map(len, seen))}
    if truth.mesh:
        accuracy, completeness = truth.mesh.closest(hits)[0], mesh.closest(_hits(seen_truth, "mesh_gt.ply"))[0]
        precision, recall = (accuracy < F_THRESHOLD).mean(), (completeness < F_THRESHOLD).mean()
        metrics["chamfer"] = (accuracy.mean() + completeness.mean()) / 2
        metrics["f_score"] = 2 * precision * recall / max(precision + recall, 1e-12)
    if angles:
        metrics["normal_error"] = np.nanmean(np.concatenate(angles))
    return {name: float(value) for name, value in metrics.items()}


def _hits(chunks: list[ndarray], name: str) -> Float[ndarray, "n 3"]:
    points = np.concatenate(chunks)
    points = points[np.isfinite(points).all(1)]
    if not len(points):
        raise ReconError(f"no ray through the masks hits {name}. Put it in the cameras' frame and units")
    return points


def scan_error(mesh: Surface, scan: Float[ndarray, "n 3"]) -> float:
    """The mean distance from a partial scan to the mesh, after the rigid motion that minimises it.

    That is point-to-plane ICP, with weights that turn least squares into least distances.
    """
    sample = np.sort(np.random.default_rng(0).permutation(len(scan))[:ALIGNMENT_POINTS])
    for _ in range(ALIGNMENT_STEPS):
        points, pivot = scan[sample], scan.mean(0)
        distance, face, nearest = mesh.closest(points)
        normals = mesh.normals(face)
        motions = np.c_[np.cross(points - pivot, normals), normals]
        weighted = motions / np.maximum(distance, ALIGNMENT_FLOOR)[:, None]
        gaps = np.einsum("ni,ni->n", nearest - points, normals)
        step = np.linalg.lstsq(weighted.T @ motions, weighted.T @ gaps)[0]
        scan = Rotation.from_rotvec(step[:3]).apply(scan - pivot) + pivot + step[3:]
        if np.abs(motions @ step).mean() < 0.005 * distance.mean():
            break
    return float(mesh.closest(scan)[0].mean())


def evaluate(mesh: Surface, truth: Truth) -> Metrics:
    metrics = score(mesh, truth, truth.capture.views)
    if truth.scan is not None:
        metrics["scan_error"] = scan_error(mesh, truth.scan)
    return metrics


def eval(
    mesh: str | PathLike[str],
    data: str | PathLike[str],
    protocol: str = "default",
    *,
    overrides: Sequence[str] | Mapping[str, Any] = (),
) -> Metrics:
    """Score any mesh against the ground truth in a capture's folder, as far as that truth allows.

    Args:
        overrides: `data.format`, as a `KEY=VALUE` text or in a mapping.
    """
    if protocol != "default":
        raise ReconError(f"unknown protocol '{protocol}'. Use 'default'")
    if (truth := Truth.read(Path(data), reading_settings(overrides, ["format"]).get("format"))) is None:
        raise ReconError(f"{data} has no ground truth. Add mesh_gt.ply, scan_points.ply or normal_gt/")
    return evaluate(Surface.read(Path(mesh)), truth)
