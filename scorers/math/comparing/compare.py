"""Whether two answers that have been read mean the same."""

import difflib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from ..notation.tree import Node, Unreadable, minus, node, symbol, symbols, uses, walk, width
from ..notation.vocabulary import words
from ..reading.branches import Branch
from ..reading.shapes import components, renamed
from ..values.arithmetic import Number, Undefined, is_exact
from ..values.evaluate import Evaluator, Values, flatten, infinity_sign, landmarks
from . import Decision, domains, samples
from .families import Family, Point

# Letters that stand for an arbitrary constant in a function even when nothing says so.
_CONSTANTS = words("a b c d k t A B C D K alpha beta lambda")
_EPSILON = Fraction(1, 10**9)


@dataclass
class BranchComparison:
    reference: list[Branch]
    reply: list[Branch]
    question: str
    evaluator: Evaluator

    def outcome(self) -> Decision:
        reference, reply = self.reference, self.reply
        if not reference or not reply:
            if not reference and not reply:
                return Decision(True, "empty_set", "both say that there is no solution")
            side = "reply" if reference else "reference"
            return Decision(False, "empty_set", f"only the {side} says that there is no solution")
        units = [{branch.unit for branch in side} - {""} for side in (reference, reply)]
        if all(units) and units[0] != units[1]:
            return Decision(None, "unit", "the units differ")
        if width(reference[0].value) == 1 or reference[0].described:
            return self._by_shape()
        rows = [[width(row) for row in components(side[0].value)] for side in (reference, reply)]
        if max(rows[0]) > 1 and len(rows[1]) > 1 and max(rows[1]) > 1 and rows[0] != rows[1]:
            return Decision(False, "tuple", "the shapes differ")
        certain = self._align_tuples()
        outcome = self._by_shape()
        if outcome.correct is False and not certain and self._matches_in_another_order():
            raise Unreadable("only the problem can tell in which order the components belong")
        return outcome

    def _by_shape(self) -> Decision:
        if any(branch.arguments for branch in self.reference):
            return self._functions()
        if any(branch.described or branch.family for branch in self.reference):
            return self._sets()
        ranges = any(branch.described or branch.family for branch in self.reply)
        if ranges and all(branch.is_constant for branch in self.reference):
            if any(one.op == "=" for b in self.reply if b.described for one in b.conditions):
                return Decision(False, "equation", "the reply gives an equation, and not its roots")
            return self._sets()
        if any(branch.described for branch in self.reply):
            return Decision(False, "expression", "the reply gives a condition, not a value")
        return self._values()

    def _align_tuples(self) -> bool:
        """Put named components in the reference's order. False if that order is a guess."""
        wanted, certain = self.reference[0].names, True
        for index, branch in enumerate(self.reply):
            names, parts = branch.names, components(branch.value)
            if len(names) < 2 or len(names) != len(parts) or len(set(names)) != len(names):
                continue
            order, known = list(wanted), True
            if set(wanted) != set(names):
                order, known = domains.order_of_names(names, self.question)
            certain &= known
            value = node("tuple", *(parts[names.index(name)] for name in order))
            self.reply[index] = replace(branch, value=value)
        return certain

    def _matches_in_another_order(self) -> bool:
        parts = components(self.reply[0].value)
        if len(self.reply) > 1 or len(parts) > 4:
            return False
        others = (
            replace(self.reply[0], value=node("tuple", *p)) for p in itertools.permutations(parts)
        )
        return any(replace(self, reply=[other])._by_shape().correct for other in others)

    def _values(self) -> Decision:
        """Numbers and formulas in the problem's own symbols."""
        given = symbols(*(branch.value for branch in self.reference))
        reference = [replace(branch, conditions=()) for branch in self.reference]
        reply = [self._as_value(branch, given) for branch in self.reply]
        trees = [branch.value for branch in reference + reply]
        if infinity_sign(trees[0]):
            same = len(set(map(infinity_sign, trees))) == 1
            return Decision(same, "number", "both are infinite" if same else "the values differ")
        rows = samples.given_symbols(trees, self.evaluator)
        method = "list" if len(reference) > 1 else "expression" if given else "number"
        method = "tuple" if width(trees[0]) > 1 else method
        method = "piecewise" if uses(trees, "cases") else method
        if len(trees) == 2 and self._differ_at(rows[:3], *trees):
            rows = rows[:3]
        outcome = self._match(method, reference, reply, rows, lambda _: ())
        if outcome.correct:
            self._refuse_strong_conditions()
        elif given and len(used := symbols(*(b.value for b in reply))) == len(given) == 1:
            letters = {min(used): symbol(min(given))}
            again = [branch.substituted(letters) for branch in reply]
            if used != given and self._match(method, reference, again, rows, lambda _: ()).correct:
                raise Unreadable(f"it has {min(used)} where the reference has {min(given)}")
        return outcome

    def _differ_at(self, rows: Sequence[Values], one: Node, other: Node) -> bool:
        """Most wrong formulas show it at once, so the other points need not be computed."""
        ev = self.evaluator
        try:
            pairs = [(flatten(ev.value(one, row)), flatten(ev.value(other, row))) for row in rows]
        except Undefined:
            return False
        return not all(all(map(ev.equal, left, right)) for left, right in pairs)

    def _as_value(self, branch: Branch, given: set[str]) -> Branch:
        if len(branch.arguments) == len(given) == 1 and not given & symbols(branch.value):
            branch = renamed(branch, tuple(given))
        facts = [name for name in given if name.startswith("?")]
        for name in sorted(symbols(branch.value) - given):
            if name.startswith("?") and facts:
                if not (close := difflib.get_close_matches(name, facts, 1, 0.85)):
                    raise Unreadable("its cases are put in other words")
                branch = branch.substituted({name: symbol(close[0])})
        return replace(branch, conditions=(), arguments=())

    def _refuse_strong_conditions(self) -> None:
        """A value may come with its domain, as in "for n ≥ 1", but not with a way out."""
        stated = {condition for branch in self.reference for condition in branch.conditions}
        for branch in self.reply:
            conditions = [one for one in branch.conditions if one not in stated]
            about = symbols(*conditions)
            if not conditions:
                continue
            hedged = branch.qualifier == "if" and not about & symbols(branch.value)
            if hedged or any(name.startswith("?") for name in about):
                raise Unreadable("the value is given only on a condition")
            if len(about) > 1 or not about <= symbols(branch.value):
                continue
            whole = node("and", *conditions)
            counts = [
                sum(self.evaluator.holds(whole, dict.fromkeys(about, n)) for n in span)
                for span in (range(1, 6), range(101, 131))
            ]
            real = uses(conditions, "<", "≤") and min(about, default="") not in "abklmnpq"
            if not counts[1] and not real:
                raise Unreadable("the value is given only on a condition")
            if not counts[0] and about != {"p"} and not real:
                raise Unreadable("the value is given only on a condition")

    def _functions(self) -> Decision:
        names = max((branch.arguments for branch in self.reference), key=len)
        reference = [_as_function(branch, names) for branch in self.reference]
        if any(branch.described for branch in self.reply + self.reference):
            raise Unreadable("it describes functions without a formula")
        if any(len(branch.arguments) not in (0, len(names)) for branch in self.reply):
            return Decision(False, "function", "the functions take different numbers of arguments")
        reply = [_as_function(branch, names) for branch in self.reply]
        given = {
            name
            for branch in reference
            for name in branch.parameters - symbols(*branch.conditions)
            if name.partition("_")[0] not in _CONSTANTS
        }
        trees = [branch.value for branch in reference + reply]
        if len(given) > 2:  # Among so many of the problem's symbols, c is one more.
            given = symbols(*trees) - set(names)
        if names == ("n",) or uses([branch.value for branch in reference], "floor", "ceil"):
            reference, reply = ([domains.over_integers(b) for b in s] for s in (reference, reply))
        rows = samples.arguments(names, sorted(given), trees, self.evaluator)
        return self._match(
            "function", reference, reply, rows, lambda b: sorted(b.parameters - given)
        )

    def _sets(self) -> Decision:
        reference, reply = self.reference, self.reply
        if (locus := _equation(reference)) is not None:
            return self._loci(locus, _equation(reply, solved=True))
        if any(name.startswith("?") for b in reply for name in symbols(*b.conditions)):
            raise Unreadable("a condition is put in words that the rules do not know")
        integral = domains.is_about_integers(reference, reply)
        if integral:
            reference, reply = ([domains.over_integers(b) for b in s] for s in (reference, reply))
        probes: list[Point] = []
        excused: Callable[[Point, bool], bool] | None = None
        if width(reference[0].value) == 1:
            probes = self._number_line(reference + reply)
            excused = self._excuses() if integral else None
        elif all(branch.described for branch in reference):
            excused = _outside_first_quadrant
        outcome = self._match("set", reference, reply, [{}], _ranging, probes, excused)
        if outcome.correct and probes:
            self._refuse_bare_formulas(reference)
        return outcome

    def _refuse_bare_formulas(self, reference: Sequence[Branch]) -> None:
        """`2k` can stand for the even numbers, but `n - 1` does not say "all integers"."""
        if all(b.described or b.family or b.is_constant for b in self.reply):
            return
        wanted = [Family(b, _ranging(b), [{}], self.evaluator) for b in reference]
        gapless = all(any(f.contains((n,), strict=False) for f in wanted) for n in range(101, 113))
        if gapless or any(branch.arguments for branch in self.reply):
            raise Unreadable("a bare formula stands for a whole set")

    def _number_line(self, branches: Sequence[Branch]) -> list[Point]:
        ev = self.evaluator
        marks = landmarks([one for branch in branches for one in branch.conditions], ev)[:100]
        near = [ev.add(m, d) for m in marks for d in (0, _EPSILON, -_EPSILON, 1, -1, 2, -2)]
        near += [ev.floor(m) + d for m in marks for d in (0, 1)]
        between = [ev.divide(ev.add(a, b), 2) for a, b in itertools.combinations(marks[:8], 2)]
        far = (243, 255, 256, 341, 561, 729, 1001, 1024, 2025, 2310, 4096, -1001, -1024)
        thirds = [Fraction(n, 3) for n in range(-20, 21) if n % 3]
        line = [*range(1, 131), *range(0, -31, -1), *near, *between, *thirds, *far]
        if uses([one for branch in branches for one in branch.conditions], "rational"):
            line += [ev.square_root(2), -ev.square_root(2)]
        return [(x,) for x in dict.fromkeys(line)]

    def _excuses(self) -> Callable[[Point, bool], bool]:
        """Differences that lie outside the positive integers, or the problem's own range."""
        strict = domains.speaks_of_nonpositives(self.reference)
        claims = domains.speaks_of_nonpositives(self.reply)
        least = domains.least_allowed(self.question)

        def excused(point: Point, in_reference: bool) -> bool:
            x = point[0]
            if not isinstance(x, int) or strict:
                return False
            return (x <= 0 or (least is not None and x < least)) and (in_reference or not claims)

        return excused

    def _match(
        self,
        method: str,
        reference: Sequence[Branch],
        reply: Sequence[Branch],
        rows: Sequence[Values],
        parameters: Callable[[Branch], Sequence[str]],
        extra: Sequence[Point] = (),
        excused: Callable[[Point, bool], bool] | None = None,
    ) -> Decision:
        """Look for a point that one side has and the other lacks."""
        ev = self.evaluator
        wanted, given = (
            [Family(b, parameters(b), rows, ev) for b in s] for s in (reference, reply)
        )
        marks = landmarks([one for b in (*reference, *reply) for one in b.conditions], ev)
        marks += [ev.add(mark, step) for mark in marks for step in (1, -1)]
        points = list(extra)
        for side, families in (("reference", wanted), ("reply", given)):
            for family in families:
                found = list(family.probes(marks))
                if not found:
                    return _without_value(side, family)
                points += found if not (extra and family.branch.described) else []
        strict, shared, missing = any(family.strict for family in wanted), 0, list[Point]()
        for point in dict.fromkeys(points):
            in_reference = any(family.contains(point, strict=strict) for family in wanted)
            in_reply = any(family.contains(point, strict=strict) for family in given)
            shared += in_reference and in_reply
            if in_reference == in_reply or (excused and excused(point, in_reference)):
                continue
            # A reply may leave out the first few members because the problem rules them out.
            if in_reference and not shared and excused and extra and _is_unbounded(wanted):
                missing.append(point)
                continue
            if len(rows) > 1 and any(f.is_searched for f in (given if in_reference else wanted)):
                raise Unreadable("no choice of constants was found that makes the functions agree")
            return Decision(False, method, _difference(method, point, in_reference))
        if missing and shared:
            raise Unreadable(f"the reply leaves out {missing[0][0]}, as the problem may allow")
        if not shared:
            if missing:
                return Decision(False, method, _difference(method, missing[0], True))
            raise Unreadable("no member of either set was found")
        return Decision(True, method, _agreement(method, len(rows), len(set(points))))

    def _loci(self, wanted: Node, given: Node | None) -> Decision:
        if given is None:
            if any(symbols(branch.value) for branch in self.reply):
                raise Unreadable("it is not one equation")
            return Decision(False, "equation", "the reply gives values, not an equation")
        names, others = sorted(symbols(wanted)), sorted(symbols(given))
        if set(names).isdisjoint(others) and len(names) == len(others):
            letters = dict(zip(others, map(symbol, names), strict=True))
            given = Branch(given).substituted(letters).value
        ratios: list[Number] = []
        for row in samples.given_symbols([wanted, given], self.evaluator):
            try:
                top, bottom = (self.evaluator.scalar(tree, row) for tree in (given, wanted))
                ratios.append(self.evaluator.divide(top, bottom))
            except Undefined:
                continue
        if len(ratios) > 5 and all(r != 0 and self.evaluator.equal(r, ratios[0]) for r in ratios):
            return Decision(True, "equation", "one equation is a multiple of the other")
        if all(map(_is_polynomial, (wanted, given))):
            return Decision(False, "equation", "neither equation is a multiple of the other")
        raise Unreadable("the equations are not multiples of each other")


