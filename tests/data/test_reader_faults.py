import io
import json
import shutil
import struct
import zlib
from dataclasses import replace
from importlib import metadata

import numpy as np
import pytest

from recon import ReconError
from recon.data.layout import Cameras, Layout
from recon.data.readers import LayoutReader, read_capture
from tests.layouts import datasets, projects, scene
from tests.saving import coded, save

SHOTS = scene.shots(alike=True)


def read_all(folder, format=None):
    capture = read_capture(folder, format)
    for cue in capture.incomplete:
        raise ReconError(capture.absent[cue])
    return [load() for view in capture.views for load in view.cues.values()]


def put(name, content):
    return lambda folder: save(folder / name, content)


def swap(name, old, new):
    return lambda folder: save(folder / name, (folder / name).read_bytes().replace(old.encode(), new.encode(), 1))


def remove(name):
    return lambda folder: shutil.rmtree(folder / name) if (folder / name).is_dir() else (folder / name).unlink()


def huge_npy():
    np.lib.format.write_array_header_1_0(
        file := io.BytesIO(), {"descr": "<f8", "fortran_order": False, "shape": (9**5, 9**5)}
    )
    return file.getvalue()


def swollen_mat(folder):
    """KK is 3 x 3 by its header, and 8 MB by its data."""
    content = (folder / "Calib_Results.mat").read_bytes()
    packed = zlib.compress(zlib.decompressobj().decompress(content[136:]) + bytes(1 << 23), 1)
    save(folder / "Calib_Results.mat", content[:128] + struct.pack("<II", 15, len(packed)) + packed)


def mirrored(folder):
    tree = json.loads((folder / "transforms.json").read_text())
    tree["frames"][1]["transform_matrix"] = np.diag([1, 1, -1, 1])
    save(folder / "transforms.json", tree)


LAUGHS = '<!DOCTYPE d [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;&a;">]><document><chunk>&b;</chunk></document>'


