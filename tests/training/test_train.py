import csv
import json
import logging
import shutil

import cv2
import numpy as np
import pytest
import torch
import trimesh
import yaml

import recon
from recon import checkpoint
from tests import scenes
from tests.scenes import quick

PIXEL = 0.036
OUTSIDE = "tests.training.outside"


def error(mesh_path, shape=scenes.dented_ball):
    return np.abs(shape(trimesh.load_mesh(mesh_path).vertices)).mean()


def test_a_short_run_finds_the_dent_that_masks_cannot_see(trained):
    mesh = trimesh.load_mesh(trained.mesh)
    assert mesh.is_watertight and mesh.volume > 0 and mesh.euler_number == 2
    assert error(trained.mesh) < PIXEL / 6
    assert abs(recon.load(trained.folder).distance([0.65, 0, 0])) < PIXEL / 2


def test_the_run_folder(trained):
    with next(trained.folder.glob("logs/*/metrics.csv")).open() as file:
        last = {key: float(value) for key, value in list(csv.DictReader(file))[-1].items()}
    weight = yaml.safe_load((trained.folder / "config.yaml").read_text())["losses"]["eikonal"]["weight"]
    assert last["step"] == 150
    assert last["eikonal/weighted"] == pytest.approx(weight * last["eikonal/raw"])
    assert last["loss"] == pytest.approx(sum(value for key, value in last.items() if key.endswith("weighted")))
    target, prediction, _ = np.hsplit(cv2.imread(str(trained.folder / "pictures/normal.term.png")).astype(float), 3)
    assert np.abs(target - prediction).mean() < 6 < target.std()
    assert torch.load(trained.folder / "last.ckpt", weights_only=True)["recon"]["format"] == 1


def test_config_yaml_reruns_to_the_same_bytes(trained, dented, tmp_path):
    again = recon.train(dented, tmp_path, config=trained.folder / "config.yaml")
    assert again.mesh.read_bytes() == trained.mesh.read_bytes()


def test_export_needs_only_the_checkpoint(trained, tmp_path):
    alone = shutil.copy(trained.folder / "last.ckpt", tmp_path / "moved.ckpt")
    assert recon.export(alone, tmp_path / "a.ply").read_bytes() == trained.mesh.read_bytes()
    coarse, fine = (trimesh.load_mesh(recon.export(alone, tmp_path / "b.stl", cells)) for cells in (40, 80))
    assert len(fine.faces) / len(coarse.faces) == pytest.approx(4, rel=0.1)


def test_moving_and_scaling_a_scene_does_the_same_to_its_mesh(trained, tmp_path):
    shift = np.array([5e4, -2e5, 700])
    moved = scenes.write(tmp_path / "moved", scenes.dented_ball, scale=1000, shift=shift)
    result = recon.train(moved, tmp_path / "run", overrides=quick(150))
    back = (trimesh.load_mesh(result.mesh).vertices - shift) / 1000
    assert np.abs(recon.load(trained.folder).distance(back)).mean() < PIXEL / 20
    field, points = recon.load(result.folder), np.array([[0, 820.0, 0], [0, 0, -780]])
    np.testing.assert_allclose(field.distance(points + shift), [20, -20], atol=12)
    np.testing.assert_allclose(field.gradient(torch.tensor(points + shift)), [[0, 1, 0], [0, 0, -1]], atol=0.2)


@pytest.mark.parametrize("method", recon.methods())
def test_twenty_steps_of_any_preset_give_a_mesh(lit, tmp_path, method, monkeypatch):
    monkeypatch.setattr("recon.models.start.POINTS", 1024)
    for cell in ("NORMAL_CELL", "PHOTO_CELL"):
        monkeypatch.setattr(f"recon.prepare.carving.{cell}", 2 / 32)
    assert error(recon.train(lit, tmp_path, method=method, overrides=quick(20, "rays.count=256")).mesh) < PIXEL


@pytest.mark.parametrize(
    ("method", "overrides"),
    [
        ("supernormal", ["rays.count=128"]),
        ("mvps", ["sampler.type=whole_ray", "start=sphere"]),
        ("rnb-neus", []),
        ("nplmv-ps", []),
    ],
)
def test_other_routes_reach_the_surface(lit, tmp_path, method, overrides):
    assert error(recon.train(lit, tmp_path, method=method, overrides=quick(250, *overrides)).mesh) < PIXEL / 4


