import json
import shutil

import cv2
import numpy as np
import pytest
import torch

import recon
from recon import ReconError
from recon.data.mosaic import demosaic
from recon.data.readers import read_capture
from recon.models.lighting import illuminate, pack
from recon.training.plan import plan
from tests import leds, scenes


@pytest.fixture
def folder(tmp_path):
    return leds.write(tmp_path, scenes.ball, leds.rig(4), count=2, side=32)


def radiance(folder, view=1):
    return read_capture(folder).views[view].cues["olat"]()


def frames(folder):
    return [(path, cv2.imread(str(path), cv2.IMREAD_UNCHANGED)) for path in sorted(folder.glob("olat/*/*"))]


@pytest.mark.parametrize("near", [True, False])
@pytest.mark.parametrize("fixed_to", ["camera", "world", "views"])
def test_light_arrives_as_in_closed_form_in_any_frame(folder, near, fixed_to):
    rig, (_, rotation, centre) = leds.rig(4, near), list(scenes.cameras(2, 32))[1]
    in_world = [
        light
        | {
            key: [*(light[key] @ rotation + centre * (key == "position"))]
            for key in light.keys() & {"position", "direction"}
        }
        for light in rig
    ]
    trees = {
        "camera": {"frame": "camera", "lights": rig},
        "world": {"Frame": "WORLD", "lights": in_world},
        "views": {"frame": "camera", "views": {"0": rig[::-1], "001": rig}},
    }
    (folder / "lights.json").write_text(json.dumps(trees[fixed_to]), "utf-8-sig")
    points = np.random.default_rng(0).uniform(-1, 1, (9, 3))
    lights = read_capture(folder).views[1].lights().moved(np.eye(3), np.array([1, 2, 3]), 0.1)
    ours = illuminate(pack(lights)[:, None], torch.tensor((points + np.array([1, 2, 3])) * 0.1).float())
    for i, light in enumerate(rig):
        towards, colour = leds.arriving(light, rotation, centre, points)
        np.testing.assert_allclose(ours.direction[..., i].T, towards, atol=1e-5)
        np.testing.assert_allclose(ours.strength[:, i, None].numpy() * lights.intensity[i] / colour, 1, rtol=1e-4)


def test_repeats_are_averaged_and_ambient_light_is_taken_off(folder):
    clean = radiance(folder)
    for path, image in frames(folder):
        path.unlink()
        for name, error in (("a", 300), ("b", -300)):
            cv2.imwrite(
                str(path.with_stem(f"{path.stem}_{name}")), (image.astype(int) + 2000 + error).astype(np.uint16)
            )
        cv2.imwrite(str(path.with_stem("Ambient")), np.full_like(image, 2000))
    np.testing.assert_allclose(radiance(folder), clean, atol=1e-6)
    copy = recon.convert(folder, folder.with_name("copy"))
    assert np.array_equal(radiance(copy), radiance(folder), equal_nan=True) and not (copy / "originals").exists()


def test_eight_bits_are_linear_and_floats_are_not_clamped(folder):
    clean = radiance(folder)
    for path, image in frames(folder):
        path.unlink()
        if path.stem == "00":
            cv2.imwrite(str(path), np.round(image / 257).astype(np.uint8))
        else:
            cv2.imwrite(str(path.with_suffix(".tiff")), (image / 65535 * 50 - 1).astype(np.float32))
    ours = radiance(folder)
    np.testing.assert_allclose(ours[:, 0], clean[:, 0], atol=0.5 / 255 + 1e-6)
    np.testing.assert_allclose(ours[:, 1:], clean[:, 1:] * 50 - 1, atol=1e-4)


def test_saturated_pixels_are_not_trusted(folder):
    clean = radiance(folder)
    leds.edit_lights(folder, lambda tree: tree.update(white_level=20000))
    np.testing.assert_array_equal(np.isnan(radiance(folder)), clean * 65535 >= 19800 - 0.1)
    assert 0.02 < np.isnan(radiance(folder)).mean() < 0.98


@pytest.mark.parametrize("pattern", ["RGGB", "BGGR", "GRBG", "GBRG"])
def test_demosaicing_is_exact_on_ramps(pattern):
    rows, columns = np.mgrid[:8, :10]
    image = np.dstack([rows + 2 * columns, 40 - rows, 3 * columns]).astype(np.float32)
    channel = np.array(["RGB".index(each) for each in pattern])[rows % 2 * 2 + columns % 2]
    np.testing.assert_allclose(demosaic(image[rows, columns, channel], pattern)[1:-1, 1:-1], image[1:-1, 1:-1])


