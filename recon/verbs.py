"""The verbs that need no training."""

from os import PathLike
from pathlib import Path

import torch

from recon import checkpoint, kernels
from recon.config import Mesh, section
from recon.meshing.formats import check_suffix, write_mesh
from recon.reconstruction import Reconstruction


def load(run: str | PathLike[str], device: str | torch.device | None = None) -> Reconstruction:
    """The field of a checkpoint, or of a folder that holds `last.ckpt`. By default it goes on the GPU, if any."""
    stored = checkpoint.read(Path(run))
    use_gpu = torch.cuda.is_available() and stored.config["trainer"]["accelerator"] != "cpu"
    field = stored.field().to(device or ("cuda" if use_gpu else "cpu"))
    # As trained, if that runs anywhere: back ends round differently, and export should repeat the run's mesh.
    backend: kernels.BackendName = "pytorch" if stored.config["backend"] == "pytorch" else "auto"
    field.backend = kernels.backend(backend, next(field.parameters()).device)
    return Reconstruction(field, section(Mesh, stored.config, "mesh"), stored.painter())


def export(run: str | PathLike[str], out: str | PathLike[str], resolution: int | None = None) -> Path:
    """Write a run's mesh as PLY, OBJ, STL or GLB. `resolution` is in cells along the longest side."""
    out = Path(out)
    check_suffix(out)
    section(Mesh, {"mesh": {"resolution": resolution}}, "mesh")
    write_mesh(out, load(run).mesh(resolution))
    return out
