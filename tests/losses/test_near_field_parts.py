"""Shadows, interreflection and gloss must each explain images that hold them. Here those are in closed form."""

import json

import cv2
import numpy as np
import pytest
import torch

from recon.losses.near_field import NearField
from recon.models.components.material import Reflectance
from tests import leds, room, scenes
from tests.losses.test_photometric_terms import evaluate
from tests.models.shapes import Ball

ALBEDO, SPECULAR, ALPHA = 0.7, 0.05, 0.3
CENTRE, RADIUS = np.array([0, 0, 0.3]), 0.7
RIG = {"count": 6, "side": 96, "elevations": (0.95,)}


class Bowl(Ball):
    def forward(self, points):
        values = scenes.bowl(points.double().numpy()), scenes.gradient(scenes.bowl, points.double().numpy())
        return tuple(torch.from_numpy(each).float() for each in values)

    def distance(self, points):
        return torch.from_numpy(scenes.bowl(points.numpy())).float()


def direct(light, rotation, centre, points, normals):
    """Directions to the light, and irradiance. Inside the bowl, light must come through the opening."""
    towards, colour = leds.arriving(light, rotation, centre, points)
    at_rim = points + towards * (0.2 - points[..., 2:]) / towards[..., 2:]
    inside = np.linalg.norm(points - CENTRE, axis=-1) < RADIUS + 0.005
    lit = ~inside | (np.linalg.norm(at_rim - CENTRE, axis=-1) < RADIUS)
    return towards, colour * ((normals * towards).sum(-1).clip(0) * lit)[..., None], inside


@pytest.fixture(scope="module")
def bowl(tmp_path_factory):
    folder, lights = scenes.write(tmp_path_factory.mktemp("bowl"), scenes.bowl, **RIG), leds.rig()
    (folder / "lights.json").write_text(json.dumps({"frame": "camera", "lights": lights}))
    outward = np.random.default_rng(0).normal(size=(20_000, 3))
    outward /= np.linalg.norm(outward, axis=1, keepdims=True)
    wall = outward[(CENTRE + RADIUS * outward)[:, 2] < 0.2]
    share = len(wall) / len(outward)
    for i, (intrinsics, rotation, centre) in enumerate(scenes.cameras(**RIG)):
        mask, points, normals = scenes.trace(scenes.bowl, intrinsics, rotation, centre, RIG["side"])
        view = (centre - points) / np.linalg.norm(centre - points, axis=-1, keepdims=True)
        (folder / f"olat/{i:03}").mkdir(parents=True)
        for j, light in enumerate(lights):
            towards, irradiance, inside = direct(light, rotation, centre, points, normals)
            # A sphere spreads bounced light evenly over itself.
            mean = direct(light, rotation, centre, CENTRE + RADIUS * wall, -wall)[1].mean(0)
            bounced = inside[..., None] * mean * ALBEDO * share / (1 - ALBEDO * share)
            half = (view + towards) / np.linalg.norm(view + towards, axis=-1, keepdims=True)
            n_h, n_l, n_v = ((normals * each).sum(-1, keepdims=True).clip(0.05) for each in (half, towards, view))
            gloss = SPECULAR * ALPHA**2 / (np.pi * (n_h**2 * (ALPHA**2 - 1) + 1) ** 2) / (4 * n_l * n_v)
            # The mirror direction is a chord of the sphere.
            far = points + 2 * RADIUS * n_v * (2 * n_v * normals - view)
            there = direct(light, rotation, centre, far, (CENTRE - far) / RADIUS)[1] + bounced
            mirrored = sum(room.fresnel(n_v)) / 2 * there * (inside & (far[..., 2] < 0.2))[..., None]
            image = (ALBEDO / np.pi * (irradiance + bounced + mirrored) + gloss * irradiance) * mask[..., None]
            cv2.imwrite(str(folder / f"olat/{i:03}/{j:02}.tiff"), image[..., ::-1].astype(np.float32))
    return folder


def material(points):
    ones = torch.ones_like(points)
    return Reflectance(ALBEDO * ones, SPECULAR * ones, ALPHA * ones[:, :1], torch.zeros(3))


@pytest.mark.parametrize("without", [{"shadows": 0}, {"bounces": 0}, {"specular": False}, {"mirror": False}], ids=str)
def test_each_part_lowers_the_error_of_the_true_shape(bowl, without):
    whole, ablated = (
        evaluate(NearField(**({"bounces": 32, "mirror": True} | off)), bowl, Bowl(), material=material)
        for off in ({}, without)
    )
    assert whole < 0.9 * ablated


@pytest.mark.parametrize(("albedo", "specular", "pull"), [(0.5, 0.03, 0), (0.3, 0.3, 0.5), (0, 0.9, 0)])
def test_only_what_is_neither_metal_nor_dielectric_loses_gloss(bowl, albedo, specular, pull):
    log_gain = torch.zeros((), requires_grad=True)

    def other(points):
        ones = torch.ones_like(points)
        return material(points)._replace(albedo=albedo * ones, specular=specular * log_gain.exp() * ones)

    without, drawn = (
        evaluate(NearField(gloss_prior=weight, scale=1), bowl, Bowl(), material=other) for weight in (0, 1)
    )
    assert torch.autograd.grad(drawn - without, log_gain)[0].item() == pytest.approx(pull, abs=1e-3)
