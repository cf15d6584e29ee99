"""Lens distortion, and resampling a view into a pinhole frame."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial, reduce
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.arrays import MAX_PIXELS
from recon.data.capture import CueLoader, Source, View
from recon.errors import ReconError

WIDEST_DEGREES = 70
MAX_SIDE = 32_000


@dataclass(frozen=True)
class Distortion:
    """Every supported format's model is a case of this one. It acts on (X / Z, Y / Z)."""

    radial: tuple[float, ...] = ()
    """Of r^2, r^4 and so on, like `divisor` and `tangential_growth`."""
    tangential: tuple[float, ...] = (0, 0)
    """OpenCV's p1 and p2."""
    divisor: tuple[float, ...] = ()
    tangential_growth: tuple[float, ...] = ()
    prism: tuple[float, ...] = (0, 0)
    fisheye: bool = False
    """Whether r first becomes the angle off the axis."""
    field_of_view: float = 0
    """Devernay and Faugeras's omega."""

    @classmethod
    def opencv(cls, coefficients: list[float]) -> Distortion:
        if any(coefficients[8:]):
            raise ValueError("OpenCV's prism and tilt terms are not supported")
        k1, k2, p1, p2, k3, *divisor = [*coefficients, *[0.0] * 8][:8]
        return cls((k1, k2, k3), (p1, p2), tuple(divisor))

    def __bool__(self) -> bool:
        return any((*self.radial, *self.tangential, *self.divisor, *self.prism, self.fisheye, self.field_of_view))

    def __call__(self, x: ndarray, y: ndarray) -> tuple[ndarray, ndarray]:
        if self.fisheye or self.field_of_view:
            omega, radius = self.field_of_view, np.hypot(x, y).clip(min=1e-12)
            angle = np.arctan(2 * radius * np.tan(omega / 2)) / omega if omega else np.arctan(radius)
            x, y = x * angle / radius, y * angle / radius
        square, (p1, p2) = x * x + y * y, self.tangential
        radial = _series(square, self.radial) / _series(square, self.divisor)
        growth = _series(square, self.tangential_growth)
        return (
            x * radial + (2 * p1 * x * y + p2 * (square + 2 * x * x)) * growth + self.prism[0] * square,
            y * radial + (2 * p2 * x * y + p1 * (square + 2 * y * y)) * growth + self.prism[1] * square,
        )


def _series(square: ndarray, terms: tuple[float, ...]) -> ndarray | float:
    """1 + terms[0] square + terms[1] square^2 and so on."""
    return reduce(lambda total, term: total * square + term, (1, *terms)[::-1])


class _Frame(NamedTuple):
    intrinsics: Float[ndarray, "3 3"]
    columns: Float[ndarray, "height width"]
    rows: Float[ndarray, "height width"]
    """Where each pixel lies in the source."""
    inside: Bool[ndarray, "height width"]
    rim: tuple[ndarray, ...]
    """The source's rows and columns at which the frame ends short of the source's edge."""

    def remap(self, plane: ndarray, blend: int = cv2.INTER_LINEAR) -> Float[ndarray, "height width"]:
        values = np.ascontiguousarray(plane, np.float32)
        return cv2.remap(values, self.columns, self.rows, blend, borderMode=cv2.BORDER_REPLICATE)


def undistorted(view: View, distortion: Distortion, mask_path: Path) -> View:
    """In a frame that holds every pixel of the source, nowhere at a lower resolution. The rest of it is ignored."""
    # Frames are large, so they are found again rather than kept.
    find_frame = partial(_frame, tuple(view.camera.intrinsics.flat), distortion, view.mask.shape)
    try:
        frame = find_frame()
    except ValueError as error:
        raise ReconError(f"the lens distortion of {mask_path}'s camera is not plausible. Calibrate it again") from error
    mask = (frame.remap(view.mask) > 0.5) & frame.inside
    if (view.has_mask and view.mask[frame.rim].any()) or not mask.any():
        raise ReconError(
            f"{mask_path} reaches beyond {WIDEST_DEGREES} degrees off the axis, or beyond where its lens model holds. "
            "Calibrate the lens again, or remove the view"
        )
    ignored = ~frame.inside if view.ignored is None else ~frame.inside | (frame.remap(view.ignored) > 0) & ~mask

    def resampled(cue: str, load: CueLoader) -> ndarray:
        return _resampler(cue, view.mask, mask, find_frame())(load())

    def remapped(cue: str, source: Source) -> Iterator[ndarray]:
        frame, blend = find_frame(), cv2.INTER_NEAREST if cue == "depth" else cv2.INTER_LINEAR
        resample = _resampler(cue, view.mask, mask, frame)
        for values in source.frames():
            planes = np.moveaxis(values.reshape(*source.shape, -1), 2, 0)
            image = np.dstack([frame.remap(plane, blend) for plane in planes]).reshape(-1, *values.shape[1:])
            image[np.flatnonzero(~frame.inside)] = 0
            image[np.flatnonzero(mask)] = resample(values.compress(view.mask.ravel(), axis=0))
            yield image

    def bent(cue: str, source: Source) -> Source:
        return Source(lambda: source.files()._replace(are_native=False), source.shape, partial(remapped, cue, source))

    cues = {cue: partial(resampled, cue, load) for cue, load in view.cues.items()}
    sources = {cue: bent(cue, source) for cue, source in view.sources.items()}
    camera, flash = replace(view.camera, intrinsics=frame.intrinsics), view.flash
    if flash and flash.alone:
        flash = flash._replace(alone=partial(resampled, "flash", flash.alone))
    return replace(view, camera=camera, mask=mask, cues=cues, ignored=ignored, sources=sources, flash=flash)


