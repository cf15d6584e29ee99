"""Everything that changes from step to step: schedules and random draws."""

import zlib
from collections.abc import Callable, Hashable

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor


class Clock:
    """Hands out tensors that keep their address and are refilled by `advance`, so that a CUDA graph can replay a step.

    A draw depends only on (seed, step, consumer): dropping a term changes no other draw, and resuming needs no state.
    """

    def __init__(self, seed: int, steps: int, device: torch.device) -> None:
        self.seed, self.steps, self.device, self.step = seed, steps, device, 0
        self._generator = torch.Generator(device)
        self._sources: dict[Hashable, tuple[Tensor, Callable[[Tensor], object]]] = {}

    @property
    def progress(self) -> float:
        """The fraction of training done."""
        return self.step / self.steps

    def advance(self, step: int) -> None:
        self.step = step
        for tensor, refill in self._sources.values():
            refill(tensor)

    def scheduled(self, name: str, schedule: Callable[[float], float]) -> Float[Tensor, ""]:
        """`schedule(progress)`. The first schedule given for a name stays in force."""
        return self._source(name, (), lambda tensor: tensor.fill_(schedule(self.progress)))

    def uniform(self, consumer: str, *shape: int) -> Tensor:
        """Numbers in [0, 1). Do not change them in place."""

        def refill(tensor: Tensor) -> None:
            tensor.uniform_(generator=self._generator.manual_seed(self.seed_for(consumer)))

        return self._source(consumer, shape, refill)

    def seed_for(self, consumer: str) -> int:
        return int(np.random.SeedSequence([self.seed, self.step, zlib.crc32(consumer.encode())]).generate_state(1)[0])

    def _source(self, name: str, shape: tuple[int, ...], refill: Callable[[Tensor], object]) -> Tensor:
        if (name, shape) not in self._sources:
            tensor = torch.empty(shape, device=self.device)
            refill(tensor)
            self._sources[name, shape] = tensor, refill
        return self._sources[name, shape][0]
