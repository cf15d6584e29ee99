"""Which runs a file stands for, and which of them are done again. Nothing trains here."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

import recon
from recon import presets, records
from recon.cli import main
from recon.config import resolve
from recon.evaluate.protocols import PROTOCOLS
from recon.presets import merge
from recon.sweeps import verb, workers
from recon.sweeps.file import expand_methods, read_sweep
from tests import scenes
from tests.sweeps.cases import QUICK, write_ball, write_sweep


@pytest.fixture
def started(monkeypatch, capture, tmp_path):
    """Sweeps with a stand-in for the workers, and returns the runs that they were given."""
    given = []

    def pretend(runs, out, *_):
        for run in runs:
            given.append(run)
            (run.folder(out) / "mesh.ply").write_text(run.fingerprint)
            run.set_status(out, "done", scores={})
            yield run

    def sweep(**keys):
        given.clear()
        recon.sweep(write_sweep(tmp_path, **keys), tmp_path / "out", report=False)
        return list(given)

    monkeypatch.setattr(verb, "run_locally", pretend)
    return sweep


def test_every_combination_gets_its_config(started, tmp_path):
    variant = {"name": "../a/b", "method": "mvps", "overrides": {"rays.count": 7}}
    methods = [{"method": "mvps", "leave_out": True}, variant]
    runs = started(methods=methods, views=[6, 3], seeds=[4, 5], overrides={"rays.count": 9})
    assert len({run.folder(tmp_path) for run in runs}) == len(runs) == 5 * 2 * 2
    for run in runs:
        folder = run.folder(tmp_path / "out").resolve()
        config = yaml.safe_load((folder / "config.yaml").read_text())
        assert folder.parents[1] == tmp_path / "out/runs/capture"
        assert (config["seed"], config["data"]["views"]) == (run.seed, run.views)
        assert config["rays"]["count"] == (7 if run.method == "../a/b" else 9)
        off = [name for name, term in config["losses"].items() if term is None]
        assert off == run.method.split(" without ")[1:] and run.baseline == ("mvps" if off else None)


def test_only_changed_runs_are_done_again_and_nothing_is_deleted(started, capture, tmp_path, caplog):
    (capture / "loop").symlink_to(capture)
    (first,) = started()
    (capture / "mask/000.png").touch()
    assert [run.seed for run in started(seeds=[0, 1])] == [1]
    assert started(overrides=QUICK | {"optimizer.warm_up": 0.02}) == [], "that is the default"
    assert "1 earlier runs" in caplog.text
    scenes.edit_image(capture / "normal/003.png", lambda image: image ^ 1)
    (second,) = started()
    (third,) = started(overrides=QUICK | {"rays.count": 300})
    kept = [path.read_text() for path in sorted(tmp_path.glob("out/replaced/capture/mvps/seed0/*/mesh.ply"))]
    assert kept == [first.fingerprint, second.fingerprint] and "config or data changed" in caplog.text
    (third.folder(tmp_path / "out") / "mesh.ply").unlink()
    assert started(overrides=QUICK | {"rays.count": 300}) == [third]


def test_another_protocol_scores_the_trained_mesh_again(started, capture, tmp_path):
    write_ball(capture / "mesh_gt.ply")
    (first,) = started()
    (again,) = started(protocol="evalmvx")
    folder = first.folder(out := tmp_path / "out")
    write_ball(folder / "mesh.ply", 0.83)
    records.write(folder / "run.json", cost={})
    (folder / "metrics.json").write_text('{"chamfer": 9.0, "holdout": {"chamfer": 9.0, "psnr": 30.0}}')
    scores = workers._train_and_score(again, out)
    assert scores["chamfer"] == pytest.approx(0.03, rel=0.03) and scores["holdout"] == {"psnr": 30}
    assert scores["protocol"] == "evalmvx" and not (out / "replaced").exists()


@pytest.mark.parametrize("protocol", ["default", "luces-mv"])
def test_a_refused_truth_fails_the_run(started, capture, tmp_path, protocol):
    write_ball(capture / "mesh_gt.ply", 0.08)
    write_ball(tmp_path / "capture.ply")
    keys = {"methods": ["mvps", {"name": "theirs", "meshes": "{object}.ply"}], "protocol": protocol}
    ours, theirs = started(**keys)
    records.write(ours.folder(out := tmp_path / "out") / "run.json", cost={})
    records.write(ours.folder(out) / "metrics.json", unscored="mesh_gt.ply covers only 1%")
    for run in (ours, theirs):
        with pytest.raises(recon.ReconError, match=r"mesh_gt\.ply covers only"):
            workers._train_and_score(run, out)
    if protocol == "default":
        _, theirs = started(**keys, overrides=QUICK | {"skip_checks": ["truth"]})
        assert workers._train_and_score(theirs, out)["chamfer"] == pytest.approx(0.72, abs=0.01)


def test_a_folder_named_like_the_layout_is_not_data(started, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    started(overrides=QUICK | {"data.format": "native"})
    write_ball(tmp_path / "native/other.ply")
    assert not started(overrides=QUICK | {"data.format": "native"})


def test_empty_keys_have_their_defaults(started):
    (run,) = started(overrides=None, views=None, seeds=None, protocol=None)
    assert (run.views, run.seed, run.protocol) == (None, 0, "default")


def test_inputs_outside_the_capture_count_as_data(started, capture, tmp_path):
    shutil.move(capture / "cameras.npz", tmp_path)
    (capture / "capture.yaml").write_text("cameras: ../cameras.npz\ntrue_mesh: ../truth.ply")
    write_ball(tmp_path / "capture.ply")
    write_ball(tmp_path / "truth.ply")
    methods = ["mvps", {"name": "theirs", "meshes": "{object}.ply"}]
    started(methods=methods)
    write_ball(tmp_path / "capture.ply", 0.7)
    assert [run.method for run in started(methods=methods)] == ["theirs"]
    cameras = dict(np.load(tmp_path / "cameras.npz"))
    cameras["world_mat_0"][0, 3] += 0.1
    np.savez(tmp_path / "cameras.npz", **cameras)
    assert len(started(methods=methods)) == 2
    write_ball(tmp_path / "truth.ply", 0.79)
    assert len(started(methods=methods)) == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"seed": [1]}, "Did you mean seeds?"),
        ({"seeds": [1, 1]}, "appears twice"),
        ({"seeds": list(range(101)), "views": list(range(2, 102)), "overrides": {}}, "limit is 10,000"),
        ({"methods": "mvps"}, "methods must be a list"),
        ({"methods": ["mvps", "nope"]}, "unknown method 'nope'"),
        ({"methods": ["mvps", "near-field"]}, "capture, near-field: losses.near_field needs the 'olat' cue"),
        ({"methods": ["mvps", {"name": "MVPS", "method": "mvps"}]}, "appears twice"),
        ({"methods": [{"name": "a\nb", "method": "mvps"}]}, "unprintable"),
        ({"methods": [{"method": "mvps", "leave_out": ["eikonl"]}]}, "eikonal?"),
        ({"methods": [{"method": "mvps", "baseline": "other"}]}, "baseline of 'mvps'"),
        ({"methods": [{"name": "x", "meshes": "none/{object}.ply"}]}, "no mesh exists"),
        ({"views": [6, 40], "overrides": {}}, "40 views were asked for"),
        ({"views": [6]}, "would be lost"),
        ({"overrides": {"rays.cont": 1}}, "rays.count?"),
        ({"overrides": {"init": "no/run"}}, "no/run does not exist"),
        ({"objects": ["capture", "gone"]}, "no folder fits"),
        ({"seeds": 3}, "seeds must be a list"),
        ({"data": "~no-such-user/x"}, "no folder fits"),
        ({"objects": [24]}, "in quotes"),
        ({"data": None}, "--data"),
        ({"protocol": "mine"}, "protocol must be one of"),
        ({"protocol": "luces-mv"}, "needs a true mesh"),
    ],
)
def test_a_fault_anywhere_stops_the_sweep_before_any_run(capture, tmp_path, capsys, keys, message):
    (capture / "normal_gt").symlink_to("normal")
    assert main(["sweep", str(write_sweep(tmp_path, **keys)), "--out", str(tmp_path / "out")]) == 2
    assert message in (error := capsys.readouterr().err) and "sweep.yaml" in error
    assert not (tmp_path / "out").exists()


def test_what_suits_only_some_objects_names_the_way_out(started, tmp_path):
    scenes.write(tmp_path / "few", scenes.ball, count=3, side=16)
    with pytest.raises(recon.ReconError, match=r"(?s)these:\n  few, mvps: data.holdout.*--object"):
        started(objects=["capture", "few"], overrides={"data.holdout": 5})


def test_objects_may_not_share_a_mesh_or_mix_units_in_a_mean(started, capture, tmp_path):
    write_ball(capture / "mesh_gt.ply")
    other = shutil.copytree(capture, tmp_path / "other")
    keys = {"objects": ["capture", "other"], "methods": [{"name": "x", "meshes": "{capture}/mesh_gt.ply"}]}
    with pytest.raises(recon.ReconError, match="same mesh"):
        started(**keys | {"methods": [{"name": "x", "meshes": "capture/mesh_gt.ply"}]})
    (other / "capture.yaml").write_text("cameras: {unit: m}")
    with pytest.raises(recon.ReconError, match="capture and other have different units"):
        started(**keys)
    assert len(started(**keys, protocol="evalmvx")) == 2


def test_a_forgotten_dash_drops_no_method(tmp_path):
    (tmp_path / "a.yaml").write_text("methods:\n  - method: mvps\n    method: supernormal\n")
    with pytest.raises(recon.ReconError, match="line 3: method appears twice"):
        recon.sweep(tmp_path / "a.yaml", tmp_path / "out")


def test_a_folder_with_other_results_is_refused(started, tmp_path):
    (tmp_path / "out/runs").mkdir(parents=True)
    with pytest.raises(recon.ReconError, match="not a sweep's folder"):
        started()


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[2].glob("experiments/*.yaml")), ids=lambda path: path.stem
)
def test_the_experiments_are_valid(path):
    sweep = read_sweep(presets.read_yaml(path))
    assert sweep.protocol in PROTOCOLS and sweep.data is None
    for column in expand_methods(sweep, ()):
        tree = presets.preset(column.preset)
        for layer in column.layers:
            tree = merge(tree, layer)
        assert resolve(tree).active_losses
