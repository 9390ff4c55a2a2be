"""Agentic-MME's answers and checkpoints under two rule sets. See docs/agentic-mme.md."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any

import msgspec

from proctor import Json, Record, Scorer, ScorerError, Submission, Verdict
from proctor.agentic_mme.events import first_answer
from proctor.agentic_mme.metrics import TaskResult
from proctor.agentic_mme.options import TRACK
from proctor.agentic_mme.rubric import Gold, TaskRubric
from proctor.agentic_mme.toollog import ToolLog
from proctor.toolkit import split_reasoning

from . import official, strict
from .answers import Match, matches_gold
from .judging import JudgeQuestions
from .process import checkpoint_rows, fill_in

_ANSWER = re.compile(r"<answer>(.*?)(?:</answer>|(?=<answer>)|\Z)", re.IGNORECASE | re.DOTALL)
_SHOWN = 500


class AgenticMmeScorer(Scorer):
    name = "agentic_mme"

    def settings(self) -> Mapping[str, Any]:
        return {"track": self.options[TRACK]}

    async def score(self, submission: Submission) -> Verdict:
        if submission.reference is None:
            return Verdict(None, _strict_answer(submission.response) or None, "strict")
        match, details = await self._grade(submission, forfeited=False)
        predicted = details["strict"]["answer"][-_SHOWN:] or None
        reason = match.reason
        if details["official"]["correct"] != match.correct:
            reason += f" (the official rules call it {'wrong' if match.correct else 'right'})"
        return Verdict(match.correct, predicted, "strict", reason, match.undecided, details)

    async def forfeit(self, submission: Submission) -> Mapping[str, Any]:
        return (await self._grade(submission, forfeited=True))[1]

    async def _grade(self, submission: Submission, *, forfeited: bool) -> tuple[Match, Json]:
        record = submission.record
        rubric = _rubric(submission)
        log = ToolLog.of(record) if record else None
        answer = "" if forfeited else _strict_answer(submission.response)
        match = await asyncio.to_thread(matches_gold, rubric, answer, submission.question)
        official_answer = _official_answer(submission.response, record, log)
        official_correct = official.matches_gold(rubric.golden_answer, official_answer)
        ours = TaskResult(correct=match.correct, answer=answer)
        theirs = TaskResult(correct=official_correct, answer=official_answer)
        crashed = log is not None and not log.finished
        if log and crashed:
            theirs = official.crashed(log)
        details: Json = {"track": "B"}
        if log and self._wants_process(submission):
            assert submission.judge
            questions = JudgeQuestions(submission.judge, submission.run_dir)
            process = rubric.process_evaluation
            graded = {"strict": await strict.grade(process, log, match.correct, questions)}
            fill_in(ours, process, graded["strict"])
            if crashed:
                theirs.S = theirs.V = theirs.process_quality = theirs.overthink = theirs.calls = 0
                theirs.checkpoints = {kind: (0, n) for kind, (_, n) in ours.checkpoints.items()}
            else:
                graded["official"] = await official.grade(process, log, official_answer, questions)
                fill_in(theirs, process, graded["official"])
            details = {"track": "A", "checkpoints": checkpoint_rows(process, graded)}
        return match, details | msgspec.to_builtins({"strict": ours, "official": theirs})

    def _wants_process(self, submission: Submission) -> bool:
        if self.options[TRACK] == "A" and not submission.judge:
            raise ScorerError(
                "Track A needs a judge. Set --judge-model, or use --agentic-track B.",
                reason="no_judge",
                permanent=True,
            )
        return self.options[TRACK] != "B" and submission.judge is not None


def _rubric(submission: Submission) -> TaskRubric:
    if submission.record and "golden_answer" in submission.record.rubric:
        return TaskRubric.parse(submission.record.rubric)
    return TaskRubric(Gold(submission.reference or ""))


def _strict_answer(reply: str) -> str:
    """The last answer tag outside the reasoning. Empty ones only echo the instruction."""
    text = split_reasoning(reply)[1]
    answers = [answer.strip() for answer in _ANSWER.findall(text) or [text]]
    return next(filter(None, reversed(answers)), "")


def _official_answer(reply: str, record: Record | None, log: ToolLog | None) -> str:
    text = split_reasoning(reply)[1]
    tagged = first_answer(text)
    if record and log and log.tagged:
        turn = [step for step in record.trajectory if step.role == "assistant"][-2:]
        reasoning = "".join(step.content for step in turn[:1] if step.type == "reasoning")
        if log.mode == "atomic":
            return f"<think>{reasoning}</think>\n{reply}" if reasoning else reply.strip()
        if reasoning and not tagged:
            return ""
    # Only `atomic` takes an empty tag at its word.
    if tagged is None or not (tagged or (log and log.mode == "atomic")):
        return text.strip()
    return tagged
