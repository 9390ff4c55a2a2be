"""Reading a piece of an answer that mixes English and notation."""

import itertools
import re
from dataclasses import dataclass, field, replace

from ..notation import vocabulary as v
from ..notation.expression import parse_expression
from ..notation.tokens import Tokens, find, mark, outside_brackets, spell
from ..notation.tree import (
    UNKNOWN,
    Node,
    Unreadable,
    has_property,
    node,
    number,
    substitute,
    symbol,
    symbols,
)
from .branches import Branch
from .formulas import Clause, FormulaReader
from .pieces import RELATIONS

_X = symbol("x")
_NAMED_FUNCTIONS = {
    "constant": symbol("c"),
    "constants": symbol("c"),
    "const": symbol("c"),
    "identity": _X,
    "floor": node("call", _X, name="floor"),
    "ceiling": node("call", _X, name="ceil"),
}
_IDLE = v.FILLERS | {"function", "functions", "polynomial", "integer", "map"}
_COPULAS = ("is", "are", "be")


def read_piece(reader: FormulaReader, tokens: Tokens, *, qualifying: bool) -> Clause:
    if spell(tokens) == "...":
        return Clause(is_dots=True)
    if qualifying and len(tokens) == 1 and tokens[0].kind == "symbol":  # The x of "∀ x".
        return Clause(conditions=[has_property("anything", symbol(tokens[0].text))])
    runs = _runs(tokens)
    if len(runs) == 1 and not isinstance(runs[0], str):
        return reader.formula(tokens)
    if (signs := find(tokens, ("=",))) and not qualifying:
        head = tokens[: signs[0]]
        words = {token.text for token in head if token.kind == "word"}
        if words - v.KNOWN_WORDS and words.isdisjoint(v.DOUBTS | v.NEGATIONS):
            last = max(at for at, token in enumerate(head) if token.kind == "word")
            if reader.style.equations and head[last + 1 :]:  # "The parabola y = x^2"
                return read_piece(reader, tokens[last + 1 :], qualifying=False)
            clause = read_piece(reader, tokens[signs[0] :], qualifying=False)  # "Area(ABC) = 6"
            name = "".join(token.text[:3] for token in head if token.text not in v.FILLERS)
            return replace(clause, branches=[replace(b, names=(name,)) for b in clause.branches])
    if reader.style.functions and not qualifying and (named := _named_function(tokens)):
        return Clause([named])
    return _Phrase(reader, qualifying).read(runs)


def _runs(tokens: Tokens) -> list[str | Tokens]:
    """Words, and the stretches of notation between them."""
    words = {at for at, token in outside_brackets(tokens) if token.kind == "word"}
    runs: list[str | Tokens] = []
    for is_word, group in itertools.groupby(enumerate(tokens), lambda pair: pair[0] in words):
        members = [token for _, token in group]
        runs += [token.text for token in members] if is_word else [members]
    return runs


def _named_function(tokens: Tokens) -> Branch | None:
    words = [t.text for t in tokens if t.kind in ("word", "function") and t.text not in _IDLE]
    notation = [t for t in tokens if t.kind not in ("word", "function")]
    if not words and spell(notation) == "0":
        return Branch(number(0), arguments=("x",))
    only_a_label = all(t.kind == "symbol" or t.text in "()=≡" for t in notation)
    if len(words) == 1 and only_a_label:
        name = "ceiling" if words[0] == "ceil" else words[0]
        if name in _NAMED_FUNCTIONS and (name.startswith("const") or not notation):
            return Branch(_NAMED_FUNCTIONS[name], arguments=("x",))
    return None


