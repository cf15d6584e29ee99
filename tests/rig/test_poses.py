"""`recon poses`, against the simulated rig's truth."""

import json

import cv2
import numpy as np
import pytest
from PIL import Image

import recon
from recon.cli import main
from recon.data.readers import read_capture
from recon.rig.board_poses import board_poses
from recon.rig.boards import Sighting
from recon.rig.cameras import RigCamera, Station
from tests import scenes
from tests.rig import studio

LENS = studio.Lens(400, 300, 900)
MIDDLE = (0, 0, 30)


@pytest.mark.parametrize(("kind", "mounts"), [("legacy", [np.eye(4), studio.RIGHT]), ("grid", [np.eye(4)])])
def test_a_board_that_the_object_half_hides(tmp_path, kind, mounts):
    lens, drawing = studio.Lens(480, 360, 800), studio.pattern(kind, 8, 6, "DICT_4X4_250", first=37)
    true = [mount @ each for mount in mounts for each in studio.orbit([10, 130, 250], 40, aim=(0, 0, 12))]
    printed = [each @ studio.pose((180, 0, 0), (-72, 54, 0)) for each in true]
    balls = studio.LUMP * [1.2, -1.2, -1.2, 1.2] + [72, 54, 0, 0]
    studio.write_boards(tmp_path / "in", lens, drawing, 18, printed, np.random.default_rng(0), balls, "IMG_{}.png")
    figures = recon.poses(tmp_path / "in", tmp_path / "out", square=18, camera=lens.write(tmp_path / "c.json", mounts))
    found, true = studio.read_poses(tmp_path / "out"), [each @ studio.pose(shift=(-72, 54, 0)) for each in true]
    degrees, at_object, at_camera = studio.pose_errors(found.values(), true, MIDDLE, align=False)
    assert degrees.max() < 0.1 and at_camera.max() < 0.3 and figures["units"] == "mm"
    # Half a pixel would be 0.3 mm.
    assert at_object.max() < 0.2

    # The written images are undistorted: each pixel shows the board where the written camera says.
    view = read_capture(tmp_path / "out").views[0]
    ways = view.camera.directions(*(each[::7] for each in np.nonzero(view.mask)[::-1]))
    points = (view.camera.centre - view.camera.centre[2] / ways[:, 2:] * ways) * [1, -1, 1]
    seen = view.cues["image"]()[::7, 0]
    scores = [
        np.corrcoef(studio.printed(drawing, 18, (points + np.array(step))[None].astype("f4"))[0], seen)[0, 1]
        for step in [(0, 0, 0), *(np.r_[np.eye(3)[:2], -np.eye(3)[:2]] * 0.3)]
    ]
    assert np.argmax(scores) == 0
    with pytest.raises(recon.ReconError, match="--square"):
        recon.poses(tmp_path / "in", tmp_path / "other", method="board", camera=tmp_path / "c.json")


def posed_corners(angles, distance=350, focal_error=0.0):
    """From a board's projected corners, which span the same pixels at any distance."""
    cells, random = np.argwhere(np.ones((9, 9))) - 4.0, np.random.default_rng(0)
    points, matrix = np.c_[cells * [15, -15], np.zeros(81)], np.diag([2.5 * distance, 2.5 * distance, 1])
    seen = [
        cv2.projectPoints(points, each[:3, :3], each[:3, 3], matrix, None)[0][:, 0] + random.normal(0, 0.05, (81, 2))
        for each in studio.orbit(angles, 45, distance, aim=(0, 0, 0))
    ]
    camera = RigCamera(matrix * [1 + focal_error, 1 + focal_error, 1], np.zeros(5), (480, 360))
    return board_poses([Sighting(cells, each, None) for each in seen], [Station(i, camera) for i in range(3)], 15)


def test_a_board_that_could_be_tilted_either_way_gives_no_pose():
    assert len(posed_corners([0, 100, 200]).views) == 3
    assert not posed_corners([0, 100, 200], distance=1e5).views


def test_a_board_shows_a_refocused_lens_and_a_table_that_turned_without_it():
    with pytest.raises(recon.ReconError, match=r"focal length -2\.\d%"):
        posed_corners([0, 100, 200], focal_error=0.025)
    with pytest.raises(recon.ReconError, match="one place"):
        posed_corners([30, 30, 30])


def test_the_printed_board_has_its_size(tmp_path):
    recon.poses(print_board=tmp_path / "board.png", square=24.5)
    with Image.open(tmp_path / "board.png") as page:
        millimetres, grey = 25.4 / page.info["dpi"][0], np.array(page.convert("L").reduce(4))
    board = cv2.aruco.CharucoBoard((10, 7), 1, 0.7, cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50))
    corners = cv2.aruco.CharucoDetector(board).detectBoard(grey)[0].reshape(6, 9, 2) * 4 * millimetres
    assert corners[-1, -1] - corners[0, 0] == pytest.approx([8 * 24.5, 5 * 24.5], abs=0.1)
    assert page.width * millimetres == pytest.approx(297, abs=0.1)


def write_turn(folder, poses, balls=studio.LUMP, mounts=None):
    studio.write_masks(folder, LENS, poses, balls)
    LENS.write(folder / "camera.json", mounts)
    return folder