@pytest.mark.parametrize(
    ("write", "damage", "message"),
    [
        (projects.colmap_text, remove("sparse"), r"no known layout(.|\n)*colmap: sparse/0(.|\n)*transforms\.json"),
        (projects.colmap_text, remove("normal/IMG 9.png"), r"normal/IMG 9\.png is missing"),
        (projects.colmap_text, remove("masks/IMG 9.tiff.png"), r"masks/IMG 9\.png is missing"),
        (projects.colmap_text, swap("sparse/0/images.txt", "IMG 9", "IMG 7"), "IMG 9.* has no camera .*IMG 7"),
        (projects.colmap_text, swap("sparse/0/images.txt", "IMG 9", "img 08"), "several cameras named"),
        (projects.colmap_text, swap("sparse/0/images.txt", " 7 IMG", " IMG"), r"images\.txt"),
        (projects.colmap_text, swap("sparse/0/cameras.txt", "PINHOLE", "EUCM"), "EUCM is not supported"),
        (projects.colmap_text, swap("sparse/0/cameras.txt", "60.0", "nan"), "not finite"),
        (
            projects.colmap_text,
            put("masks/IMG 9.tiff.png", coded(SHOTS[1].mask.T)),
            "24 x 28, .* calibrated for 28 x 24",
        ),
        (projects.colmap_text, put("ignore/IMG 9.png", coded(SHOTS[1].mask)), r"IMG 9\.png hides all"),
        (
            projects.colmap_binary,
            put("sparse/0/images.bin", struct.pack("<Q", 2**62) + bytes(70)),
            r"images\.bin is trunc",
        ),
        (projects.colmap_binary, put("sparse/0/cameras.bin", struct.pack("<Q", 2**62)), r"cameras\.bin is truncated"),
        (
            projects.colmap_text,
            lambda f: (f / "images").rename(f / "x") and save(f / "images/1.png", b""),
            "named after no camera",
        ),
        (projects.colmap_text, put("ignore/1.png", b""), r"ignore/1\.png is named after no camera"),
        (projects.metashape, put("export.xml", "<chunk>" + "<" * 5_000_000), "the limit"),
        (projects.metashape, put("export.xml", LAUGHS), "without entities"),
        (projects.metashape, swap("export.xml", 'component_id="0"', 'component_id="1"'), "2 components"),
        (projects.metashape, swap("export.xml", 'type="frame"', 'type="spherical"'), "no frame or fisheye"),
        (projects.meshroom, swap("cameras.sfm", "pinhole", "3deanamorphic4"), "lens model of intrinsic 0"),
        (projects.meshroom, swap("cameras.sfm", '"poses"', '"other"'), "no camera with a pose"),
        (projects.nerfstudio, put("transforms.json", "[" * 100_000), "not valid JSON"),
        (projects.nerfstudio, put("transforms.json", "[]"), r"not a transforms\.json"),
        (projects.nerfstudio, mirrored, "mirrored"),
        (projects.blender, put("train/r_1.png", coded(SHOTS[1].colour)), r"r_1\.png has no alpha"),
        (projects.blender, remove("train/r_1.png"), r"r_1.* is missing"),
        (datasets.nersp, put("s1/0001.npy", huge_npy()), r"0001\.npy .* not at most"),
        (datasets.nersp, put("s1/0001.npy", np.array([print])), r"0001\.npy .* holds object"),
        (datasets.nersp, put("s1/0001.npy", np.ones((3, 24, 28))), "channels last"),
        (datasets.pandora, put("images_stokes/01_s0.hdr", b"#?" + b"#\n" * 5000 + b"-Y 30000 +X 30000"), "the limit"),
        (datasets.supernormal, put("normal_world_space_sdmunips/01.exr", b"v/1\1"), r"01\.exr is truncated"),
        (datasets.diligent_mv, swollen_mat, "larger than its shape"),
        (datasets.diligent_mv, put("Calib_Results.mat", {"KK": np.eye(3), "Rc_1": np.eye(3)}), "lacks 'Tc_1'"),
        (datasets.diligent_mv, remove("view_02/light_directions.txt"), "light_directions.txt is missing for view 2"),
        (datasets.diligent_mv, remove("view_02/mask.png"), r"view_02/mask\.png is missing"),
        (datasets.diligent_mv, put("view_02/light_intensities.txt", "0,5;0,5;0,5\n" * 4), "commas within numbers"),
        (datasets.diligent_mv, put("view_02/light_intensities.txt", "1 1 1\n1 x 1\n"), "line 2"),
        (datasets.luces_mv, remove("../cam2_params.txt"), r"cam2_params\.txt is missing"),
        (datasets.luces, swap("led_params.txt", "4 24 28", "4 48 56"), "for images of 56 x 48"),
        (datasets.pisr, put("raw/000.npy", np.ones((4, 4))), "gamma"),
        (datasets.idr, put("capture.yaml", "normals: x"), "unknown key normals. Did you mean normal"),
        (datasets.idr, put("capture.yaml", "normal: {frame: left}"), r"capture\.yaml: normal\.frame"),
        (datasets.idr, put("capture.yaml", "normal: nromal/{view}"), "no file .* fits 'normal'"),
        (datasets.idr, put("capture.yaml", "normal: normal/{index}"), "in the pattern"),
        (datasets.idr, put("capture.yaml", f"normal: x/{'*/../' * 30}{{view}}"), "in the pattern"),
        (datasets.idr, put("capture.yaml", "normal: {view}"), r"unknown key normal\.view"),
        (datasets.idr, put("capture.yaml", "lights: {unit: mm}"), r"cameras\.unit is not"),
        (datasets.idr, put("capture.yaml", "layout: this.Reader"), "layout must be one of"),
        (datasets.idr, put("capture.yaml", "mask: !!python/name:os.system"), "not valid YAML"),
    ],
)
def test_damage_is_named(tmp_path, write, damage, message):
    write(tmp_path / "data {1}", SHOTS)
    damage(tmp_path / "data {1}")
    with pytest.raises(ReconError, match=message):
        read_all(tmp_path / "data {1}")


