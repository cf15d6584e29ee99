"""A run's folder: what it holds, and when that may be resumed or replaced."""

import shutil
from pathlib import Path

from recon import checkpoint, presets
from recon.checkpoint import Checkpoint
from recon.config import is_resolved
from recon.data.refined import FILES
from recon.errors import ReconError
from recon.records import CONFIG, COST, MESH, METRICS

PICTURES, REFINED = "pictures", "refined"
RESULTS = (checkpoint.NAME, MESH, METRICS, CONFIG, PICTURES, REFINED, "logs", "tensorboard")


def earlier_run(out: Path, resume: bool, overwrite: bool) -> Checkpoint | None:
    """The checkpoint to resume from, if any. Raises if `out` holds results that the user did not offer up."""
    if resume and overwrite:
        raise ReconError("--resume and --overwrite exclude each other. Give one")
    if resume and (out / checkpoint.NAME).exists():
        return checkpoint.read(out)
    # A run that was killed before its first checkpoint has left nothing of value.
    ours = resume and (out / CONFIG).is_file() and is_resolved(presets.read_yaml(out / CONFIG))
    found = [name for name in ((MESH, METRICS) if ours else RESULTS) if (out / name).exists()]
    if found and not overwrite:
        fix = "It has no checkpoint to resume" if resume else "Continue it with --resume"
        raise ReconError(f"{out} already holds {found[0]}. {fix}; replace it with --overwrite, or change --out")
    return None


def clear(out: Path) -> None:
    """Remove an earlier run's results, and nothing else."""
    # The checkpoint goes after what was made from it, so a kill leaves a folder that can be resumed.
    for name in (COST, MESH, METRICS, *(f"{REFINED}/{name}" for name in FILES), checkpoint.NAME):
        (out / name).unlink(missing_ok=True)
    for folder in (*out.glob("logs/version_*"), *out.glob("tensorboard/version_*")):
        shutil.rmtree(folder)
    for picture in out.glob(f"{PICTURES}/*.term.png"):
        picture.unlink()
