"""Finding the class behind a name in config: a module of one of our packages, or an import path."""

import inspect
import pkgutil
import sys
from importlib import import_module
from typing import Any

from recon.errors import ReconError


def built_in(base: type) -> list[str]:
    """The names of the modules in `base`'s package. Each defines one subclass."""
    return sorted(module.name for module in pkgutil.iter_modules(sys.modules[base.__module__].__path__))


def find(base: type, name: Any, key: str, *, trusted: bool = True) -> Any:
    """The subclass of `base` that `name` stands for, as given at config key `key`.

    Importing runs code, so a name that is not `trusted` may only refer to a module that is already imported.
    """
    if name in built_in(base):
        module = import_module(f"{base.__module__}.{name}")
        classes = (member for _, member in inspect.getmembers(module, inspect.isclass))
        return next(each for each in classes if issubclass(each, base) and each.__module__ == module.__name__)
    module_name, _, class_name = str(name).rpartition(".")
    if not module_name or module_name.startswith("."):
        raise ReconError(
            f"{key}: unknown {base.__name__.lower()} '{name}'. Use one of {', '.join(built_in(base))}, "
            "or give the import path of your own class (package.module.Class)"
        )
    if not trusted and module_name not in sys.modules:
        raise ReconError(
            f"{key}: the run names {name}, and stored runs never run code. If you trust it, "
            f"import {module_name} in Python first, or train with the run's config.yaml as --config"
        )
    try:
        found = getattr(import_module(module_name), class_name)
    except (ImportError, AttributeError) as error:
        raise ReconError(f"{key}: cannot import {name}: {error}. Check the path, and install its package") from error
    if not (inspect.isclass(found) and issubclass(found, base)) or inspect.isabstract(found):
        raise ReconError(f"{key}: {name} must be a concrete subclass of {base.__module__}.{base.__name__}")
    return found
