"""Real workers. Each costs an import of torch, so one story covers them."""

import os
import subprocess
import sys

import pytest

import recon
from recon.sweeps.workers import share_machine
from tests.sweeps.cases import QUICK, is_running, rows, wait_until, with_term, write_ball, write_sweep

PLACES = [[], pytest.param(["--slurm"], marks=pytest.mark.slurm)]


@pytest.mark.parametrize("flags", PLACES)
def test_a_killed_sweep_leaves_no_orphan_and_ends_with_the_same_table(capture, tmp_path, capfd, flags):
    write_ball(capture / "mesh_gt.ply")
    write_ball(tmp_path / "theirs/capture.ply", 0.82)
    theirs = {"name": "../../theirs", "meshes": "theirs/{object}.ply"}
    hangs, crashes, slurm = with_term("hangs", "Hang"), with_term("crashes", "Crash"), {"array_parallelism": 1}
    file = write_sweep(tmp_path, methods=[theirs, hangs], slurm=slurm)
    out, pid = tmp_path / "out", tmp_path / "pid"
    command = [sys.executable, "-m", "recon", "sweep", file, "--out", out, *flags]
    with subprocess.Popen(command, env=os.environ | {"HANG": str(pid)}) as first:
        try:
            wait_until(lambda: pid.exists() or first.poll() is not None)
            with pytest.raises(recon.ReconError, match="another run is writing"):
                recon.sweep(file, out)
            assert is_running(pid.read_text())
        finally:
            first.kill()
    wait_until(lambda: not is_running(pid.read_text()), 10)
    finished = next(out.glob("runs/capture/theirs*/mesh/status.json"))
    written = finished.stat().st_mtime_ns

    ballast = b"x" * 900_000_000
    with pytest.raises(recon.ReconError, match="1 of 3 runs failed"):
        recon.sweep(write_sweep(tmp_path, methods=[theirs, crashes, hangs], slurm=slurm), out, slurm=bool(flags))
    assert finished.stat().st_mtime_ns == written and "leaked" not in capfd.readouterr().err
    theirs, crashes, hangs = rows(out / "report/runs.csv")
    assert float(theirs["chamfer"]) == pytest.approx(0.02, rel=0.03) and not theirs["seconds"]
    assert crashes["state"] == "failed" and "memory" in crashes["error"]
    alone = recon.train(capture, tmp_path / "alone", method="mvps", overrides=QUICK)
    assert (out / "runs/capture/hangs/seed0/mesh.ply").read_bytes() == alone.mesh.read_bytes()
    assert float(hangs["chamfer"]) == alone.metrics["chamfer"]
    assert 0.1 < float(hangs["memory_gb"]) < len(ballast) / 1e9 and float(hangs["seconds"]) > 0
    assert {path.name for path in tmp_path.iterdir()} == {"capture", "theirs", "sweep.yaml", "pid", "out", "alone"}


@pytest.mark.slurm
def test_jobs_that_slurm_refuses_or_loses(capture, tmp_path):
    with pytest.raises(recon.ReconError, match=r"(?s)Slurm refused.*partition"):
        recon.sweep(write_sweep(tmp_path, slurm={"partition": "none"}), tmp_path / "out", slurm=True)
    with pytest.raises(recon.ReconError, match="partitoin"):
        recon.sweep(write_sweep(tmp_path, slurm={"partitoin": "test"}), tmp_path / "out", slurm=True)
    with pytest.raises(recon.ReconError, match="1 of 1 runs failed"):
        recon.sweep(write_sweep(tmp_path, slurm={"setup": ["exit 1"]}), tmp_path / "out", slurm=True)
    assert "ended with no result" in rows(tmp_path / "out/report/runs.csv")[0]["error"]


def test_each_worker_gets_one_gpu_or_a_share_of_the_threads(monkeypatch):
    def shares(name, *arguments):
        return [share.get(name) for share in share_machine(*arguments)]

    monkeypatch.setattr(os, "process_cpu_count", lambda: 8)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert shares("NUMBA_NUM_THREADS", None, 8, 0) == ["8"]
    assert shares("OMP_NUM_THREADS", 3, 8, 0) == ["2"] * 3
    assert shares("OMP_NUM_THREADS", 2, 1, 0) == ["1"] * 2
    assert shares("CUDA_VISIBLE_DEVICES", None, 8, 3) == ["0", "1", "2"]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "5,GPU-7f,2")
    assert shares("CUDA_VISIBLE_DEVICES", 2, 8, 3) == ["5", "GPU-7f"]
    for workers in (0, 4):
        with pytest.raises(recon.ReconError, match="from 1 to 3"):
            share_machine(workers, 8, 3)
