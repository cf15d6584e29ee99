import io

import cv2
import igl
import numpy as np
import pygltflib
import pytest
import trimesh
from PIL import Image
from scipy.ndimage import map_coordinates

from recon import ReconError
from recon.meshing import formats
from recon.meshing.clean import decimate
from recon.meshing.formats import write_mesh
from recon.meshing.textures import bake


def paint(points):
    """Linear RGB, alpha and metalness."""
    return 0.45 + 0.25 * np.sin(points @ [[2, 0, 0, 1, -1], [0, 2, 0, 1, 0], [0, 0, 2, 0, 1]])


def look_up(image, uv_from_top):
    """Bilinear and repeating, as viewers do."""
    where = uv_from_top.T[::-1] * len(image) - 0.5
    channels = np.atleast_3d(image).transpose(2, 0, 1) / 255
    return np.stack([map_coordinates(each, where, order=1, mode="grid-wrap") for each in channels], 1)


def linear(srgb):
    return ((srgb + 0.055) / 1.055) ** 2.4


def read_glb(path):
    file = pygltflib.GLTF2().load(path)

    def content(index):
        view = file.bufferViews[index]
        return file.binary_blob()[view.byteOffset :][: view.byteLength]

    def array(index, dtype="<f4"):
        return np.frombuffer(content(file.accessors[index].bufferView), dtype).reshape(file.accessors[index].count, -1)

    def image(info):
        return info and np.array(
            Image.open(io.BytesIO(content(file.images[file.textures[info.index].source].bufferView)))
        )

    (primitive,), (material,) = file.meshes[0].primitives, file.materials
    faces, names = array(primitive.indices, "<u4").reshape(-1, 3), ("POSITION", "NORMAL", "TEXCOORD_0")
    pbr = material.pbrMetallicRoughness
    corners = [array(getattr(primitive.attributes, name))[faces] for name in names]
    return *corners, image(pbr.baseColorTexture), image(pbr.metallicRoughnessTexture), material


def assert_painted(triangles, uv_from_top, colour, finish):
    # The corners include every seam.
    weights = np.r_[np.eye(3), [[1 / 3] * 3]]
    points, uv = ((weights @ each).reshape(-1, each.shape[2]) for each in (triangles, uv_from_top))
    roughness, metalness = look_up(finish, uv).T
    error = np.abs(np.c_[linear(look_up(colour, uv)), roughness**2, metalness] - paint(points))
    assert error.max() < 0.04 and error.mean() < 0.002


@pytest.fixture(scope="module")
def ring():
    mesh = trimesh.creation.torus(0.7, 0.3, 48, 24)
    return mesh, bake(mesh, paint, "albedo", 192)


def test_glb_follows_gltfs_conventions(ring, tmp_path):
    write_mesh(tmp_path / "a.glb", *ring)
    triangles, normals, uv, colour, finish, material = read_glb(tmp_path / "a.glb")
    np.testing.assert_allclose(triangles, ring[0].triangles, atol=1e-6)
    np.testing.assert_allclose(normals, ring[0].vertex_normals[ring[0].faces], atol=1e-3)
    assert_painted(triangles, uv, colour, finish[..., 1:])
    pbr = material.pbrMetallicRoughness
    assert (material.name, pbr.metallicFactor, pbr.roughnessFactor, pbr.baseColorFactor) == ("albedo", 1, 1, [1] * 4)
    assert not material.extensions


def test_radiance_is_unlit_and_no_metal(ring, tmp_path):
    write_mesh(tmp_path / "a.glb", ring[0], bake(ring[0], lambda points: paint(points)[:, :3], "radiance", 64))
    *_, finish, material = read_glb(tmp_path / "a.glb")
    assert finish is None and material.pbrMetallicRoughness.metallicFactor == 0
    assert material.name == "radiance" and "KHR_materials_unlit" in material.extensions


@pytest.mark.parametrize("kind", [None, "albedo", "radiance"])
def test_a_glb_without_textures_is_no_metal(tmp_path, kind):
    mesh = trimesh.creation.icosphere(1)
    if kind:
        formats.paint(mesh, np.full(mesh.vertices.shape, 0.2), kind)
    write_mesh(tmp_path / "a.glb", mesh)
    file = pygltflib.GLTF2().load(tmp_path / "a.glb")
    material = file.materials[file.meshes[0].primitives[0].material]
    assert material.pbrMetallicRoughness.metallicFactor == 0
    assert ("KHR_materials_unlit" in material.extensions) == (kind == "radiance")
    if kind:
        visual = trimesh.load_scene(tmp_path / "a.glb", skip_materials=True).dump()[0].visual
        assert (visual.vertex_colors[:, :3] == 0.2 * 255).all()


def test_obj_stays_closed_and_names_its_maps(ring, tmp_path):
    write_mesh(tmp_path / "my ring.obj", *ring)
    vertices, uv, _, faces, uv_faces, _ = igl.readOBJ(tmp_path / "my ring.obj")
    assert trimesh.Trimesh(vertices, faces, process=False).is_watertight
    library = (tmp_path / "my ring.obj").read_text().split("mtllib")[1].split()[0]
    entries = dict(line.split(maxsplit=1) for line in (tmp_path / library).read_text().splitlines())
    colour, *finish = (cv2.imread(str(tmp_path / entries[key]), -1) for key in ("map_Kd", "map_Pr", "map_Pm"))
    assert_painted(vertices[faces], uv[uv_faces] * [1, -1] + [0, 1], colour[..., ::-1], np.dstack(finish))


@pytest.mark.parametrize("scale", [1e-4, 1e3])
def test_a_spiral_ramp_does_not_overlap_itself(scale):
    angle, radius = np.meshgrid(np.linspace(0, 15, 100), np.linspace(0.5, 1, 6))
    vertices = np.c_[(radius * np.cos(angle)).ravel(), (radius * np.sin(angle)).ravel(), angle.ravel() / 15]
    corner = np.arange(angle.size).reshape(angle.shape)[:-1, :-1].reshape(-1, 1)
    mesh = trimesh.Trimesh(vertices * scale, np.r_[corner + np.array([0, 100, 1]), corner + np.array([1, 100, 101])])
    textures = bake(mesh, lambda points: paint(points / scale), "albedo", 192)
    uv = textures.uv[textures.faces] * [1, -1] + [0, 1]
    assert_painted(mesh.triangles / scale, uv, textures.colour, textures.finish)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-4, 0), (1, 5e6)])
def test_decimation_keeps_shape_and_topology(ring, scale, shift):
    mesh = decimate(ring[0].copy().apply_scale(scale).apply_translation([shift] * 3), 600)
    assert len(mesh.faces) == 600 and mesh.is_watertight and mesh.euler_number == 0
    x, y, z = (mesh.vertices.T - shift) / scale
    assert np.abs(np.hypot(np.hypot(x, y) - 0.7, z) - 0.3).max() < 0.025


def test_decimation_of_a_ragged_mesh_and_past_its_limit(ring):
    ragged = ring[0].submesh([np.random.default_rng(0).random(len(ring[0].faces)) > 0.05], append=True)
    assert 1400 < len(decimate(ragged, 1500).faces) <= 1500
    with pytest.raises(ReconError, match="need more than 20 faces"):
        decimate(trimesh.util.concatenate([ring[0].copy().apply_translation([0, 0, i]) for i in range(2)]), 20)
