"""A folder layout as data: where each kind of file lies, and how it is coded. The defaults are the native layout.

A `capture.yaml` holds the user's amendments to one. See docs/capture-yaml.md.
"""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from recon.data.calibrations import Cameras
from recon.data.layout.leds import Lighting, Olat
from recon.data.layout.maps import Albedo, Confidence, Depth, FlashImage, Ignore, Image, Mask, Normal
from recon.data.layout.polar import Polar
from recon.data.paths import Patterns, find, first_file, listed
from recon.errors import ReconError
from recon.options import reject_unknown, validate
from recon.presets import read_yaml

DECLARATION, FORMAT = "capture.yaml", 1
TRUE_MESHES, TRUE_SCANS = (
    tuple(f"{name}.{suffix}" for suffix in ("ply", "obj", "stl", "glb", "off")) for name in ("mesh_gt", "scan_points")
)
TRUE_NORMALS = "normal_gt"
"""As `data.normals`, this names the true normals wherever a layout keeps them."""
ANY_PHOTOGRAPHS = Image(files=tuple(f"{place}{{view}}" for place in ("image/", "images/", "rgb/", "photos/", "")))
# Patterns that go with a section's main files, and name nothing to read by themselves.
SUPPLEMENTS = {"corrections", "ambient", "order", "degree"}


class TruthFiles(NamedTuple):
    mesh: Path | None
    scan: Path | None
    normals: bool


@dataclass(frozen=True, kw_only=True)
class Geometry:
    file: Patterns = ()


@dataclass(frozen=True, kw_only=True)
class Layout:
    """Every field but the last is a key of `capture.yaml`."""

    cameras: Cameras = Cameras()
    mask: Mask = Mask()
    ignore: Ignore = Ignore()
    image: Image = Image()
    flash: FlashImage = FlashImage()
    normal: Normal = Normal()
    albedo: Albedo = Albedo()
    confidence: Confidence = Confidence()
    depth: Depth = Depth()
    polar: Polar = Polar()
    olat: Olat = Olat()
    lights: Lighting = Lighting()
    true_mesh: Geometry = Geometry(file=(*TRUE_MESHES, "mesh.obj"))
    true_scan: Geometry = Geometry(file=TRUE_SCANS)
    true_normal: Normal = Normal(files=("normal_gt/{view}", "normal_world_space_GT/{view}"))
    promised: frozenset[str] = frozenset()
    """The keys whose files the user named. Finding none of those is an error."""

    @classmethod
    def around(cls, cameras: Cameras, **others: Any) -> Layout:
        """For another tool's project. There, `depth/` has unknown units, and `mesh.obj` is that tool's result."""
        usual = cls(cameras=cameras, image=ANY_PHOTOGRAPHS, depth=Depth(files=()), true_mesh=Geometry(file=TRUE_MESHES))
        return replace(usual, **others)

    def with_normals(self, folder: Path, name: str) -> Layout:
        """As `data.normals` asks. The folder `name` may be the output of SDM-UniPS or of Uni-MS-PS."""
        sdm_normals, sdm_albedo = (
            [f"{name}/{inner}{{view}}.data/{stem}{suffix}" for inner in ("", "results/") for suffix in (".exr", "")]
            for stem in ("normal", "baseColor")
        )
        if name.lower() == "normal" and not any(find(folder, each) for each in sdm_normals):
            return self
        # Confidence describes the layout's own normals.
        other = replace(self, confidence=Confidence(files=()), promised=self.promised - {"normal", "confidence"})
        if name.lower() == TRUE_NORMALS:
            return replace(other, normal=self.true_normal)
        files = (*sdm_normals, f"{name}/{{view}}.mat", f"{name}/{{view}}")
        if any(find(folder, pattern) for pattern in sdm_albedo):
            return replace(other, normal=Normal(files=files), albedo=Albedo(files=sdm_albedo))
        frame = None if "_space" in Path(name).name.lower() else self.normal.frame
        return replace(other, normal=Normal(files=files, frame=frame))

    def truth(self, folder: Path) -> TruthFiles:
        normals = any(find(folder, each, depth=depth) for each in listed(self.true_normal.files) for depth in (1, 2))
        truth = TruthFiles(first_file(folder, self.true_mesh.file), first_file(folder, self.true_scan.file), normals)
        for key, found in zip(("true_mesh", "true_scan", "true_normal"), truth, strict=True):
            self.keep_promise(key, found, folder)
        return truth

    def keep_promise(self, key: str, found: object, folder: Path) -> None:
        if key in self.promised and not found:
            raise ReconError(
                f"capture.yaml: no file in {folder} fits '{key}'. Correct its pattern: it starts from that folder, "
                "and {view} stands for the name of a camera"
            )


SECTIONS: dict[str, Any] = {each.name: each.type for each in fields(Layout)[:-1]}
PATTERNS = {key: [each.name for each in fields(kind) if each.type == Patterns] for key, kind in SECTIONS.items()}


class Declaration:
    """The content of a `capture.yaml`."""

    def __init__(self, path: Path) -> None:
        self.path, tree = path, _lowered(read_yaml(path))
        self.layout: str | None = str(tree.pop("layout", None) or "").lower() or None
        if (version := tree.pop("format", FORMAT)) != FORMAT:
            raise ReconError(f"{path} has format {version}, and recon reads {FORMAT}. To name a reader, use 'layout'")
        try:
            reject_unknown(tree, [*SECTIONS, "layout", "format"], "")
            self.sections = {key: _section(key, given) for key, given in tree.items()}
        except ReconError as error:
            raise ReconError(f"{path}: {error}") from error
        self.names_cameras = "file" in self.sections.get("cameras", {})

    def amend(self, layout: Layout) -> Layout:
        if self.names_cameras and not self.layout:
            layout = Layout.around(layout.cameras)
        for key, given in self.sections.items():
            main = [given[name] for name in PATTERNS[key] if name in given and name not in SUPPLEMENTS]
            # Other files than the layout's own do not share their conventions.
            section = SECTIONS[key](**dict.fromkeys(PATTERNS[key], ())) if main else getattr(layout, key)
            promised = layout.promised | {key} if any(main) else layout.promised
            layout = replace(layout, **{key: replace(section, **given)}, promised=promised)
        return layout


def _section(key: str, given: Any) -> dict[str, Any]:
    if given is None:
        return dict.fromkeys(PATTERNS[key], ())
    if not isinstance(given, dict):
        given = {"mosaic" if key == "polar" and "{angle}" not in str(given) else PATTERNS[key][0]: given}
    given = _lowered(given)
    named = {name: given.pop(name) or [] for name in PATTERNS[key] if name in given}
    for name, value in named.items():
        patterns = value if isinstance(value, list) else [value]
        if not all(isinstance(each, str) and "\0" not in each for each in patterns):
            raise ReconError(f"{key}.{name} must be a path or a list of them, in quotes if it begins with {{")
    given = {name: value.lower() if isinstance(value, str) else value for name, value in given.items()}
    checked = validate(SECTIONS[key], given, f"{key}.")
    return named | {name: checked[name] for name in given}


def _lowered(tree: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in tree.items()}
