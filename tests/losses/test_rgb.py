"""The rgb term, its components, and the regularisers of the papers that use it."""

import numpy as np
import pytest
import torch

from recon.kernels import Backend, backend
from recon.kernels.levels import Levels
from recon.losses.laplacian import Laplacian
from recon.losses.rgb import Rgb
from recon.losses.smoothing import Smoothing
from recon.models.components.appearance import Appearance
from recon.models.components.exposure import Exposure
from recon.models.components.occluder import Occluder
from recon.models.components.radiance_network import RadianceNetwork
from recon.models.shading import Hits, Radiance
from recon.models.texture import look_up
from tests import room, scenes
from tests.models.shapes import BOUNDS, CPU, Ball, observer


@pytest.fixture(scope="module")
def observe(tmp_path_factory):
    folder = room.write(scenes.write(tmp_path_factory.mktemp("room"), scenes.ball), scenes.ball)
    return observer(folder, ("image",), count=1024)


def lit_step(observe, field, shader=Appearance, **exposure):
    torch.manual_seed(0)
    parts = {"appearance": shader(BOUNDS, observe.pixels), "occluder": Occluder(BOUNDS, observe.pixels)}
    step = observe(field, parts | {"exposure": Exposure(BOUNDS, observe.pixels, **exposure)})
    field.backend = backend("auto", CPU)
    for part in step.components.values():
        part.refresh(field, step.clock)
    return step


def fit(step, name, rounds):
    parameters = list(step.components[name].parameters())
    optimizer = torch.optim.Adam(parameters, 1e-2)
    for _ in range(rounds):
        step.outputs.pop(name, None)
        optimizer.zero_grad()
        Rgb()(step).backward(inputs=parameters, retain_graph=True)
        optimizer.step()


@pytest.mark.parametrize("shader", [Appearance, RadianceNetwork])
def test_learned_colour_pulls_a_wrong_ball_back(observe, shader):
    fit(step := lit_step(observe, Ball(), shader), "appearance", 60)
    for radius in (0.77, 0.83):
        field = Ball(radius)
        (slope,) = torch.autograd.grad(Rgb()(observe(field, step.components)), field.radius)
        assert slope.sign() == np.sign(radius - 0.8)


def test_exposure_finds_planted_gains_and_lends_them_to_new_views(observe):
    step = lit_step(observe, Ball(), learn=True)
    planted = torch.linspace(-0.3, 0.3, 12).exp()[step.batch.view]
    step.outputs["appearance"] = Radiance(step.batch.cues["image"].T / planted, None)
    fit(step, "exposure", 80)
    for training in (True, False):
        gains = step.components["exposure"].train(training)(step.rendering, {})
        assert (gains / planted - 1)[:, step.unmixed > 0.9].abs().mean() < 0.02


def test_a_clipped_pixel_accepts_anything_brighter(observe):
    def loss(predicted):
        step = lit_step(observe, Ball())
        step.batch.cues["image"].fill_(1)
        step.outputs["appearance"] = Radiance(torch.full_like(step.rendering.unit_normal, predicted), None)
        return Rgb()(step).item()

    assert loss(3.0) == pytest.approx(0, abs=1e-7) and loss(0.5) > 0.2


def test_the_room_is_seen_in_the_mirror_direction():
    """With no diffuse colour, two points that mirror one direction at one angle look alike. A third does not."""
    torch.manual_seed(0)
    shader = Appearance(BOUNDS, None)
    shader.overall.data[:3], shader.room.table.data = -1, torch.randn_like(shader.room.table) / 4
    normal = torch.tensor([[0.6, 0, 0.8], [0, 0.6, 0.8], [0, 0.6, 0.8]]).T
    mirror = torch.tensor([[0.0, 0, 1], [0, 0, 1], [0, 0.96, 0.28]]).T
    directions = mirror - 2 * (mirror * normal).sum(0) * normal
    first, second, third = shader.shade(Ball(), Hits(0.8 * normal.T, normal, directions)).total.T
    assert (first / second).log().abs().max() < 0.01 < (first / third).log().abs().max()


def test_a_texture_moves_with_its_points():
    levels, random = Levels(3, 4, 1.5, 10), torch.Generator().manual_seed(0)
    table = torch.randn(levels.offsets[-1], 2, generator=random, dtype=torch.float64)
    points = (torch.rand(5, 3, generator=random, dtype=torch.float64) - 0.5).requires_grad_()
    assert torch.autograd.gradcheck(lambda at: look_up(Backend(), at, table, levels), points)


def test_taps_give_a_balls_gradient_and_laplacian(observe):
    """The tetrahedron also picks up mixed derivatives, but only in the gradient, and in proportion to its size."""
    rendering = observe(Ball()).rendering
    gradient, laplacian = rendering.differences
    torch.testing.assert_close(gradient, rendering.gradient, atol=0.03, rtol=0)
    torch.testing.assert_close(laplacian, 2 / rendering.points.norm(dim=2), atol=0.05, rtol=0)


@pytest.mark.parametrize("term", [Laplacian(), Smoothing(reach=2, crosses=1024)])
def test_regularisers_flatten_ripples(observe, term):
    for ripple in (-0.01, 0.01):
        field = Ball(ripple=ripple)
        assert torch.autograd.grad(term(observe(field)), field.ripple)[0].sign() == np.sign(ripple)


def test_a_first_look_without_gradients_does_not_cut_them_for_others(observe):
    rendering = observe(field := Ball()).rendering
    with torch.no_grad():
        hit = rendering.depth.isfinite() & (rendering.opacity > 0.99)
    assert torch.autograd.grad(rendering.depth[hit].mean(), field.radius)[0] < -1