def test_a_turntable_that_misses_its_angles(tmp_path):
    true = studio.orbit(np.arange(18) * -20 + np.random.default_rng(0).normal(0, 0.5, 18), roll=92)
    data = write_turn(tmp_path / "in", true)
    (data / "mask/005.png").unlink()
    del true[5]
    reach = np.hypot(*(studio.LUMP[:, None, :2] - studio.LUMP[:, :2]).T) + studio.LUMP[:, 3] + studio.LUMP[:, 3:]
    figures = recon.poses(data, tmp_path / "out", width=reach.max())
    found = studio.read_poses(tmp_path / "out").values()
    degrees, at_object, _ = studio.pose_errors(found, true, MIDDLE, rescale=True)
    assert degrees.mean() < 0.1 and at_object.max() < 0.3 and 0.2 < figures["angle_error"] < 0.6
    eyes, true_eyes = (np.linalg.inv([*each])[:, :3, 3] for each in (found, true))
    assert np.hypot(*eyes.T[:2]) == pytest.approx(np.hypot(*true_eyes.T[:2]), rel=0.005) and (eyes[:, 2] > 0).all()


def test_a_stereo_rig_gives_a_turntable_its_scale(tmp_path):
    mounts = [np.eye(4), studio.RIGHT]
    true = [mount @ each for each in studio.orbit(np.arange(8) * 45) for mount in mounts]
    data, lights = write_turn(tmp_path / "in", true, mounts=mounts), studio.leds(3, np.random.default_rng(0))
    (data / "lights.json").write_text(json.dumps({"frame": "camera", "lights": lights}))
    for mask in (data / "mask").iterdir():
        (data / "olat" / mask.stem).mkdir(parents=True)
        for light in range(3):
            cv2.imwrite(str(data / f"olat/{mask.stem}/{light}.png"), cv2.imread(str(mask), 0) // 2)
    with pytest.raises(recon.ReconError, match="--lights-frame"):
        recon.poses(data, tmp_path / "out")
    assert recon.poses(data, tmp_path / "out", method="turntable", lights_frame="first")["units"] == "mm"
    degrees, at_object, _ = studio.pose_errors(studio.read_poses(tmp_path / "out").values(), true, MIDDLE)
    assert degrees.max() < 0.1 and at_object.max() < 0.5
    left, right = (view.lights().position for view in read_capture(tmp_path / "out").views[2:4])
    assert right == pytest.approx(left, abs=1e-4)


def test_a_wrong_mask_is_left_out_and_no_length_gives_arbitrary_units(tmp_path):
    data = write_turn(tmp_path / "in", studio.orbit(np.arange(14) * 20))
    scenes.edit_image(data / "mask/003.png", lambda mask: cv2.dilate(mask, np.ones((9, 9), np.uint8)))
    recon.poses(data, tmp_path / "out", step=20)
    assert json.loads((tmp_path / "out/poses.json").read_text())["units"] == "arbitrary"
    assert [*studio.read_poses(tmp_path / "out")] == [0, 1, 2, *range(4, 14)]
    with pytest.raises(recon.ReconError, match="fit no turntable with these angles"):
        recon.poses(data, tmp_path / "other")


def test_a_symmetric_object_is_refused(tmp_path, capsys):
    data = write_turn(tmp_path / "in", studio.orbit(np.arange(8) * 45), np.array([[0, 0, 26, 26], [0, 0, 55, 15]]))
    assert main(["poses", str(data), "--out", str(tmp_path / "out")]) == 2
    assert "symmetric" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_colmap_with_two_marked_points(tmp_path):
    # By default, COLMAP discards a camera with a distortion term over 1.
    random, lens = np.random.default_rng(0), studio.Lens(256, 192, 400, (-0.18, 1.2, 0.001, -0.0007))
    drawing = cv2.resize(random.uniform(0, 255, (90, 90)), (900, 900), interpolation=cv2.INTER_CUBIC).clip(0, 255)
    flip = studio.pose((180, 0, 0), (-110, 110, 0))
    true = [each @ flip for each in studio.orbit(np.arange(5) * 12, [55, 60, 50, 58, 52], 300, aim=(0, 0, 0))]
    studio.write_boards(tmp_path / "in", lens, drawing, 20, true, random, [[110, 110, -20, 25]])
    marks = []
    for point in ([60.0, 70, 0], [160.0, 150, 0]):
        pixels = [
            cv2.projectPoints(np.array([point]), each[:3, :3], each[:3, 3], lens.matrix, lens.bend)[0] for each in true
        ]
        marks.append("+".join("{}:{:.1f},{:.1f}".format(i, *pixels[i].ravel()) for i in (0, 4)))
    camera = lens.write(tmp_path / "camera.json")
    recon.poses(tmp_path / "in", tmp_path / "out", camera=camera, length=np.hypot(100, 80), between=marks)
    degrees, at_object, _ = studio.pose_errors(studio.read_poses(tmp_path / "out").values(), true, (110, 110, 0))
    assert degrees.max() < 0.3 and at_object.max() < 2
    capture = read_capture(tmp_path / "out")
    depths = [capture.views[0].camera.depth(point) for point in capture.points()]
    assert np.median(depths) == pytest.approx(300, rel=0.1)
    assert json.loads((tmp_path / "out/poses.json").read_text())["method"] == "colmap"
