import numpy as np
import pytest
from scipy.special import erf

from recon import ReconError
from recon.data import mosaic
from recon.data.polarization import angle_of, degree_of
from recon.data.readers import read_capture
from tests.saving import coded, save

SIDE = 40
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE]
MASK = np.hypot(ROWS - 19, COLUMNS - 20) < 8.5
TINT = np.array([1, 0.7, 0.4])
SENSORS = {"IMX250MZR": False, "IMX250MYR": True}


def light(x, y, colour):
    """Stokes vectors that vary linearly, as [..., colours, 3]."""
    x, y = x - 8, y - 8
    stokes = np.stack([0.8 + 0.012 * x - 0.008 * y, 0.02 * (x - 9) + 0.004 * y, 0.015 * (14 - y) - 0.003 * x], -1)
    return stokes[..., None, :] * (TINT[:, None] if colour else 1)


def behind(stokes, degrees):
    """Malus's law."""
    twice = np.radians(2 * np.asarray(degrees))[..., None]
    return (stokes[..., 0] + stokes[..., 1] * np.cos(twice) + stokes[..., 2] * np.sin(twice)) / 2


def raw_frame(stokes):
    rows, columns = np.indices(stokes.shape[:2])
    seen = behind(stokes, np.array([[90, 45], [135, 0]])[rows % 2, columns % 2])
    return seen[rows, columns, (rows // 2 % 2 + columns // 2 % 2) * (seen.shape[2] == 3)]


def flat(image):
    return image[..., 0] if image.shape[2] == 1 else image


def stack(folder, colour, gain=1, suffix="png"):
    for angle in (0, 45, 90, 135):
        frame = flat(behind(light(COLUMNS, ROWS, colour), angle)) * gain
        save(folder / f"{angle:03}.{suffix}", coded(frame) if suffix == "png" else frame)


def stokes_images(folder, colour, gain=1):
    for i, suffix in enumerate(("tiff", "exr", "npy")):
        save(folder / f"s{i}.{suffix}", flat(light(COLUMNS, ROWS, colour)[..., i]) * gain)


def mosaic_frame(folder, colour, zoom=1, gain=1):
    y, x = (np.mgrid[: SIDE * zoom, : SIDE * zoom] + 0.5) / zoom - 0.5
    save(folder.with_suffix(".png"), coded(raw_frame(light(x, y, colour)) * gain, 16383 - 200) + 200)
    sensor = next(name for name in SENSORS if SENSORS[name] == colour)
    save(folder.parents[1] / "capture.yaml", f"polar: {{sensor: {sensor}, black_level: 200, white_level: 16383}}")


def doubled_mosaic(folder, colour):
    mosaic_frame(folder, colour, 2)


def angle_map(folder, colour, degree=True, image=True):
    s0, s1, s2 = np.moveaxis(light(COLUMNS, ROWS, colour), -1, 0)
    save(folder / "angle.png", coded(flat(np.arctan2(s2, s1) / 2 % np.pi / np.pi)))
    if degree:
        save(folder / "degree.tiff", flat(np.hypot(s1, s2) / s0))
    if image:
        save(folder.parents[1] / f"image/{folder.name}.tiff", flat(s0 / 2))


@pytest.fixture
def first(tmp_path):
    """Where the polarization of a capture's only view goes."""
    save(tmp_path / "mask/000.png", coded(MASK, 255))
    return tmp_path / "polar/000"


def cues(first, view=0):
    return {name: load() for name, load in read_capture(first.parents[1]).views[view].cues.items()}


@pytest.mark.parametrize("colour", [False, True])
@pytest.mark.parametrize("write", [stack, stokes_images, mosaic_frame, doubled_mosaic, angle_map])
def test_every_kind_of_input_gives_the_same_light(first, write, colour):
    write(first, colour)
    ours, true = cues(first), light(COLUMNS, ROWS, colour)[MASK]
    assert ours["polar"].dtype == ours["image"].dtype == np.float32
    np.testing.assert_allclose(ours["polar"], true, atol=1.5e-4)
    np.testing.assert_allclose(ours["image"], true[..., 0] / 2 * np.ones(3), atol=1e-4)


def test_angle_and_degree():
    stokes = np.array([[2, 1, 0], [2, 0, 1], [2, -1, 0], [1, 0, -2], [0, 0, 0], [-1e-3, 1e-3, 0]])
    np.testing.assert_allclose(np.degrees(angle_of(stokes)), [0, 45, 90, 135, 0, 0])
    np.testing.assert_allclose(degree_of(stokes), [0.5, 0.5, 0.5, 1, 0, 0])


def test_an_angle_map_alone_is_no_image(first):
    angle_map(first, False, degree=False, image=False)
    ours, true = cues(first), light(COLUMNS, ROWS, False)[MASK]
    assert list(ours) == ["polar"]
    direction = true[..., 1:] / np.linalg.norm(true[..., 1:], axis=-1, keepdims=True)
    np.testing.assert_allclose(ours["polar"], np.dstack([np.ones((len(true), 1)), 0.3 * direction]), atol=1e-4)


def test_declared_sense_zero_and_unit(first):
    save(first / "angle.tiff", np.full(MASK.shape, 20.0))
    with pytest.raises(ReconError, match=r"angle\.tiff is not in radians"):
        cues(first)
    save(first.parents[1] / "capture.yaml", "polar: {angle_unit: degrees, clockwise: true, zero: 90}")
    np.testing.assert_allclose(np.degrees(angle_of(cues(first)["polar"])), 70, atol=1e-3)


@pytest.mark.parametrize("period", [2, 4])
@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize(("blur", "limit"), [(1e-6, 1e-6), (0.4, 0.05), (0.8, 0.07), (1.5, 0.05)])
def test_an_unpolarized_edge_stays_unpolarized(period, full, blur, limit):
    """At 8 to 1. Bilinear demosaicing gives degrees of up to 1 at the sharp edge."""
    y, x = np.mgrid[:48, :48] - 24
    for turn in np.radians([0, 17, 45, 90, 120]):
        for shift in (0.3, 1.3, 2.1, 3.5):
            edge = 0.45 + 0.35 * erf((x * np.cos(turn) + y * np.sin(turn) - shift) / blur / np.sqrt(2))
            assert degree_of(mosaic.stokes(np.float32(edge), period, full))[8:-8, 8:-8].max() < limit


@pytest.mark.parametrize("write", [stack, mosaic_frame])
def test_only_the_saturated_colour_is_lost(first, write):
    write(first, True, gain=2.05)
    ours, peak = cues(first), behind(light(COLUMNS, ROWS, True)[MASK], [[0], [45], [90], [135]]).max(0)[:, 0] * 2.05
    lost = np.isnan(ours["polar"])
    assert lost[peak > 1.05, 0].all() and not lost[:, 1:].any()
    assert (peak > 1.05).any() and not lost[np.argmin(peak)].any()
    assert 0 < ours["image"].min() < ours["image"].max() <= 1.001


@pytest.mark.parametrize("gain", [1e-5, 65535])
@pytest.mark.parametrize("kind", ["stack", "stokes", "image"])
def test_floats_of_any_scale_get_one_scale(first, gain, kind):
    root, matrix = first.parents[1], np.eye(4)
    save(root / "mask/001.png", coded(MASK, 255))
    save(root / "cameras.npz", {"world_mat_0": matrix, "world_mat_1": matrix})
    for name, exposure in (("000", gain), ("001", gain / 3)):
        if kind == "image":
            save(root / f"image/{name}.tiff", light(COLUMNS, ROWS, True)[..., 0] * exposure)
        elif kind == "stack":
            stack(first.with_name(name), True, exposure, "tiff")
        else:
            stokes_images(first.with_name(name), True, exposure)
    bright, dim = cues(first), cues(first, 1)
    assert 0.45 < bright["image"].max() < 1.1
    for name in bright:
        np.testing.assert_allclose(bright[name], 3 * dim[name], atol=1e-5)


def declare(first, text):
    save(first.parents[1] / "capture.yaml", text)


@pytest.mark.parametrize(
    ("write", "damage", "message"),
    [
        (stack, lambda f: (f / "045.png").unlink(), r"000/045\.png is missing"),
        (stack, lambda f: save(f / "090.png", coded(MASK[1:])), r"090\.png is 40 x 39"),
        (stack, lambda f: save(f / "090.png", coded(MASK, 255)), r"090\.png has other channels or another bit depth"),
        (stokes_images, lambda f: (f / "s2.npy").unlink(), "'s2' file that goes with"),
        (stokes_images, lambda f: save(f / "s1.png", coded(MASK)), r"s1\.png cannot hold negative"),
        (stokes_images, lambda f: save(f / "s2.npy", np.ones((5, 7))), r"s2\.npy is 7 x 5"),
        (angle_map, lambda f: save(f / "degree.tiff", MASK * 40.0), r"degree\.tiff has degrees"),
        (mosaic_frame, lambda f: save(f.with_suffix(".png"), coded(MASK[1:])), r"000\.png is 40 x 39\. Crop"),
        (mosaic_frame, lambda f: save(f.with_suffix(".png"), coded(MASK[4:])), r"000\.png is 40 x 36, but"),
        (mosaic_frame, lambda f: save(f.with_suffix(".png"), coded(MASK[..., None] * TINT)), "in colour"),
        (mosaic_frame, lambda f: declare(f, ""), r"000\.png is a raw mosaic of an undeclared sensor"),
        (mosaic_frame, lambda f: declare(f, "polar: {sensor: IMX250}"), r"capture\.yaml: polar\.sensor"),
        (lambda f, c: mosaic_frame(f, c, gain=0.2), lambda f: declare(f, "polar: {sensor: imx250mzr}"), "white_level"),
    ],
)
def test_damage_is_named(first, write, damage, message):
    write(first, False)
    damage(first)
    with pytest.raises(ReconError, match=message):
        cues(first)
