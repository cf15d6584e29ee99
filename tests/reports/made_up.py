"""Sweep folders with chosen results."""

from dataclasses import asdict

from recon import records
from recon.records import Run

HOSTILE = [
    "<script>alert(1)</script>",
    "=1+1",
    "a|b",
    "50%_&",
    "Würfel 猫",
    "../../up",
    r"[x](y) *z* \input{a}",
    "Mean",
]


def write(out, scores, baselines=None, **fields):
    """`scores` maps (object, method) to each seed's Chamfer distance, scores, "failed" or "pending"."""
    runs = []
    for (name, method), seeds in scores.items():
        for seed, value in enumerate(seeds):
            runs.append(run := Run(name, method, None, seed, (baselines or {}).get(method), **fields))
            if value == "failed":
                run.set_status(out, "failed", error="<b>out of memory</b>")
            elif value != "pending":
                run.set_status(out, "done", scores=value if isinstance(value, dict) else {"chamfer": value})
    records.write(out / "sweep.json", title="made up", runs=[asdict(run) for run in runs])
    return runs


def add_files(run, out, mesh, seconds=30.0):
    (run.folder(out) / "mesh.ply").symlink_to(mesh)
    records.write(run.folder(out) / "run.json", cost={"seconds": seconds, "memory_gb": 1 + seconds / 100})
    (logs := run.folder(out) / "logs/version_0").mkdir(parents=True)
    lines = (f"{3 / step},{2 / step},{1 / step},{step}\n" for step in range(25, 1101, 25))
    (logs / "metrics.csv").write_text("loss,mask/weighted,normal/weighted,step\n" + "".join(lines))
