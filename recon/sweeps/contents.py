"""Digests of the data, to notice when it changes."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from recon import records
from recon.data.capture import Capture


class Contents:
    """Digests of files and folders. A file is read again only once it has been written to."""

    def __init__(self, out: Path) -> None:
        self.out, self.path = out.resolve(), out / ".digests.json"
        self.known: dict[str, str] = records.read(self.path).get("files", {})

    def save(self) -> None:
        records.write(self.path, files=self.known)

    def of(self, root: Path) -> str:
        return records.digest([(str(path.relative_to(root)), self._of_file(path)) for path in self._files(root, ())])

    def _files(self, path: Path, above: tuple[Path, ...]) -> Iterator[Path]:
        if path.is_file():
            yield path
        # Links may form a loop, and the sweep's folder may lie inside a capture.
        elif path.is_dir() and (real := path.resolve()) not in (self.out, *above):
            for name in sorted(name for name in os.listdir(path) if name[0] != "."):  # noqa: PTH208
                yield from self._files(path / name, (*above, real))

    def _of_file(self, path: Path) -> str:
        facts = path.stat()
        key = f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}"
        if key not in self.known:
            with path.open("rb") as file:
                self.known[key] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        return self.known[key]


def calibration(capture: Capture, with_lights: bool) -> str:
    """Cameras and lights as they were read, since their files may lie outside the capture's folder."""
    arrays = [view.camera.projection for view in capture.views]
    for lights in (view.lights() for view in capture.views if view.lights and with_lights):
        arrays += [lights.position, lights.axis, lights.mu, lights.intensity]
    # Single precision, so that another machine's rounding is no change.
    return hashlib.sha256(b"".join((each.round(9) + 0).astype("f4").tobytes() for each in arrays)).hexdigest()
