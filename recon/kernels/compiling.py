"""Numba's cache only saves time, so a read-only install or a full disk must not stop a run.

It notices edits only to a kernel's own file. After editing what a kernel imports, delete the `__pycache__` beside it.
"""

import logging
from collections.abc import Callable
from functools import cache
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


@cache
def _warn() -> None:
    logging.getLogger(__name__).warning("Kernels cannot be cached. Set NUMBA_CACHE_DIR to a folder with room")


class _Cache(FunctionCache):
    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except OSError:
            _warn()


def cached_jit(**options: bool) -> Callable[[Callable], Any]:
    def decorate(function: Callable) -> Any:
        dispatcher = njit(nogil=True, error_model="numpy", **options)(function)
        try:
            dispatcher._cache = _Cache(function)  # What `cache=True` does.
        except RuntimeError:  # Neither the install nor the user's cache folder can be written.
            _warn()
        return dispatcher

    return decorate
