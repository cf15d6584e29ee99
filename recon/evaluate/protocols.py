"""The protocols of docs/evaluation.md. The papers' ones give millimetres if the capture declares its unit."""

from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float
from numpy import ndarray
from scipy.spatial import KDTree

from recon.data.capture import Capture, View
from recon.errors import ReconError
from recon.evaluate.scan import scan_error
from recon.evaluate.sheet import Sheet, f_scores
from recon.evaluate.surface import Surface
from recon.evaluate.truth import Truth
from recon.evaluate.visibility import Sight, degrees_between, outside_masks, visible

SAMPLES = 200_000
F_THRESHOLD, SUPERNORMAL_F_MM = 0.25, 0.5
RNB_DILATION_PIXELS, RNB_FLOOR_MM, RNB_CAP_MM, RNB_F_MM = 5, 5.0, 2.0, np.linspace(0.5, 1.5, 11)
# Undeclared units are not millimetres if the object would be smaller than this.
LEAST_SIZE_MM = 10


def through_masks(mesh: Surface, truth: Truth, views: Sequence[View]) -> Sheet:
    sheet, sight = Sheet(), Sight.of(mesh, views, SAMPLES)
    sheet.add_rays(sight)
    if truth.mesh:
        ours, theirs = _hits(sheet, sight, Sight.of(truth.mesh, views, SAMPLES))
        sheet.add_distances(truth.mesh.closest(ours)[0], mesh.closest(theirs)[0], F_THRESHOLD)
    sheet.add_angles(sight.angles)
    return sheet


def default(mesh: Surface, truth: Truth) -> Sheet:
    sheet = through_masks(mesh, truth, truth.capture.views)
    if truth.scan is not None:
        sheet.scores["scan_error"], sheet.samples["scan"] = scan_error(mesh, truth.scan), len(truth.scan)
    return sheet


def luces_mv(mesh: Surface, truth: Truth) -> Sheet:
    sheet, true_mesh, views = Sheet(), _true_mesh(truth), truth.capture.views
    sheet.add_rays(Sight.of(mesh, views, SAMPLES))
    distances = []
    for side, source, target in (("mesh", mesh, true_mesh), ("truth", true_mesh, mesh)):
        points = source.sample(SAMPLES)
        points = sheet.cull(side, "unseen", points, visible(source, views, points))
        distances.append(target.closest(points)[0] * truth.millimetres)
    sheet.add_distances(distances[0], distances[1])
    there, back = (float(np.median(each)) for each in distances)
    sheet.scores |= {"chamfer_median": (there + back) / 2, "accuracy_median": there, "completeness_median": back}
    return sheet


def evalmvx(mesh: Surface, truth: Truth) -> Sheet:
    sheet, views = normal_maps(mesh, truth), truth.capture.views
    if truth.mesh:
        ours, theirs = _hits(sheet, Sight.of(mesh, views, SAMPLES), Sight.of(truth.mesh, views, SAMPLES))
        scale = truth.millimetres
        sheet.add_distances(truth.mesh.closest(ours)[0] * scale, mesh.closest(theirs)[0] * scale)
    curvatures = np.concatenate([_mean_curvature(view) for view in _with_normals(truth)])
    curvatures = sheet.cull("curvatures", "outline", curvatures, np.isfinite(curvatures))
    sheet.scores["shape_complexity"], sheet.samples["curvatures"] = float(np.abs(curvatures).mean()), len(curvatures)
    return sheet


def supernormal(mesh: Surface, truth: Truth) -> Sheet:
    true_mesh, scale = _true_mesh(truth), _millimetres(truth)
    sheet, sight = Sheet(), Sight.of(mesh, _with_normals(truth))
    sheet.add_rays(sight)
    ours, theirs = _hits(sheet, sight, Sight.of(true_mesh, truth.capture.views))
    there, back = (
        KDTree(target, balanced_tree=False).query(source, workers=-1)[0] * scale
        for source, target in ((ours, theirs), (theirs, ours))
    )
    sheet.add_distances(there, back, SUPERNORMAL_F_MM)
    sheet.add_angles(sight.angles)
    return sheet


def rnb_neus(mesh: Surface, truth: Truth) -> Sheet:
    true_mesh, scale, views = _true_mesh(truth), _millimetres(truth), truth.capture.views
    sheet = Sheet(thresholds={"mask_dilation_pixels": RNB_DILATION_PIXELS, "cap": RNB_CAP_MM})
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
        found = target.closest(points)[0] * scale
        distances.append(sheet.cull(side, "beyond_cap", found, found < RNB_CAP_MM))
    there, back = distances
    sheet.add_distances(there, back, float(RNB_F_MM[0]))
    sheet.details["f_score_by_threshold"] = {f"{each:.1f}": f_scores(there, back, each)["f_score"] for each in RNB_F_MM}
    return sheet


def normal_maps(estimate: Surface | Capture, truth: Truth) -> Sheet:
    """Of a mesh as rendered, or of a capture's own normals."""
    sheet, views = Sheet(), _with_normals(truth)
    if isinstance(estimate, Surface):
        sheet.add_rays(sight := Sight.of(estimate, views))
        sheet.add_angles(sight.angles)
    else:
        pairs = zip(estimate.views, views, strict=True)
        sheet.add_angles({a.index: degrees_between(a.cues["normal"](), b.cues["normal"]()) for a, b in pairs})
    return sheet


PROTOCOLS: dict[str, Callable[[Surface, Truth], Sheet]] = {
    "default": default,
    "luces-mv": luces_mv,
    "evalmvx": evalmvx,
    "supernormal": supernormal,
    "rnb-neus": rnb_neus,
    "normal-maps": normal_maps,
}


def _hits(sheet: Sheet, ours: Sight, theirs: Sight) -> tuple[Float[ndarray, "n 3"], Float[ndarray, "m 3"]]:
    sheet.culled |= {"mesh": {"missed": 1 - ours.share}, "truth": {"missed": 1 - theirs.share}}
    return ours.points, theirs.points


def _mean_curvature(view: View) -> Float[ndarray, "pixels"]:
    """Half of the true normals' divergence in the image, per pixel: 1 / r on a sphere of r pixels."""
    image = np.full((*view.mask.shape, 2), np.nan, np.float32)
    image[view.mask] = view.cues["normal"]() @ view.camera.rotation[:2].T
    return (np.gradient(image[..., 0], axis=1) + np.gradient(image[..., 1], axis=0))[view.mask] / 2


def _true_mesh(truth: Truth) -> Surface:
    if not truth.mesh:
        raise ReconError(f"this protocol needs a true mesh. Add {truth.folder / 'mesh_gt.ply'}, or use 'default'")
    return truth.mesh


def _with_normals(truth: Truth) -> Sequence[View]:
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
