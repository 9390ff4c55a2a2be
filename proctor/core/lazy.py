"""Public modules whose names load on first use, so that a command starts quickly."""

import importlib
import re
import sys
from collections.abc import Callable
from pathlib import Path

_REEXPORT = re.compile(r"^ +from ([\w.]+) import \(?\s*(\w+) as \2\b", re.MULTILINE)


def exports(module: str) -> tuple[list[str], Callable[[str], object]]:
    """A module's `__all__` and `__getattr__`, from the imports that it has for type checkers."""
    source = Path(str(sys.modules[module].__file__)).read_text(encoding="utf-8")
    homes = {name: home for home, name in _REEXPORT.findall(source)}

    def load(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return getattr(importlib.import_module(homes[name]), name)

    return list(homes), load
