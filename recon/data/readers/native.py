"""The native layout, which extends IDR's: docs/captures.md."""

import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from numpy import ndarray

from recon.data.camera import Camera
from recon.data.capture import Capture, CueLoader, View
from recon.data.images import SUFFIXES, decode_normals, read_mask, read_masked, to_float
from recon.data.led_images import read_frames
from recon.data.lights import Lights, LightsFile
from recon.data.polarization import ANGLES, stokes_from_angles
from recon.data.readers import Reader, entry
from recon.errors import ReconError
from recon.files import atomic

CAMERA_FILES = ("cameras.npz", "cameras_sphere.npz")
CUES = ("normal", "confidence", "albedo", "image", "depth", "olat", "polar")
MAX_VIEWS = 4096
MAX_MATRIX_BYTES = 4096
GAMMA = 2.2


class Native(Reader):
    looks_for = "the native layout has cameras.npz and mask/"

    def recognises(self, folder: Path) -> bool:
        return any(entry(folder, name).exists() for name in (*CAMERA_FILES, "mask"))

    def read(self, folder: Path, normals: str) -> Capture:
        mask_paths = _numbered(entry(folder, "mask"))
        if not mask_paths:
            raise ReconError(f"{folder / 'mask'} has no masks. Add one for each view, named by its index: 000.png")
        with ThreadPoolExecutor() as pool:
            masks = dict(zip(mask_paths, pool.map(read_mask, mask_paths.values()), strict=True))
        uncalibrated = len(masks) == 1 and not any(entry(folder, name).exists() for name in CAMERA_FILES)
        if uncalibrated:
            cameras = {index: Camera.far_away(mask.shape) for index, mask in masks.items()}
        else:
            cameras = _read_cameras(folder, mask_paths)
        _check_sizes(cameras, masks, mask_paths)
        leds = _Leds(folder, cameras, uncalibrated)

        cues: dict[int, dict[str, CueLoader]] = {index: {} for index in masks}
        absent, incomplete = {}, set()
        for cue in CUES:
            if cue == "confidence" and normals.lower() != "normal":
                continue  # It describes normal/.
            place = entry(folder, normals if cue == "normal" else cue)
            paths = _numbered(place, folders=cue in ("olat", "polar"))
            if not paths:
                absent[cue] = f"{place} has no images. Add them"
                continue
            if lacking := sorted(masks.keys() - paths.keys()):
                name = mask_paths[lacking[0]].with_suffix(next(iter(paths.values())).suffix).name
                absent[cue] = f"{place / name} is missing. Restore it"
            elif extra := sorted(paths.keys() - masks.keys()):
                missing = folder / "mask" / f"{paths[extra[0]].stem}.png"
                absent[cue] = f"{missing} is missing. Restore it, or remove {paths[extra[0]]}"
            if cue in absent:
                incomplete.add(cue)
                continue
            for i in masks:
                read = partial(leds.read, i) if cue == "olat" else partial(_read_cue, cue, cameras[i])
                cues[i][cue] = partial(read, paths[i], masks[i], mask_paths[i])
        views = (View(i, cameras[i], masks[i], cues[i], partial(leds.lights, i)) for i in masks)
        return Capture(tuple(views), absent, frozenset(incomplete))


class _Leds:
    """`lights.json` and `olat/`."""

    def __init__(self, folder: Path, cameras: dict[int, Camera], uncalibrated: bool) -> None:
        self.folder, self.cameras, self.uncalibrated = folder, cameras, uncalibrated

    @cached_property
    def file(self) -> LightsFile:
        return LightsFile(entry(self.folder, "lights.json"))

    def lights(self, view: int) -> Lights:
        lights = self.file.lights(view, self.cameras[view])
        if self.uncalibrated and lights.near.any():
            raise ReconError(f"{self.folder / CAMERA_FILES[0]} is missing. Near lights need a calibrated camera")
        return lights

    def read(self, view: int, place: Path, mask: ndarray, mask_path: Path) -> ndarray:
        lights = self.lights(view)
        frames: dict[int, list[Path]] = defaultdict(list)
        ambient: list[Path] = []
        for path in sorted(place.iterdir()):
            name = path.stem.split("_")[0].lower()
            if path.suffix.lower() not in SUFFIXES or name.startswith("."):
                continue
            if not (name.isdecimal() or name.startswith("ambient")):
                raise ReconError(f"{path} is named by neither a light's number nor 'ambient'. Rename or remove it")
            (frames[int(name)] if name.isdecimal() else ambient).append(path)
        if len(frames) != len(lights.mu):
            raise ReconError(
                f"view {view} has images of {len(frames)} lights in {place}, but {self.file.path} has "
                f"{len(lights.mu)}. Make them match"
            )
        if gaps := sorted(set(range(min(frames), max(frames))) - frames.keys()):
            raise ReconError(f"{place} has no image of light {gaps[0]}. Number them in the order of {self.file.path}")
        ordered, forward = [frames[number] for number in sorted(frames)], self.cameras[view].rotation[2]
        return read_frames(ordered, ambient, lights, forward, self.file.sensor, mask, mask_path)


