import json
import shutil

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import recon
from recon import ReconError
from recon.cli import main
from recon.evaluate import protocols
from tests import scenes

RADIUS, DISTANCE, FOCAL = 40, 300, 168


def sphere(radius=RADIUS, at=(0, 0, 0)):
    return trimesh.creation.icosphere(4, radius).apply_translation(at)


def write_ball(folder, height=0, unit=1, count=4):
    scenes.write(folder, scenes.ball, count, scale=50 * unit, shift=(0, 0, height * unit), elevations=(0,))
    sphere(at=(0, 0, height)).apply_scale(unit).export(folder / "mesh_gt.ply")
    return folder


@pytest.fixture(autouse=True)
def few_samples(monkeypatch):
    monkeypatch.setattr(protocols, "SAMPLES", 8000)


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    folder = write_ball(tmp_path_factory.mktemp("ball"))
    shutil.copytree(folder / "normal", folder / "normal_gt")
    return folder


@pytest.fixture
def copy(ball, tmp_path):
    return shutil.copytree(ball, tmp_path / "ball")


@pytest.fixture
def scores(tmp_path):
    def run(mesh, *arguments, **options):
        mesh.export(tmp_path / "mesh.ply")
        return json.loads(json.dumps(recon.eval(tmp_path / "mesh.ply", *arguments, **options), allow_nan=False))

    return run


@pytest.mark.parametrize("protocol", ["default", "luces-mv", "evalmvx", "rnb-neus"])
def test_concentric_spheres_are_their_gap_apart(ball, scores, protocol):
    result = scores(sphere(RADIUS + 0.75), ball, protocol)
    assert [result[name] for name in ("chamfer", "accuracy", "completeness")] == pytest.approx([0.75] * 3, rel=0.01)
    assert result["protocol"] == protocol and min(result["samples"].values()) > 4000
    if protocol == "rnb-neus":
        curve = result["details"]["f_score_by_threshold"]
        assert (curve["0.7"], curve["0.8"]) == (0, 1) and "floor" not in result["thresholds"]


def test_luces_mv_scores_what_the_cameras_see(tmp_path, scores):
    ball = write_ball(tmp_path / "ball", count=2)
    result = scores(sphere(at=(0, 0, 1)) + sphere(RADIUS / 2), ball, "luces-mv")
    # Each camera sees a cap of (1 - r / d) / 2 of the sphere, and the inner one has a fifth of the area.
    seen = 1 - RADIUS / DISTANCE
    assert result["culled"]["truth"]["unseen"] == pytest.approx(1 - seen, abs=0.015)
    assert result["culled"]["mesh"]["unseen"] == pytest.approx(1 - 0.8 * seen, abs=0.015)
    points = np.random.default_rng(0).normal(size=(100_000, 3))
    x, _, z = abs(points.T) / np.linalg.norm(points, axis=1)
    gaps = z[x > RADIUS / DISTANCE]
    assert result["chamfer"] == pytest.approx(gaps.mean(), abs=0.01)
    assert result["chamfer_median"] == pytest.approx(np.median(gaps), abs=0.015)


def test_the_median_ignores_a_floater_that_only_accuracy_sees(ball, scores):
    result = scores(sphere(RADIUS + 0.2) + sphere(4, (0, 0, 50)), ball, "luces-mv")
    assert result["accuracy"] == pytest.approx(0.2 + 10 * 0.01, abs=0.04)
    assert [result["completeness"], result["accuracy_median"]] == pytest.approx([0.2, 0.2], rel=0.02)


def test_supernormal_measures_between_the_hits_of_every_pixel(ball, scores):
    result, hits = scores(sphere(RADIUS + 0.3), ball, "supernormal"), []
    for camera in scenes.cameras(4, elevations=(0,)):
        mask = scenes.trace(scenes.ball, *camera, 64)[0]
        hits.append([50 * scenes.trace(lambda p, r=r: scenes.ball(p, r), *camera, 64)[1][mask] for r in (0.8, 0.806)])
    theirs, ours = np.concatenate(hits, 1)
    nearest = np.linalg.norm(ours[::5, None] - theirs, axis=2).min(1)
    assert result["samples"]["rays"] == len(ours)
    assert result["accuracy"] == pytest.approx(nearest.mean(), rel=0.02) and nearest.mean() > 0.4
    assert result["precision"] == pytest.approx((nearest < 0.5).mean(), abs=0.03)


def test_rnb_neus_carves_cuts_and_discards(tmp_path, scores):
    ball = write_ball(tmp_path / "ball", height=RADIUS)
    parts = [sphere(at=(0, 0, RADIUS)), sphere(RADIUS / 2, (0, 0, 200)), sphere(RADIUS / 2, (0, 0, RADIUS))]
    result = scores(trimesh.util.concatenate(parts), ball, "rnb-neus")
    cap = 5 / (2 * RADIUS)
    expected = {"outside_masks": 1 / 6, "below_floor": cap / 1.25, "beyond_cap": 0.25 / (1.25 - cap)}
    assert result["culled"]["mesh"] == pytest.approx(expected, abs=0.015)
    assert result["chamfer"] < 1e-4 and result["f_score"] == 1


def test_complexity_is_a_spheres_curvature_in_pixels(ball, copy, scores):
    shutil.rmtree(copy / "normal_gt")
    from_maps, from_mesh = (scores(sphere(), folder, "evalmvx") for folder in (ball, copy))
    # What a camera sees is nearer than the centre, by less than the radius.
    assert DISTANCE - RADIUS < from_maps["shape_complexity"] * RADIUS * FOCAL < DISTANCE
    assert from_mesh["shape_complexity"] == pytest.approx(from_maps["shape_complexity"], rel=0.03)
    assert from_mesh["normal_error"] < 0.01 and 0.5 < from_maps["normal_error"] < 2


