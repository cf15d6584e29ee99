"""Fields, samplers, the renderer, and components that loss terms share."""

import warnings

# Its docstrings have stray backslashes.
warnings.filterwarnings("ignore", category=SyntaxWarning, module=".*nerfacc")
