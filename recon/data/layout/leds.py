"""Images under one light at a time, and the files that describe the lights."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain
from pathlib import Path
from typing import Literal

from numpy import ndarray

from recon.data.calibrations import Unit
from recon.data.capture import Files
from recon.data.images import FLIP_YZ, SUFFIXES
from recon.data.layout.maps import has_native_coding
from recon.data.layout.site import Found, Site, Stencil, only
from recon.data.led_images import Exposures, read_frames
from recon.data.lights import MAX_BYTES, MAX_LIGHTS, MIN_LIGHTS, Lights, LightsFile
from recon.data.paths import Match, Patterns, entry, find, listed
from recon.data.sensor import Sensor
from recon.data.text import as_table, read_json, read_lines, read_rows
from recon.errors import ReconError
from recon.options import NonNegative

Table = tuple[str, dict[str, ndarray]]
"""The names of its files, and fields of `lights.json` with a row for each light."""
AT_CAMERA = LightsFile({"frame": "camera", "lights": [{"position": [0, 0, 0], "intensity": 1}]}, "")


@dataclass(frozen=True, kw_only=True)
class Olat(Sensor):
    files: Patterns = "olat/{view}/{light}"
    ambient: Patterns = "olat/{view}/ambient*"
    order: Patterns = ()
    """A text file that names the images in the order of the lights, if their numbers do not."""


@dataclass(frozen=True, kw_only=True)
class Lighting:
    """Either a `lights.json`, or tables with a row for each light."""

    file: Patterns = "lights.json"
    positions: Patterns = ()
    directions: Patterns = ()
    intensities: Patterns = ()
    mu: NonNegative = 0.0
    frame: Literal["opencv", "opengl", "world"] | None = None
    toward_light: bool = False
    """Whether directions point at the light, rather than out of it."""
    unit: Unit = None

    def read(self, site: Site, views: list[int]) -> dict[int, LightsFile]:
        if not (tables := self.tables(site, views)):
            if self.frame or self.toward_light or self.mu:
                raise ReconError("lights.frame, toward_light and mu describe tables. Remove them, or name the tables")
            names = [entry(site.folder, name) for name in listed(self.file or Lighting.file)]
            path = next((name for name in names if name.exists()), names[0])
            return dict.fromkeys(views, LightsFile(read_json(path, MAX_BYTES), path))
        if self.frame is None:
            raise ReconError("lights.frame is missing from capture.yaml. Give opencv, opengl or world")
        # Views with the same tables have the same lamps.
        contents = {view: b"".join(map(ndarray.tobytes, columns.values())) for view, (_, columns) in tables.items()}
        rigs = {content: number for number, content in enumerate(dict.fromkeys(contents.values()))}
        return {view: self._as_file(table, rigs[contents[view]] * MAX_LIGHTS) for view, table in tables.items()}

    def tables(self, site: Site, views: list[int]) -> dict[int, Table]:
        """Empty if the lights are in JSON."""
        wanted = {"position": self.positions, "direction": self.directions, "intensity": self.intensities}
        found = {name: site.find(patterns, images=False) for name, patterns in wanted.items() if patterns}

        def table(view: int) -> Table:
            for name in (name for name in found if view not in found[name]):
                raise ReconError(f"{site.folder / listed(wanted[name])[0]} is missing for view {view}. Restore it")
            paths = {name: only(each[view], view) for name, each in found.items()}
            widths = {"position": (3,), "direction": (3,), "intensity": (3, 1)}
            columns = {name: as_table(read_rows(path), widths[name], path) for name, path in paths.items()}
            return " with ".join(map(str, paths.values())), columns

        return {view: table(view) for view in views if found}

    def _as_file(self, table: Table, first_lamp: int) -> LightsFile:
        source, columns = table
        if len(set(counts := [len(column) for column in columns.values()])) > 1:
            raise ReconError(f"{source} have {' and '.join(map(str, counts))} lights. Make them match")
        axes = FLIP_YZ if self.frame == "opengl" else 1
        factors = {"position": axes, "direction": -axes if self.toward_light else axes}
        lights = [
            {"intensity": 1, "mu": self.mu, "lamp": first_lamp + i}
            | {name: (column[i] * factors.get(name, 1)).squeeze().tolist() for name, column in columns.items()}
            for i in range(counts[0])
        ]
        return LightsFile({"frame": "world" if self.frame == "world" else "camera", "lights": lights}, source)


class Leds:
    """A capture's lights, and the images `found` of them. No file is opened before it is needed."""

    def __init__(
        self, site: Site, found: Found, stencils: Mapping[int, Stencil], olat: Olat, lighting: Lighting, unit: float
    ) -> None:
        self.site, self.found, self.stencils = site, found, stencils
        self.olat, self.lighting, self.unit = olat, lighting, unit
        self.ambient = site.find(olat.ambient)
        self.are_unlisted = lighting == Lighting() and not entry(site.folder, str(lighting.file)).exists()
        self.lights = cache(self._lights)

    @cached_property
    def rigs(self) -> dict[int, LightsFile]:
        return self.lighting.read(self.site, list(self.stencils))

    def stand_in(self) -> None:
        """As many lights as the first view has images, so that a rig's frames can be read before it is calibrated."""
        lit, _ = self._split(view := min(self.found))
        count = len({match.fields.get("light") for match in lit})
        lights = [{"direction": [i, i * i, -2 * count**2], "intensity": 1} for i in range(count)]
        self.rigs = dict.fromkeys(self.stencils, LightsFile({"frame": "camera", "lights": lights}, f"view {view}"))

    def _lights(self, view: int, least: int) -> Lights:
        lights = self.rigs[view].lights(view, self.stencils[view].camera, self.unit, least)
        if lights.near.any() and not (cameras := self.site.calibration.path).exists():
            raise ReconError(f"{cameras} is missing. Near lights need a calibrated camera")
        return lights

    def flash(self, stencil: Stencil) -> Lights:
        if self.are_unlisted and not self.found:
            return AT_CAMERA.lights(stencil.index, stencil.camera, least=1)
        lights = self.lights(stencil.index, 1)
        return lights.only(lights.nearest(stencil.camera))

    def read(self, stencil: Stencil) -> ndarray:
        lights, forward = self.lights(stencil.index, MIN_LIGHTS), stencil.camera.rotation[2]
        return read_frames(self._exposures(stencil.index), lights, forward, stencil.mask, stencil.mask_path)

    def read_flash(self, stencil: Stencil) -> ndarray:
        """No other LED's image is opened."""
        exposures, camera = self._exposures(stencil.index, least=1), stencil.camera
        one = exposures._replace(frames=[exposures.frames[self.lights(stencil.index, 1).nearest(camera)]])
        return read_frames(one, self.flash(stencil), camera.rotation[2], stencil.mask, stencil.mask_path)[:, 0]

    def frames(self, stencil: Stencil) -> Iterator[ndarray]:
        return self._exposures(stencil.index).radiances(stencil.whole().mask, stencil.mask_path)

    def files(self, stencil: Stencil) -> Files:
        frames, ambient, sensor = self._exposures(stencil.index)
        groups = {f"{light:02}": repeats for light, repeats in enumerate(frames)} | {"ambient": ambient}
        stems = [f"{name}_{i}" if i else name for name, paths in groups.items() for i in range(len(paths))]
        return Files([*chain(*groups.values())], has_native_coding(sensor), stems)

    def _split(self, view: int) -> tuple[list[Match], list[Path]]:
        """Into lit and ambient frames."""
        ambient = [match.path for match in self.ambient.get(view, ())]
        if self.ambient and not ambient and self.olat.ambient != Olat.ambient:
            raise ReconError(f"{self.site.expected(self.ambient, view)} is missing. Restore it")
        return [match for match in self.found[view] if match.path not in ambient], ambient

    def _exposures(self, view: int, least: int = MIN_LIGHTS) -> Exposures:
        count, (lit, ambient) = len(self.lights(view, least).mu), self._split(view)
        source, place = self.rigs[view].path, self.found[view][0].path.parent
        sensor = replace(self.olat, **self.rigs[view].sensor)
        if lists := self.site.find(self.olat.order, images=False):
            path = only(lists.get(view) or [Match(Path(self.site.expected(lists, view)))], view)
            names = [line for _, line in read_lines(path) if line.lower().endswith(SUFFIXES)]
            if len(names) != count:
                raise ReconError(f"{source} has {count} lights, but {path.name} names {len(names)}. Make them match")
            return Exposures([[entry(place, entry(place, name).name)] for name in names], ambient, sensor)

        repeats: dict[int, list[Path]] = defaultdict(list)
        for match in lit:
            if "light" not in match.fields:
                raise ReconError(f"olat.files must have {{light}} in it, but is {match.pattern}")
            repeats[int(match.fields["light"])].append(match.path)
        known = {*ambient, *(match.path for match in lit)}
        for path in (match.path for match in find(place, "*") if self.olat.files == Olat.files):
            if path not in known and path.suffix.lower() in SUFFIXES:
                raise ReconError(f"{path} is named by neither a light's number nor 'ambient'. Rename or remove it")
        if len(repeats) != count:
            raise ReconError(
                f"view {view} has images of {len(repeats)} lights in {place}, but {source} has {count}. Make them match"
            )
        numbers = range(min(repeats), min(repeats) + count)
        for gap in (number for number in numbers if number not in repeats):
            raise ReconError(f"{place} has no image of light {gap}. Number them in the order of {source}")
        return Exposures([repeats[number] for number in numbers], ambient, sensor)
