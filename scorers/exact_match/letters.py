"""Reading the option that a short stretch of text names, such as what follows "Answer:"."""

import re
from typing import NamedTuple

from ..replies import conclusion
from .text import OptionTexts


class Reading(NamedTuple):
    letter: str | None
    """None when the reply declines, or names several options or one that does not exist."""
    method: str
    reason: str


_LEAD = re.compile(
    r"(?:[\s:=>\"'#⟦【「→-]|\b(?i:the|letter|either|both|likely|probably|most|clearly|definitely"
    r"|therefore|thus|actually|indeed|then|still|approximately|closest to"
    r"|it is|it's|answer|is|la|el)\b)*"
)
_LABEL = re.compile(
    r"(?P<named>(?i:options?|choices?)\s*|选项)?(?P<open>[(\[<⟦]\s*)*"
    r"(?P<letter>[A-Za-z])(?![A-Za-z0-9+#]|'\w)(?P<close>\s*[)\]>⟧]+|[.:](?!\w\.))?"
)
_ANOTHER = re.compile(
    r"[\s.)\]⟧]*\(?(?:[,/&+、;和或]|\b(?:and|or|maybe|perhaps|possibly|also)\b|\s)+"
    r"(?:(?i:option|choice) )?[(\[⟦]*([A-Z])(?![\w'])(?P<after>.{0,12})"
)
_LATER = re.compile(
    r"(?:\bor|\band|[,;]|(?= \([A-Z]\) )) (?:(?i:option) )?(?:\(([A-Z])\)|([A-Z])[.)] )"
    r"(?! ?(?:is|are)\b)"
)
# After these, a capital A or I is a letter and not the article or the pronoun.
_AFTER_A_LETTER = re.compile(
    r" +(?:is|because|since|as|and|or|but|seems|appears|based|given|which|with|for|here|due|fits"
    r"|matches|best|after|instead|then|in|on|from)\b"
)
_DECLINES = re.compile(
    r"\(?(?:none|neither|not\b|no (?:option|answer|correct|valid|match)|n/a|unknown|unclear|cannot"
    r"|can't|unable|undetermined|insufficient"
    r"|i (?:can(?:no|')t|don't|do not|am not|'m not)|option not)",
    re.IGNORECASE,
)
NEGATIVE = re.compile(
    r"\b(?:not|no|none|neither|nor|incorrect|wrong|false|cannot|unable|sorry|eliminat\w+|rul\w+ out"
    r"|exclud\w+|if|whether|please|fails?|let me|let's|unlikely)\b|n't|(?<! )\?",
    re.IGNORECASE,
)
_MENTION = re.compile(r"\b(?i:option|choice) \(?([A-Z])\b|(?<!\w)\(([A-Z])\)")


def read_letter(content: str, choices: OptionTexts, method: str) -> Reading | None:
    """The option with which the text begins, by its letter or by its whole text."""
    whole = content.strip()
    start = _LEAD.match(whole)
    text = whole[start.end() if start else 0 :]
    label = _LABEL.match(text)
    rest = text[label.end() :] if label else ""
    alone = bool(label) and not rest.strip(" .,;!\"'⟧】」。)")
    if label and alone and label["letter"] in choices.letters:
        return chosen(label["letter"], method)
    if (
        label
        and label["close"]
        and choices.opens(rest.lstrip(" .:-"), label["letter"])
        and not _later(rest, label, choices)
    ):
        return chosen(label["letter"], method)
    if named := choices.named_by(whole) or choices.named_by(text):
        return by_text(named)
    if label and _is_letter(label, rest, alone, choices, stated=method != "label"):
        letter = label["letter"].upper()
        if not choices.opens(rest.lstrip(" ,:-"), letter) and _another(rest, letter, choices):
            return several()
        if _later(rest, label, choices):
            return several()
        if letter in choices.letters:
            return chosen(letter, method)
        if alone or label["close"]:
            return Reading(None, "no_answer", f"{letter} is not one of the options")
    if text[:1] in choices.letters and text[1:2].isdigit() and choices.opens(text[1:], text[0]):
        return chosen(text[0], method)
    run = text.rstrip(" .⟧")
    if 1 < len(run) < 7 and list(run) == sorted(set(run) & set(choices.letters)):
        return several()
    return None


