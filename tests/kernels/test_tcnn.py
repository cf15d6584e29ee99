import sys
from importlib import import_module
from types import SimpleNamespace

import pytest
import torch

from recon import ReconError, kernels
from recon.kernels.levels import Levels
from recon.kernels.reference import Backend
from tests.kernels.cases import LEVELS, assert_agree, parameters, with_gradients


class RowMajor(torch.autograd.Function):
    """The identity. Like the library's, its second backward pass cannot take strides."""

    @staticmethod
    def forward(ctx, values, order):
        ctx.order = order
        return values.clone()

    @staticmethod
    def backward(ctx, upstream):
        assert ctx.order != 1 or upstream.is_contiguous()
        return RowMajor.apply(upstream, ctx.order + 1), None


class StandIn(torch.nn.Module):
    """tinycudann.Encoding's interface: points in [0, 1], and one flat parameter."""

    def __init__(self, dimensions, settings, dtype):
        super().__init__()
        keys = "n_levels", "base_resolution", "per_level_scale", "log2_hashmap_size"
        self.levels = Levels(*(settings[key] for key in keys))
        self.params = torch.nn.Parameter(torch.zeros(2 * self.levels.offsets[-1]))

    def forward(self, points):
        return Backend().encode(RowMajor.apply(points, 0) * 2 - 1, self.params.view(-1, 2), self.levels)[0]


def check(backend, device):
    points, *weights = parameters(0)
    moved = [each.to(device) for each in (points, *weights)]
    expected = with_gradients(Backend().sdf(points, *weights, LEVELS), weights)
    assert_agree(with_gradients(backend.sdf(*moved, LEVELS), weights), expected)
    # The renderer keeps coordinates first in memory.
    transposed = torch.ones(3, len(points), device=device).T
    ours = torch.autograd.grad(backend.sdf(*moved, LEVELS)[1], weights[0], transposed)
    assert_agree(ours, torch.autograd.grad(Backend().sdf(points, *weights, LEVELS)[1].sum(), weights[0]))
    assert_agree([backend.distance(*moved, LEVELS).cpu()], expected[:1])
    expected = with_gradients(Backend().encode(points, weights[0], LEVELS), weights[:1])
    assert_agree(with_gradients(backend.encode(*moved[:2], LEVELS), weights[:1]), expected)


def test_adapter_on_a_stand_in(monkeypatch):
    monkeypatch.setitem(sys.modules, "tinycudann", SimpleNamespace(Encoding=StandIn))
    try:
        check(import_module("recon.kernels.tcnn").TinyCudaBackend(), "cpu")
    finally:
        del sys.modules["recon.kernels.tcnn"]


@pytest.mark.gpu
def test_the_real_library():
    pytest.importorskip("tinycudann")
    check(kernels.backend("tinycudann", torch.device("cuda")), "cuda")


def test_refused_on_a_cpu():
    with pytest.raises(ReconError, match="backend=auto"):
        kernels.backend("tinycudann", torch.device("cpu"))
