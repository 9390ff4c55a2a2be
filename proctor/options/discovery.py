"""Finding the options that installed packages declare, and grouping them for `--help`."""

import argparse
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.options.option import Option, long_spelling

FIRST_RUN = ("model", "base-url", "data", "harness", "max-tasks", "max-tokens", "run-id")


def declared_in(modules: Iterable[object], known: Sequence[Option[Any]] = ()) -> list[Option[Any]]:
    """The options that these modules hold as constants, after those already `known`."""
    found = {option.name: option for option in known}
    for module in modules:
        for member in getattr(module, "__dict__", {}).values():
            if isinstance(member, Option) and found.setdefault(member.name, member) is not member:
                raise ProctorError(f"Two options are named --{member.name}. Rename yours.")
    return list(found.values())


@cache
def _modules() -> list[object]:
    return [registry.load("options", name) for name in registry.names("options")]


@cache
def declared() -> tuple[Option[Any], ...]:
    """Every option of the modules in the entry point group `proctor.options`."""
    return tuple(declared_in(_modules()))


def sections(options: Sequence[Option[Any]]) -> dict[str, list[Option[Any]]]:
    """The options under the headings of `--help`. A module names its heading as `TITLE`."""
    left = {option.name: option for option in options}
    found = {"a first run": [left.pop(name) for name in FIRST_RUN]}
    ours_first = sorted(_modules(), key=lambda m: getattr(m, "__package__", "") != __package__)
    for module in ours_first:
        own = [left.pop(o.name) for o in declared_in([module]) if o.name in left]
        found.setdefault(getattr(module, "TITLE", "other options"), []).extend(own)
    found.setdefault("other options", []).extend(left.values())
    return {title: members for title, members in found.items() if members}


def installed() -> str:
    """The names that `-k`, `--harness` and `--scorer` choose from, as lines for `--help`."""
    kinds: tuple[registry.Kind, ...] = ("benchmarks", "harnesses", "scorers")
    return "\n".join(f"{kind.capitalize()}: {', '.join(registry.names(kind))}." for kind in kinds)


def add_arguments(
    parser: argparse._ActionsContainer, options: Iterable[Option[Any]], shown: Sequence[str] = ()
) -> None:
    """Give a `proctor` command some options. Read them with `Options.from_arguments`.

    With `shown`, its help lists only the options of those names.
    """
    for option in options:
        for name, settings in option.arguments():
            hidden: dict[str, Any] = settings | {"help": argparse.SUPPRESS}
            parser.add_argument(
                name, **(hidden if shown and option.name not in shown else settings)
            )
            parser.add_argument(long_spelling(name), **hidden)
