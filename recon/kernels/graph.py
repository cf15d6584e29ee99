"""Replaying a training step as a CUDA graph."""

import gc
import warnings
from collections.abc import Callable, Hashable

import torch
from torch import Tensor

# Eager steps before each capture. They compile kernels, and create gradients and optimiser state.
WARM_UP = 2


class GraphedStep:
    """Runs `step` exactly once per call, and captures it anew whenever `stage` changes.

    `step` must read only tensors that keep their address, and nothing back from the device.
    """

    def __init__(self, step: Callable[[], Tensor]) -> None:
        # An earlier run's graph may be garbage by now, and destroying one during a capture is a CUDA error.
        gc.collect()
        self.step = step
        self.stream = torch.cuda.Stream()
        self.stage: Hashable = None
        self.calls = 0
        self.graph: torch.cuda.CUDAGraph | None = None

    def __call__(self, stage: Hashable) -> Tensor:
        if stage != self.stage:
            self.stage, self.calls, self.graph = stage, 0, None
        self.calls += 1
        if self.calls <= WARM_UP:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream), warnings.catch_warnings():
                warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
                self.result = self.step()
            torch.cuda.current_stream().wait_stream(self.stream)
            return self.result
        if self.graph is None:
            self.graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self.graph, stream=self.stream):
                self.result = self.step()
        self.graph.replay()
        return self.result
