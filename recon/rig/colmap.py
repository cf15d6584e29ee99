"""Poses of a textured scene, by COLMAP's structure from motion."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cv2
import numpy as np

from recon.data.capture import View
from recon.data.images import write_image
from recon.errors import ReconError
from recon.rig.cameras import Posed, RigCamera, Solution, Station
from recon.rig.display import Tile, grey, photograph, progress, to_bytes

log = logging.getLogger(__name__)

FEWEST_POINTS, MOST_VIEWS, LOOSEST_FOCAL = 30, 500, 0.005


def colmap_poses(views: Sequence[View], stations: Sequence[Station]) -> Solution:
    """Without `stations`, the views of one size share a camera, which is calibrated on the way."""
    try:
        import pycolmap
    except ImportError as error:
        raise ReconError("COLMAP is missing. Install pycolmap (on Python 3.14), or try --method turntable") from error
    if len(views) > MOST_VIEWS:
        raise ReconError(f"there are {len(views)} views, and the limit is {MOST_VIEWS}. Run COLMAP itself")
    pycolmap.logging.minloglevel = 3

    def written(number: int) -> Tile:
        write_image(Path(folder, f"{number}.bmp"), to_bytes(light := grey(photograph(views[number]))))
        return Tile(light)

    with TemporaryDirectory() as folder:
        tiles = progress("Reading the images", written, range(len(views)))
        lenses = [_parameters(each.camera) for each in stations] or [""] * len(views)
        models = _reconstruct(pycolmap, folder, [*zip(lenses, (tile.size for tile in tiles), strict=True)])
    if not models:
        return Solution({}, {}, False)
    model, found, figures = max(models, key=lambda each: each.num_reg_images()), {}, dict[str, float]()
    if not stations:
        model, figures["focal_uncertainty"] = _calibrated(pycolmap, model)
    for image in (model.image(number) for number in model.reg_image_ids()):
        number, own = int(Path(image.name).stem), model.camera(image.camera_id)
        if len(features := image.get_observation_points2D()) < FEWEST_POINTS:
            continue
        matrix, size = own.calibration_matrix() - np.outer([0.5, 0.5, 0], [0, 0, 1]), (own.width, own.height)
        camera = stations[number].camera if stations else RigCamera(matrix, np.r_[own.params[3:], 0, 0, 0], size)
        pose, pixels = np.r_[image.cam_from_world().matrix(), [[0, 0, 0, 1]]], np.array([each.xy for each in features])
        points = np.array([model.point3D(each.point3D_id).xyz for each in features]) @ pose[:3, :3].T + pose[:3, 3]
        found[number] = Posed(camera, pose, pixels - 0.5, own.img_from_cam(points) - pixels, tiles[number])
    return Solution(found, figures, False, np.array([point.xyz for point in model.points3D.values()]))


def _parameters(camera: RigCamera) -> str:
    """Those of FULL_OPENCV, whose first pixel centre lies at a half."""
    (fx, _, cx), (_, fy, cy), _ = camera.intrinsics.round(2)
    return ",".join(map(str, [fx, fy, cx + 0.5, cy + 0.5, *camera.distortion, 0, 0, 0][:12]))


def _reconstruct(pycolmap: Any, folder: str, lenses: Sequence[tuple[str, tuple[int, int]]]) -> list[Any]:
    """`lenses` are each image's parameters and size. Empty ones are found."""
    database, threads, is_given = Path(folder, "features.db"), cv2.getNumThreads(), bool(lenses[0][0])
    model, finding = "FULL_OPENCV" if is_given else "RADIAL", pycolmap.FeatureExtractionOptions(num_threads=threads)
    log.info("Finding features")
    for lens in dict.fromkeys(lenses):
        reading = pycolmap.ImageReaderOptions(camera_model=model, camera_params=lens[0])
        names = [f"{number}.bmp" for number, each in enumerate(lenses) if each == lens]
        pycolmap.extract_features(database, folder, names, pycolmap.CameraMode.SINGLE, reading, finding)
    log.info("Matching %d pairs of views", len(lenses) * (len(lenses) - 1) // 2)
    # What stays in place while a turntable turns says nothing about the object.
    verifying = pycolmap.TwoViewGeometryOptions(filter_stationary_matches=True, ransac={"random_seed": 0})
    matching = pycolmap.FeatureMatchingOptions(num_threads=threads)
    pycolmap.match_exhaustive(database, matching, verification_options=verifying)
    log.info("Placing the cameras")
    mapping = pycolmap.IncrementalPipelineOptions(num_threads=threads, random_seed=0, min_model_size=3)
    if is_given:
        mapping.ba_refine_focal_length = mapping.ba_refine_extra_params = False
        # COLMAP takes a distortion term over 1, or a very long lens, for a failed fit, and drops that camera's views.
        mapping.max_extra_param = mapping.max_focal_length_ratio = np.inf
    return [*pycolmap.incremental_mapping(database, folder, folder, mapping).values()]


def _calibrated(pycolmap: Any, rough: Any) -> tuple[Any, float]:
    """With the principal point refined if the scene fixes it, and the relative deviation of the intrinsics."""
    config, deviation = pycolmap.BundleAdjustmentConfig(), 1.0
    for number in rough.reg_image_ids():
        config.add_image(number)
    config.fix_gauge(pycolmap.BundleAdjustmentGauge.TWO_CAMS_FROM_WORLD)
    for is_refined in (True, False):
        model, options = pycolmap.Reconstruction(rough), pycolmap.BundleAdjustmentOptions(print_summary=False)
        options.refine_principal_point, options.ceres.loss_function_type = is_refined, pycolmap.LossFunctionType.CAUCHY
        adjuster = pycolmap.create_default_ceres_bundle_adjuster(options, config, model)
        adjuster.solve()
        if covariance := pycolmap.estimate_ba_covariance(pycolmap.BACovarianceOptions(), model, adjuster):
            lenses = [model.image(number).camera.params for number in model.reg_image_ids()]
            deviation = max(covariance.get_other_params_cov(each).max() ** 0.5 / each[0] for each in lenses)
            if (deviation := deviation * rough.compute_mean_reprojection_error()) < LOOSEST_FOCAL:
                return model, deviation
    raise ReconError(f"the scene fixes the focal length only to {deviation:.1%}. Give --camera FILE")
