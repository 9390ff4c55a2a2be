"""A branch as a set of points, which can list some of its members and test any other.

A point holds a branch's value at each sample of the given symbols. So a number, a tuple, a
formula and a function are all compared in the same way.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cached_property

from ..notation.tree import Node, Unreadable, node, symbols, uses, width
from ..reading.branches import Branch
from ..values.arithmetic import Number, TooLarge, Undefined
from ..values.evaluate import Evaluator, Values, flatten

Point = tuple[Number | None, ...]
"""None stands where the value is undefined."""
Setting = Sequence[Number]
"""A value for each parameter."""

_FEW = (1, 2, 3, 0, -1, -2, Fraction(1, 2), 5, Fraction(-3, 2), 4, 6, 7, 8, 9, 11, 13)


def _roughly(numbers: Point) -> float | None:
    """A quick way to tell most points apart."""
    return sum(float(min(abs(x), 10**300)) for x in numbers if x) if None not in numbers else None


class Family:
    def __init__(
        self,
        branch: Branch,
        parameters: Sequence[str],
        samples: Sequence[Values],
        evaluator: Evaluator,
    ) -> None:
        self.branch, self.parameters, self.samples = branch, parameters, samples
        self.evaluator = evaluator
        self.width = width(branch.value)
        self.strict = uses([branch.value], "cases")
        """A definition by cases means to cover its whole domain."""
        self.hidden = sorted(symbols(*branch.conditions) - {*parameters, *samples[0]})
        if len(parameters) > 4 or len(self.hidden) > 2:
            raise Unreadable("it has too many free symbols")
        self.overflowed = False
        self._points: dict[Setting, Point] = {}

    def point(self, setting: Setting) -> Point:
        key = tuple(setting)
        if key not in self._points:
            self._points[key] = tuple(x for row in self.samples for x in self._at(row, setting))
        return self._points[key]

    def _at(self, sample: Values, setting: Setting) -> Point:
        values = {**sample, **dict(zip(self.parameters, setting, strict=True))}
        try:
            found = flatten(self.evaluator.value(self.branch.value, values))
        except Undefined as error:
            self.overflowed |= isinstance(error, TooLarge)
            return (None,) * self.width
        if len(found) != self.width:
            raise Unreadable("its cases have different shapes")
        return found

    def allows(self, setting: Setting) -> bool:
        """Whether the conditions hold, for some small integers in any symbols of their own."""
        chosen = {**self.samples[0], **dict(zip(self.parameters, setting, strict=True))}
        plain, searched = self._conditions
        if not self.evaluator.holds(plain, chosen):
            return False
        span = range(-2, 65) if len(self.hidden) == 1 else range(-1, 7)
        return any(
            self.evaluator.holds(searched, chosen | dict(zip(self.hidden, extra, strict=True)))
            for extra in itertools.product(span, repeat=len(self.hidden))
        )

    @cached_property
    def _conditions(self) -> tuple[Node, Node]:
        conditions = self.branch.conditions
        searched = [one for one in conditions if symbols(one) & set(self.hidden)]
        plain = [one for one in conditions if one not in searched]
        return node("and", *plain), node("and", *reversed(searched))

    def probes(self, marks: Sequence[Number]) -> Iterator[Point]:
        """Members, and near misses that fail the conditions."""
        count = len(self.parameters)
        few = _FEW[: (16, 16, 13 if self.branch.described else 7, 6, 3)[count]]
        grid = list(dict.fromkeys([*few, *marks[: (0, 60, 6, 0, 0)[count]]]))
        for setting in itertools.product(grid, repeat=count):
            point = self.point(setting)
            if any(value is not None for value in point):
                yield point

    def contains(self, point: Point, *, strict: bool) -> bool:
        if len(point) != self.width * len(self.samples):
            return False
        if self.branch.described:
            return None not in point and self.allows(point)
        strict |= self.strict
        if not self.parameters:
            return self._same(point, self.point(()), strict) and self.allows(())
        if self._linear:
            setting = self._solve(point)
            return self._same(point, self.point(setting), strict) and self.allows(setting)
        self.evaluator.spend(len(self._table) // 10)
        start = _roughly(point[: self.width])
        return any(
            self._same(point, self.point(setting), strict)
            for head, setting in self._table
            if start is None or head is None or math.isclose(start, head, abs_tol=1e-9)
        )

    @property
    def is_searched(self) -> bool:
        """Whether a member could be missed because its parameters lie off the grid."""
        return bool(self.parameters) and not self.branch.described and not self._linear

    def _same(self, one: Point, other: Point, strict: bool) -> bool:
        shared = gaps = 0
        for a, b in zip(one, other, strict=True):
            if a is None or b is None:
                gaps += a is not b
            elif self.evaluator.equal(a, b):
                shared += 1
            else:
                return False
        self.evaluator.spend(1 + shared // 4)
        return shared >= min(3, len(one)) and gaps <= (0 if strict else shared)

    @cached_property
    def _table(self) -> list[tuple[float | None, Setting]]:
        """How members begin, over a grid that is wider and finer than anyone's probes."""
        count, plain = len(self.parameters), len(self.samples) == 1
        reach = (130 if plain else 30, 12, 4, 2)[count - 1]
        grid: list[Number] = list(range(-min(reach, 30), reach + 1))
        if count == 1:
            grid += [Fraction(n, d) for d in (2, 3, 4, 6) for n in range(-9, 28) if n % d]
        settings = itertools.product(dict.fromkeys(grid), repeat=count)
        return [(_roughly(self._at(self.samples[0], s)), s) for s in settings if self.allows(s)]

    @cached_property
    def _linear(self) -> list[tuple[int, list[Number]]]:
        """For a value that is affine in the parameters: each coordinate's slopes and offset."""
        count, ev = len(self.parameters), self.evaluator
        units = [[int(row == column) for column in range(count)] for row in range(count)]
        checks: list[Setting] = [[7, -3, 11, 4][:count], [Fraction(-5, 3), 2, 9, 13][:count]]
        points = [self.point(setting) for setting in ([0] * count, *units, *checks)]
        rows = []
        for place, (origin, *others) in enumerate(zip(*points, strict=True)):
            if origin is None or None in others:
                if origin is not None or any(other is not None for other in others):
                    return []
                continue
            slopes = [ev.subtract(other, origin) for other in others[:count]]
            for setting, actual in zip(checks, others[count:], strict=True):
                expected = origin
                for slope, x in zip(slopes, setting, strict=True):
                    expected = ev.add(expected, ev.multiply(slope, x))
                if not ev.equal(expected, actual):
                    return []
            rows.append((place, [*slopes, origin]))
        solvable = len(self._eliminate([row for _, row in rows])) == count
        return rows if solvable else []

    def _solve(self, point: Point) -> list[Number]:
        rows = [
            [*row[:-1], self.evaluator.subtract(point[place], row[-1])]
            for place, row in self._linear
            if point[place] is not None
        ]
        solved = self._eliminate(rows)
        return [solved[c][-1] if c in solved else 0 for c in range(len(self.parameters))]

    def _eliminate(self, rows: list[list[Number]]) -> dict[int, list[Number]]:
        """Gauss-Jordan elimination: the reduced row of each pivot column."""
        ev, pivots = self.evaluator, dict[int, list[Number]]()

        def cleared(row: list[Number], by: list[Number], column: int) -> list[Number]:
            return [
                ev.subtract(a, ev.multiply(row[column], b)) for a, b in zip(row, by, strict=True)
            ]

        for row in rows:
            if len(pivots) == len(self.parameters):
                break
            ev.spend(3 * len(row) ** 2)
            for column, pivot in pivots.items():
                row = cleared(row, pivot, column)
            lead = next((column for column, x in enumerate(row[:-1]) if x != 0), None)
            if lead is not None:
                row = [ev.divide(x, row[lead]) for x in row]
                pivots = {c: cleared(pivot, row, lead) for c, pivot in pivots.items()} | {lead: row}
        return pivots
