"""Small sweeps, and terms that end their run."""

import csv
import os
import signal
import time
from pathlib import Path

import trimesh
import yaml

from recon.losses import Term

QUICK = {"trainer.max_steps": 4, "rays.count": 256, "trainer.accelerator": "cpu", "mesh.resolution": 24}
QUICK |= {"start": "hull", "data.views": 4}


class Crash(Term):
    """As the kernel ends a process that has run out of memory."""

    def __init__(self):
        os.kill(os.getpid(), signal.SIGKILL)

    def forward(self, step): ...


class Hang(Term):
    """If HANG names a file, writes its process's id there and stalls."""

    def forward(self, step):
        if (path := os.environ.get("HANG")) and step.clock.step == 2:
            Path(f"{path}.new").write_text(str(os.getpid()))
            Path(f"{path}.new").rename(path)
            time.sleep(120)
        return 0 * step.rendering.distance.mean()


def with_term(name, term):
    return {"name": name, "method": "mvps", "overrides": {"losses.extra.type": f"tests.sweeps.cases.{term}"}}


def write_sweep(folder, **keys):
    keys = {"data": ".", "objects": ["capture"], "methods": ["mvps"], "overrides": QUICK} | keys
    (folder / "sweep.yaml").write_text(yaml.safe_dump(keys))
    return folder / "sweep.yaml"


def write_ball(path, radius=0.8):
    path.parent.mkdir(exist_ok=True)
    trimesh.creation.icosphere(3, radius).export(path)


def rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except FileNotFoundError, ProcessLookupError:
        return False