def test_a_folder_of_normal_maps(copy, capsys):
    def tilt(image):
        normals = image[..., ::-1].reshape(-1, 3) / 32767.5 - 1
        axes = np.cross(normals, [1, 2, 3])
        tilted = Rotation.from_rotvec(10 * axes / np.linalg.norm(axes, axis=1)[:, None], degrees=True).apply(normals)
        return np.round((tilted.clip(-1, 1) + 1) * 32767.5).astype(np.uint16).reshape(image.shape)[..., ::-1]

    scenes.edit_image(copy / "normal/002.png", tilt)
    assert main(["eval", str(copy / "normal"), str(copy), "--protocol", "normal-maps", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["normal_error"] == pytest.approx(2.5, abs=0.05)
    assert result["details"]["normal_error_by_view"] == pytest.approx({"0": 0, "1": 0, "2": 10, "3": 0}, abs=0.03)
    (copy / "normal/001.png").unlink()
    with pytest.raises(ReconError, match=r"001\.png is missing"):
        recon.eval(copy, copy, "normal-maps")


def test_thresholds_in_millimetres_need_the_unit(tmp_path, scores):
    ball, mesh = write_ball(tmp_path / "ball", unit=1e-3), sphere(RADIUS + 0.75).apply_scale(1e-3)
    with pytest.raises(ReconError, match="Declare the unit"):
        scores(mesh, ball, "rnb-neus")
    (ball / "capture.yaml").write_text("cameras: {unit: m}")
    for protocol, units, gap in (("rnb-neus", "mm", 0.75), ("default", "m", 0.75e-3)):
        result = scores(mesh, ball, protocol)
        assert result["units"] == units and result["chamfer"] == pytest.approx(gap, rel=0.01)


@pytest.mark.parametrize("wrong", [sphere(RADIUS / 10), sphere(RADIUS * 2.54), sphere(4e4), sphere(at=(0, 0, 20))])
def test_other_units_and_frames_are_refused(copy, scores, wrong):
    with pytest.raises(ReconError, match=r"mesh\.ply.*frame and units"):
        scores(wrong, copy)
    wrong.export(copy / "mesh_gt.ply")
    with pytest.raises(ReconError, match=r"mesh_gt\.ply.*frame and units"):
        scores(sphere(), copy)
    (copy / "mesh_gt.ply").rename(copy / "scan_points.ply")
    with pytest.raises(ReconError, match=r"scan.*frame and units"):
        scores(sphere(), copy)


def test_half_a_mesh_and_one_with_a_background_are_scored(ball, scores):
    half = sphere()
    half.update_faces(half.triangles_center[:, 2] > 0)
    assert scores(half, ball)["mask_hit"] == pytest.approx(0.5, abs=0.02)
    assert scores(sphere() + sphere(60, (0, 0, -120)), ball)["chamfer"] < 1e-4


def test_plain_output_is_one_score_a_line(ball, capsys):
    assert main(["eval", str(ball / "mesh_gt.ply"), str(ball)]) == 0
    out, err = capsys.readouterr()
    assert {name: float(value) for name, value in map(str.split, out.splitlines())}["f_score"] == 1
    assert "default, with distances in capture units" in err


def test_the_checks_can_be_skipped(ball, scores):
    assert scores(sphere(10), ball, skip_checks=True)["chamfer"] == pytest.approx(30, rel=0.01)


@pytest.mark.parametrize("channel", range(3))
def test_normals_with_a_flipped_axis_are_refused(ball, copy, scores, channel):
    for path in (copy / "normal_gt").iterdir():
        scenes.edit_image(path, lambda image: np.where(np.arange(3) == channel, 65535 - image, image))
    with pytest.raises(ReconError, match=r"true normals.*axes"):
        scores(sphere(), copy)
    with pytest.raises(ReconError, match=r"the normals in.*axes"):
        recon.eval(copy / "normal_gt", ball, "normal-maps")


def test_nothing_to_score_is_refused(copy, scores):
    with pytest.raises(ReconError, match="no area"):
        scores(trimesh.Trimesh(np.zeros((3, 3)), [[0, 1, 2]], process=False), copy)
    with pytest.raises(ReconError, match="empty"):
        scores(trimesh.Trimesh(), copy)
    with pytest.raises(ReconError, match="'beyond_cap' leaves nothing"):
        scores(sphere(RADIUS + 3), copy, "rnb-neus")
    (copy / "mesh_gt.ply").unlink()
    with pytest.raises(ReconError, match="needs a true mesh"):
        scores(sphere(), copy, "luces-mv")


def test_training_goes_on_without_scores_when_the_truth_is_refused(capture, tmp_path, capsys):
    def train(*more):
        assert main(["train", str(capture), "--out", str(run), *scenes.quick(1, "mesh.resolution=24"), *more]) == 0
        return json.loads((run / "metrics.json").read_text())

    run = tmp_path / "run"
    sphere(0.08).export(capture / "mesh_gt.ply")
    scores = train()
    assert "mesh_gt.ply covers only" in scores["unscored"] and scores["unscored"] in capsys.readouterr().err
    assert "chamfer" not in scores and trimesh.load_mesh(run / "mesh.ply").is_watertight
    page = recon.report(run).read_text()
    assert "mesh_gt.ply covers only" in page and "data:image/webp" not in page
    scores = train("--resume", "skip_checks=[truth]")
    assert "unscored" not in scores and scores["chamfer"] == pytest.approx(0.8 - 0.08, abs=0.05)
