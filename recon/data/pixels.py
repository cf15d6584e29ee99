"""A capture's pixels on the training device, and batches of rays through them."""

import logging
import zlib
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from recon.data.capture import View
from recon.data.hull import Hull

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Batch:
    """Rays in the unit frame, with what the capture says about them."""

    origins: Float[Tensor, "rays 3"]
    """The camera centres."""
    directions: Float[Tensor, "rays 3"]
    view: Int[Tensor, "rays"]
    """Position in the list of training views."""
    rotation: Float[Tensor, "rays 3 3"]
    """World to camera."""
    edge: Float[Tensor, "rays"]
    """Pixels to the mask's outline, negative on the object."""
    trusted: Bool[Tensor, "rays"]
    """False on background that the other views contradict."""
    cues: dict[str, Float[Tensor, "rays channels"]]
    """Zero where not valid."""
    valid: dict[str, Bool[Tensor, "rays"]]
    patches: bool
    """Whether each run of nine rays is a 3 x 3 patch, in row order."""

    @property
    def mask(self) -> Bool[Tensor, "rays"]:
        return self.edge < 0


class Pixels:
    """Every view's pixels, numbered in one sequence. Cues are held under the masks only, in half precision."""

    def __init__(
        self, views: Sequence[View], hull: Hull, cues: Collection[str], margin: int, device: torch.device
    ) -> None:
        def tensor(values: np.ndarray | list, dtype: torch.dtype) -> Tensor:
            return torch.as_tensor(np.asarray(values)).to(device, dtype)

        cameras = [view.camera.in_frame(np.array(hull.bounds.centre), hull.bounds.scale) for view in views]
        self.shapes = [view.mask.shape for view in views]
        self.starts = tensor(np.cumsum([0] + [view.mask.size for view in views]), torch.int64)
        self.widths = tensor([width for _, width in self.shapes], torch.int64)
        frames = [np.r_[camera.unprojection.T, camera.rotation, camera.centre[None]] for camera in cameras]
        self.frames = tensor(frames, torch.float32)

        mask = np.concatenate([view.mask.ravel() for view in views])
        self.edge = tensor(np.concatenate([edge.ravel() for edge in hull.edges], dtype=np.float16), torch.float16)
        self.trusted = ~tensor(np.concatenate([fault.ravel() for fault in hull.distrusted]), torch.bool)
        # Row 0 of each cue stands for every pixel outside the masks.
        self.rows = tensor(np.cumsum(mask, dtype=np.int32) * mask, torch.int32)
        drawn = [_drawn(edge, margin) & ~fault for edge, fault in zip(hull.edges, hull.distrusted, strict=True)]
        self.drawn = tensor(np.flatnonzero(np.concatenate([each.ravel() for each in drawn])), torch.int64)
        self.cues = {cue: tensor(_read(views, cue), torch.float16) for cue in sorted(cues)}

    def fingerprint(self) -> str:
        """Changes with the cameras, the masks or any cue that is in use."""
        digest = 0
        for values in (self.frames, self.rows, *self.cues.values()):
            digest = zlib.crc32(values.cpu().numpy().data, digest)
        return f"{digest:08x}"

    def draw(self, uniform: Float[Tensor, "count"], patches: bool) -> Batch:
        """One pixel or patch from each of `count` equal runs of pixels: stratified, and in memory order."""
        strata = torch.arange(len(uniform), device=uniform.device) * len(self.drawn)
        chosen = (strata + (uniform * (len(self.drawn) - 1)).long()) // len(uniform)
        return self.batch(self.drawn[chosen.clamp(max=len(self.drawn) - 1)], patches)

    def batch(self, pixel: Int[Tensor, "count"], patches: bool = False) -> Batch:
        view = torch.searchsorted(self.starts, pixel, right=True) - 1
        width = self.widths[view]
        if patches:
            steps = torch.arange(-1, 2, device=pixel.device)
            pixel = (pixel[:, None, None] + width[:, None, None] * steps[:, None] + steps).flatten()
            view, width = (each[:, None].expand(-1, 9).flatten() for each in (view, width))
        within = pixel - self.starts[view]
        row, frame = within // width, self.frames.index_select(0, view)
        directions = frame[:, 0] * (within - row * width)[:, None] + frame[:, 1] * row[:, None] + frame[:, 2]
        rows = self.rows[pixel]
        cues = {cue: values.index_select(0, rows).float() for cue, values in self.cues.items()}
        return Batch(
            origins=frame[:, 6],
            directions=directions / directions.norm(dim=1, keepdim=True),
            view=view,
            rotation=frame[:, 3:6],
            edge=self.edge[pixel].float(),
            trusted=self.trusted[pixel],
            cues={cue: values.nan_to_num() for cue, values in cues.items()},
            valid={cue: ~values[:, 0].isnan() for cue, values in cues.items()},
            patches=patches,
        )


def _drawn(edge: np.ndarray, margin: int) -> np.ndarray:
    """The mask, a margin around it, and a sparse net over the background beyond, which keeps that empty."""
    drawn = edge < margin
    net = max(round(np.sqrt(30 * edge.size / drawn.sum())), 1)
    drawn[::net, ::net] = True
    drawn[[0, -1]] = drawn[:, [0, -1]] = False
    return drawn


def _read(views: Sequence[View], cue: str) -> np.ndarray:
    def read_view(view: View) -> np.ndarray:
        values = torch.tensor(view.cues[cue]()).half().numpy()
        values[~np.isfinite(values).all(1)] = np.nan
        return values

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        parts = list(pool.map(read_view, views))
    if unusable := sum(int(np.isnan(part[:, 0]).sum()) for part in parts):
        log.warning("%s: %d pixels under the masks are non-finite or empty, and are ignored", cue, unusable)
    return np.concatenate([np.full_like(parts[0][:1], np.nan), *parts])
