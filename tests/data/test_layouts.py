"""One scene gives the same capture in every layout, and again after `convert`."""

import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pytest

import recon
from recon import ReconError
from recon.cli import main
from recon.data.polarization import angle_of
from recon.data.readers import read_capture
from recon.evaluate.metrics import Truth
from tests.layouts import datasets, projects, scene
from tests.layouts.scene import GL, NAMES, line
from tests.saving import coded, save

EXAMPLES = Path(recon.__file__).parents[1] / "docs/examples"
OWN, ALIKE = scene.shots(), scene.shots(alike=True)
CENTRED = [replace(shot, K=np.array([[60, 0, 13.5], [0, 60, 11.5], [0, 0, 1]])) for shot in ALIKE]
SINGLE = [replace(ALIKE[0], R=np.eye(3), C=np.array([5, -3, -142.0]))]

# The writer, its scene, the cues and the truth.
CASES = {
    "idr": (datasets.idr, OWN, "image normal", ""),
    "rnb": (datasets.rnb, OWN, "albedo normal", ""),
    "supernormal": (datasets.supernormal, OWN, "normal", "mesh normal"),
    "normal_map": (datasets.normal_map, SINGLE, "normal", ""),
    "diligent": (datasets.diligent, SINGLE, "olat", "normal"),
    "diligent_mv": (datasets.diligent_mv, ALIKE, "olat", "mesh normal"),
    "luces": (datasets.luces, SINGLE, "olat", "normal"),
    "luces_mv": (datasets.luces_mv, ALIKE, "olat", "normal"),
    "pandora": (datasets.pandora, ALIKE, "image polar", ""),
    "nersp": (datasets.nersp, ALIKE, "image polar", ""),
    "nersp_pandora": (datasets.nersp_pandora, ALIKE, "image polar", ""),
    "pisr": (datasets.pisr, ALIKE, "image polar", ""),
    "mvas": (datasets.mvas, ALIKE, "polar", ""),
    "mvas_symps": (datasets.mvas_symps, OWN, "polar", ""),
    "blender": (projects.blender, CENTRED, "image", ""),
    "neus2": (projects.neus2, OWN, "image", ""),
    **{
        write.__name__: (write, OWN, "image normal", "")
        for write in (
            projects.colmap_text,
            projects.colmap_binary,
            projects.colmap_rig,
            projects.metashape,
            projects.nerfstudio,
        )
    },
    **{
        f"meshroom_{version}": (partial(projects.meshroom, version=version), OWN, "image normal", "")
        for version in ("1.2.0", "1.2.3", "1.2.6", "1.2.13")
    },
}


def assert_is_scene(capture, shots, cues, rigs=None, tolerance=1e-4):
    assert capture.cues == set(cues.split()) and not capture.incomplete
    for i, (view, shot) in enumerate(zip(capture.views, shots, strict=True)):
        np.testing.assert_array_equal(view.mask, shot.mask)
        rows, columns = np.indices(view.mask.shape).reshape(2, -1)
        np.testing.assert_allclose(view.camera.directions(columns, rows), shot.rays.reshape(-1, 3), atol=1e-6)
        # A single view's camera is its world's origin.
        np.testing.assert_allclose(view.camera.centre, shot.C * (len(shots) > 1), atol=1e-5 * 150)
        true = {"normal": shot.normal, "image": shot.colour, "albedo": shot.colour, "olat": np.stack(shot.frames, 2)}
        for cue in capture.cues - {"polar"}:
            np.testing.assert_allclose(view.cues[cue](), true[cue][shot.mask], atol=tolerance)
        if "polar" in capture.cues:
            stokes = view.cues["polar"]()
            assert np.abs(np.sin(angle_of(stokes) - shot.angle[shot.mask, None])).max() < 4 * tolerance
            if "image" in capture.cues:
                np.testing.assert_allclose(stokes.mean(1), shot.stokes[shot.mask].mean(1), atol=2 * tolerance)
        if rigs:
            assert_lights(view, shot.R, rigs[i])
            same_lamps = np.array_equal(view.lights().identity, capture.views[0].lights().identity)
            assert same_lamps == np.array_equal(rigs[i], rigs[0])


