"""Finding where a reply gives its final answer."""

import re
from typing import Literal, NamedTuple

from .boxed import boxed_answer, boxes
from .conclusion import conclusion, yes_or_no
from .fields import answer_field
from .text import SENTENCE_END, is_error_body, stems

_STATED = re.compile(
    r"<answer>|答案|(?:^A:|^####|(?<= )####)(?=.*\Z)|\banswers?[*_ ]{0,4}(?:[:：=]|\n"
    r"|(?:(?:to|for) [^\n.:]{1,40}? )?(?:is|are|(?:should|must|will|would) be)\b:?)",
    re.IGNORECASE | re.MULTILINE,
)
_OVERRULING = re.compile(r"(?:final|correct|true|actual|right|revised)[* ]{1,3}$|\n\W*$", re.I)
_WORTH_MORE_THAN_A_BOX = re.compile(
    r"[\s$*\\(\[-]*(?:\d|\\?(?:d?frac|sqrt))|(?!The |See |As )[A-Z][a-z]{2,}(?: \w+){0,2}$"
)
_ABOUT_THE_ANSWER = re.compile(
    r"(?:indeed |therefore )?(?:correct|consistent|verified|confirmed|reasonable|boxed)\b"
    r"|(?:as )?(?:shown|given|stated) above"
)
_DISPLAY = re.compile(r"\$\$(.+?)\$\$|\\\[(.+?)\\\]", re.DOTALL)
_LIST = re.compile(r"(?<=:)(?:\s*\n *(?:[-*•]|\d{1,2}[.)]) +[^\n]+)+")
_PLEASANTRY = re.compile(
    r"(?:\W*(?:(?:please )?let me know|i hope|hope this|feel free|confidence\b|q\.?e\.?d|thank"
    r"|is there any|do you (?:have|want)|would you like|if you (?:have|want|need|'d))[^\n]{0,200})?"
    r"[\s∎■□`*_-]{0,20}",
    re.IGNORECASE,
)
_CONNECTIVE = re.compile(
    r"^\W*(?:therefore|thus|hence|so(?! far)|finally|in conclusion)\b[\s,:]*", re.I
)
_CONCLUDES = re.compile(
    r"\b(?:therefore|thus|hence|so|conclu\w+|required|desired|minimum|maximum|smallest|largest"
    r"|least|greatest|only|solutions?|result|total)\b"
    r"|^the (?:number of|sum|value|area|ratio|probability|length|remainder)\b",
    re.IGNORECASE,
)
_TENTATIVE = re.compile(
    r"^\W*(?:if|(?:now|next|first|then|but|however|wait|step|case|note)\b)"
    r"|\b(?:suppose|assum\w+|maybe|perhaps|might|try|check|whether|let|cannot|sorry|unable"
    r"|(?:we|i) (?:still )?need|bound|so far|(?<!that )could)\b|can't|\?",
    re.IGNORECASE,
)
_FIGURE = r"-?\$?\d[\d,./]*%?"
_FINISHED = re.compile(
    rf"(?:[.$)\]*!∎。]|(?:\b(?:is|are):? |: |\.\n\n){_FIGURE}|:\s*(?:\n *(?:[-*•]|\d+\.) .*)+)\s*\Z"
)
# A value on a line of its own, bare or after a label in a script that has no marker of ours.
_ALONE = re.compile(
    r"(?:[.。!]\s*\n\**(-?\d[\d,./]*%?|\$[^$=\n]+\$|\\\([^=\n]+\\\))\**"
    r"|\n[^\x00-\x7f][^\n\d:：]{0,20}[:：] *(\d[\d,./]*))\s*\Z"
)
_DENIES = re.compile(r"\b(?:if|not)\b|n't", re.IGNORECASE)
_VERB = re.compile(r"\b(?:is|are|equals|be|get|obtain|have|that)\b:?|:(?=\s)")


