"""`numeric`: whether a reply's number is within a tolerance of the reference."""

import asyncio
import re
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from proctor import Scorer, ScorerError, Submission, Task, Verdict

from .options import ABS_TOL, REL_TOL
from .replies import brief, final_answer, numbers, own_turn, reference_answer

_CURRENCY = re.compile(r"\\\$|[€£¥₹]|\b(?:USD|EUR|GBP)\b")
_UNIT = re.compile(
    r"(?<=[\d}])(?:(?:\s|\\[,; ]|~)+|(?=[a-z]{2}|[gmshLVWJAN°]))(?:\\(?:text|mathrm)\{\s*)?(?!pi\b)"
    r"(?:[A-Za-zµμΩ°]{1,4}(?:\^\{?-?\d\}?|[²³])?[/·*}]{0,2}){1,3}[\s$.]*$"
)


class Numeric(Scorer):
    name = "numeric"
    version = "3"
    needs_reference = True

    def settings(self) -> Mapping[str, Any]:
        return {option.key: self.options[option] for option in (REL_TOL, ABS_TOL)}

    def refuses(self, task: Task) -> str | None:
        references = task.references
        return next((_no_number(one) for one in references if not _wanted(one)), None)

    async def score(self, submission: Submission) -> Verdict:
        return await asyncio.to_thread(self._score, submission)

    def _score(self, submission: Submission) -> Verdict:
        wanted = []
        for reference in submission.references:
            if (value := _wanted(reference)) is None:
                raise ScorerError(_no_number(reference))
            wanted.append(value)
        found = final_answer(own_turn(submission.response), submission.question)
        answer = found and (found.text if _value(found.text) else found.value(submission.question))
        given = _value(answer) if answer else None
        if not answer or given is None:
            correct = False if wanted else None
            return Verdict(correct, None, "no_answer", "the reply does not end on one number")
        if not wanted:
            return Verdict(None, answer, "no_reference", "there is no reference")
        close = any(self._close(given, one) for one in wanted)
        reason = f"{brief(answer)} is {'within' if close else 'outside'} the tolerance"
        return Verdict(close, answer, "tolerance", reason)

    def _close(self, given: tuple[Fraction, bool], wanted: tuple[Fraction, bool]) -> bool:
        # Only one side may have bothered with the percent sign: 25% is both 0.25 and 25.
        pairs = [(given[0], wanted[0])]
        if given[1] != wanted[1]:
            pairs.append((given[0] * 100 ** given[1], wanted[0] * 100 ** wanted[1]))
        relative, absolute = (Fraction(str(self.options[one])) for one in (REL_TOL, ABS_TOL))
        return any(abs(a - b) <= max(absolute, relative * abs(b)) for a, b in pairs)


def _no_number(reference: str) -> str:
    return (
        f"The reference {brief(reference)!r} is not a number. Write it like 1234.5 or 3/4, or "
        "choose another --scorer."
    )


def _wanted(reference: str) -> tuple[Fraction, bool] | None:
    return _value(reference_answer(reference))


def _value(text: str) -> tuple[Fraction, bool] | None:
    """The number, and whether it was given as a percentage."""
    if plain := numbers.readings(text):
        return Fraction(plain[0]), False
    from .math.verify import value_of

    if len(text) > 1000:
        return None
    text = _CURRENCY.sub("", text)
    return value_of(text) or value_of(_UNIT.sub("", text))
