"""Kills between writes, second writers, and too little disk, permission or memory."""

import errno
import os
import re
import resource
import runpy
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager, nullcontext
from pathlib import Path

import cv2
import numba
import numpy as np
import pytest
import torch

import recon
from recon import ReconError, checkpoint
from recon.cli import main
from recon.data.readers import read_capture
from recon.files import atomic, atomic_folder, write_bytes
from recon.kernels.compiling import cached_jit
from tests.scenes import quick

SHORT = quick(4, "trainer.checkpoint_every=2", "mesh.resolution=24")
WRITER = """
import sys
from pathlib import Path
from recon.data.readers import read_capture
from recon.files import atomic, atomic_folder, locked
with locked(Path("run")), atomic_folder(Path("maps")) as folder, atomic(Path("mesh [1].ply")) as file:
    (folder / "half").touch()
    print(flush=True)
    sys.stdin.read()
"""


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.fixture(scope="module")
def stopped(dented, tmp_path_factory):
    """A whole run, and its folder as a kill would leave it halfway through each file."""
    root, sync, moments = tmp_path_factory.mktemp("stopped"), os.fsync, []

    def snapshot(descriptor):
        sync(descriptor)
        moments.append(shutil.copytree(root / "whole", root / str(len(moments))))
        (partial,) = moments[-1].rglob(".*.partial")
        os.truncate(partial, partial.stat().st_size // 2)
        partial.rename(partial.with_name(partial.name.replace(str(os.getpid()), "1")))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", snapshot)
        recon.train(dented, root / "whole", overrides=SHORT)
    return root / "whole", moments


@pytest.fixture
def halfway(stopped, tmp_path):
    """Only the checkpoint of step 2."""
    (tmp_path / "run").mkdir()
    shutil.copy(stopped[1][2] / "last.ckpt", tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.parametrize(("moment", "file", "step"), [(1, "last.ckpt", 0), (2, "last.ckpt", 2), (-2, "mesh.ply", 4)])
def test_a_kill_inside_a_write_loses_nothing_and_leaves_nothing(stopped, dented, tmp_path, moment, file, step):
    whole, out = stopped[0], shutil.copytree(stopped[1][moment], tmp_path / "run")
    assert {f".{file}.1.partial", ".lock"} <= set(names(out))
    assert step == (checkpoint.read(out).step if (out / "last.ckpt").exists() else 0)
    assert recon.train(dented, out, overrides=SHORT, resume=True).mesh.read_bytes() == (whole / "mesh.ply").read_bytes()
    assert names(out) == names(whole) and not list(out.rglob(".*"))


def test_a_second_writer_is_refused_until_the_first_is_killed(halfway, dented, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(recon.__file__).parents[1])}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", WRITER], cwd=tmp_path, env=environment, **pipes) as first:
        assert first.stdout.readline()
        before = contents(tmp_path)
        for second in (
            lambda: recon.train(dented, halfway, overwrite=True),
            lambda: recon.demo(halfway, resume=True),
            lambda: recon.convert(dented, tmp_path / "maps"),
        ):
            with pytest.raises(ReconError, match="another run is writing"):
                second()
        assert contents(tmp_path) == before
        first.kill()
    with pytest.raises(ReconError, match="already holds"):
        recon.train(dented, halfway)
    with atomic_folder(tmp_path / "maps") as folder:
        (folder / "whole").touch()
    write_bytes(tmp_path / "mesh [1].ply", b"")
    assert set(contents(tmp_path)) == {"run/last.ckpt", "maps/whole", "mesh [1].ply"} and len(names(tmp_path)) == 3


def test_of_two_writers_of_a_file_the_later_wins(tmp_path, monkeypatch):
    with pytest.raises(ReconError, match="another process"), atomic(tmp_path / "mesh.ply") as file:
        monkeypatch.setattr(os, "getpid", lambda: 1)
        write_bytes(tmp_path / "mesh.ply", b"later")
        file.write(b"earlier")
    assert contents(tmp_path) == {"mesh.ply": b"later"}


@contextmanager
def files_up_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_keeps_the_last_checkpoint_and_mesh(halfway, dented):
    (halfway / "mesh.ply").write_text("earlier")
    before = contents(halfway)
    with files_up_to(50_000):
        with pytest.raises(ReconError, match=r"cannot write .*last\.ckpt: File too large"):
            recon.train(dented, halfway, resume=True)
        with pytest.raises(ReconError, match=r"cannot write .*mesh\.ply: File too large"):
            recon.export(halfway, halfway / "mesh.ply", 64)
    assert before.items() <= contents(halfway).items() and not list(halfway.rglob(".*"))


def no_space(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk_under_the_log_names_the_folder(halfway, dented, monkeypatch):
    monkeypatch.setattr("lightning.fabric.loggers.csv_logs._ExperimentWriter.save", no_space)
    with pytest.raises(ReconError, match=r"cannot write .*run: No space"):
        recon.train(dented, halfway, resume=True)


@pytest.fixture
def shelf():
    """Unlike `tmp_path`, every user can enter it."""
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder)


@contextmanager
def read_only(folder, mode=0o555):
    """Root ignores permissions, so it acts as nobody."""
    folder.chmod(mode)
    user = os.geteuid()
    os.seteuid(user or 65534)
    try:
        yield
    finally:
        os.seteuid(user)
        folder.chmod(0o755)


def test_a_read_only_folder_is_refused_before_any_work_but_can_be_exported(stopped, shelf, tmp_path):
    shutil.copy(stopped[0] / "last.ckpt", shelf)
    # Everything is imported first, since the install may be root's alone.
    recon.export(shelf, tmp_path / "mesh.ply")
    with read_only(shelf):
        for out in (shelf, shelf / "new"):
            with pytest.raises(ReconError, match=r"cannot write .*: Permission denied"):
                recon.train("no capture is read", out, overwrite=True)
        with pytest.raises(ReconError, match=r"cannot write .*mesh\.ply: Permission denied"):
            recon.export(shelf, shelf / "mesh.ply")
        assert len(recon.load(shelf).mesh().faces)
    assert names(shelf) == ["last.ckpt"]


def test_a_folder_that_cannot_be_entered_is_not_taken_for_empty(stopped, dented, shelf):
    shutil.copytree(dented, shelf, dirs_exist_ok=True)
    shutil.copy(stopped[0] / "last.ckpt", shelf / "mask")
    shelf.chmod(0o755)
    load = recon.load
    assert read_capture(shelf).has_masks
    with read_only(shelf / "mask", 0o444):
        for read, path in ((read_capture, shelf), (load, shelf / "mask")):
            with pytest.raises((ReconError, PermissionError), match="Permission denied"):
                read(path)


@pytest.mark.parametrize("fault", [None, "read-only", "full"])
def test_kernels_run_whether_or_not_they_can_be_cached(shelf, monkeypatch, fault):
    source = shelf / "install.py"
    source.write_text("def twice(x): return 2 * x")
    twice = runpy.run_path(source, run_name=__name__)["twice"]
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(shelf))
    if fault == "full":
        monkeypatch.setattr(os, "replace", no_space)
    with read_only(shelf) if fault == "read-only" else nullcontext():
        kernel = cached_jit()(twice)
    assert kernel(21) == 42
    assert bool(list(shelf.rglob("*.nbc"))) == (fault is None)


