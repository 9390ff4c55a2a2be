"""Finding the option that a reply finally commits to.

Evidence comes in three strengths, and within one the last wins: a statement ("Answer: B", a box,
"I choose B"), a label that stands out ("B. Ribosome" on its own line), and an option's text in the
closing sentence.
"""

import itertools
import re
from collections.abc import Iterator

from ..replies import answer_field, is_error_body
from .letters import NEGATIVE, Reading, by_text, chosen, read_letter, read_statement, several
from .text import OptionTexts, flatten
from .wording import CONCLUDING, read_wording

_MAX_CUES = 40
_NOTHING = Reading(None, "no_answer", "the reply commits to no option")
_PLAIN_ENDING = re.compile(
    r"(?:\*\*)?(?:Final )?(?:Answer|ANSWER)[*: ]{2,6}\(?([A-Z])\)?[*. ]{0,4}"
    r"(?:\n+\**Confidence[*: ]{2,6}\d{1,3}%)?"
)
_CUES = {
    "box": ["⟦"],
    # Whatever follows one of these is the answer.
    "line": [
        r"answers?(?: \w+)?[\"\]】 ]{0,2}[:=]|<(?:answer|solution)>|answer ?(?:→|->|—)",
        r"(?<![^\n#]) ?(?:final )?answer(?= *\n| +-)",
        r"(?:final|correct|best|selected|my) (?:option|choice)s? ?:",
        r"答案选?|选(?=\s*\(?(?-i:[A-Z]))|选择|选项[是为]|选项(?=\(?(?-i:[A-Z])\)?是?正确)",
    ],
    "prose": [
        r"(?:answers?|option that|choice that"
        r"|(?:correct|right|best|final|closest|nearest|likely|appropriate|accurate|matching|my)"
        r"(?: \w+)? (?:answers?|options?|choices?|selection|letter|statement|response|match|value"
        r"|one))\b[^.:\n⟦]{0,70}?\b(?:is|are|be|was|remains|becomes)\b",
        r"answer (?:to|with)(?: the option)?:?(?= \(?(?-i:[A-Z])\b)",
    ],
    "verb": [
        r"(?:choose|chose|select(?:ed)?|pick|go(?:ing)? with|opt for|settle on|left with)\b",
        r"(?:conclude|i'd (?:say|answer|guess)|lean(?:ing)? towards?|switch(?:ing)? to)\b",
    ],
    # A change of mind that ends on a letter.
    "turn": [
        r"(?:actually|correction|i meant?|on second thoughts?|make that|no wait|wait,? no|no(?=,)"
        r"|(?<=[,.] )sorry)\b\.?[^.\n]{0,40}?(?=\(?(?-i:\b[A-Z])\)?(?:[.!]|\s*$|\n))"
    ],
    # The option stands before one of these.
    "praise": [
        r"(?:is|as|be) (?:therefore |thus |clearly )?(?:the |my |our )?(?:most |only )?"
        r"(?:correct|right|best|final|closest|answer\b)"
    ],
}
_CUE = re.compile(
    "|".join(f"(?P<{kind}>{'|'.join(forms)})" for kind, forms in _CUES.items()), re.IGNORECASE
)
_SUPPOSED = re.compile(
    r"(?:\b(?:if|unless|whether|suppose|assuming that|tempt\w+|many|students?"
    r"|some (?:people|would|might|may)|one (?:might|could)|argue"
    r"|you might|mistake\w*|misconception|naive\w*|initial\w*|at first|first (?:thought|guess)"
    r"|earlier|previous\w*|format|example|wrong|incorrect|second|next|runner|other)\b"
    r"|(?:\bnot|n't|cannot|never) (?:\w+ ){0,2}$)",
    re.IGNORECASE,
)
_CONDITIONAL = re.compile(
    r"\bif\b.*\bwould\b|\bwould\b.*\b(?:if|only|unless)\b|\balternative\b|\bdistractor\b", re.I
)
_TURN = re.compile(r"\b(?:but|however|so|therefore|thus|now|instead|though|hence)\b", re.IGNORECASE)
_SUBJECT = re.compile(
    r"(?:(?i:option|choice) \(?([A-Z])\)?|(?<![\w(])\(([A-Z])\)"
    r"|(?:^ ?|[,.] |\b(?i:so|thus|hence|only|that|think|believe|therefore|but) )([A-Z])\b)"
    r"(?:[.:)]? ?\([^()]{1,60}\)|(?:(?<=\))|[.:,)]) [^\n]{1,80}?)?"
    r",? (?:\w+ly |would |must |seems to |appears to )?$"
)
_LINE_LABEL = re.compile(
    r"^[ >#•-]{0,8}(?:(?i:option|choice) )?"
    r"(?:[(\[]([A-Z])[)\]]|([A-Z])(?:[.):]|(?= *$)| [-—] ))(.*)",
    re.MULTILINE,
)
_NOT_A_CHOICE = re.compile(
    r"between|\) (?:would|can|could|may) (?!be (?:the|correct|right))"
    r"|\b[A-Z]\)?,? (?:or|and) \(?[A-Z]\b|(?i:panel|figure|part|point) \("
)
_POINTER = re.compile(
    r"(?:\b(?i:option|choice) \(?([A-Z])\b|(?<![\w)])\(([A-Z])\)"
    r"|(?:\b(?:is|be|it's|leaves|to|with)|:|^,|^(?:Thus|Hence),|\bone,) ([A-Z])(?=[.)]|$))(?!')"
)
_ENDS = re.compile(r"(?:[.!?。⟧]\W{0,3}|\b[A-Z]\)?)$|^\W*(?:Therefore|Thus|Hence|So)\b.{0,200}$")
_APPROVED = re.compile(r"(?<!not )(?<!n't )\b(?:correct|true)\b|[✓✔✅]", re.IGNORECASE)


