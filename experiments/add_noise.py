"""A copy of a native capture's photographs, with more sensor noise in its four-angle polarization images."""

import shutil
from argparse import ArgumentParser
from pathlib import Path

import numpy as np

from recon.data.images import read_image, to_float, write_image

parser = ArgumentParser(description=__doc__)
parser.add_argument("capture", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--black", type=float, default=0.004, help="the added noise's deviation at black")
parser.add_argument("--white", type=float, default=0.024, help="its part that grows with the root of brightness")
arguments = parser.parse_args()

shutil.copytree(arguments.capture, arguments.out, ignore=shutil.ignore_patterns("olat", "normal", "albedo"))
random = np.random.default_rng(0)
for path in sorted(arguments.out.glob("polar/*/*.png")):
    image = to_float(read_image(path))
    noisy = random.normal(image, np.sqrt(arguments.black**2 + arguments.white**2 * image))
    write_image(path, np.round(noisy.clip(0, 1) * 65535).astype(np.uint16))
