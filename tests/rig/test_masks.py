import shutil
import sys

import cv2
import numpy as np
import pytest

import recon
from recon import ReconError
from recon.cli import main
from recon.data.camera import Camera
from recon.data.capture import View
from recon.data.readers import read_capture
from recon.rig.masks import leds, sam
from recon.rig.masks.repair import repaired
from tests.rig import beads


def iou(one, other):
    return (one & other).sum() / (one | other).sum()


def written(folder):
    return [cv2.imread(str(path), 0) > 0 for path in sorted(folder.glob("mask/*.png"))]


@pytest.fixture(scope="module")
def turntable(tmp_path_factory):
    folder = tmp_path_factory.mktemp("turntable")
    return folder, beads.write(folder)


@pytest.mark.parametrize(
    "scene",
    [{"table_radius": 0.7}, {"table_radius": 3}, {"table_radius": 0, "room": 0}, {"table": 0.2, "room": 0.4}],
    ids=str,
)
def test_leds_keep_the_dark_bead_and_the_hole_but_not_the_turntable(scene):
    truth, frames = beads.view(beads.cameras(12, 192)[1], 192, **scene)
    assert iou(leds.segment(frames)[0], truth) > 0.985


def test_leds_ignore_exposure_and_find_outlines_at_full_size(monkeypatch):
    truth, frames = beads.view(beads.cameras(12, 256)[1], 256)
    monkeypatch.setattr(leds, "WORKING_PIXELS", 160**2)
    assert iou(leds.segment(frames * 3000)[0], truth) > 0.98


def test_leds_follow_the_object_out_of_the_frame_and_find_nothing_in_black():
    truth, frames = beads.view(beads.cameras(12, 160)[1], 160)
    assert iou(leds.segment(frames[:, 45:, 50:])[0], truth[45:, 50:]) > 0.97
    assert not leds.segment(0 * frames)[0].any()


def test_the_verb_writes_a_capture_and_rebuilds_a_view_from_the_others(turntable, tmp_path, capsys):
    data, truth = shutil.copytree(turntable[0], tmp_path / "data"), turntable[1]
    for path in data.glob("olat/001/*"):
        # Something black hides the left of the object.
        frame = cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        frame[:, :45] = 0
        cv2.imwrite(str(path), frame)
    assert (truth[1][:, :45]).sum() > 0.15 * truth[1].sum()
    before = sorted(data.rglob("*"))
    assert main(["mask", str(data), "--out", str(tmp_path / "out")]) == 0
    ious = [iou(view.mask, each) for view, each in zip(read_capture(tmp_path / "out").views, truth, strict=True)]
    assert min(ious) > 0.9 and np.median(ious) > 0.97
    output = capsys.readouterr()
    assert "hull_iou" in output.out and "View 1: the other views changed" in output.err
    assert cv2.imread(str(tmp_path / "out/masks.png")).std() > 0 and sorted(data.rglob("*")) == before


