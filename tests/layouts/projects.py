"""The scene as camera solvers and NeRF tools save it."""

import struct

import numpy as np
from scipy.spatial.transform import Rotation

from tests.layouts.scene import GL, NAMES, TETRAHEDRON, line, siblings
from tests.saving import coded, save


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
