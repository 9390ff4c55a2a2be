"""`math` and `imo_verify`: whether a reply's final answer means the same as the reference.

`notation` parses formulas, and `reading` turns a whole answer into branches. `comparing` looks for
a point that only one of two answers has, with numbers from `values`. `verify` tries each fair
reading of the reply.
"""

import asyncio
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from string import punctuation, whitespace

from proctor import Scorer, ScorerError, Submission, Task, Verdict

from ..llm_judge import ask_judge
from ..replies import FinalAnswer, brief, final_answer, own_turn, reference_answer
from .comparing import Decision

_MAX_PREDICTED = 4000
_INTEGER = re.compile(r"[\s$]*(-?)0*(\d{1,1000})[\s$.]*")


class ImoVerify(Scorer):
    name = "imo_verify"
    version = "3"
    needs_reference = True

    @cached_property
    def _worker(self) -> ThreadPoolExecutor:
        # Its own thread, so that a queue of hard answers never holds up the loop's file work.
        return ThreadPoolExecutor(1, "proctor-math")

    def refuses(self, task: Task) -> str | None:
        return None if task.reference is None else _fault(task.reference)

    async def score(self, submission: Submission) -> Verdict:
        reference = submission.reference
        if reference is not None and not reference.strip("$. \t\n"):
            raise ScorerError("The reference answer is empty. Fill it in, or leave the row out.")
        found = final_answer(own_turn(submission.response), submission.question)
        if found is None:
            correct = None if reference is None else False
            return Verdict(correct, None, "no_answer", "the reply gives no final answer")
        predicted = found.text[:_MAX_PREDICTED]
        if reference is None:
            return Verdict(None, predicted, "no_reference", "there is no reference")
        references = [*submission.references, *_option_named(reference, submission)]
        outcomes = [await self._settle(found, one, submission) for one in references]
        outcome = max(outcomes, key=lambda one: (bool(one.correct), one.correct is None))
        reason = brief(outcome.reason, 200)
        if outcome.correct is not None:
            return Verdict(outcome.correct, predicted, outcome.method, reason)
        if fault := _fault(reference):
            raise ScorerError(fault)
        if submission.judge is None:
            return Verdict(False, predicted, outcome.method, reason, undecided=True)
        judged = await ask_judge(submission)
        return replace(judged, predicted=predicted, details={"rules": reason})

    async def _settle(self, found: FinalAnswer, reference: str, submission: Submission) -> Decision:
        reference = reference_answer(reference)
        given, wanted = _INTEGER.fullmatch(found.text[:1100]), _INTEGER.fullmatch(reference[:1100])
        if given and wanted and not found.condition and len(found.text) <= 1100:
            # The commonest case needs no parser and no thread.
            same = int(given[1] + given[2]) == int(wanted[1] + wanted[2])
            return Decision(same, "number", "the values are equal" if same else "the values differ")
        from .verify import settle

        return await asyncio.get_running_loop().run_in_executor(
            self._worker, settle, found, reference, submission.question
        )

    async def close(self) -> None:
        if worker := self.__dict__.pop("_worker", None):
            worker.shutdown(wait=False, cancel_futures=True)


class Math(ImoVerify):
    """The same scorer, under a name that suits any benchmark of maths."""

    name = "math"


def _option_named(reference: str, submission: Submission) -> list[str]:
    """Where the reference is an option's letter, that option's value is right too."""
    letter = re.fullmatch(r"[\s$(]*([A-J])[\s$).]*", reference)
    if letter is None:
        return []
    from proctor.toolkit import listed_choices

    at = ord(letter[1]) - ord("A")
    options = submission.options or listed_choices(submission.question)
    return [text.strip().partition("\n")[0] for text in options[at : at + 1] if text.strip()]


def _fault(reference: str) -> str | None:
    answer = reference_answer(reference)
    braces = re.sub(r"\\[{}]", "", answer)
    if braces.count("{") != braces.count("}"):
        return f"The reference {brief(answer)!r} is malformed: its braces do not pair. Correct it."
    if not answer.strip(punctuation + whitespace):
        return f"The reference {brief(answer)!r} is malformed: it holds no answer. Correct it."
    return None
