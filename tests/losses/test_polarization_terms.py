"""Sign conventions and weights, on a ball that rolled cameras see 20 degrees off their axes."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from recon.losses.azimuth import Azimuth
from recon.losses.stokes import Stokes
from recon.losses.tangent import Tangent
from recon.models.components.appearance import OVERALL_RATE, Appearance
from recon.models.components.exposure import Exposure
from recon.models.components.occluder import Occluder
from recon.models.polarimetry import Noise, reflectances, surprise
from tests import room, scenes
from tests.models.shapes import BOUNDS, Ball, observer

LIGHTS = {"diffuse": {}, "specular": {"diffuse": 0.0, "sky": 1.0}, "mixed": {"sky": 0.35}, "mirrored": {"sign": -1}}
TERMS = [Azimuth, Tangent, Stokes]


@pytest.fixture(scope="module")
def observers(tmp_path_factory):
    def write(name):
        folder = scenes.write(tmp_path_factory.mktemp(name), scenes.ball, 6, squint=0.35)
        return observer(room.write(folder, scenes.ball, 6, squint=0.35, **LIGHTS[name]), ("polar",), count=1024)

    return {name: write(name) for name in LIGHTS}


def look(observe, field=None, diffuse=True):
    field = field or Ball()
    parts = {"occluder": Occluder, "appearance": Appearance, "exposure": Exposure}
    torch.manual_seed(0)
    step = observe(field, {name: cls(BOUNDS, observe.pixels) for name, cls in parts.items()})
    for part in step.components.values():
        part.refresh(field, step.clock)
    # A dielectric's tint and Fresnel curve, with either no room or no diffuse colour.
    overall = step.components["appearance"].overall.data
    overall[3:6], overall[8], overall[[7] if diffuse else [0, 1, 2]] = np.log(0.04) / OVERALL_RATE, 1, -1
    return step


def build(cls):
    return cls(intensity=0) if cls is Stokes else cls()


@pytest.mark.parametrize("cls", TERMS)
def test_the_right_sign_beats_the_mirrored_one(observers, cls):
    assert build(cls)(look(observers["diffuse"])) < build(cls)(look(observers["mirrored"])) / 10


@pytest.mark.parametrize("cls", [Azimuth, Tangent])
def test_perspective_beats_orthographic_off_axis(observers, cls):
    step = look(observers["diffuse"])
    assert cls()(step) < cls(perspective=False)(step) / 10


@pytest.mark.parametrize("cls", [Azimuth, Tangent])
@pytest.mark.parametrize(("truth", "other"), [("diffuse", "specular"), ("specular", "diffuse")])
def test_each_reflection_has_its_own_angle_and_either_takes_both(observers, cls, truth, other):
    step = look(observers[truth])
    assert max(cls(reflection=truth)(step), cls()(step)) < cls(reflection=other)(step) / 30


def test_a_high_degree_must_be_specular(observers):
    term = Azimuth(weigh=False, specular_above=0.05)
    assert term(look(observers["specular"])) < 0.01 < 0.5 < term(look(observers["diffuse"]))


@pytest.mark.parametrize("truth", ["diffuse", "specular"])
def test_stokes_tells_the_two_reflections_apart(observers, truth):
    diffuse = truth == "diffuse"
    right, wrong = (build(Stokes)(look(observers[truth], diffuse=each)) for each in (diffuse, not diffuse))
    assert right < wrong / 10


@pytest.mark.parametrize("cls", [Azimuth, Tangent])
def test_going_downhill_recentres_a_ball_whose_angles_flip(observers, cls):
    offset = torch.tensor([0.04, -0.03, 0.05])
    field = Ball(centre=offset.tolist())
    (slope,) = torch.autograd.grad(cls()(look(observers["mixed"], field)), field.centre)
    assert torch.cosine_similarity(slope, offset, 0) > 0.8


@pytest.mark.parametrize("cls", TERMS)
@pytest.mark.parametrize(
    "stokes", [(0.5, 0, 0), (0, 0, 0), (torch.nan,) * 3], ids=["unpolarized", "black", "saturated"]
)
def test_pixels_with_no_angle_have_no_weight(observers, monkeypatch, cls, stokes):
    observe, field, term = observers["diffuse"], Ball(ripple=0.01), cls()
    monkeypatch.setitem(
        observe.pixels.cues, "polar", torch.tensor(stokes).half().expand_as(observe.pixels.cues["polar"])
    )
    (loss := term(look(observe, field))).backward()
    assert loss == 0
    assert all((each.grad == 0).all() for each in (*field.parameters(), *term.parameters()) if each.grad is not None)


def test_stokes_ignores_angle_maps_that_have_no_degree(observers):
    step = look(observers["diffuse"])
    s0, linear = step.batch.cues["polar"].split([1, 2], 2)
    step.batch.cues["polar"] = torch.cat([s0, 0.3 * s0 * torch.nn.functional.normalize(linear, dim=2)], 2)
    assert Stokes()(step) == 0 < Azimuth()(step)


def test_a_faint_angle_pulls_less_than_a_strong_one(observers):
    def pull(strength, weigh):
        step = look(observers["diffuse"], field := Ball(centre=(0.02, 0, 0)))
        polar = step.batch.cues["polar"] * torch.tensor([1, strength, strength])
        step = replace(step, batch=replace(step.batch, cues={"polar": polar}))
        return torch.autograd.grad(Azimuth(weigh=weigh)(step), field.centre)[0].norm().item()

    assert pull(0.01, True) < pull(1, True) / 100
    assert pull(0.01, False) == pytest.approx(pull(1, False), rel=1e-3)


def test_hidden_views_do_not_count(observers):
    """Behind the ball lie other pixels' angles, which would disagree."""
    assert Tangent(reflection="diffuse")(look(observers["diffuse"])) < 1e-3


@pytest.mark.parametrize("deviation", [0.002, 0.02])
def test_the_noise_is_learned(deviation):
    noise, errors = Noise(), deviation * torch.randn(2000, generator=torch.Generator().manual_seed(0))
    optimizer = torch.optim.Adam(noise.parameters(), 1e-2)
    for _ in range(150):
        optimizer.zero_grad()
        (loss := surprise(errors.square(), noise(torch.full_like(errors, 0.3), 0 * errors), 1).mean()).backward()
        optimizer.step()
    # At the best scale, the likelihood of a Gaussian's draws does not depend on their size.
    assert loss.item() == pytest.approx(0.67, abs=0.05)


def test_reflectances_follow_fresnel():
    cosine = np.linspace(0.05, 0.99, 20)
    s, p = room.fresnel(cosine)
    np.testing.assert_allclose(reflectances(torch.tensor(cosine)), [(s + p) / 2, (s - p) / 2], atol=1e-9)
