"""The exceptions that users are meant to see."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from recon.training.checkup import Report


class ReconError(Exception):
    """Bad input or a failed run. The message names the cause and the fix; the command line exits with status 2."""


class CheckError(ReconError):
    """`check` found a fault."""

    def __init__(self, message: str, report: "Report") -> None:
        super().__init__(message)
        self.report = report


# torch on a CPU, CUDA and Triton, cuBLAS, C++ and OpenCV mostly raise general errors.
EXHAUSTED = r"DefaultCPUAllocator|out of memory|ALLOC_FAILED|bad_alloc|Insufficient memory"


@contextmanager
def on_memory_error(fix: str = "Use fewer views, smaller images or a smaller mesh") -> Iterator[None]:
    """Also a decorator. The innermost one gives the fix, even if a reader has blamed its file."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ if isinstance(error, ReconError) else error
        if isinstance(cause, MemoryError) or (not isinstance(cause, OSError) and re.search(EXHAUSTED, str(cause))):
            raise ReconError(f"out of {'GPU ' * bool(re.search('CUDA|CUBLAS', str(cause)))}memory. {fix}") from None
        raise