def _ranging(branch: Branch) -> list[str]:
    if branch.described:
        return [part.name for part in components(branch.value)]
    return sorted(symbols(branch.value))


def _as_function(branch: Branch, names: tuple[str, ...]) -> Branch:
    if not branch.arguments:
        letters = sorted(branch.parameters & set("xyzn"))
        own = len(letters) == len(names) and branch.parameters.isdisjoint(names)
        branch = replace(branch, arguments=tuple(letters) if own else names)
    branch = renamed(branch, names)
    applied = {part.name for part in walk(branch.value) if part.op == "apply"}
    # "For all x" and "for some polynomial g" restrict no constant.
    conditions = [one for one in branch.conditions if symbols(one) & (branch.parameters - applied)]
    conditions = [one for one in conditions if symbols(one).isdisjoint(names)]
    return replace(branch, value=_arbitrary(branch.value), conditions=tuple(conditions))


def _arbitrary(tree: Node) -> Node:
    name = "" if tree.op == "apply" else tree.name
    return Node(tree.op, tuple(map(_arbitrary, tree.args)), name, tree.value)


def _equation(branches: Sequence[Branch], *, solved: bool = False) -> Node | None:
    """Left minus right, if the answer is one equation in several unknowns."""
    if solved and all(len(b.names) == 1 and not b.described and not b.conditions for b in branches):
        return node("mul", *(minus(symbol(branch.names[0]), branch.value) for branch in branches))
    if len(branches) != 1 or not branches[0].described:
        return None
    parts = [part for one in branches[0].conditions for part in _conjuncts(one)]
    parts = [part for part in parts if part.name not in ("real", "anything")]
    if len(parts) == 1 and parts[0].op == "=" and len(symbols(parts[0])) > 1:
        return minus(*parts[0].args)
    return None


