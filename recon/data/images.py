"""Image files as they are stored, whatever their orientation tags say, and the codings of masks and normal maps."""

import re
import warnings
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray
from PIL import Image
from PIL import TiffImagePlugin as Tiff

from recon.data.arrays import MAX_PIXELS, check_pixels, encode_exr, read_exr, read_mat, read_npy
from recon.errors import ReconError
from recon.files import write_bytes

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp")
ARRAY_SUFFIXES = (".exr", ".hdr", ".npy", ".mat")
# Normal maps have y up and z toward the viewer. This turns them to OpenCV's axes, and back.
FLIP_YZ = np.array([1, -1, -1], np.float32)

# We have our own limit. This is set once, because `catch_warnings` is not safe in threads.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class Header(NamedTuple):
    width: int
    height: int
    coding: str
    """The channels and their depth. For PNG, in Pillow's words."""
    is_float: bool = False
    orientation: int = 1
    """A TIFF file's tag."""


def in_threads[Item, Result](work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Codecs release the GIL. Each thread holds whole frames, so there are few."""
    with ThreadPoolExecutor(min(cv2.getNumThreads(), 4)) as pool:
        return list(pool.map(work, items))


def read_header(path: Path, verify: bool = False) -> Header | None:
    """None leaves the file to the decoder. With `verify`, so does any doubt that the file is complete."""
    if not path.is_file():
        return None
    with path.open("rb") as file:
        start = file.read(1 << 16)
        if radiance := re.match(rb"(?s)#\?.*?\n-Y (\d{1,20}) \+X (\d{1,20})", start):
            return None if verify else Header(int(radiance[2]), int(radiance[1]), "RGBE", is_float=True)
        try:
            if start[:4] in Tiff.PREFIXES:
                return _tiff_header(file, start, path.stat().st_size if verify else np.inf)
            image = Image.open(file)
            header = Header(*image.size, str(image.tile[0][3]) if image.format == "PNG" else image.mode)
            if verify and image.format == "PNG":
                image.verify()
            elif verify and not (image.format == "JPEG" and path.read_bytes().endswith(b"\xff\xd9")):
                return None
            return header
        except Image.DecompressionBombError:
            return Header(MAX_PIXELS + 1, 1, "")
        except Exception:  # Each format fails in its own ways.
            return None


def _tiff_header(file: BinaryIO, start: bytes, size: float) -> Header | None:
    """From its tags, since Pillow opens no colour floats. None if its strips go past `size`."""
    tags = Tiff.ImageFileDirectory_v2(start[: 16 if start[2] == 43 else 8])
    file.seek(tags.next)
    tags.load(file)
    starts = tags.get(Tiff.STRIPOFFSETS) or tags[Tiff.TILEOFFSETS]
    if np.add(starts, tags.get(Tiff.STRIPBYTECOUNTS) or tags[Tiff.TILEBYTECOUNTS]).max() > size:
        return None
    coding, is_float = f"TIFF {tags.get(Tiff.BITSPERSAMPLE)}", 3 in tags.get(Tiff.SAMPLEFORMAT, ())
    return Header(int(tags[Tiff.IMAGEWIDTH]), int(tags[Tiff.IMAGELENGTH]), coding, is_float, tags.get(274, 1))


def read_image(path: Path) -> ndarray:
    """[height, width, channels] as grey, RGB or RGBA: in the file's own 8 or 16 bits, or else as float32."""
    if not path.is_file():
        raise ReconError(f"{path} is missing. Restore it")
    image = {".exr": read_exr, ".npy": read_npy, ".mat": _read_normal_mat}.get(path.suffix.lower(), _decode)(path)
    if image.ndim not in (2, 3) or image.shape[2:] not in ((), (1,), (3,), (4,)) or not image.size:
        raise ReconError(f"{path} has shape {image.shape}. Save it as height x width, with 1, 3 or 4 channels last")
    if image.dtype == bool:
        image = image * np.uint8(255)
    # The largest value of a wide integer type is no image's white.
    return np.atleast_3d(image.astype(np.float32, copy=False) if image.itemsize > 2 else image)


def _decode(path: Path) -> ndarray:
    try:
        header = read_header(path) or Header(0, 0, "")
        check_pixels(header.width * header.height, path)
        if header.coding in ("TIFF (8, 8)", "TIFF (8, 8, 8, 8)"):
            # OpenCV would drop the alpha channel of the first, and multiply the colours of the second by theirs.
            with path.open("rb") as file:
                image: ndarray | None = np.array(Image.open(file).convert("RGBA"))
        else:
            # Not imread, which cannot open every name on Windows.
            image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
            if image is not None and image.ndim == 3:
                image = image.astype(np.float32, copy=False) if image.itemsize > 2 else image
                cv2.cvtColor(image, cv2.COLOR_BGR2RGB if image.shape[2] == 3 else cv2.COLOR_BGRA2RGBA, image)
    except PermissionError as error:
        raise ReconError(f"cannot read {path}: {error.strerror}. Restore the file") from error
    except (OSError, ValueError, cv2.error) as error:
        if isinstance(error, cv2.error) and error.code == cv2.Error.StsNoMem:
            raise MemoryError from error
        image = None
    if image is None:
        raise ReconError(f"{path} is truncated or is not an image. Copy or export it again")
    # Both libraries turn a TIFF file by its tag, unlike other formats. Cameras are calibrated on the stored pixels.
    turn = header.orientation
    image = image[:: -1 if turn in (3, 4, 7, 8) else 1, :: -1 if turn in (2, 3, 6, 7) else 1]
    return np.ascontiguousarray(image.swapaxes(0, 1) if turn in (5, 6, 7, 8) else image)


def _read_normal_mat(path: Path) -> ndarray:
    arrays = read_mat(path, "Normal_(gt|est)", MAX_PIXELS)
    if len(arrays) != 1:
        raise ReconError(f"{path} must hold one normal map, named Normal_gt or Normal_est. Save it so")
    return arrays.popitem()[1]


def read_shape(path: Path) -> tuple[int, int]:
    """Height and width, from the header if there is one."""
    header = read_header(path)
    height, width = (header.height, header.width) if header else read_image(path).shape[:2]
    check_pixels(height * width, path)
    return height, width


def holds_floats(path: Path) -> bool:
    header = read_header(path)
    return header.is_float if header else path.suffix.lower() == ".exr" or read_image(path).dtype.kind == "f"


def check_size(image: ndarray, path: Path, mask: ndarray, mask_path: Path) -> ndarray:
    if image.shape[:2] != mask.shape:
        turned = image.shape[1::-1] == mask.shape
        raise ReconError(
            f"{path} is {image.shape[1]} x {image.shape[0]}, but {mask_path} is {mask.shape[1]} x {mask.shape[0]}. "
            "Save both at the size that the camera was calibrated for" + ". EXIF rotation is not applied" * turned
        )
    return image


def under(mask: Bool[ndarray, "height width"], image: ndarray) -> ndarray:
    """The [pixels, channels] under a mask, without alpha."""
    return np.compress(mask.ravel(), image.reshape(mask.size, -1), axis=0)[:, :3]


def to_float(values: ndarray) -> ndarray:
    """Integers scaled so that white is 1; floats as they are."""
    return np.divide(values, 1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max, dtype=np.float32)


def is_transparent(image: ndarray) -> bool:
    return image.shape[2] == 4 and bool(image[..., 3].min() < image[..., 3].max())


def bright(image: ndarray) -> Bool[ndarray, "height width"]:
    """True above half of the brightest value, so that 0/1, 0/255 and soft masks all read alike."""
    level = image[..., 3] if is_transparent(image) else np.maximum.reduce(list(image.transpose(2, 0, 1)[:3]))
    if level.dtype.kind == "f":
        level = np.nan_to_num(level, nan=0, posinf=0)
    return level > max(level.max() / 2 if level.dtype.kind == "f" else level.max() // 2, 0)


def decode_normals(coded: ndarray, path: Path, strict: bool = True) -> Float[ndarray, "pixels 3"]:
    """Unit normals in OpenCV camera axes, from (n + 1) / 2 or from signed floats. NaN where there is none."""
    if coded.shape[1] != 3:
        raise ReconError(f"{path} has one channel. A normal map needs three: x, y and z as red, green and blue")
    signed = coded.dtype.kind == "f" and bool(((coded < -0.01) & np.isfinite(coded)).any())
    normals = to_float(coded) if signed else to_float(coded) * 2 - 1
    length = np.sqrt(np.einsum("ni,ni->n", normals, normals))
    # Black and mid-grey both stand for "no normal"; resampling shortens true ones.
    usable = (length > 0.3) & (length < 1.3)
    if strict and usable.mean() < 0.1:
        raise ReconError(f"{path} holds almost no unit normals under its mask. Store (n + 1) / 2, and check the mask")
    return normals * FLIP_YZ / np.where(usable, length, np.nan)[:, None]


def write_image(path: Path, image: ndarray) -> None:
    """Grey or RGB, in its own type."""
    if path.suffix == ".exr":
        return write_bytes(path, encode_exr(np.atleast_3d(image)))
    write_bytes(path, cv2.imencode(path.suffix, image[..., ::-1] if image.ndim == 3 else image)[1].tobytes())


def sixteen_bits(values: ndarray, nan: float = 0) -> ndarray:
    """With white at 1."""
    return np.round(np.where(np.isnan(values), nan, values).clip(0, 1) * 65535).astype(np.uint16)


def write_masked(path: Path, values: Float[ndarray, "pixels channels"], mask: Bool[ndarray, "height width"]) -> None:
    """Values in [0, 1] as a 16-bit image, black outside the mask and where they are NaN."""
    image = np.zeros((*mask.shape, values.shape[1]), np.uint16)
    image[mask] = sixteen_bits(values)
    write_image(path, image)


def write_normals(path: Path, normals: Float[ndarray, "pixels 3"], mask: Bool[ndarray, "height width"]) -> None:
    """From unit normals in OpenCV camera axes."""
    write_masked(path, (normals * FLIP_YZ + 1) / 2, mask)
