"""No tensor is left on the wrong device, from loading to export. A pretend GPU holds the code to that."""

import pytest
import torch

import recon
from tests.devices import pretend_gpu

REFINING = ["components.poses.learn=true", "components.lights.learn_direction=true", "data.holdout=3"]
MORE = [(method, []) for method in recon.methods()] + [("mvs", ["data.masks=false"])]


def test_the_pretend_gpu_refuses_what_a_real_one_does():
    with pretend_gpu():
        there = torch.ones(3).to("cuda")
        assert (2 * there)[torch.arange(2)].device.type == "cuda" and there.cpu().numpy().sum() == 3
        for mistake in (there.numpy, lambda: there + torch.ones(3), lambda: torch.ones(3)[there > 0]):
            with pytest.raises(AssertionError):
                mistake()


@pytest.mark.parametrize(
    ("method", "overrides"), [("mvx", REFINING), *(pytest.param(*case, marks=pytest.mark.stress) for case in MORE)]
)
def test_every_stage_keeps_to_its_device(lit, tmp_path, method, overrides):
    settings = ["trainer.max_steps=2", "rays.count=64", "mesh.resolution=16", "trainer.cuda_graph=false", *overrides]
    with pretend_gpu():
        result = recon.train(lit, tmp_path, method=method, overrides=settings)
        assert recon.load(tmp_path).gradient(torch.ones(1, 3, device="cuda")).device.type == "cuda"
        assert recon.export(tmp_path, tmp_path / "again.ply").read_bytes() == result.mesh.read_bytes()
