"""A cached distance field, as the tracing kernels take it."""

from typing import NamedTuple

from jaxtyping import Float
from torch import Tensor

# A march never takes more steps than this, nor a step shorter than MIN_STEP cells.
MAX_STEPS = 128
MIN_STEP = 1.0


class Lattice(NamedTuple):
    """Distances at the nodes of a regular grid centred on the origin, `spacing` apart."""

    values: Float[Tensor, "x y z"]
    spacing: float
