"""One scene in every layout, written from the formats' descriptions with none of the package's code."""

import struct
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from tests.saving import coded, save

GL = np.array([1, -1, -1])
TETRAHEDRON = "v 0 0 0\nv 9 0 0\nv 0 9 0\nv 0 0 9\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
TRIANGLE = (
    "ply\nformat ascii 1.0\nelement vertex 3\nproperty float x\nproperty float y\nproperty float z\nelement face 1\n"
    "property list uchar int vertex_indices\nend_header\n0 0 0\n9 0 0\n0 9 0\n3 0 1 2\n"
)


@dataclass
class Shot:
    """A ball, seen by a rolled camera with pixel centres at integers. Its polarization and images are made up."""

    K: np.ndarray
    R: np.ndarray
    C: np.ndarray
    width: int
    height: int

    def __post_init__(self):
        y, x = np.mgrid[: self.height, : self.width]
        rays = np.dstack([x, y, np.ones_like(x)]) @ np.linalg.inv(self.K).T @ self.R
        self.rays = rays / np.linalg.norm(rays, axis=2, keepdims=True)
        offset = self.C - [5, -3, 8]
        along = -self.rays @ offset
        chord = along**2 - offset @ offset + 20**2
        self.mask = chord > 0
        self.normal = (offset + (along - np.sqrt(chord.clip(0)))[..., None] * self.rays) / 20 * self.mask[..., None]
        self.normal_gl, self.t = self.normal @ self.R.T * GL, -self.R @ self.C
        self.colour = 0.3 + 0.1 * np.sin(np.dstack([x + y, x - y, 2 * x]) / 7 + self.C[0])
        self.angle, self.degree = (0.1 * x - 0.07 * y + self.C[1]) % np.pi, 0.3 + 0.005 * x
        turn = self.degree * np.exp(2j * self.angle)
        self.stokes = 2 * self.colour[..., None] * np.dstack([np.ones_like(x), turn.real, turn.imag])[:, :, None]
        self.frames = [self.colour * (1 + i / 4) for i in range(4)]
        self.world_mat = np.r_[self.K @ np.c_[self.R, self.t], [[0, 0, 0, 1]]]
        self.to_world = np.r_[np.c_[self.R.T, self.C], [[0, 0, 0, 1]]]
        (self.fx, _, self.cx), (_, self.fy, self.cy), _ = self.K.tolist()

    def with_alpha(self, image):
        return np.dstack([image, coded(self.mask, np.iinfo(image.dtype).max)])


def scene(alike=False):
    """Three views. Unless they are `alike`, each has its own size and intrinsics, and pixels are not square."""
    random, shots = np.random.default_rng(0), []
    for i in range(3):
        step, rotation = 0 if alike else i + 1, Rotation.random(random_state=random).as_matrix()
        matrix = np.array([[60 + 4 * step, 0, 14.2 + step], [0, 60 + 5 * step, 10.7], [0, 0, 1]])
        shots.append(Shot(matrix, rotation, [5, -3, 8] - 150 * rotation[2], 28 + 2 * step, 24))
    return shots


def rig(seed, near):
    """Rows of position, direction, intensity and mu, in OpenCV's camera axes."""
    random = np.random.default_rng(seed)
    direction = random.normal([0, 0, 1], 0.2, (4, 3))
    direction /= np.linalg.norm(direction, axis=1, keepdims=True)
    return np.c_[random.normal(0, 40, (4, 3)) * near, direction, random.uniform(1, 2, (4, 3)), random.random(4) * near]


def line(*values, separator=" "):
    return separator.join(str(each) for value in values for each in np.ravel(value).tolist()) + "\n"


def siblings(folder, shots, names, image="images/{}.tiff", mask="masks/{}.png"):
    for shot, name in zip(shots, names, strict=True):
        save(folder / image.format(name), shot.colour if "tif" in image else coded(shot.colour ** (1 / 2.2)))
        save(folder / mask.format(name), coded(shot.mask, 255))
        save(folder / f"normal/{name}.png", coded((shot.normal_gl + 1) / 2))


