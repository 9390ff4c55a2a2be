"""`auto`: compares an answer as what its reference is, from a number to a phrase."""

import ast
import re
import unicodedata
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal

from proctor import Submission, Task, Verdict
from proctor.toolkit import parse_python, reference_kind

from .exact_match import ExactMatch
from .llm_judge import ask_judge
from .math import Math
from .replies import (
    FinalAnswer,
    brief,
    confidence,
    final_answer,
    numbers,
    own_turn,
    reference_answer,
    stems,
    yes_or_no,
)

_TOKEN = re.compile(r"(?<!\w)-?\d+(?:[.:/]\d+)*|[^\W\d_]+[+#]*|\d+")
_IDLE = re.compile(
    r"\\(?:text|math)\w*|\b(?:an?|the)\s(?=\w)|(?<=\w)['’.](?=[^\W\d])|(?<=\d),(?=\d{3})"
)
_FENCED = re.compile(r"```[^\n`]*\n(.*?)\n?```", re.DOTALL)


class Auto(Math):
    name = "auto"
    version = "1"

    def refuses(self, task: Task) -> str | None:
        return ExactMatch(self.options).refuses(task)

    async def score(self, submission: Submission) -> Verdict:
        # An alternative of another kind, such as "four" beside 4, is compared as what it is.
        kinds: dict[str, list[str]] = {}
        for one in submission.references:
            kind = reference_kind(reference_answer(one), submission.question)
            kinds.setdefault("choice" if submission.options else kind, []).append(one)
        verdicts = [
            await self._as(kind, replace(submission, reference=one, also_accepted=more, judge=None))
            for kind, (one, *more) in kinds.items()
        ] or [await ExactMatch(self.options).score(submission)]
        verdict = next((one for one in verdicts if one.correct), verdicts[0])
        if verdict.undecided and submission.judge:
            verdict = await ask_judge(submission)
        return replace(verdict, details={"confidence": confidence(own_turn(submission.response))})

    async def _as(self, kind: str, submission: Submission) -> Verdict:
        text, question = own_turn(submission.response), submission.question
        wanted = [reference_answer(one).strip() for one in submission.references]
        found = None if kind == "choice" else final_answer(text, question)
        if kind == "exact" and (verdict := _exact(text, found, wanted)):
            return verdict
        if kind == "number" and found and (verdict := _number(found, wanted, question)):
            return verdict
        plain = await ExactMatch(self.options).score(submission)
        if kind in ("choice", "phrase") and (plain.correct or kind == "choice" or not text):
            return plain
        if kind == "phrase":
            return _phrase(text, found, wanted, submission)
        first, *more = map(numbers.without_label, wanted)
        verdict = await super().score(replace(submission, reference=first, also_accepted=more))
        # Equal texts settle what the parser cannot read, but R and r are different things.
        is_unread = verdict.undecided or verdict.predicted is None
        return plain if plain.correct and is_unread else verdict


def _number(found: FinalAnswer, wanted: list[str], question: str) -> Verdict | None:
    """None unless both are plain figures, however they are spelt."""
    answer = found.text if numbers.readings(found.text) else found.value(question)
    given = numbers.readings(answer)
    targets = [one for text in wanted for one in numbers.readings(text)[:1]]
    same = [any(_close(one, target) for target in targets) for one in given]
    if not (given and targets):
        return None
    reason = "the values are equal" if same[0] else "the values differ"
    doubt = any(same) and not same[0]
    reason = "it is the reference only if read in another way" if doubt else reason
    return Verdict(same[0], answer, "number", reason, undecided=doubt)


def _close(given: Decimal, wanted: Decimal) -> bool:
    """A reference such as 3.3333333333 is a program's printout, which a reply may round."""
    places, shown = (-int(one.as_tuple().exponent) for one in (wanted, given))
    rounds = places >= 6 and len(wanted.as_tuple().digits) >= 10
    exact_to = (
        min(shown, places - 2) if shown >= 2 and len(given.as_tuple().digits) > 2 else places - 2
    )
    return given == wanted or (rounds and abs(given - wanted) <= Decimal("0.5").scaleb(-exact_to))


