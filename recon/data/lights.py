"""Calibrated lights, and `lights.json`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float, Int
from numpy import ndarray

from recon.data.camera import Camera
from recon.errors import ReconError

if TYPE_CHECKING:
    from recon.data.bounds import Bounds

FORMAT = 1
MIN_LIGHTS, MAX_LIGHTS, MAX_BYTES = 3, 1024, 1 << 26
# Distances within this share of each other are equal, but for a file's rounding.
TIE = 1e-4
BAYER_PATTERNS = ("rggb", "bggr", "grbg", "gbrg")


@dataclass(frozen=True)
class Lights:
    """One view's lights. At distance d, and at an angle off its axis, a light gives intensity cos(angle)^mu / d^2."""

    position: Float[ndarray, "lights 4"]
    """Homogeneous. A distant light has the unit vector toward it, then 0."""
    axis: Float[ndarray, "lights 3"]
    """Unit, out of the light."""
    mu: Float[ndarray, "lights"]
    intensity: Float[ndarray, "lights 3"]
    identity: Int[ndarray, "lights"]
    """Equal for the same lamp in different views."""
    on_camera: bool

    @property
    def near(self) -> Float[ndarray, "lights 1"]:
        return self.position[:, 3:]

    def moved(self, rotation: Float[ndarray, "3 3"], shift: Float[ndarray, "3"], scale: float = 1) -> Lights:
        """In the frame x' = scale (rotation x + shift), giving the same light to the same points."""
        growth = np.where(self.near, scale, 1)
        position = np.c_[(self.position[:, :3] @ rotation.T + self.near * shift) * growth, self.near]
        return replace(self, position=position, axis=self.axis @ rotation.T, intensity=self.intensity * growth**2)

    def in_unit_frame(self, bounds: "Bounds") -> Lights:
        return self.moved(np.eye(3), -np.array(bounds.centre), 1 / bounds.scale)

    def nearest(self, camera: Camera) -> int:
        """The first, on a tie. If all are distant, the nearest to the camera's axis."""
        origin = camera.centre if self.near.any() else -camera.rotation[2]
        ways = np.linalg.norm(self.position[:, :3] - origin, axis=1)
        ways[self.near[:, 0] < self.near.max()] = np.inf
        return int(np.argmax(ways <= ways.min() * (1 + TIE)))

    def only(self, number: int) -> Lights:
        columns = ("position", "axis", "mu", "intensity", "identity")
        return replace(self, **{name: getattr(self, name)[[number]] for name in columns})


def lights_tree(views: Mapping[int, tuple[Lights, Camera]]) -> dict[str, Any]:
    """The `lights.json` of these views' lights, which are in the world's frame."""
    on_camera = all(lights.on_camera for lights, _ in views.values())
    lists = {}
    for index, (lights, camera) in views.items():
        if on_camera:
            lights = lights.moved(np.eye(3), -camera.centre).moved(camera.rotation, np.zeros(3))
        # Rounding undoes the noise of the change of frame, so that views with one rig have equal lists.
        positions, axes = lights.position[:, :3].round(9), lights.axis.round(9)
        lists[index] = [
            ({"position": positions[i].tolist()} if lights.near[i, 0] else {})
            | {"direction": axes[i].tolist(), "mu": float(lights.mu[i]), "intensity": lights.intensity[i].tolist()}
            | {"lamp": int(lamp)}
            for i, lamp in enumerate(lights.identity)
        ]
    first = next(iter(lists.values()))
    shared = all(each == first for each in lists.values())
    return {"frame": "camera" if on_camera else "world"} | ({"lights": first} if shared else {"views": lists})