def assert_lights(view, rotation, rig):
    lights, axes = view.lights(), rig[:, 3:6] @ rotation
    position = np.c_[rig[:, :3] @ rotation + view.camera.centre, np.ones(len(rig))]
    np.testing.assert_allclose(
        lights.position, position if rig[:, :3].any() else np.c_[-axes, 0 * rig[:, 0]], atol=1e-4
    )
    np.testing.assert_allclose(np.c_[lights.axis, lights.intensity, lights.mu], np.c_[axes, rig[:, 6:]], atol=1e-6)
    assert lights.on_camera


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", CASES)
def test_every_layout_is_detected_and_converts(tmp_path, name):
    write, shots, cues, truths = CASES[name]
    rigs = write(folder := tmp_path / "my scène", shots)
    before = files(folder)
    # Radiance files have eight bits.
    tolerance = 0.012 if "pandora" in name else 1e-4
    for each in (folder, recon.convert(folder, tmp_path / "native")):
        assert_is_scene(read_capture(each), shots, cues, rigs, tolerance)
        assert not read_capture(each).normals_are_truth
        truth = Truth.read(each)
        assert bool(truth and truth.mesh) == ("mesh" in truths) and bool(truth) == bool(truths)
        if "normal" in truths:
            assert_is_scene(truth.capture, shots, f"{cues} normal")
            assert truth.capture.normals_are_truth
    assert files(folder) == before


@pytest.mark.parametrize("name", ["supernormal", "diligent_mv", "luces_mv", "nersp", "colmap_text", "nerfstudio"])
def test_letter_case_and_litter_do_not_matter(tmp_path, name):
    write, shots, cues, _ = CASES[name]
    rigs = write(tmp_path / "DATA", shots)
    for path in sorted(tmp_path.rglob("*"), reverse=True):
        path.rename(path.with_name(path.name.upper().replace("Ø", "ø")))
        for litter in (".DS_Store", f"._{path.name}", "Thumbs.db"):
            save(path.with_name(litter), b"\0\5")
    assert_is_scene(read_capture(tmp_path / "DATA"), shots, cues, rigs)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "Rig 2, calibrated in 2024\n\n" + text.replace("\n", "\n\n") + ",,\n",
        lambda text: text.replace(" ", "\t").replace("IMG\t", "IMG "),
        lambda text: text.replace(" ", ", ").replace("IMG, ", "IMG "),
        lambda text: text.replace(" ", ",").replace("IMG,", "IMG "),
        lambda text: text.replace(" ", ";").replace("IMG;", "IMG ").replace("\n\n", "\n").rstrip(),
    ],
)
@pytest.mark.parametrize("name", ["diligent", "luces", "colmap_text"])
def test_text_as_people_save_it(tmp_path, name, resave):
    write, shots, cues, _ = CASES[name]
    rigs = write(tmp_path, shots)
    for path in tmp_path.rglob("*.txt"):
        path.write_bytes(resave(path.read_text()).encode())
    assert_is_scene(read_capture(tmp_path), shots, cues, rigs)


@pytest.mark.parametrize("title", ["15 LEDs", "v1.0 15 1552 2080", "2024-03-01"])
def test_a_title_may_be_mostly_numbers(tmp_path, title):
    rigs = datasets.luces(tmp_path, SINGLE)
    save(tmp_path / "led_params.txt", "\n".join([title, *(tmp_path / "led_params.txt").read_text().split("\n")[1:]]))
    assert_is_scene(read_capture(tmp_path), SINGLE, "olat", rigs)


def test_one_view_of_diligent_mv_opens_alone(tmp_path):
    rigs = datasets.diligent(tmp_path, SINGLE)
    (tmp_path / "filenames.txt").unlink()
    assert_is_scene(read_capture(tmp_path), SINGLE, "olat", rigs)


def test_a_native_folder_is_not_changed_by_what_lies_beside_it(tmp_path):
    datasets.rnb(tmp_path, OWN)
    for name in ("raw/000.dng", "intrinsics.npz", "images/000.png", "normal_map.png", "transforms.json"):
        save(tmp_path / name, b"")
    assert_is_scene(read_capture(tmp_path), OWN, "albedo normal")


