import math

import numpy as np
import pytest
import torch

from recon.models import brdf, transport
from recon.models.cached_field import CachedField
from recon.models.clock import Clock
from recon.models.lighting import illuminate
from tests import room, scenes
from tests.models.shapes import BOUNDS, CPU, Ball, observer


def cached(shape, cell=1):
    class Shape(Ball):
        def distance(self, points):
            return torch.from_numpy(shape(points.numpy())).float()

    cache = CachedField(BOUNDS, cell, 1)
    cache.refresh(Shape(), Clock(0, 1, CPU))
    return cache


@pytest.mark.parametrize("seed", range(3))
def test_specular_lobe_is_the_textbook_ggx(seed):
    random = np.random.default_rng(seed)
    n, v, light = (each / np.linalg.norm(each) for each in random.normal([0, 0, 3], 1, (3, 3)))
    alpha, h = random.uniform(0.1, 0.6), (v + light) / np.linalg.norm(v + light)
    density = 1 / (np.pi * alpha**2 * (n @ h) ** 4 * (1 + (1 / (n @ h) ** 2 - 1) / alpha**2) ** 2)
    masking = math.prod(2 / (1 + np.sqrt(1 + alpha**2 * (1 / (n @ each) ** 2 - 1))) for each in (v, light))
    arguments = map(torch.tensor, (n[None], v[None], light[:, None, None], [[alpha]], np.zeros(3)))
    expected = n @ light / np.pi, density * masking / (4 * n @ v), (1 - light @ h) ** 5
    assert [each.item() for each in brdf.lobes(*arguments)] == pytest.approx(expected, rel=1e-4)


def test_a_ball_casts_its_shadow_unless_the_light_is_before_it():
    surface = cached(lambda p: np.minimum(scenes.ball(p, 0.3), p[:, 2] + 0.6))
    x = torch.linspace(-0.9, 0.9, 61)
    points, up = torch.stack([x, 0 * x, 0 * x - 0.6], 1), torch.tensor([[0, 0, 1.0]]).expand(61, 3)
    overhead, below_the_ball = [0, 0, 1, 0, 0, 0, -1, 0], [0, 0, -0.4, 1, 0, 0, -1, 0]
    arriving = illuminate(torch.tensor([overhead, below_the_ball]).T[:, None], points)
    shadow = transport.shadowed(surface, points, up, arriving, torch.arange(122))
    assert torch.equal(shadow[:, 0][(x.abs() - 0.3).abs() > 0.02], (x.abs() < 0.3)[(x.abs() - 0.3).abs() > 0.02])
    assert not shadow[:, 1].any()


@pytest.mark.parametrize(("shape", "point", "dented"), [(scenes.dented_ball, 0.65, True), (scenes.ball, 0.8, False)])
def test_bounced_light_in_a_spherical_dent_is_its_share_of_the_sphere(lit, shape, point, dented):
    # Inside a sphere, the form factor to any patch is its share of the area: for a cap, depth over diameter.
    pixels, count = observer(lit, cues=["olat"]).pixels, 4000
    pixels.cues["olat"][1:] = 1
    points, normals = (torch.tensor([[x, 0, 0]]).expand(count, 3) for x in (point, 1.0))
    jitter = torch.rand(count, 2, generator=torch.Generator().manual_seed(0))
    view, black = torch.zeros(count, dtype=torch.long), torch.zeros(count, 3)
    light = transport.bounced(cached(shape, 0.2), pixels, view, points, normals, black, jitter, 8)
    depth = (1.35**2 + 0.8**2 - 0.7**2) / 2.7 - 0.65
    assert light.mean().item() == pytest.approx(depth / 1.4 if dented else 0, rel=0.2)


def test_a_dent_mirrors_its_own_wall_only_below_the_rim(lit):
    pixels, angles = observer(lit, cues=["olat"]).pixels, torch.tensor([4.0, 8, 20, 90]).deg2rad()
    pixels.cues["olat"][1:] = 1
    points, normals = (torch.tensor([[x, 0, 0]]).expand(4, 3) for x in (0.65, 1.0))
    # From the dent's bottom, its rim stands 14 degrees high.
    rays, view = torch.stack([-angles.sin(), angles.cos(), 0 * angles], 1), torch.zeros(4, dtype=torch.long)
    seen = transport.mirrored(cached(scenes.dented_ball, 0.2), pixels, view, points, normals, rays)
    assert seen.mean((1, 2)).tolist() == [1, 1, 0, 0]


def test_sheen_of_a_smooth_surface_is_fresnels():
    cosine = np.linspace(0.05, 1, 20)
    assert brdf.sheen(torch.tensor(cosine), torch.tensor(0.0)) == pytest.approx(sum(room.fresnel(cosine)) / 2, abs=0.04)


def test_hemisphere_is_cosine_weighted():
    normals = torch.nn.functional.normalize(torch.randn(500, 3, generator=torch.Generator().manual_seed(0)), dim=1)
    directions = transport._hemisphere(normals, torch.rand(500, 2, generator=torch.Generator().manual_seed(1)), 64)
    torch.testing.assert_close(directions.norm(dim=0), torch.ones(500, 64))
    torch.testing.assert_close(directions.mean(2).T, normals * 2 / 3, atol=0.04, rtol=0)
