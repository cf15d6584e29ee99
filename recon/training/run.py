"""The `train` verb: every check first, then the start, the fit and the results."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import torch
import yaml

from recon import checkpoint, kernels, presets
from recon.checkpoint import Checkpoint
from recon.config import Tree, override_layers
from recon.data.refined import write_refined
from recon.errors import ReconError, on_memory_error
from recon.evaluate import metrics
from recon.files import locked, write_bytes
from recon.meshing.formats import write_mesh
from recon.reconstruction import Reconstruction
from recon.training.assembly import assemble, choose_device, start
from recon.training.cost import Cost
from recon.training.fit import check_logger, fit
from recon.training.folder import CONFIG, MESH, METRICS, PICTURES, REFINED, clear, earlier_run
from recon.training.pictures import write_pictures
from recon.training.plan import plan
from recon.training.refinement import refined
from recon.training.resuming import check_unchanged, digests, fingerprint, read_init
from recon.training.scores import score_run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    folder: Path
    mesh: Path
    metrics: dict[str, Any] | None
    """As in metrics.json, if the capture has ground truth or held-out photographs."""
    seconds: dict[str, float]
    """Spent on each stage."""


@on_memory_error("Lower data.views or the size of the field (field.log2_rows), or scale the images down")
def train(
    data: str | PathLike[str],
    out: str | PathLike[str] | None = None,
    *,
    method: str | None = None,
    config: str | PathLike[str] | Sequence[str | PathLike[str]] = (),
    overrides: Sequence[str] | Mapping[str, Any] = (),
    resume: bool = False,
    overwrite: bool = False,
) -> Result:
    """Reconstruct the capture in `data` into the folder `out`, by default `runs/` and the capture's name.

    Args:
        method: A preset. By default, the best one for the capture's cues.
        config: YAML files, laid over the preset in order.
        overrides: `KEY=VALUE` texts or a mapping of dotted keys, laid over those.
        resume: Continue from the checkpoint in `out`, if there is one.
        overwrite: Replace an earlier run in `out`.
    """
    out = Path("runs", Path(data).resolve().name) if out is None else Path(out)
    files = [config] if isinstance(config, str | PathLike) else config
    layers = [presets.read_yaml(Path(file)) for file in files] + override_layers(overrides)
    if Path(data).resolve() == (out / REFINED).resolve():
        raise ReconError(f"a run in {out} would replace the cameras and lights of {data}. Give another --out")
    with locked(out):
        return _train(Path(data), out, method, layers, bool(files), earlier_run(out, resume, overwrite))


def _train(
    data: Path, out: Path, method: str | None, layers: list[Tree], files: bool, stored: Checkpoint | None
) -> Result:
    cost = Cost()
    if stored and not files and method in (None, stored.config["method"]) and not _names_a_class(layers):
        settings, capture = plan(data, None, [stored.config, *layers], trusted=False)
    else:
        settings, capture = plan(data, method, layers)
    device = choose_device(settings)
    check_logger(settings.trainer.logger)
    log.info("Back end: %s on %s", kernels.backend(settings.general.backend, device).name, _describe(device))
    init = read_init(Path(settings.general.init), settings, out) if settings.general.init and not stored else None
    truth = metrics.Truth.read(data, settings.data.format)
    system, hull = assemble(settings, capture, earlier.bounds if (earlier := stored or init) else None, device)
    header = checkpoint.header(settings, hull.bounds, fingerprint(system.pixels), capture.views)
    header["digests"] = digests(system.pixels)
    refusal = metrics.refusal(truth) if truth and "truth" not in settings.general.skip_checks else None
    cost.lap("loading")

    if stored:
        check_unchanged(stored, header, data)
    else:
        start(system, hull, init)
        clear(out)
    write_bytes(out / CONFIG, yaml.safe_dump(settings.to_tree(), sort_keys=False).encode())
    if stored and stored.step >= settings.trainer.max_steps:
        log.info("Training had ended: exporting")
        system.load_state_dict(stored.state)
        if stored.config != settings.to_tree():
            stored.rewrite(header)
    else:
        fit(system, out, lambda: header | {"refined": refined(system, capture, data)}, stored.path if stored else None)
    cost.lap("training")
    write_pictures(system.to(device), out / PICTURES)
    write_refined(out / REFINED, learned := refined(system, capture, data))
    cost.lap("pictures")
    painter = system.shared.get(settings.painter or "")
    mesh = Reconstruction(system.field, settings.mesh, painter, checkpoint.views_in(header)).mesh()
    write_mesh(out / MESH, mesh)
    cost.lap("meshing")
    scores = score_run(system, hull, capture, mesh, refusal or truth, learned)
    if scores:
        write_bytes(out / METRICS, json.dumps(scores, indent=1).encode())
    cost.lap("scoring")
    log.info("Seconds: %s", ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in cost.seconds.items()))
    cost.write(out, data, device, resumed=bool(stored))
    return Result(out, out / MESH, scores, cost.seconds)


def _names_a_class(tree: Any) -> bool:
    values = tree if isinstance(tree, list) else tree.values() if isinstance(tree, dict) else []
    return (isinstance(tree, dict) and "." in str(tree.get("type", ""))) or any(map(_names_a_class, values))


def _describe(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} CPU threads"