class FinalAnswer(NamedTuple):
    text: str
    source: Literal["field", "box", "statement", "closing"]
    sentence: str = ""
    """The closing sentence of which `text` is a part."""
    condition: str = ""
    """What the sentence goes on to say after a box, such as "for any real c"."""
    whole: str = ""
    """What the answer is if `text` is only a part of it: all the boxes, or the whole line."""
    written: str = ""
    """All that follows a statement's marker, character for character."""

    def value(self, question: str = "") -> str:
        """The value alone, if the answer is a sentence or working that ends in one."""
        return conclusion(self.sentence or self.text, question)


def final_answer(text: str, question: str = "") -> FinalAnswer | None:
    """The answer that a reply ends on, if any. `text` is what `own_turn` leaves of the reply."""
    field = answer_field(text)
    if field is None:
        return _marked(text) or _closing(text, question)
    value, after = field
    if later := _marked(after):
        return later
    listed = value[1:-1] if value.startswith("[") and value.endswith("]") else ""
    found = _marked(value) or FinalAnswer(value, "field", whole=listed)
    return found._replace(source="field") if value else None


def reference_answer(reference: str) -> str:
    """The reference itself, or its answer if it is a worked solution with a box or `#### N`."""
    if marked := re.search(r"(?:^|\s)#### *(\S.*)\s*\Z", reference):
        return marked[1].strip()
    found = boxes(reference)
    boxed = boxed_answer(reference, found) if found else None
    return f"{boxed.answer} {boxed.condition}".strip() if boxed else reference


def _marked(text: str) -> FinalAnswer | None:
    """The last box, or the last statement if there is no box or the statement overrules it."""
    found = boxes(text)
    stated = _stated(text[found[-1].end :] if found else text, overruling=bool(found))
    if stated and (not found or _WORTH_MORE_THAN_A_BOX.match(stated.text)):
        return stated
    boxed = boxed_answer(text, found) if found else None
    return boxed and FinalAnswer(
        boxed.answer, "box", condition=boxed.condition, whole=boxed.every_box
    )


def _stated(text: str, *, overruling: bool) -> FinalAnswer | None:
    """What follows the last "the answer is". After a box, only "the final answer is" counts."""
    for cue in reversed(list(_STATED.finditer(text))[-20:]):
        before = text[max(0, cue.start() - 80) : cue.start()]
        if overruling and not _OVERRULING.search(before):
            continue
        if re.search(r"\b(?:if|whether|suppose|maybe)(?: the)? $", before, re.IGNORECASE):
            continue
        rest = _listed(":" + text[cue.end() : cue.end() + 5000].lstrip("*_:")).lstrip(" \n\t*_:")
        if _STATED.search(" " + rest[:30]) or _ABOUT_THE_ANSWER.match(rest):
            continue
        if display := _DISPLAY.match(rest):
            return FinalAnswer((display[1] or display[2]).strip(), "statement")
        if re.search(r"\\text\w*\s*\{[^{}]*$", before):  # The cue is part of a formula.
            rest = re.sub(r"^([^{}]*)\}", r"\1", rest).partition("\\]")[0].strip()
        line = _flowing(rest).partition("\n")[0].partition("</answer>")[0].strip(" \t*")
        if answer := SENTENCE_END.split(line, maxsplit=1)[0].strip(" \t*."):
            written = (
                text[cue.end() : cue.end() + 5000].removeprefix("**").partition("</answer>")[0]
            )
            answer = re.sub(r"^([^<]+?)\s*(?:</\w+>\s*)+$", r"\1", answer)
            return FinalAnswer(answer, "statement", whole=line.rstrip("*."), written=written)
    return None


def _listed(text: str) -> str:
    """With a list that follows a colon run into its sentence."""
    return _LIST.sub(
        lambda items: " " + ", ".join(re.findall(r"\n *\S+ +([^\n]+)", items[0])), text
    )


def _flowing(text: str) -> str:
    """With displayed formulas and lists run into the sentences that they end."""
    text = _DISPLAY.sub(lambda m: f" ${' '.join((m[1] or m[2]).split())}$ ", _listed(text))
    return re.sub(r"(?:(?<=:)|(?<=\bis)|(?<=\bare)) ?\n\s{0,9}", " ", text)


