"""Other ways to write an answer and its reference, under which the two may be seen to agree."""

import re
from collections.abc import Iterator

from .notation.tokens import Lexeme, Tokens, enclosed, find, mark, spell, split, tokenise
from .notation.tree import Unreadable
from .notation.vocabulary import JOINTS
from .reading.names import asked_for, last_result, named_value
from .reading.pieces import RELATIONS, cut

Pair = tuple[Tokens, Tokens]

_X, _Y = Lexeme("symbol", "x"), Lexeme("symbol", "y")
_COMPOUND = RELATIONS | JOINTS | {",", ";"}
_ENGLISH = re.compile(r"\\[A-Za-z]+|[A-Za-z]{3,}|\b(?:[iI][nsft]|o[fnr]|a[nst]|b[ey]|to|we)\b")
_DECIMAL_COMMA = re.compile(r"(?<![\d,.])(?:0,\d{2,}|\d+,(?:\d\d|\d{4,}))(?![\d,.]*\d)")
_ANY_INTEGER = re.compile(
    r"(?<=\S)(?:\\text\{[^{}]*\}|\\q?quad|\\left|\\[ ,;]|[\s,($]|where|for)+"
    r"([a-z])\s*(?:\\in|∈)\s*(?:\\math\w+\s*)?\{?\s*[Zℤ]\s*\}?(?:\\right|[\s)$.])*$"
)


def pairs(answer: str, reference: str, question: str) -> Iterator[Pair]:
    """The two as they stand, and then each other fair reading. Raises Unreadable."""
    answer, reference = _pointed(answer, reference), _pointed(reference, answer)
    counter = ""
    if re.search(r"\\pi|π", reference) and (said := _ANY_INTEGER.search(reference)):
        # With π, "k ∈ Z" goes without saying.
        answer, reference, counter = (
            _ANY_INTEGER.sub("", answer),
            reference[: said.start()],
            said[1],
        )
    whole = bool(re.fullmatch(r"[\s$\\-]*[\d,]+(?:\.\d+)?[\s$.]*", reference))
    for wanted_grouped in _groupings(reference) if whole else [False]:
        for grouped in _groupings(answer):
            given, wanted = _without_bases(
                tokenise(answer, thousands=grouped), tokenise(reference, thousands=wanted_grouped)
            )
            yield given, wanted
            yield from _unnamed(given, wanted, question)
            yield from _as_lists(given, wanted)
            yield from _as_curves(given, wanted)
            if question or counter:
                yield from _relettered(given, wanted, question)


def _groupings(text: str) -> list[bool]:
    """Whether to take `1,234` as one number: first yes, if the text has such a comma."""
    return [True, False] if re.search(r"\d,\d{3}", text) else [False]


def _pointed(text: str, other: str) -> str:
    """`2,74` is one number, and not two, if the other side has `2.74`."""
    return _DECIMAL_COMMA.sub(
        lambda found: dotted if (dotted := found[0].replace(",", ".")) in other else found[0], text
    )


def _without_bases(*sides: Tokens) -> list[Tokens]:
    """The problem names the base, so `31_4` and `31` are the same numeral. `31_5` is not."""
    bases: set[str] = set()
    kept: list[Tokens] = []
    for tokens in sides:
        shape = "".join("9" if token.kind == "number" else token.text[0] for token in tokens)
        found = list(re.finditer(r"(?<=(?<![\^_])9)_(?:9|\{9\})", shape))
        bases |= {spell(tokens[slice(*one.span())]).strip("_{}") for one in found}
        dropped = {at for one in found for at in range(*one.span())}
        kept.append([token for at, token in enumerate(tokens) if at not in dropped])
    return kept if len(bases) == 1 else list(sides)


def _unnamed(answer: Tokens, reference: Tokens, question: str) -> Iterator[Pair]:
    """Without the names and the steps that lead up to a single value."""
    asked = asked_for(question)
    wanted = named_value(reference, asked) or reference
    given = named_value(answer, asked) or last_result(answer, asked) or answer
    if (given, wanted) != (answer, reference) and not find([*given, *wanted], _COMPOUND):
        yield given, wanted


def _as_lists(answer: Tokens, reference: Tokens) -> Iterator[Pair]:
    """`x_1 = 1, x_2 = 3` lists roots, and `[4, 5]` may be the pair `a = 4, b = 5`."""
    items = split(reference, (",", ";", "gap", "and", "or"))
    if all(re.match(r"x_\{?\d\}?=", spell(item)) for item in items) and mark("_") not in answer:
        yield answer, [part for item in items for part in (*split(item, ("=",))[-1], mark(","))]
    if spell(reference[:1]) == "[" and enclosed(reference) and len(find(answer, ("=",))) == 2:
        yield answer, [mark("("), *reference[1:-1], mark(")")]


def _as_curves(*sides: Tokens) -> Iterator[Pair]:
    """Equations in x and y as one whose curve is the union of theirs. A bare formula is y."""
    products: list[Tokens] = []
    for tokens in sides:
        try:
            parts = [split(piece.tokens, ("=",)) for piece in cut(tokens)]
        except Unreadable:
            return
        if not products and len(parts) == 1 and len(parts[0]) == 1 and _Y not in tokens:
            parts = [[[_Y], tokens]]
        plain = not any(
            token.kind == "word" and token.text not in ("or", "and") for token in tokens
        )
        curve = any({_X, _Y} <= {*left, *right} for left, right, *_ in (p for p in parts if p[1:]))
        if not plain or not curve or any(len(part) != 2 for part in parts):
            return
        factors = [
            [*_marks("("), *left, *_marks("-("), *right, *_marks("))")] for left, right in parts
        ]
        products.append(
            [*(t for factor in factors for t in factor), mark("="), Lexeme("number", "0")]
        )
    yield products[0], products[1]


def _marks(text: str) -> list[Lexeme]:
    return list(map(mark, text))


def _relettered(answer: Tokens, reference: Tokens, question: str) -> Iterator[Pair]:
    """A letter that the problem never uses is the writer's own, as the k of x = kπ is."""
    formulas = _ENGLISH.sub("", question)

    def own(side: Tokens, other: Tokens) -> set[Lexeme]:
        letters = {token for token in split(side, ("=",))[-1] if token.kind == "symbol"}
        return {
            token
            for token in letters - set(other)
            if len(token.text) == 1 and token.text not in formulas + "eixyz"
        }

    ours, theirs = own(answer, reference), own(reference, answer)
    if len(ours) == len(theirs) == 1:
        yield [min(theirs) if token in ours else token for token in answer], reference
