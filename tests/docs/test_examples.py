"""Every example in the docs runs as it stands there, on small captures and with few steps."""

import json
import re
import shutil
import subprocess
import sys
import tomllib
from importlib import metadata
from pathlib import Path

import cv2
import mcubes
import numpy as np
import pytest
import trimesh

import recon
from recon.data.readers import read_capture
from recon.models.fields import Field
from recon.models.fields.mlp import Mlp
from recon.prepare import carving, survey
from recon.rig.cameras import read_rig
from tests import leds, scenes
from tests.docs.pages import BLOCKS, ROOT, blocks, run
from tests.layouts import projects, scene
from tests.rig import studio
from tests.saving import coded, save

BRIEF = ["trainer.max_steps=2", "rays.count=64", "trainer.accelerator=cpu", "mesh.resolution=24"]
# Each is the whole of a page's blocks in one language. `text` is for diagrams and usage lines.
TESTED_HERE = {
    "sh": "README align config export losses masks no-masks photographs refinement sweeps",
    "python": "config formats losses",
    "toml": "formats",
    "json": "calibration captures",
    "yaml": "capture-yaml captures sweeps",
}
TESTED_ELSEWHERE = {("rig", "sh"): "tests/rig/test_walk.py"}


def test_no_example_is_left_out():
    tested = {(page, language) for language, pages in TESTED_HERE.items() for page in pages.split()}
    assert {block[:2] for block in BLOCKS if block.language != "text"} == tested | set(TESTED_ELSEWHERE)


def truth(shape):
    grid = np.moveaxis(np.mgrid[:41, :41, :41], 0, -1) / 20 - 1
    vertices, faces = mcubes.marching_cubes(-shape(grid + 1e-6), 0)
    return trimesh.Trimesh(vertices / 20 - 1, faces[:, ::-1])


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.fixture
def data(lit):
    folder = shutil.copytree(lit, Path("DATA"))
    truth(scenes.dented_ball).export(folder / "mesh_gt.ply")
    return folder


def copy_of(capture, name, *left_out):
    return shutil.copytree(capture, Path(name), ignore=shutil.ignore_patterns(*left_out))


def is_the_ball(path):
    return np.median(np.abs(scenes.dented_ball(trimesh.load_mesh(path).vertices))) < 0.05


def test_readme(data, capsys):
    making, using = blocks("README", "sh")
    # test_cli.py runs the demo.
    subprocess.run(["make", "--dry-run", *re.findall(r"^make (\w+)", making, re.M)], cwd=ROOT, check=True)
    run(using, *BRIEF)
    assert "chamfer" in capsys.readouterr().out and is_the_ball("runs/object/mesh.ply")


def test_settings(data, monkeypatch):
    for name in ("olat", "polar"):
        shutil.rmtree(data / name)
    for field in (Field, Mlp):
        monkeypatch.setattr(field, "start_steps", 10)
    for line in blocks("config", "sh")[1].splitlines():
        run(line, *BRIEF, *["field.layers=2", "field.width=16", "sampler.samples=4"] * ("+paper" in line))
    assert "method: neus+paper" in Path("runs/DATA/config.yaml").read_text()


def test_one_stereo_pair(capsys):
    leds.write(Path("DATA"), scenes.dented_ball, leds.rig(), count=30, elevations=(0.1,))
    Path("DATA/normal").symlink_to("normal_gt")
    run(blocks("config", "sh")[0], *BRIEF)
    assert float(capsys.readouterr().out.split("mask_hit")[1].split()[0]) > 0.9


def test_python(dented, monkeypatch):
    copy_of(dented, "scans/vase")
    train = recon.train
    monkeypatch.setattr(recon, "train", lambda *given, overrides: train(*given, overrides=BRIEF))
    exec(*blocks("config", "python"), names := {})
    assert names["field"].distance([[0, 0, 40.0]]) == pytest.approx([39.2], abs=0.2)


def test_refinement(data):
    run(*blocks("refinement", "sh"), *BRIEF)
    assert Path("runs/DATA/refined/lights.json").exists()


def test_export(data):
    recon.train(data, "runs/owl", overrides=BRIEF)
    run(*blocks("export", "sh"))
    assert trimesh.load_mesh("owl.glb").visual.material.baseColorTexture and is_the_ball("seen.ply")


def test_align(data, capsys):
    owl = copy_of(data, "owl", "mesh_gt.ply")
    Path("runs/owl").mkdir(parents=True)
    shutil.copy(data / "mesh_gt.ply", "runs/owl/mesh.ply")
    truth(scenes.dented_ball).apply_translation([3, 1, 2]).export("scan.stl")
    run(*blocks("align", "sh"))
    assert "normal_error" in capsys.readouterr().out and (owl / "normal_gt/011.png").exists()


def test_own_terms_and_fields(dented):
    copy_of(dented, "DATA")
    for source in blocks("losses", "python"):
        Path(source.split()[1]).write_text(source)
    for script in blocks("losses", "sh"):
        run(script, *BRIEF)
        assert script.split("=")[2].split()[0] in Path("runs/DATA/config.yaml").read_text()
    assert is_the_ball("runs/DATA/mesh.ply")
    assert recon.export("runs/DATA", "again.ply").read_bytes() == Path("runs/DATA/mesh.ply").read_bytes()


def test_masks(lit):
    copy_of(lit, "vase", "mask")
    run(blocks("masks", "sh")[0])
    pairs = zip(read_capture(lit).views, read_capture(Path("vase-masked")).views, strict=True)
    assert np.mean([true.mask == found.mask for true, found in pairs]) > 0.98