def test_leds_need_no_calibration_and_read_no_masks(turntable, tmp_path):
    data = shutil.copytree(turntable[0], tmp_path / "data", ignore=shutil.ignore_patterns("*.npz", "*.json", "00[2-7]"))
    (data / "mask").mkdir()
    (data / "mask/000.png").write_text("broken")
    assert "hull_iou" not in recon.mask(data, tmp_path / "out")
    assert min(map(iou, written(tmp_path / "out"), turntable[1][:2], strict=True)) > 0.97
    assert len(list(tmp_path.glob("out/olat/*/*"))) == 16 and not (tmp_path / "out/lights.json").exists()
    for path in data.glob("olat/001/*"):
        cv2.imwrite(str(path), np.random.default_rng(int(path.stem)).integers(900, 999, (112, 112), np.uint16))
    with pytest.raises(ReconError, match=r"no object stands out in views \[1\]"):
        recon.mask(data, tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_repair_trims_fills_and_leaves_good_masks_alone(turntable):
    truth = turntable[1]
    views = [View(i, Camera(*camera), truth[i]) for i, camera in enumerate(beads.cameras(8, 112))]
    masks = [each.copy() for each in truth]
    masks[0][:15] = True
    masks[3][:] = False
    fixed = repaired(views, masks, 0.01)[0]
    assert iou(masks[0], truth[0]) < 0.75 and iou(fixed[0], truth[0]) > 0.98 and iou(fixed[3], truth[3]) > 0.8
    assert all(np.array_equal(fixed[i], truth[i]) for i in (2, 4, 6))
    with pytest.raises(ReconError, match="share"):
        repaired(views, [np.roll(each, 25 * (-1) ** (i // 2), i % 2) for i, each in enumerate(truth)], 0.01)


class Colours:
    """Stands in for SAM: its features are colours, and it proposes the colour under a prompt, a part and all else."""

    def __init__(self, name):
        pass

    def look(self, photograph):
        self.image = cv2.resize(photograph, (256, 256), interpolation=cv2.INTER_NEAREST).astype(np.float32)
        return self.image[2::4, 2::4] - 100

    def propose(self, prompt):
        x, y = 256 * np.reshape(prompt.points[0] if len(prompt.points) else prompt.box, (-1, 2)).mean(0)
        whole = np.abs(self.image - self.image[int(y), int(x)]).sum(-1) < 60
        part = whole & (np.hypot(*(np.mgrid[:256, :256].T - [y, x]).T) < 12)
        return np.where([part, whole, ~whole], np.float32(5), np.float32(-5)), np.float32([0.95, 0.9, 0.3])


def photographs(folder, count=3):
    """A red disc that starts in the middle and leaves it, and a blue one in a corner."""
    folder.mkdir()
    rows, columns = np.mgrid[:120, :160]
    red = [np.hypot(columns - 80 - 22 * i, rows - 60) < 28 for i in range(count)]
    blue = [np.hypot(columns - 22, rows - 25 - 30 * i) < 18 for i in range(count)]
    for i in range(count):
        image = np.select([red[i][..., None], blue[i][..., None]], [[30, 30, 230], [230, 60, 20]], [120, 140, 120])
        cv2.imwrite(str(folder / f"IMG_{i}.png"), image.astype(np.uint8))
    return red, blue


@pytest.mark.parametrize("real", [False, pytest.param(True, marks=pytest.mark.sam)])
@pytest.mark.parametrize("prompt", [{}, {"point": (22, 55), "view": 1}, {"box": (2, 5, 42, 45)}], ids=str)
def test_a_prompt_is_carried_to_the_other_photographs(tmp_path, monkeypatch, prompt, real):
    if not real:
        monkeypatch.setattr(sam, "Sam", Colours)
    red, blue = photographs(tmp_path / "data")
    recon.mask(tmp_path / "data", tmp_path / "out", **prompt)
    assert min(iou(*pair) for pair in zip(written(tmp_path / "out"), blue if prompt else red, strict=True)) > 0.93


@pytest.mark.sam
def test_a_folder_that_holds_no_sam_is_refused(tmp_path):
    photographs(tmp_path / "data")
    with pytest.raises(ReconError, match="cannot load"):
        recon.mask(tmp_path / "data", tmp_path / "out", model=tmp_path / "data")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "pip install transformers"),
        ({"point": (161, 5)}, "--point must be X Y, in pixels within the 160 x 120 frame"),
        ({"point": (np.nan, 5)}, "--point must be"),
        ({"box": (50, 10, 20, 40)}, "--box must be"),
        ({"box": (50, 10)}, "--box must be"),
        ({"view": 3}, "there is no view 3"),
        ({"source": "leds"}, "--source must be sam"),
    ],
)
def test_bad_input_is_refused_and_nothing_written(tmp_path, monkeypatch, options, message):
    monkeypatch.setitem(sys.modules, "transformers", None)
    photographs(tmp_path / "data")
    with pytest.raises(ReconError, match=message):
        recon.mask(tmp_path / "data", tmp_path / "out", **options)
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_normal_maps_alone_and_a_folder_in_use_are_refused(dented, turntable, tmp_path):
    with pytest.raises(ReconError, match="has neither"):
        recon.mask(dented, tmp_path / "out")
    with pytest.raises(ReconError, match="already exists"):
        recon.mask(turntable[0], dented)
    with pytest.raises(ReconError, match="stays untouched"):
        recon.mask(turntable[0], turntable[0] / "out")