@pytest.mark.parametrize(
    ("write", "name"),
    [
        (projects.colmap_text, "sparse/0/images.txt"),
        (projects.colmap_binary, "sparse/0/images.bin"),
        (projects.colmap_binary, "sparse/0/cameras.bin"),
        (projects.metashape, "export.xml"),
        (projects.meshroom, "cameras.sfm"),
        (projects.nerfstudio, "transforms.json"),
        (datasets.idr, "cameras_sphere.npz"),
        (datasets.luces, "led_params.txt"),
    ],
)
def test_random_damage_never_gives_a_traceback(tmp_path, write, name):
    write(tmp_path, SHOTS)
    random, content, refused = np.random.default_rng(0), (tmp_path / name).read_bytes(), 0
    for _ in range(12):
        start = random.integers(len(content))
        patch = random.choice([b"", b"0", b"-", b"e99", b"\xff\xff"])
        save(tmp_path / name, content[:start] + patch + content[start + random.integers(1, 9) :])
        try:
            read_all(tmp_path)
        except ReconError:
            refused += 1
    assert refused


def test_two_layouts_must_agree(tmp_path):
    names = ["000", "001", "002"]
    datasets.rnb(tmp_path, SHOTS)
    projects.colmap_binary(tmp_path, SHOTS[::-1], cues=False)
    assert len(read_capture(tmp_path).views) == 3, "a model of other images is no rival"
    projects.colmap_binary(tmp_path, SHOTS, names, cues=False)
    assert len(read_capture(tmp_path).views) == 3
    projects.colmap_binary(tmp_path, SHOTS[::-1], names, cues=False)
    with pytest.raises(ReconError, match=r"two layouts.*cameras\.npz.*data\.format=colmap"):
        read_capture(tmp_path)
    np.testing.assert_allclose(read_capture(tmp_path, "colmap").views[0].camera.centre, SHOTS[2].C)


def test_the_folder_above_a_capture_points_to_it(tmp_path):
    datasets.rnb(tmp_path / "bearPNG", SHOTS)
    with pytest.raises(ReconError, match=r"Give the folder .*bearPNG"):
        read_capture(tmp_path)


def test_a_pose_that_is_no_rotation_is_a_warning(tmp_path, caplog):
    datasets.diligent_mv(tmp_path, [replace(shot, R=shot.R * [1, 1, 1.01]) for shot in SHOTS])
    assert len(read_capture(tmp_path).views) == 3 and "Rc_1" in caplog.text


def test_a_photograph_without_a_pose_is_left_out(tmp_path, caplog):
    projects.metashape(tmp_path, SHOTS)
    save(tmp_path / "masks/unaligned_mask.png", coded(SHOTS[0].mask))
    assert [view.name for view in read_capture(tmp_path).views] == scene.NAMES
    assert "unaligned_mask.png" in caplog.text


class Outside(LayoutReader):
    marks = ("rig.npz",)
    layout = Layout(cameras=Cameras(file=marks))


def test_another_package_adds_a_reader(tmp_path, monkeypatch):
    datasets.rnb(tmp_path, SHOTS)
    (tmp_path / "cameras.npz").rename(tmp_path / "rig.npz")
    assert len(read_capture(tmp_path, f"{__name__}.Outside").views) == 3
    points = [metadata.EntryPoint(name, f"{__name__}:{name.title()}", "recon.readers") for name in ("lost", "outside")]
    monkeypatch.setattr(metadata, "entry_points", metadata.EntryPoints(points).select)
    assert len(read_capture(tmp_path).views) == len(read_capture(tmp_path, "outside").views) == 3
