"""The option that a reply gives in its own words, with no letter. It is the weakest evidence."""

import re

from ..replies import conclusion, stems
from .letters import NEGATIVE, Reading, by_text, chosen
from .text import OptionTexts

_SENTENCE = re.compile(r"(?<=[\w)%°\"'⟧][.!?])(?<!^[A-Z]\.)\s+(?=[A-Z(])|\n+|(?<=。)")
CONCLUDING = re.compile(r"\W*(?:therefore|thus|hence|so|in conclusion|overall|所以|因此)", re.I)
_COURTESY = re.compile(r"(?i)\W*(?:i hope|(?:please )?let me know|is there any|do you have)|\W*$")
_CONDITION = re.compile(
    r"(?i)^(?:\W*(?:therefore|thus|hence|so)\b,? )?"
    r"(?:\W*(?:if|since|because|when|based on|according to|given)\b.*?(?:, |(?= then )))*"
)
_ASIDE = re.compile(
    r", (?:not|which|as|while|whereas|with|and not)\b| (?:because|since|rather than|instead of) "
)
_CONTRAST = re.compile(r" (?:than|compared (?:to|with)) ")
_DENIAL = re.compile(r"(?i)\b(?:not|no|never)\b|n't")
_UNSURE = re.compile(
    r"(?i)\b(?:cannot|can't|unable|sorry|if|whether|unclear|impossible|determine|information"
    r"|provide|need|may|might)\b|\?"
)
_TRAILING_LABEL = re.compile(r"(?<![\w)])\((?:option )?([A-Z])\)")


def read_wording(flat: str, choices: OptionTexts, *, finished: bool) -> Reading | None:
    """A reply gives its answer in its last sentence, or else in its first."""
    parts = _SENTENCE.split(flat if len(flat) < 2400 else f"{flat[:1200]}\n{flat[-1200:]}")
    sentences = [part.strip() for part in parts if not _COURTESY.match(part)]
    if not sentences:
        return None
    first, last = sentences[0], sentences[-1]
    closing = [last] if finished else []
    # The first sentence of working only restates the question.
    works = re.search(r"[=:]\s*$|^(?:To|We|Let|First)\b", first) or "=" in flat
    opening = [] if works else [first]
    for sentence in closing if CONCLUDING.match(last) else (*opening, *closing):
        if reading := _in_sentence(sentence, choices, restates=sentence is not last):
            return reading
    if named := choices.named_by(last) or choices.named_by(re.split(r"[,.;!] ", first)[0]):
        return by_text(named)  # "No, it is not connected."
    return None


def _in_sentence(sentence: str, choices: OptionTexts, *, restates: bool) -> Reading | None:
    if named := choices.named_by(sentence):
        return by_text(named)
    if choices.yes_and_no:
        return _yes_or_no(sentence, choices)
    clause = _CONDITION.sub("", sentence)
    for text in dict.fromkeys((_ASIDE.split(clause)[0], clause)):
        # A doubt that only repeats the question, or the option, is none.
        repeated = " ".join([_DENIAL.sub("", choices.stem), *choices.texts_within(text)]).lower()
        doubts = {doubt.lower() for doubt in NEGATIVE.findall(text)}
        if "?" in doubts or doubts - set(NEGATIVE.findall(repeated)):
            return None
        if len(labels := set(_TRAILING_LABEL.findall(text))) == 1 and labels <= set(
            choices.letters
        ):
            return chosen(labels.pop(), "label")
        found = choices.within(text)
        if len(found) > 1:
            found = choices.within(_CONTRAST.split(text)[0])
        if choices.are_numbers:
            value = choices.valued(conclusion(text, choices.question))
            found = [value] if value else []
        elif not found:
            found = choices.paraphrased(text)
        if len(found) == 1:
            given = restates and found[0] in choices.within(choices.stem)
            return None if given and not re.search(r"\bor\b", choices.stem) else by_text(found[0])
        if found:
            return None
    return None


def _yes_or_no(sentence: str, choices: OptionTexts) -> Reading | None:
    """A claim that repeats the question says yes, and one that denies it says no."""
    yes, no = choices.yes_and_no or ("", "")
    if plain := re.search(r"(?i)(?:^|[,:] )\W*(yes|no)\s*(?:[,.!]|$)", sentence):
        return by_text(yes if plain[1].lower() == "yes" else no)
    clause = _ASIDE.split(_CONDITION.sub("", sentence))[0]
    asked = stems(re.split(r"[.\n] ?(?=[A-Z])", choices.stem.partition("?")[0])[-1])
    said = iter(stems(clause))
    # In their order, since "B is larger than A" has the words of "Is A larger than B?".
    if not asked or _UNSURE.search(clause) or not all(stem in said for stem in asked):
        return None
    denied = bool(_DENIAL.search(clause)) != bool(_DENIAL.search(choices.stem))
    return by_text(no if denied else yes)
