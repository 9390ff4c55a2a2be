"""Which fixtures a test will get. pytest has no public way to ask, so its private one is here."""

from collections.abc import Mapping, Sequence
from typing import Any

import pytest

from proctor.plugin.marks import ROWS

Definitions = Mapping[str, Sequence[pytest.FixtureDef[Any]]]


def definitions(node: pytest.Function) -> Definitions:
    """For each name, its definitions that will run, the outermost override last."""
    found = {}
    for name, chain in node._fixtureinfo.name2fixturedefs.items():
        # An override reaches the definition below it only by asking for its own name.
        first = len(chain) - 1
        while first > 0 and name in chain[first].argnames:
            first -= 1
        found[name] = chain[first:]
    return found


def parameter_ids(item: pytest.Function) -> Sequence[str]:
    """The part of the test's id that each of its parametrizations gave."""
    return item.callspec._idlist


def is_ours(definition: pytest.FixtureDef[Any]) -> bool:
    return str(definition.func.__module__).startswith("proctor.fixtures.")


def give_way(session: pytest.Session) -> None:
    """Let any other plugin's fixture outrank one of ours with its name, whichever loaded first.

    An eval still gets ours, but for `client`, by which it means a web framework's.
    """
    manager = session._fixturemanager
    find = manager.getfixturedefs

    def ours_lowest(name: str, node: Any) -> Sequence[pytest.FixtureDef[Any]] | None:
        found = find(name, node)
        if found and found[1:] and (name == "client" or not node.get_closest_marker(ROWS)):
            return sorted(found, key=lambda definition: not is_ours(definition))
        return found

    manager.getfixturedefs = ours_lowest  # type: ignore[method-assign,assignment]
