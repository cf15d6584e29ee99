"""The terms on LED images, albedo and depth: going downhill must make a wrong ball less wrong."""

import shutil
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from recon.data.capture import Capture
from recon.data.readers import read_capture
from recon.losses.albedo import Albedo
from recon.losses.depth import Depth
from recon.losses.near_field import NearField
from recon.losses.normal import Normal
from recon.losses.relit import Relit
from recon.models.clock import Clock
from recon.models.components.gains import Gains
from recon.models.components.lights import LightRig
from recon.models.components.material import Reflectance
from recon.models.components.occluder import Occluder
from recon.prepare.depth import with_depth
from tests import leds, scenes
from tests.models.shapes import BOUNDS, CPU, Ball, observer


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    folder = leds.write(tmp_path_factory.mktemp("ball"), scenes.ball, leds.rig())
    (folder / "normal_gt").rename(folder / "normal")
    (folder / "depth").mkdir()
    for i, (intrinsics, rotation, centre) in enumerate(scenes.cameras()):
        mask, points, _ = scenes.trace(scenes.ball, intrinsics, rotation, centre, 64)
        cv2.imwrite(str(folder / f"depth/{i:03}.tiff"), ((points - centre) @ rotation[2] * mask).astype(np.float32))
    return folder


def true_material(points, gain=1.0):
    albedo = (0.45 + 0.2 * (5 * points + torch.arange(3)).sin()) * gain
    return Reflectance(albedo, 0 * albedo, torch.full_like(albedo[:, :1], 0.3), torch.zeros(3))


def evaluate(term, folder, field, **replaced):
    observe = observer(folder, cues=term.cues, blur=0.004)
    parts = {"material": true_material, "occluder": Occluder(BOUNDS, observe.pixels), "gains": lambda _, albedo: albedo}
    parts["occluder"].refresh(field, Clock(0, 1, CPU))
    if "olat" in term.cues:
        parts["lights"] = LightRig(BOUNDS, observe.pixels)
    return term(observe(field, parts | replaced))


def downhill(term, folder, name, **wrong):
    field = Ball(**wrong)
    return -torch.autograd.grad(evaluate(term, folder, field), getattr(field, name))[0]


@pytest.mark.parametrize("term", [NearField(), Albedo(), Relit(), Depth("none")], ids=lambda term: type(term).__name__)
def test_the_truth_scores_best_and_a_shifted_ball_returns(ball, term):
    offset = torch.tensor([0.02, -0.015, 0.025])
    assert evaluate(term, ball, Ball()) < evaluate(term, ball, Ball(centre=offset.tolist())) / 2
    assert torch.cosine_similarity(downhill(term, ball, "centre", centre=offset.tolist()), -offset, 0) > 0.8


@pytest.mark.parametrize("term", [NearField(), Relit(), Depth("region"), Depth("view", tolerance=0.1)])
def test_ripples_flatten(ball, term):
    assert downhill(term, ball, "ripple", ripple=0.005) < 0 < downhill(term, ball, "ripple", ripple=-0.005)


def test_depth_ignores_each_views_scale_unless_told_not_to(ball, tmp_path):
    scaled = shutil.copytree(ball, tmp_path / "scaled")
    for i, path in enumerate(sorted(scaled.glob("depth/*"))):
        scenes.edit_image(path, lambda image, i=i: image * (1 + i))
    assert evaluate(Depth("view"), scaled, Ball()).item() == pytest.approx(
        evaluate(Depth("view"), ball, Ball()).item(), rel=0.02
    )
    assert evaluate(Depth("view"), scaled, Ball()) < 0.2 and evaluate(Depth("none"), scaled, Ball()) > 100


def test_integrated_depth_is_the_true_one_up_to_scale(ball):

    view = read_capture(ball).views[4]
    integrated = with_depth(Capture((replace(view, cues={"normal": view.cues["normal"]}),))).views[0].cues["depth"]()
    ratio = integrated[:, 0] / view.cues["depth"]()[:, 0]
    assert np.median(np.abs(ratio / np.median(ratio) - 1)) < 3e-4


def test_gains_put_views_on_one_scale(ball, tmp_path):
    dimmed = shutil.copytree(ball, tmp_path / "dimmed")
    scenes.edit_image(dimmed / "albedo/003.png", lambda image: image // 2)
    scaled = []
    for folder in (ball, dimmed):
        observe = observer(folder, cues=["albedo"])
        batch = observe(Ball()).batch
        scaled.append(Gains(BOUNDS, observe.pixels)(batch.view, batch.cues["albedo"]))
    torch.testing.assert_close(*scaled, atol=2e-3, rtol=0)


def test_a_view_that_the_others_contradict_counts_less(ball, tmp_path):
    spoiled = shutil.copytree(ball, tmp_path / "spoiled")
    scenes.edit_image(spoiled / "normal/003.png", lambda image: image[..., [0, 2, 1]].copy())
    assert evaluate(Normal(agreement=0.15), spoiled, Ball()) < evaluate(Normal(), spoiled, Ball()) / 5


def test_normals_without_confidence_do_not_count(ball, tmp_path):
    spoiled = shutil.copytree(ball, tmp_path / "spoiled")
    scenes.edit_image(spoiled / "normal/003.png", lambda image: image[..., [0, 2, 1]].copy())
    shutil.copytree(ball / "mask", spoiled / "confidence")
    scenes.edit_image(spoiled / "confidence/003.png", np.zeros_like)
    with_it, without = (
        Normal()(observer(spoiled, cues=cues)(Ball())) for cues in (["normal", "confidence"], ["normal"])
    )
    assert with_it < without / 10
