"""Files as other programs write them give the pixels that were stored."""

import cv2
import numpy as np
import OpenEXR
import pytest
from PIL import Image

from recon import ReconError, convert
from recon.data.images import read_image, read_shape
from recon.data.readers import read_capture
from tests.layouts import datasets, scene
from tests.saving import coded, save

PIXELS = np.random.default_rng(0).integers(0, 256, (5, 7, 4), np.uint8)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_orientation_tags_turn_nothing_and_alpha_changes_no_colour(tmp_path, suffix, orientation):
    path, tags = tmp_path / f"Ørn 写{suffix}", Image.Exif()
    tags[274] = orientation
    for stored in (PIXELS, PIXELS[..., :3], PIXELS[..., 0], PIXELS[..., 0] * np.uint16(257), PIXELS[..., :2]):
        Image.fromarray(stored).save(path, exif=tags)
        expected = stored[..., [0, 0, 0, 1]] if stored.shape[2:] == (2,) else np.atleast_3d(stored)
        np.testing.assert_array_equal(read_image(path), expected)
        assert read_shape(path) == (5, 7)


def test_doubles_and_wide_integers_are_floats(tmp_path):
    save(tmp_path / "mask/0.png", coded(np.ones((5, 7))))
    save(tmp_path / "image/0.npy", PIXELS[..., :3].astype(np.int64))
    save(tmp_path / "albedo/0.tif", cv2.imencode(".tif", PIXELS[..., 2::-1].astype(float))[1].tobytes())
    cues = read_capture(tmp_path).views[0].cues
    np.testing.assert_array_equal(cues["image"]() * 256, PIXELS[..., :3].reshape(-1, 3))
    np.testing.assert_array_equal(cues["albedo"](), PIXELS[..., :3].reshape(-1, 3))


@pytest.mark.parametrize("corner", [(2, 1), (-3, -2), (6, 4)])
def test_an_exr_layer_lies_in_its_display_window(tmp_path, corner):
    windows = {"dataWindow": [corner, np.add(corner, [6, 4])], "displayWindow": [(0, 0), (9, 7)]}
    header = {name: tuple(np.array(each, np.int32)) for name, each in windows.items()}
    channels = {f"Layer.Normal.{name}": PIXELS[..., i].astype(np.float16) for i, name in enumerate("XYZ")}
    OpenEXR.File(header | {"type": OpenEXR.scanlineimage}, channels).write(str(path := tmp_path / "Ørn 写.exr"))
    canvas = np.zeros((30, 30, 3))
    canvas[10 + corner[1] :, 10 + corner[0] :][:5, :7] = PIXELS[..., :3]
    np.testing.assert_array_equal(read_image(path), canvas[10:18, 10:20])


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".hdr", ".exr"])
def test_convert_copies_no_truncated_file(tmp_path, suffix):
    datasets.rnb(tmp_path / "data", shots := scene.shots(alike=True))
    for i, shot in enumerate(shots):
        path = tmp_path / f"data/image/{i}{suffix}"
        if suffix == ".tif":  # Pillow puts the tags first, so they outlast the pixels.
            path.parent.mkdir(exist_ok=True)
            Image.fromarray(coded(shot.colour, 255)).save(path)
        else:
            save(path, shot.colour if suffix in (".hdr", ".exr") else coded(shot.colour, 255))
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(ReconError, match=rf"image/2\{suffix} is truncated"):
        convert(tmp_path / "data", tmp_path / "out")
