"""Four-angle stacks, Stokes images, raw mosaics and angle maps, all read as Stokes vectors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import cv2
import numpy as np
from jaxtyping import Float
from numpy import ndarray

from recon.data.capture import Files
from recon.data.images import check_size, read_image, to_float, under
from recon.data.layout.maps import common_scale, has_native_coding, rgb
from recon.data.layout.site import Cue, Found, Read, Site, Stencil, only
from recon.data.paths import Match, Patterns, listed
from recon.data.polarization import ANGLES, stokes_from_angles, stokes_from_polarization
from recon.data.sensor import PolarFrame, Sensor
from recon.errors import ReconError
from recon.options import Positive, Range

KINDS = {"stack": ("stack",), "stokes": ("s0", "s1", "s2"), "mosaic": ("mosaic",), "angle": ("angle", "degree")}
"""Each way of saving polarization, with the fields that name its files."""
# For angle maps that come without degrees: enough for every pixel to count.
ASSUMED_DEGREE = 0.3

Measured = tuple[Float[ndarray, "pixels colours 3"], ndarray | bool, bool]
"""Stokes vectors, which of them are saturated, and whether the files have no white."""


@dataclass(frozen=True, kw_only=True)
class Polar(Sensor):
    stack: Patterns = "polar/{view}/{angle}"
    s0: Patterns = "polar/{view}/s0"
    s1: Patterns = "polar/{view}/s1"
    s2: Patterns = "polar/{view}/s2"
    mosaic: Patterns = "polar/{view}"
    angle: Patterns = "polar/{view}/angle"
    degree: Patterns = "polar/{view}/degree"
    plus_s0: bool = False
    """Whether the files of s1 and s2 have s0 added, to keep them positive."""
    angle_unit: Literal["radians", "degrees"] | None = None
    clockwise: bool = False
    zero: Annotated[float, Range(-360, 360)] = 0.0
    """Where the files' angle 0 lies, in degrees anticlockwise from image right."""
    scale: Positive | None = None

    @property
    def files(self) -> list[str]:
        return [pattern for parts in KINDS.values() for part in parts for pattern in listed(getattr(self, part))]

    def find(self, site: Site) -> Found:
        """The files of the first kind that is there, each with the `part` that it plays."""
        for parts in KINDS.values():
            found: Found = {}
            for part in parts:
                for index, matches in site.find(getattr(self, part)).items():
                    named = (replace(match, fields=match.fields | {"part": part}) for match in matches)
                    found.setdefault(index, []).extend(named)
            if found:
                return found
        return {}

    def cues(self, found: Found, stencils: Sequence[Stencil], photograph: Read | None) -> dict[str, Cue]:
        """`polar`, and the unpolarized `image` if the files hold intensities."""
        present = {match.fields["part"] for matches in found.values() for match in matches}
        kind = next(kind for kind, parts in KINDS.items() if present.intersection(parts))
        colours: dict[int, Path] = {}

        def files(stencil: Stencil) -> Files:
            if kind == "stack":
                return Files([_behind(found[stencil.index], each, stencil) for each in ANGLES], has_native_coding(self))
            parts = [part for part in KINDS[kind] if part != "degree" or part in present]
            return Files([_playing(found[stencil.index], part, stencil) for part in parts], are_native=False)

        def measure(stencil: Stencil) -> Measured:
            read = {"stack": self._stack, "stokes": self._stokes, "mosaic": self._mosaic}.get(kind)
            paths = files(stencil).paths
            measured = read(paths, stencil) if read else self._angle_map(paths, stencil, photograph)
            colours.setdefault(measured[0].shape[1], paths[0])
            if len(colours) > 1:
                raise ReconError(f"{colours[1]} is grey, but {colours[3]} is in colour. Save all views alike")
            return measured

        scale = common_scale(lambda stencil: measure(stencil)[0][..., 0] / 2, stencils, self.scale)

        def polar(stencil: Stencil) -> ndarray:
            stokes, saturated, is_relative = measure(stencil)
            known = np.isfinite(stokes)
            stokes[saturated | ~(known[..., 0] & known[..., 1] & known[..., 2])] = np.nan
            return self._turned(stokes * scale() if is_relative else stokes)

        def image(stencil: Stencil) -> ndarray:
            stokes, _, is_relative = measure(stencil)
            return rgb((stokes[..., 0] / 2 * (scale() if is_relative else 1)).clip(min=0))

        return {"polar": Cue(polar, files)} | ({} if kind == "angle" else {"image": Cue(image)})

    def _stack(self, paths: Sequence[Path], stencil: Stencil) -> Measured:
        coded = _alike(paths, [stencil.read(path) for path in paths])
        stokes = stokes_from_angles(self.linear(coded, paths[0]))
        return stokes, np.asarray(self.saturated(coded).any(0)), self.white(coded) == np.inf

    def _mosaic(self, paths: Sequence[Path], stencil: Stencil) -> Measured:
        frame = PolarFrame(self, paths[0], stencil.mask, stencil.mask_path)
        saturated = bool(frame.saturated.any()) and frame.intensity(frame.saturated.astype(np.float32)) > 0
        return frame.stokes(), saturated, frame.white == np.inf

    def _stokes(self, paths: Sequence[Path], stencil: Stencil) -> Measured:
        def read(path: Path) -> ndarray:
            image, (height, width) = read_image(path), stencil.mask.shape
            if path != paths[0] and not self.plus_s0 and (image.dtype.kind == "u" or path.suffix.lower() == ".hdr"):
                raise ReconError(f"{path} cannot hold negative values. Save it as float, or set polar.plus_s0")
            if (zoom := len(image) / height) > 1.1 and abs(image.shape[1] / zoom - width) <= 1:
                image = cv2.resize(image.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
            check_size(image, path, stencil.mask, stencil.mask_path)
            return under(stencil.mask, image).astype(np.float32)

        s0, s1, s2 = _alike(paths, [read(path) for path in paths])
        return np.stack([s0, s1 - s0, s2 - s0] if self.plus_s0 else [s0, s1, s2], -1), False, True

    def _angle_map(self, paths: Sequence[Path], stencil: Stencil, photograph: Read | None) -> Measured:
        coded = stencil.read(paths[0])
        if self.angle_unit == "degrees":
            angle = np.radians(coded, dtype=np.float32)
        elif coded.dtype.kind != "f":
            angle = coded * np.float32(np.pi / self.white(coded))
        elif (np.abs(angle := coded.astype(np.float32)) > 2.01 * np.pi).mean() > 0.01 and stencil.strict:
            raise ReconError(f"{paths[0]} is not in radians. In capture.yaml, write 'polar: {{angle_unit: degrees}}'")
        degree = to_float(stencil.read(paths[1])) if paths[1:] else np.array(ASSUMED_DEGREE)
        if (degree > 1.5).mean() > 0.25 and stencil.strict:
            raise ReconError(f"{paths[1]} has degrees of polarization far above 1. Save them from 0 to 1")
        colour = photograph(stencil) if photograph else np.full((1, 1), 0.5, np.float32)
        s0 = 2 * (colour if angle.shape[1] == 3 else colour.mean(1, keepdims=True))
        return stokes_from_polarization(s0, angle, degree.clip(0, 1)).astype(np.float32), False, False

    def _turned(self, stokes: ndarray) -> ndarray:
        if self.clockwise:
            stokes[..., 2] *= -1
        if self.zero:
            cosine, sine = np.cos(np.radians(2 * self.zero)), np.sin(np.radians(2 * self.zero))
            stokes[..., 1:] = stokes[..., 1:] @ np.array([[cosine, sine], [-sine, cosine]])
        return stokes


def _playing(matches: Sequence[Match], part: str, stencil: Stencil) -> Path:
    if not (fitting := [match for match in matches if match.fields["part"] == part]):
        raise ReconError(f"the '{part}' file that goes with {matches[0].path} is missing. Restore it")
    return only(fitting, stencil.index)


def _behind(matches: Sequence[Match], angle: int, stencil: Stencil) -> Path:
    if "angle" not in matches[0].fields:
        raise ReconError(f"polar.stack must have {{angle}} in it, but is {matches[0].pattern}")
    if not (fitting := [match for match in matches if int(match.fields["angle"]) == angle]):
        digits = min(len(match.fields["angle"]) for match in matches)
        missing = matches[0].sibling(**matches[0].fields | {"angle": str(angle).zfill(digits)})
        raise ReconError(f"{missing} is missing. A stack needs the polarizer at 0, 45, 90 and 135 degrees")
    return only(fitting, stencil.index)


def _alike(paths: Sequence[Path], images: list[ndarray]) -> ndarray:
    for path, image in zip(paths, images, strict=True):
        if (image.shape, image.dtype) != (images[0].shape, images[0].dtype):
            raise ReconError(f"{path} has other channels or another bit depth than {paths[0]}. Save them alike")
    return np.stack(images)
