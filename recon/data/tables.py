"""Values for every pixel of every view: reading cues into tables, and making those visible to the training device."""

import logging
from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from recon.data.capture import View
from recon.data.images import in_threads

log = logging.getLogger(__name__)

UNUSABLE = {"olat": "saturated", "polar": "saturated", "flash_pair": "not photographed"}


def read_table(views: Sequence[View], cue: str, scale: float) -> tuple[Float[Tensor, "rows ... channels"], float]:
    """A row of NaN, then a row for each pixel of each mask; and the value that the table holds as 1.

    That is `scale` for depth, and for LED images their mean, so that any camera's values fit half precision.
    Only a few views are ever held in full precision.
    """
    ends = np.cumsum([1] + [np.count_nonzero(view.mask) for view in views])
    first = views[0].cues[cue]()
    unit, sides = scale if cue == "depth" else 1.0, first.shape[1:]
    if cue == "olat":
        some = np.abs(first[::7])
        unit = float(some[np.isfinite(some)].mean()) or 1.0
        # Views with fewer lights than others leave NaN.
        sides = max(len(view.lights().mu) for view in views if view.lights), 3
    table = torch.full((ends[-1], *sides), torch.nan, dtype=torch.float32 if cue == "depth" else torch.float16)
    # Depth's second channel numbers its regions.
    divisor = torch.tensor([unit, 1]) if cue == "depth" else unit

    def read_view(i: int) -> int:
        values, unusable = torch.from_numpy(np.require(views[i].cues[cue]() if i else first, None, "W")), 0
        rows = table[ends[i] : ends[i + 1], : values.shape[1]]
        # In pieces that stay in cache.
        for source, target in zip(values.split(1 << 13), rows.split(1 << 13), strict=True):
            target.copy_(source / divisor)
            if not target.sum(dtype=torch.float32).isfinite():
                lost = ~(target.float() @ torch.ones(values.shape[-1])).isfinite()
                target[lost] = torch.nan
                unusable += int(lost.sum())
        return unusable

    if count := sum(in_threads(read_view, range(len(views)))):
        kind = UNUSABLE.get(cue, "empty")
        log.warning("%s: %d pixels under the masks are non-finite or %s, and are ignored", cue, count, kind)
    return table, unit


def on_device(tables: dict[str, Tensor], device: torch.device, gigabytes: float) -> dict[str, Tensor]:
    """The smallest tables are copied to a GPU, up to `gigabytes`. The rest are pinned, in `tables`, and read there."""
    if device.type == "cpu":
        return dict(tables)
    placed, room = {}, gigabytes * 1e9
    for name in sorted(tables, key=lambda name: tables[name].nbytes):
        if (room := room - tables[name].nbytes) >= 0:
            placed[name] = tables[name].to(device)
        else:
            log.info("Keeping %s (%.1f GB) in host memory", name, tables[name].nbytes / 1e9)
            tables[name] = pinned = tables[name].pin_memory()
            placed[name] = torch.as_tensor(Mapped(pinned), device=device).view(pinned.dtype).view(pinned.shape)
    return {name: placed[name] for name in tables}


class Mapped:
    """Pinned bytes as a CUDA array. A GPU addresses them like its own, so a graph can gather from them."""

    def __init__(self, pinned: Tensor) -> None:
        self.pinned = pinned
        address = pinned.data_ptr()
        self.__cuda_array_interface__ = {
            "shape": (pinned.nbytes,),
            "typestr": "|u1",
            "data": (address, False),
            "version": 2,
        }
