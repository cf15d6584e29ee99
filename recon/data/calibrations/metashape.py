"""The XML of Metashape's and PhotoScan's Export Cameras."""

from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from jaxtyping import Float
from numpy import ndarray

from recon.data.calibrations.shot import Calibration, Shot, image_size, intrinsics, limited, numbers, posed
from recon.data.lens import Distortion
from recon.data.text import parsing, read_bytes
from recon.errors import ReconError

MAX_BYTES = 1 << 26
ALIGNED = "cameras//camera[transform]"


def read(path: Path) -> Calibration:
    with parsing(path, "Metashape's XML, without entities"):
        document = ElementTree.fromstring(read_bytes(path, MAX_BYTES, b"<").lstrip())
        chunks = [chunk for chunk in document.findall("chunk") if chunk.find(ALIGNED) is not None]
        if len(chunks) != 1:
            raise ReconError(f"{path} has {len(chunks)} chunks with aligned cameras. Align and export one")
        chunk = chunks[0]
        cameras = [each for each in chunk.findall(ALIGNED) if each.get("enabled", "").lower() not in ("false", "0")]
        components = {camera.get("component_id") for camera in cameras}
        if len(components) > 1:
            raise ReconError(f"{path} has {len(components)} components, which share no frame. Merge them, or keep one")
        # The chunk's transform is a copy of its active component's.
        transforms = [each.find("transform") for each in chunk.findall("components/*") if each.get("id") in components]
        to_world = _similarity(next((t for t in (*transforms, chunk.find("transform")) if t is not None), None))
        sensors, shots = {sensor.get("id"): sensor for sensor in chunk.findall("sensors/sensor")}, []
        for camera in limited(cameras):
            matrix, *rest = _lens(path, sensors[camera.attrib["sensor_id"]])
            pose = to_world @ _values(camera, "transform", "").reshape(4, 4)
            shots.append(Shot.of(camera.attrib["label"], posed(matrix, pose), *rest))
    return Calibration(path, shots)


def _values(parent: Element, tag: str, default: str) -> ndarray:
    return numbers(parent.findtext(tag, default).split())


def _similarity(transform: Element | None) -> Float[ndarray, "4 4"]:
    matrix = np.eye(4)
    if transform is not None:
        rotation = _values(transform, "rotation", "1 0 0 0 1 0 0 0 1").reshape(3, 3)
        matrix[:3] = np.c_[rotation * _values(transform, "scale", "1"), _values(transform, "translation", "0 0 0")]
    return matrix


def _lens(path: Path, sensor: Element) -> tuple[Any, ...]:
    found = sorted(sensor.findall("calibration"), key=lambda each: each.get("class") != "adjusted")
    if not found or (kind := found[0].get("type", sensor.get("type", "frame"))) not in ("frame", "fisheye"):
        raise ReconError(f"{path}: sensor {sensor.get('id')} has no frame or fisheye calibration. Align with one")
    calibration = found[0]

    def terms(names: str) -> tuple[float, ...]:
        """Zeros are left out of the file."""
        return tuple(_values(calibration, name, "0").item() for name in names.split())

    resolution = [*calibration.findall("resolution"), *sensor.findall("resolution")][0].attrib
    width, height = image_size(resolution["width"], resolution["height"])
    if calibration.find("fx") is not None:
        matrix = intrinsics(*terms("fx fy cx cy skew"), first_centre=0.5)
    else:
        f, b1, b2, cx, cy = terms("f b1 b2 cx cy")
        matrix = intrinsics(f + b1, f, width / 2 + cx, height / 2 + cy, b2, first_centre=0.5)
    # Metashape's p1 is OpenCV's p2.
    lens = Distortion(terms("k1 k2 k3 k4"), terms("p2 p1"), tangential_growth=terms("p3 p4"), fisheye=kind == "fisheye")
    return matrix, (width, height), lens
