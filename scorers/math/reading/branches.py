"""The one form that every answer takes: a union of branches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from ..notation.tree import (
    UNKNOWN,
    Node,
    Unreadable,
    has_property,
    node,
    size,
    substitute,
    symbol,
    symbols,
)

MAX_BRANCHES = 200
MAX_NODES = 4000


@dataclass(frozen=True)
class Branch:
    """A value, for all values of its parameters that meet the conditions.

    `3` has neither. `n = 4k+3` has a parameter. "All odd primes" and `(0, 1]` are `described`:
    their value is the unknown itself, and the conditions say everything.
    """

    value: Node
    conditions: tuple[Node, ...] = ()
    names: tuple[str, ...] = ()
    """What stands left of the equals sign, one name for each component."""
    arguments: tuple[str, ...] = ()
    """The x of `f(x) = ...`."""
    described: bool = False
    family: bool = False
    """The symbols in the value range over their values, rather than being given."""
    qualifier: str = ""
    """The word that brought in its conditions, such as `if`."""
    unit: str = ""

    @property
    def parameters(self) -> set[str]:
        return symbols(self.value) - set(self.arguments)

    @property
    def is_constant(self) -> bool:
        return not symbols(self.value)

    def given(self, *conditions: Node) -> Branch:
        return replace(self, conditions=(*self.conditions, *conditions))

    def substituted(self, values: Mapping[str, Node]) -> Branch:
        value, *conditions = (substitute(tree, values) for tree in (self.value, *self.conditions))
        if size(node("and", value, *conditions), MAX_NODES) >= MAX_NODES:
            raise Unreadable("it grows too large when its definitions are filled in")
        return replace(self, value=value, conditions=tuple(conditions))


def described(*conditions: Node) -> Branch:
    return Branch(UNKNOWN, conditions, described=True)


def integers(*conditions: Node) -> Branch:
    return described(has_property("integer", UNKNOWN), *conditions)


def membership(subject: Node, branches: Sequence[Branch]) -> Node:
    """The condition that `subject` is one of the things that the branches give."""
    return node("or", *(_member(subject, branch) for branch in branches))


def _member(subject: Node, branch: Branch) -> Node:
    if branch.described and branch.value.op == "symbol":
        return node("and", *branch.substituted({branch.value.name: subject}).conditions)
    if branch.family and len(branch.parameters) == 1:
        bound = branch.substituted({min(branch.parameters): symbol("#k")})
        body = node("and", node("=", subject, bound.value), *bound.conditions)
        return node("exists", body, name="#k")
    return node("and", node("=", subject, branch.value), *branch.conditions)


def limited(branches: list[Branch]) -> list[Branch]:
    if len(branches) > MAX_BRANCHES:
        raise Unreadable(f"it has more than {MAX_BRANCHES} parts")
    return branches
