"""What an ellipsis stands for in a sum or a product."""

import itertools

from .tree import Node, Unreadable, divide, minus, node, number, symbol

_INDEX = "#"


def close_series(op: str, parts: list[Node], dots: int) -> Node:
    """Turn `a, b, ..., z` into a sum or product over the one thing in which its terms differ."""
    before, after = parts[:dots], parts[dots + 1 :]
    if not before or not after or any(part.op == "..." for part in after):
        raise Unreadable("an ellipsis has no end")
    ends: set[tuple[Node, Node]] = set()
    term = _generalise(before[-1], after[0], ends)
    if len(ends) != 1:
        raise Unreadable("the terms around an ellipsis follow no clear rule")
    first, last = ends.pop()
    earlier = _indices(before[-2::-1], before[-1], term)
    later = _indices(after[1:], after[0], term)
    known = [*reversed(earlier), first]
    numbers = [part.value for part in known if part.op == "number"]
    if len({b - a for a, b in itertools.pairwise(numbers)}) > 1:
        raise Unreadable("the terms around an ellipsis follow no clear rule")
    first, last = known[0], later[-1] if later else last
    if known[1:] and numbers[:2] != [first.value, first.value + 1]:
        step = minus(known[1], first)
        term = _replace(term, node("add", first, node("mul", step, symbol(_INDEX))))
        first, last = number(0), divide(minus(last, first), step)
    series = node("sum" if op == "add" else "prod", term, first, last, name=_INDEX)
    return node(op, *before[: -len(known)], series, *after[1 + len(later) :])


def _indices(parts: list[Node], neighbour: Node, term: Node) -> list[Node]:
    """The index of each of the parts, for as long as they are instances of the term."""
    if term == symbol(_INDEX):
        return [_bare(part) for part in parts]
    found = []
    for part in parts:
        differences: set[tuple[Node, Node]] = set()
        if _generalise(part, neighbour, differences) != term or len(differences) != 1:
            break
        found.append(differences.pop()[0])
    return found


def _generalise(one: Node, other: Node, differences: set[tuple[Node, Node]]) -> Node:
    one, other = _bare(one), _bare(other)
    if one == other:
        return one
    if one.op == other.op == "symbol" and "_" in one.name and "_" in other.name:
        (base, _, low), (same, _, high) = one.name.partition("_"), other.name.partition("_")
        if base == same:
            differences.add((_subscript(low), _subscript(high)))
            return symbol(f"{base}_{_INDEX}")
    alike = (one.op, one.name, len(one.args)) == (other.op, other.name, len(other.args))
    if alike and one.args:
        pairs = zip(one.args, other.args, strict=True)
        return node(one.op, *(_generalise(a, b, differences) for a, b in pairs), name=one.name)
    differences.add((one, other))
    return symbol(_INDEX)


def _bare(tree: Node) -> Node:
    return _bare(tree.args[0]) if tree.op == "group" else tree


def _subscript(text: str) -> Node:
    return number(int(text)) if text.isdecimal() else symbol(text)


def _replace(term: Node, index: Node) -> Node:
    if term == symbol(_INDEX):
        return index
    if term.op == "symbol" and term.name.endswith(_INDEX):
        raise Unreadable("subscripts around an ellipsis do not rise by one")
    return Node(term.op, tuple(_replace(arg, index) for arg in term.args), term.name, term.value)
