"""The methods that ship in `configs/`, and reading and merging YAML."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import yaml

from recon.errors import ReconError

FOLDER = Path(__file__).with_name("configs")
PAPER = "+paper"
MAX_BYTES, MAX_DEPTH, MAX_VALUES = 1 << 20, 16, 100_000


@cache
def _headers() -> dict[str, Any]:
    headers = {path.stem: read_yaml(path)["preset"] for path in sorted(FOLDER.glob("*.yaml"))}
    return dict(sorted(headers.items(), key=lambda item: item[1]["rank"]))


def methods() -> dict[str, str]:
    """Each preset's name and summary, in the order that `train` tries them when no method is given."""
    return {name: header["summary"] for name, header in _headers().items()}


def suits(name: str, cues: set[str]) -> bool:
    """Whether `train` may choose this preset unasked. Its header may list the mixes of cues that it is for."""
    return any(cues.issuperset(mix) for mix in _headers()[name].get("chosen_for", [[]]))


def without_masks(name: str) -> dict[str, Any]:
    """The layer that fits a preset to a capture without masks. Empty if it cannot do without them."""
    return dict(_headers()[name.removesuffix(PAPER)].get("without_masks", {}))


def grows(name: str) -> bool:
    """Whether the preset draws more rays from larger images."""
    return bool(_headers()[name.removesuffix(PAPER)].get("grows"))


def preset(name: str) -> dict[str, Any]:
    """`NAME+paper` lays the published settings over the preset."""
    if (base := str(name).removesuffix(PAPER)) not in _headers():
        raise ReconError(f"unknown method '{name}'. Use one of {', '.join(methods())}")
    tree = {key: value for key, value in read_yaml(FOLDER / f"{base}.yaml").items() if key != "preset"}
    if base != name:
        if not (overlay := FOLDER / "paper" / f"{base}.yaml").is_file():
            raise ReconError(f"{base} is our own method, and has no published settings. Drop {PAPER}")
        tree = merge(tree, read_yaml(overlay))
    return tree | {"method": name}


def merge(base: Mapping[str, Any], layer: Mapping[str, Any]) -> dict[str, Any]:
    """A deep merge. An entry whose `type` changes is replaced whole, since the old options belong to the old class."""
    merged = dict(base)
    for key, value in layer.items():
        old = merged.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            same_type = "type" not in value or value["type"] == old.get("type", key)
            value = merge(old, value) if same_type else value
        merged[key] = value
    return merged


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ReconError(f"cannot read {path}: {error.strerror}. Check the path") from error
    if len(content) > MAX_BYTES:
        raise ReconError(f"{path} is over {MAX_BYTES:,} bytes, the limit for a config")
    tree = parse_yaml(content, str(path))
    if not isinstance(tree, dict | None):
        raise ReconError(f"{path} must hold a mapping, with lines like 'seed: 1'")
    return tree or {}


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        _check_limits(text, source)
        return yaml.safe_load(text)
    except (yaml.YAMLError, ValueError) as error:
        raise ReconError(f"{source} is not valid YAML: {error}") from error


def _check_limits(text: str | bytes, source: str) -> None:
    """Count values as they would be after expanding aliases, without expanding them."""
    count, sizes, opened = 0, {}, []
    for event in yaml.parse(text, yaml.SafeLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, count))
            sizes[event.anchor] = MAX_VALUES
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, start = opened.pop()
            sizes[anchor] = count - start
        count += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or count > MAX_VALUES:
            raise ReconError(f"{source} is past the limits for a config: {MAX_DEPTH} levels and {MAX_VALUES:,} values")
