"""The one container that every reader fills. It holds no ground truth unless the user names some as an input."""

import logging
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float
from numpy import ndarray

from recon.data.camera import Camera
from recon.data.images import in_threads, read_header
from recon.data.lights import Lights
from recon.errors import ReconError
from recon.options import Views

log = logging.getLogger(__name__)

# Baselines within this share of the shortest are one rig's, calibrated more than once.
SAME_BASELINE = 0.1

CueLoader = Callable[[], Float[ndarray, "pixels ..."]]
"""Reads one view's cue at its mask's pixels, in row order. NaN marks a pixel with no usable value."""


class Files(NamedTuple):
    paths: Sequence[Path]
    """In the order of the lights or the angles."""
    are_native: bool
    """Whether the native layout would read them in the same way."""
    stems: Sequence[str] = ()
    """Their names in the native folder of a view, if it has one."""


@dataclass(frozen=True)
class Source:
    """Where one view's cue comes from."""

    files: Callable[[], Files]
    shape: tuple[int, ...]
    """Of the view's mask, as it was saved."""
    frames: Callable[[], Iterable[Float[ndarray, "pixels ..."]]]
    """The cue at every pixel of the frame, unchecked: once, or for each light. Under the mask, it is the loader's."""


class Flash(NamedTuple):
    light: Callable[[], Lights]
    """The one nearest the camera, in the world's frame. Without a calibration, a bulb at the camera's centre."""
    alone: CueLoader | None
    """Its LED image, if there is one."""


@dataclass(frozen=True)
class View:
    index: int
    camera: Camera
    mask: Bool[ndarray, "height width"]
    cues: Mapping[str, CueLoader] = field(default_factory=dict)
    """Nothing is read until a loader is called.

    `normal`: unit, in the world's frame. `albedo`, `image` and `flash`: linear RGB.
    `flash_pair`: the last two, as [pixels, 2, 3]. `confidence`: in the normal, from 0 to 1.
    `depth`: camera z, and the number of the continuous region. `olat`: linear RGB, as [pixels, lights, 3].
    `polar`: linear (s0, s1, s2), as [pixels, 1 or 3 colours, 3].
    """
    lights: Callable[[], Lights] | None = None
    """Those of the `olat` cue, in the world's frame."""
    ignored: Bool[ndarray, "height width"] | None = None
    """Pixels that say nothing, such as those of an occluder. They are not in `mask`, and they never carve."""
    name: str = ""
    """As the camera file has it."""
    sources: Mapping[str, Source] = field(default_factory=dict)
    """With these, `convert` keeps whole frames and `check` looks at every file."""
    has_mask: bool = True
    """If not, `mask` holds every pixel that is not ignored, and the cues cover those."""
    flash: Flash | None = None

    def within(self, mask: Bool[ndarray, "height width"]) -> View:
        """A view without a mask, given one."""

        def read(load: CueLoader) -> ndarray:
            return load()[mask[self.mask]]

        cues = {name: partial(read, load) for name, load in self.cues.items()}
        return replace(self, mask=mask & self.mask, cues=cues, has_mask=True)


@dataclass(frozen=True)
class Capture:
    views: tuple[View, ...]
    absent: Mapping[str, str] = field(default_factory=dict)
    """For each cue that the layout can hold but this capture lacks: what is missing, and how to add it."""
    incomplete: frozenset[str] = frozenset()
    """The absent cues that some views do have. Going on without one would hide a lost file."""
    normals_are_truth: bool = False
    held_out: tuple[View, ...] = ()
    """Views that `select` set aside for scoring."""
    unused: tuple[View, ...] = ()
    """All that `select` left out, those included."""
    has_cameras: bool = True
    """If not, the views hold stand-ins. Only a reader that was told not to need cameras gives such a capture."""
    points: Callable[[], Float[ndarray, "n 3"]] = lambda: np.zeros((0, 3))
    """Reads the sparse points that came with the cameras."""
    sphere: tuple[Float[ndarray, "3"], float] | None = None
    """The centre and radius of IDR's `scale_mat`."""

    @property
    def has_masks(self) -> bool:
        return all(view.has_mask for view in self.views)

    @property
    def offers(self) -> set[str]:
        """What terms may declare: the cues, and `mask`."""
        return self.cues | ({"mask"} if self.has_masks else set())

    def require_masks(self, user: str) -> None:
        if not self.has_masks:
            raise ReconError(f"{user} needs masks, but {self.absent['mask']}")

    @property
    def cues(self) -> set[str]:
        return set.intersection(*(set(view.cues) for view in self.views))

    @property
    def any_cues(self) -> set[str]:
        """Also those that only some views have: a view may have just one of `image` and `flash`."""
        return {cue for view in self.views for cue in view.cues}

    def select(self, views: Views, holdout: list[int]) -> Capture:
        """The views to train on: all, an evenly spaced count, a list or a stereo pair, less those held out."""
        indices = [view.index for view in self.views]
        for key, wanted in (("data.views", views), ("data.holdout", holdout)):
            if isinstance(wanted, list) and (unknown := sorted(set(wanted) - set(indices))):
                raise ReconError(f"{key}: there is no view {unknown[0]}. Choose from {indices}")
        kept = [view for view in self.views if view.index not in holdout]
        if isinstance(views, list):
            kept = [view for view in kept if view.index in views]
        elif views == "pair":
            kept = _stereo_pair(kept)
        elif views is not None:
            if views > len(kept):
                raise ReconError(f"data.views: {views} views were asked for, but there are {len(kept)}. Lower it")
            kept = [kept[i] for i in np.arange(views) * len(kept) // views]
        if len(kept) < 2:
            raise ReconError(f"training needs two views or more, not {len(kept)}: check data.views and data.holdout")
        chosen = {view.index for view in kept}
        unused = tuple(view for view in self.views if view.index not in chosen)
        return replace(self, views=tuple(kept), held_out=tuple(v for v in unused if v.index in holdout), unused=unused)


def check_files(views: Sequence[View], cue: str, decoded: Collection[int] = ()) -> None:
    """Raise if any view's files cannot be read. Of views whose files are complete and coded alike, one is decoded."""
    views = sorted((view for view in views if cue in view.sources), key=lambda view: view.index not in decoded)

    def headers_of(view: View) -> frozenset[object]:
        return frozenset(read_header(path, verify=True) for path in view.sources[cue].files().paths)

    known, doubtful = set(), []
    for view, headers in zip(views, in_threads(headers_of, views), strict=True):
        if view.index not in decoded and (None in headers or (view.sources[cue].shape, headers) not in known):
            doubtful.append(view)
        known.add((view.sources[cue].shape, headers))
    in_threads(lambda view: len(view.cues[cue]()), doubtful)


def _stereo_pair(views: list[View]) -> list[View]:
    """The first two whose cameras are closest together, but not in one place."""
    if len(views) <= 2:
        return views
    centres = np.array([view.camera.centre for view in views])
    baselines = np.array([np.linalg.norm(centres - centre, axis=1) for centre in centres])
    baselines[baselines <= 1e-3 * baselines.max()] = np.inf
    first, second = (views[i] for i in np.argwhere(baselines <= (1 + SAME_BASELINE) * baselines.min())[0])
    log.info("Stereo pair: views %d and %d. To choose, set data.views", first.index, second.index)
    return [first, second]