def write_cameras(folder: Path, cameras: Mapping[int, Camera]) -> None:
    matrices = {f"world_mat_{index}": np.r_[camera.projection, [[0, 0, 0, 1]]] for index, camera in cameras.items()}
    with atomic(folder / CAMERA_FILES[0]) as file:
        np.savez(file, allow_pickle=False, **matrices)


def _numbered(folder: Path, folders: bool = False) -> dict[int, Path]:
    """Images or folders by the number in their names, however it is padded."""
    found: dict[int, Path] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        is_view = (path.is_dir() if folders else path.suffix.lower() in SUFFIXES) and path.stem.isdecimal()
        if is_view and (twin := found.setdefault(int(path.stem), path)) != path:
            raise ReconError(f"{twin} and {path} both claim view {int(path.stem)}. Remove one")
    if len(found) > MAX_VIEWS:
        raise ReconError(f"{folder} has {len(found)} views, and the limit is {MAX_VIEWS}. Use fewer")
    return dict(sorted(found.items()))


def _read_cameras(folder: Path, mask_paths: dict[int, Path]) -> dict[int, Camera]:
    candidates = [entry(folder, name) for name in CAMERA_FILES]
    path = next((candidate for candidate in candidates if candidate.exists()), None)
    if path is None:
        raise ReconError(f"{candidates[0]} is missing. Add it, with a 4 x 4 world_mat_i for each view i")
    cameras = {}
    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename: member for member in archive.infolist()}
            for index, mask_path in mask_paths.items():
                key = f"world_mat_{index}"
                if (member := members.get(f"{key}.npy")) is None:
                    raise ReconError(f"{path} has no {key} for {mask_path}. Add it, or remove that view's files")
                matrix = np.zeros(0)
                if member.file_size <= MAX_MATRIX_BYTES:
                    matrix = np.lib.format.read_array(archive.open(member), allow_pickle=False).astype(float)
                if not _is_projection(matrix):
                    raise ReconError(f"{path}: {key} must be a finite 4 x 4 matrix with K[R|t] in its first three rows")
                cameras[index] = Camera.from_projection(matrix[:3])
    except (OSError, EOFError, ValueError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise ReconError(f"{path} is truncated or damaged ({error}). Save it again with numpy.savez") from error
    return cameras


def _is_projection(matrix: ndarray) -> bool:
    return matrix.shape in ((3, 4), (4, 4)) and np.isfinite(matrix).all() and np.linalg.matrix_rank(matrix[:3, :3]) == 3


def _check_sizes(cameras: dict[int, Camera], masks: dict[int, ndarray], paths: dict[int, Path]) -> None:
    """Views may differ in size, but not when they share intrinsics."""
    alike = defaultdict(list)
    for index, camera in cameras.items():
        alike[tuple(camera.intrinsics.round(1).flat)].append(index)
    for indices in alike.values():
        height, width = usual = Counter(masks[index].shape for index in indices).most_common(1)[0][0]
        for index in indices:
            if masks[index].shape != usual:
                raise ReconError(
                    f"{paths[index]} is {masks[index].shape[1]} x {masks[index].shape[0]}, but the other views with "
                    f"its intrinsics are {width} x {height}. Save it at that size"
                )


def _read_cue(cue: str, camera: Camera, path: Path, mask: ndarray, mask_path: Path) -> ndarray:
    if cue == "polar":
        frames = np.stack([to_float(read_masked(path / f"{angle:03}.png", mask, mask_path)) for angle in ANGLES])
        return stokes_from_angles(np.where(frames < 0.99, frames, np.nan))
    coded = read_masked(path, mask, mask_path)
    if cue == "normal":
        return decode_normals(coded, path) @ camera.rotation.astype(np.float32)
    if cue == "depth":
        if coded.shape[1] != 1:
            raise ReconError(f"{path} is in colour. A depth map has one channel: camera z, in the cameras' units")
        return np.c_[np.where(coded > 0, coded, np.nan), np.zeros(len(coded))].astype(np.float32)
    if cue == "confidence":
        return to_float(coded[:, :1]).clip(0, 1)
    colour = np.broadcast_to(to_float(coded), (len(coded), 3))
    return colour**GAMMA if cue == "image" and coded.dtype.kind != "f" else colour
