"""What an ellipsis stands for in a list."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from ..notation.tree import UNKNOWN, Node, Unreadable, has_property, minus, node, number, symbol
from ..values.arithmetic import Undefined
from ..values.evaluate import Evaluator
from .branches import Branch, integers

_STEP = symbol("#n")


def continue_list(
    before: Sequence[Branch], after: Sequence[Branch], evaluator: Evaluator
) -> list[Branch]:
    """The members of `before, ..., after`. Leading terms that break the pattern stay apart."""
    terms = [_integer(branch.value, evaluator) for branch in before]
    if len(terms) == 1 and after:
        terms.append(terms[0] + 1)
    if len(terms) < 2 or terms[-1] == terms[-2]:
        raise Unreadable("too few terms stand before an ellipsis")
    rule = _rule(terms, evaluator)
    rising = terms[-1] > terms[-2]
    rule = rule.given(node("≥" if rising else "≤", rule.value, number(terms[-2])))
    if after:
        rule = rule.given(node("≤" if rising else "≥", rule.value, after[0].value))
    return [*before, replace(rule, names=before[0].names), *(b for b in after if b.is_constant)]


def _integer(value: Node, evaluator: Evaluator) -> int:
    try:
        return evaluator.integer(evaluator.scalar(value, {}))
    except Undefined:
        raise Unreadable("a list with an ellipsis is not of integers") from None


def _rule(terms: list[int], evaluator: Evaluator) -> Branch:
    gaps = [later - earlier for earlier, later in itertools.pairwise(terms)]
    if len(terms) >= 4 and 0 < terms[-1] - terms[-4] < 100 and terms[-1] < 10_000:
        prime = has_property("prime", UNKNOWN)
        span = range(terms[-4], terms[-1] + 1)
        if [n for n in span if evaluator.holds(prime, {UNKNOWN.name: n})] == terms[-4:]:
            return integers(prime)
    if len(set(gaps[-2:])) == 1 and not _period(gaps, 2):
        return _residues(terms[-1:], gaps[-1])
    if period := _period(gaps, 2):
        return _residues(terms[-period:], sum(gaps[-period:]))
    if gaps[-2] and gaps[-1] % gaps[-2] == 0 and (ratio := gaps[-1] // gaps[-2]) > 1:
        # Each term is `ratio` times the last plus a constant, as in 2, 4, 8 or 21, 221, 2221.
        scale = Fraction(gaps[-2], ratio - 1)
        confirmed = len(gaps) > 2 and gaps[-3] * ratio == gaps[-2]
        if scale == terms[-3] or confirmed or ratio == 10:
            growth = node("mul", number(scale), node("pow", number(ratio), _STEP))
            value = node("add", growth, number(terms[-3] - scale))
            return Branch(value, (has_property("natural", _STEP),), family=True)
    raise Unreadable("the terms before an ellipsis follow no clear rule")


def _period(gaps: list[int], shortest: int) -> int:
    """The length of an uneven pattern of gaps that is shown twice, or 0."""
    for period in range(shortest, len(gaps) // 2 + 1):
        if gaps[period:] == gaps[:-period] and len(set(gaps)) > 1:
            return period
    return 0


def _residues(members: list[int], modulus: int) -> Branch:
    classes = [
        has_property("multiple", minus(UNKNOWN, number(m)), number(modulus)) for m in members
    ]
    return integers(node("or", *classes))
