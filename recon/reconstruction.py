"""A trained field in the capture's own frame and units."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
import trimesh
from jaxtyping import Float
from numpy import ndarray
from numpy.typing import ArrayLike
from torch import Tensor

from recon.config import Mesh
from recon.data.capture import View
from recon.errors import ReconError, on_memory_error
from recon.evaluate.surface import Surface
from recon.evaluate.visibility import visible
from recon.meshing.clean import keep_pieces, keep_solids
from recon.meshing.extract import extract
from recon.meshing.formats import paint
from recon.meshing.sheets import extract_sheets
from recon.models.components import Component
from recon.models.fields import Field, absolute

log = logging.getLogger(__name__)

MIN_RESOLUTION, MAX_RESOLUTION = 64, 2048
CHUNK = 1 << 16
PROJECTION_STEPS = 2
# Of the largest piece's area. Smaller ones peep over an outline.
CRUMB_SHARE = 0.001


class Reconstruction:
    """Queries take points of shape [..., 3]. A tensor gives a tensor, and anything else gives an array."""

    def __init__(
        self, field: Field, meshing: Mesh, painter: Component | None = None, views: Sequence[View] = ()
    ) -> None:
        self.field, self.bounds, self.meshing, self.views = field, field.bounds, meshing, views
        self.device = next(field.parameters()).device
        self.painter = painter.to(self.device) if painter else None
        self.paints = painter.paints if painter else None

    def distance(self, points: ArrayLike | Tensor) -> Float[ndarray, "*n"] | Float[Tensor, "*n"]:
        """Negative inside, unless unsigned. Beyond the bounds, it grows with the way to them."""
        inside, beyond = self._to_box(points)
        distance = self._unit_distance(inside).numpy().reshape(beyond.shape[:-1]) + np.linalg.norm(beyond, axis=-1)
        return _like(points, distance * self.bounds.scale)

    __call__ = distance

    def gradient(self, points: ArrayLike | Tensor) -> Float[ndarray, "*n 3"] | Float[Tensor, "*n 3"]:
        """Of the distance: on the surface, the outward normal."""
        inside, beyond = self._to_box(points)
        gradient = self._unit_field(inside)[1].numpy()
        away = beyond / np.linalg.norm(beyond, axis=-1, keepdims=True).clip(min=1e-300)
        return _like(points, np.where(beyond == 0, gradient.reshape(beyond.shape), away))

    @on_memory_error("Lower mesh.resolution, or export with a lower --resolution")
    def mesh(self, resolution: int | None = None) -> trimesh.Trimesh:
        """Facing outward, closed unless `unsigned` or `mesh.seen_only` is set, and coloured if the run learned colours.

        `resolution` is in cells along the longest side of the bounds.
        """
        natural = min(max(2 / (self.meshing.cell * self.bounds.footprint), MIN_RESOLUTION), MAX_RESOLUTION)
        spacing = 2 / (resolution or self.meshing.resolution or natural)
        with torch.no_grad(), self.field.held():
            if self.field.unsigned:
                vertices, faces = extract_sheets(self._unit_field, self.bounds, spacing)
            else:
                vertices, faces = keep_solids(*extract(self._unit_distance, self.bounds, spacing))
        if self.meshing.seen_only:
            world = self.bounds.to_world(vertices)
            seen = visible(Surface(world, faces), self.views, world, clear=True)[faces].any(1)
            vertices, faces = keep_pieces(vertices, faces[seen], CRUMB_SHARE)
        if (np.abs(vertices).max(0) > np.array(self.bounds.extents) - spacing / 2).any():
            log.warning("The surface reaches the bounds and is cut off there. No view constrains that part")
        mesh = trimesh.Trimesh(self.bounds.to_world(vertices), faces, process=False)
        if self.paints:
            paint(mesh, self._unit_colours(torch.from_numpy(vertices).float()), self.paints)
        return mesh

    def colours(self, points: Float[ndarray, "n 3"], project: bool = False) -> Float[ndarray, "n channels"]:
        """Linear RGB, then GGX's alpha and metalness if the run has them.

        They were learned only on the surface, so `project` moves the points there first.
        """
        return self._unit_colours(self._to_box(points)[0], project, finish=True)

    @torch.no_grad()
    def _unit_colours(self, points: Float[Tensor, "n 3"], project: bool = False, finish: bool = False) -> ndarray:
        if not self.painter:
            raise ReconError("this run learned no colours. Train a method that renders images")
        parts = []
        for chunk in points.to(self.device).split(CHUNK // 8):
            for _ in range(PROJECTION_STEPS * project):
                distance, gradient = self.field(chunk)
                chunk = (chunk - distance[:, None] * torch.nn.functional.normalize(gradient, dim=1)).clamp(-1, 1)
            colours = self.painter.colours(self.field, chunk)
            parts.append(torch.cat([colours, self.painter.finish(self.field, chunk)], 1) if finish else colours)
        return torch.cat(parts).cpu().numpy()

    def _unit_distance(self, points: Float[Tensor, "n 3"]) -> Float[Tensor, "n"]:
        distance = self.field.distance(points.to(self.device)).cpu()
        return distance.abs() if self.field.unsigned else distance

    @torch.no_grad()
    def _unit_field(self, points: Float[Tensor, "n 3"]) -> tuple[Float[Tensor, "n"], Float[Tensor, "n 3"]]:
        distances, gradients = zip(*(self.field(chunk.to(self.device)) for chunk in points.split(CHUNK)), strict=True)
        output = torch.cat(distances).cpu(), torch.cat(gradients).cpu()
        return absolute(*output) if self.field.unsigned else output

    def _to_box(self, points: ArrayLike | Tensor) -> tuple[Float[Tensor, "n 3"], Float[ndarray, "*n 3"]]:
        """In the unit frame: the nearest points within the bounds, and the way from there."""
        world = np.asarray(points.detach().cpu() if isinstance(points, Tensor) else points, dtype=float)
        if world.shape[-1:] != (3,):
            raise ReconError(f"points must have shape [..., 3], not {list(world.shape)}")
        unit, extents = self.bounds.to_unit(world), np.array(self.bounds.extents)
        inside = unit.clip(-extents, extents)
        return torch.from_numpy(inside).float().reshape(-1, 3), unit - inside


def _like(points: ArrayLike | Tensor, values: ndarray) -> ndarray | Tensor:
    if isinstance(points, Tensor):
        return torch.as_tensor(values).to(points.device, torch.promote_types(points.dtype, torch.float32))
    return values
