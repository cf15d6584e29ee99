"""The one exception that users are meant to see."""


class ReconError(Exception):
    """Bad input or a failed run. The message names the cause and the fix; the command line exits with status 2."""
