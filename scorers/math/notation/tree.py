"""The syntax tree of expressions and conditions. Model text never becomes anything else."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction


class Unreadable(Exception):
    """The rules cannot settle this text. The message says why, in a few words."""


@dataclass(frozen=True, slots=True)
class Node:
    op: str
    args: tuple[Node, ...] = ()
    name: str = ""
    """A symbol's or function's name, or the index of a sum or product."""
    value: int | Fraction = 0


def node(op: str, *args: Node, name: str = "") -> Node:
    return Node(op, args, name)


def number(value: int | Fraction) -> Node:
    return Node("number", value=int(value) if value.denominator == 1 else value)


def symbol(name: str) -> Node:
    return Node("symbol", name=name)


def negative(term: Node) -> Node:
    return node("mul", number(-1), term)


def minus(left: Node, right: Node) -> Node:
    return node("add", left, negative(right))


def divide(top: Node, bottom: Node) -> Node:
    return node("mul", top, node("pow", bottom, number(-1)))


def has_property(name: str, subject: Node, *more: Node) -> Node:
    return node("is", subject, *more, name=name)


UNKNOWN = symbol("_")
"""What a description such as "all odd primes" is about."""


def walk(tree: Node) -> Iterator[Node]:
    yield tree
    for child in tree.args:
        yield from walk(child)


def uses(trees: Iterable[Node], *kinds: str) -> bool:
    """Whether any of these operations, functions or properties occurs."""
    return any(
        part.op in kinds or (part.op in ("call", "is") and part.name in kinds)
        for tree in trees
        for part in walk(tree)
    )


def symbols(*trees: Node) -> set[str]:
    """The free symbols. Within a sum over i, neither i nor p_i is free."""
    found: set[str] = set()
    for tree in trees:
        if tree.op == "symbol":
            found.add(tree.name)
        elif tree.op in ("sum", "prod", "exists"):
            body, *limits = tree.args
            found |= {s for s in symbols(body) if s.rpartition("_")[2] != tree.name}
            found |= symbols(*limits)
        else:
            found |= symbols(*tree.args)
    return found


def substitute(tree: Node, values: Mapping[str, Node]) -> Node:
    if tree.op == "symbol":
        return values.get(tree.name, tree)
    if tree.op in ("sum", "prod", "exists"):
        values = {name: value for name, value in values.items() if name != tree.name}
    return Node(tree.op, tuple(substitute(arg, values) for arg in tree.args), tree.name, tree.value)


def size(tree: Node, limit: int) -> int:
    """The number of nodes, counted no further than `limit`."""
    return sum(1 for _ in zip(range(limit), walk(tree), strict=False))


def width(tree: Node) -> int:
    """How many numbers the value holds: 1, or the length of a tuple."""
    if tree.op == "tuple":
        return sum(map(width, tree.args))
    if tree.op in ("group", "brackets", "add", "mul", "cases"):
        return max(map(width, tree.args))
    return 1
