"""Whole runs from photographs and polarization."""

import json
import shutil

import numpy as np
import pytest
import torch
import trimesh

import recon
from recon.prepare import stereo
from recon.prepare.carving import carve
from recon.training.assembly import assemble
from recon.training.plan import plan
from tests import room, scenes

PIXEL = 0.036
# The dent's lowest point, which the visual hull misses by three pixels.
BOTTOM = [[0.65, 0, 0]]


@pytest.fixture(scope="module")
def photographed(lit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("photographed") / "capture"
    return shutil.copytree(lit, folder, ignore=shutil.ignore_patterns("olat", "normal", "albedo", "polar"))


@pytest.fixture(scope="module")
def run(photographed, tmp_path_factory):
    overrides = scenes.quick(300, "data.holdout=[5]", "start=hull")
    return recon.train(photographed, tmp_path_factory.mktemp("mvs"), overrides=overrides)


def test_photographs_alone_find_the_dent(run):
    assert abs(recon.load(run.folder).distance(BOTTOM)[0]) < PIXEL
    assert np.abs(scenes.dented_ball(trimesh.load_mesh(run.mesh).vertices)).mean() < PIXEL / 7


def test_angles_alone_find_it_too(lit, tmp_path):
    overrides = scenes.quick(300, "start=hull", "losses.mask.weight=1", "losses.rgb=null", "losses.stokes=null")
    field = recon.load(recon.train(lit, tmp_path, method="mvsfp", overrides=overrides).folder)
    assert abs(field.distance(BOTTOM)[0]) < 1.5 * PIXEL


def test_held_out_views_are_scored_without_ground_truth(run, photographed, tmp_path):
    assert json.loads((run.folder / "metrics.json").read_text())["holdout"]["psnr"] > 27
    # Darken the held-out view by a known share of white, which then is nearly all of its error.
    changed = shutil.copytree(photographed, tmp_path / "capture")
    scenes.edit_image(changed / "image/005.png", lambda image: np.maximum(image, 64) - 64)
    again = recon.train(changed, shutil.copytree(run.folder, tmp_path / "run"), resume=True)
    assert again.metrics["holdout"]["psnr"] == pytest.approx(-20 * np.log10(64 / 255), abs=0.7)


@pytest.mark.parametrize(("suffix", "gamma"), [(".ply", 2.2), (".obj", 2.2), (".glb", 1)])
def test_exports_have_the_colours_and_say_what_they_are(run, tmp_path, suffix, gamma):
    path = recon.export(run.folder, tmp_path / f"mesh{suffix}")
    (mesh,) = trimesh.load_scene(path).geometry.values()
    # trimesh keeps them apart when there is also a material.
    coded = mesh.visual.vertex_attributes["color"] if suffix == ".glb" else mesh.visual.vertex_colors
    colours = (coded[:, :3] / 255) ** gamma
    assert np.median(np.abs(colours - 0.96 * room.paint(mesh.vertices))) < 0.03
    assert b"radiance" in path.read_bytes()[:2000]
    assert suffix != ".ply" or path.read_bytes() == run.mesh.read_bytes()


def test_plane_sweep_finds_depths_and_carves_a_hollow(tmp_path):
    rig = {"count": 10, "side": 96, "elevations": (1.1, 1.3)}
    room.write(scenes.write(tmp_path, scenes.bowl, **rig), scenes.bowl, **rig)
    system, hull = assemble(*plan(tmp_path, "mvs", []), None, torch.device("cpu"))
    found, (intrinsics, rotation, centre) = (
        stereo.by_photographs(hull, system.pixels, 0.02)[0],
        next(scenes.cameras(**rig)),
    )
    mask, points, _ = scenes.trace(scenes.bowl, intrinsics, rotation, centre, 96)
    gaps = np.abs(found.beyond(hull.bounds.to_unit(points[mask])))
    assert np.isfinite(gaps).mean() > 0.3 and np.nanmedian(gaps) < 0.03
    hollow = torch.from_numpy(hull.bounds.to_unit(np.array([[0, 0, -0.1]]))).float()
    assert hull.distance(hollow) < 0 < carve(hull, system.pixels)(hollow)


@pytest.mark.parametrize(
    ("folders", "method"),
    [
        ("image", "mvs"),
        ("polar", "mvsfp"),
        ("image polar", "mvsfp"),
        ("normal albedo", "mvps"),
        ("normal image", "mvx"),
        ("normal polar", "mvx"),
        ("olat normal image polar", "near-field"),
    ],
)
def test_the_method_follows_the_cues(lit, tmp_path, folders, method):
    for name in ("cameras.npz", "lights.json", "mask", *folders.split()):
        (tmp_path / name).symlink_to(lit / name)
    assert plan(tmp_path, None, [])[0].general.method == method


def test_stokes_refuses_an_appearance_that_does_not_polarize(lit):
    with pytest.raises(recon.ReconError, match=r"losses\.stokes needs 'polarized'.*radiance_network"):
        plan(lit, "pandora", [{"components": {"appearance": {"type": "radiance_network"}}}])
