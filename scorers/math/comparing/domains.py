"""What a problem takes for granted, such as that n is a positive integer."""

import re
from collections.abc import Sequence
from string import ascii_lowercase

from ..notation.tree import UNKNOWN, Node, has_property, symbol, symbols, uses, walk
from ..notation.vocabulary import words
from ..reading.branches import Branch

_WHOLE = words(
    "integer natural odd even prime composite primepower square cube squarefree multiple"
    " power divisor coprime"
)
_TUPLE = re.compile(r"\(\s*([a-zA-Z](?:\s*,\s*[a-zA-Z])+)\s*(?:\\right)?\)")
_BOUND = re.compile(r"integers?\s*\$?\s*([a-zA-Z])\s*(\\geq?(?:slant)?|≥|>=|>)\s*(\d{1,6})\s*\$")


def is_about_integers(reference: Sequence[Branch], reply: Sequence[Branch]) -> bool:
    """A letter such as n is taken for an integer, unless the reply gives it an interval."""
    interval = any(uses(branch.conditions, "real") for branch in reply)
    for branch in reference:
        if uses(branch.conditions, "real", "rational"):
            return False
        counted = set(branch.names) & {"n", "m", "N"} and branch.described and not interval
        ranges = branch.family and not branch.described
        if ranges and len(branch.parameters) > 1 and not uses(branch.conditions, *_WHOLE):
            return False
        if counted or ranges or uses(branch.conditions, *_WHOLE):
            return True
    return False


def over_integers(branch: Branch) -> Branch:
    """The branch with its unknowns taken as integers, unless it says that they are not."""
    if uses(branch.conditions, "real", "rational") or branch.is_constant:
        return branch
    whole = [has_property("integer", symbol(name)) for name in sorted(branch.parameters)]
    if branch.value.op != "tuple" and not branch.described and not branch.arguments:
        whole.append(has_property("integer", branch.value))
    return branch.given(*whole)


def speaks_of_nonpositives(branches: Sequence[Branch]) -> bool:
    """Whether an answer about integers takes a stand on zero and below."""
    for branch in branches:
        if branch.is_constant and _is_nonpositive(branch.value):
            return True
        if uses(branch.conditions, "nonzero") or _excludes_zero(branch):
            return True
        if not branch.described:
            continue
        parts = [part for condition in branch.conditions for part in walk(condition)]
        if uses(branch.conditions, "negative", "nonnegative", "nonpositive"):
            return True
        if {part.name or part.op for part in parts} - {"and", "or"} == {"integer", UNKNOWN.name}:
            return True
        if any(p.op in ("≤", "≥", "<") and any(map(_is_nonpositive, p.args)) for p in parts):
            return not any(p.op == "<" and p.args[0].op == "number" for p in parts)
    return False


def _excludes_zero(branch: Branch) -> bool:
    denials = [p for condition in branch.conditions for p in walk(condition) if p.op == "not"]
    equations = [part for denial in denials for part in walk(denial) if part.op == "="]
    return any(_is_nonpositive(equation.args[1]) for equation in equations)


def _is_nonpositive(tree: Node) -> bool:
    if tree.op == "number":
        return tree.value <= 0
    return tree.op == "mul" and not symbols(tree) and tree.args[0].value == -1


def least_allowed(question: str) -> int | None:
    """The 3 of "Find all integers $n \\ge 3$"."""
    asked = re.search(r"(?:Find|Determine) all[^.]{0,60}", question)
    bound = _BOUND.search(asked[0]) if asked else None
    return int(bound[3]) + (bound[2] == ">") if bound else None


def order_of_names(names: Sequence[str], question: str) -> tuple[list[str], bool]:
    """The order of a tuple's named components, and whether that order is certain."""
    for match in _TUPLE.finditer(question):
        listed = re.findall("[a-zA-Z]", match[1])
        if sorted(listed) == sorted(names):
            return listed, True
    ordered = sorted(names)
    if all(len(name) == 1 for name in names) and "".join(ordered) in ascii_lowercase:
        return ordered, True
    return list(names), False