def read_choice(text: str, choices: OptionTexts) -> Reading:
    """`text` is the visible part of a reply."""
    start = max(text.rfind("\nAnswer"), text.rfind("\n**Answer"), -1) + 1
    if (plain := _PLAIN_ENDING.fullmatch(text, start)) and plain[1] in choices.letters:
        return chosen(plain[1], "answer_line")
    if field := answer_field(text):
        text = f"Answer: {field[0]}\n{field[1]}"
    flat = flatten(text).strip()
    floor = 0
    for position, reading in _statements(flat, choices):
        if reading is None:
            floor = max(floor, position)
        elif reading.letter is None and (later := _standing_out(flat[position:], choices, 1)):
            return later
        else:
            return _amended(flat[position:], choices) or reading
    # After an answer line that names no option, nothing that came before it counts.
    rest = flat[floor:]
    if is_error_body(text):
        named = choices.named_by(flat)
        return by_text(named) if named else _NOTHING
    last = rest.rpartition("\n")[2]
    # Text that breaks off has not concluded, whatever it last mentions.
    labelled = _LINE_LABEL.match(last)
    finished = len(rest) < 250 or bool(labelled or _ENDS.search(last) or choices.named_by(last))
    found = None
    if finished and "\n" in rest and CONCLUDING.match(last):
        found = _standing_out(last, choices) or read_wording(last, choices, finished=True)
    if not (found and found.letter):
        found = _standing_out(rest, choices, finished=finished)
    if found is None and not labelled:
        found = read_wording(rest, choices, finished=finished)
    return found or _NOTHING


