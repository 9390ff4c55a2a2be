"""What a scorer gets and gives."""

from __future__ import annotations

import asyncio
import inspect
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proctor.core import registry
from proctor.core.errors import ProctorError, ScorerError
from proctor.core.record import Json, Record
from proctor.core.task import Task
from proctor.options import Options

if TYPE_CHECKING:
    from proctor.witness.judge import Judge


@dataclass(frozen=True)
class Submission:
    """A reply to score. It is built from the record alone, so rescoring sees the same."""

    response: str
    reference: str | None = None
    question: str = ""
    options: Sequence[str] = ()
    judge: Judge | None = None
    """Present when the run has a judge."""
    record: Record | None = None
    """The trajectory, rubric and metadata. None for a reply that was made elsewhere."""
    run_dir: Path = Path()
    """The folder to which the record's paths are relative."""
    also_accepted: Sequence[str] = ()
    """Right answers beside `reference`."""
    earlier_turns: Sequence[Json] = ()
    """The chat messages that came before `question`."""
    rubric: Mapping[str, Any] = field(default_factory=dict)
    """What the row holds for its scorer alone, such as criteria or a schema."""

    @property
    def references(self) -> tuple[str, ...]:
        """Every right answer: `reference` first, if there is one."""
        return () if self.reference is None else (self.reference, *self.also_accepted)

    @property
    def tool_calls(self) -> list[Json]:
        """The `name` and `arguments` of each call that the model made after the question."""
        steps = self.record.trajectory if self.record else []
        calls = [step for step in steps if step.type == "tool_call" and not step.model]
        given = self.record.facts.get("calls_given", 0) if self.record else 0
        return [{"name": step.tool, "arguments": step.arguments} for step in calls[given:]]

    async def ask_judge(
        self, prompt: str | Sequence[Json], parse: Callable[[str], Any] = str, **parameters: Any
    ) -> Any:
        """Send a text or chat messages to the run's judge, and return `parse` of its reply.

        The call is recorded and priced, and is not paid for again on resume or rescoring. If it
        fails, or `parse` raises ValueError, the row gets a scorer's error and not a 0.
        """
        if self.judge is None:
            raise ScorerError(
                "The scorer needs a judge. Give --judge-model NAME, and --judge-base-url URL if "
                "another endpoint serves it.",
                permanent=True,
            )
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        return await self.judge.ask(messages, parse, **parameters)


@dataclass(frozen=True)
class Verdict:
    """What a reply earned. Give `correct`, `score` or both: either follows from the other."""

    correct: bool | None = None
    """By default, whether `score` is 1. With neither, there was no reference to compare with."""
    predicted: str | None = ""
    """The answer that the reply commits to, or None if it gives none. Default: the reply."""
    method: str = ""
    reason: str = ""
    undecided: bool = False
    """Rules could not settle it. It counts as wrong, and is reported separately."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """JSON values for the record's `score_metadata`."""
    score: float | None = None
    """From 0 to 1. By default 1 if `correct`, and otherwise 0."""
    metrics: Mapping[str, float] = field(default_factory=dict)
    """Further figures for the row, by name. The summary gives the mean of each."""

    def __post_init__(self) -> None:
        correct: Any = self.correct
        score = self.score
        if hasattr(correct, "item"):  # NumPy's and PyTorch's scalars.
            correct = correct.item()
        if isinstance(correct, Real | Decimal) and not isinstance(correct, Integral):
            # A share that was given as `correct` is partial credit, though it is truthy.
            share = _share("correct", correct)
            correct, score = share == 1, share if score is None else score
        if score is not None:
            score = _share("score", score)
            correct = score == 1 if correct is None else bool(correct)
        elif correct is not None:
            correct, score = bool(correct), float(bool(correct))
        metrics = {str(name): _number(name, value) for name, value in self.metrics.items()}
        for name, value in (("correct", correct), ("score", score), ("metrics", metrics)):
            object.__setattr__(self, name, value)


def _number(name: str, value: Any) -> float:
    if not hasattr(value, "__float__") or not math.isfinite(value):
        raise ValueError(f"a Verdict's `{name}` must be a finite number, not {value!r}")
    return float(value)


def _share(name: str, value: Any) -> float:
    # A sum of weights may miss 1 by a rounding error.
    share = round(_number(name, value), 12)
    if not 0 <= share <= 1:
        raise ValueError(
            f"a Verdict's `{name}` must be from 0 to 1, not {value!r}; divide it by its maximum"
        )
    return share if share in (0, 1) else float(value)


class Scorer:
    """Subclass this, or use a plain function of a `Submission` wherever a scorer is wanted."""

    name = ""
    version = "1"
    """Change it whenever a verdict could change."""
    needs_judge = False
    """Whether a run without `--judge-model` is refused before it spends anything."""
    needs_reference = False
    """Whether a row without a reference cannot be scored."""

    def __init__(self, options: Options | None = None) -> None:
        self.options = options or Options()

    def settings(self) -> Mapping[str, Any]:
        """JSON values on which verdicts depend. Resuming with others scores the replies again."""
        return {}

    def refuses(self, task: Task) -> str | None:
        """Why the row's reference or rubric is of no use to this scorer, with the next step.

        Every row is asked about before the first request, so it must be quick.
        """
        return None

    async def score(self, submission: Submission) -> Verdict:
        """Raises ScorerError when no verdict can be had. Must not block the event loop."""
        raise NotImplementedError

    async def forfeit(self, submission: Submission) -> Mapping[str, Any]:
        """Details for an attempt that scores 0 unread, because it ran out of time or tokens."""
        return {}

    async def close(self) -> None:
        """Stop whatever was started for the run."""


class _FunctionScorer(Scorer):
    def __init__(self, function: Callable[[Submission], Any]) -> None:
        self.function = function
        self.name = getattr(function, "__name__", type(function).__name__)
        self.needs_judge = getattr(function, "needs_judge", False)
        self.needs_reference = getattr(function, "needs_reference", False)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _FunctionScorer) and other.function == self.function

    def _call(self, submission: Submission) -> Any:
        try:
            return self.function(submission)
        except StopIteration as error:  # A future cannot carry it, and would never finish.
            raise RuntimeError("StopIteration") from error

    async def score(self, submission: Submission) -> Verdict:
        result = await asyncio.to_thread(self._call, submission)
        if inspect.isawaitable(result):
            result = await result
        if isinstance(result, Verdict):
            return result
        if not hasattr(result, "__float__"):
            raise TypeError(
                f"{self.name} returned {result!r}; return a Verdict, True, False or a score"
            )
        return Verdict(method=self.name, score=result)


def as_scorer(given: object) -> Scorer:
    if isinstance(given, Scorer):
        given.name = given.name or type(given).__name__
        return given
    if callable(given) and not isinstance(given, type):
        return _FunctionScorer(given)
    raise ProctorError(f"{given!r} is not a scorer. Give a proctor.Scorer instance or a function.")


def load_scorer(name: str, options: Options) -> Scorer:
    found = registry.load("scorers", name)
    return as_scorer(found(options) if isinstance(found, type) else found)