def test_titled_columns_may_have_any_order(tmp_path):
    rigs = datasets.diligent(tmp_path, SINGLE)
    save(tmp_path / "light_intensities.txt", "Blue,Red,Green\n" + "".join(line(row[[8, 6, 7]]) for row in rigs[0]))
    assert_is_scene(read_capture(tmp_path), SINGLE, "olat", rigs)


@pytest.mark.parametrize("tool", ["sdm", "sdm/results", "unims"])
def test_the_outputs_of_photometric_stereo_networks(tmp_path, tool):
    projects.colmap_text(tmp_path / "data", OWN)
    for shot, name in zip(OWN, NAMES, strict=True):
        save(tmp_path / f"data/normal/{name}.png", coded(shot.colour))
        save(tmp_path / f"sdm/results/{name}.data/normal.png", coded((shot.normal_gl + 1) / 2))
        save(tmp_path / f"sdm/results/{name}.data/baseColor.png", coded(shot.colour))
        save(tmp_path / f"unims/{name}.png", coded((shot.normal_gl + 1) / 2, 255))
        save(tmp_path / f"unims/{name}.mat", shot.normal_gl, "Normal_est")
    cues = "image normal albedo" if "sdm" in tool else "image normal"
    assert_is_scene(read_capture(tmp_path / "data", normals=str(tmp_path / tool)), OWN, cues)
    recon.convert(tmp_path / "data", tmp_path / "out", overrides={"data.normals": f"../{tool}"})
    assert_is_scene(read_capture(tmp_path / "out"), OWN, cues)
    if tool == "sdm":
        shutil.rmtree(tmp_path / "data/normal")
        (tmp_path / tool).rename(tmp_path / "data/normal")
        assert_is_scene(read_capture(tmp_path / "data"), OWN, cues)


def test_true_normals_by_their_folder_are_known_as_truth(tmp_path):
    datasets.supernormal(tmp_path / "data", OWN)
    capture = read_capture(tmp_path / "data", normals="normal_world_space_GT")
    assert_is_scene(capture, OWN, "normal")
    assert capture.normals_are_truth
    with pytest.raises(ReconError, match="true normals"):
        recon.convert(tmp_path / "data", tmp_path / "out", overrides=["data.normals=normal_world_space_GT"])


def test_scaled_images_scale_the_intrinsics(tmp_path):
    doubled = [replace(s, K=[[2, 0, 0.5], [0, 2, 0.5], [0, 0, 1]] @ s.K, width=2 * s.width, height=48) for s in OWN]
    projects.colmap_binary(tmp_path, doubled, cues=False)
    scene.siblings(tmp_path, OWN, NAMES)
    assert_is_scene(read_capture(tmp_path), OWN, "image normal")


