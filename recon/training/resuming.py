"""Whether a run may go on from a checkpoint: the same settings, and the same data."""

import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from recon import checkpoint
from recon.checkpoint import Checkpoint
from recon.config import Config, resolve
from recon.data.lights import Lights
from recon.data.pixels import Pixels
from recon.errors import ReconError

SCHEDULE_KEYS = ("field.first_levels", "field.all_levels_at")
# Keys that do not change what is learned, and so may change on resuming.
FREE_KEYS = (
    "trainer.accelerator",
    "trainer.cuda_graph",
    "trainer.log",
    "trainer.checkpoint_every",
    "data.gpu_gb",
    "backend",
    "mesh.",
    "skip_checks",
)


def fingerprint(pixels: Pixels) -> str:
    """Changes with the cameras, the masks, the lights or any cue that is in use."""
    rigs = [view.lights() for view in pixels.views if view.lights and "olat" in pixels.cues]
    rigs += [view.flash.light() for view in pixels.views if view.flash and "flash_pair" in pixels.cues]
    tables = [pixels.given[0].cpu(), *(pixels.tables[name] for name in ("rows", *pixels.cues))]
    digest = 0
    for values in (*(each.numpy() for each in tables), *map(_numbers, rigs)):
        digest = zlib.crc32(np.ascontiguousarray(values).data, digest)
    return f"{digest:08x}"


def digests(pixels: Pixels) -> dict[str, int]:
    """By the name of each part. Causes come before what follows from them: a mask decides which pixels a cue holds."""
    found, start = {}, 1
    for view in pixels.views:
        end = start + int(np.count_nonzero(view.mask))
        parts = {"mask": view.mask, "ignored pixels": view.ignored, "camera": view.camera.projection.astype("f4")}
        if view.lights and "olat" in pixels.cues:
            parts["lights"] = _numbers(view.lights()).astype("f4")
        # Depth is integrated from the normals.
        for cue in sorted(pixels.cues, key=lambda cue: cue == "depth"):
            parts[f"'{cue}' cue"] = pixels.tables[cue][start:end].numpy()
        for name, values in parts.items():
            if values is not None:
                found[f"the {name} of view {view.index}"] = zlib.crc32(np.ascontiguousarray(values).data)
        start = end
    return found


def _numbers(lights: Lights) -> np.ndarray:
    return np.c_[lights.position, lights.axis, lights.mu, lights.intensity]


def check_unchanged(stored: Checkpoint, header: Mapping[str, Any], data: Path) -> None:
    """`header` is the one that this run would store."""
    # Resolving gives keys that are newer than the checkpoint their defaults.
    for key, before, after in differences(resolve(stored.config, trusted=False).to_tree(), header["config"]):
        if not key.startswith(FREE_KEYS):
            raise ReconError(f"cannot resume: {key} was {before}, and is now {after}. Restore it, or use --overwrite")
    changed = [name for name, *_ in differences(stored.digests, header["digests"])] if stored.digests else []
    if changed or stored.fingerprint != header["fingerprint"]:
        named = f": it differs in {', '.join(changed[:3])}{', and more' * (len(changed) > 3)}" if changed else ""
        raise ReconError(
            f"cannot resume: {data} is not the data that {stored.path} was trained on{named}. "
            "Restore it, or use --overwrite"
        )


def read_init(run: Path, settings: Config, out: Path) -> Checkpoint:
    init = checkpoint.read(run)
    if init.path.resolve() == (out / checkpoint.NAME).resolve():
        raise ReconError(f"init: {run} is the run that this one would replace. Give another --out")
    for key, before, after in differences(init.config["field"], settings.field.to_tree(), "field."):
        if key not in SCHEDULE_KEYS:
            raise ReconError(f"init: {run} was trained with {key}={before}, not {after}. Set that key to match")
    return init


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    for key in dict.fromkeys([*old, *new]):
        before, after = old.get(key), new.get(key)
        if isinstance(before, dict) and isinstance(after, dict):
            yield from differences(before, after, f"{prefix}{key}.")
        elif before != after:
            yield f"{prefix}{key}", before, after
