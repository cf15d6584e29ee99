"""Four-angle stacks, Stokes images, raw mosaics and angle maps, all read as Stokes vectors."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import cv2
import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.capture import Files
from recon.data.images import read_image, to_float, under
from recon.data.layout.maps import Reading, common_scale, has_native_coding, rgb
from recon.data.layout.site import Found, Read, Site, Stencil, only
from recon.data.paths import Patterns, listed
from recon.data.polarization import ANGLES, stokes_from_angles, stokes_from_polarization
from recon.data.sensor import PolarFrame, Sensor
from recon.errors import ReconError
from recon.options import Positive, Range

KINDS = {"stack": ("stack",), "stokes": ("s0", "s1", "s2"), "mosaic": ("mosaic",), "angle": ("angle", "degree")}
"""Each way of saving polarization, with the fields that name its files."""
# For angle maps that come without degrees: enough for every pixel to count.
ASSUMED_DEGREE = 0.3


class Measured(NamedTuple):
    stokes: Float[ndarray, "pixels colours 3"]
    saturated: Bool[ndarray, "pixels colours"]
    relative: bool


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
    def patterns(self) -> list[str]:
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

    def readers(self, found: Found, stencils: Sequence[Stencil], images: Read | None) -> tuple[Read, Read | None]:
        """Those of the `polar` cue, and of the unpolarized image if the files hold intensities."""
        colours: dict[int, Path] = {}

        def measure(stencil: Stencil) -> Measured:
            measured = self._measure(_View(found, stencil), images)
            colours.setdefault(measured.stokes.shape[1], found[stencil.index][0].path)
            if len(colours) > 1:
                raise ReconError(f"{colours[1]} is grey, but {colours[3]} is in colour. Save all views alike")
            return measured

        def reading(stencil: Stencil) -> Reading:
            stokes, _, relative = measure(stencil)
            return Reading(stokes[..., 0] / 2, relative)

        scale = common_scale(reading, stencils, self.scale)

        def polar(stencil: Stencil) -> ndarray:
            stokes, saturated, relative = measure(stencil)
            stokes[saturated | ~np.isfinite(stokes).all(2)] = np.nan
            return self._turned(stokes * scale() if relative else stokes)

        def image(stencil: Stencil) -> ndarray:
            radiance, relative = reading(stencil)
            return rgb((radiance * scale() if relative else radiance).clip(min=0))

        return polar, None if _View(found, stencils[0]).kind == "angle" else image

    def files_of(self, found: Found, stencil: Stencil) -> Files:
        view = _View(found, stencil)
        return Files(view.paths, view.kind == "stack" and has_native_coding(self))

    def _measure(self, view: "_View", image: Read | None) -> Measured:
        if view.kind == "stack":
            return self._stack(view)
        if view.kind == "mosaic":
            frame = PolarFrame(self, view.paths[0], view.stencil.mask, view.stencil.mask_path)
            return Measured(
                frame.stokes(), frame.intensity(frame.saturated.astype(np.float32)) > 0, frame.white == np.inf
            )
        relative = view.kind == "stokes"
        stokes = (self._stokes(view) if relative else self._angle_map(view, image)).astype(np.float32)
        return Measured(stokes, np.zeros(stokes.shape[:2], bool), relative)

    def _stack(self, view: "_View") -> Measured:
        paths = view.paths
        coded = _alike(paths, view.stencil.read)
        white = self.white(coded[0])
        stokes = stokes_from_angles(self.linear(coded, white, paths[0]))
        return Measured(stokes, np.asarray(self.saturated(coded).any(0)), white == np.inf)

    def _stokes(self, view: "_View") -> ndarray:
        paths = view.paths

        def read(path: Path) -> ndarray:
            image, (height, width) = read_image(path), view.stencil.mask.shape
            if path != paths[0] and not self.plus_s0 and (image.dtype.kind == "u" or path.suffix.lower() == ".hdr"):
                raise ReconError(f"{path} cannot hold negative values. Save it as float, or set polar.plus_s0")
            if (zoom := len(image) / height) > 1.1 and abs(image.shape[1] / zoom - width) <= 1:
                image = cv2.resize(image.astype(np.float32), (width, height), interpolation=cv2.INTER_AREA)
            elif image.shape[:2] != (height, width):
                view.stencil.read(path)  # It names both sizes.
            return under(view.stencil.mask, image).astype(np.float32)

        s0, s1, s2 = _alike(paths, read)
        return np.stack([s0, s1 - s0, s2 - s0] if self.plus_s0 else [s0, s1, s2], -1)

    def _angle_map(self, view: "_View", image: Read | None) -> ndarray:
        coded = view.stencil.read(path := view.paths[0])
        if self.angle_unit == "degrees":
            angle = np.radians(coded, dtype=np.float32)
        elif coded.dtype.kind != "f":
            angle = coded * np.float32(np.pi / self.white(coded))
        elif (np.abs(angle := coded.astype(np.float32)) > 2.01 * np.pi).mean() > 0.01 and view.stencil.strict:
            raise ReconError(f"{path} is not in radians. In capture.yaml, write 'polar: {{angle_unit: degrees}}'")
        degree: ndarray | float = ASSUMED_DEGREE
        if view.paths[1:]:
            degree = to_float(view.stencil.read(path := view.paths[1]))
            if (degree > 1.5).mean() > 0.25 and view.stencil.strict:
                raise ReconError(f"{path} has degrees of polarization far above 1. Save them from 0 to 1")
        s0: ndarray | float = 1
        if image:
            colour = image(view.stencil)
            s0 = 2 * (colour if angle.shape[1] == 3 else colour.mean(1, keepdims=True))
        return stokes_from_polarization(s0, angle, np.clip(degree, 0, 1))

    def _turned(self, stokes: ndarray) -> ndarray:
        if self.clockwise:
            stokes[..., 2] *= -1
        if self.zero:
            cosine, sine = np.cos(np.radians(2 * self.zero)), np.sin(np.radians(2 * self.zero))
            stokes[..., 1:] = stokes[..., 1:] @ np.array([[cosine, sine], [-sine, cosine]])
        return stokes


class _View:
    def __init__(self, found: Found, stencil: Stencil) -> None:
        self.stencil, self.index, self.matches = stencil, stencil.index, found[stencil.index]
        parts = {match.fields["part"] for matches in found.values() for match in matches}
        self.kind = next(kind for kind, names in KINDS.items() if parts.intersection(names))
        self._parts = [part for part in KINDS[self.kind] if part != "degree" or part in parts]

    @property
    def paths(self) -> list[Path]:
        return list(map(self._behind, ANGLES) if self.kind == "stack" else map(self._path, self._parts))

    def _path(self, part: str) -> Path:
        if not (matches := [match for match in self.matches if match.fields["part"] == part]):
            raise ReconError(f"the '{part}' file that goes with {self.matches[0].path} is missing. Restore it")
        return only(matches, self.index)

    def _behind(self, angle: int) -> Path:
        example = self.matches[0]
        if "angle" not in example.fields:
            raise ReconError(f"polar.stack must have {{angle}} in it, but is {example.pattern}")
        if not (matches := [match for match in self.matches if int(match.fields["angle"]) == angle]):
            digits = min(len(match.fields["angle"]) for match in self.matches)
            missing = example.sibling(**example.fields | {"angle": str(angle).zfill(digits)})
            raise ReconError(f"{missing} is missing. A stack needs the polarizer at 0, 45, 90 and 135 degrees")
        return only(matches, self.index)


def _alike(paths: list[Path], read: Callable[[Path], ndarray]) -> ndarray:
    images = [read(path) for path in paths]
    for path, image in zip(paths, images, strict=True):
        if (image.shape, image.dtype) != (images[0].shape, images[0].dtype):
            raise ReconError(f"{path} has other channels or another bit depth than {paths[0]}. Save them alike")
    return np.stack(images)