def projections(path, shots, first=0):
    arrays = {f"world_mat_{first + i}": shot.world_mat for i, shot in enumerate(shots)}
    save(path, arrays | {"scale_mat_0": np.diag([30, 30, 30, 1]), "world_mat_inv_0": np.eye(4)})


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


NAMES = ["IMG 8", "IMG 9", "Øbjet_10"]


def mvas_symps(folder, shots):
    colmap_binary(folder, shots, cues=False)
    for name, shot in zip(NAMES, shots, strict=True):
        save(folder / f"input_azimuth_maps/{name}.png", _azimuths(shot))
        save(folder / f"mask/{name}.png", coded(shot.mask, 1))


def _colmap_records(shots, names):
    """In neither the order of their names nor that of their numbers."""
    for i, number in ((1, 7), (2, 3), (0, 40)):
        shot, pose = shots[i], Rotation.from_matrix(shots[i].R).as_quat(scalar_first=True)
        lens = [shot.width, shot.height, shot.fx, shot.fy, shot.cx + 0.5, shot.cy + 0.5]
        yield number, lens, [*pose.tolist(), *shot.t.tolist()], f"{names[i]}.tiff"


def colmap_text(folder, shots, names=NAMES):
    records = list(_colmap_records(shots, names))
    save(folder / "sparse/0/cameras.txt", "# Cameras\n" + "".join(line(n, "PINHOLE", *c) for n, c, _, _ in records))
    points = ["\n", line([1.5, 2.5, -1] * 5), line([1.5, 2.5, 4] * 3)]
    images = (line(n + 1, pose, n, name) + seen for (n, _, pose, name), seen in zip(records, points, strict=True))
    save(folder / "sparse/0/images.txt", "# Images\n" + "".join(images))
    siblings(folder, shots, names, mask="masks/{}.tiff.png")


def colmap_binary(folder, shots, names=NAMES, cues=True):
    cameras = images = struct.pack("<Q", 3)
    for number, lens, pose, name in _colmap_records(shots, names):
        cameras += struct.pack("<iiQQ4d", number, 1, *lens)
        images += struct.pack("<i7di", number + 1, *pose, number) + name.encode() + struct.pack("<xQddq", 1, 2, 3, -1)
    save(folder / "sparse/0/cameras.bin", cameras)
    save(folder / "sparse/0/images.bin", images)
    if cues:
        siblings(folder, shots, names)


def colmap_rig(folder, shots):
    colmap_text(folder, shots, ["left/1", "left/2", "right/1"])


def metashape_xml(shots, names, terms="", kind="frame", unit=1):
    turn, shift, scale = Rotation.from_rotvec([0.3, -1, 2]).as_matrix(), np.array([40, 50, -60]), 2.5
    transform = (
        f"<transform><rotation>{line(turn)}</rotation><translation>{line(shift)}</translation>"
        f"<scale>{scale}</scale></transform>"
    )
    sensors = cameras = ""
    for i, (s, name) in enumerate(zip(shots, names, strict=True)):
        sensors += (
            f'<sensor id="{i}" type="{kind}"><calibration class="initial"><f>5</f></calibration>'
            f'<calibration class="adjusted"><resolution width="{s.width}" height="{s.height}"/><f>{s.fy}</f>'
            f"<b1>{s.fx - s.fy}</b1><cx>{s.cx + 0.5 - s.width / 2}</cx><cy>{s.cy + 0.5 - s.height / 2}</cy>{terms}"
            "</calibration></sensor>\n"
        )
        pose = line(np.c_[turn.T @ s.R.T, turn.T @ (s.C / unit - shift) / scale], [0, 0, 0, 1])
        cameras += f'<camera sensor_id="{i}" component_id="0" label="{name}"><transform>{pose}</transform></camera>\n'
    return (
        f'<?xml version="1.0" encoding="UTF-8"?>\n<document><chunk><sensors>{sensors}</sensors><components>'
        f'<component id="0">{transform}</component></components><cameras><group>{cameras}</group>'
        f'<camera sensor_id="0" label="unaligned"/></cameras>{transform}</chunk></document>'
    )


