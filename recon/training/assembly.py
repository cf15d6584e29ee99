"""From a config and a capture to a system that is ready to train."""

import torch

from recon.checkpoint import Checkpoint
from recon.checks.inspection import Inspection, enforce
from recon.config import Config
from recon.data.bounds import Bounds
from recon.data.capture import Capture
from recon.data.hull import Hull, visual_hull
from recon.data.pixels import Pixels
from recon.errors import ReconError
from recon.models.start import fit_shape, sphere
from recon.prepare.carving import carve
from recon.prepare.shell import shell
from recon.prepare.survey import surveyed_hull
from recon.system import System
from recon.training.aiming import aimed


def choose_device(settings: Config) -> torch.device:
    wanted = settings.trainer.accelerator
    if wanted == "cpu" or (wanted == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise ReconError(f"trainer.accelerator={wanted}, but torch finds no CUDA device. Set it to auto or cpu")
    return torch.device("cuda", 0)


def assemble(settings: Config, capture: Capture, bounds: Bounds | None, device: torch.device) -> tuple[System, Hull]:
    """An untrained system with its data loaded and checked."""
    inspection = Inspection(capture.views, settings.general.skip_checks)
    enforce(inspection.geometry())
    refines = "poses" in settings.active_components and capture.has_masks
    views = aimed(capture.views, inspection.sights) if refines else capture.views
    cues = {cue for part in settings.active_losses.values() for cue in (*part.cls.cues, *part.cls.optional_cues)}

    def find_hull(bounds: Bounds | None) -> Hull:
        return visual_hull(views, bounds) if capture.has_masks else surveyed_hull(capture, settings.data.bounds, bounds)

    def load(hull: Hull) -> Pixels:
        return Pixels(inspection.views, hull, cues & capture.cues, settings.rays.margin, device, settings.data.gpu_gb)

    one_sided = settings.general.start == "shell"
    pixels = load(hull := find_hull(None if one_sided else bounds))
    enforce(inspection.cues(pixels.cues))
    if one_sided:
        pixels = load(hull := shell(hull, pixels).within(bounds))
    system = System(settings, hull.bounds, pixels, device)
    if refines:
        system.shared["poses"].begin_at([view.camera for view in views])
    return system, hull


def start(system: System, hull: Hull, init: Checkpoint | None) -> None:
    general = system.config.general
    if init:
        init.restore(system.field)
    elif general.start == "sphere":
        fit_shape(system.field, sphere(system.field), general.seed)
    else:
        shape = carve(hull, system.pixels) if general.start == "stereo" else hull.distance
        fit_shape(system.field, shape, general.seed)
