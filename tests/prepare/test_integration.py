from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from recon.prepare import integration
from recon.prepare.integration import integrate
from recon.prepare.poisson import Poisson

SIZE = 64
INTRINSICS = np.array([[200.0, 3, 20], [0, 220, 40], [0, 0, 1]])
ROWS, COLUMNS = np.mgrid[:SIZE, :SIZE]
RAYS = np.stack([COLUMNS, ROWS, np.ones_like(ROWS)], -1) @ np.linalg.inv(INTRINSICS).T
FULL = np.ones((SIZE, SIZE), bool)


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def plane(normal, point=(0, 0, 1)):
    normal = unit(np.array(normal, float))
    return np.tile(normal, (SIZE, SIZE, 1)), (normal @ point) / (RAYS @ normal)


def sphere(centre, radius):
    centre = np.array(centre)
    along, square = RAYS @ centre, (RAYS**2).sum(-1)
    discriminant = along**2 - square * (centre @ centre - radius**2)
    depth = (along - np.sqrt(np.abs(discriminant))) / square
    return (RAYS * depth[..., None] - centre) / radius, depth, discriminant > 0


def ramp():
    """A strip that leaves a wall along its top edge, and stands 20 pixels proud of it at the bottom."""
    normals, depth = plane((0, 0, -1))
    tilted, nearer = plane((0, -0.5, -1), RAYS[16, 0])
    strip = (ROWS > 16) & (COLUMNS >= 20) & (COLUMNS < 44)
    normals[strip], depth[strip] = tilted[strip], nearer[strip]
    return normals, depth


def errors(depth, truth):
    """In pixel widths, after the best scale."""
    ratio = np.log(depth / truth)
    return np.abs(ratio - np.median(ratio)) * 210


def test_a_tilted_plane_is_exact():
    normals, truth = plane((1.2, -0.7, -1))
    depth, region = integrate(normals[FULL], FULL, INTRINSICS)
    assert errors(depth, truth[FULL]).max() < 1e-3
    assert np.median(depth) == pytest.approx(1)
    assert not region.any()


def test_a_sphere_off_the_axis_is_exact():
    normals, truth, mask = sphere((0.06, -0.04, 1), 0.13)
    depth, region = integrate(normals[mask].astype(np.float32), mask, INTRINSICS)
    assert np.percentile(errors(depth, truth[mask]), 99) < 0.01
    assert (region == 0).mean() > 0.95


def test_a_large_map_is_thinned_and_filled_in_exactly(monkeypatch):
    monkeypatch.setattr(integration, "PIXELS", 250)
    normals, truth, mask = sphere((0.06, -0.04, 1), 0.13)
    depth, region = integrate(normals[mask], mask, INTRINSICS)
    assert np.percentile(errors(depth, truth[mask]), 99) < 0.01
    assert (region == 0).mean() > 0.85  # all but the rim, whose pixels are three times as wide


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_step_stays_sharp(noise):
    normals, truth = ramp()
    normals = unit(normals + np.random.default_rng(0).normal(0, noise, normals.shape))
    depth, region = integrate(normals[FULL], FULL, INTRINSICS)
    found, true = (np.diff(np.log(values.reshape(SIZE, SIZE)[-1])) * 210 for values in (depth, truth))
    # A smooth fit would spread each step over the whole row.
    assert found[[19, 43]] == pytest.approx(true[[19, 43]], rel=0.3)
    assert np.abs(np.delete(found, [19, 43])).max() < 0.3
    assert (region == 0).mean() > 0.99  # the strip hangs on by its top edge


def test_a_ball_before_a_wall_is_its_own_region():
    normals, truth, ball = sphere((0.06, -0.04, 1), 0.13)
    normals[~ball] = 0, 0, -1
    depth, region = (values.reshape(SIZE, SIZE) for values in integrate(normals[FULL], FULL, INTRINSICS))
    assert (region[ball] == 0).mean() > 0.9
    assert (region[~ball] != 0).all()
    assert errors(depth[region == 0], truth[region == 0]).mean() < 0.1


def test_a_loose_wall_is_put_behind_what_hides_it():
    # A pillar of radius 30 pixels, whose right contour lies just past column 39.
    sine = np.minimum((COLUMNS - 9.2) / 30, 1)
    normals = np.stack([sine, 0 * sine, -np.sqrt(1 - sine**2)], -1)
    normals[:, 40:] = 0, 0, -1
    distant = np.array([[1e4, 0, 32], [0, 1e4, 32], [0, 0, 1]])
    depth = integrate(normals[FULL], FULL, distant).depth.reshape(SIZE, SIZE)
    assert np.log(depth[:, 40] / depth[:, 39]).min() * 1e4 > 15


def test_holes_are_bridged():
    normals, truth = plane((0.5, 0.3, -1))
    normals[30:35] = normals[np.random.default_rng(0).random(FULL.shape) < 0.2] = np.nan
    depth, region = integrate(normals[FULL], FULL, INTRINSICS)
    assert errors(depth, truth[FULL]).max() < 1e-3
    assert not region.any()


def test_wild_normals_do_only_local_harm():
    random = np.random.default_rng(0)
    normals, truth = plane((0.5, 0.3, -1))
    wild = random.random(FULL.shape) < 0.02
    normals[wild] = unit(random.normal(size=(wild.sum(), 3)))
    assert errors(integrate(normals[FULL], FULL, INTRINSICS).depth, truth[FULL]).mean() < 0.3


def test_components_are_numbered_by_size():
    normals, truth = plane((0.5, 0.3, -1))
    expected = np.full(FULL.shape, -1)
    expected[30:, 10:], expected[5:20, 5:20], expected[25, 3:30], expected[0, 0] = range(4)
    mask = expected >= 0
    depth, region = integrate(normals[mask], mask, INTRINSICS)
    assert (region == expected[mask]).all()
    for label in range(4):
        assert errors(depth[region == label], truth[expected == label]).max() < 1e-3
        assert np.median(depth[region == label]) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("normal", [np.nan, 0, (0, 0, 1), (1, 0, 0)])
@pytest.mark.parametrize("mask", [FULL, ~FULL, (ROWS + COLUMNS) % 2 == 0, COLUMNS == 3, FULL[:1, :1]])
def test_useless_input_gives_a_positive_depth(normal, mask):
    depth, region = integrate(np.full((mask.sum(), 3), normal, np.float32), mask, INTRINSICS)
    assert depth.shape == region.shape == (mask.sum(),)
    assert (np.isfinite(depth) & (depth > 0)).all()


def test_normals_must_fit_the_mask():
    with pytest.raises(ValueError, match="do not fit"):
        integrate(np.zeros((5, 3)), FULL, INTRINSICS)


def test_threads_agree_to_the_bit():
    normals = ramp()[0][FULL]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: integrate(normals, FULL, INTRINSICS), range(3)))
    assert all(np.array_equal(result, results[0]) for result in results)


def test_the_solver_converges_across_very_light_edges():
    random = np.random.default_rng(0)
    index = ROWS * SIZE + COLUMNS
    first, second = np.append(index[:, :-1], index[:-1]), np.append(index[:, 1:], index[1:])
    block = (ROWS // 13 * SIZE + COLUMNS // 9).ravel()
    weights = np.where(block[first] == block[second], 1, 1e-4) * random.uniform(0.1, 1, len(first))
    truth = random.normal(size=SIZE**2) + block % 7
    solution = Poisson(first, second, SIZE**2).solve(truth[second] - truth[first], weights, steps=20)
    assert np.ptp(solution - truth) < 1e-3