@dataclass
class _Phrase:
    reader: FormulaReader
    qualifying: bool
    subject: Node | None = None
    branches: list[Branch] = field(default_factory=list)
    affirmed: list[Node] = field(default_factory=list)
    denied: list[Node] | None = None
    """What is said after a "not"."""
    strange: list[str] = field(default_factory=list)
    """Words that the rules do not know."""

    def read(self, runs: list[str | Tokens]) -> Clause:
        words = [run for run in runs if isinstance(run, str)]
        rest = list(runs)
        while rest:
            run = rest.pop(0)
            if isinstance(run, str):
                self._word(run, rest)
            else:
                self._notation(run, rest, words)
        if self.strange or (self.qualifying and "it" in words and not self._said()):
            return self._proposition(words)
        return self._clause(words)

    def _said(self) -> bool:
        return bool(self.affirmed or self.denied or self.branches)

    def _say(self, *conditions: Node) -> None:
        (self.affirmed if self.denied is None else self.denied).extend(conditions)

    def _word(self, text: str, rest: list[str | Tokens]) -> None:
        if text in v.NEGATIONS:
            if self.denied is not None:
                raise Unreadable("it has a double negative")
            self.denied = []
        elif text in v.PROPERTIES:
            self._say(has_property(v.PROPERTIES[text], UNKNOWN))
        elif text in v.RELATIONAL:
            while rest and rest[0] in ("of", "by", "to", "either", "both"):
                rest.pop(0)
            if not rest or isinstance(rest[0], str):
                raise Unreadable(f"{text!r} is not followed by a number")
            operand = rest[0]
            end = min(find(operand, RELATIONS), default=len(operand))
            rest[:1] = [operand[end:]] if operand[end:] else []
            self._say(has_property(v.RELATIONAL[text], UNKNOWN, parse_expression(operand[:end])))
        elif text == "in":
            while rest and rest[0] in ("the", "interval", "set", "range", "open", "closed"):
                rest.pop(0)
            if rest and not isinstance(rest[0], str):
                rest[0] = [mark("∈"), *rest[0]]
        elif text in _COPULAS and self.strange and not self.qualifying and self.denied is None:
            if v.DOUBTS.isdisjoint(self.strange):
                # "The least number of moves is 5": all before the verb is a label.
                self.strange, self.affirmed, self.subject = [], [], None
        elif text not in v.FILLERS and text != "form":
            self.strange.append(text)

    def _notation(self, tokens: Tokens, rest: list[str | Tokens], words: list[str]) -> None:
        if tokens[0].text == "=" and v.DOUBTS.isdisjoint(self.strange):
            self.strange = []
        clause = self.reader.formula(tokens)
        if not clause.branches:
            self._say(*clause.conditions)
            return
        if self.branches:
            raise Unreadable("values are joined by words that the rules do not know")
        first = clause.branches[0]
        bare = len(clause.branches) == 1 and not first.names and not first.described
        following = [run for run in rest if isinstance(run, str)]
        if bare and self.subject is None and self._is_subject(first.value, following, words):
            self.subject = first.value
            return
        self.branches = clause.branches
        if following and isinstance(rest[0], str) and not first.described:
            self._unit(rest, following)

    def _is_subject(self, value: Node, following: list[str], words: list[str]) -> bool:
        names = value.args if value.op == "tuple" else (value,)
        if all(name.op == "symbol" for name in names):
            return self.qualifying or all(word in v.KNOWN_WORDS for word in following)
        described = any(word in v.PROPERTIES or word in v.RELATIONAL for word in following)
        counted = not symbols(value) or not set(following) <= v.KNOWN_WORDS
        return bool(following) and (following[0] in _COPULAS or (described and not counted))

    def _unit(self, rest: list[str | Tokens], words: list[str]) -> None:
        """Drop the few words after a value that only say what it counts."""
        notation = [token for run in rest if not isinstance(run, str) for token in run]
        if any(word in v.NOT_UNITS for word in words) or len(words) > 4:
            raise Unreadable("words after the value may change it")
        if not re.fullmatch(r"(?:\^\{?-?\d\}?|[/*][a-z]?)*", spell(notation)):
            raise Unreadable("values are joined by words that the rules do not know")
        singular = (re.sub(r"(?<=..)s$", "", word) for word in words if word not in v.FILLERS)
        unit = " ".join(v.UNITS.get(word, word) for word in singular).strip()
        self.branches = [replace(branch, unit=unit) for branch in self.branches]
        rest.clear()

    def _proposition(self, words: list[str]) -> Clause:
        """A condition in words, such as "the triangle is isosceles", is a yes-or-no symbol."""
        if not self.qualifying or self._said():
            raise Unreadable(f"the word {self.strange[0]!r} is beyond the rules")
        verbs = [at for at, word in enumerate(words) if word in _COPULAS]
        predicate = [word for word in words[verbs[0] if verbs else 0 :] if word in self.strange]
        key = " ".join(predicate if verbs else predicate[:1])
        holds = has_property("positive", symbol("?" + key))
        return Clause(conditions=[holds if self.denied is None else node("not", holds)])

    def _clause(self, words: list[str]) -> Clause:
        if self.denied == []:
            raise Unreadable("it is not clear what is denied")
        said = self.affirmed + ([node("not", node("and", *self.denied))] if self.denied else [])
        is_noun = not v.NOUNS.isdisjoint(words)
        if self.branches:
            subject = self.subject
            names = (subject.name,) if subject and subject.op == "symbol" else ()
            family = is_noun or "form" in words
            return Clause([self._branch(b, said, names, family) for b in self.branches])
        named = symbols(*said) - {UNKNOWN.name}
        subject = self.subject or (symbol(min(named)) if len(named) == 1 else UNKNOWN)
        if not said and (self.subject or "all" in words):
            said = [has_property("anything", UNKNOWN)]
        elif not said:
            return Clause()
        parts = subject.args if subject.op == "tuple" else (subject,)
        conditions = [substitute(one, {UNKNOWN.name: part}) for part in parts for one in said]
        bound = frozenset(symbols(subject) if "some" in words or "exists" in words else ())
        return Clause(conditions=conditions, is_noun=is_noun, bound=bound)

    @staticmethod
    def _branch(branch: Branch, said: list[Node], names: tuple[str, ...], family: bool) -> Branch:
        about = [substitute(condition, {UNKNOWN.name: branch.value}) for condition in said]
        useful = [one for one in about if one.name not in ("real", "function")]
        return replace(branch, names=branch.names or names, family=family).given(*useful)
