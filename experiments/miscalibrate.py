"""A capture of links to another's files, with each light's intensity and position off in a random direction."""

import json
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from recon.files import atomic_folder

INTENSITY_ERROR, POSITION_ERROR_MM = 0.05, 2.0

parser = ArgumentParser(description=__doc__)
parser.add_argument("capture", type=Path)
parser.add_argument("out", type=Path)
arguments = parser.parse_args()

tree, random = json.loads((arguments.capture / "lights.json").read_text()), np.random.default_rng(0)
for light in tree["lights"]:
    way = random.normal(size=3)
    light["position"] = (light["position"] + POSITION_ERROR_MM * way / np.linalg.norm(way)).tolist()
    light["intensity"] = (np.array(light["intensity"]) * (1 + random.choice([-1, 1]) * INTENSITY_ERROR)).tolist()
with atomic_folder(arguments.out) as folder:
    for path in arguments.capture.iterdir():
        if path.name != "lights.json":
            (folder / path.name).symlink_to(path.resolve())
    (folder / "lights.json").write_text(json.dumps(tree))