def _conjuncts(condition: Node) -> list[Node]:
    if condition.op == "and" or (condition.op == "or" and len(condition.args) == 1):
        return [part for arg in condition.args for part in _conjuncts(arg)]
    return [condition]


def _is_polynomial(tree: Node) -> bool:
    powers = [part for part in walk(tree) if part.op == "pow" and symbols(part)]
    natural = all(
        p.args[1].op in ("number", "group") and not uses(p.args[1:], "mul") for p in powers
    )
    return natural and not uses([tree], "call", "apply")


def _outside_first_quadrant(point: Point, in_reference: bool) -> bool:
    return in_reference and any(x is not None and x.real <= 0 for x in point)


def _is_unbounded(families: Sequence[Family]) -> bool:
    return any(f.contains((x,), strict=False) for f in families for x in range(-130, -100))


def _without_value(side: str, family: Family) -> Decision:
    if side == "reference":
        raise Unreadable("the reference has no value that can be computed")
    if family.overflowed and family.branch.value.op not in ("pow", "call"):
        raise Unreadable("it holds a number too large to compute")
    why = "is far larger than the reference" if family.overflowed else "has no real value"
    return Decision(False, "limit" if family.overflowed else "number", f"the reply {why}")


def _difference(method: str, point: Point, in_reference: bool) -> str:
    if method in ("number", "expression", "piecewise"):
        return "the values differ"
    shown = "a solution"
    small = all(is_exact(x) and abs(x) < 10**20 and x.denominator < 10**20 for x in point if x)
    if small and len(point) <= 6 and method != "function":
        shown = str(point[0]) if len(point) == 1 else f"({', '.join(map(str, point))})"
    return f"the reply lacks {shown}" if in_reference else f"the reference lacks {shown}"


def _agreement(method: str, rows: int, points: int) -> str:
    if method == "set":
        return f"both sets agree on all {points} test points"
    same = "the values are equal" if method in ("number", "expression") else "the solutions match"
    return same if rows == 1 else f"{same} at all {rows} test points"
