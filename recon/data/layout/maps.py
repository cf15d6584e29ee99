"""What comes as one file a view: masks, photographs, normals and other maps."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.calibrations import Unit
from recon.data.images import FLIP_YZ, bright, check_size, decode_normals, read_image, to_float
from recon.data.layout.site import Found, Read, Site, Stencil
from recon.data.paths import Patterns
from recon.data.sensor import Levels
from recon.errors import ReconError
from recon.options import Positive

GAMMA = 2.2
# Float files whose bright parts lie in this range are taken to have white at 1.
PLAUSIBLE_WHITE = (1 / 16, 2)


def common_scale(radiance: Read, stencils: Sequence[Stencil], declared: float | None) -> Callable[[], float]:
    """For files with no white: the factor for all views that puts it near 1. A power of two, which loses nothing."""

    @cache
    def found() -> float:
        values = np.concatenate([radiance(each).ravel() for each in stencils[:: -(-len(stencils) // 3)]])
        values = values[np.isfinite(values) & (values > 0)]
        level = float(np.quantile(values, 0.99)) if len(values) else 1
        return 1 if PLAUSIBLE_WHITE[0] <= level <= PLAUSIBLE_WHITE[1] else float(2 ** -np.ceil(np.log2(level)))

    return lambda: declared or found()


def has_native_coding(section: Any) -> bool:
    """Whether a section of a layout differs from the native one only in where its files lie."""
    return all(each.type == Patterns or getattr(section, each.name) == each.default for each in fields(section))


def rgb(values: Float[ndarray, "pixels colours"]) -> Float[ndarray, "pixels 3"]:
    return values if values.shape[1] == 3 else values.repeat(3, 1)


@dataclass(frozen=True, kw_only=True)
class Mask:
    files: Patterns = tuple(
        f"{folder}/{name}" for name in ("{view}", "{view}_mask", "mask_{view}") for folder in ("mask", "masks")
    )
    corrections: Patterns = ()
    """They replace some views' files."""
    invert: bool = False
    alpha: bool = False
    """Whether the files' colours are something else, so that only an alpha channel will do."""
    use: bool = True
    """If not, the capture is read as one without masks."""

    def find(self, site: Site) -> Found:
        return (site.find(self.files) or site.named("mask")) | site.find(self.corrections)

    def read(self, path: Path) -> Bool[ndarray, "height width"]:
        image = read_image(path)
        if self.alpha and image.shape[2] != 4:
            raise ReconError(f"{path} has no alpha channel, which should hold its mask. Add it")
        if not (mask := bright(image[..., 3:] if self.alpha else image) ^ self.invert).any():
            raise ReconError(f"{path} is all black. A mask is white on the object: redraw it, or remove the view")
        return mask


@dataclass(frozen=True, kw_only=True)
class Ignore:
    files: Patterns = "ignore/{view}"
    invert: bool = False

    def read(self, path: Path, mask: ndarray, mask_path: Path) -> Bool[ndarray, "height width"]:
        image = check_size(read_image(path), path, mask, mask_path)
        clear = image.shape[2] == 4 and not image[..., 3].any()
        ignored = (bright(image) & (not clear)) ^ self.invert
        if not (mask & ~ignored).any():
            raise ReconError(f"{path} hides all of the object. An ignore-mask is white only on what is to be ignored")
        return ignored


@dataclass(frozen=True, kw_only=True)
class Image(Levels):
    files: Patterns = "image/{view}"
    scale: Positive | None = None

    def read(self, path: Path, stencil: Stencil, scale: Callable[[], float] = lambda: 1) -> ndarray:
        coded = stencil.read(path)
        radiance = self.linear(coded, path, 1 if coded.dtype.kind == "f" else GAMMA)
        return rgb(radiance * scale() if self.white(coded) == np.inf else radiance)


@dataclass(frozen=True, kw_only=True)
class FlashImage:
    """Coded as `Image` is, since the same camera takes both."""

    files: Patterns = "flash/{view}"


@dataclass(frozen=True, kw_only=True)
class Albedo(Levels):
    files: Patterns = "albedo/{view}"

    def read(self, path: Path, stencil: Stencil) -> ndarray:
        return rgb(self.linear(stencil.read(path), path))


@dataclass(frozen=True, kw_only=True)
class Normal:
    files: Patterns = "normal/{view}"
    frame: Literal["opengl", "opencv", "directx", "world"] | None = None
    """By default OpenGL's camera axes, unless the folder's name says `world_space` as SuperNormal's do."""

    def read(self, path: Path, stencil: Stencil) -> ndarray:
        frame, normals = self.frame_of(path), decode_normals(stencil.read(path), path, stencil.strict)
        if frame != "opengl":
            normals *= np.array([1, -1, 1], np.float32) if frame == "directx" else FLIP_YZ
        return normals if frame == "world" else normals @ stencil.camera.rotation.astype(np.float32)

    def frame_of(self, path: Path) -> str:
        return self.frame or ("world" if "world_space" in path.parent.name.lower() else "opengl")


@dataclass(frozen=True, kw_only=True)
class Confidence:
    files: Patterns = "confidence/{view}"

    def read(self, path: Path, stencil: Stencil) -> ndarray:
        return to_float(stencil.read(path)[:, :1]).clip(0, 1)


@dataclass(frozen=True, kw_only=True)
class Depth:
    files: Patterns = "depth/{view}"
    unit: Unit = None

    def read(self, path: Path, stencil: Stencil, length: float) -> ndarray:
        """`length` is that of the files' unit."""
        coded = stencil.read(path)
        if coded.shape[1] != 1:
            raise ReconError(f"{path} is in colour. A depth map has one channel: camera z, in the cameras' units")
        return np.c_[np.where(coded > 0, coded, np.nan), np.zeros(len(coded))].astype(np.float32) * length
