import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from recon.data.lights import Lights
from recon.prepare.photometric_stereo import observations, solve

PIXELS = 500
UP = np.array([0.0, 0.0, 1.0])


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def cap(count, degrees):
    """A spiral of directions within an angle of z."""
    index = np.arange(count) + 0.5
    radius, angle = np.sin(np.radians(degrees)) * np.sqrt(index / count), 2.39996 * index
    return np.stack([radius * np.cos(angle), radius * np.sin(angle), np.sqrt(1 - radius**2)], 1)


def render(normals, lights, albedo=(0.6, 0.4, 0.2), gloss=0.0, exponent=1):
    """Lambert and Blinn-Phong, which is not the solver's lobe."""
    lobe = (exponent + 8) / 8 * np.einsum("...i,...i", normals[:, None], unit(lights + UP)).clip(min=0) ** exponent
    lit = np.einsum("...i,...i", normals[:, None], lights).clip(min=0)
    return (np.reshape(albedo, (-1, 1, 3)) + gloss * lobe[..., None]) / np.pi * lit[..., None]


def run(reflected, lights, to_camera=UP):
    to_light = np.broadcast_to(lights.astype(np.float32), reflected.shape)
    return solve(reflected.astype(np.float32), to_light, np.tile(to_camera.astype(np.float32), (len(reflected), 1)))


def degrees(a, b):
    return np.degrees(2 * np.arcsin(np.linalg.norm(a - b, axis=1) / 2))


@pytest.mark.parametrize(("count", "cone", "limit"), [(3, 40, 6), (6, 40, 2), (16, 25, 2), (24, 45, 1), (200, 60, 1)])
def test_matte_normals_and_albedo(count, cone, limit):
    normals, lights = cap(PIXELS, 45), cap(count, cone)
    albedo = np.random.default_rng(0).uniform(0.2, 0.9, (PIXELS, 3))
    estimate = run(render(normals, lights, albedo), lights)
    assert degrees(estimate.normal, normals).mean() < limit
    assert np.abs(estimate.albedo / albedo - 1).mean() < (0.1 if count > 3 else 0.15)
    assert all(part.dtype == np.float32 for part in estimate)


@pytest.mark.parametrize("cone", [45, 25])
@pytest.mark.parametrize(("albedo", "gloss", "exponent"), [(0.5, 0.05, 300), (0.3, 0.2, 30), (0.02, 0.8, 20)])
def test_gloss_and_metal_have_a_fraction_of_lamberts_error(cone, albedo, gloss, exponent):
    normals, lights = cap(PIXELS, 45), cap(24, cone)
    reflected = render(normals, lights, [albedo] * 3, gloss, exponent)
    lambert = unit(np.linalg.lstsq(lights, reflected[..., 0].T)[0].T)
    assert degrees(run(reflected, lights).normal, normals).mean() < degrees(lambert, normals).mean() / 3


def test_highlights_stay_out_of_the_albedo():
    normals, lights = cap(PIXELS, 45), cap(24, 45)
    estimate = run(render(normals, lights, gloss=0.05, exponent=200), lights)
    assert np.abs(estimate.albedo - [0.6, 0.4, 0.2]).mean() < 0.03


def test_unmarked_shadows_and_near_lights():
    rng = np.random.default_rng(0)
    normals, lights = cap(PIXELS, 45), unit(cap(24, 45) - rng.uniform(-0.2, 0.2, (PIXELS, 1, 3)))
    walls = unit(rng.normal(size=(PIXELS, 1, 3)) * [1, 1, 0])
    shadowed = (lights * walls).sum(2, keepdims=True) > 0.2
    assert shadowed.mean() > 0.25
    estimate = run(render(normals, lights) * ~shadowed + 0.003, lights)
    assert degrees(estimate.normal, normals).mean() < 2


def test_observations_undo_falloff_and_keep_the_padding_for_absent_lights():
    centre, offset = np.array([5.0, 0, 0]), np.array([[0, 0, 2.0]])
    position, axis = np.array([[5.0, 0, 0, 1], [7, 0, 0, 1]]), np.tile(UP, (2, 1))
    lights = Lights(position, axis, np.array([0, 2.0]), np.full((2, 3), 4.0), np.arange(2), on_camera=False)
    radiance = np.array([1, 1, np.nan], np.float32)[None, :, None].repeat(3, 2)
    reflected, to_light, to_camera = observations(radiance, lights, centre, offset)
    np.testing.assert_allclose(reflected[0, :, 0], [1, 4, np.nan], rtol=1e-5)
    np.testing.assert_allclose(to_light[0, :2], [-UP, unit(np.array([1, 0, -1]))], atol=1e-6)
    np.testing.assert_allclose(to_camera, [-UP])


def test_confidence_ranks_the_error():
    rng = np.random.default_rng(0)
    normals, lights = cap(PIXELS, 45), cap(16, 40)
    reflected = render(normals, lights)
    estimate = run(reflected * (1 + rng.uniform(0, 0.2, (PIXELS, 1, 1)) * rng.normal(size=(PIXELS, 16, 1))), lights)
    errors = degrees(estimate.normal, normals)[np.argsort(estimate.confidence)]
    assert errors[:100].mean() > 1.7 * errors[-100:].mean()
    assert 0 <= estimate.confidence.min() <= estimate.confidence.max() <= 1


def test_exposure_and_frame_do_not_matter():
    lights, turn = cap(16, 40), Rotation.from_rotvec([2.5, 0.7, -0.4]).as_matrix()
    reflected = render(cap(PIXELS, 60), lights, gloss=0.1, exponent=50)
    first, second = run(reflected, lights), run(reflected * 1e-7, lights @ turn.T, turn @ UP)
    assert degrees(first.normal @ turn.T, second.normal).mean() < 0.05
    assert np.abs(second.albedo * 1e7 - first.albedo).mean() < 1e-3
    np.testing.assert_array_equal(run(reflected, lights).normal, first.normal)


@pytest.mark.filterwarnings("error")
def test_unusable_black_and_wild_pixels():
    normals, lights = cap(PIXELS, 45), np.tile(cap(12, 40), (PIXELS, 1, 1))
    reflected = render(normals, lights)
    reflected[0], reflected[1, 2:, 0], lights[2], reflected[3] = np.nan, np.inf, np.nan, 0
    reflected[4, 3:], reflected[5, 0], reflected[6], reflected[7:, ::4] = np.nan, 1e20, 1e5, np.nan
    estimate = run(reflected, lights)
    assert np.isnan(estimate.normal[:3]).all() and not estimate.confidence[:4].any() and not estimate.albedo[:4].any()
    assert all(np.isfinite(part[3:]).all() for part in estimate)
    assert degrees(estimate.normal, normals)[7:].mean() < 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pixels", [0, 1, 200])
@pytest.mark.parametrize("value", [0.0, 0.5])
def test_lights_in_one_place_give_no_confidence(pixels, value):
    estimate = run(np.full((pixels, 5, 3), value), np.tile(UP, (5, 1)))
    assert estimate.normal.shape == (pixels, 3) and np.isfinite(estimate.normal).all()
    assert (estimate.confidence < 0.1).all()