class LightsFile:
    """The content of a `lights.json`. `path` names its source in messages."""

    def __init__(self, tree: Any, path: object) -> None:
        self.path = path
        tree = self._fields(tree, "", ("format", "frame", "lights", "views", "bayer", "black_level", "white_level"))
        if tree.get("format", FORMAT) != FORMAT:
            raise ReconError(f"{path} has format {tree['format']}, and recon reads {FORMAT}. Upgrade recon")
        self.on_camera = self._choice(tree, "frame", ("camera", "world")) == "camera"
        if ("lights" in tree) == ("views" in tree):
            raise ReconError(f"{path} must have either 'lights', a list for all views, or 'views', a list for each")
        lists = tree.get("views")
        numbered = dict(enumerate(lists)) if isinstance(lists, list) else lists if isinstance(lists, dict) else {}
        self.shared, self.own = tree.get("lights"), {str(view).zfill(9): each for view, each in numbered.items()}
        levels = tree.keys() & {"black_level", "white_level"}
        self.sensor: dict[str, Any] = {key: self._numbers(tree, "", key, 1)[0] for key in levels}
        """The fields of `Sensor` that the file sets."""
        if "bayer" in tree:
            self.sensor["sensor"] = self._choice(tree, "bayer", BAYER_PATTERNS)

    def lights(self, view: int, camera: Camera, unit: float = 1, least: int = MIN_LIGHTS) -> Lights:
        """In the world's frame, where the file's unit of length measures `unit`."""
        entries, where, first = self.shared, "lights", 0
        if entries is None:
            entries, where, first = self.own.get(f"{view:09}"), f"views.{view}", view * MAX_LIGHTS
        if not isinstance(entries, list):
            raise ReconError(f"{self.path}: {where} must be a list of the lights of view {view}")
        if not least <= len(entries) <= MAX_LIGHTS:
            raise ReconError(f"{self.path}: {where} has {len(entries)} lights. Give {least} to {MAX_LIGHTS}")
        rows = [self._light(entry, f"{where}[{i}].", first + i) for i, entry in enumerate(entries)]
        position, axis, mu, intensity, lamp = map(np.array, zip(*rows, strict=True))
        spread = position / np.abs(position).max(1, keepdims=True)
        if least > 1 and np.linalg.matrix_rank(spread / np.abs(spread).max(0).clip(min=1e-6), rtol=1e-4) < 3:
            raise ReconError(f"{self.path}: {where} lie in one line, which cannot fix a normal. Add one off that line")
        lights = Lights(position, axis, mu, intensity, lamp, self.on_camera)
        if unit != 1:
            lights = lights.moved(np.eye(3), np.zeros(3), unit)
        return lights.moved(camera.rotation.T, camera.centre) if self.on_camera else lights

    def _light(self, entry: Any, where: str, lamp: int) -> tuple[ndarray, ndarray, float, ndarray, int]:
        entry = self._fields(entry, where, ("position", "direction", "mu", "intensity", "lamp", "name"))
        intensity, mu = self._numbers(entry, where, "intensity", 3), self._numbers(entry, where, "mu", 1, 0)[0]
        if intensity.min() <= 0 or mu < 0:
            raise ReconError(f"{self.path}: {where}intensity must be above zero, and {where}mu not below it")
        is_bulb = "position" in entry and not mu and "direction" not in entry
        axis = np.array([0, 0, 1.0]) if is_bulb else self._numbers(entry, where, "direction", 3)
        if not axis.any():
            raise ReconError(f"{self.path}: {where}direction is zero. It points out of the light")
        axis = axis / np.linalg.norm(axis)
        position = np.r_[self._numbers(entry, where, "position", 3), 1] if "position" in entry else np.r_[-axis, 0]
        return position, axis, mu, intensity, int(self._numbers(entry, where, "lamp", 1, lamp)[0]) % 2**62

    def _fields(self, entry: Any, where: str, known: tuple[str, ...]) -> dict[str, Any]:
        if not isinstance(entry, dict):
            raise ReconError(f"{self.path}: {where[:-1] or 'the file'} must be an object with {', '.join(known)}")
        entry = {key.lower(): value for key, value in entry.items()}
        # A misspelt position would silently make a light distant.
        if unknown := [key for key in entry if key not in known]:
            raise ReconError(f"{self.path}: unknown field {where}{unknown[0]}. Use {', '.join(known)}")
        return entry

    def _choice(self, tree: dict[str, Any], key: str, choices: tuple[str, ...]) -> str:
        if (choice := str(tree.get(key)).lower()) not in choices:
            raise ReconError(f"{self.path}: {key} must be one of {', '.join(choices)}")
        return choice

    def _numbers(self, entry: dict[str, Any], where: str, key: str, count: int, default: Any = None) -> ndarray:
        value = entry.get(key, default)
        values = value if isinstance(value, list) else [value] * (count if key == "intensity" else 1)
        if len(values) != count or not all(type(each) in (int, float) and abs(each) < 1e30 for each in values):
            wanted = "a finite number" if count == 1 else f"{count} finite numbers"
            raise ReconError(f"{self.path}: {where}{key} must be {wanted}, not {json.dumps(value)[:60]}")
        return np.array(values, float)
