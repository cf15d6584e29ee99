"""Fields, samplers, terms and published settings, in mixes that no preset has."""

import shutil

import numpy as np
import pytest
import torch
import trimesh

import recon
from recon import presets
from recon.config import override_layers, resolve
from recon.training.assembly import assemble
from recon.training.plan import plan
from tests import room, scenes

OURS = {name for name, summary in recon.methods().items() if summary.startswith("Our ")}


@pytest.mark.parametrize(
    ("method", "overrides"),
    [
        ("pet-neus", "losses.azimuth.weigh=false losses.rgb=null losses.eikonal=null losses.mask=null"),
        ("supernormal", "field.type=mlp unsigned=true"),
        ("neuralangelo", "field.type=triplane sampler.type=whole_ray"),
        ("near-field", "field.type=mlp"),
        ("mvsfp", "unsigned=true"),
        ("neus+paper", ""),
    ],
)
def test_a_step_moves_every_parameter_of_the_field(lit, method, overrides):
    layers = override_layers(["rays.count=16", *overrides.split()])
    system = assemble(*plan(lit, method, layers), None, torch.device("cpu"))[0]
    before = [each.detach().clone() for each in system.field.parameters()]
    system.configure_optimizers()
    for step in range(2):
        system.prepare_step(step)
        assert system.optimise().isfinite().all()
    for old, new in zip(before, system.field.parameters(), strict=True):
        assert new.isfinite().all() and not torch.equal(old, new)


@pytest.mark.parametrize(
    ("method", "override", "message"),
    [
        ("nero", "losses.stokes.weight=1", r"losses\.stokes needs 'polarized'.*split_sum"),
        ("neus", "losses.occlusion.weight=1", r"losses\.occlusion needs 'occlusion'.*radiance_network"),
        ("neus", "losses.mine.type=tests.training.outside.Featured", r"losses\.mine needs 'features'.*mlp"),
        ("mvs+paper", "seed=0", "no published settings"),
    ],
)
def test_what_cannot_work_is_refused(lit, method, override, message):
    with pytest.raises(recon.ReconError, match=message):
        plan(lit, method, override_layers([override]))


@pytest.mark.parametrize("method", [name for name in recon.methods() if name not in OURS])
def test_published_settings_keep_the_terms_and_train_for_longer(method):
    fast, published = (resolve(presets.preset(name)) for name in (method, method + presets.PAPER))
    assert published.active_losses.keys() == fast.active_losses.keys()
    assert published.trainer.max_steps > 2 * fast.trainer.max_steps


def test_neudf_gives_a_sheet_one_layer(tmp_path):
    def upright(points):
        return scenes.cap(points[..., ::-1])

    rig = {"count": 20, "side": 64}
    capture = room.write(scenes.write(tmp_path / "sheet", upright, **rig), upright, **rig)
    shutil.rmtree(capture / "polar")
    run = recon.train(capture, tmp_path / "run", method="neudf", overrides=scenes.quick(200))
    mesh = trimesh.load_mesh(run.mesh)
    assert mesh.area == pytest.approx(scenes.CAP_AREA, rel=0.1)
    assert np.abs(upright(mesh.vertices)).mean() < 0.036
    assert recon.export(run.folder, tmp_path / "again.ply").read_bytes() == run.mesh.read_bytes()
    assert recon.load(run.folder).distance(np.random.default_rng(0).normal(0, 0.4, (5000, 3))).min() >= 0
