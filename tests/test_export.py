import logging
import re
import shutil

import cv2
import numpy as np
import pytest
import torch
import trimesh

import recon
from recon.cli import main
from recon.data.readers import read_capture
from recon.models.components import Component
from recon.models.components.material import OVERALL_RATE, Material
from recon.reconstruction import Reconstruction
from tests import scenes
from tests.meshing.test_textures import linear, read_glb


def test_maps_are_a_native_capture_of_the_shape(trained, dented, tmp_path):
    arguments = f"export {trained.folder} --out {tmp_path}/a.ply --data {dented} --maps {tmp_path}/maps"
    assert main(arguments.split()) == 0
    assert (tmp_path / "a.ply").read_bytes() == trained.mesh.read_bytes()
    view, (intrinsics, rotation, centre) = read_capture(tmp_path / "maps").views[1], list(scenes.cameras())[1]
    mask, points, normals = scenes.trace(scenes.dented_ball, intrinsics, rotation, centre, 64)
    assert (mask != view.mask).sum() < 0.02 * mask.sum()
    assert np.median(np.abs(view.cues["depth"]()[:, 0] - (points[view.mask] - centre) @ rotation[2])) < 0.01
    assert np.median(np.linalg.norm(view.cues["normal"]() - normals[view.mask], axis=1)) < 0.08


def test_each_culling_removes_its_own_and_says_so(trained, capture, tmp_path, monkeypatch, caplog):
    ball = trimesh.creation.icosphere(3, 0.8)
    floater, inner = (trimesh.creation.icosphere(n, 0.05).apply_translation([0, 0, z]) for n, z in ((1, 1.1), (2, 0)))
    monkeypatch.setattr(Reconstruction, "mesh", lambda *_: ball + floater + inner)
    scenes.edit_image(capture / "mask/003.png", lambda image: cv2.circle(image, (32, 32), 8, 0, -1))
    with caplog.at_level(logging.INFO, "recon"):
        path = recon.export(trained.folder, tmp_path / "a.ply", data=capture, cull=["masks", "visibility"])
    assert re.findall(r"by (\w+) removed (\d+)", caplog.text) == [("masks", "80"), ("visibility", "320")]
    np.testing.assert_allclose(trimesh.load_mesh(path, process=False).triangles, ball.triangles, atol=1e-6)


def test_colours_are_read_on_the_surface(trained):
    class Position(Component):
        def colours(self, field, points):
            return points

    model = recon.load(trained.folder)
    model.painter = Position(model.bounds, None)
    where = model.bounds.to_world(model.colours(np.array([[0, 0.85, 0], [0, 0, -0.75]]), project=True))
    np.testing.assert_allclose(where, [[0, 0.8, 0], [0, 0, -0.8]], atol=0.015)


def test_a_runs_material_reaches_the_file(trained, tmp_path):
    material = Material(recon.load(trained.folder).bounds, None).requires_grad_(False)
    for parameter in material.parameters():
        parameter.zero_()
    # Albedo 0.15, specular (0.7, 0.4, 0.1), and an alpha of 0.27 / sqrt(1.0625).
    material.overall += torch.tensor([0.5, 0.5, 0.5, 7, 4, 1, 1]).log() / OVERALL_RATE
    content = torch.load(trained.folder / "last.ckpt", weights_only=True)
    content["state_dict"] |= material.state_dict(prefix="material.")
    content["recon"]["painter"] = "material", "material."
    content["recon"]["config"]["components"] = {"material": {"type": "material"}}
    torch.save(content, run := tmp_path / "last.ckpt")
    triangles, _, _, colour, finish, _ = read_glb(recon.export(run, tmp_path / "a.glb", 24, faces=500, texture=True))
    assert len(triangles) == 500
    assert np.abs(linear(colour / 255) - [0.75, 0.45, 0.15]).max() < 0.01
    assert np.abs(finish[..., 1:] / 255 - [0.262**0.5, 0.9 / 1.35]).max() < 0.01
    plain = trimesh.load_mesh(recon.export(run, tmp_path / "a.ply", 24, faces=500))
    assert np.abs((plain.visual.vertex_colors[:, :3] / 255) ** 2.2 - [0.75, 0.45, 0.15]).max() < 0.01


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.glb --texture", "learned no colours"),
        ("a.ply --texture", ".glb or .obj"),
        ("a.glb --texture-size 100000", "from 64 to 8192"),
        ("a.ply --faces 0", "at least 20"),
        ("a.ply --cull masks", "--data"),
        ("a.ply --data capture", "--cull"),
        ("a.ply --data capture --cull mask", "masks or visibility"),
        ("a.ply --data capture --maps run", "not empty"),
        ("capture/mesh_gt.ply --data capture --cull masks", "stays untouched"),
        ("run/mesh.ply --faces 100", "run's own mesh"),
    ],
)
def test_refusals_write_nothing(trained, capture, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(capture.parent)
    (capture.parent / "run").mkdir()
    shutil.copy(trained.folder / "last.ckpt", "run")
    before = set(capture.parent.rglob("*"))
    assert main(["export", "run", "--out", *arguments.split()]) == 2
    assert message in capsys.readouterr().err and set(capture.parent.rglob("*")) == before


def test_another_capture_is_refused(trained, tmp_path):
    other = scenes.write(tmp_path / "other", scenes.ball, count=2, scale=10)
    with pytest.raises(recon.ReconError, match="does not fit the masks"):
        recon.export(trained.folder, tmp_path / "a.ply", 24, data=other, cull="visibility")
