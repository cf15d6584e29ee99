"""Training without masks."""

import shutil

import cv2
import numpy as np
import pytest
import torch
import trimesh

import recon
from recon import ReconError
from recon.config import override_layers
from recon.data.hull import visual_hull
from recon.data.readers import read_capture
from recon.prepare import carving, survey
from recon.training import assembly
from recon.training.plan import plan
from tests import room, scenes
from tests.training import test_graph

SCALE, SHIFT = 1000, np.array([5000, -3000, 800])


@pytest.fixture
def bare(lit, tmp_path):
    return shutil.copytree(lit, tmp_path / "bare", ignore=shutil.ignore_patterns("mask"))


def test_an_object_is_told_from_a_patterned_room(tmp_path, monkeypatch):
    monkeypatch.setattr(survey, "STAGES", ((16, 12), (32, 24)))
    monkeypatch.setattr(survey, "RAYS", 512)
    monkeypatch.setattr(carving, "FINE_CELL", 2 / 50)
    data = room.write(scenes.write(tmp_path / "data", scenes.snowman, scale=SCALE, shift=SHIFT), scenes.snowman)
    for i, (intrinsics, rotation, centre) in enumerate(scenes.cameras()):
        rays = room.unit(np.dstack([*np.indices((64, 64))[::-1], np.ones((64, 64))]) @ np.linalg.inv(intrinsics).T)
        wall = 255 * room.paint(0.2 * (centre + 12 * rays @ rotation)) ** (1 / 2.2)
        mask = cv2.imread(str(data / f"mask/{i:03}.png")) > 0
        scenes.edit_image(data / f"image/{i:03}.png", lambda old, m=mask, w=wall: np.where(m, old, w).astype(np.uint8))
    shutil.rmtree(data / "mask")
    result = recon.train(data, tmp_path / "run", overrides=scenes.quick(120, "data.holdout=4"))
    vertices = (trimesh.load_mesh(result.mesh).vertices - SHIFT) / SCALE
    # A pixel is 0.036 wide.
    assert np.abs(scenes.snowman(vertices)).mean() < 0.018
    np.testing.assert_allclose([vertices.min(0), vertices.max(0)], [[-0.6, -0.6, -0.85], [0.6, 0.6, 0.9]], atol=0.08)
    assert result.metrics["holdout"]["psnr"] > 20


@pytest.mark.parametrize(("width", "radius", "is_table"), [(2, 0.3, True), (0.6, 0.3, False), (2, 0, False)])
def test_only_a_plane_that_runs_on_and_bears_something_is_a_table(width, radius, is_table):
    up, axis = np.array([0.28, 0, 0.96]), np.linspace(-1, 1, 48)
    nodes = np.stack(np.meshgrid(axis, axis, axis, indexing="ij")[::-1], -1)
    slab = (np.abs(nodes @ up + 0.4) < 0.1) & (np.linalg.norm(nodes, axis=-1) < width)
    volume = (
        torch.tensor(np.where(slab | (scenes.ball(nodes, radius) < 0), 20.0, -20.0)).float().expand(1, 4, -1, -1, -1)
    )
    random = np.random.default_rng(0)
    origins = 3 * room.unit(up + random.uniform(-0.4, 0.4, (4000, 3)))
    rays = np.c_[origins, room.unit(random.uniform(-0.8, 0.8, (4000, 3)) - origins)]
    normal, floor = survey._table(volume, torch.tensor(rays).float())
    kept = np.outer([-0.3, -0.2], up) @ normal > floor
    assert kept.tolist() == [not is_table, True]


def test_presets_swap_their_mask_term_or_refuse(lit, bare):
    for config, capture in (plan(bare, None, []), plan(lit, None, override_layers(["data.masks=false"]))):
        assert config.general.method == "mvsfp"
        assert {"mask", "background"} & config.active_losses.keys() == {"background"}
        assert not capture.has_masks
    for method in ("mvps", "near-field", "mvas"):
        with pytest.raises(ReconError, match=r"method needs masks.*recon mask"):
            plan(bare, method, [])
    with pytest.raises(ReconError, match="masks hide the background"):
        plan(lit, "mvs", override_layers(["losses.background.weight=1"]))
    for name in ("image", "polar"):
        shutil.rmtree(bare / name)
    with pytest.raises(ReconError, match="no photographs needs masks"):
        plan(bare, None, [])


def test_the_step_can_be_replayed(lit, bare, monkeypatch):
    hull = visual_hull(read_capture(lit).views)
    monkeypatch.setattr(carving, "FINE_CELL", 2 / 30)
    monkeypatch.setattr(assembly, "surveyed_hull", lambda *_: hull)
    test_graph.test_replaying_a_recorded_step_equals_running_it(bare, "mvs", [])


def test_the_users_bounds_cut_the_object_or_are_refused(lit, monkeypatch):
    monkeypatch.setattr(survey, "STAGES", ((16, 8),))
    monkeypatch.setattr(survey, "RAYS", 256)

    def check(box, masks=False):
        config, capture = plan(lit, None, override_layers({"data.bounds": box, "data.masks": masks}))
        return survey.surveyed_hull(capture, config.data.bounds).bounds

    cut = check([-1.2, -1.2, -0.3, 1.2, 1.2, 0.5])
    corners = cut.to_world(np.outer([-1, 1], cut.extents))
    np.testing.assert_allclose(corners[:, 2], [-0.3, 0.5])
    assert 0.8 < corners[1, 1] < 1.1
    for box, message in (([1, 2, 3], "must be"), ([0, 0, 0, 1, 1, -1], "must be"), ([0, 0, 30, 1, 1, 40], "few views")):
        with pytest.raises(ReconError, match=message):
            check(box)
    with pytest.raises(ReconError, match=r"data\.masks=false"):
        check([0, 0, 0, 1, 1, 1], masks=True)


def test_the_truth_lends_its_silhouettes_for_scoring(bare, tmp_path):
    trimesh.creation.icosphere(4, 0.8).export(bare / "mesh_gt.ply")
    trimesh.creation.icosphere(4, 0.82).export(tmp_path / "larger.ply")
    scores = recon.eval(tmp_path / "larger.ply", bare)
    assert (scores["chamfer"], scores["mask_hit"]) == pytest.approx((0.02, 1), abs=1e-3)
