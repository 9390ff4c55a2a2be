"""Cutting an answer at its commas and conjunctions, so that each piece can be read alone."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ..notation import vocabulary as v
from ..notation.tokens import (
    CLOSERS,
    OPENERS,
    Lexeme,
    Tokens,
    enclosed,
    find,
    mark,
    outside_brackets,
    split,
    word,
)
from ..notation.tree import Unreadable

RELATIONS = v.words("= ≠ < > ≤ ≥ ≡ ≢ ∈ ∉ ∣ ∤")
# Of several separators in a row, the earliest here is the one that counts.
_BY_STRENGTH = "example namely except otherwise if where both nor or and ; , gap"
_JOINTS = _BY_STRENGTH.split()
_SAME = {"for": "where", ":": "where", "⇔": "namely"}
_INFIX = RELATIONS | {"+", "*", "/", "^", "∪", "∖", "pmod", "≈"}
_LISTING = (",", "or", "and", "nor")


class Piece(NamedTuple):
    joint: str
    """What links it to the piece before. `both` is an `and` that cannot mean a union."""
    tokens: Tokens


def cut(tokens: Tokens) -> list[Piece]:
    pieces = list(_cut(_rephrase(_without_idle_gaps(_labelled(tokens))), ""))
    pieces = _share_subjects(_share_moduli(_share_verbs(pieces)))
    return [signed for piece in pieces for signed in _both_signs(piece)]


def _labelled(tokens: Tokens) -> list[Lexeme]:
    """`Area: 5` is `Area = 5`, and so is each item of `length 5, width 3`."""
    kept = list(tokens)
    for at in find(tokens, (":",)):
        following = split(tokens[at + 1 :], _JOINTS)[0]
        if at and _is_label(tokens[at - 1 : at]) and not find(following, RELATIONS):
            kept[at] = mark("=")
    items = split(kept, (",", ";", "and"))
    heads = [list(itertools.takewhile(lambda token: token.kind == "word", one)) for one in items]
    rests = [one[len(head) :] for one, head in zip(items, heads, strict=True)]
    numbers = all(rest and all(t.kind != "symbol" for t in rest) for rest in rests)
    if items[1:] and numbers and all(map(_is_label, heads)) and not find(kept, RELATIONS):
        pairs = zip(heads, rests, strict=True)
        return [token for head, rest in pairs for token in (*head, mark("="), *rest, mark(","))]
    return kept


def _is_label(tokens: Tokens) -> bool:
    words = {token.text for token in tokens if token.kind == "word"} - v.FILLERS
    return bool(words) and words.isdisjoint(v.KNOWN_WORDS | v.NOT_UNITS)


def _without_idle_gaps(tokens: Tokens) -> list[Lexeme]:
    """A wide space or a line break separates things, unless a formula plainly goes on."""
    kept: list[Lexeme] = []
    for token, following in itertools.zip_longest(tokens, tokens[1:], fillvalue=mark("")):
        before = kept[-1].text if kept else "("
        idle = before in _INFIX | OPENERS | {"-", ","} or following.text in _INFIX | CLOSERS
        if token.text != "gap" or not idle:
            kept.append(token)
    return kept


def _rephrase(tokens: list[Lexeme]) -> list[Lexeme]:
    """Turn English idioms that span a separator into notation."""
    texts = [token.text for token in tokens]

    def after(text: str, start: int) -> int:
        return texts.index(text, start) if text in texts[start:] else 0

    for at, text in enumerate(texts):
        head = tokens[:at]
        if text == "from" and (to := after("to", at) or after("through", at) or after("≤", at)):
            rest = [t for t in tokens[to + 1 :] if t.text != "inclusive"]
            return [*head, mark("≥"), *tokens[at + 1 : to], mark("both"), mark("≤"), *rest]
        if text in ("to", "through") and at > 1 and texts[at - 2] == "integers":
            return _rephrase([*head[:-1], word("from"), *tokens[at - 1 :]])
        if text == "between" and (to := after("and", at)):
            strict = "strictly" in texts or "exclusive" in texts
            if strict or not {"inclusive", "integer", "integers"}.isdisjoint(texts):
                low, high = map(mark, "><" if strict else "≥≤")
                rest = [t for t in tokens[to + 1 :] if t.text not in ("inclusive", "exclusive")]
                return [*head, low, *tokens[at + 1 : to], mark("both"), high, *rest]
        if text == "remainder" and (by := after("by", at)):
            residue = [t for t in tokens[at + 1 : by] if t.kind != "word"]
            head = [t for t in head if not t.text.startswith(("leav", "giv", "where"))]
            return [*head, mark("≡"), *residue, mark("pmod"), *tokens[by + 1 :]]
        offset = text in "<>" and texts[at + 1 : at + 3] == ["a", "multiple"]
        if offset or (text in ("times", "twice") and "".join(texts[at + 1 : at + 2]) not in "},"):
            raise Unreadable("it does arithmetic in words")
    return tokens


def _cut(tokens: Tokens, first: str) -> Iterator[Piece]:
    joints, current = [first], list[Lexeme]()
    outer = [position for position, _ in outside_brackets(tokens)]
    if tokens and (outer[-1:] != [len(tokens) - 1] or tokens[-1].text in OPENERS):
        raise Unreadable("its brackets do not match")
    position = 0
    while position < len(tokens):
        token, end = tokens[position], position + 1
        if token.text in OPENERS:
            end = next((place for place in outer if place > position), position) + 1
        group, position = tokens[position:end], end
        joint = _SAME.get(token.text, token.text)
        aside = _is_aside(group) and not (current and current[-1].text in RELATIONS)
        if joint not in _JOINTS and not aside:
            current += group
            continue
        if aside and _is_gloss(current, group):
            continue
        adjacent = bool(current) or joints[-1:] == ["gap"]
        if current:
            yield Piece(_strongest(joints), current)
            joints, current = [], []
        if not aside:
            joints.append(joint)
        elif not any(t.text == "example" for t in group) and group[1].text != "≈":
            own = group[1].text in ("and", "or")
            joint = "where" if adjacent and not own else _strongest(joints)
            yield from _cut(group[1:-1], "namely" if group[1].text == "=" else joint)
            joints = ["gap"]
    if current or "otherwise" in joints:
        yield Piece(_strongest(joints), current)


def _strongest(joints: list[str]) -> str:
    return next((joint for joint in _JOINTS if joint in joints), "")


def _is_aside(group: Tokens) -> bool:
    """A remark in round brackets, as opposed to a factor or a tuple."""
    if group[0].text != "(" or not enclosed(group):
        return False
    inside = [token for _, token in outside_brackets(group[1:-1])]
    return any(t.kind == "word" or t.text in RELATIONS or t.text == "≈" for t in inside)


def _is_gloss(before: Tokens, aside: Tokens) -> bool:
    """A few harmless words about a number, as in "257 (a Fermat prime)"."""
    if not before or any(token.kind == "word" for token in before) or before[-1].kind == "symbol":
        return False
    harmless = all(t.kind == "word" and t.text not in v.NOT_UNITS | v.JOINTS for t in aside[1:-1])
    return harmless and not any(token.kind == "symbol" for token in before[2:] or before)


def _is_plain(tokens: Tokens) -> bool:
    return bool(tokens) and not any(t.kind == "word" or t.text in RELATIONS for t in tokens)


def _share_verbs(pieces: list[Piece]) -> list[Piece]:
    """`divisible by 2 or 3` and `x ≠ 1, 2` say the same thing of each number."""
    shared: list[Piece] = []
    for index, (joint, tokens) in enumerate(pieces):
        before = shared[-1].tokens if shared else []
        verbs = find(before, ("by", "of", "≠"))
        following = pieces[index + 1].joint if index + 1 < len(pieces) else ""
        if verbs and joint in _LISTING and _is_plain(before[verbs[-1] + 1 :]) and following != "if":
            verb = before[verbs[-1]].text
            rest = tokens[1:] if tokens and tokens[0].text == verb else tokens
            denied = verb == "≠" or bool(find(before, v.NEGATIONS))
            numeric = _is_plain(rest) and not any(t.kind == "symbol" for t in rest)
            multiples = bool(find(before, ("multiples",)))
            if numeric and (verb != "of" or joint in ("or", "nor") or multiples or rest != tokens):
                tokens = [*before[: verbs[-1] + 1], *rest]
                joint = "both" if denied or (joint, verb) == ("and", "by") else "or"
        if joint == "nor":
            joint, tokens = "both", [word("not"), *tokens]
        shared.append(Piece(joint, tokens))
    return shared


def _share_moduli(pieces: list[Piece]) -> list[Piece]:
    """`n ≡ 1, 5 (mod 6)` is two congruences."""
    shared = list(pieces)
    for start, (first, opening) in enumerate(pieces):
        signs = find(opening, ("≡", "≢"))
        if not signs or find(opening, ("pmod",)):
            continue
        for end in range(start + 1, len(pieces)):
            joint, closing = pieces[end]
            if joint not in _LISTING or not _is_plain(closing):
                break
            if moduli := find(closing, ("pmod",)):
                head, modulus = opening[: signs[0] + 1], closing[moduli[0] :]
                joint = "or" if head[-1].text == "≡" else "both"
                shared[start] = Piece(first, [*opening, *modulus])
                for middle in range(start + 1, end):
                    shared[middle] = Piece(joint, [*head, *pieces[middle].tokens, *modulus])
                shared[end] = Piece(joint, [*head, *closing])
                break
    return shared


def _name_length(tokens: Tokens) -> int:
    """How many tokens at the start make one name, such as `c` or `c_1`."""
    if not tokens or tokens[0].kind != "symbol":
        return 0
    if len(tokens) > 2 and tokens[1].text == "_":
        return 5 if tokens[2].text == "{" else 3
    return 1


def _share_subjects(pieces: list[Piece]) -> list[Piece]:
    """`p, q ≥ 0` and `positive integers m and n` say the same thing of each name."""
    shared: list[Piece] = []
    start = 0
    while start < len(pieces):
        joint, tokens = pieces[start]
        words = list(itertools.takewhile(lambda token: token.kind == "word", tokens))
        names, tail, end = [list(tokens[len(words) :])], list[Lexeme](), start + 1
        lone = bool(names[0]) and _name_length(names[0]) == len(names[0])
        while lone and not tail and end < len(pieces) and pieces[end].joint in (",", "and"):
            following = pieces[end].tokens
            length = _name_length(following)
            name, rest = list(following[:length]), list(following[length:])
            says = not rest or rest[0].kind == "word" or rest[0].text in RELATIONS - {"=", "≡"}
            if not length or name in names or not says:
                break
            names, tail, end = [*names, name], rest, end + 1
        if len(names) > 1 and (words or tail):
            for index, name in enumerate(names):
                shared.append(Piece("both" if index else joint, [*words, *name, *tail]))
        else:
            shared.append(pieces[start])
            end = start + 1
        start = end
    return shared


def _both_signs(piece: Piece) -> Iterator[Piece]:
    places, depth = [], 0
    for position, token in enumerate(piece.tokens):
        depth += (token.text == "\\{") - (token.text == "\\}")
        if token.text in ("±", "∓") and depth == 0:
            places.append(position)
    if len(places) > 4:
        raise Unreadable("it has too many ± signs")
    choices = list(itertools.product("+-", repeat=len(places)))
    if any(piece.tokens[place].text == "∓" for place in places):
        upper = tuple("+" if piece.tokens[place].text == "±" else "-" for place in places)
        choices = [upper, tuple("-" if sign == "+" else "+" for sign in upper)]
    later = "both" if find(piece.tokens, ("≠", "≢")) else "or"
    for index, choice in enumerate(choices):
        signs = dict(zip(places, map(mark, choice), strict=True))
        tokens = [signs.get(position, token) for position, token in enumerate(piece.tokens)]
        yield Piece(later if index else piece.joint, tokens)