def test_the_pytorch_back_end_follows_the_fused_one(trained, dented, tmp_path, caplog):
    with caplog.at_level(logging.INFO, "recon"):
        runs = [
            recon.train(dented, tmp_path / name, overrides=quick(5, f"backend={name}", f"init={trained.folder}"))
            for name in ("auto", "pytorch")
        ]
    assert "Back end: numba" in caplog.text and "Back end: pytorch" in caplog.text
    assert np.abs(recon.load(runs[0].folder).distance(trimesh.load_mesh(runs[1].mesh).vertices)).mean() < PIXEL / 10


def test_a_false_hole_does_not_carve_and_a_true_one_stays(tmp_path):
    folder = scenes.write(tmp_path / "ring", scenes.ring, count=16)
    for index, (intrinsics, rotation, centre) in enumerate(scenes.cameras(16)):
        if index in (0, 2):
            u, v, z = intrinsics @ rotation @ ([0, 0, 0.6] - centre)
            at = round(u / z), round(v / z)
            scenes.edit_image(folder / f"mask/{index:03}.png", lambda image, at=at: cv2.circle(image, at, 3, 0, -1))
    result = recon.train(folder, tmp_path / "run", overrides=quick(150))
    assert trimesh.load_mesh(result.mesh).euler_number == 0
    assert error(result.mesh, scenes.ring) < PIXEL / 4


def test_non_finite_pixels_are_counted_and_ignored(capture, tmp_path, caplog):
    path = capture / "normal/004.png"
    image = cv2.imread(str(path), cv2.IMREAD_UNCHANGED).astype(np.float32) / 65535
    image[30:33, 30:35], image[28, 30, 1] = np.nan, np.inf
    cv2.imwrite(str(path.with_suffix(".tiff")), image)
    path.unlink()
    assert error(recon.train(capture, tmp_path / "run", overrides=quick(20, "rays.count=256")).mesh) < PIXEL
    assert "16 pixels" in caplog.text


def test_truth_is_scored_but_never_trained_on_unless_named(trained, capture, tmp_path):
    shutil.copytree(capture / "normal", capture / "normal_gt")
    result = recon.train(capture, tmp_path / "a", overrides=quick(150))
    assert result.mesh.read_bytes() == trained.mesh.read_bytes()
    assert result.metrics == json.loads((tmp_path / "a/metrics.json").read_text())
    assert result.metrics["mask_hit"] > 0.98 and not result.metrics["trained_on_truth"]
    named = recon.train(capture, tmp_path / "b", overrides=quick(5, "data.normals=normal_gt", "data.holdout=[1, 2]"))
    assert named.metrics["trained_on_truth"]
    assert named.metrics["holdout"]["normal_error"] != named.metrics["normal_error"]


def test_init_starts_from_another_run(trained, dented, tmp_path):
    result = recon.train(dented, tmp_path, overrides=quick(1, f"init={trained.folder}"))
    assert abs(recon.load(result.folder).distance([0.65, 0, 0])) < PIXEL


def test_terms_and_components_from_another_package(trained, dented, tmp_path):
    parts = [
        f"losses.swell={{type: {OUTSIDE}.Swell, strength: 5}}",
        f"losses.raise.type={OUTSIDE}.Raise",
        f"components.level.type={OUTSIDE}.Level",
    ]
    result = recon.train(dented, tmp_path, overrides=quick(60, *parts))
    assert trimesh.load_mesh(result.mesh).volume > 1.03 * trimesh.load_mesh(trained.mesh).volume
    assert checkpoint.read(tmp_path).state["components.0.value"] > 0.01


def test_tensorboard(dented, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    recon.train(dented, tmp_path, overrides=quick(4, "trainer.logger=tensorboard", "trainer.log_every=2"))
    events = EventAccumulator(str(tmp_path / "tensorboard/version_0")).Reload()
    assert [event.step for event in events.Scalars("normal/raw")] == [2, 4]


def test_wandb_offline(dented, tmp_path, monkeypatch):
    settings = {"MODE": "offline", "ERROR_REPORTING": "false", "CACHE_DIR": tmp_path, "CONFIG_DIR": tmp_path}
    for key, value in settings.items():
        monkeypatch.setenv(f"WANDB_{key}", str(value))
    recon.train(dented, tmp_path / "run", overrides=quick(4, "trainer.logger=wandb"))
    assert b"normal/weighted" in next(tmp_path.glob("run/wandb/offline-run-*/*.wandb")).read_bytes()