def metashape(folder, shots):
    save(folder / "export.xml", metashape_xml(shots, NAMES))
    siblings(folder, shots, NAMES, image="{}.tiff", mask="masks/{}_mask.png")
    save(folder / "mesh.obj", TETRAHEDRON)


def meshroom_tree(shots, names, version="1.2.13", **lens):
    tree = {
        "version": version.split("."),
        "views": [{"poseId": "9", "path": "lost.jpg"}],
        "intrinsics": [],
        "poses": [],
    }
    for i, (s, name) in enumerate(zip(shots, names, strict=True)):
        offset = [str(s.cx - s.width / 2), str(s.cy - s.height / 2)]
        own = {
            "1.2.0": {"pxFocalLength": [str(s.fx), str(s.fy)], "principalPoint": [str(s.cx), str(s.cy)]},
            "1.2.3": {"focalLength": str(s.fx * 36 / s.width), "pixelRatio": str(s.fx / s.fy)},
            "1.2.6": {"focalLength": str(s.fx * 36 / s.width), "pixelRatio": str(s.fy / s.fx)},
            "1.2.13": {"focalLength": str(s.fy * 36 / s.width), "pixelRatio": str(s.fy / s.fx)},
        }[version]
        common = {"width": str(s.width), "height": str(s.height), "sensorWidth": "36", "principalPoint": offset}
        tree["intrinsics"].append(
            {"intrinsicId": str(i), "type": "pinhole", "distortionParams": ""} | common | own | lens
        )
        tree["views"].append({"poseId": str(i), "intrinsicId": str(i), "path": f"C:\\Users\\me\\{name}.JPG"})
        transform = {"rotation": line(s.R.ravel("F")).split(), "center": line(s.C).split()}
        tree["poses"].append({"poseId": str(i), "pose": {"transform": transform}})
    return tree


def meshroom(folder, shots, version="1.2.13"):
    save(folder / "cameras.sfm", meshroom_tree(shots, NAMES, version))
    siblings(folder, shots, NAMES)


def nerfstudio_tree(shots, names, **lens):
    frames = [
        {
            "file_path": f".\\shots\\{name}.tiff",
            "mask_path": f"outlines/{name}-m.png",
            "w": float(s.width),
            "h": s.height,
        }
        | {"fl_x": s.fx, "fl_y": s.fy, "cx": s.cx + 0.5, "cy": s.cy + 0.5, "transform_matrix": s.to_world * [*GL, 1]}
        for s, name in zip(shots, names, strict=True)
    ]
    return {"fl_x": 5, "frames": frames[::-1]} | lens


def nerfstudio(folder, shots):
    save(folder / "transforms.json", nerfstudio_tree(shots, NAMES))
    siblings(folder, shots, NAMES, "shots/{}.tiff", "outlines/{}-m.png")


def blender(folder, shots):
    frames = [{"file_path": f"./train/r_{i}", "transform_matrix": s.to_world * [*GL, 1]} for i, s in enumerate(shots)]
    save(folder / "transforms_train.json", {"camera_angle_x": 2 * np.arctan(14 / 60), "frames": frames})
    for i, shot in enumerate(shots):
        save(folder / f"train/r_{i}.png", shot.with_alpha(coded(shot.colour ** (1 / 2.2))))


def neus2(folder, shots):
    to_world, frames = np.array([[30, 0, 0, 5], [0, 30, 0, -3], [0, 0, 30, 8], [0, 0, 0, 1]]), []
    for i, shot in enumerate(shots):
        pose, matrix = shot.to_world.copy(), np.eye(4)
        pose[:3, 3], matrix[:3, :3] = (shot.C - [5, -3, 8]) / 30, shot.K
        frames.append({"file_path": f"images/{i:03}.png", "transform_matrix": pose, "intrinsic_matrix": matrix})
        save(folder / f"images/{i:03}.png", shot.with_alpha(coded(shot.colour ** (1 / 2.2))))
    save(folder / "transform.json", {"from_na": True, "scale": 0.5, "n2w": to_world, "frames": frames})
