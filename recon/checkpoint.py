"""Reading checkpoints. They are Lightning's, plus a `recon` entry with the format, config and bounds."""

import io
import logging
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from recon import plugins
from recon.config import Config, Tree, is_resolved
from recon.data.bounds import Bounds
from recon.data.camera import Camera
from recon.data.capture import View
from recon.errors import ReconError
from recon.files import write_bytes
from recon.models.components import Component
from recon.models.fields import Field
from recon.options import validate
from recon.presets import parse_yaml

log = logging.getLogger(__name__)

FORMAT = 1
NAME = "last.ckpt"


def header(settings: Config, bounds: Bounds, fingerprint: str, views: Sequence[View]) -> dict[str, Any]:
    entry = {"format": FORMAT, "config": settings.to_tree(), "bounds": asdict(bounds), "fingerprint": fingerprint}
    entry["views"] = [(view.camera.projection.tolist(), view.mask.shape) for view in views]
    hiding = {i: view.ignored for i, view in enumerate(views) if view.ignored is not None and settings.mesh.seen_only}
    entry["ignored"] = {i: torch.from_numpy(each) for i, each in hiding.items()}
    if name := settings.painter:
        entry["painter"] = name, f"components.{list(settings.active_components).index(name)}."
    return entry


def views_in(entry: dict[str, Any]) -> list[View]:
    """A header's training views, with their whole frames as masks."""
    ignored = {i: each.numpy() for i, each in entry.get("ignored", {}).items()}
    return [
        View(i, Camera.from_projection(np.array(each)), np.broadcast_to(True, shape), ignored=ignored.get(i))
        for i, (each, shape) in enumerate(entry.get("views", ()))
    ]


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    step: int
    config: Tree
    """Resolved, but not trusted."""
    bounds: Bounds
    fingerprint: str
    """Of the training data."""
    state: dict[str, Any]
    painted_by: tuple[str, str] | None
    """The name of the component that colours the mesh, and the prefix of its state."""
    views: list[View]
    refined: dict[str, Any]
    """The cameras and lights, if the run learned any."""
    digests: dict[str, int]
    """Of each part of the training data, to name what changed."""

    def state_of(self, prefix: str) -> dict[str, Any]:
        return {key.removeprefix(prefix): value for key, value in self.state.items() if key.startswith(prefix)}

    def field(self) -> Field:
        """On the CPU. Only the field's class is looked up, so the run's own loss terms need not be installed."""
        with _reading(self.path):
            field = self._build(Field, "field", self.config["field"])
        field.unsigned = bool(self.config.get("unsigned"))
        self.restore(field)
        return field

    def painter(self) -> Component | None:
        """On the CPU."""
        if not self.painted_by:
            return None
        with _reading(self.path):
            name, prefix = self.painted_by
            try:
                component = self._build(Component, f"components.{name}", self.config["components"][name], None)
            except ReconError as error:
                log.warning("The mesh gets no colours. %s", error)
                return None
            component.load_state_dict(self.state_of(prefix))
        return component

    def _build(self, base: type, key: str, given: Tree, *supplied: Any) -> Any:
        options = dict(given)
        cls = plugins.find(base, options.pop("type"), f"{key}.type", trusted=False)
        with torch.random.fork_rng(devices=[]):
            return cls(self.bounds, *supplied, **validate(cls, options, f"{key}."))

    def rewrite(self, entry: dict[str, Any]) -> None:
        """Store another header with the same state."""
        content = torch.load(self.path, map_location="cpu", weights_only=True)
        write(self.path, content | {"recon": content["recon"] | entry})

    def restore(self, field: Field) -> None:
        try:
            field.load_state_dict(self.state_of("field."))
        except (RuntimeError, TypeError, ValueError, OverflowError, AttributeError) as error:
            raise ReconError(f"{self.path} holds another kind of field. Use the keys under field of its run") from error


def write(path: Path, content: dict[str, Any]) -> None:
    # Writing to a file, torch.save reports a full disk or Ctrl-C as an error of its own.
    torch.save(content, buffer := io.BytesIO())
    write_bytes(path, buffer.getvalue())


def read(run: Path) -> Checkpoint:
    """`run` is a checkpoint, or a folder that holds one."""
    path = run / NAME if run.is_dir() else run
    with _reading(path), suppress(FileNotFoundError, NotADirectoryError):
        path.stat()  # `is_file` hides a lack of permission.
    if not path.is_file():
        raise ReconError(f"{path} does not exist. Give a run's folder, or its {NAME}")
    with _reading(path):
        with zipfile.ZipFile(path) as archive:
            # torch.save never compresses, and torch.load checks no checksums.
            if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()) or archive.testzip():
                raise zipfile.BadZipFile
        content = torch.load(path, map_location="cpu", weights_only=True)
        ours = content["recon"]
        if ours["format"] > FORMAT:
            raise ReconError(f"{path} has format {ours['format']}, and this recon reads up to {FORMAT}. Upgrade recon")
        # Shared references expand like YAML's aliases, so the same limits hold.
        config = parse_yaml(yaml.safe_dump(ours["config"], sort_keys=False), str(path))
        bounds, step, state = Bounds(**ours["bounds"]), int(content["global_step"]), dict(content["state_dict"])
        centre, extents = np.array([bounds.centre, bounds.extents]).reshape(2, 3)
        sizes = np.array([bounds.scale, bounds.footprint, *extents])
        if not (np.isfinite(centre + sizes.sum()).all() and sizes.min() > 0 and extents.max() < 1.001):
            raise ValueError("impossible bounds")
        if not (is_resolved(config) and {"method", "backend"} <= config.keys() and config["trainer"]["accelerator"]):
            raise ValueError("not a whole config")
        rest = ours.get("painter"), views_in(ours), ours.get("refined", {}), ours.get("digests", {})
        return Checkpoint(path, step, config, bounds, ours["fingerprint"], state, *rest)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except ReconError:
        raise
    except OSError as error:
        raise ReconError(f"cannot read {path}: {error.strerror}. Check its permissions") from error
    except Exception as error:  # Any entry may hold anything.
        raise ReconError(f"{path} is damaged, or is not a recon checkpoint. Copy it again, or train anew") from error
