"""Loss terms, one module each. A key of `losses` names one, or its `type` gives the import path of a `Term`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from jaxtyping import Float
from torch import Tensor, nn

from recon.data.capture import Capture
from recon.data.pixels import Batch, Pixels
from recon.models.clock import Clock
from recon.models.fields import Field
from recon.models.renderer import Rendering

# The presets' weights suit an object of about this many pixels to its half-size.
USUAL_PIXELS = 240


@dataclass(frozen=True)
class Step:
    """All that a term sees."""

    batch: Batch
    rendering: Rendering
    field: Field
    components: Mapping[str, Any]
    clock: Clock
    pixels: Pixels
    """For looking into other pixels and views."""
    render: Callable[[Batch], Rendering]
    """For more rays than the step's own."""
    outputs: dict[str, Any]

    @property
    def unmixed(self) -> Float[Tensor, "rays"]:
        """A weight for photographs: the opacity, and zero on the outline, where pixels hold some background."""
        opacity = self.rendering.opacity.detach()
        return opacity * (self.batch.edge < -1 if self.pixels.has_masks else opacity > 0.9)

    @property
    def per_pixel(self) -> float:
        """A factor for errors in pixel footprints. Without it they would overrule other terms in large images."""
        return min(USUAL_PIXELS * self.field.bounds.footprint, 1)

    def output(self, component: str) -> Any:
        """What a component makes of the rendering. It runs once, however many terms ask."""
        if component not in self.outputs:
            self.outputs[component] = self.components[component](self.rendering, self.components)
        return self.outputs[component]


class Picture(NamedTuple):
    """Per-ray values in [0, 1]."""

    target: Float[Tensor, "rays 3"]
    prediction: Float[Tensor, "rays 3"]
    error: Float[Tensor, "rays"]


class Term(nn.Module, ABC):
    """The constructor's typed parameters are the term's options in config."""

    cues: tuple[str, ...] = ()
    """Read from the capture, as `step.batch.cues[name]`."""
    optional_cues: tuple[str, ...] = ()
    """Read too, if the capture has them."""
    components: tuple[str, ...] = ()
    """Shared with other terms, as `step.components[name]`."""
    needs: tuple[str, ...] = ()
    """Attributes of `Rendering`, and anything that the field or the term's components provide."""

    def __init__(self) -> None:
        super().__init__()

    @classmethod
    def objection(cls, capture: Capture, options: Mapping[str, Any]) -> str | None:
        """Why these options cannot work on this capture, and the fix."""
        return None

    @abstractmethod
    def forward(self, step: Step) -> Float[Tensor, ""]:
        """The unweighted loss. On a GPU it is replayed as a graph: keep shapes fixed, and read nothing back."""

    def picture(self, step: Step) -> Picture | None:
        return None


def weighted_mean(values: Float[Tensor, "n"], weights: Tensor) -> Float[Tensor, ""]:
    """Zero, not NaN, if nothing has weight."""
    return (values * weights).sum() / weights.sum().clamp(min=1)