@pytest.mark.sam
def test_masks_by_sam():
    pytest.importorskip("transformers")
    shapes = scenes.write(Path("vase"), scenes.snowman, side=640, count=13)
    shutil.move(shapes / "mask", shapes / "image")
    run(blocks("masks", "sh")[1])
    assert all(0.05 < view.mask.mean() < 0.5 for view in read_capture(Path("vase-masked")).views)


def test_poses_of_photographs():
    random, lens = np.random.default_rng(0), studio.Lens(256, 192, 400)
    drawing = cv2.resize(random.uniform(0, 255, (90, 90)), (900, 900), interpolation=cv2.INTER_CUBIC).clip(0, 255)
    flip = studio.pose((180, 0, 0), (-110, 110, 0))
    true = [each @ flip for each in studio.orbit(np.arange(6) * 15, [55, 65, 45, 60, 42, 55], 300, aim=(0, 0, 0))]
    studio.write_boards(Path("photographs"), lens, drawing, 20, true, random, [[110, 110, -20, 25]])
    run(blocks("photographs", "sh")[0])
    assert [view.camera.focal for view in read_capture(Path("vase")).views] == pytest.approx([400] * 6, rel=0.05)


def test_photographs_and_no_masks(lit, monkeypatch):
    monkeypatch.setattr(survey, "STAGES", ((16, 12),))
    monkeypatch.setattr(survey, "RAYS", 512)
    monkeypatch.setattr(carving, "FINE_CELL", 2 / 50)
    copy_of(copy_of(lit, "vase", "olat", "polar", "normal", "albedo"), "DATA", "mask")
    run(blocks("photographs", "sh")[-1], *BRIEF)
    run(*blocks("no-masks", "sh"), *BRIEF)
    assert is_the_ball("runs/vase/mesh.ply") and Path("runs/DATA/check/silhouettes.png").exists()


def test_sweeps(data, capsys):
    for name in ("bear", "cow1", "bunny"):
        scenes.write(Path("CAPTURES", name), scenes.dented_ball, count=20, side=32)
        shutil.copy(data / "mesh_gt.ply", Path("CAPTURES", name))
    Path("theirs").mkdir()
    shutil.copy(data / "mesh_gt.ply", "theirs/bear_20.ply")
    Path("sweep.yaml").write_text(*blocks("sweeps", "yaml"))
    Path("experiments").symlink_to(ROOT / "experiments")
    # Real sweeps start a process for each run, which tests/sweeps does.
    run(blocks("sweeps", "sh")[0] + "recon sweep sweep.yaml --data CAPTURES --out runs/all", "--dry-run")
    listed = "".join(capsys.readouterr())
    assert all(name in listed for name in ("bunny", "cow1", "without", "Their tool"))


def test_a_reader_from_another_package(monkeypatch):
    Path("my_package.py").write_text(*blocks("formats", "python"))
    monkeypatch.delitem(sys.modules, "my_package", raising=False)
    ((group, entries),) = tomllib.loads(*blocks("formats", "toml"))["project"]["entry-points"].items()
    points = [metadata.EntryPoint(name, value, group) for name, value in entries.items()]
    monkeypatch.setattr(metadata, "entry_points", metadata.EntryPoints(points).select)
    save(Path("rig/turntable.xml"), projects.metashape_xml(shots := scene.shots(), names := ["a", "b", "c"]))
    for shot, name in zip(shots, names, strict=True):
        save(Path(f"rig/{name}/outline.png"), coded(shot.mask, 255))
    assert np.array_equal(read_capture(Path("rig")).views[1].mask, shots[1].mask)


def test_capture_yaml():
    save(Path("rig/capture.yaml"), *blocks("capture-yaml", "yaml"))
    save(Path("rig/poses/cameras.xml"), projects.metashape_xml(shots := scene.shots(), names := ["a", "b", "c"]))
    for shot, name in zip(shots, names, strict=True):
        save(Path(f"rig/outlines/{name}_cut.png"), coded(shot.mask, 255))
        save(Path(f"rig/{name}/normal.exr"), shot.normal)
        save(Path(f"rig/image/{name}.png"), coded(1.055 * shot.colour ** (1 / 2.4) - 0.055))
    view, shot = read_capture(Path("rig")).views[2], shots[2]
    np.testing.assert_allclose(view.cues["normal"](), shot.normal[shot.mask], atol=1e-5)
    np.testing.assert_allclose(view.cues["image"](), shot.colour[shot.mask], atol=1e-4)


def test_lights_and_a_polarization_sensor(dented):
    folder = copy_of(dented, "DATA")
    save(folder / "lights.json", *blocks("captures", "json"))
    save(folder / "capture.yaml", *blocks("captures", "yaml"))
    for view in range(12):
        save(folder / f"polar/{view:03}.png", np.full((64, 64), 1024, np.uint16))
        for light in range(3):
            save(folder / f"olat/{view:03}/{light:02}.png", np.full((64, 64), 9000, np.uint16))
    view = read_capture(folder).views[0]
    np.testing.assert_allclose(view.cues["polar"]().mean(0), [[0.5, 0, 0]] * 3, atol=1e-3)
    assert view.lights().near.ravel().tolist() == [1, 1, 0]


def test_a_calibration():
    Path("camera.json").write_text(text := blocks("calibration", "json")[0])
    (camera,) = read_rig(Path("camera.json"), Path())
    assert camera.intrinsics.tolist() == json.loads(text)["cameras"][0]["K"]
