import itertools
import math

import pytest
import torch

from recon.data.bounds import lattice_points
from recon.kernels.lattice import Lattice
from recon.kernels.levels import Levels
from recon.kernels.reference import Backend
from tests.kernels.cases import LEVELS, parameters


def test_features_match_a_scalar_look_up():
    points, table, _, _ = parameters(0, count=12, dtype=torch.float64)
    features = Backend().encode(points, table, LEVELS)[0]
    first = 0
    for level in range(LEVELS.count):
        scale = 4 * 1.9**level - 1
        side = math.ceil(scale) + 1
        rows = min(math.ceil(side**3 / 8) * 8, 512)
        for point, ours in zip(points.tolist(), features, strict=True):
            position, expected = [(each + 1) / 2 * scale + 0.5 for each in point], 0
            for x, y, z in itertools.product(*((int(each), int(each) + 1) for each in position)):
                index = x + y * side + z * side**2 if side**3 <= rows else x ^ y * 2654435761 ^ z * 805459861
                weight = math.prod(1 - abs(p - node) for p, node in zip(position, (x, y, z), strict=True))
                expected = expected + weight * table[first + index % 2**32 % rows]
            torch.testing.assert_close(ours[2 * level : 2 * level + 2], expected, atol=1e-5, rtol=0)
        first += rows
    assert first == len(table)


def test_layout_has_the_size_of_instant_ngps_default_grid():
    # Resolutions 16, 32, 64 are dense, and the other 13 levels fill their tables.
    assert Levels(16, 16, 2.0, 19).offsets[-1] == 16**3 + 32**3 + 64**3 + 13 * 2**19


@pytest.mark.parametrize("seed", range(3))
def test_spatial_gradient_matches_finite_differences(seed):
    points, *weights = parameters(seed, dtype=torch.float64)
    gradient = Backend().sdf(points, *weights, LEVELS)[1]
    for axis, step in enumerate(torch.eye(3, dtype=torch.float64) * 1e-7):
        ahead, behind = (Backend().distance(points + sign * step, *weights, LEVELS) for sign in (1, -1))
        torch.testing.assert_close(gradient[:, axis], (ahead - behind) / 2e-7, atol=1e-5, rtol=1e-5)


def test_parameter_gradients_match_finite_differences():
    points, *weights = parameters(4, count=9, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda *each: Backend().sdf(points, *each, LEVELS), weights, fast_mode=True)


def test_trace_brackets_a_sphere_or_finds_the_closest_approach():
    lattice = Lattice(lattice_points((81,) * 3, 0.025).norm(dim=-1) - 0.5, 0.025)
    origins = torch.tensor([[0, 0, -1.0], [0.3, 0, -1], [0.52, 0, -1]])
    directions, band = torch.tensor([[0, 0, 1.0]] * 3), torch.tensor(0.04)
    depths = Backend().trace(lattice, origins, directions, torch.full((3,), 2.0), band, torch.full((3,), 0.5), 8)
    distance = (origins[:, None] + depths[..., None] * directions[:, None]).norm(dim=-1) - 0.5
    strata = 0.04 - 0.08 * (torch.arange(7) + 0.5) / 7
    torch.testing.assert_close(distance[:2, :7], strata.expand(2, 7), atol=1e-3, rtol=0)
    assert distance[2].min() == pytest.approx(0.02, abs=1e-3)
