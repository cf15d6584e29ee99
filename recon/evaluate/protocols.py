"""The protocols of docs/evaluation.md. The papers' ones give millimetres if the capture declares its unit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from recon.data.capture import View
from recon.errors import ReconError
from recon.evaluate.surface import Surface
from recon.evaluate.truth import Truth
from recon.evaluate.visibility import Sight, outside_masks, visible

SAMPLES = 200_000
F_THRESHOLD, SUPERNORMAL_F_MM = 0.25, 0.5
RNB_DILATION_PIXELS, RNB_FLOOR_MM, RNB_CAP_MM, RNB_F_MM = 5, 5.0, 2.0, np.linspace(0.5, 1.5, 11)
# Undeclared units are not millimetres if the object would be smaller than this.
LEAST_SIZE_MM = 10
ALIGNMENT_STEPS, ALIGNMENT_POINTS, ALIGNMENT_FLOOR = 15, 10_000, 0.05

Distances = Float[ndarray, "n"]


@dataclass
class Sheet:
    """What a protocol fills in: its scores, and what they were computed from."""

    scores: dict[str, float] = field(default_factory=dict)
    thresholds: dict[str, float] = field(default_factory=dict)
    samples: dict[str, int] = field(default_factory=dict)
    culled: dict[str, dict[str, float]] = field(default_factory=dict)
    """For each set of samples: its culling steps in order, each with the share that it removed of what reached it."""
    details: dict[str, dict[str, float]] = field(default_factory=dict)

    def cull(self, side: str, step: str, values: ndarray, keep: Bool[ndarray, "n"]) -> ndarray:
        if not keep.any():
            raise ReconError(f"culling '{step}' leaves nothing of the {side} to score. Check its frame and units")
        self.culled.setdefault(side, {})[step] = float(1 - keep.mean())
        return values[keep]

    def add_rays(self, sight: Sight) -> None:
        self.scores["mask_hit"], self.samples["rays"] = sight.share, sight.rays
        if sight.angles:
            self.add_angles(sight.angles)

    def add_misses(self, ours: Sight, theirs: Sight) -> None:
        self.culled |= {"mesh": {"missed": 1 - ours.share}, "truth": {"missed": 1 - theirs.share}}

    def add_distances(self, accuracy: Distances, completeness: Distances, threshold: float | None = None) -> None:
        """From the mesh to the truth, and back."""
        self.samples |= {"mesh": len(accuracy), "truth": len(completeness)}
        there, back = float(accuracy.mean()), float(completeness.mean())
        self.scores |= {"chamfer": (there + back) / 2, "accuracy": there, "completeness": back}
        if threshold:
            self.thresholds["f_score"] = threshold
            self.scores |= f_scores(accuracy, completeness, threshold)

    def add_angles(self, angles: Mapping[int, Float[ndarray, "pixels"]]) -> None:
        """Each view's errors in degrees, NaN where either normal is missing."""
        pooled = np.concatenate(list(angles.values()))
        pooled = self.cull("normals", "missing", pooled, np.isfinite(pooled))
        self.samples["normals"] = len(pooled)
        self.scores |= {"normal_error": float(pooled.mean()), "normal_error_median": float(np.median(pooled))}
        self.details["normal_error_by_view"] = {
            str(index): float(np.nanmean(each)) for index, each in angles.items() if np.isfinite(each).any()
        }


def f_scores(accuracy: Distances, completeness: Distances, threshold: float) -> dict[str, float]:
    precision, recall = (float((each < threshold).mean()) for each in (accuracy, completeness))
    f_score = 2 * precision * recall / max(precision + recall, 1e-12)
    return {"f_score": f_score, "precision": precision, "recall": recall}


def default(sheet: Sheet, mesh: Surface, truth: Truth) -> None:
    sheet.add_rays(sight := Sight.of(mesh, truth.capture.views, SAMPLES, with_angles=True))
    if truth.mesh:
        sheet.add_misses(sight, true_sight := Sight.of(truth.mesh, truth.capture.views, SAMPLES))
        sheet.add_distances(truth.mesh.distances(sight.points), mesh.distances(true_sight.points), F_THRESHOLD)
    if truth.scan is not None:
        sheet.scores["scan_error"], sheet.samples["scan"] = scan_error(mesh, truth.scan), len(truth.scan)


def luces_mv(sheet: Sheet, mesh: Surface, truth: Truth) -> None:
    true_mesh, views, distances = _true_mesh(truth), truth.capture.views, []
    sheet.add_rays(Sight.of(mesh, views, SAMPLES))
    for side, source, target in (("mesh", mesh, true_mesh), ("truth", true_mesh, mesh)):
        points = source.sample(SAMPLES)
        points = sheet.cull(side, "unseen", points, visible(source, views, points))
        distances.append(target.distances(points) * truth.millimetres)
    sheet.add_distances(distances[0], distances[1])
    there, back = (float(np.median(each)) for each in distances)
    sheet.scores |= {"chamfer_median": (there + back) / 2, "accuracy_median": there, "completeness_median": back}


