"""Masks are traced from closed-form shapes, and meshes come from marching cubes on the same shapes."""

import json
import shutil

import cv2
import mcubes
import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import recon
from recon.cli import main
from recon.rig.align.solve import _farthest
from tests import scenes

SIDE, VIEWS, SCALE, SHIFT = 64, 8, 50.0, np.array([300.0, -40, 20])
PIXEL = SCALE * 6 / (2.6 * SIDE)


def lumps(points):
    """Unlike its mirror image."""
    balls = [([0, 0, -0.2], 0.5), ([0.55, 0, -0.1], 0.33), ([0, 0.6, 0], 0.25), ([-0.1, -0.1, 0.5], 0.4)]
    return np.min([scenes.ball(points - centre, radius) for centre, radius in [*balls, ([0.2, -0.4, 0.7], 0.2)]], 0)


def mesh_of(shape):
    vertices, faces = mcubes.marching_cubes(shape(np.moveaxis(np.mgrid[-1:1:40j, -1:1:40j, -1:1:40j], 0, -1)), 0)
    return trimesh.Trimesh((vertices * 2 / 39 - 1) * SCALE + SHIFT, faces, process=False)


def scatter(mesh, path, factor=1.0):
    """Saved in a random pose, far from the origin."""
    vertices = Rotation.random(None, len(mesh.faces)).apply(mesh.vertices + 2e4) * factor
    trimesh.Trimesh(vertices, mesh.faces, process=False).export(path)
    return path


def vertices_of(path):
    return trimesh.load_mesh(path, process=False).vertices


def error_of(path, shape):
    """In pixels."""
    return abs(shape((vertices_of(path) - SHIFT) / SCALE)) * SCALE / PIXEL


@pytest.fixture(scope="module")
def lumpy(tmp_path_factory):
    return scenes.write(tmp_path_factory.mktemp("lumpy"), lumps, VIEWS, SIDE, SCALE, SHIFT)


def test_a_dirty_scan_is_placed_by_faulty_masks(lumpy, tmp_path, capsys):
    data, whole = shutil.copytree(lumpy, tmp_path / "data"), mesh_of(lumps)
    scenes.edit_image(data / "mask/002.png", lambda mask: mask * (np.arange(SIDE) < 36).astype(np.uint8))
    cameras = dict(np.load(data / "cameras.npz"))
    cameras["world_mat_5"][0] += 2 * cameras["world_mat_5"][2]
    np.savez(data / "cameras.npz", **cameras)
    (data / "normal_gt").mkdir()
    for name in ("mesh_gt.ply", "normal_gt/000.png"):
        (data / name).write_text("not to be read")
    faces = whole.faces[whole.triangles_center[:, 2] > SHIFT[2] - 0.66 * SCALE]
    faces[::2] = faces[::2, ::-1]
    speck = trimesh.creation.icosphere(0, 1).apply_translation(SHIFT + 2 * SCALE)
    scan = scatter(trimesh.Trimesh(whole.vertices, faces, process=False) + speck, tmp_path / "scan.stl", 1e-3)

    out = tmp_path / "out/moved.ply"
    assert main(["align", str(scan), str(data), "--out", str(out), "--scale", "1000", "--per-view"]) == 0
    assert np.quantile(error_of(out, lumps), 0.95) < 0.2
    result = json.loads(out.with_suffix(".json").read_text())
    assert trimesh.transform_points(vertices_of(scan), result["transform"]) == pytest.approx(vertices_of(out), abs=1e-3)
    assert not result["ambiguous"] and result["fitted_scale"] == pytest.approx(1000, rel=0.02)
    assert result["iou"].pop("2") < 0.9 and min(result["iou"].values()) > 0.98
    assert "Views [2]" in capsys.readouterr().err and cv2.imread(str(out.with_suffix(".png"))).std() > 10

    shutil.copytree(out.with_name("moved_normal_gt"), data / "normal_gt", dirs_exist_ok=True)
    (data / "mesh_gt.ply").unlink()
    assert recon.eval(data / "normal", data, "normal-maps")["normal_error"] < 8


@pytest.mark.parametrize(
    ("shape", "factor", "message"),
    [(lumps, -1, "mirror image"), (lumps, 1 / 25.4, r"only at 25\.\d+ times"), (scenes.ring, 1, "in no pose")],
)
def test_what_does_not_fit_is_refused(lumpy, tmp_path, shape, factor, message):
    with pytest.raises(recon.ReconError, match=message):
        recon.align(scatter(mesh_of(shape), tmp_path / "scan.ply", factor), lumpy, tmp_path / "out/moved.ply")
    assert not (tmp_path / "out").exists()


def test_a_reconstruction_finds_the_dent_that_silhouettes_miss(tmp_path, caplog):
    def shape(points):
        return np.maximum(scenes.ball(points * [1, 1.5, 2]) / 2, -scenes.ball(points - [0.1, 0.1, 0.45], 0.25))

    data = scenes.write(tmp_path / "data", shape, 4, SIDE, SCALE, SHIFT, elevations=(0.9,))
    (mesh := mesh_of(shape)).export(tmp_path / "mesh.ply")
    scan, out = scatter(mesh, tmp_path / "scan.ply"), tmp_path / "moved.obj"
    symmetry = recon.align(scan, data, out)["symmetry"]
    assert symmetry["kind"] == "discrete" and symmetry["degrees"] == pytest.approx(180, abs=5)
    assert symmetry["surface_gap"] > 3 * PIXEL and "ambiguous" in caplog.text and "MAY BE WRONG" in caplog.text
    assert not recon.align(scan, data, out, reconstruction=tmp_path, overwrite=True)["ambiguous"]
    assert error_of(out, shape).max() < 0.5


def test_a_solid_of_revolution_may_turn_about_its_axis(tmp_path):
    data = scenes.write(tmp_path / "data", scenes.snowman, 4, SIDE, SCALE, SHIFT)
    result = recon.align(scatter(mesh_of(scenes.snowman), tmp_path / "scan.ply"), data, tmp_path / "m.ply", scale="fit")
    assert result["symmetry"]["kind"] == "continuous" and abs(result["symmetry"]["axis"][2]) > 0.999
    assert result["symmetry"]["surface_gap"] < PIXEL and error_of(tmp_path / "m.ply", scenes.snowman).mean() < 0.1


def test_the_search_sees_a_small_spike_on_a_ball():
    points = np.r_[Rotation.random(4000, 0).apply([0, 0, 1]), [[0, 0, 1.1]]]
    assert _farthest(points)[:, 2].max() == 1.1


def test_bad_arguments_are_refused_before_any_work(lumpy, tmp_path):
    scan, out = scatter(trimesh.creation.box(), tmp_path / "scan.ply"), tmp_path / "out.ply"
    (tmp_path / "used.json").touch()
    for path, options, message in [
        (lumpy / "out.ply", {}, "stays untouched"),
        (scan, {"overwrite": True}, "replace an input"),
        (tmp_path / "used.ply", {}, "--overwrite"),
        (tmp_path / "out.xyz", {}, "format"),
        (out, {"scale": "-1"}, "--scale"),
        (out, {"scale": "inches"}, "--scale"),
        (out, {"reconstruction": scan}, "--reconstruction"),
    ]:
        with pytest.raises(recon.ReconError, match=message):
            recon.align(scan, lumpy, path, **options)