def test_every_cached_kernel_is_made_that_way():
    sources = Path(recon.__file__).parent.rglob("*.py")
    assert not [path for path in sources if re.search(r"jit\(.*cache=True", path.read_text())]


def on_a_gpu(*_):
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


# Requests that no machine can meet, so they take nothing.
@pytest.mark.parametrize(
    ("place", "fail", "message"),
    [
        ("cv2.imdecode", lambda *_: cv2.resize(np.ones((2, 2)), (1 << 28, 1 << 28)), r"memory\. Lower data\.views"),
        ("torch.load", lambda *_, **__: torch.empty(1 << 58), r"memory\. Lower data\.views"),
        ("recon.data.pixels.Pixels.draw", lambda *_: torch.empty(1 << 58), r"of memory\. Lower rays\.count"),
        ("recon.data.pixels.Pixels.draw", on_a_gpu, r"of GPU memory\. Lower rays\.count"),
    ],
)
def test_training_out_of_memory_names_the_setting(halfway, dented, monkeypatch, place, fail, message):
    before = contents(halfway)
    monkeypatch.setattr(place, fail)
    with pytest.raises(ReconError, match=message):
        recon.train(dented, halfway, resume=True)
    assert before.items() <= contents(halfway).items()


def test_export_out_of_memory_names_the_setting(halfway, monkeypatch, capsys):
    monkeypatch.setattr("mcubes.marching_cubes", lambda *_: np.empty(1 << 58))
    assert main(["export", str(halfway), "--out", str(halfway / "mesh.ply")]) == 2
    assert "out of memory. Lower mesh.resolution, or export with a lower --resolution" in capsys.readouterr().err