def uniform_mosaic(shot, stokes):
    """A colour frame at twice the mask's size, of light that is [colours, 3] everywhere."""
    y, x = np.mgrid[: 2 * shot.height, : 2 * shot.width]
    s0, s1, s2 = np.moveaxis(stokes[y // 2 % 2 + x // 2 % 2], -1, 0)
    return (s0 + np.choose(y % 2 * 2 + x % 2, [-s1, s2, -s2, s1])) / 2


ROOM = np.array([[0.5, 0.1, -0.2], [0.4, 0.05, -0.1], [0.2, 0, 0.05]])


def test_the_raw_frames_of_pisr(tmp_path):
    datasets.pisr(tmp_path, ALIKE)
    save(tmp_path / "gamma0.5.txt", "")
    for i, shot in enumerate(ALIKE):
        save(tmp_path / f"raw/{i:03}.npy", coded(uniform_mosaic(shot, ROOM) ** 0.5, 4095))
    assert np.abs(read_capture(tmp_path).views[1].cues["polar"]() - ROOM).max() < 5e-4


def test_the_documented_example_like_evalmvx(tmp_path, capsys):
    folder, rig = tmp_path / "data", scene.rig(0, True)
    save(folder / "cameras.xml", projects.metashape_xml(OWN, [f"view_{i:02}" for i in range(3)], unit=1000))
    save(folder / "led_positions.txt", rig[:, :3])
    save(folder / "led_directions.txt", rig[:, 3:6])
    save(folder / "mesh.obj", scene.TETRAHEDRON)
    for i, shot in enumerate(OWN):
        save(folder / f"mask/view_{i:02}.png", coded(shot.mask, 255))
        for light in range(5):
            save(folder / f"raw/view_{i:02}/{light:02}.png", coded(uniform_mosaic(shot, ROOM * (1 + light / 4)), 65520))
    setting = f"data.format={EXAMPLES / 'evalmvx.yaml'}"
    assert main(["convert", str(folder), "--out", str(tmp_path / "out"), setting]) == 0
    for capture in (read_capture(folder, str(EXAMPLES / "evalmvx.yaml")), read_capture(tmp_path / "out")):
        view = capture.views[2]
        assert capture.cues == {"image", "polar", "olat"}
        assert np.abs(view.cues["polar"]() - ROOM).max() < 1e-4
        assert np.abs(view.cues["olat"]() - np.outer([1, 2, 3, 4], ROOM[:, 0]) / 8).max() < 1e-4
        assert_lights(view, OWN[2].R, np.c_[rig[:, :3] / 1000, rig[:, 3:6], np.full((4, 3), 1e-6), np.ones(4)])
    save(tmp_path / "ball.obj", "".join(line("v", p / 1000) for p in np.eye(4, 3) * 60 - 10) + scene.TETRAHEDRON[32:])
    assert main(["eval", str(tmp_path / "ball.obj"), str(folder), setting, "--skip-checks"]) == 0
    assert "chamfer" in capsys.readouterr().out


def test_the_documented_example_of_folders_by_angle(tmp_path):
    scene.projections(tmp_path / "cameras_new.npz", OWN)
    for i, shot in enumerate(OWN):
        save(tmp_path / f"masks/{i:03}_pseudo.png", coded(shot.mask, 255))
        for angle, level in {"00": 150, "45": 100, "90": 50, "135": 100}.items():
            save(tmp_path / f"I-{angle}/{i:03}.jpg", np.full_like(shot.mask, level, np.uint8))
    stokes = read_capture(tmp_path, str(EXAMPLES / "pir.yaml")).views[1].cues["polar"]()
    assert np.abs(stokes * 255 - [200, 100, 0]).max() < 0.01
    out = recon.convert(tmp_path, tmp_path.with_name("angles"), overrides={"data.format": EXAMPLES / "pir.yaml"})
    assert (cv2.imread(str(out / "polar/001/090.png"), cv2.IMREAD_UNCHANGED) == 50 * 257).all()


@pytest.mark.parametrize(("frame", "axes"), [("opengl", GL), ("OpenCV", 1), ("directx", [1, 1, -1]), ("world", None)])
def test_declared_conventions(tmp_path, frame, axes):
    scene.projections(tmp_path / "poses.npz", OWN)
    for i, shot in enumerate(OWN):
        normal = shot.normal if axes is None else shot.normal @ shot.R.T * axes
        save(tmp_path / f"shot {i}/n_{i}.png", coded((normal + 1) / 2))
        save(tmp_path / f"shot {i}/background.png", coded(~shot.mask))
        save(tmp_path / f"rgb/{i + 1}.png", coded(1.055 * shot.colour ** (1 / 2.4) - 0.055))
    save(
        tmp_path / "capture.yaml",
        "cameras: poses.npz\nmask:\n  files: shot {view}\\background\n  invert: true\n"
        f"Normal: {{files: 'shot {{view}}/n_{{view}}.png', frame: {frame}}}\n"
        "image: {files: 'rgb/{view+1}', gamma: sRGB}\n",
    )
    assert_is_scene(read_capture(tmp_path), OWN, "image normal")


@pytest.mark.parametrize("name", ["diligent_mv", "nersp", "supernormal", "colmap_text"])
def test_convert_keeps_the_pixels_outside_the_masks_and_every_original(tmp_path, name):
    write, shots, cues, _ = CASES[name]
    write(tmp_path / "data", shots)
    for i, shot in enumerate(shots, name == "diligent_mv"):
        save(tmp_path / f"data/ignore/{NAMES[i] if 'colmap' in name else i}.png", coded(shot.degree > 0.37))
    if name == "colmap_text":
        save(tmp_path / "data/capture.yaml", "image: {scale: 1}")
    out = recon.convert(tmp_path / "data", tmp_path / "out")
    kept = set(files(out).values())
    for pattern in ("view_*/00?.png", "view_*/*.mat", "s?/*", "normal*/*", "image*/*"):
        assert all(path.read_bytes() in kept for path in (tmp_path / "data").glob(pattern))
    shutil.rmtree(out / "ignore")
    for path, shot in zip(sorted((out / "mask").iterdir()), shots, strict=True):
        save(path, coded(shot.mask, 255))
    assert_is_scene(read_capture(out), shots, cues)


def test_convert_keeps_floats_and_the_background_through_a_lens(tmp_path):
    save(tmp_path / "data/transforms.json", projects.nerfstudio_tree(OWN, NAMES, k1=0.3))
    scene.siblings(tmp_path / "data", OWN, NAMES, "shots/{}.tiff", "outlines/{}-m.png")
    view = read_capture(tmp_path / "data").views[1]
    written = read_capture(out := recon.convert(tmp_path / "data", tmp_path / "out")).views[1]
    np.testing.assert_array_equal(written.cues["image"](), view.cues["image"]())
    save(out / "mask/001.png", coded(~view.ignored))
    assert (background := read_capture(out).views[1].cues["image"]()).min() > 0.19 and len(background) >= 24 * 32


def test_convert_decodes_each_led_image_of_a_later_view_once(tmp_path, monkeypatch):
    rigs, decoded, decode = datasets.diligent_mv(tmp_path / "data", ALIKE), [], cv2.imdecode
    save(tmp_path / "data/capture.yaml", "olat: {gamma: 1}")
    monkeypatch.setattr(cv2, "imdecode", lambda data, flags: decoded.append(data.tobytes()) or decode(data, flags))
    out = recon.convert(tmp_path / "data", tmp_path / "out")
    assert decoded.count((tmp_path / "data/view_03/002.png").read_bytes()) == 1 and (out / "originals/olat").exists()
    assert_is_scene(read_capture(out), ALIKE, "olat", rigs)


def test_convert_keeps_what_integers_cannot_hold(tmp_path):
    folder = tmp_path / "data"
    datasets.diligent_mv(folder, ALIKE)
    for i, shot in enumerate(ALIKE, 1):
        save(folder / f"view_{i:02}/004.png", coded(shot.colour * 3))
        save(folder / f"image/{i}.exr", shot.colour * (i + 0.5))
        save(folder / f"depth/{i}.tiff", np.where(shot.degree > 0.37, 1234.567, 0))
        save(folder / f"confidence/{i}.png", coded(shot.degree))
        save(folder / f"ignore/{i}.png", coded(shot.angle > 2))
        for part in range(3):
            save(folder / f"polar/{i}/s{part}.npy", shot.stokes[..., part] * i**2 / 3)
    source, written = read_capture(folder), read_capture(recon.convert(folder, tmp_path / "out"))
    assert written.cues == source.cues and len(source.cues) == 5
    assert np.isnan(source.views[0].cues["olat"]()).any()
    for ours, theirs in zip(written.views, source.views, strict=True):
        np.testing.assert_array_equal(ours.ignored, theirs.ignored)
        for cue, load in theirs.cues.items():
            np.testing.assert_allclose(ours.cues[cue](), load(), atol=2e-5, rtol=0)

    (folder / "image/2.exr").unlink()
    for out, message in [("out", "already exists"), ("data/out", "untouched"), ("new", r"image/2\.exr is missing")]:
        with pytest.raises(ReconError, match=message):
            recon.convert(folder, tmp_path / out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["data", "out"]
