"""Finding benchmarks, harnesses, scorers, runtimes, gates and options through entry points."""

import difflib
import sys
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, Literal

from proctor.core.errors import ProctorError

Kind = Literal["benchmarks", "harnesses", "scorers", "runtimes", "gates", "options", "exporters"]


# Reading every installed package's metadata is slow, so it is done once for all kinds.
_installed = cache(entry_points)


@cache
def _points(kind: Kind) -> dict[str, EntryPoint]:
    return {point.name: point for point in _installed().select(group=f"proctor.{kind}")}


def names(kind: Kind) -> list[str]:
    return sorted(_points(kind))


def check(kind: Kind, name: str) -> None:
    """Refuse a name that nothing is registered under, without importing anything."""
    if name not in _points(kind) and ":" not in name:
        close = difflib.get_close_matches(name, names(kind), n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise ProctorError(
            f"{name!r} is not one of the installed {kind}. {hint}"
            f"Choose from {', '.join(names(kind))}, or give your own as module:name."
        )


def load(kind: Kind, name: str) -> Any:
    """The object registered as `name`, or the one that `module:attribute` names."""
    check(kind, name)
    point = _points(kind).get(name) or EntryPoint(name, name, kind)
    if name not in _points(kind) and str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))  # Last, so that no file there hides a library.
    try:
        return point.load()
    except (ImportError, AttributeError) as error:
        raise ProctorError(
            f"Cannot load {point.value}: {error}. Check that it is in this folder, or installed."
        ) from error
