"""Accurate meshes from multi-view captures. Each verb of the command line is a function here."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from recon.errors import CheckError, ReconError

if TYPE_CHECKING:
    from recon.data.convert import convert as convert
    from recon.evaluate.metrics import eval as eval
    from recon.presets import methods as methods
    from recon.reports.verb import report as report
    from recon.rig.align.verb import align as align
    from recon.rig.calibration import calibrate as calibrate
    from recon.rig.masks.verb import mask as mask
    from recon.rig.posing import poses as poses
    from recon.sweeps.verb import sweep as sweep
    from recon.training.checkup import check as check
    from recon.training.demonstration import demo as demo
    from recon.training.normal_maps import normals as normals
    from recon.training.run import train as train
    from recon.verbs import export as export
    from recon.verbs import load as load

# Imported on first use: torch and Lightning take seconds.
_HOMES = {
    "align": "rig.align.verb",
    "calibrate": "rig.calibration",
    "check": "training.checkup",
    "convert": "data.convert",
    "demo": "training.demonstration",
    "eval": "evaluate.metrics",
    "export": "verbs",
    "load": "verbs",
    "mask": "rig.masks.verb",
    "methods": "presets",
    "normals": "training.normal_maps",
    "poses": "rig.posing",
    "report": "reports.verb",
    "sweep": "sweeps.verb",
    "train": "training.run",
}
__all__ = ["CheckError", "ReconError", *_HOMES]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'recon' has no attribute '{name}'")
    return getattr(import_module(f"recon.{_HOMES[name]}"), name)
