"""NumPy's, MATLAB's and OpenEXR's files. Nothing is unpickled, and sizes are checked before anything is expanded."""

import io
import math
import re
import struct
import zipfile
import zlib
from pathlib import Path
from typing import IO

import numpy as np
from numpy import ndarray

from recon.data.text import parsing, read_bytes
from recon.errors import ReconError

MAX_PIXELS = 1 << 27
MAX_MATRIX_VALUES, MAX_CAMERAS = 64, 1 << 14


def check_pixels(count: float, path: Path) -> None:
    if count > MAX_PIXELS:
        raise ReconError(f"{path} has more than {MAX_PIXELS:,} pixels, the limit. Scale the capture down")


def read_npy(path: Path) -> ndarray:
    with parsing(path, "a NumPy array"), path.open("rb") as file:
        return _array(file, min(4 * MAX_PIXELS, path.stat().st_size))


def read_npz(path: Path, names: str) -> dict[str, ndarray]:
    """The small matrices whose names match the expression `names`."""
    with parsing(path, "an archive from numpy.savez"), zipfile.ZipFile(path) as archive:
        wanted = [name for name in archive.namelist() if re.fullmatch(rf"({names})\.npy", name)]
        if len(wanted) > MAX_CAMERAS:
            raise ValueError(f"more than {MAX_CAMERAS:,} cameras, the limit")
        # Reading a fixed amount keeps a header from asking for more.
        members = {name[:-4]: io.BytesIO(archive.open(name).read(4096)) for name in wanted}
        return {name: _array(member, MAX_MATRIX_VALUES).astype(float) for name, member in members.items()}


def _array(file: IO[bytes], limit: int) -> ndarray:
    npy = np.lib.format
    shape, _, dtype = (npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0)(file)
    if dtype.kind not in "biuf" or math.prod(shape) > limit:
        raise ValueError(f"it holds {dtype} of shape {shape}, not at most {limit:,} numbers")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def read_mat(path: Path, names: str, limit: int = MAX_MATRIX_VALUES) -> dict[str, ndarray]:
    """The arrays whose names match the expression `names`, each of at most `limit` numbers."""
    from scipy.io import matlab

    content = read_bytes(path)
    arrays = {}
    with parsing(path, "a MATLAB file saved with -v7"):
        if content[124:128] not in (b"\0\1IM", b"\1\0MI"):
            raise ValueError("it has another version")
        listing = matlab.whosmat(io.BytesIO(content))
        for (name, shape, kind), (_, alone) in zip(listing, matlab.varmats_from_mat(io.BytesIO(content)), strict=True):
            if re.fullmatch(names, name):
                if not re.fullmatch(r"double|single|u?int\d+", kind) or math.prod(shape) > limit:
                    raise ValueError(f"{name} is {kind} of shape {shape}, not at most {limit:,} numbers")
                _check_expansion(alone.getvalue(), 8 * math.prod(shape) + 1024)
                arrays[name] = matlab.loadmat(alone)[name]
    return arrays


def _check_expansion(variable: bytes, limit: int) -> None:
    """A compressed variable may hold more than its shape says."""
    (tag,) = struct.unpack_from("<I" if variable[126:128] == b"IM" else ">I", variable, 128)
    compressed = 15
    if tag == compressed and len(zlib.decompressobj().decompress(variable[136:], limit + 1)) > limit:
        raise ValueError("a variable is larger than its shape")


def read_exr(path: Path) -> ndarray:
    """Its display window, which is black where the file stores nothing."""
    import OpenEXR

    with parsing(path, "an OpenEXR image"):
        parts = OpenEXR.File(str(path), header_only=True).parts
        for part in parts:
            stored, shown = (np.array(part.header[name], float) for name in ("dataWindow", "displayWindow"))
            area = np.prod(np.ptp([*stored, *shown], axis=0) + 1)
            check_pixels(area * math.ceil(len(part.header["channels"]) / 4) * len(parts), path)
        file = OpenEXR.File(str(path), separate_channels=True)
        # Renderers put the name of a layer before those of its channels.
        layers = {name[: name.rfind(".") + 1] for name in file.channels()}
        layer = layers.pop() if len(layers) == 1 else ""
        planes = {name.removeprefix(layer): each.pixels for name, each in file.channels().items()}
        for names in ("RGBA", "RGB", "XYZ", "YYYA" * (len(planes) == 2), list(planes)[: len(planes) == 1]):
            if names and all(name in planes for name in names):
                break
        else:
            raise ValueError(f"its channels are {', '.join(planes)}, not R, G and B or a single one")
        stored, shown = (np.array(file.header()[name], int)[:, ::-1] for name in ("dataWindow", "displayWindow"))
        margins = np.c_[stored[0] - shown[0], shown[1] - stored[1]]
        image = np.pad(np.dstack([planes[name] for name in names]), [*margins.clip(min=0), (0, 0)])
        (top, left), (height, width) = (-margins[:, 0]).clip(min=0), shown[1] - shown[0] + 1
        return image[top : top + height, left : left + width]


def encode_exr(image: ndarray) -> bytes:
    """[height, width, 1 or 3], without loss."""
    import OpenEXR

    names, stream = "RGB" if image.shape[2] == 3 else "Y", io.BytesIO()
    channels = {name: np.ascontiguousarray(image[..., i], np.float32) for i, name in enumerate(names)}
    OpenEXR.File({"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}, channels).write(stream)
    return stream.getvalue()
