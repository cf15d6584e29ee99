"""Poses from a board under the object, and a board to print."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from recon.errors import ReconError
from recon.files import atomic
from recon.rig.boards import Sighting
from recon.rig.cameras import LOOSEST_DEGREES, Posed, Solution, Station, centre, rigid, rms
from recon.rig.solver import pose_plane

# An A4 page in millimetres, the part of it that Letter paper can print too, and the dots to a millimetre.
PAGE, PRINTABLE, DOTS = np.array([297, 210]), np.array([260, 186]), 20
LOOSEST_FOCAL = 0.005
FOCAL_ALONE = cv2.CALIB_USE_INTRINSIC_GUESS | cv2.CALIB_FIX_PRINCIPAL_POINT | cv2.CALIB_FIX_ASPECT_RATIO
FOCAL_ALONE |= cv2.CALIB_FIX_K1 | cv2.CALIB_FIX_K2 | cv2.CALIB_FIX_K3 | cv2.CALIB_ZERO_TANGENT_DIST
# How many times as large the errors of a plane's other tilt must be.
DECISIVE = 2


def board_poses(sightings: Sequence[Sighting], stations: Sequence[Station], square: float) -> Solution:
    """The world's origin is the board's top left corner as it is printed, with x right, y up and z out of it."""
    found, deviations = {}, [0.0]
    for moment in range(stations[-1].moment + 1):
        numbers = [number for number, station in enumerate(stations) if station.moment == moment]
        seen = [(stations[n].camera, sightings[n].cells * [square, -square], sightings[n].pixels) for n in numbers]
        fits = pose_plane([(camera, points, camera.rays(pixels)) for camera, points, pixels in seen])
        if not (fits and np.quantile(abs((fit := fits[0]).residuals), 0.9) < 1.5 * seen[0][0].most_error):
            continue
        pose, deviation = rigid(fit.values[:3], fit.values[3:]), np.degrees(fit.covariance[:3, :3].trace() ** 0.5)
        twins = [each for each in fits if rigid(each.values[:3], each.values[3:])[:, 2] @ pose[:, 2] < 0.9999]
        if deviation < LOOSEST_DEGREES and all(each.noise > DECISIVE * fit.noise for each in twins):
            deviations.append(deviation)
            errors = np.split(fit.residuals, np.cumsum([len(points) for _, points, _ in seen]))
            for number, (camera, _, pixels), own in zip(numbers, seen, errors, strict=False):
                found[number] = Posed(camera, camera.mount @ pose, pixels, own, sightings[number].tile)
    eyes = np.array([centre(np.linalg.inv(each.camera.mount) @ each.pose) for each in found.values()])
    if len(deviations) > 2 and np.ptp(eyes, axis=0).max() < 0.02 * np.linalg.norm(eyes[0]):
        raise ReconError("the board is in one place in all views. Let it turn with the object, or use another --method")
    if found:
        _check_focal([(sightings[n].cells, found[n]) for n in [*found][:: -(-len(found) // 12)]])
    return Solution(found, {"angle_uncertainty": max(deviations)}, is_metric=True)


def _check_focal(views: Sequence[tuple[np.ndarray, Posed]]) -> None:
    """A wrong focal length moves every camera by its share, and hardly raises the errors."""
    views, focal = [(cells, each) for cells, each in views if len(cells)], views[0][1].camera.focal
    points = [np.c_[cells, np.zeros(len(cells))].astype(np.float32) for cells, _ in views]
    pixels = [(each.camera.rays(each.pixels)[:, :2] * focal).astype(np.float32) for _, each in views]
    error, matrix, *_ = cv2.calibrateCamera(points, pixels, (1, 1), np.diag([focal, focal, 1]), None, flags=FOCAL_ALONE)
    is_better = 1.5 * error < rms(*(each.errors for _, each in views))
    if is_better and abs(change := matrix[0, 0] / focal - 1) > LOOSEST_FOCAL:
        raise ReconError(f"the board shows a focal length {change:+.1%} from the camera's. Calibrate it at this focus")


def print_board(path: Path, square: float) -> str:
    """As large a ChArUco board as fits the page, as PDF or PNG. Returns its label."""
    if path.exists() or path.suffix.lower() not in (".pdf", ".png"):
        raise ReconError(f"--print-board must name a .pdf or .png file that does not exist yet, not {path}")
    across, down = cells = (PRINTABLE // square).astype(int)
    cell = round(square * DOTS)
    if cells.min() < 4 or cells.prod() > 2000:
        raise ReconError(f"{across} x {down} squares of {square:g} mm fit a page. Choose a --square of 8 to 40")
    board = cv2.aruco.CharucoBoard(cells, 1, 0.7, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_1000))
    left, top = ((PAGE * cell / square - cells * cell) / 2).round().astype(int).tolist()
    page = np.pad(board.generateImage(cells * cell), [(top, top), (left, left)], constant_values=255)
    label = f"ChArUco {across} x {down}, DICT_4X4_1000, --square {square:g}: {across * square:g} mm wide at 100%"
    cv2.putText(page, label, (left, top - 4 * DOTS), cv2.FONT_HERSHEY_SIMPLEX, 2, 0, 4)
    with atomic(path) as file:
        Image.fromarray(page > 127).save(file, path.suffix[1:], dpi=(25.4 * cell / square,) * 2)
    return label
