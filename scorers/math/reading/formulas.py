"""Reading notation that is more than one expression: sets, relations and assignments."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from ..notation.expression import parse_expression, ungroup
from ..notation.tokens import Lexeme, Tokens, enclosed, find, mark, spell, split, word
from ..notation.tree import (
    UNKNOWN,
    Node,
    Unreadable,
    has_property,
    minus,
    node,
    symbol,
    symbols,
    uses,
    width,
)
from ..values.arithmetic import Undefined
from ..values.evaluate import Evaluator
from .branches import Branch, described, integers, limited, membership
from .pieces import RELATIONS

_DOMAINS = {
    "R": "real",
    "C": "real",
    "Q": "rational",
    "Z": "integer",
    "N": "natural",
    "P": "prime",
}
_DECORATIONS = {"+": "positive", "-": "negative", "*": "nonzero", "odd": "odd", "even": "even"}
_NAME = re.compile(r"(?P<name>[^\W\d_]+(?:_\{?(?P<below>[\w,]+)\}?)?)(?:\((?P<of>[a-zA-Z,]+)\))?")


@dataclass
class Clause:
    """What one piece of an answer gives: values, or conditions."""

    branches: list[Branch] = field(default_factory=list)
    conditions: list[Node] = field(default_factory=list)
    is_noun: bool = False
    """It names a class, as "all primes" does, rather than saying more about one."""
    is_dots: bool = False
    bound: frozenset[str] = frozenset()
    """Symbols that "for some" brought in."""


@dataclass(frozen=True)
class Style:
    """How to take what is ambiguous. For a reply, the reference's shape decides."""

    tuples: bool = True
    """`x = 1, y = 2` is one pair."""
    intervals: bool = False
    """`(0, 1)` is an interval."""
    equations: bool = True
    """`a + b = 3` is a condition, not a label for 3."""
    functions: bool = False
    """ "Constant" and "the identity" name functions."""


