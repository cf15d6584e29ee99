"""Files that a release wrote, from `scenes.dented_ball`. They must open in every later one: never regenerate them."""

import shutil
from pathlib import Path

import numpy as np
import trimesh

import recon
from recon import checkpoint
from tests import scenes

HERE = Path(__file__).parent


def test_a_format_1_checkpoint_exports_its_shape(tmp_path):
    mesh = trimesh.load_mesh(recon.export(HERE / "format-1.ckpt", tmp_path / "mesh.ply"))
    assert np.abs(scenes.dented_ball(mesh.vertices)).mean() < 0.01


def test_a_format_1_checkpoint_and_config_start_a_run(dented, tmp_path):
    overrides = ["trainer.max_steps=2", f"init={HERE / 'format-1.ckpt'}"]
    recon.train(dented, tmp_path, config=HERE / "format-1.yaml", overrides=overrides)
    assert checkpoint.read(tmp_path).state.keys() == checkpoint.read(HERE / "format-1.ckpt").state.keys()


def test_a_format_1_run_resumes_though_it_lacks_newer_keys(dented, tmp_path):
    shutil.copy(HERE / "format-1.ckpt", tmp_path / "last.ckpt")
    mesh = trimesh.load_mesh(recon.train(dented, tmp_path, resume=True).mesh)
    assert np.abs(scenes.dented_ball(mesh.vertices)).mean() < 0.01