def _exact(text: str, found: FinalAnswer | None, wanted: list[str]) -> Verdict | None:
    """None for a list of numbers that the reply gives as mathematics."""
    forms = [found.written, found.whole, found.text] if found else []
    if not found or found.source == "closing" or found.text.startswith("```"):
        forms += [text, *_FENCED.findall(text)[-1:]]
    forms += [one.partition("\n")[0] for one in forms]
    forms = [one.strip() for one in forms if one.strip()]
    forms += [
        re.sub(r"(?s)^(?:```\w*\n|[`*$]+|\\text\w*\{(?=.*\}$))(.*?)[`*$}\n]+\.?$", r"\1", one)
        for one in forms
    ]
    for form, reference in ((one, other) for one in forms for other in wanted):
        given, value = _literal(form), _literal(reference)
        # `True == 1` in Python, though they are not the same output.
        alike = given == value and sorted(re.findall("True|False", form)) == sorted(
            re.findall("True|False", reference)
        )
        if form == reference or (value and alike) or given == [reference] or value == [form]:
            return Verdict(True, form[:1000], "exact", "the values are the same")
    if re.fullmatch(r"[(\[{][-\d\s.,()\[\]]+[)\]}]", wanted[0]) and not any(map(_literal, forms)):
        return None
    answer = (found.text if found else text)[:1000] or None
    return Verdict(False, answer, "exact", f"{brief(answer or '')!r} is not exactly the reference")


def _literal(text: str) -> list[object]:
    """The value of a literal of Python or JSON, in a list. Empty for any other text."""
    words = {"true": "True", "false": "False", "null": "None"}
    text = re.sub(
        r"""(["'])(?:\\.|(?!\1).)*+\1|\b(true|false|null)\b""",
        lambda m: words.get(m[2], m[0]),
        text[:20000],
    )
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return [ast.literal_eval(parse_python(text, "eval"))]
    return []


def _words(text: str) -> list[str]:
    """As SQuAD normalises an answer, but without accents, and C++ is not C nor -5 the same as 5."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text)).casefold()
    text = "".join(
        c if unicodedata.category(c)[0] != "M" else f"x{chr(97 + ord(c) % 26)}" for c in text
    )
    return [word for word in _TOKEN.findall(_IDLE.sub("", text)) if word != "and"]


def _phrase(text: str, found: FinalAnswer | None, wanted: list[str], row: Submission) -> Verdict:
    answer = (found.sentence or found.text) if found else text
    asked, parts = set(stems(row.question)), row.rubric.get("parts")
    for form in filter(
        None, (answer, found and found.whole, re.sub(r"^.*\b(?:is|was|are|were) ", "", answer))
    ):
        said, new = _words(form), [stem for stem in stems(form) if stem not in asked]
        # A sentence may repeat the question's words around its answer.
        echoes = len(new) < len(stems(form)) - 1
        for one in wanted:
            same = sorted(said) == sorted(_words(one)) if parts else said == _words(one)
            if (said and same) or (
                new and new == stems(one) and (echoes or (found and found.sentence))
            ):
                return Verdict(True, form[:1000], "phrase", "the words are the same")
    figures = [set(re.findall(r"\d+", one)) for one in (answer, *wanted)]
    settled = (
        (yes_or_no(answer) is not None and yes_or_no(wanted[0]) is not None)
        or (all(figures) and not any(figures[0] & one for one in figures[1:]))
        or (parts and set(_words(answer)) < set(_words(wanted[0])))
    )
    reason = f"{brief(answer)!r} is not worded as the reference is"
    return Verdict(False, answer[:1000], "phrase", reason, undecided=not settled)