@dataclass
class FormulaReader:
    style: Style
    evaluator: Evaluator
    read_inner: Callable[[Tokens], list[Branch]]
    """Reads what stands between set braces."""

    def formula(self, tokens: Tokens) -> Clause:
        self.evaluator.spend(len(tokens))
        tokens = self._without_approximation(tokens)
        if arrows := find(tokens, ("↦",)):
            head, body = tokens[: arrows[0]], tokens[arrows[0] + 1 :]
            tokens = [Lexeme("symbol", "f"), mark("("), *head, mark(")"), mark("="), *body]
        if len(bars := find(tokens, ("|",))) == 1:
            tokens = [*tokens[: bars[0]], mark("∣"), *tokens[bars[0] + 1 :]]
        if moduli := find(tokens, ("pmod", "mod") if find(tokens, ("≡", "≢")) else ("pmod",)):
            if not find(tokens[moduli[0] :], RELATIONS):
                return Clause(conditions=[self._congruence(tokens, moduli[0])])
            tokens = [mark("mod") if token.text == "pmod" else token for token in tokens]
        signs = [tokens[position].text for position in find(tokens, RELATIONS)]
        sides = split(tokens, RELATIONS)
        if not signs:
            return Clause(self.values(tokens))
        if set(signs) <= {"=", "≡"}:
            return self._assignment(sides)
        if signs in (["∈"], ["∉"]):
            return self._element(sides[0], self.set_of(sides[1], intervals=True), signs[0])
        terms = [parse_expression(side) if side else UNKNOWN for side in sides]
        terms = [UNKNOWN if term.op == "apply" and len(terms) == 3 else term for term in terms]
        pairs = zip(signs, itertools.pairwise(terms), strict=True)
        return Clause(conditions=[_relation(sign, *pair) for sign, pair in pairs])

    def _without_approximation(self, tokens: Tokens) -> Tokens:
        """`1/3 ≈ 0.33` gives the exact value. `x ≈ 0.33` gives only the decimal."""
        exact, *rough = split(tokens, ("≈",))
        if not rough:
            return tokens
        last = split(exact, ("=",))[-1]
        return exact if last and not _label(last) else rough[0]

    def _congruence(self, tokens: Tokens, at: int) -> Node:
        modulus, signs = parse_expression(tokens[at + 1 :]), find(tokens[:at], RELATIONS)
        *left, right = split(tokens[:at], RELATIONS)
        if len(signs) > 1 or (signs and tokens[signs[0]].text not in ("=", "≡", "≢", "≠")):
            raise Unreadable("a congruence is part of a longer chain")
        subject = parse_expression(left[0]) if left and left[0] else UNKNOWN
        holds = has_property("multiple", minus(subject, parse_expression(right)), modulus)
        return node("not", holds) if signs and tokens[signs[0]].text in ("≢", "≠") else holds

    def values(self, tokens: Tokens) -> list[Branch]:
        found = self.set_of(tokens, intervals=self.style.intervals)
        if found is not None:
            return found
        any_length = any(token.text == "\\underbrace" for token in tokens)
        return [Branch(ungroup(parse_expression(tokens)), family=any_length)]

    def _assignment(self, sides: list[Tokens]) -> Clause:
        letters = [
            {t.text for t in side if t.kind == "symbol"} - {"pi", "e", "i"} for side in sides
        ]
        if len(sides) == 2 and sides[0] and letters[1] and not letters[0]:
            sides = sides[::-1]  # `5 = 2x + y` does not give 2x + y as a value.
        label = _label(sides[0])
        if not label and sides[0] and (equation := self._equation(sides)):
            return Clause(conditions=equation)
        names, arguments = label or ((spell(sides[0]),) if sides[0] else (), ())
        branches = self._last_of_chain(sides[1:] if label else sides)
        chained = [_label(side) for side in sides[:-1]]
        if self.style.tuples and len(chained) > 1 and all(chained) and len(branches) == 1:
            names = tuple(name for one in chained if one for name in one[0])
            return Clause([Branch(node("tuple", *[branches[0].value] * len(names)), names=names)])
        return Clause([_named(branch, names, arguments) for branch in branches])

    def _equation(self, sides: list[Tokens]) -> list[Node]:
        """The conditions, unless the left side only says what the right side is the value of."""
        try:
            terms = [parse_expression(side) for side in sides]
        except Unreadable:
            return []
        unknowns = symbols(terms[0])
        solvable = len(unknowns) == 1 and not symbols(terms[-1]) and not uses(terms[:1], "apply")
        if unknowns and (self.style.equations or (solvable and not uses(terms[:1], "abs"))):
            return [node("=", *pair) for pair in itertools.pairwise(terms)]
        return []

    def _last_of_chain(self, sides: list[Tokens]) -> list[Branch]:
        """The end of `a = b = c`, whose numbers must agree unless the last is only rounded."""
        last = self.values(sides[-1])
        if len(sides) == 1 or len(last) != 1 or not last[0].is_constant:
            return last
        for side in reversed(sides[:-1]):
            try:
                earlier = parse_expression(side)
            except Unreadable:
                continue
            if symbols(earlier) or uses([earlier, last[0].value], "degrees", "percent"):
                continue
            if not self.evaluator.holds(node("=", earlier, last[0].value), {}):
                if self._is_rounding(earlier, sides[-1]):
                    return [Branch(earlier)]
                raise Unreadable("it equates different numbers")
        return last

    def _is_rounding(self, exact: Node, decimal: Tokens) -> bool:
        digits = re.fullmatch(r"-?\d*\.(\d+)", spell(decimal))
        try:
            error = self.evaluator.scalar(minus(exact, parse_expression(decimal)), {})
        except Undefined:
            return False
        return bool(digits and abs(error) * 10 ** len(digits[1]) < 1)

    def _element(self, left: Tokens, members: list[Branch] | None, sign: str) -> Clause:
        if members is None:
            raise Unreadable("what follows ∈ is not a set")
        label = _label(left)
        if sign == "∈" and label and not all(branch.described for branch in members):
            return Clause([_named(branch, *label) for branch in members])
        subject = ungroup(parse_expression(left)) if left else UNKNOWN
        scalar = all(branch.value == UNKNOWN for branch in members)
        parts = subject.args if subject.op == "tuple" and scalar else [subject]
        inside = node("and", *(membership(part, members) for part in parts))
        return Clause(conditions=[inside if sign == "∈" else node("not", inside)])

    def set_of(self, tokens: Tokens, *, intervals: bool) -> list[Branch] | None:
        """The members, if the tokens are set notation."""
        self.evaluator.spend(len(tokens))
        if len(parts := split(tokens, ("∪",))) > 1:
            return limited([branch for part in parts for branch in self._set(part)])
        cuts = find(tokens, ("∖", "∩"))
        cuts += [at for at in find(tokens, ("-",)) if spell(tokens[at + 1 : at + 2]) == "\\{"]
        if cuts:
            if len(cuts) > 8:
                raise Unreadable("it has too many set operations")
            at = max(cuts)
            kept, other = self._set(tokens[:at]), self._set(tokens[at + 1 :])
            if tokens[at].text == "∩":
                return [branch.given(membership(branch.value, other)) for branch in kept]
            return [branch.given(node("not", membership(branch.value, other))) for branch in kept]
        if spell(tokens) == "∅":
            return []
        if any(tokens[at].kind == "domain" for at in find(tokens, _DOMAINS)):
            return [_domain(tokens)]
        if not enclosed(tokens):
            return None
        if tokens[0].text == "\\{":
            return self._braces(tokens[1:-1])
        if tokens[0].text == "{" or spell([tokens[0], tokens[-1]]) == "()":
            inner = tokens[1:-1]
            if (enclosed(inner) or find(inner, ("∪",))) and not find(inner, (",",)):
                return self.set_of(inner, intervals=intervals)
        return _interval(tokens, intervals)

    def _set(self, tokens: Tokens) -> list[Branch]:
        found = self.set_of(tokens, intervals=True)
        if found is None:
            raise Unreadable("a set operation is applied to what is not a set")
        return found

    def _braces(self, inner: Tokens) -> list[Branch]:
        bars = find(inner, ("|",))
        cuts = find(inner, (":",)) or find(inner, ("∣",)) or (bars if len(bars) % 2 else [])
        if not cuts:
            return self.read_inner(inner) if inner else []
        found = self.read_inner([*inner[: cuts[0]], word("where"), *inner[cuts[0] + 1 :]])
        return [replace(branch, family=True) for branch in found]


