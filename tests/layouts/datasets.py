"""The scene as the field's data sets have it. Writers of LED images return each view's lights."""

import numpy as np

from tests.layouts.projects import colmap_binary
from tests.layouts.scene import GL, NAMES, TRIANGLE, Shot, line, projections, rig, siblings
from tests.saving import coded, save


def idr(folder, shots):
    projections(folder / "cameras_sphere.npz", shots)
    siblings(folder, shots, ["000", "001", "002"], "image/000{}.png", "mask/{}.png")


def rnb(folder, shots):
    projections(folder / "cameras.npz", shots)
    for i, shot in enumerate(shots):
        save(folder / f"mask/{i:04}.png", coded(shot.mask, 255))
        save(folder / f"mask_normal_uncertainty/{i:04}.png", coded(np.dstack([shot.mask] * 4), 255))
        save(folder / f"normal/{i:04}.png", coded((shot.normal_gl + 1) / 2))
        save(folder / f"albedo/{i:04}.png", coded(shot.colour))


def normal_map(folder, shots):
    save(folder / "K.txt", shots[0].K)
    save(folder / "mask.png", coded(shots[0].mask, 255))
    save(folder / "normal_map.png", coded((shots[0].normal_gl + 1) / 2))


def supernormal(folder, shots):
    projections(folder / "cameras_sphere.npz", shots)
    save(folder / "mesh_Gt.ply", TRIANGLE)
    for i, shot in enumerate(shots):
        save(folder / f"mask/{i:02}.png", coded(shot.mask, 255))
        for source in ("sdmunips", "GT"):
            save(folder / f"normal_world_space_{source}/{i:02}.exr", shot.normal)


def _led_view(folder, shot, digits):
    save(folder / "mask.png", coded(np.dstack([shot.mask] * 3), 255))
    for i, frame in enumerate(shot.frames, 1):
        save(folder / f"{i:0{digits}}.png", coded(frame))


def _distant(folder, shot, lights):
    _led_view(folder, shot, 3)
    save(folder / "light_directions.txt", -lights[:, 3:6] * GL)
    save(folder / "light_intensities.txt", lights[:, 6:9])
    save(folder / "Normal_gt.mat", shot.normal_gl, "Normal_gt")


def _toolbox(folder, shots, matrix):
    poses = {f"{name}c_{i}": value for i, s in enumerate(shots, 1) for name, value in (("R", s.R), ("T", s.t[:, None]))}
    save(folder / "Calib_Results.mat", {"KK": matrix, "note": "text"} | poses)


def diligent_mv(folder, shots):
    _toolbox(folder, shots, shots[0].K)
    save(folder / "mesh_Gt.ply", TRIANGLE)
    for i, shot in enumerate(shots, 1):
        _distant(folder / f"view_{i:02}", shot, rig(i // 3, False))
    return [rig(i // 3, False) for i in (1, 2, 3)]


def diligent(folder, shots):
    _distant(folder, shots[0], rig(0, False))
    save(folder / "filenames.txt", "001.png\n002.png\n003.png\n004.png\n")
    save(folder / "K.txt", shots[0].K)
    return [rig(0, False)]


def _parameters(path, shot, lights):
    camera = line(4, shot.height, shot.width, shot.fx, shot.cx, shot.cy, 150)
    save(path, "Number of LEDs, rows, columns, f, x0, y0, distance\n" + camera + "".join(line(r, "0 ") for r in lights))


def luces(folder, shots):
    _led_view(folder, shots[0], 2)
    save(folder / "normals.png", coded((shots[0].normal_gl + 1) / 2))
    _parameters(folder / "led_params.txt", shots[0], rig(0, True))
    return [rig(0, True)]


def luces_mv(folder, shots):
    for camera in (0, 1):
        _parameters(folder.parent / f"cam{camera + 1}_params.txt", shots[0], rig(camera, True))
    for number, shot in zip((0, 30, 36), shots, strict=True):
        _led_view(folder / f"view_{number:03}", shot, 2)
        save(folder / f"view_{number:03}/RT.npz", {"R": np.float32(shot.R), "T": np.float32(shot.t)})
        save(folder / f"view_{number:03}/normals.png", coded((shot.normal_gl + 1) / 2))
    return [rig(camera, True) for camera in (0, 0, 1)]


def _radiance_stokes(folder, shots):
    for i, shot in enumerate(shots, 1):
        s0, s1, s2 = np.moveaxis(shot.stokes, -1, 0)
        for name, image in (("s0", s0), ("s0p1", s0 + s1), ("s0p2", s0 + s2)):
            save(folder / f"images_stokes/{i:02}_{name}.hdr", image.repeat(2, 0).repeat(2, 1))


def pandora(folder, shots):
    projections(folder / "cameras.npz", shots, first=1)
    colmap_binary(folder, shots[::-1], ["01", "02", "03"], cues=False)
    _radiance_stokes(folder, shots)
    for i, shot in enumerate(shots, 1):
        save(folder / f"images/{i:02}.png", coded(shot.colour, 255))
        save(folder / f"mask/{i:02}.png", shot.with_alpha(coded(shot.colour, 255))[:: -1 if i == 2 else 1])
    save(folder / "mask_corrections/02.png", coded(shots[1].mask, 255))


def _azimuths(shot):
    return coded(-shot.angle % np.pi / np.pi)


def _nersp(folder, shots):
    projections(folder / "cameras.npz", shots)
    for i, shot in enumerate(shots):
        save(folder / f"image/{i:04}.png", coded(shot.colour ** (1 / 2.2)))
        save(folder / f"input_azimuth_maps/{i:04}.png", shot.with_alpha(np.dstack([_azimuths(shot)] * 3)))


def nersp(folder, shots):
    _nersp(folder, shots)
    for i, shot in enumerate(shots):
        for part in range(3):
            save(folder / f"s{part}/{i:04}.npy", shot.stokes[..., part])


def nersp_pandora(folder, shots):
    _nersp(folder, shots)
    _radiance_stokes(folder, shots)


def pisr(folder, shots):
    wrong = [Shot(np.diag([9, 9, 1]), shot.R, shot.C, 2, 2) for shot in shots]
    projections(folder / "cameras_sphere.npz", wrong)
    matrix = shots[0].K + np.array([[0, 0, 0.5], [0, 0, 0.5], [0, 0, 0]])
    save(folder / "intrinsics.npz", {"camera_matrix": matrix, "dist_coeffs": np.zeros((1, 5))})
    for i, shot in enumerate(shots):
        save(folder / f"mask/{i:03}.png", coded(shot.mask, 255))
        save(folder / f"image/{i:03}.png", coded(shot.colour ** (1 / 2.2)))
        save(folder / f"aop/{i:03}.npy", np.float32((shot.angle + np.pi / 2) % np.pi - np.pi / 2))
        save(folder / f"dop/{i:03}.npy", np.float32(shot.degree))


def mvas(folder, shots):
    _toolbox(folder, shots, np.diag([9, 9, 1]))
    save(folder / "params.json", {"K": shots[0].K})
    for i, shot in enumerate(shots, 1):
        save(folder / f"input_azimuth_maps/view_{i}.png", shot.with_alpha(np.dstack([_azimuths(shot)] * 3)))


def mvas_symps(folder, shots):
    colmap_binary(folder, shots, cues=False)
    for name, shot in zip(NAMES, shots, strict=True):
        save(folder / f"input_azimuth_maps/{name}.png", _azimuths(shot))
        save(folder / f"mask/{name}.png", coded(shot.mask, 1))
