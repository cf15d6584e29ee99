import numpy as np
import torch

from recon.data.hull import visual_hull
from recon.data.pixels import Pixels
from recon.data.readers import read_capture
from recon.prepare.carving import carve
from tests import scenes


def basket(points):
    """A bowl with a thin handle."""
    x, y, z = np.moveaxis(points, -1, 0)
    handle = np.maximum(np.hypot(np.hypot(x, z - 0.1) - 0.78, y) - 0.03, 0.1 - z)
    return np.minimum(scenes.bowl(points), handle)


def test_a_hollow_is_carved_and_the_thin_handle_before_it_is_not(tmp_path):
    views = read_capture(scenes.write(tmp_path, basket, count=12, side=80, elevations=(0.9, 0.5))).views
    hull = visual_hull(views)
    shape = carve(hull, Pixels(views, hull, ["normal"], 0, torch.device("cpu")))
    angles = np.linspace(0.7, np.pi - 0.7, 30)
    handle, hollow = (
        torch.from_numpy(hull.bounds.to_unit(points)).float()
        for points in (np.c_[0.78 * np.cos(angles), 0 * angles, 0.1 + 0.78 * np.sin(angles)], np.zeros((1, 3)))
    )
    assert hull.distance(hollow) < 0 < shape(hollow)
    assert (shape(handle) <= hull.distance(handle).relu()).all()
