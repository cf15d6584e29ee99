"""A copy of a field on a lattice, cheap to march rays through."""

import torch
from jaxtyping import Bool, Float
from torch import Tensor, nn

from recon.data.bounds import Bounds, box_span, lattice_points
from recon.kernels import Backend
from recon.kernels.lattice import Lattice
from recon.models.clock import Clock
from recon.models.fields import Field

# Away from the surface the cache is interpolated from a lattice this many times coarser.
COARSENING = 4
MIN_CELLS, MAX_CELLS = 64, 256
EXACT_CELLS = 2.5


class CachedField(nn.Module):
    values: Tensor
    extents: Tensor

    def __init__(self, bounds: Bounds, cell: float, refresh_every: int) -> None:
        """`cell` is in pixel footprints."""
        super().__init__()
        self.spacing = min(max(cell * bounds.footprint, 2 / MAX_CELLS), 2 / MIN_CELLS)
        self.refresh_every, self.backend = refresh_every, Backend()
        self.register_buffer("values", torch.zeros(bounds.shape(self.spacing, COARSENING)))
        self.register_buffer("extents", torch.tensor(bounds.extents), persistent=False)

    @property
    def lattice(self) -> Lattice:
        return Lattice(self.values, self.spacing)

    @torch.no_grad()
    def refresh(self, field: Field, clock: Clock) -> None:
        """When it is due, which is at both ends, and more often early on, while the surface moves."""
        self.backend = field.backend
        every = max(self.refresh_every // 4, 1) if clock.step < self.refresh_every else self.refresh_every
        if clock.step % every and clock.step < clock.steps:
            return
        shape, device = self.values.shape, self.values.device
        nodes = lattice_points(tuple(side // COARSENING + 1 for side in shape), self.spacing * COARSENING, device)
        self.values.copy_(_upsample(field.distance(nodes.reshape(-1, 3)).view(nodes.shape[:3])))
        near = (self.values.abs() < EXACT_CELLS * self.spacing).nonzero()
        points = (near.T - (torch.tensor(shape, device=device)[:, None] - 1) / 2) * self.spacing
        self.values[near.unbind(1)] = field.distance(points.T)

    @torch.no_grad()
    def first_hit(
        self, origins: Float[Tensor, "n 3"], directions: Float[Tensor, "n 3"], reach: Float[Tensor, "n"]
    ) -> tuple[Bool[Tensor, "n"], Float[Tensor, "n"]]:
        """Whether each ray enters the solid within its `reach`, and how far along. One that starts inside does not."""
        length = torch.minimum(box_span(origins, directions, self.extents)[1], reach).clamp(0, 4)
        thin, middle = length.new_full((), 1e-3 * self.spacing), torch.full_like(length, 0.5)
        # With a thin band, the two samples are the crossing and the point beyond it; without a crossing they coincide.
        crossing, beyond = self.backend.trace(self.lattice, origins, directions, length, thin, middle, 2).unbind(1)
        return crossing < beyond, crossing


def _upsample(values: Tensor) -> Tensor:
    """Trilinear, an axis at a time as matrix products: several times faster than `interpolate` on a CPU."""
    for _ in range(3):
        coarse = torch.arange(len(values), device=values.device)
        fine = torch.arange((len(values) - 1) * COARSENING + 1, device=values.device) / COARSENING
        values = torch.tensordot(values, (1 - (coarse[:, None] - fine).abs()).clamp(min=0), ([0], [0]))
    return values
