from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch

from recon import ReconError
from recon.data.camera import Camera
from recon.data.capture import View
from recon.data.hull import visual_hull
from tests import scenes


def views_of(shape, count=16, side=96):
    cameras = scenes.cameras(count, side)
    return [View(i, Camera(*camera), scenes.trace(shape, *camera, side)[0]) for i, camera in enumerate(cameras)]


def pixel(view, point):
    u, v, z = view.camera.projection @ [*point, 1]
    return round(u / z), round(v / z)


def erase(view, point, radius):
    return replace(view, mask=cv2.circle(view.mask.astype(np.uint8), pixel(view, point), radius, 0, -1).astype(bool))


def distance(hull, points):
    return hull.distance(torch.tensor(hull.bounds.to_unit(np.array(points))).float()).numpy() * hull.bounds.scale


def assert_holds(hull, shape):
    points = np.random.default_rng(0).uniform(-1, 1, (100_000, 3))
    solid = points[shape(points) < 0]
    assert (np.abs(hull.bounds.to_unit(solid)) < hull.bounds.extents).all()
    assert distance(hull, solid).max() < 0.035


def test_hull_of_a_ball_is_tight():
    hull = visual_hull(views_of(scenes.ball))
    assert_holds(hull, scenes.ball)
    assert hull.bounds.scale < 1
    assert distance(hull, np.eye(3) * 0.86).min() > 0
    assert not any(each.any() for each in hull.distrusted)


@pytest.mark.parametrize("faulty", [[3], [3, 4], [0, 8]])
def test_false_holes_do_not_carve(faulty):
    views = views_of(scenes.ball)
    assert_holds(visual_hull([erase(v, (0, 0, 0.1), 7) if v.index in faulty else v for v in views]), scenes.ball)


@pytest.mark.parametrize("faulty", [[2], [2, 7]])
def test_a_missing_part_does_not_carve(faulty):
    views = views_of(scenes.snowman)
    assert_holds(visual_hull([erase(v, (0, 0, 0.7), 16) if v.index in faulty else v for v in views]), scenes.snowman)


def test_a_true_hole_stays_open():
    hull = visual_hull(views_of(scenes.ring))
    assert_holds(hull, scenes.ring)
    assert distance(hull, [[x, 0, 0] for x in np.linspace(-0.3, 0.3, 7)]).min() > 0.1


def test_an_object_may_leave_the_frame():
    views = views_of(scenes.ball)
    assert_holds(visual_hull([replace(v, mask=v.mask[:55].copy()) if v.index % 3 else v for v in views]), scenes.ball)


def test_cameras_that_face_away_are_refused():
    views = views_of(scenes.ball, 6)
    with pytest.raises(ReconError, match="behind"):
        visual_hull([replace(view, camera=replace(view.camera, centre=-view.camera.centre)) for view in views])


def ignoring(view, ignored):
    return replace(view, mask=view.mask & ~ignored, ignored=ignored)


def test_an_occluder_in_most_views_does_no_harm():
    views, (rows, columns) = views_of(scenes.snowman, 12, 64), np.mgrid[:64, :64]
    bar = np.abs(columns - 0.3 * rows - 24) < 7
    hull = visual_hull([ignoring(view, bar) if view.index % 3 else view for view in views])
    assert_holds(hull, scenes.snowman)
    assert hull.bounds.scale < 1.15
    assert hull.distrusted[1][bar].all() and not hull.distrusted[0].any()


def test_an_ignored_border_adds_no_volume():
    views, border = views_of(scenes.ball, 6, 64), np.pad(np.zeros((60, 60), bool), 2, constant_values=True)
    hull = visual_hull([ignoring(view, border) for view in views])
    assert hull.bounds == visual_hull(views).bounds
    assert hull.distrusted[2][border].all()
