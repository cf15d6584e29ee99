from dataclasses import replace

import numpy as np
import pytest

from recon.checks.inspection import Inspection
from recon.data.camera import Camera
from recon.data.capture import View
from tests import scenes
from tests.checks import planting, shapes
from tests.checks.planting import CASES


def findings(views, cue=None):
    inspection = Inspection(views)
    return [each for found in (inspection.cues([cue]) if cue else inspection.geometry()).values() for each in found]


def faults(views, cue=None):
    return [str(each) for each in findings(views, cue) if each.is_fault]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if case.cue != "albedo"])
def test_each_fault_is_named_and_each_flaw_passes(name):
    case = CASES[name]
    found = findings(case.plant(shapes.views(shapes.lumps)), case.cue)
    assert case.is_met_by(found), found


def test_swapped_and_shuffled_masks_are_traced_to_their_views():
    order = [3, 0, 2, 7, 1, 5, 4, 6]
    (fault,) = faults(planting.reorder(lambda _: order)(shapes.views(shapes.lumps)))
    assert "0 to 3, 1 to 0, 3 to 7, 4 to 1, 6 to 4, 7 to 6 (" in fault


def test_poses_that_are_slightly_off_are_a_warning_and_far_off_a_fault():
    views = shapes.views(shapes.lumps)
    assert not findings(views)
    (slight,) = findings(planting.jitter(about_camera=True)(views))
    assert slight.kind == "poses slightly off" and not slight.is_fault
    assert faults(planting.jitter(about_camera=True, degrees=15)(views))[0].startswith("cameras and masks disagree")
    (lost,) = faults(planting.jitter(about_camera=True, degrees=45, where=slice(3, 4))(views))
    assert lost.startswith("cameras and masks disagree in view 3:")


@pytest.mark.parametrize("count", [2, 5, 8])
@pytest.mark.parametrize("name", ["as given", "aim 1 degree off", "two masks lack a third"])
def test_a_sphere_passes_though_every_repair_fits_it(name, count):
    assert not faults(CASES[name].plant(shapes.views(scenes.ball)[:count]))


@pytest.mark.parametrize("count", [2, 3])
@pytest.mark.parametrize("name", ["poses inverted", "axes OpenGL", "intrinsics 2x", "masks inverted"])
def test_few_views_are_enough_for_the_usual_faults(name, count):
    assert CASES[name].is_met_by(findings(CASES[name].plant(shapes.views(shapes.lumps)[:count])))


@pytest.mark.parametrize(
    ("shape", "elevations"), [(shapes.brick, (0.0, 0.5)), (shapes.dish, (1.1, 1.3)), (shapes.coin, (1.3, 1.5))]
)
def test_shapes_that_do_not_bulge_pass(shape, elevations):
    views = shapes.views(shape, 4, elevations)
    for some in (views, views[:1]):
        assert not [fault for cue in (None, *views[0].cues) for fault in faults(some, cue)]


def test_flipped_normals_are_named_on_a_thin_wire_and_right_ones_pass():
    rows, columns = np.mgrid[:400, :400] - 199.5
    radius = np.hypot(rows, columns)
    mask = np.abs(radius - 180) < 4.5
    lean = (radius[mask] - 180) / 4.5
    normals = np.c_[np.c_[columns[mask], rows[mask]] * (lean / radius[mask])[:, None], -np.sqrt(1 - lean**2)]
    views = [View(0, Camera.far_away(mask.shape), mask, {"normal": lambda: normals})]
    assert not findings(views, "normal")
    assert CASES["normal y flipped"].is_met_by(findings(CASES["normal y flipped"].plant(views), "normal"))


def test_cues_that_are_only_noisy_pass():
    random, views = np.random.default_rng(0), shapes.views(shapes.lumps)
    for cue, noise in {"normal": 0.7, "polar": 1, "olat": 0.5, "image": 1}.items():
        noisy = planting.cue(cue, lambda values, _, noise=noise: values + random.normal(0, noise, values.shape))
        assert not faults(noisy(views), cue)


def test_angles_mirrored_in_some_views_and_lights_of_their_own():
    views = shapes.views(shapes.lumps)
    (fault,) = faults(planting.cue("polar", lambda s, _: s * [1, 1, -1], planting.SOME)(views), "polar")
    assert fault.startswith("mirrored polarization angles in views 2, 5:")
    views = [*CASES["lights y flipped"].plant(views[:1]), *views[1:]]
    own = replace(views[0].lights(), identity=np.arange(8, 16))
    views[0] = replace(views[0], lights=lambda: own)
    assert faults(views, "olat")[0].startswith("lights in the wrong frame in view 0: y is flipped")


def test_lights_that_face_the_camera_never_pass():
    view = shapes.views(shapes.lumps)[0]
    view = replace(view, cues={"olat": lambda: np.ones((view.mask.sum(), 8, 3)) * np.eye(8)[0, :, None]})
    assert faults(planting.lamps(lambda p, d, _: (p, -d, True))([view]), "olat")


def test_swapped_normal_maps_show_by_where_they_end_even_if_that_is_straight():
    def bar(view, left):
        mask = np.zeros_like(view.mask)
        mask[4:-4, left : left + 30] = True
        normals = np.tile(-view.camera.rotation[2], (mask.sum(), 1))
        return replace(view, mask=mask, cues={"normal": lambda: normals})

    views = [bar(view, {1: 10, 4: 24}.get(view.index, 60)) for view in shapes.views(shapes.lumps)]
    assert CASES["normal swapped"].is_met_by(findings(CASES["normal swapped"].plant(views), "normal"))


def test_a_close_up_with_a_hole_is_not_an_inverted_mask():
    views = shapes.views(shapes.lumps)
    full = np.ones((30, 30), bool)
    full[3:9, 20:26] = False
    intrinsics = np.array([[2000, 0, 14.5], [0, 2000, 14.5], [0, 0, 1]])
    assert not faults(
        [replace(views[0], camera=replace(views[0].camera, intrinsics=intrinsics), mask=full), *views[1:]]
    )


def test_ignored_pixels_neither_carve_nor_hide_a_fault():
    def occlude(view):
        ignored = np.zeros_like(view.mask)
        ignored[:, 48:] = view.index % 2
        ignored[0, :3] = True
        return replace(view, mask=view.mask & ~ignored, ignored=ignored)

    views = planting.each(occlude)(shapes.views(shapes.lumps))
    assert not findings(views) and findings([replace(view, ignored=None) for view in views])
    assert CASES["masks swapped"].is_met_by(findings(CASES["masks swapped"].plant(views)))
