"""Running the checks on a capture, and reading each cue at most once for them."""

import logging
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import get_args

import numpy as np

from recon.checks.cameras import check_cameras, check_masks
from recon.checks.cones import Sight
from recon.checks.findings import CheckName, Finding
from recon.checks.lights import check_lights
from recon.checks.normals import check_normals
from recon.checks.outlines import evenly, outline_of
from recon.checks.pairing import Owner, check_pairing, owner
from recon.checks.polarization import check_polarization
from recon.checks.samples import Sample, probe_of
from recon.data.capture import View, check_files
from recon.data.images import in_threads
from recon.errors import ReconError

log = logging.getLogger(__name__)

# The cues that are checked, and in how many views at most if nothing else reads them. Some take many files a view.
VIEWS_READ = {"normal": 64, "image": 64, "albedo": 8, "polar": 8, "olat": 3}
CUE_CHECKS: dict[str, tuple[CheckName, Callable[[Sequence[Sample], Sequence[Sight]], list[Finding]]]] = {
    "normal": ("normals", check_normals),
    "polar": ("polarization", check_polarization),
    "olat": ("lights", check_lights),
}

Findings = dict[CheckName, list[Finding]]


class Inspection:
    """First `geometry`, then `cues`, whose checks rely on the cameras and masks."""

    def __init__(self, views: Sequence[View], skipped: Collection[CheckName] = ()) -> None:
        self._views = {view.index: view for view in views}
        # Every check takes the masks as its witness.
        self._checks = set(get_args(CheckName)).difference(skipped) if views[0].has_mask else set()
        self.sights = [Sight(view.index, view.camera, outline_of(view)) for view in views]
        self._samples: dict[str, dict[int, Sample]] = defaultdict(dict)
        self._owners: dict[str, dict[int, Owner]] = defaultdict(dict)

    @property
    def views(self) -> list[View]:
        """The same views. Whatever is read through these is not read again for the checks."""
        views = self._views.values()
        return [replace(view, cues={cue: partial(self._read, cue, view.index) for cue in view.cues}) for view in views]

    def geometry(self) -> Findings:
        found: Findings = {}
        if "masks" in self._checks:
            found["masks"] = check_masks(list(self._views.values()), self.sights)
        if "cameras" in self._checks and not found.get("masks") and len(self.sights) > 1:
            found["cameras"] = check_cameras(self.sights)
        return found

    def cues(self, cues: Collection[str]) -> Findings:
        found: Findings = defaultdict(list)
        for cue in (cue for cue in VIEWS_READ if cue in cues and self._checks):
            self._read_all(cue, evenly(list(self._views), VIEWS_READ[cue]))
            self._read_all(cue, [index for index, is_plain in self._owners[cue].values() if is_plain])
            samples, mispaired = [self._samples[cue][index] for index in sorted(self._samples[cue])], []
            if "pairing" in self._checks and len(self.sights) > 1:
                mispaired = check_pairing(cue, self._owners[cue], len(samples), list(self._views))
                found["pairing"] += mispaired
            if cue in CUE_CHECKS and not mispaired:
                name, check = CUE_CHECKS[cue]
                if name in self._checks:
                    found[name] = check(samples, self.sights)
        return dict(found)

    def files(self, cue: str) -> None:
        """Raise if any view's files cannot be read."""
        check_files(list(self._views.values()), cue, decoded=self._samples[cue].keys())

    def _read_all(self, cue: str, indices: Collection[int]) -> None:
        in_threads(lambda index: len(self._read(cue, index)), sorted(set(indices) - self._samples[cue].keys()))

    def _read(self, cue: str, index: int) -> np.ndarray:
        view = self._views[index]
        values = view.cues[cue]()
        if self._checks and cue in VIEWS_READ and index not in self._samples[cue]:
            probe, place = probe_of(view, values), list(self._views).index(index)
            if other := owner(place, view, self.sights, probe):
                self._owners[cue][index] = other
            self._samples[cue][index] = Sample.of(view, self.sights[place].outline, probe)
        return values


def faults(found: Findings) -> list[str]:
    """A message for each fault, and then the way past them."""
    failed = [name for name, findings in found.items() if any(finding.is_fault for finding in findings)]
    messages = [str(finding) for name in failed for finding in found[name] if finding.is_fault]
    return messages + [f"If your capture is right as it is, set skip_checks=[{','.join(failed)}]"] * bool(failed)


def enforce(found: Findings) -> None:
    """Log the warnings, and raise the faults."""
    for finding in (finding for findings in found.values() for finding in findings if not finding.is_fault):
        log.warning("Warning: %s", finding)
    if messages := faults(found):
        raise ReconError("\n  ".join(messages))
