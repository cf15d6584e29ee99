import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh
from scipy.spatial.transform import Rotation

import recon
from recon.checks.inspection import Inspection
from recon.cli import main
from recon.data.hull import visual_hull
from recon.data.pixels import Pixels
from recon.data.readers import read_capture
from recon.data.refined import as_refined
from recon.models.clock import Clock
from recon.models.components.lights import LightRig
from recon.models.components.poses import Poses, drift, following, held
from recon.training.aiming import aimed
from recon.training.resuming import fingerprint
from tests import leds, scenes
from tests.models.shapes import BOUNDS, Ball, observer

PIXEL = 0.036


def move_cameras(folder, turns, shifts):
    """Turn each camera in the file about the origin, and then shift it."""
    matrices = dict(np.load(folder / "cameras.npz"))
    for i, (turn, shift) in enumerate(zip(Rotation.from_rotvec(turns).as_matrix(), shifts, strict=True)):
        matrices[f"world_mat_{i}"] @= np.linalg.inv(np.r_[np.c_[turn, shift], [[0, 0, 0, 1]]])
    np.savez(folder / "cameras.npz", **matrices)


def errors(centres, turn, shift):
    """Random, and with no part that turns, shifts or scales the whole frame."""
    turns, shifts = np.random.default_rng(0).normal(size=(2, len(centres), 3))
    shifts, centres = shifts - shifts.mean(0), centres - centres.mean(0)
    return turn * (turns - turns.mean(0)), shift * (
        shifts - centres * np.vdot(shifts, centres) / np.vdot(centres, centres)
    )


def miss(views, exact):
    """In pixels, between the images of points around the object."""
    points = np.r_[np.c_[0.7 * np.eye(3), -0.7 * np.eye(3)], np.ones((1, 6))]
    one, other = (np.array([view.camera.projection @ points for view in each]) for each in (views, exact))
    return np.linalg.norm(one[:, :2] / one[:, 2:] - other[:, :2] / other[:, 2:], axis=1).mean()


def test_all_that_is_tied_to_a_camera_moves_as_if_its_file_had_changed(lit, tmp_path):
    folder = shutil.copytree(lit, tmp_path / "moved")
    move_cameras(folder, *np.random.default_rng(0).normal(0, 0.01, (2, 12, 3)))
    pixels, wanted = (observer(each, ("normal", "olat")).pixels for each in (lit, folder))
    poses, before = Poses(BOUNDS, pixels), fingerprint(pixels)
    poses.begin_at([view.camera for view in wanted.views])
    pixels.move(poses.motions())
    ours, theirs = (each.batch(pixels.drawn[::37].clone()) for each in (pixels, wanted))
    for name in ("origins", "directions", "rotation"):
        torch.testing.assert_close(getattr(ours, name), getattr(theirs, name))
    torch.testing.assert_close(ours.cues["normal"], theirs.cues["normal"], atol=1e-3, rtol=0)
    points, others = theirs.origins + 5.5 * theirs.directions, (ours.view + 1) % 12
    assert (pixels.rows_at(others, points[:, None]) == wanted.rows_at(others, points[:, None])).float().mean() > 0.99
    torch.testing.assert_close(*(LightRig(BOUNDS, each)(ours.view, points)[0] for each in (pixels, wanted)))
    assert fingerprint(pixels) == before
    scored = as_refined(pixels.views, {"cameras": {3: wanted.views[3].camera.projection}})
    np.testing.assert_allclose(scored[3].cues["normal"](), wanted.views[3].cues["normal"](), atol=1e-5)
    assert miss(scored[3:4], wanted.views[3:4]) < 1e-6 and scored[2] is pixels.views[2]


