"""Accuracy, time and memory of whole `recon train` commands, as a Markdown table."""

import json
from argparse import ArgumentParser
from pathlib import Path

from measure import recon

SCORES = ("scan_error", "chamfer", "normal_error", "mask_hit")

parser = ArgumentParser(description=__doc__)
parser.add_argument("captures", type=Path, nargs="+")
parser.add_argument("--methods", nargs="+", default=["mvps"])
parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
parser.add_argument("--out", type=Path, default=Path("runs/benchmark"))
arguments = parser.parse_args()

# One step fills the kernel cache.
warm_up = arguments.captures[0], "--method", arguments.methods[0], *arguments.set, "trainer.max_steps=1"
recon("train", *warm_up, "mesh.resolution=32", "--out", arguments.out / "warm-up", "--overwrite")
print(f"`recon --help`: {min(recon('--help').seconds for _ in range(3)):.2f} s\n")
print("| Capture | Method |", " | ".join(SCORES), "| s | GB |\n" + "|---" * (len(SCORES) + 4) + "|")
for method in arguments.methods:
    for capture in arguments.captures:
        out = arguments.out / method / capture.name
        cost = recon("train", capture, "--method", method, "--out", out, "--overwrite", *arguments.set)
        scores = json.loads((out / "metrics.json").read_text()) if (out / "metrics.json").exists() else {}
        cells = [f"{scores[name]:.4f}" if name in scores else "" for name in SCORES]
        print(
            "|",
            " | ".join([capture.name, method, *cells, f"{cost.seconds:.1f}", f"{cost.gigabytes:.2f}"]),
            "|",
            flush=True,
        )
