"""Camera files, one module a format."""

from pathlib import Path

from recon.data.calibrations import colmap, idr, matlab, meshroom, metashape, single, transforms
from recon.data.calibrations.shot import Calibration
from recon.data.text import read_json
from recon.errors import ReconError


def read_calibration(path: Path) -> Calibration:
    """Of any format. A COLMAP model is named by its folder, or by its cameras file."""
    suffix = path.suffix.lower()
    if path.is_dir() or path.name.lower() in ("cameras.txt", "cameras.bin"):
        return colmap.read(path if path.is_dir() else path.parent)
    if suffix in (".json", ".sfm"):
        tree = read_json(path)
        return (meshroom if isinstance(tree, dict) and "views" in tree else transforms).read(path, tree)
    formats = {".npz": idr, ".xml": metashape, ".mat": matlab, ".txt": single}
    if suffix not in formats:
        raise ReconError(f"{path} is no camera file. Give a COLMAP folder, or .json, .sfm, {', '.join(formats)}")
    return formats[suffix].read(path)
