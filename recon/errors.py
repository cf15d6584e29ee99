"""The exceptions that users are meant to see."""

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
