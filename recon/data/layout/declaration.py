"""`capture.yaml`: the user's amendments to a layout. See docs/capture-yaml.md."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any, get_type_hints

from recon.data.layout import Layout
from recon.data.paths import Patterns
from recon.errors import ReconError
from recon.options import reject_unknown, validate
from recon.presets import read_yaml

NAME, FORMAT = "capture.yaml", 1
SECTIONS = {name: kind for name, kind in get_type_hints(Layout).items() if name != "promised"}
# Patterns that go with a section's main files, and name nothing to read by themselves.
SUPPLEMENTS = {"corrections", "ambient", "order", "degree"}


class Declaration:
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

    @property
    def names_cameras(self) -> bool:
        return "file" in self.sections.get("cameras", {})

    def amend(self, layout: Layout) -> Layout:
        if self.names_cameras and not self.layout:
            layout = Layout.around(layout.cameras)
        for key, given in self.sections.items():
            section, patterns = getattr(layout, key), _patterns(key)
            if main := [name for name in patterns if name in given and name not in SUPPLEMENTS]:
                # Other files than the layout's own do not share their conventions.
                section = SECTIONS[key](**dict.fromkeys(patterns, ()))
            promised = layout.promised | {key} if any(given[name] for name in main) else layout.promised
            layout = replace(layout, **{key: replace(section, **given)}, promised=promised)
        return layout


def _patterns(key: str) -> list[str]:
    return [field.name for field in fields(SECTIONS[key]) if field.type == Patterns]


def _section(key: str, given: Any) -> dict[str, Any]:
    patterns = _patterns(key)
    if given is None:
        return dict.fromkeys(patterns, ())
    if not isinstance(given, dict):
        given = {"mosaic" if key == "polar" and "{angle}" not in str(given) else patterns[0]: given}
    given = _lowered(given)
    named = {name: given.pop(name) or [] for name in patterns if name in given}
    for name, value in named.items():
        if not all(
            isinstance(each, str) and "\0" not in each for each in (value if isinstance(value, list) else [value])
        ):
            raise ReconError(f"{key}.{name} must be a path or a list of them, in quotes if it begins with {{")
    given = {name: value.lower() if isinstance(value, str) else value for name, value in given.items()}
    checked = validate(SECTIONS[key], given | dict.fromkeys({"file"} & {*patterns}, "file"), f"{key}.")
    return named | {name: checked[name] for name in given}


def _lowered(tree: dict[Any, Any]) -> dict[str, Any]:
    return {str(key).lower(): value for key, value in tree.items()}