def read_statement(content: str, choices: OptionTexts, method: str) -> Reading | None:
    """As `read_letter`, for text that is known to be the answer, however it is worded."""
    if reading := read_letter(content, choices, method):
        return reading
    sentence = re.split(r"(?<=[a-z)])\. |; ", content.strip(), maxsplit=1)[0]
    mentioned = {a or b for a, b in _MENTION.findall(content)} & set(choices.letters)
    if _DECLINES.match(sentence):
        return Reading(None, "no_answer", "the reply declines to choose an option")
    if len(mentioned) == 1 and not re.search(r"\bnot\b|n't", sentence):
        return chosen(mentioned.pop(), method)
    if re.search(r"\b(?:not|no|none|between)\b|n't", sentence) and not choices.named_by(sentence):
        return None
    named = choices.within(sentence)
    if not named or (choices.are_numbers and "=" in sentence):
        named = list(choices.valued(conclusion(sentence)))
    if len(named) == 1:
        return by_text(named[0])
    return several() if len(named) > 1 and re.search(r"\b(?:or|and)\b", sentence) else None


def chosen(letter: str, method: str) -> Reading:
    return Reading(letter, method, f"the reply chooses {letter}")


def by_text(letter: str) -> Reading:
    return Reading(letter, "option_text", f"the reply gives the text of option {letter}")


def several() -> Reading:
    return Reading(None, "no_answer", "the reply names several options")


def _is_letter(
    label: re.Match[str], rest: str, alone: bool, choices: OptionTexts, *, stated: bool
) -> bool:
    letter, marked = label["letter"], label["named"] or label["close"]
    if letter.islower():
        # "(a) First find the density" is a part of the question, not a choice.
        fits = choices.opens(rest, letter.upper()) or len(rest.split()) < 4
        marked = label["close"] and (label["open"] or rest[:1] == " ")
        return alone or bool(marked and (label["named"] or stated or fits))
    if marked or alone or (rest[:1] in "(-" and choices.opens(rest, letter)):
        return True
    if re.match(r"\s*[=<>≈^_]|\(|-\w|/[a-z]", rest):
        return False
    if not choices.options:
        return not re.match(r" +\w", rest) or bool(_AFTER_A_LETTER.match(rest))
    if re.match(r" +[a-z]", rest) and not _AFTER_A_LETTER.match(rest):
        if choices.opens(rest, letter):
            return True
        return letter not in "AI" and not choices.within(letter + rest[:60])
    return True


def _another(rest: str, letter: str, choices: OptionTexts) -> bool:
    other = _ANOTHER.match(re.sub(r"^ ?(?=\([A-Z]\)\W*(?:$|\())", ",", rest))
    rest = other.string if other else rest
    if not other or other[1] == letter or other[1] not in choices.letters:
        return False
    joined = re.search(r"[,/&+、和或]|\b(?:and|or)\b", rest[: other.start(1)])
    ends = not re.match(r"\)? *[a-z=]|\)? +[\dA-Z]{2}", other["after"])
    listed = re.match(r"\)? (?:and|or|are|both|depend)", other["after"])
    surely_a_letter = other[1] not in "AI" or other["after"].startswith(")")
    conjunction = re.search(r"\b(?:or|and)\b", rest[: other.start(1)])
    hedged = conjunction and surely_a_letter and not re.match(r"\)? (?:is|was) ", other["after"])
    return bool(joined and (ends or listed or hedged)) or bool(re.fullmatch(r"(?: [A-Z])+", rest))


def _later(rest: str, label: re.Match[str], choices: OptionTexts) -> bool:
    """Whether another option follows this one's text, as in "(A) red or (C) blue"."""
    return any(
        (a or b) != label["letter"] and choices.opens(rest[found.end() :], a or b)
        for found in _LATER.finditer(rest)
        for a, b in [found.groups()]
    )