def _closing(text: str, question: str) -> FinalAnswer | None:
    """A last sentence that sums up, or a whole reply that is only an answer."""
    if is_error_body(text) or "\\boxed" in text:
        return None
    lines = [line for line in text[-3000:].split("\n") if not _PLEASANTRY.fullmatch(line)]
    parts = (part.strip() for part in SENTENCE_END.split(_flowing("\n".join(lines))))
    sentences = [part for part in parts if not _PLEASANTRY.fullmatch(part)]
    if not sentences:
        return None
    if len(text) < 3000 and yes_or_no(sentences[0]) and not re.search(r"\d", text[:40]):
        return FinalAnswer(sentences[0], "closing")
    if lines[1:] and (alone := _ALONE.search("\n".join(lines[-3:])[-300:])):
        return FinalAnswer(alone[1] or alone[2], "closing")
    finished = bool(_FINISHED.search(text[-300:]) or _FINISHED.search(lines[-1]))
    closing = _last_with_an_answer(sentences, finished, question)
    if closing is None or not (len(sentences) == 1 or _CONCLUDES.search(closing.sentence)):
        return _echo(sentences, question) or closing
    return closing


def _last_with_an_answer(sentences: list[str], finished: bool, question: str) -> FinalAnswer | None:
    """Remarks with no figure in them may follow the sentence that gives the answer."""
    alone = len(sentences) == 1
    for sentence in sentences[:-4:-1]:
        if _TENTATIVE.search(_CONNECTIVE.sub("", sentence)):
            return None
        answer = _summed_up(sentence, alone, finished, question)
        if re.search(r"[\d$\\]", sentence) or (answer and (alone or _CONNECTIVE.match(sentence))):
            return FinalAnswer(answer, "closing", sentence, whole=sentence) if answer else None
        if _DENIES.search(sentence):
            return None
    return None


def _echo(sentences: list[str], question: str) -> FinalAnswer | None:
    """An opening sentence that answers in the question's words, and is then only explained."""
    asked = set(stems(re.split(r"[.\n] ?(?=[A-Z])", question.partition("?")[0])[-1]))
    if len(asked) < 2 or any(_TENTATIVE.search(one) or "=" in one for one in sentences[1:]):
        return None
    for sentence in sentences[:2]:
        echoes = len(asked.intersection(stems(sentence))) >= 0.75 * len(asked)
        value = conclusion(sentence, question) if echoes else ""
        if value and value not in question and not _TENTATIVE.search(sentence):
            return FinalAnswer(value, "closing", sentence)
    return None


def _summed_up(sentence: str, alone: bool, finished: bool, question: str) -> str:
    """The part of a sentence that is the answer, or "" if it does not sound like one."""
    plain, concludes = _CONNECTIVE.sub("", sentence), alone or _CONCLUDES.search(sentence)
    if re.search(r"\bno (?:such|solutions?)\b", sentence, re.IGNORECASE):
        return plain if alone or _CONCLUDES.match(sentence) else ""
    if not re.search(r"(?<![\\\w])[A-Za-z]?[a-z]{3,}\b", sentence) and plain == sentence:
        stands_out = sentence.startswith("**") or (finished and re.fullmatch(_FIGURE, sentence))
        return sentence.strip("* ") if alone or stands_out else ""
    if not (alone or finished or _CONNECTIVE.match(sentence)) or re.match(r"I\b\D*$", sentence):
        return ""
    value = conclusion(sentence, question)
    if _DENIES.search(sentence) or not concludes:
        return value
    verbs = list(_VERB.finditer(sentence))
    is_clause = not alone or len(sentence) >= 60 or re.match(r"(?:The|There|We|It)\b", sentence)
    said = sentence[verbs[-1].end() :].strip("* ") if verbs and is_clause else plain
    # "There are 4 bars that have a height of 9" does not end on its answer.
    elsewhere = re.fullmatch(_FIGURE, value) and not said.lstrip("$\\(").startswith(value)
    return value if value and (elsewhere or value[-1] not in said) else said
