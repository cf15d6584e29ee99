import shutil

import cv2
import numpy as np
import pytest

from recon import ReconError
from recon.data.camera import Camera
from recon.data.readers import read_capture
from tests import scenes


def contents(folder):
    return [(view.camera.projection, view.mask, view.cues["normal"]()) for view in read_capture(folder).views]


def edit_cameras(folder, change):
    np.savez(folder / "cameras.npz", **change(dict(np.load(folder / "cameras.npz"))))


def test_cameras_and_normals_are_those_rendered(dented):
    for view, camera in zip(read_capture(dented).views, scenes.cameras(), strict=True):
        for ours, true in zip((view.camera.intrinsics, view.camera.rotation, view.camera.centre), camera, strict=True):
            np.testing.assert_allclose(ours, true, atol=1e-8)
        mask, _, normals = scenes.trace(scenes.dented_ball, *camera, 64)
        np.testing.assert_allclose(view.cues["normal"](), normals[mask], atol=1e-4)


@pytest.mark.parametrize("seed", range(5))
def test_a_projection_means_the_same_at_any_scale(seed):
    random = np.random.default_rng(seed)
    true = Camera(*list(scenes.cameras())[seed])
    ours = Camera.from_projection(true.projection * random.choice([-1, 1]) * 10 ** random.uniform(-6, 6))
    np.testing.assert_allclose(ours.projection, true.projection, atol=1e-7)


def negate(folder):
    edit_cameras(folder, lambda matrices: {key: -value for key, value in matrices.items()})


def repad(folder):
    for path in (folder / "normal").iterdir():
        path.rename(path.with_name(f"{int(path.stem):06}.PNG"))
    (folder / "mask").rename(folder / "Mask")
    (folder / "Mask/.DS_Store").touch()


def colour_masks(folder):
    for path in (folder / "mask").iterdir():
        scenes.edit_image(path, lambda image: np.dstack([image] * 3))


def binary_masks(folder):
    for path in (folder / "mask").iterdir():
        scenes.edit_image(path, lambda image: image // 255)


def alpha_masks(folder):
    for path in (folder / "mask").iterdir():
        scenes.edit_image(path, lambda image: np.dstack([np.full_like(image, 90)] * 3 + [image]))


def soft_masks(folder):
    for path in (folder / "mask").iterdir():
        scenes.edit_image(path, lambda image: image.astype(np.uint16) * 150 + cv2.blur(image, (5, 5)) * np.uint16(100))


@pytest.mark.parametrize("change", [negate, repad, colour_masks, binary_masks, alpha_masks, soft_masks])
def test_other_ways_of_saving_read_alike(dented, capture, change):
    change(capture)
    for ours, clean in zip(contents(capture), contents(dented), strict=True):
        for one, other in zip(ours, clean, strict=True):
            np.testing.assert_allclose(one, other, atol=1e-6)


def test_the_number_in_a_name_picks_the_camera(dented, capture):
    for name in ("mask/001.png", "normal/001.png"):
        (capture / name).unlink()
    view = read_capture(capture).views[1]
    assert view.index == 2
    np.testing.assert_array_equal(view.camera.centre, read_capture(dented).views[2].camera.centre)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "cameras.npz").unlink(), "cameras.npz is missing"),
        (lambda f: truncate(f / "cameras.npz"), "cameras.npz is truncated"),
        (lambda f: edit_cameras(f, lambda m: m | {"world_mat_3": np.zeros((4, 4))}), "world_mat_3 must be"),
        (lambda f: edit_cameras(f, lambda m: m | {"world_mat_3": np.eye(4) + 1e308 * np.eye(4, k=3)}), "_3 must be"),
        (lambda f: edit_cameras(f, lambda m: m | {"world_mat_3": np.array([{}])}), "cameras.npz"),
        (lambda f: edit_cameras(f, lambda m: {"world_mat_0": m["world_mat_0"]}), "no world_mat_1"),
        (lambda f: truncate(f / "mask/002.png"), "002.png is truncated"),
        (lambda f: truncate(f / "normal/002.png"), "002.png is truncated"),
        (lambda f: scenes.edit_image(f / "mask/002.png", np.zeros_like), "002.png is all black"),
        (lambda f: scenes.edit_image(f / "mask/002.png", lambda image: image[::2]), "002.png is 64 x 32"),
        (lambda f: scenes.edit_image(f / "normal/002.png", lambda image: image[::2]), "002.png is 64 x 32"),
        (lambda f: scenes.edit_image(f / "normal/002.png", lambda image: image[..., 0]), "one channel"),
        (lambda f: shutil.copy(f / "mask/002.png", f / "mask/2.png"), "both claim view 2"),
        (lambda f: cv2.imwrite(str(f / "mask/002.png"), np.zeros((12000, 12000), np.uint8)), "the limit"),
    ],
)
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_damage_is_named(capture, damage, message):
    damage(capture)
    with pytest.raises(ReconError, match=message):
        contents(capture)


def test_choosing_views(dented):
    def chosen(views, holdout):
        return [view.index for view in read_capture(dented).select(views, holdout).views]

    assert chosen(4, []) == [0, 3, 6, 9]
    assert chosen([5, 1, 7], [7]) == [1, 5]
    for views, holdout in [(13, []), ([0, 40], []), (None, [40]), (1, [])]:
        with pytest.raises(ReconError, match=r"data\.(views|holdout)"):
            chosen(views, holdout)