@pytest.mark.parametrize("quantity", ["depth", "surface", "normal", "closest"])
def test_gradients_in_the_poses_match_finite_differences(dented, quantity):
    observe = observer(dented, count=600)
    step, pixels = observe(Ball(0.7, centre=(0.1, 0, 0.05), ripple=0.001)), observe.pixels
    poses = Poses(BOUNDS, pixels)
    facing = (step.rendering.normal * step.batch.directions).sum(1).detach()
    chosen = step.batch.pixel[(step.rendering.closest - 0.06).abs() < 0.04 if quantity == "closest" else facing < -0.6]

    def value(steps):
        poses.steps.data = steps
        pixels.move(poses.motions())
        batch = pixels.batch(chosen)
        values = getattr(following(step.render(held(batch)), batch), quantity)
        return values.double().sum()

    zero = torch.zeros(12, 6)
    (gradient,) = torch.autograd.grad(value(zero), poses.steps)
    ways = torch.randn(6, 12, 6, generator=torch.Generator().manual_seed(0))
    slopes = torch.stack([(value(3e-3 * way) - value(-3e-3 * way)).detach() / 6e-3 for way in ways])
    assert ((ways * gradient).sum((1, 2)) - slopes).norm() < 0.08 * slopes.norm()


@pytest.mark.parametrize("own", ["none", "random", "one bumped", "in depth"])
def test_the_motion_of_the_whole_frame_is_told_from_the_cameras_own(own):
    _, rotations, centres = map(np.array, zip(*scenes.cameras(), strict=True))
    whole = np.c_[np.tile([0.01, -0.02, 0.005], (12, 1)), [0.03, 0.01, -0.02] + 0.004 * centres]
    twists = np.hstack(errors(centres, 0.01, 0.01)) * (own == "random")
    twists[3] += 0.1 * (own == "one bumped")
    if own == "in depth":
        depths = np.cos(2 * np.pi * np.arange(12) / 12)
        twists[:, 3:] = 0.05 * depths[:, None] * rotations[:, 2]
    found = drift(whole + twists, np.array([np.kron(np.eye(2), each) for each in rotations]), centres)
    np.testing.assert_allclose(found, whole, atol=1e-3)


@pytest.mark.parametrize(("step", "kept"), [(1, [3, 5]), (9, [5])])
def test_confirmed_poses_that_hardly_moved_are_restored_in_the_end(dented, step, kept):
    pixels, clock = observer(dented).pixels, Clock(0, 10, torch.device("cpu"))
    poses = Poses(BOUNDS, pixels)
    poses.begin_at([view.camera for view in pixels.views])
    poses.steps.data[[3, 5], 3] = torch.tensor([0.1, 0.5]) * PIXEL / poses.basis[0, 3].norm()
    clock.advance(step)
    poses.refresh(Ball(), clock)
    assert (poses.twists().norm(dim=1) > 1e-6).nonzero()[:, 0].tolist() == kept


def test_silhouettes_correct_wrong_poses_and_leave_right_ones(tmp_path):
    folder = scenes.write(tmp_path, scenes.snowman, side=80)
    exact = read_capture(folder).views
    assert aimed(exact, Inspection(exact).sights) is exact
    cut = [replace(exact[0], mask=exact[0].mask & (np.arange(80) < 50)), *exact[1:]]
    assert aimed(cut, Inspection(cut).sights) is cut
    move_cameras(folder, *errors(np.array([view.camera.centre for view in exact]), 0.01, 0.08))
    wrong = read_capture(folder).views
    assert miss(aimed(wrong, Inspection(wrong).sights), exact) < miss(wrong, exact) / 4