def _statements(flat: str, choices: OptionTexts) -> Iterator[tuple[int, Reading | None]]:
    """Where each statement of an answer stands and what it says, from the last to the first."""
    conditional = []
    for cue in itertools.islice(_cues_from_the_end(flat), _MAX_CUES):
        kind, end = cue.lastgroup, cue.end()
        before = re.split(r"[.!?] |\n", flat[max(0, cue.start() - 160) : cue.start()])[-1]
        if cue[0][0].isascii() and cue[0][0].isalpha() and before[-1:].isalpha():
            continue
        content = flat[end : end + 600].lstrip(" \n:").partition("\n")[0].partition("</")[0]
        # "If I must guess, I choose B" still chooses.
        clause = re.sub(r"(?i)\b(?:if|assuming)\b[^,]*,", "", _TURN.split(before)[-1])
        supposed = _SUPPOSED.search(clause) and not _TURN.search(cue[0])
        reading = None
        if kind == "box":
            reading = _box(flat[max(0, cue.start() - 200) : cue.start()], content, choices)
        elif kind == "line":
            reading = _line(flat[end : end + 600], content, choices)
            if reading is None and len(before) < 20 and content:
                yield end, None
        elif supposed or re.search(r"\bnot\b|n't|\bif\b", cue[0]):
            continue
        elif kind == "prose":
            reading = read_statement(content, choices, "statement")
            if reading and reading.letter is None and content.lower().startswith("not"):
                reading = _instead(content, choices)
        elif kind == "praise":
            reading = _praised(before, flat[: cue.start()], choices)
        elif not re.search(r"\?", content[:6]):
            reading = read_letter(re.split(r"(?<=[a-z]{2})\. ", content)[0], choices, "statement")
        sentence = before + cue[0] + " " + content.partition(". ")[0]
        if reading and kind in ("prose", "praise") and _CONDITIONAL.search(sentence):
            conditional.append((cue.start(), reading))
        elif reading:
            yield cue.start(), reading
    yield from conditional


def _cues_from_the_end(flat: str) -> Iterator[re.Match[str]]:
    """The answer is nearly always in the last lines, so the rest is rarely searched."""
    end = len(flat)
    while end > 0:
        start = max(0, flat.rfind("\n", 0, max(0, end - 100)))
        yield from reversed(list(_CUE.finditer(flat, start, min(end + 1, len(flat)))))
        end = start


def _box(before: str, content: str, choices: OptionTexts) -> Reading | None:
    inside = content.partition("⟧")[0]
    reading = read_letter(inside, choices, "box") or read_letter(
        inside.rpartition("=")[2], choices, "box"
    )
    if reading is None and (valued := choices.valued(inside)):
        reading = by_text(valued)
    line = before.rpartition("\n")[2]
    label = re.search(r"(?:\b(?i:answer)(?: is|:) *\(?|^ *\(?)([A-Z])[.)] *$", line)
    if label and (reading is None or reading.method == "option_text"):
        # A stated letter outranks the value that it is said to have.
        return read_letter(label[1], choices, "answer_line")
    if pair := re.search(r"⟦([^⟦⟧]*)⟧(?:[\s,]|\b(?:or|and|maybe|perhaps|possibly)\b)+$", before):
        other = read_letter(pair[1], choices, "box")
        if reading and other and other.letter != reading.letter and other.method == reading.method:
            return several()
    return reading


def _line(following: str, content: str, choices: OptionTexts) -> Reading | None:
    same_line, _, below = following.partition("\n")
    labels = [_LINE_LABEL.match(line) for line in below.lstrip().split("\n", 2)[:2]]
    if not same_line.strip(" :") and len({one[1] or one[2] for one in labels if one}) == 2:
        return None  # A list of options follows.
    return read_statement(content, choices, "answer_line")


def _instead(content: str, choices: OptionTexts) -> Reading | None:
    """ "The answer is not B but C"."""
    parts = re.split(r"\bbut(?: rather)? |[,;.] (?i:it is|it's) ", content, maxsplit=1)
    return read_letter(parts[1], choices, "statement") if parts[1:] else None


def _praised(before: str, earlier: str, choices: OptionTexts) -> Reading | None:
    """ "Option B is correct"."""
    subject = _SUBJECT.search(before)
    if subject is None or re.search(r"(?i)\b(?:none|neither) of\b[^;]{0,40}$", before):
        return None
    if NEGATIVE.search(before[subject.start() :]):
        return None
    letter = subject[1] or subject[2] or subject[3]
    if re.search(r"\b[A-Z]\)? (?:or|and) $", before[: subject.start() + 1].rstrip("(Oo")):
        return several()
    again = re.findall(r"\b([A-Z])\)? is (?:also )?correct", earlier[-300:])
    if set(again) - {letter} and not _TURN.search(before):
        return several()
    return chosen(letter, "statement") if letter in choices.letters else None


