"""Reading all the options that a reply picks, for a row that has several right ones."""

import re

from ..replies import final_answer
from .letters import Reading
from .text import OptionTexts, flatten

_BETWEEN = re.compile(r"\s*(?:,\s*and\b|[,;&+/、\n]|\band\b|和)\s*")
_LEAD = re.compile(r"^(?:[\s\[\]{}⟦\"'•-]|(?i:both|options?|choices?)\b)+")
_LABELLED = re.compile(r"(?:\(([A-Z])\)|([A-Z])(?:[.):]|[\s\"'\]}⟧]*$))")
_PRAISED = re.compile(
    r"(?:^|[.:] |\n|(?<=[a-z]{2}), |\b(?i:so|thus|hence) )"
    r"((?:Both |Options? )?\(?[A-Z]\)?(?:,| and)[^.\n]{1,60}?)"
    r" are (?:both |all )?(?:the )?(?:correct|true|right)"
)


def letters_in(text: str, choices: OptionTexts) -> str | None:
    """ "A,C" for a text that is only a list of options, by their letters or their texts."""
    text = re.sub(r"(?<=[A-Z]\)) ?(?=\([A-Z]\))", ",", text.strip(" ."))
    if re.search(r"\b(?:or|not|maybe)\b", text) and not choices.within(text):
        return None
    if re.fullmatch(r"[A-Z](?: ?[A-Z])+", text) and not choices.named_by(text):
        found = list(text.replace(" ", ""))
    else:
        found = []
        for part in filter(None, (_LEAD.sub("", one) for one in _BETWEEN.split(text))):
            label = _LABELLED.match(part)
            letter = label[1] or label[2] if label else choices.named_by(part.rstrip("]}"))
            if letter and not re.search(r"\bor \(?[A-Z]\b", part):
                found.append(letter)
            elif (
                not found
                or re.search(r"\b[A-Z]\b", part)
                or not _LABELLED.match(_LEAD.sub("", text))
            ):
                return None  # Otherwise it is the rest of an option's text.
    usable = found and set(found) <= set(choices.letters)
    return ",".join(sorted(set(found))) if usable else None


def read_several(text: str, choices: OptionTexts) -> Reading | None:
    """`text` is the visible part of a reply. None if it lists no options."""
    final, flat = final_answer(text), flatten(text).strip()
    if final and final.source != "closing":
        # Options may stand on lines of their own below "Answer:".
        below = flat[max(0, flat.rfind(flatten(final.text))) :].partition("\n\n")[0]
        lines = below.split("\n")
        listed = len(lines) > 1 and all(_LABELLED.match(_LEAD.sub("", line)) for line in lines)
        places = [below] if listed else [flatten(final.whole), flatten(final.text)]
    else:
        places = [*_PRAISED.findall(flat[-2000:])[-1:], flat if len(flat) < 600 else ""]
    for place in places:
        if letters := letters_in(place, choices):
            return Reading(letters, "answer_line", f"the reply chooses {letters}")
    return None
