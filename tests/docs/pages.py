"""The fenced blocks of the README and the docs."""

import re
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

from recon.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


class Block(NamedTuple):
    page: str
    language: str
    text: str


BLOCKS = [
    Block(page.stem, *found)
    for page in PAGES
    for found in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
]


def blocks(page, language):
    return [block.text for block in BLOCKS if block[:2] == (page, language)]


def run(script, *settings):
    """Each line as it stands, in this process. `settings` shorten training."""
    lines = [shlex.split(line.removeprefix("PYTHONPATH=."), comments=True) for line in script.splitlines()]
    assert lines
    for program, *arguments in lines:
        if program == "cp":
            (shutil.copytree if arguments[0] == "-r" else shutil.copy)(*arguments[-2:])
            continue
        assert program == "recon"
        more = {"train": ["--overwrite", *settings], "sweep": settings}.get(arguments[0], [])
        assert main([*arguments, *more]) == 0, arguments
