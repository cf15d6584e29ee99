"""Parts that terms share by name, one module each. `components.NAME.type` may give a `Component`'s import path."""

from typing import ClassVar, Literal

from jaxtyping import Float
from torch import Tensor, nn

from recon.data.bounds import Bounds
from recon.data.pixels import Pixels
from recon.models.clock import Clock
from recon.models.fields import Field


class Component(nn.Module):
    """It is built once if any active term names it, and is trained and checkpointed with the field."""

    components: ClassVar[tuple[str, ...]] = ()
    """The others that it uses."""
    provides: ClassVar[frozenset[str]] = frozenset()
    """What its terms may list in `needs`."""
    paints: ClassVar[Literal["albedo", "radiance"] | None] = None
    """What `colours` returns. A component that paints is built with no pixels for export."""

    def __init__(self, bounds: Bounds, pixels: Pixels | None, /) -> None:
        super().__init__()

    def refresh(self, field: Field, clock: Clock) -> None:
        """Called before every step, outside any CUDA graph. Change buffers in place only."""

    def colours(self, field: Field, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """Linear RGB for a mesh's vertices."""
        raise NotImplementedError(f"{type(self).__name__} has no colours")

    def finish(self, field: Field, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n 2"] | Float[Tensor, "n 0"]:
        """GGX's alpha and metalness for a mesh's textures, if it has them."""
        return points[:, :0]