def _relation(sign: str, left: Node, right: Node) -> Node:
    if sign in ("∣", "∤"):
        divides = has_property("multiple", right, left)
        return divides if sign == "∣" else node("not", divides)
    if sign in ("≠", "≢"):
        return node("not", node("=", left, right))
    if sign in ("∈", "∉"):
        raise Unreadable("∈ is part of a longer chain")
    return node("=" if sign == "≡" else sign, left, right)


def _label(tokens: Tokens) -> tuple[tuple[str, ...], tuple[str, ...]] | None:
    """The names and arguments in `n`, `a_{ij}`, `f(x, y)` or `(a, b)`."""
    if enclosed(tokens) and len(parts := split(tokens[1:-1], (",",))) > 1:
        simple = all(spell(part) == "..." or _label(part) for part in parts)
        return (
            (tuple(_clean(spell(part)).partition("(")[0] for part in parts), ()) if simple else None
        )
    if not tokens or tokens[0].kind != "symbol" or tokens[0].text in ("pi", "e"):
        return None
    if re.fullmatch(r"[a-zA-Z]+\(-?\d+(?:,-?\d+)*\)", spell(tokens)) and tokens[1].text == "(":
        return (spell(tokens),), ()
    match = _NAME.fullmatch(spell(tokens))
    if not match or (len(tokens) > 1 and tokens[1].text not in ("_", "(")):
        return None
    below = re.findall("[a-z]", match["below"] or "") if len(match["below"] or "") < 4 else []
    return (_clean(match["name"]),), tuple(match["of"].split(",") if match["of"] else below)


def _clean(name: str) -> str:
    return re.sub("[{},]", "", name)


def _named(branch: Branch, names: tuple[str, ...], arguments: Sequence[str]) -> Branch:
    # A subscript is an argument only if the value depends on it.
    subscripts = bool(names) and set(arguments) <= set(names[0].partition("_")[2])
    if subscripts and not set(arguments) & symbols(branch.value):
        arguments = ()
    return replace(branch, names=names, arguments=tuple(arguments))


def _interval(tokens: Tokens, open_too: bool) -> list[Branch] | None:
    ends, brackets = split(tokens[1:-1], (",", ";")), tokens[0].text + tokens[-1].text
    if len(ends) != 2 or brackets not in ("()", "(]", "[)", "[]"):
        return None
    low, high = map(parse_expression, ends)
    if width(low) > 1 or (low.op == high.op == "number" and low.value > high.value):
        return None
    if brackets == "()" and not open_too and not uses([low, high], "infinity"):
        return None
    above = node("<" if brackets[0] == "(" else "≤", low, UNKNOWN)
    below = node("<" if brackets[1] == ")" else "≤", UNKNOWN, high)
    return [described(has_property("real", UNKNOWN), above, below)]


def _domain(tokens: Tokens) -> Branch:
    """A blackboard letter with its decorations, or a coset such as 4Z + 3."""
    at = next(position for position, token in enumerate(tokens) if token.kind == "domain")
    letter, rest = tokens[at].text, [t for t in tokens[at + 1 :] if t.text not in "{}^_"]
    if at or spell(tokens[at + 1 : at + 2]) in ("+", "-"):
        step = Lexeme("symbol", "#z")
        value = parse_expression([*tokens[:at], step, *tokens[at + 1 :]])
        return Branch(value, (has_property(_DOMAINS[letter], symbol("#z")),), family=True)
    kind, decoration = has_property(_DOMAINS[letter], UNKNOWN), spell(rest)
    if decoration == "0" and letter == "N":
        return integers(has_property("nonnegative", UNKNOWN))
    if decoration in _DECORATIONS:
        return described(kind, has_property(_DECORATIONS[decoration], UNKNOWN))
    if rest and rest[0].text in RELATIONS:
        kind = has_property("integer", UNKNOWN) if letter == "N" else kind
        return described(kind, _relation(rest[0].text, UNKNOWN, parse_expression(rest[1:])))
    if decoration in ("", "2", "3", "[x,y]", "[x]", "[u,v]", "[s,t]", "[X,Y]"):
        return described(kind)
    raise Unreadable(f"{letter} has an unknown decoration")
