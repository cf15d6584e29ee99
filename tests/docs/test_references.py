"""What the docs point to exists: pages, headings, scripts and options."""

import re

import pytest

from recon.cli import main
from tests.docs.pages import BLOCKS, PAGES, ROOT


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_scripts(page):
    text = page.read_text()
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"
    for script in re.findall(r"experiments[./]([\w-]+)", text):
        assert list(ROOT.glob(f"experiments/{script}.*")), script


@pytest.mark.parametrize(
    "block",
    [each for each in BLOCKS if each.text.startswith("recon ") and each.language == "text"],
    ids=lambda block: block.page,
)
def test_usage_lines_name_real_options(block, capsys):
    for verb, rest in re.findall(r"^recon (\w+)(.*(?:\n .*)*)", block.text, re.M):
        with pytest.raises(SystemExit, match="0"):
            main([verb, "--help"])
        assert set(re.findall(r"--[\w-]+", rest)) <= set(re.findall(r"--[\w-]+", capsys.readouterr().out))
