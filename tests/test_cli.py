import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import trimesh

from recon.cli import main

ROOT = Path(__file__).parents[1]


def test_help_imports_nothing_heavy():
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "recon", "--help"], capture_output=True, text=True)
    assert "train" in done.stdout
    assert "torch" not in done.stderr and "numpy" not in done.stderr


@pytest.mark.parametrize("arguments", [["methods"], ["eval", "none.ply", "nowhere"]])
def test_a_process_ends_with_the_status_and_output_of_main_and_no_more(arguments, capsys):
    done = subprocess.run([sys.executable, "-m", "recon", *arguments], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (main(arguments), *capsys.readouterr())


def test_methods_lists_a_preset_a_line(capsys):
    assert main(["methods"]) == 0
    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert sorted(names) == sorted(path.stem for path in (ROOT / "recon/configs").glob("*.yaml"))


def test_train_export_and_eval(capture, tmp_path, capsys):
    shutil.copytree(capture / "normal", capture / "normal_gt")
    (tmp_path / "mine.yaml").write_bytes(b"\xef\xbb\xbfrays:\r\n  count: 256\r\n")
    run, mesh = str(tmp_path / "run"), str(tmp_path / "mesh.glb")
    assert (
        main(
            ["train", str(capture), "seed=2", "--out", run, "trainer.max_steps=20", "--config", f"{tmp_path}/mine.yaml"]
        )
        == 0
    )
    assert "Method: mvps" in capsys.readouterr().err
    assert all(line in Path(run, "config.yaml").read_text() for line in ("seed: 2", "max_steps: 20", "count: 256"))
    assert main(["export", run, "--out", mesh]) == 0
    assert main(["eval", mesh, str(capture), "--json"]) == 0
    recorded = json.loads(Path(run, "metrics.json").read_text())
    assert json.loads(capsys.readouterr().out)["normal_error"] == pytest.approx(recorded["normal_error"], rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nowhere", "nowhere is not a folder"),
        ("train capture --method other", "unknown method 'other'"),
        ("train capture --config none.yaml", "none.yaml"),
        ("train capture", "005.png is missing"),
        ("export nowhere --out mesh.ply", "nowhere does not exist"),
        ("export nowhere --out mesh.txt", ".ply"),
        ("eval mesh.ply capture --protocol other", "unknown protocol"),
    ],
)
def test_bad_input_is_status_two_with_one_message(capture, monkeypatch, capsys, arguments, message):
    monkeypatch.chdir(capture.parent)
    (capture / "normal/005.png").unlink()
    assert main(arguments.split()) == 2
    assert message in capsys.readouterr().err.splitlines()[-1]


def test_a_wheel_built_from_git_runs_the_demo_elsewhere(tmp_path):
    def run(*command, **options):
        subprocess.run(command, check=True, **({"cwd": tmp_path} | options))

    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(ROOT / "recon", source / "recon", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    for step in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm test"):
        run("git", *step.split(), cwd=source)
    pip, offline = (sys.executable, "-m", "pip", "-q"), ("--no-deps", "--no-index")
    run(*pip, "wheel", *offline, "--no-build-isolation", f"git+{source.as_uri()}")
    run(*pip, "install", *offline, "--target", site, *tmp_path.glob("*.whl"))
    run(site / "bin/recon", "demo", "--out", "out", "trainer.max_steps=150", env=os.environ | {"PYTHONPATH": str(site)})
    assert list(site.glob("recon/training/__pycache__/run.*")), "the installed copy was not the one that ran"
    assert trimesh.load_mesh(tmp_path / "out/mesh.ply").is_watertight
    scores = json.loads((tmp_path / "out/metrics.json").read_text())
    assert scores["mask_hit"] > 0.99 and scores["chamfer"] < 0.2
