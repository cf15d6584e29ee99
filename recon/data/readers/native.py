"""The native layout, which extends IDR's: docs/captures.md."""

import zipfile
import zlib
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from numpy import ndarray

from recon.data.camera import Camera
from recon.data.capture import Capture, CueLoader, View
from recon.data.images import SUFFIXES, decode_normals, read_mask, read_masked, to_float
from recon.data.readers import Reader
from recon.errors import ReconError

CAMERA_FILES = ("cameras.npz", "cameras_sphere.npz")
MAX_VIEWS = 4096
MAX_MATRIX_BYTES = 4096
GAMMA = 2.2


class Native(Reader):
    looks_for = "the native layout has cameras.npz and mask/"

    def recognises(self, folder: Path) -> bool:
        return any(_entry(folder, name).exists() for name in (*CAMERA_FILES, "mask"))

    def read(self, folder: Path, normals: str) -> Capture:
        mask_paths = _numbered(_entry(folder, "mask"))
        if not mask_paths:
            raise ReconError(f"{folder / 'mask'} has no masks. Add one for each view, named by its index: 000.png")
        cameras = _read_cameras(folder, mask_paths)
        with ThreadPoolExecutor() as pool:
            masks = dict(zip(mask_paths, pool.map(read_mask, mask_paths.values()), strict=True))
        _check_sizes(cameras, masks, mask_paths)

        cues: dict[int, dict[str, CueLoader]] = {index: {} for index in masks}
        absent = {}
        for cue, name in (("normal", normals), ("albedo", "albedo"), ("image", "image")):
            paths = _numbered(_entry(folder, name))
            if not paths:
                absent[cue] = f"{folder / name} has no images. Add them"
            elif lacking := sorted(masks.keys() - paths.keys()):
                absent[cue] = f"{folder / name / mask_paths[lacking[0]].name} is missing. Restore it"
            elif extra := sorted(paths.keys() - masks.keys()):
                missing = folder / "mask" / f"{paths[extra[0]].stem}.png"
                absent[cue] = f"{missing} is missing. Restore it, or remove {paths[extra[0]]}"
            else:
                for i in masks:
                    cues[i][cue] = partial(_read_cue, cue, paths[i], cameras[i], masks[i], mask_paths[i])
        return Capture(tuple(View(i, cameras[i], masks[i], cues[i]) for i in masks), absent)


def _entry(folder: Path, name: str) -> Path:
    """`folder / name` in any letter case."""
    exact = folder / name
    return exact if exact.exists() else next((p for p in folder.iterdir() if p.name.lower() == name.lower()), exact)


def _numbered(folder: Path) -> dict[int, Path]:
    """Images by the number in their names, however it is padded."""
    found: dict[int, Path] = {}
    for path in sorted(folder.iterdir()) if folder.is_dir() else []:
        is_view = path.suffix.lower() in SUFFIXES and path.stem.isdecimal()
        if is_view and (twin := found.setdefault(int(path.stem), path)) != path:
            raise ReconError(f"{twin} and {path} both claim view {int(path.stem)}. Remove one")
    if len(found) > MAX_VIEWS:
        raise ReconError(f"{folder} has {len(found)} views, and the limit is {MAX_VIEWS}. Use fewer")
    return dict(sorted(found.items()))


def _read_cameras(folder: Path, mask_paths: dict[int, Path]) -> dict[int, Camera]:
    candidates = [_entry(folder, name) for name in CAMERA_FILES]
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


def _read_cue(cue: str, path: Path, camera: Camera, mask: ndarray, mask_path: Path) -> ndarray:
    coded = read_masked(path, mask, mask_path)
    if cue == "normal":
        return decode_normals(coded, path) @ camera.rotation.astype(np.float32)
    colour = np.broadcast_to(to_float(coded), (len(coded), 3))
    return colour**GAMMA if cue == "image" and coded.dtype.kind != "f" else colour
