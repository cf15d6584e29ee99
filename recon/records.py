"""What runs and sweeps leave on disk for reports. Reading it needs no torch."""

import hashlib
import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from recon.data.text import read_json
from recon.errors import ReconError
from recon.files import write_bytes

FORMAT = 1
CONFIG, MESH, METRICS, COST = "config.yaml", "mesh.ply", "metrics.json", "run.json"
MANIFEST, STATUS, LOG = "sweep.json", "status.json", "log.txt"


def write(path: Path, **content: Any) -> None:
    write_bytes(path, json.dumps({"format": FORMAT} | content, indent=1).encode())


def read(path: Path) -> dict[str, Any]:
    """Empty if there is no such file."""
    if not path.exists():
        return {}
    content = read_json(path)
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ReconError(f"{path} is not in format {FORMAT}, which this recon reads. Upgrade recon, or remove the file")
    return content


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def relative(path: Path, folder: Path) -> str:
    """So that results and data can move together."""
    return os.path.relpath(path.resolve(), folder.resolve())


def folder_name(name: str) -> str:
    """One harmless part of a path, different for each name."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "-", name).strip("-")[:48]
    return plain if plain and plain == name else f"{plain or 'x'}.{digest(name)[:6]}"


@dataclass(frozen=True)
class Run:
    """One entry of a sweep's manifest. Its paths start from the sweep's folder."""

    object: str
    method: str
    views: int | None = None
    seed: int | None = None
    baseline: str | None = None
    data: str | None = None
    data_format: str | None = None
    has_truth: bool = False
    mesh: str | None = None
    """Another tool's, which is only scored."""
    check_frames: bool = False
    """When scoring. Training has checked the truth, and its mesh is in the cameras' frame however poor it is."""
    fingerprint: str = ""
    """Of the resolved config and the data."""
    protocol: str = "default"

    def __str__(self) -> str:
        return ", ".join([self.object, self.method, *self._axes(" ")])

    def _axes(self, gap: str) -> list[str]:
        return [f"{key}{gap}{value:d}" for key in ("views", "seed") if (value := getattr(self, key)) is not None]

    def folder(self, out: Path) -> Path:
        return out / "runs" / folder_name(self.object) / folder_name(self.method) / ("-".join(self._axes("")) or "mesh")

    def status(self, out: Path) -> dict[str, Any]:
        """With `state` pending, done or failed. What an earlier config or protocol left counts as pending."""
        stored = read(self.folder(out) / STATUS)
        current = (stored.get("fingerprint"), stored.get("protocol")) == (self.fingerprint, self.protocol)
        return stored if current else {"state": "pending"}

    def set_status(self, out: Path, state: str, **facts: Any) -> None:
        write(self.folder(out) / STATUS, fingerprint=self.fingerprint, protocol=self.protocol, state=state, **facts)