@lru_cache(maxsize=4)
@np.errstate(all="ignore")
def _frame(flat: tuple[float, ...], distortion: Distortion, shape: tuple[int, int]) -> _Frame:
    """ValueError if no part of the source is covered, or the frame would be too large."""
    source, (height, width) = np.reshape(flat, (3, 3)), shape

    def place(x: ndarray, y: ndarray) -> tuple[ndarray, ndarray, ndarray]:
        columns, rows = source[0, 0] * x + source[0, 1] * y + source[0, 2], source[1, 1] * y + source[1, 2]
        return columns, rows, (abs(columns - (width - 1) / 2) < width / 2) & (abs(rows - (height - 1) / 2) < height / 2)

    # Walking outward, toward points all along the source's edge, needs no inverse of the model.
    along, ends = np.linspace(0, 1, 48), np.ones(48)
    edge = np.c_[np.r_[along, along, ends, 0 * ends] * width, np.r_[ends, 0 * ends, along, along] * height] - 0.5
    headings = np.linalg.solve(source, np.c_[edge, np.ones(len(edge))].T)[:2]
    radii = np.geomspace(1e-3, np.tan(np.radians(WIDEST_DEGREES)), 1024)
    ideal = (headings / np.hypot(*headings))[..., None] * radii
    bent = distortion(*ideal)
    stretch = np.gradient(np.hypot(*bent), radii, axis=1)
    # Past its first turn, a polynomial folds other directions into the image.
    sound = np.logical_and.accumulate((stretch > 0).all(0))
    columns, rows, inside = (each[:, sound] for each in place(*bent))
    rim = tuple(each[:, -1][inside[:, -1]].round().astype(int) for each in (rows, columns))

    zoom = max(np.maximum(stretch, np.hypot(*bent) / radii)[:, sound][inside].max(), 1)
    focal, covered = np.diag(source)[:2] * zoom, ideal[..., sound][:, inside]
    margin = 0.02 * abs(covered).max() * focal + 2
    low, high = np.floor(covered.min(1) * focal - margin), covered.max(1) * focal + margin
    if not (np.prod(high - low) <= MAX_PIXELS and max(high - low) <= MAX_SIDE):
        raise ValueError("too large")
    x, y = np.meshgrid(*(np.arange(low[i], high[i]) / focal[i] for i in (0, 1)), sparse=True)
    inside, (columns, rows) = np.empty((y.size, x.size), bool), np.empty((2, y.size, x.size), np.float32)
    for band in (np.s_[top : top + 8] for top in range(0, y.size, 8)):  # Bands stay in cache.
        columns[band], rows[band], inside[band] = place(*distortion(x, y[band]))
        inside[band] &= x * x + y[band] ** 2 <= radii[sound][-1] ** 2
    if not inside.any():
        raise ValueError("empty")
    left, top, across, down = cv2.boundingRect(inside.view(np.uint8))
    crop = np.s_[top : top + down, left : left + across]
    intrinsics = np.array([[focal[0], 0, -low[0] - left], [0, focal[1], -low[1] - top], [0, 0, 1]])
    return _Frame(intrinsics, np.where(inside, columns, 0)[crop], np.where(inside, rows, 0)[crop], inside[crop], rim)


def _resampler(cue: str, mask: ndarray, target: ndarray, frame: _Frame) -> Callable[[ndarray], ndarray]:
    """From the pixels of the source's `mask` to those of the frame's `target`. Bilinear, and NaN spreads."""
    from scipy.sparse import csr_array

    columns, rows = frame.columns[target], frame.rows[target]
    numbers = np.pad(np.cumsum(mask, dtype=np.int32).reshape(mask.shape) * mask - 1, 1, constant_values=-1)
    left, top, width = np.floor(columns), np.floor(rows), numbers.shape[1]
    corner = (top.astype(int) + 1) * width + left.astype(int) + 1
    sources = np.stack([numbers.take(corner + step) for step in (0, 1, width, width + 1)], 1)
    x, y = (columns - left).astype(float), (rows - top).astype(float)
    weights = np.stack([(1 - y) * (1 - x), (1 - y) * x, y * (1 - x), y * x], 1, dtype=np.float32) * (sources >= 0)
    if cue == "depth":  # A blend would bridge its steps.
        return lambda values: values[sources[np.arange(len(sources)), weights.argmax(1)]]
    weights /= reduce(np.add, weights.T)[:, None]
    matrix = csr_array((weights.ravel(), sources.ravel(), np.arange(0, sources.size + 1, 4)), (len(x), mask.sum()))
    matrix.eliminate_zeros()

    def resample(values: ndarray) -> ndarray:
        blend = (matrix @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
        return blend / np.linalg.norm(blend, axis=1, keepdims=True) if cue == "normal" else blend

    return resample