def test_raw_frames(folder):
    clean, (rows, columns) = radiance(folder), np.mgrid[:32, :32]
    for path, image in frames(folder):
        cv2.imwrite(str(path), image[rows, columns, 2 - rows % 2 - columns % 2] // 16 + 100)
    leds.edit_lights(folder, lambda tree: tree.update(bayer="rggb", black_level=100, white_level=4195))
    assert np.median(np.abs(radiance(folder) - clean)) < 0.01


def with_lights(change):
    return lambda folder: leds.edit_lights(folder, change)


def hot_pixel(image):
    image[:], image[15, 15] = 1024, 60000
    return image


def test_a_bulb_behind_the_object_may_leave_it_dark(folder):
    bulbs = [{"position": [x, y, 1], "intensity": 80} for x, y in [(-5, 0), (-5, 2), (-4, -2), (5, 0)]]
    leds.edit_lights(folder, lambda tree: tree.update(frame="world", lights=bulbs))
    scenes.edit_image(folder / "olat/001/03.png", np.zeros_like)
    assert not radiance(folder)[:, 3].any()


def noise(image):
    return np.random.default_rng(0).integers(0, 150, image.shape, np.uint16)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "olat/001/03.png").unlink(), "view 1 has images of 3 lights"),
        (lambda f: (f / "olat/001/01.png").rename(f / "olat/001/04.png"), "no image of light 1"),
        (lambda f: scenes.edit_image(f / "olat/001/02.png", np.zeros_like), "001/02.png is black.*light 2"),
        (lambda f: scenes.edit_image(f / "olat/001/02.png", noise), "001/02.png is black"),
        (lambda f: [scenes.edit_image(path, noise) for path in f.glob("olat/001/*")], "001/00.png is black"),
        (lambda f: scenes.edit_image(f / "olat/001/02.png", hot_pixel), "001/02.png is black"),
        (lambda f: shutil.copy(f / "olat/001/02.png", f / "olat/001/dark.png"), "dark.png is named by neither"),
        (with_lights(lambda t: t.update(white_level=1)), "001 are saturated"),
        (with_lights(lambda t: t.update(black_level=65535)), "not below white"),
        (with_lights(lambda t: t.update(lights=t["lights"][:2] * 2)), "one line"),
        (lambda f: (f / "lights.json").unlink(), "lights.json"),
        (lambda f: (f / "lights.json").write_text("{"), "not valid JSON"),
        (lambda f: (f / "lights.json").write_text("[" * 100_000), "not valid JSON"),
        (lambda f: (f / "lights.json").write_text("[]"), "must be an object"),
        (with_lights(lambda t: t.pop("frame")), "frame must be one of"),
        (with_lights(lambda t: t.update(format=2)), "Upgrade"),
        (with_lights(lambda t: t.update(lights=t["lights"][:2])), "has 2 lights"),
        (with_lights(lambda t: t.update(views=[t.pop("lights")])), "lights of view 1"),
        (with_lights(lambda t: t["lights"][2].update(position=[1, 2])), r"lights\[2\].position must be 3"),
        (with_lights(lambda t: t["lights"][2].update(mu=float("nan"))), r"lights\[2\].mu"),
        (with_lights(lambda t: t["lights"][2].update(direction=[0, 0, 0])), r"lights\[2\].direction"),
        (with_lights(lambda t: t["lights"][2].update(intensity=-1)), r"lights\[2\].intensity"),
        (with_lights(lambda t: t["lights"][2].update(positon=t["lights"][2].pop("position"))), "positon"),
        (with_lights(lambda t: t.update(bayer="RGGB")), "in colour"),
    ],
)
def test_damage_is_named(folder, damage, message):
    damage(folder)
    with pytest.raises(ReconError, match=message):
        radiance(folder)


def test_a_lost_view_does_not_silently_change_the_method(lit, tmp_path):

    folder = shutil.copytree(lit, tmp_path / "capture")
    assert plan(folder, None, [])[0].general.method == "near-field"
    shutil.copytree(folder / "normal", folder / "mine")
    assert plan(folder, None, [{"data": {"normals": "mine"}}])[0].general.method == "mvx"
    shutil.rmtree(folder / "olat/004")
    with pytest.raises(ReconError, match="olat/004 is missing"):
        plan(folder, None, [])
