"""Depth error and time of normal integration, on maps with a true depth."""

import time
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from recon.data.images import bright, decode_normals, read_image, under
from recon.prepare.integration import integrate


def measure(folder: Path) -> tuple[float, float]:
    """The mean absolute error after scaling by the median ratio, in the truth's unit, and seconds of CPU."""
    mask_path, normal_path = folder / "mask.png", folder / "normal_map.png"
    mask = bright(read_image(mask_path))
    normals = decode_normals(under(mask, read_image(normal_path)), normal_path)
    intrinsics = np.loadtxt(folder / "K.txt")
    with np.load(folder / "depth_gt.npz") as archive:
        truth = archive[archive.files[0]][mask]
    started = time.process_time()
    depth = integrate(normals, mask, intrinsics).depth
    seconds = time.process_time() - started
    return float(np.nanmean(np.abs(depth * np.nanmedian(truth / depth) - truth))), seconds


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("maps", type=Path, help="a folder of folders: normal_map.png, mask.png, K.txt, depth_gt.npz")
    folders = sorted(path.parent for path in parser.parse_args().maps.glob("*/normal_map.png"))
    if not folders:
        parser.error("no folder in there has a normal_map.png")
    measure(folders[0])  # compiles the kernels
    results = {folder.name: measure(folder) for folder in folders}
    for name, (error, seconds) in [*results.items(), ("mean", np.mean(list(results.values()), axis=0))]:
        print(f"{name:10} {error:6.3f} mm {seconds:6.2f} s")


if __name__ == "__main__":
    main()
