"""The CUDA-graph step. A graph replays recorded operations on fixed addresses, and a CPU can imitate that."""

import numpy as np
import pytest
import torch
import trimesh
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import recon
from recon.config import override_layers
from recon.presets import preset
from recon.training.assembly import assemble
from recon.training.plan import plan
from tests import scenes

CASES = [(method, []) for method in recon.methods()]
CASES += [("mvps", ["sampler.type=whole_ray", "losses.curvature.weight=0.1"])]
CASES += [("mvx", ["components.poses.learn=true", "components.lights.learn_direction=true"])]
READ_BACKS = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "equal", "lift_fresh", "cumprod"}


class Recording(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        name = operation.overloadpacket.__name__
        assert name not in READ_BACKS, f"{name} cannot be captured"
        if name.startswith("index"):
            assert not any(getattr(each, "dtype", None) == torch.bool for each in tree_leaves(args[1]))
        result = operation(*args, **(kwargs or {}))
        self.calls.append((operation, args, kwargs or {}, result))
        return result

    @torch.no_grad()
    def replay(self):
        for operation, args, kwargs, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
                if isinstance(old, torch.Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new.reshape(old.shape))  # A later step may have squeezed it in place.


@pytest.mark.parametrize(("method", "overrides"), CASES)
def test_replaying_a_recorded_step_equals_running_it(lit, method, overrides):
    settings = ["backend=pytorch", "rays.count=32", "trainer.max_steps=8", *overrides]
    settings += ["field.levels=2"] * ("type" not in preset(method).get("field", {}))
    results = []
    for replayed in (False, True):
        system, _ = assemble(*plan(lit, method, override_layers(settings)), None, torch.device("cpu"))
        system.configure_optimizers()
        recording = Recording()
        for step in range(5):
            system.prepare_step(step)
            if not replayed or step < 2:
                system.optimise()
            elif step == 2:
                with recording:
                    system.optimise()
            else:
                recording.replay()
        results.append(torch.cat([each.detach().flatten() for each in system.parameters()]))
    torch.testing.assert_close(*results, atol=1e-6, rtol=0)


@pytest.mark.gpu
@pytest.mark.parametrize(("method", "overrides"), [*CASES, ("near-field", ["data.gpu_gb=0"])])
def test_training_on_a_gpu_is_as_good_as_on_a_cpu(lit, tmp_path, method, overrides):
    def error(name, *more):
        run = recon.train(lit, tmp_path / name, method=method, overrides=scenes.quick(250, *overrides, *more))
        assert recon.export(run.folder, tmp_path / f"{name}.ply").read_bytes() == run.mesh.read_bytes()
        return np.abs(scenes.dented_ball(trimesh.load_mesh(run.mesh).vertices)).mean()

    # The devices draw other random numbers.
    limit = 1.5 * error("cpu") + 0.001
    assert error("eager", "trainer.accelerator=gpu", "trainer.cuda_graph=false") < limit
    assert error("graph", "trainer.accelerator=gpu") < limit
