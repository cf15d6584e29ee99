"""What each part of `near-field` contributes, and how it bears miscalibrated lights: Chamfer distances as a table."""

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from measure import recon

VARIANTS = {
    "whole": [],
    "no shadows": ["losses.near_field.shadows=0"],
    "no interreflection": ["losses.near_field.bounces=0"],
    "Lambertian": ["losses.near_field.specular=false"],
    "miscalibrated": [],
}
INTENSITY_ERROR, POSITION_ERROR_MM = 0.05, 2.0


def miscalibrate(capture: Path, folder: Path) -> Path:
    """Each light's intensity and position are off by the stated error, with a random sign and direction."""
    folder.mkdir(parents=True, exist_ok=True)
    for path in capture.iterdir():
        if path.name != "lights.json":
            (folder / path.name).unlink(missing_ok=True)
            (folder / path.name).symlink_to(path.resolve())
    tree, random = json.loads((capture / "lights.json").read_text()), np.random.default_rng(0)
    for light in tree["lights"]:
        way = random.normal(size=3)
        light["position"] = (light["position"] + POSITION_ERROR_MM * way / np.linalg.norm(way)).tolist()
        light["intensity"] = (np.array(light["intensity"]) * (1 + random.choice([-1, 1]) * INTENSITY_ERROR)).tolist()
    (folder / "lights.json").write_text(json.dumps(tree))
    return folder


parser = ArgumentParser(description=__doc__)
parser.add_argument("captures", type=Path, nargs="+")
parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
parser.add_argument("--out", type=Path, default=Path("runs/near-field"))
arguments = parser.parse_args()

print("| Capture |", " | ".join(VARIANTS), "|\n" + "|---" * (len(VARIANTS) + 1) + "|")
for capture in arguments.captures:
    cells = [capture.name]
    for name, overrides in VARIANTS.items():
        out = arguments.out / capture.name / name
        data = miscalibrate(capture, out / "capture") if name == "miscalibrated" else capture
        recon("train", data, "--method", "near-field", "--out", out, "--overwrite", *arguments.set, *overrides)
        cells.append(f"{json.loads((out / 'metrics.json').read_text())['chamfer']:.3f}")
    print("|", " | ".join(cells), "|", flush=True)
