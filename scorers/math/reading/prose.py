"""Answers that are sentences rather than mathematics."""

import re

from ..notation import vocabulary as v
from ..notation.tokens import Tokens

_NOTHING = re.compile(
    r"(?:(?:the )?(?:answer|set|solution set) is )?(?:"
    r"(?:there (?:is|are|exists?) |(?:the )?(?:equation|system|it) has )?(?:no|none)\b(?P<what>.*)"
    r"|there (?:does|do) not exist\b(?P<which>.*)"
    r"|(?:such |the |a |an |it |\w+ ){0,3}(?:does|do) not exist"
    r"|(?:it is )?(?:impossible|not possible)|empty|dne|nothing)"
)
_QUALIFIED = v.words(
    "except other than ≥ > < ≤ = ≠ idea clue answer way sure conclusion opinion comment odd"
    " even negative prime if unique closed nontrivial maximum minimum or and"
)
_HEDGES = v.NEGATIONS | v.DOUBTS | v.JOINTS | {"either"}


def says_no_solution(tokens: Tokens) -> bool:
    """ "No such n" and its kin, but not "no solutions except 1"."""
    words = [token.text for token in tokens if token.text not in ("gap", ",", ";", "(", ")", "∅")]
    match = _NOTHING.fullmatch(" ".join(words).replace("\\{ \\}", "").strip())
    if not match:
        return False
    rest = (match["what"] or match["which"] or "").split()
    return len(rest) < 12 and _QUALIFIED.isdisjoint(rest) and not any(map(str.isdigit, rest))


def same_words(answer: str, reference: str) -> bool:
    """Whether the answer is the reference's phrase, or ends in "is" and that phrase."""
    one, other = (
        re.sub(r"\\text\w*|\\ |[{}$.*]", " ", text).split() for text in (answer, reference)
    )
    is_phrase = all(map(str.isalpha, other)) and any(re.search("[aeiou][a-z]", w) for w in other)
    said, wanted = ([word.lower() for word in side] for side in (one, other))
    lead = said[: -len(wanted)]
    plain = not lead or (lead[-1] in ("is", "are") and _HEDGES.isdisjoint(lead))
    return is_phrase and plain and said[-len(wanted) :] == wanted


def gist(tokens: Tokens) -> list[str]:
    """The words that carry meaning, without their endings."""
    texts = [token.text for token in tokens if token.text not in ("gap", ",", ";")]
    return [
        re.sub(r"(?<=\w{3})(?:ing|es|s|e)$", "", text) for text in texts if text not in v.FILLERS
    ]