def _amended(after: str, choices: OptionTexts) -> Reading | None:
    """What a reply settles on if it takes its last statement back without making another."""
    doubt = re.search(
        r"\b(?:wait|hmm,? no|scratch that|on second thought"
        r"|(?:that|this)(?: is|'s| was) (?:wrong|incorrect)"
        r"|i (?:was wrong|misread|made a mistake)|on reflection)\b",
        after,
        re.IGNORECASE,
    )
    if doubt is None:
        return None
    rest = after[doubt.end() :]
    gives_up = re.search(r"(?:cannot|can't|unable to) (?:determine|tell|answer|decide)", rest)
    return _standing_out(rest, choices) or (_NOTHING if gives_up else None)


def _standing_out(
    flat: str, choices: OptionTexts, skip: int = 0, *, finished: bool = True
) -> Reading | None:
    """A label on a line of its own, or one that a closing sentence points at."""
    flat = flat.split("\n", skip)[-1] if "\n" in flat or not skip else ""
    whole = None if "\n" in flat else _opening(flat, choices)
    if whole and (whole.letter or "leaves" not in flat):
        return whole
    labels = list(_LINE_LABEL.finditer(flat))
    label = _chosen_line(flat, labels, choices)
    if label and label.start() == 0:
        return read_letter(label[0], choices, "label")
    if not finished and not (label and choices.opens(label[3], label[1] or label[2])):
        return None
    tail = flat[labels[-1].end() :] if labels else flat
    for sentence in reversed(
        re.split(r"(?<=[.!?])(?<!vs\.)\s+(?=[A-Z(])|\n+", tail[-1200:].strip())[-3:]
    ):
        clause = re.split(
            r"\b(?:but|so|however|therefore|leaving|which(?= leaves))\b", sentence, flags=re.I
        )[-1]
        clause = re.split(r", (?:not|as|since|because)\b| because | since ", clause)[0]
        letters = {"".join(found) for found in _POINTER.findall(clause)} & set(choices.letters)
        doubtful = NEGATIVE.search(clause) or _NOT_A_CHOICE.search(clause)
        if len(letters) == 1 and not doubtful and not label:
            return chosen(letters.pop(), "label")
    return read_letter(label[0], choices, "label") if label else None


def _opening(line: str, choices: OptionTexts) -> Reading | None:
    """A reply of one line that starts with its choice."""
    bare = re.match(
        r"(?:(?i:option) )?[A-Z],? +(?:is|has|and \w\w|does|shows|looks|would|could)", line
    )
    return None if bare or len(line) > 2000 else read_letter(line, choices, "label")


def _chosen_line(
    flat: str, labels: list[re.Match[str]], choices: OptionTexts
) -> re.Match[str] | None:
    """The one labelled line that is a choice, rather than an item in a list of the options."""
    letters = [label[1] or label[2] for label in labels]
    if not labels:
        return None
    if len(set(letters)) == 1:
        last = labels[-1]
        plain = not last[3].strip(" .") or choices.opens(last[3], letters[0])
        near_an_end = last.start() == 0 or len(flat) - last.end() < 400
        return last if plain or (near_an_end and not NEGATIVE.search(last[3])) else None
    between = flat[labels[-2].end() : labels[-1].start()]
    if letters[-1] <= letters[-2] and (letters[-1] in letters[:-1] or between.strip()):
        return labels[-1]
    set_apart = (
        between.startswith("\n\n") and "\n\n" not in flat[labels[0].end() : labels[-2].end()]
    )
    if set_apart and len(labels) > 2 and choices.named_by(labels[-1][3]) == letters[-1]:
        return labels[-1]
    if between.strip().endswith(":") and ord(letters[-1]) != ord(letters[-2]) + 1:
        return labels[-1]
    leads = labels[0].start() == 0 and flat[labels[0].end() : labels[1].start()].strip()
    explains = re.search(r"(?i)other|incorrect|wrong|why", flat[: labels[1].start()])
    if leads and (letters[0] != "A" or explains):
        return labels[0]
    ends = [label.start() for label in labels[1:]] + [labels[-1].end() + 100]
    approved = [
        label
        for label, end in zip(labels, ends, strict=True)
        if _APPROVED.search(flat, label.start(), end) and not choices.named_by(label[3])
    ]
    return approved[0] if len(approved) == 1 else None
