"""Text files as people save them, and clear messages from parsers."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from recon.errors import ReconError

MAX_BYTES, MAX_TABLE_BYTES = 1 << 28, 1 << 22
MAX_ITEMS = 1 << 22
ORDERS = (("x", "y", "z"), ("r", "g", "b"), ("red", "green", "blue"))
SEPARATORS = r"""[\s,;"']+"""


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever a parser raises on a damaged file into a message."""
    try:
        with np.errstate(divide="raise", over="raise", invalid="raise"):
            yield
    except ReconError:
        raise
    except Exception as error:  # Each parser fails in its own ways.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise ReconError(f"{path} is truncated or is not {kind} ({cause}). Export it again") from error


def read_bytes(path: Path, limit: int = MAX_BYTES, openers: bytes = b"") -> bytes:
    """Each of `openers` begins a line, element or container, which takes far more memory than its text."""
    if not path.is_file():
        raise ReconError(f"{path} is missing. Restore it")
    if path.stat().st_size > limit:
        raise ReconError(f"{path} is over {limit:,} bytes, the limit. Remove what is not needed from it")
    content = path.read_bytes()
    if sum(map(content.count, openers)) > MAX_ITEMS:
        raise ReconError(f"{path} has over {MAX_ITEMS:,} items, the limit. Remove what is not needed from it")
    return content


def read_json(path: Path, limit: int = MAX_BYTES) -> Any:
    try:
        return json.loads(read_bytes(path, limit, b"[{"))
    except (ValueError, RecursionError) as error:
        raise ReconError(f"{path} is not valid JSON: {error}") from error


def read_lines(path: Path, limit: int = MAX_TABLE_BYTES) -> list[tuple[int, str]]:
    """Those that are neither empty nor comments, with their numbers."""
    try:
        lines = read_bytes(path, limit, b"\r\n").decode("utf-8-sig").splitlines()
    except UnicodeError as error:
        raise ReconError(f"{path} is not UTF-8 text. Save it as UTF-8") from error
    stripped = (line.strip(" \t\xa0,;\"'") for line in lines)
    return [(number, line) for number, line in enumerate(stripped, 1) if line and line[0] not in "#%"]


def is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?", text, re.IGNORECASE))


def read_rows(path: Path) -> list[list[float]]:
    """Rows of numbers, under any titles. Columns that are titled x, y and z, or as colours, are put in that order."""
    rows: list[list[float]] = []
    title: list[str] = []
    for number, line in read_lines(path):
        fields = re.split(SEPARATORS, line)
        numeric = list(map(is_number, fields))
        if not rows and not all(numeric) and (not any(numeric) or re.search(r"(?i)\b(?!nan|inf)[^\W\d]", line)):
            title = [field.lower() for field in fields]
            continue
        if re.search(r"\d,\d", line) and re.search(r"\d\"?(;|\s+[^\s,])", line):
            raise ReconError(f"{path}, line {number}: '{line[:60]}' has commas within numbers. Write 1234.5")
        if not (all(numeric) and all(abs(float(field)) < 1e30 for field in fields)):
            raise ReconError(f"{path}, line {number}: '{line[:60]}' must hold only finite numbers. Correct it")
        rows.append([float(field) for field in fields])
    for names in ORDERS:
        if sorted(title) == sorted(names):
            return [[row[title.index(name)] for name in names] if len(row) == 3 else row for row in rows]
    return rows


def as_table(rows: list[list[float]], widths: tuple[int, ...], path: Path) -> np.ndarray:
    """Every row must have the same one of `widths`."""
    wanted = " or ".join(map(str, widths))
    if not rows:
        raise ReconError(f"{path} has no rows of numbers. Give {wanted} numbers a row")
    for number, row in enumerate(rows, 1):
        if len(row) not in widths or len(row) != len(rows[0]):
            raise ReconError(f"{path}: row {number} of the table has {len(row)} numbers. Give {wanted} in every row")
    return np.array(rows)
