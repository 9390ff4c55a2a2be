"""The fixed values at which formulas are compared."""

import itertools
import random
from collections.abc import Sequence
from fractions import Fraction

from ..notation.tree import Node, symbols, uses, walk
from ..values.arithmetic import Number
from ..values.evaluate import Evaluator, Values, landmarks

_DISCRETE = (
    "floor",
    "ceil",
    "factorial",
    "factorial2",
    "gamma",
    "binom",
    "mod",
    "gcd",
    "lcm",
    "cases",
)
_COUNTS = frozenset("ijklmnpN")
_REALS = (Fraction(7, 3), 3, Fraction(1, 5), Fraction(13, 2), Fraction(5, 8), 2, Fraction(37, 4))
_NEGATIVES = (Fraction(-5, 4), -2, Fraction(-18, 7))


def given_symbols(trees: Sequence[Node], evaluator: Evaluator) -> list[Values]:
    """Values for the problem's own symbols, which are lengths, counts and the like: positive."""
    names = sorted(symbols(*trees))
    if not names:
        return [{}]
    if names == ["i"] and not uses(trees, *_DISCRETE):
        return [{"i": evaluator.constant("i")}]
    if uses(trees, "sum", "prod"):
        return _draw(names, range(1, 13), 12)
    alternates = any(
        part.op == "pow" and symbols(part.args[1]) and not symbols(part.args[0])
        for tree in trees
        for part in walk(tree)
    )
    if uses(trees, *_DISCRETE):
        whole = [
            *range(1, 73),
            81,
            97,
            100,
            101,
            121,
            127,
            128,
            129,
            *_around_cases(trees, evaluator),
        ]
        drawn = _draw(names, whole, len(whole))
        drawn += _draw(names, (1, 2, 3), 20) if len(names) > 1 else []
        real = [name for name in names if name in "xyz" and uses(trees, "floor", "ceil")]
        return drawn + ([{**drawn[3], **one} for one in _draw(real, _REALS, 7)] if real else [])
    if alternates:
        return _draw(names, range(1, 17), 16)
    spread = [*_REALS, *(Fraction(n, 11) for n in (1, 3, 4, 6, 9, 10, 13, 17, 20, 150, 321)), 41]
    signed = uses(trees, "abs") and len(names) == 1
    return _draw(names, [*spread, *_NEGATIVES] if signed else spread, 19 + 3 * signed)


def arguments(
    names: Sequence[str], given: Sequence[str], trees: Sequence[Node], evaluator: Evaluator
) -> list[Values]:
    """Values for a function's arguments, and for the problem's symbols that it mentions."""
    if set(names) <= _COUNTS:
        pool: list[Number] = [*range(1, 9), 12, 25]
    else:
        pool = [*_REALS, *_NEGATIVES]
    rows = sorted(_draw([*names, *given], pool, len(pool)), key=lambda row: min(row.values()) < 0)
    if uses(trees, "cases"):
        special = [0, 2, 4, *_around_cases(trees, evaluator)] if len(names) == 1 else [0, 2, 4]
        grid = itertools.islice(itertools.product(special, repeat=len(names)), 100)
        rows = [{name: abs(x) for name, x in row.items()} for row in rows] if names[1:] else rows
        rows += [{**rows[0], **dict(zip(names, row, strict=True))} for row in grid]
    return rows


def _around_cases(trees: Sequence[Node], evaluator: Evaluator) -> list[Number]:
    marks = [mark for mark in landmarks(trees, evaluator) if mark > 0]
    return [x for mark in marks[:20] for x in (mark - 1, mark, mark + 1) if x > 0]


def _draw(names: Sequence[str], pool: Sequence[Number], count: int) -> list[Values]:
    """Each name takes all the pool's values, in an order of its own."""
    columns = {}
    for name in names:
        # random() is the one method whose results Python promises never to change.
        chance = random.Random(name.encode(errors="replace"))
        values = (0, 1) if name.startswith("?") else pool
        column = list(itertools.islice(itertools.cycle(values), count))
        columns[name] = sorted(column, key=lambda _: chance.random())
    return [{name: column[row] for name, column in columns.items()} for row in range(count)]
