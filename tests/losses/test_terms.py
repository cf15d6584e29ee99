"""Each term, on a ball that is wrong in one way: going downhill must make it less wrong."""

from dataclasses import replace

import pytest
import torch

from recon.losses.curvature import Curvature
from recon.losses.eikonal import Eikonal
from recon.losses.mask import Mask
from recon.losses.normal import Normal
from recon.losses.thinness import Thinness
from tests import scenes
from tests.models.shapes import Ball, observer


@pytest.fixture(scope="module")
def ball(tmp_path_factory):
    return scenes.write(tmp_path_factory.mktemp("ball"), scenes.ball)


def downhill(term, observe, name, **wrong):
    field = Ball(**wrong)
    return -torch.autograd.grad(term(observe(field)), getattr(field, name))[0]


@pytest.mark.parametrize("patches", [False, True])
@pytest.mark.parametrize("penalty", ["squared", "robust"])
def test_normal_recentres_and_smooths(ball, penalty, patches):
    observe, term = observer(ball, patches=patches), Normal(penalty)
    offset = torch.tensor([0.04, -0.03, 0.05])
    assert torch.cosine_similarity(downhill(term, observe, "centre", centre=offset.tolist()), -offset, 0) > 0.9
    assert downhill(term, observe, "ripple", ripple=0.005) < 0 < downhill(term, observe, "ripple", ripple=-0.005)


def test_robust_normal_gives_way_to_outliers(ball):
    observe = observer(ball)

    def growth(term):
        return term(observe(Ball(ripple=0.03))) / term(observe(Ball(ripple=0.005)))

    assert growth(Normal("robust", scale=0.05)) < growth(Normal("squared")) / 2


@pytest.mark.parametrize("measure", ["distance", "opacity"])
def test_mask_grows_a_small_ball_and_shrinks_a_large_one(ball, measure):
    observe, term = observer(ball), Mask(measure)
    assert downhill(term, observe, "radius", radius=0.85) < 0 < downhill(term, observe, "radius", radius=0.75)


def test_mask_is_unbiased_to_a_tenth_of_a_pixel(ball):
    observe = observer(ball, count=16384)
    assert downhill(Mask(), observe, "radius", radius=0.8036) < 0 < downhill(Mask(), observe, "radius", radius=0.7964)


def test_mask_pulls_harder_on_finer_images_only_up_to_the_usual_size(ball):
    def pull(pixels):
        step = observer(ball)(field := Ball(radius=0.9))
        field.bounds = replace(field.bounds, footprint=1 / pixels)
        return torch.autograd.grad(Mask()(step), field.radius)[0].item()

    assert pull(240) == pytest.approx(2 * pull(120), rel=0.1)
    assert pull(960) == pytest.approx(pull(240) / 2, rel=0.1)


@pytest.mark.parametrize("radius", [0.797, 0.803])
def test_balance_stiffens_the_mask_against_a_steady_error(ball, radius):
    step, pulls = observer(ball, count=16384)(field := Ball(radius=radius)), []
    for term in (Mask(learn_offset=True), Mask(learn_offset=True, balance=True)):
        losses = [term(step) for _ in range(100)]
        pulls.append(torch.autograd.grad(losses[-1], field.radius, retain_graph=True)[0])
    assert pulls[1] / pulls[0] > 2 and pulls[1] * (radius - 0.8) > 0


def test_eikonal_restores_a_unit_gradient(ball):
    observe = observer(ball)
    assert downhill(Eikonal(), observe, "slope", slope=1.3) < 0 < downhill(Eikonal(), observe, "slope", slope=0.7)
    assert Eikonal()(observe(Ball(slope=1.5))).item() == pytest.approx(0.25, rel=1e-4)


def test_curvature_flattens_ripples(ball):
    observe, term = observer(ball), Curvature()
    assert downhill(term, observe, "ripple", ripple=0.01) < 0 < downhill(term, observe, "ripple", ripple=-0.01)
    # Normals one pixel apart on a sphere differ by that distance over its radius.
    assert term(observe(Ball())).item() == pytest.approx(0.036 / 0.8, rel=0.05)


def settle(term, step, rounds=300):
    """Fit the term's own parameters to a fixed step."""
    optimizer = torch.optim.Adam(term.parameters(), 2e-3)
    for _ in range(rounds):
        optimizer.zero_grad()
        (loss := term(step)).backward(inputs=list(term.parameters()), retain_graph=True)
        optimizer.step()
    return loss.item()


def test_normal_learns_a_planted_flattening(ball):
    step = observer(ball)(Ball())
    step.clock.advance(1)
    flattened = step.batch.cues["normal"] - 0.2 * step.batch.rotation[:, 2]
    step.batch.cues["normal"] = torch.nn.functional.normalize(flattened, dim=1)
    assert settle(Normal(learn_bias=True), step) < Normal()(step) / 4


@pytest.mark.parametrize(("wrong", "expected"), [({}, 0), ({"radius": 0.8144, "centre": (0.0, 0.0, 0.02)}, 0.4)])
def test_mask_learns_an_offset_only_if_outlines_disagree(ball, wrong, expected):
    term, step = Mask(learn_offset=True), observer(ball, count=8192)(Ball(**wrong))
    settle(term, step)
    offset = term.offset(step.batch, step.rendering.closest / 0.036, step.per_pixel)
    assert offset.item() == pytest.approx(expected, abs=expected / 2)


@pytest.mark.parametrize(("wall", "expected"), [(5, 3.5), (1, 0), (12, 0)])
def test_thinness_is_the_excess_thickness_of_thin_walls(dented, wall, expected):
    class Shell(Ball):
        def forward(self, points):
            distance, gradient = super().forward(points)
            inner = -distance - wall * 0.036
            return torch.maximum(distance, inner), torch.where((distance > inner)[:, None], gradient, -gradient)

    assert Thinness()(observer(dented)(Shell())).item() == pytest.approx(expected, abs=0.4)
