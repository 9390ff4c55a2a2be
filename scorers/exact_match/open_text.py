"""Comparing a reply with the reference of a row that has no options."""

import re
from collections.abc import Iterator

from proctor import Submission, Verdict

from ..replies import FinalAnswer, brief, final_answer, reference_answer, yes_or_no
from .text import normalised

_NUMBER = re.compile(r"-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.\d+)?")
_SHOWN = 1000


def compare_text(text: str, submission: Submission) -> Verdict:
    references = submission.references
    wanted = {normalised(form) for one in references for form in (one, reference_answer(one))}
    short = len(text) < 2 * max(map(len, references), default=0) + 50
    if text and short and normalised(text) in wanted:
        return Verdict(True, text, "text", "the texts are equal")
    found = final_answer(text, submission.question)
    answer = found.text if found and found.source != "closing" else text
    if not normalised(answer):
        return Verdict(False if wanted else None, None, "no_answer", "the reply is no answer")
    if not wanted:
        return Verdict(None, answer[:_SHOWN], "no_reference", "there is no reference")
    numbers = {one.replace(",", "") for one in wanted if _NUMBER.fullmatch(one)}
    for form in _forms(found, submission.question, numeric=bool(numbers)) if found else ():
        if normalised(form) in wanted or form in numbers:
            return Verdict(True, form[:_SHOWN], "text", "the texts are equal")
    answer = found.text if found else answer
    return Verdict(False, answer[:_SHOWN], "text", f"{brief(answer)!r} is not the reference")


def _forms(found: FinalAnswer, question: str, *, numeric: bool) -> Iterator[str]:
    """The answer, and what it comes to without the words around a number, a yes or a no."""
    yield found.text
    if found.source == "statement":
        yield found.whole
    if yes_or_no(found.text) is not None:
        yield re.findall(r"(?i)yes|no|true|false", found.text)[0]
    if numeric:
        value = re.sub(r"^\w\s*=\s*|\{,\}|,\\!", "", found.value(question))
        if _NUMBER.fullmatch(value):
            money = re.search(r"[$€£]\s?\d[\d,]*\.00\b", found.sentence or found.text)
            yield value.replace(",", "").removesuffix(".00" if money else "")
