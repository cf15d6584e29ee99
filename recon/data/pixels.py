"""A capture's pixels on the training device, and batches of rays through them."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy.typing import ArrayLike
from torch import Tensor

from recon.data.capture import View
from recon.data.hull import Hull
from recon.data.tables import on_device, read_table

# In the unit frame: how far off an outline may be that was found without masks.
ROUGH = 0.035


@dataclass(frozen=True)
class Batch:
    """Rays in the unit frame, with what the capture says about them."""

    origins: Float[Tensor, "rays 3"]
    """The camera centres."""
    directions: Float[Tensor, "rays 3"]
    pixel: Int[Tensor, "rays"]
    """The number in `Pixels`."""
    view: Int[Tensor, "rays"]
    """Position in the list of training views."""
    rotation: Float[Tensor, "rays 3 3"]
    """World to camera."""
    edge: Float[Tensor, "rays"]
    """Pixels to the mask's outline, negative on the object."""
    trusted: Bool[Tensor, "rays"]
    """False on background that the other views contradict."""
    cues: dict[str, Float[Tensor, "rays ... channels"]]
    """Zero where not valid. Depth is in the unit frame's units."""
    valid: dict[str, Bool[Tensor, "rays ..."]]
    patches: bool
    """Whether each run of nine rays is a 3 x 3 patch, in row order."""

    @property
    def mask(self) -> Bool[Tensor, "rays"]:
        return self.edge < 0


