"""Time the verbs and our presets on a capture that has a true mesh. Run it on an idle machine.

Each row is a fresh process. `command` is its whole life, and `function` is the part that a Python program would spend
in `recon.VERB`, once that is imported.
"""

import json
from argparse import ArgumentParser
from pathlib import Path

from measure import python

CHILD = """
import sys, time, recon, recon.cli
getattr(recon, sys.argv[1])
started = time.perf_counter()
status = recon.cli.main(sys.argv[1:])
print("", time.perf_counter() - started)
sys.exit(status)
"""
VERBS = ("check", "convert", "normals", "mask", "export", "eval", "report", "align")


def measure(label: str, *arguments: str | Path) -> None:
    cost = python("-c", CHILD, *arguments)
    (out / f"{label}.log").write_text(cost.log)
    scores = out / label / "metrics.json"
    errors = json.loads(scores.read_text()) if scores.exists() else {}
    error = "".join(f"  {name} {errors[name]:.4f}" for name in ("chamfer", "scan_error") if name in errors)
    times = f"command {cost.seconds:6.1f} s  function {float(cost.log.split()[-1]):6.1f} s"
    print(f"{label:<12} {times}  {cost.gigabytes:.2f} GB{error}", flush=True)


parser = ArgumentParser(description=__doc__)
parser.add_argument("capture", type=Path)
parser.add_argument("out", type=Path, help="runs that are finished there are kept")
parser.add_argument("--methods", nargs="+", default=["near-field", "mvps", "mvx", "mvsfp", "mvs"])
parser.add_argument("--verbs", nargs="*", choices=VERBS, default=VERBS, help="they use the first method's run")
parser.add_argument("--set", nargs="*", default=[], metavar="KEY=VALUE", help="for training")
given = parser.parse_args()
data, out, run = given.capture, given.out, given.out / given.methods[0]
out.mkdir(parents=True, exist_ok=True)

for method in given.methods:
    if not (out / method / "mesh.ply").exists():
        measure(method, "train", data, "--method", method, "--out", out / method, *given.set)
special = {
    "export": [run, "--out", out / "export.ply"],
    "eval": [run / "mesh.ply", data],
    "report": [run],
    "align": [data / "mesh_gt.ply", data, "--out", out / "align.ply"],
}
for verb in given.verbs:
    measure(verb, verb, *special.get(verb, [data, "--out", out / verb]))
