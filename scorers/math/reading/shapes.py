"""The last step of reading an answer: settling what shape its branches make together."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import replace

from ..notation.expression import ungroup
from ..notation.tree import UNKNOWN, Node, Unreadable, node, number, symbol, symbols
from .branches import Branch, limited
from .formulas import Style

# `n = 4k + 3` is a class of integers, while `y = 4x + 3` is one value.
_COUNTED, _COUNTERS = set("nNkmd"), set("kmtjlrsq")


def finish(branches: list[Branch], style: Style, bound: set[str], default: bool) -> list[Branch]:
    if special := _with_special_values(branches):
        return [special]
    if _is_piecewise(branches, default):
        return [_cases(branches)]
    if style.tuples:
        branches = limited([joined for run in _named_runs(branches) for joined in _tuples(run)])
    return [_settled(branch, bound, several=len(branches) > 1) for branch in branches]


def _with_special_values(branches: list[Branch]) -> Branch | None:
    """`f(x) = 1/x, f(0) = 0` is one function."""
    general = [branch for branch in branches if branch.arguments]
    if len(general) != 1 or len(branches) == 1 or not general[0].names:
        return None
    cases, place = [], node("tuple", *map(symbol, general[0].arguments))
    for branch in branches:
        name, _, inside = "".join(branch.names).partition("(")
        if name == general[0].names[0] and re.fullmatch(r"[-\d,]+\)", inside):
            point = node("tuple", *(number(int(part)) for part in inside[:-1].split(",")))
            cases.append(
                replace(general[0], value=branch.value, conditions=(node("=", place, point),))
            )
        elif branch is not general[0]:
            return None
    return _cases([*cases, *general])


def _is_piecewise(branches: list[Branch], default: bool) -> bool:
    if len(branches) < 2 or any(branch.described for branch in branches):
        return False
    if len({branch.names for branch in branches} - {()}) > 1:
        return False
    unconditional = [branch for branch in branches if branch.qualifier != "if"]
    if default or (len(unconditional) == 1 and not unconditional[0].conditions):
        return True
    if not all(branch.conditions and branch.qualifier for branch in branches):
        return False
    arguments = set(branches[0].arguments)
    about = [symbols(*branch.conditions) for branch in branches]
    if len({branch.conditions for branch in branches}) == 1 or not set.intersection(*about):
        return False
    if arguments:
        return all(names <= arguments for names in about)
    ranges = all(_is_class(b) or b.value.op == "tuple" for b in branches)
    return not ranges or any(branch.qualifier == "if" for branch in branches)


def _cases(branches: list[Branch]) -> Branch:
    if sum(not branch.conditions for branch in branches) > 1:
        raise Unreadable("several cases have no condition")
    ordered = sorted(branches, key=lambda branch: not branch.conditions)
    parts = [part for b in ordered for part in (b.value, node("and", *b.conditions))]
    return Branch(node("cases", *parts), names=branches[0].names, arguments=branches[0].arguments)


def _named_runs(branches: list[Branch]) -> Iterator[list[list[Branch]]]:
    """Stretches in which each name comes once, with all the values given for it."""
    run: list[list[Branch]] = []
    for names, group in itertools.groupby(branches, lambda branch: branch.names):
        values = list(group)
        usable = bool(names) and not any(branch.described for branch in values)
        if run and (not usable or any(names == earlier[0].names for earlier in run)):
            yield run
            run = []
        if usable:
            run.append(values)
        else:
            yield [values]
    if run:
        yield run


def _tuples(run: list[list[Branch]]) -> Iterator[Branch]:
    numbered = {values[0].names[0].partition("_")[0] for values in run if values[0].names}
    if len(run) == 1 or (len(numbered) == 1 and run[0][0].arguments):
        yield from itertools.chain(*run)
        return
    for parts in itertools.islice(itertools.product(*run), 1000):
        arguments = max((part.arguments for part in parts), key=len)
        parts = tuple(renamed(part, arguments) for part in parts)
        yield Branch(
            node("tuple", *(item for part in parts for item in components(part.value))),
            tuple(dict.fromkeys(one for part in parts for one in part.conditions)),
            names=tuple(name for part in parts for name in part.names),
            arguments=arguments,
        )


def components(value: Node) -> tuple[Node, ...]:
    value = ungroup(value)
    return value.args if value.op == "tuple" else (value,)


def renamed(branch: Branch, arguments: tuple[str, ...]) -> Branch:
    """The same function, written with other letters for its arguments."""
    if branch.arguments == arguments or len(branch.arguments) != len(arguments):
        return branch
    clashes = {name: symbol(f"{name}'") for name in branch.parameters & set(arguments)}
    letters = dict(zip(branch.arguments, map(symbol, arguments), strict=True))
    return replace(branch.substituted(clashes | letters), arguments=arguments)


def _is_class(branch: Branch) -> bool:
    counts = len(branch.names) == 1 and branch.names[0] in _COUNTED and not branch.arguments
    return counts and len(branch.parameters) == 1 and branch.parameters <= _COUNTERS


def _settled(branch: Branch, bound: set[str], *, several: bool) -> Branch:
    names = [part.name for part in components(branch.value) if part.op == "symbol"]
    only_names = len(set(names)) == len(components(branch.value))
    if not branch.described:
        bare = only_names and branch.conditions and not branch.arguments
        if not bare or branch.qualifier == "if" or (branch.names and len(names) == 1):
            ranges = bool(branch.conditions) and (several or branch.value.op != "symbol")
            ranges &= several or len(components(branch.value)) > 1 or len(branch.names) > 1
            family = bool(branch.parameters) and (branch.family or ranges or _is_class(branch))
            return replace(branch, family=family)
    elif not branch.qualifier:
        names = sorted(symbols(branch.value, *branch.conditions) - bound)
    if len(names) == 1:
        branch = replace(branch, names=branch.names or tuple(names))
        return replace(branch.substituted({names[0]: UNKNOWN}), described=True)
    return replace(branch, value=node("tuple", *map(symbol, names)), described=True)
