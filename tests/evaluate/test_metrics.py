import shutil

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

import recon
from recon.evaluate.protocols import scan_error
from recon.evaluate.surface import Surface
from tests import scenes


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    """Of radius 8, with all the truth that rays use."""
    folder = scenes.write(tmp_path_factory.mktemp("ball"), scenes.ball, count=4, scale=10)
    shutil.copytree(folder / "normal", folder / "normal_gt")
    trimesh.creation.icosphere(5, 8).export(folder / "mesh_gt.ply")
    return folder


def scores(mesh, ball, tmp_path):
    mesh.export(tmp_path / "mesh.obj")
    return recon.eval(tmp_path / "mesh.obj", ball)


@pytest.mark.parametrize(("gap", "f_score"), [(0.1, 1), (0.4, 0), (-0.4, 0)])
def test_concentric_spheres(ball, tmp_path, gap, f_score):
    result = scores(trimesh.creation.icosphere(5, 8 + gap), ball, tmp_path)
    assert result["chamfer"] == pytest.approx(abs(gap), rel=0.01)
    assert result["f_score"] == f_score
    assert result["mask_hit"] == pytest.approx(min(1 + gap / 8, 1) ** 2, abs=0.01)


def test_normal_error_sees_facets_and_orientation(ball, tmp_path):
    sphere = trimesh.creation.icosphere(5, 8)
    assert scores(sphere, ball, tmp_path)["normal_error"] < 1
    sphere.invert()
    assert scores(sphere, ball, tmp_path)["normal_error"] > 179


@pytest.mark.parametrize("seed", range(3))
def test_scan_error_is_the_noise_whatever_the_motion(seed):
    random, box = np.random.default_rng(seed), trimesh.creation.box((40, 50, 60))
    points, faces = trimesh.sample.sample_surface(box, 6000, seed=seed)
    seen = box.face_normals[faces].sum(1) > 0
    scan = (points + box.face_normals[faces] * random.normal(0, 0.1, (len(points), 1)))[seen]
    moved = Rotation.from_rotvec(random.normal(0, 0.01, 3)).apply(scan) + random.normal(0, 0.5, 3)
    assert scan_error(Surface(box.vertices, box.faces), moved) == pytest.approx(0.1 * np.sqrt(2 / np.pi), rel=0.05)


@pytest.mark.parametrize("spread", [0.01, 3])
def test_distances_by_slabs_are_those_of_brute_force(monkeypatch, spread):
    monkeypatch.setattr("recon.evaluate.surface.SLAB_FACES", 40)
    mesh = trimesh.creation.icosphere(2) + trimesh.creation.box((5, 0.1, 0.1))
    points = np.random.default_rng(0).normal(mesh.vertices, spread)
    expected = trimesh.proximity.closest_point_naive(mesh, points)[1]
    np.testing.assert_allclose(Surface(mesh.vertices, mesh.faces).distances(points), expected, atol=1e-9)


def test_refusals(ball, dented, tmp_path):
    (tmp_path / "cut.ply").write_bytes((ball / "mesh_gt.ply").read_bytes()[:5000])
    trimesh.creation.icosphere(1).apply_translation([0, 0, 900]).export(tmp_path / "far.ply")
    for mesh, data, message in [
        (tmp_path / "cut.ply", ball, "cut.ply"),
        (tmp_path / "none.ply", ball, "none.ply does not exist"),
        (tmp_path / "far.ply", ball, "frame and units"),
        (ball / "mesh_gt.ply", dented, "no ground truth"),
    ]:
        with pytest.raises(recon.ReconError, match=message):
            recon.eval(mesh, data)