@pytest.mark.parametrize("near", [True, False])
@pytest.mark.parametrize("frame", ["camera", "world"])
def test_exported_lights_are_those_that_training_used(lit, tmp_path, near, frame):
    folder = shutil.copytree(lit, tmp_path / "capture", ignore=shutil.ignore_patterns("polar", "image", "albedo"))
    (folder / "lights.json").write_text(json.dumps({"frame": frame, "lights": leds.rig(near=near)}))
    bounds, views = replace(BOUNDS, scale=2.0, centre=(0.1, 0.2, 0.0)), read_capture(folder).views[::6]
    pixels = Pixels(views, visual_hull(views, bounds), ["olat"], 1, torch.device("cpu"))
    rig, points = LightRig(bounds, pixels, learn_position=True, learn_direction=True), torch.eye(3) / 3
    for parameter in rig.parameters():
        parameter.data.normal_(0, 0.1, generator=torch.Generator().manual_seed(0))
    arriving = rig(torch.tensor([1, 1, 1]), points)[0]
    given = views[1].lights()
    new = rig.corrected(given, views[1].camera.rotation, bounds.scale)
    for i in range(8):
        light = {"direction": new.axis[i], "mu": new.mu[i], "intensity": new.intensity[i] / given.intensity[i]}
        light |= {"position": new.position[i, :3]} if near else {}
        towards, strength = leds.arriving(light, np.eye(3), 0, bounds.to_world(points.numpy()))
        np.testing.assert_allclose(arriving.direction[..., i].detach().T, towards, atol=1e-5)
        np.testing.assert_allclose(arriving.strength[:, i].detach(), strength[..., 0] * 4**near, rtol=1e-3, atol=1e-4)


def test_a_run_finds_the_poses_and_its_files_go_into_the_capture(lit, tmp_path):
    folder, run = shutil.copytree(lit, tmp_path / "capture"), tmp_path / "run"
    exact, powers = read_capture(lit).views, np.array([1.05, 0.95, 1, 1.08, 0.92, 1, 0.96, 1.04])
    turns, shifts = errors(np.array([view.camera.centre for view in exact[:11]]), 0.03, 0.03)
    move_cameras(folder, turns, shifts)
    given = read_capture(folder).views
    lights = [
        each | {"intensity": [*each["intensity"] * np.full(3, by)]} for each, by in zip(leds.rig(), powers, strict=True)
    ]
    (folder / "lights.json").write_text(json.dumps({"frame": "camera", "black_level": 0, "lights": lights}))

    result = recon.train(folder, run, overrides=scenes.quick(150, "components.poses.learn=true", "data.holdout=11"))
    assert np.abs(scenes.dented_ball(trimesh.load_mesh(result.mesh).vertices)).mean() < PIXEL / 5
    again = tmp_path / "again"
    recon.export(shutil.copy(run / "last.ckpt", tmp_path), tmp_path / "mesh.ply", 16, refined=again)
    for name in ("cameras.npz", "lights.json", "changes.json"):
        assert (again / name).read_bytes() == (run / "refined" / name).read_bytes()
        shutil.copy(again / name, folder)
    with pytest.raises(recon.ReconError, match="give another --refined"):
        recon.export(run, tmp_path / "mesh.ply", refined=folder)
    with pytest.raises(recon.ReconError, match="would replace the cameras and lights"):
        recon.train(run / "refined", run, overwrite=True)
    views = read_capture(folder).views
    assert miss(views, exact) < miss(given, exact) / 2
    assert miss(views[11:], exact[11:]) < 1e-6
    np.testing.assert_allclose(views[4].lights().intensity, exact[4].lights().intensity, rtol=0.02)
    assert json.loads((folder / "lights.json").read_text())["black_level"] == 0
    reported = [each["turn"] for each in json.loads((again / "changes.json").read_text())["views"].values()]
    made = Rotation.from_matrix([a.camera.rotation.T @ b.camera.rotation for a, b in zip(views, given, strict=True)])
    np.testing.assert_allclose(reported, np.degrees(made.magnitude()[:11]), atol=1e-3)


def test_a_run_that_refined_nothing_has_nothing_to_export(trained, tmp_path, capsys):
    assert not (trained.folder / "refined").exists()
    assert (
        main(["export", str(trained.folder), "--out", str(tmp_path / "a.ply"), "--refined", str(tmp_path / "b")]) == 2
    )
    assert "components.poses.learn" in capsys.readouterr().err
    assert not any(tmp_path.iterdir())