def evalmvx(sheet: Sheet, mesh: Surface, truth: Truth) -> None:
    normal_maps(sheet, mesh, truth)
    if truth.mesh:
        ours, theirs = (Sight.of(each, truth.capture.views, SAMPLES) for each in (mesh, truth.mesh))
        sheet.add_misses(ours, theirs)
        there, back = truth.mesh.distances(ours.points), mesh.distances(theirs.points)
        sheet.add_distances(there * truth.millimetres, back * truth.millimetres)
    curvatures = np.concatenate([_mean_curvature(view) for view in views_with_normals(truth)])
    curvatures = sheet.cull("curvatures", "outline", curvatures, np.isfinite(curvatures))
    sheet.scores["shape_complexity"], sheet.samples["curvatures"] = float(np.abs(curvatures).mean()), len(curvatures)


def supernormal(sheet: Sheet, mesh: Surface, truth: Truth) -> None:
    true_mesh, scale = _true_mesh(truth), _millimetres(truth)
    sheet.add_rays(ours := Sight.of(mesh, views_with_normals(truth), with_angles=True))
    sheet.add_misses(ours, theirs := Sight.of(true_mesh, truth.capture.views))
    there = KDTree(theirs.points, balanced_tree=False).query(ours.points, workers=-1)[0]
    back = KDTree(ours.points, balanced_tree=False).query(theirs.points, workers=-1)[0]
    sheet.add_distances(there * scale, back * scale, SUPERNORMAL_F_MM)


def rnb_neus(sheet: Sheet, mesh: Surface, truth: Truth) -> None:
    true_mesh, scale, views = _true_mesh(truth), _millimetres(truth), truth.capture.views
    sheet.thresholds |= {"mask_dilation_pixels": RNB_DILATION_PIXELS, "cap": RNB_CAP_MM}
    sheet.add_rays(Sight.of(mesh, views, SAMPLES))
    ours, theirs = mesh.sample(SAMPLES), true_mesh.sample(SAMPLES)
    ours = sheet.cull("mesh", "outside_masks", ours, outside_masks(views, ours, RNB_DILATION_PIXELS) == 0)
    theirs = sheet.cull("truth", "unseen", theirs, visible(true_mesh, views, theirs))
    # The cut removes DiLiGenT-MV's turntable at z = 0. In any other frame it would halve the object.
    heights = true_mesh.vertices[:, 2] * scale
    if heights.min() > -2 * RNB_FLOOR_MM and heights.max() > 4 * RNB_FLOOR_MM:
        sheet.thresholds["floor"] = RNB_FLOOR_MM
    distances = []
    for side, points, target in (("mesh", ours, true_mesh), ("truth", theirs, mesh)):
        if "floor" in sheet.thresholds:
            points = sheet.cull(side, "below_floor", points, points[:, 2] * scale >= RNB_FLOOR_MM)
        found = target.distances(points) * scale
        distances.append(sheet.cull(side, "beyond_cap", found, found < RNB_CAP_MM))
    there, back = distances
    sheet.add_distances(there, back, float(RNB_F_MM[0]))
    sheet.details["f_score_by_threshold"] = {f"{each:.1f}": f_scores(there, back, each)["f_score"] for each in RNB_F_MM}


def normal_maps(sheet: Sheet, mesh: Surface, truth: Truth) -> None:
    sheet.add_rays(Sight.of(mesh, views_with_normals(truth), with_angles=True))


PROTOCOLS: dict[str, Callable[[Sheet, Surface, Truth], None]] = {
    "default": default,
    "luces-mv": luces_mv,
    "evalmvx": evalmvx,
    "supernormal": supernormal,
    "rnb-neus": rnb_neus,
    "normal-maps": normal_maps,
}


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


def _mean_curvature(view: View) -> Float[ndarray, "pixels"]:
    """Half of the true normals' divergence in the image, per pixel: 1 / r on a sphere of r pixels."""
    image = np.full((*view.mask.shape, 2), np.nan, np.float32)
    image[view.mask] = view.cues["normal"]() @ view.camera.rotation[:2].T
    return (np.gradient(image[..., 0], axis=1) + np.gradient(image[..., 1], axis=0))[view.mask] / 2


def _true_mesh(truth: Truth) -> Surface:
    if not truth.mesh:
        raise ReconError(f"this protocol needs a true mesh. Add {truth.folder / 'mesh_gt.ply'}, or use 'default'")
    return truth.mesh


def views_with_normals(truth: Truth) -> Sequence[View]:
    if "normal" not in (capture := truth.with_normals().capture).cues:
        raise ReconError(f"this protocol needs true normals. Add normal_gt/ or mesh_gt.ply to {truth.folder}")
    return capture.views


def _millimetres(truth: Truth) -> float:
    if truth.unit is None and (size := 2 * _true_mesh(truth).radius) < LEAST_SIZE_MM:
        raise ReconError(
            f"this protocol's thresholds are in millimetres, and the true mesh is only {size:.3g} units across. "
            f"Declare the unit in {truth.folder / 'capture.yaml'}, as in cameras: {{unit: m}}"
        )
    return truth.millimetres
