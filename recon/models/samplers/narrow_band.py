"""A few samples around the surface, found by marching through a cached copy of the field."""

from typing import Annotated

import torch
from torch import Tensor

from recon.data.bounds import Bounds, lattice_points
from recon.kernels.lattice import Lattice
from recon.models.clock import Clock
from recon.models.fields import Field
from recon.models.samplers import Sampler
from recon.options import Count, Positive, Range

# Away from the surface the cache is interpolated from a lattice this many times coarser.
COARSENING = 4
MAX_CELLS = 256


class NarrowBand(Sampler):
    cache: Tensor

    def __init__(
        self,
        bounds: Bounds,
        /,
        samples: Annotated[int, Range(3, 256)] = 8,
        band: Positive = 5.0,
        least_band: Positive = 1.0,
        cell: Positive = 2.0,
        refresh_every: Count = 32,
    ) -> None:
        """
        Args:
            band: Half the band's thickness, in units of the renderer's blur.
            least_band: Its lower limit, in pixel footprints. Patches need more, for their outer rays.
            cell: The cache's cell, in pixel footprints.
            refresh_every: Steps between refreshes of the cache. Early on, while the surface moves, it is fewer.
        """
        super().__init__(bounds)
        self.samples, self.band, self.refresh_every = samples, band, refresh_every
        self.spacing = min(max(cell * bounds.footprint, 2 / MAX_CELLS), 2 / 64)
        # The band must also outreach the cache's own error.
        self.least_band = max(least_band * bounds.footprint, self.spacing / 2)
        self.register_buffer("cache", torch.zeros(bounds.shape(self.spacing, COARSENING)))

    def place(
        self, field: Field, origins: Tensor, directions: Tensor, length: Tensor, blur: Tensor, clock: Clock
    ) -> Tensor:
        jitter = clock.uniform("sampler", len(length))
        lattice = Lattice(self.cache, self.spacing)
        return field.backend.trace(lattice, origins, directions, length, self._band(blur), jitter, self.samples)

    @torch.no_grad()
    def refresh(self, field: Field, blur: Tensor, clock: Clock) -> None:
        interval = max(self.refresh_every // 4, 1) if clock.step < self.refresh_every else self.refresh_every
        if clock.step % interval:
            return
        shape, device = self.cache.shape, self.cache.device
        nodes = lattice_points(tuple(side // COARSENING + 1 for side in shape), self.spacing * COARSENING, device)
        coarse = field.distance(nodes.reshape(-1, 3)).view(nodes.shape[:3])
        self.cache.copy_(_upsample(coarse))
        near = (self.cache.abs() < self._band(blur).clamp(max=self.spacing) + 1.5 * self.spacing).nonzero()
        points = (near.T - (torch.tensor(shape, device=device)[:, None] - 1) / 2) * self.spacing
        self.cache[near.unbind(1)] = field.distance(points.T)

    def _band(self, blur: Tensor) -> Tensor:
        return (self.band * blur).clamp(min=self.least_band)


def _upsample(values: Tensor) -> Tensor:
    """Trilinear, an axis at a time as matrix products: several times faster than `interpolate` on a CPU."""
    for _ in range(3):
        coarse = torch.arange(len(values), device=values.device)
        fine = torch.arange((len(values) - 1) * COARSENING + 1, device=values.device) / COARSENING
        values = torch.tensordot(values, (1 - (coarse[:, None] - fine).abs()).clamp(min=0), ([0], [0]))
    return values
