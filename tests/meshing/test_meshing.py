import numpy as np
import pytest
import torch
import trimesh

from recon import ReconError
from recon.meshing.clean import keep_solids
from recon.meshing.extract import extract
from recon.meshing.formats import write_mesh
from tests import scenes
from tests.models.shapes import BOUNDS


def mesh_of(shape, spacing=0.025):
    found = extract(lambda points: torch.as_tensor(shape(points.numpy())).float(), BOUNDS, spacing)
    return trimesh.Trimesh(*keep_solids(*found), process=False)


def assert_closed(mesh):
    assert mesh.is_watertight and mesh.is_winding_consistent and mesh.volume > 0


@pytest.mark.parametrize(
    ("shape", "volume", "euler"),
    [
        (scenes.ball, 4 / 3 * np.pi * 0.8**3, 2),
        (scenes.ring, 2 * np.pi**2 * 0.6 * 0.25**2, 0),
        # Exact zeros on lattice nodes.
        (lambda points: np.abs(points).max(-1) - 0.5, 1, 2),
        # Far from a distance.
        (lambda points: 40 * scenes.ball(points), 4 / 3 * np.pi * 0.8**3, 2),
        # Cut off by the bounds.
        (lambda points: np.hypot(points[:, 0], points[:, 1]) - 0.5, np.pi / 2, 2),
    ],
)
def test_known_solids(shape, volume, euler):
    mesh = mesh_of(shape)
    assert_closed(mesh)
    assert mesh.euler_number == euler
    assert mesh.volume == pytest.approx(volume, rel=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_rough_fields_stay_closed_through_a_file(seed, tmp_path):
    waves = np.random.default_rng(seed).normal(0, 30, (3, 8))
    write_mesh(
        tmp_path / "a.stl", mesh_of(lambda points: scenes.ball(points, 0.6) + 0.03 * np.sin(points @ waves).sum(1))
    )
    assert_closed(trimesh.load(tmp_path / "a.stl"))


def test_only_the_surfaces_neighbourhood_is_evaluated():
    counts = []
    mesh_of(lambda points: counts.append(len(points)) or scenes.ball(points), 2 / 256)
    assert sum(counts) < 256**3 / 4


def test_floaters_and_inner_shells_go_but_a_second_object_stays():
    def shape(points):
        hollow = np.maximum(scenes.ball(points, 0.5), -scenes.ball(points, 0.35))
        others = scenes.ball(points, 0.2), scenes.ball(points - 0.65, 0.25), scenes.ball(points + 0.7, 0.05)
        return np.minimum.reduce([hollow, *others])

    mesh = mesh_of(shape)
    assert mesh.body_count == 2
    assert mesh.volume == pytest.approx(4 / 3 * np.pi * (0.5**3 + 0.25**3), rel=0.01)


@pytest.mark.parametrize(("value", "message"), [(0.5, "no surface"), (-0.5, "no surface"), (np.nan, "not finite")])
def test_a_field_with_no_surface_says_why(value, message):
    with pytest.raises(ReconError, match=message):
        mesh_of(lambda points: np.full(len(points), value))


@pytest.mark.parametrize("suffix", [".ply", ".OBJ", ".stl", ".glb"])
@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, 0), (1, 5e6)])
def test_files_keep_the_geometry(tmp_path, suffix, scale, shift):
    mesh, path = trimesh.creation.icosphere(2, scale).apply_translation([shift] * 3), tmp_path / f"mesh{suffix}"
    if suffix == ".stl" and shift:
        with pytest.raises(ReconError, match="precision"):
            write_mesh(path, mesh)
        return
    write_mesh(path, mesh)
    np.testing.assert_allclose(
        trimesh.load_mesh(path, process=False).triangles, mesh.triangles, atol=1e-6 * scale, rtol=0
    )