class Pixels:
    """Every view's pixels, numbered in one sequence. Cues are held under the masks only, in half precision."""

    def __init__(
        self,
        views: Sequence[View],
        hull: Hull,
        cues: Collection[str],
        margin: int,
        device: torch.device,
        gpu_gb: float = math.inf,
    ) -> None:
        def tensor(values: ArrayLike, dtype: torch.dtype = torch.int64) -> Tensor:
            return torch.as_tensor(np.asarray(values)).to(device, dtype)

        cameras = [view.camera.in_frame(np.array(hull.bounds.centre), hull.bounds.scale) for view in views]
        self.views, self.cameras = views, cameras
        self.has_masks = views[0].has_mask
        self.margin = margin if self.has_masks else max(margin, round(ROUGH / hull.bounds.footprint))
        self.shapes = [view.mask.shape for view in views]
        self.starts = tensor(np.cumsum([0] + [view.mask.size for view in views]))
        self.heights, self.widths = tensor(self.shapes).T
        axes = np.array([camera.rotation[2] for camera in cameras])
        self.neighbours = tensor(np.argsort(2 * np.eye(len(axes)) - axes @ axes.T)[:, : min(len(axes) - 1, 2)])
        """For each view, the two that look most nearly the same way."""
        frames = [np.r_[camera.unprojection.T, camera.rotation, camera.centre[None]] for camera in cameras]
        self.given = tensor(frames, torch.float32), tensor([camera.projection for camera in cameras], torch.float32)
        self.frames, self.projections = self.given
        self.motions: Float[Tensor, "views 3 4"] | None = None
        """[R|t] from each given camera to the present one, if poses are refined."""

        mask, trusted = _joined(view.mask for view in views), ~_joined(hull.distrusted)
        self.tables = {
            # Row 0 of each cue stands for every pixel outside the masks.
            "rows": mask.cumsum(0, dtype=torch.int32).mul_(mask),
            "edge": torch.cat([torch.from_numpy(edge).half().flatten() for edge in hull.edges]),
            "trusted": trusted,
            "drawn": (_joined(_drawn(edge, self.margin) for edge in hull.edges) & trusted).nonzero()[:, 0],
        }
        """In host memory, with the cues."""
        units = {}
        for cue in sorted(cues):
            self.tables[cue], units[cue] = read_table(views, cue, hull.bounds.scale)
        self.exposure = units.get("olat", 1.0)
        """The radiance that the `olat` cue holds as 1."""
        self.cues = on_device(self.tables, device, gpu_gb)
        self.rows, self.edge, self.trusted, self.drawn = map(self.cues.pop, ("rows", "edge", "trusted", "drawn"))

    def locate(self, pixel: Int[Tensor, "n"]) -> tuple[Int[Tensor, "n"], Int[Tensor, "n"], Int[Tensor, "n"]]:
        """The view, row and column."""
        view = torch.searchsorted(self.starts, pixel, right=True) - 1
        within, width = pixel - self.starts[view], self.widths[view]
        return view, within // width, within % width

    def move(self, motions: Float[Tensor, "views 3 4"]) -> None:
        """Move the given cameras. Batches then have the gradient of `motions`."""
        (frames, projections), turns, shifts = self.given, motions[..., :3].mT, motions[..., 3:]
        self.motions, self.frames = motions, frames @ turns + torch.nn.functional.pad(shifts.mT, (0, 0, 6, 0))
        left = projections[..., :3] @ turns.detach()
        self.projections = torch.cat([left, projections[..., 3:] - left @ shifts.detach()], 2)

    def turned(self, view: Int[Tensor, "n"], normals: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
        """Rows of the `normal` cue, which turn with their cameras."""
        if self.motions is None:
            return normals
        return (self.motions[..., :3].index_select(0, view) * normals[:, None]).sum(2)

    def rows_at(self, view: Int[Tensor, "n"], points: Float[Tensor, "n k 3"]) -> Int[Tensor, "n k"]:
        """The rows of `cues` at the pixels nearest to where points project, hidden or not. Row 0 is NaN."""
        projection = self.projections.index_select(0, view)
        u, v, z = torch.baddbmm(projection[..., 3:], projection[..., :3], points.transpose(1, 2)).unbind(1)
        column, row = ((each / z).nan_to_num(-1).clamp(-1, 1e6).round().long() for each in (u, v))
        width, height = self.widths[view, None], self.heights[view, None]
        framed = (z > 0) & (column >= 0) & (column < width) & (row >= 0) & (row < height)
        return self.rows[self.starts[view, None] + (row * width + column) * framed] * framed

    def draw(self, uniform: Float[Tensor, "count"], patches: bool) -> Batch:
        """One pixel or patch from each of `count` equal runs of pixels: stratified, and in memory order."""
        strata = torch.arange(len(uniform), device=uniform.device) * len(self.drawn)
        chosen = (strata + (uniform * (len(self.drawn) - 1)).long()) // len(uniform)
        return self.batch(self.drawn[chosen.clamp(max=len(self.drawn) - 1)], patches)

    def batch(self, pixel: Int[Tensor, "count"], patches: bool = False) -> Batch:
        if patches:
            steps, width = torch.arange(-1, 2, device=pixel.device), self.widths[self.locate(pixel)[0]]
            pixel = (pixel[:, None, None] + width[:, None, None] * steps[:, None] + steps).flatten()
        view, row, column = self.locate(pixel)
        frame = self.frames.index_select(0, view)
        directions = frame[:, 0] * column[:, None] + frame[:, 1] * row[:, None] + frame[:, 2]
        rows = self.rows[pixel]
        cues = {cue: values.index_select(0, rows).float() for cue, values in self.cues.items()}
        known = {cue: values.nan_to_num() for cue, values in cues.items()}
        return Batch(
            origins=frame[:, 6],
            directions=directions / directions.norm(dim=1, keepdim=True),
            pixel=pixel,
            view=view,
            rotation=frame[:, 3:6],
            edge=self.edge[pixel].float(),
            trusted=self.trusted[pixel],
            cues={cue: self.turned(view, values) if cue == "normal" else values for cue, values in known.items()},
            valid={cue: ~values[..., 0].isnan() for cue, values in cues.items()},
            patches=patches,
        )


def _drawn(edge: np.ndarray, margin: int) -> np.ndarray:
    """The mask, a margin around it, and a sparse net over the background beyond, which keeps that empty."""
    drawn = edge < margin
    net = max(round(np.sqrt(30 * edge.size / drawn.sum())), 1)
    drawn[::net, ::net] = True
    drawn[[0, -1]] = drawn[:, [0, -1]] = False
    return drawn


def _joined(images: Iterable[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.concatenate([image.ravel() for image in images]))
