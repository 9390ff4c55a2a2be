"""Telling a quantity's name, as in `|PQ| = 3`, from one side of an equation."""

import re

from ..notation.tokens import Lexeme, Tokens, find, split, tokenise
from ..notation.tree import Unreadable
from .pieces import RELATIONS

_ASKS = re.compile(
    r"(?is).*\b(?:find|compute|determine|calculate|evaluate|solve for|what|how|then)\b(.{1,200})"
)
_NOT_ASKED = re.compile(r"(?s)\b(?:if|given|when|where|such that|so that|for which)\b.*")
_IDLE = ("{", "}", "(", ")")
_SEPARATORS = (",", ";", "gap", "and")


def asked_for(question: str) -> list[Lexeme]:
    """The words and notation that follow the question's last "find"."""
    asked = _ASKS.match(question[-1500:])
    try:
        return _bare(tokenise(_NOT_ASKED.sub("", asked[1]))) if asked else []
    except Unreadable:
        return []


def named_value(tokens: Tokens, asked: Tokens) -> Tokens | None:
    """The right side of `name = value`. `a + b` is a name only where it is what was asked for."""
    *names, value = split(tokens, ("=",))
    if not names or find(tokens, RELATIONS - {"="} | {*_SEPARATORS, "or"}):
        return None
    letters = {token.text for name in names for token in name if token.kind == "symbol"}
    if not letters or letters & {token.text for token in value}:
        return None
    return value if all(_is_name(name) or _within(name, asked) for name in names) else None


def last_result(tokens: Tokens, asked: Tokens) -> Tokens | None:
    """The result among the steps `a = 3, b = 4, a + b = 7`, or the one that was asked for."""
    steps = [split(step, ("=",)) for step in split(tokens, _SEPARATORS) if step]
    if len(steps) < 2 or any(len(step) < 2 for step in steps) or find(tokens, ("or", "±")):
        return None
    names = [_bare(step[0]) for step in steps]
    wanted = [name for name in names if _within(name, asked)]
    wanted = [name for name in wanted if not any(name != n and _within(name, n) for n in wanted)]
    if len(wanted) == 1:
        return steps[names.index(wanted[0])][-1]
    # A step follows from an earlier one if one's name is a part of the other's.
    follows = any(_within(name, names[-1]) or _within(names[-1], name) for name in names[:-1])
    return steps[-1][-1] if follows and not wanted and names[-1] not in names[:-1] else None


def _is_name(tokens: Tokens) -> bool:
    if not tokens or tokens[0].kind == "number" or find(tokens, ("+", "-")):
        return False
    coordinates = any(token.text in ("x", "y", "z") for token in tokens)
    return not coordinates or len(tokens) == 1 or tokens[0].kind == "function"


def _bare(tokens: Tokens) -> list[Lexeme]:
    return [token for token in tokens if token.text not in _IDLE]


def _within(part: Tokens, whole: Tokens) -> bool:
    part = _bare(part)
    return bool(part) and any(whole[at : at + len(part)] == part for at in range(len(whole)))
