"""Giving a record its verdict, during a run or long after it."""

import asyncio
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

import msgspec

from proctor.api.scorer import Scorer, Submission, Verdict
from proctor.core.errors import ScorerError
from proctor.core.files import digest, plain
from proctor.core.record import Error, Record, now
from proctor.core.redaction import redact_text, safe_fields
from proctor.core.task import Task
from proctor.options import Options
from proctor.options.model import JUDGE_EXTRA_BODY, JUDGE_MODEL, REPLAY
from proctor.options.run import CONCURRENCY, DEFAULT_CONCURRENCY
from proctor.store import Cell
from proctor.witness import capture
from proctor.witness.judge import Judge
from proctor.witness.reply import Reply
from proctor.witness.witness import Witness

SCORING_SECONDS = 3600
INTERRUPTED = "interrupted"
_QUOTED = 20
"""An answer of this many characters is not found in a reply by chance."""

VERDICT_FIELDS = (
    "scorer_name",
    "scorer_version",
    "score_status",
    "score",
    "correct",
    "metrics",
    "predicted",
    "rationale",
    "score_metadata",
)


def scorer_for(row: Task | Record, default: Scorer, load: Callable[[str], Scorer]) -> Scorer:
    """The scorer that a row names for itself, or else its cell's. `load` should cache."""
    name = row.scorer if isinstance(row, Task) else row.facts.get("row_scorer")
    return load(name) if name else default


def scoring_key(scorer: Scorer, options: Options, named: Sequence[str] = ()) -> str:
    """A digest of all that a verdict depends on besides the record.

    `named` is a name and a version that stand in for the scorer's own.
    """
    shaping = options.affecting("scoring", [scorer.name])
    settings = {o.key: options[o] for o in shaping if o in options and not o.by_owner}
    settings |= scorer.settings()
    judge = {"model": options[JUDGE_MODEL], "extra_body": options[JUDGE_EXTRA_BODY]}
    judge["extra_body"] = safe_fields(judge["extra_body"])
    name, version = named or (scorer.name, scorer.version)
    return digest([name, version, plain(settings), judge if judge["model"] else {}])


def same_verdict(saved: Record, fresh: Record) -> bool:
    return not any(changed_fields(saved, fresh))


def changed_fields(saved: Record, fresh: Record) -> Iterator[tuple[str, object, object]]:
    """Each part of a verdict that differs, with its saved value and its new one."""
    for name in ("score", "correct", "predicted", "metrics", "score_metadata"):
        was = getattr(saved, name)
        now = msgspec.json.decode(msgspec.json.encode(getattr(fresh, name)))
        # A scorer that names no answer is taken to mean the reply, which was not always so.
        if was != now and (name, was, now) != ("predicted", None, saved.raw_output.strip()[:200]):
            yield name, was, now


async def score_record(
    record: Record, scorer: Scorer, witness: Witness | None, run_dir: Path, options: Options
) -> ScorerError | None:
    """Score a scorable record in place, keeping any earlier verdict in `earlier_verdicts`.

    If the scorer breaks, the record becomes a `scorer_error` and the error is returned. Without
    a witness, only the judge's replies that the record holds are used.
    """
    calls, forfeit = record.judge_calls, record.facts.get("forfeit")
    recorded = Judge.recorded(calls, options[JUDGE_EXTRA_BODY]) if calls and not witness else None
    async with witness.judge(record, run_dir) if witness else nullcontext(recorded) as judge:
        with capture.outside(offline=bool(options[REPLAY])):
            outcome = await ask_scorer(scorer, _submission(record, judge, run_dir), forfeit)
    if isinstance(outcome, Verdict) and outcome.correct is None:
        outcome = ScorerError("The row has no reference answer.", reason="no_reference")
    if record.scored:
        earlier = {name: getattr(record, name) for name in VERDICT_FIELDS}
        record.earlier_verdicts.append(earlier | {"replaced_at": now()})
    record.scorer_name, record.scorer_version = scorer.name, scorer.version
    record.facts["scoring_key"] = scoring_key(scorer, options)
    if isinstance(outcome, ScorerError):
        _enter_error(record, outcome)
        return outcome
    _enter_verdict(record, outcome)
    if record.facts.get("answer_source", "reply") != "reply":
        said = await witness.replies_to(record, run_dir) if witness else None
        if said is not None:
            record.facts["answer_backed"] = await is_backed(record, said, scorer, run_dir)
    return None


async def is_backed(
    record: Record, replies: Sequence[Reply], scorer: Scorer, run_dir: Path
) -> bool:
    """Whether an answer that the harness put together is also one reply's answer."""
    answer, texts = record.raw_output.strip(), [text for r in replies for text in _answers_in(r)]
    if any(answer == text.strip() or (len(answer) >= _QUOTED and answer in text) for text in texts):
        return True
    if record.check:
        return not record.check.reply_file or any(answer in text for text in texts)
    submission = _submission(record, Judge.recorded([]) if record.judge_calls else None, run_dir)
    for text in dict.fromkeys(reversed(texts)):
        verdict = await ask_scorer(scorer, replace(submission, response=text))
        if isinstance(verdict, Verdict) and verdict.score == record.score:
            # Two right answers are the same answer, however they are spelt.
            named = record.predicted not in (None, answer[:200])
            if verdict.score or not named or verdict.predicted == record.predicted:
                return True
    return False


def _answers_in(reply: Reply) -> Iterator[str]:
    """Its text, and the fields of its structured output and of its tool calls."""
    for text in filter(
        None, (reply.text, reply.answer, *(call.arguments for call in reply.tool_calls))
    ):
        yield text
        with suppress(msgspec.DecodeError, RecursionError):
            fields = msgspec.json.decode(text, type=dict)
            yield from (str(v) for v in fields.values() if isinstance(v, str | int | float))


async def score_again(
    cell: Cell,
    scorer_of: Callable[[Record], Scorer | None],
    witness: Witness | None,
    options: Options,
    on_scored: Callable[[Record, Record, ScorerError | None], None],
    at_once: int = 0,
) -> None:
    """Score a copy of each saved record for which `scorer_of` gives a scorer, several at once.

    `on_scored` gets the saved record, its copy, and the error if there is no new verdict. It is
    called after an interruption too, since the copy may hold calls to a judge that were paid for.
    """
    records = cell.records()

    async def work() -> None:
        for saved in records:
            if scorer := scorer_of(saved):
                fresh = copy.copy(saved)
                for name in ("metadata", "earlier_verdicts", "judge_calls"):
                    setattr(fresh, name, copy.copy(getattr(saved, name)))
                error: ScorerError | None = ScorerError("Interrupted.", reason=INTERRUPTED)
                try:
                    error = await score_record(fresh, scorer, witness, cell.run_dir, options)
                finally:
                    on_scored(saved, fresh, error)

    workers = [
        asyncio.create_task(work())
        for _ in range(at_once or options[CONCURRENCY] or DEFAULT_CONCURRENCY)
    ]
    try:
        await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


async def ask_scorer(
    scorer: Scorer, submission: Submission, forfeit: str | None = None
) -> Verdict | ScorerError:
    """The scorer's verdict, in values that can be saved, or else why it gave none."""
    try:
        async with asyncio.timeout(SCORING_SECONDS):
            return await _verdict(scorer, submission, forfeit)
    except TimeoutError:
        return ScorerError(f"Scorer {scorer.name} gave no verdict in {SCORING_SECONDS} s.")


def _submission(record: Record, judge: Judge | None, run_dir: Path) -> Submission:
    return Submission(
        response=record.raw_output,
        reference=record.ground_truth,
        question=record.problem,
        options=record.options,
        judge=judge,
        record=record,
        run_dir=run_dir,
        also_accepted=record.also_accepted,
        earlier_turns=record.earlier_turns,
        rubric=record.rubric,
    )


def _enter_verdict(record: Record, verdict: Verdict) -> None:
    """Set the record's fields that follow from a verdict."""
    record.score_status, record.error = "valid_scored", None
    record.correct, record.score = verdict.correct, verdict.score
    record.metrics = dict(verdict.metrics)
    record.predicted, record.rationale = verdict.predicted, verdict.reason
    record.score_metadata = {"method": verdict.method, "undecided": verdict.undecided}
    record.score_metadata |= verdict.details
    unanswered = verdict.predicted is None and not verdict.correct and not verdict.score
    reason = "no_answer" if unanswered else None
    record.facts["failure_reason"] = record.facts.get("forfeit") or reason


def _enter_error(record: Record, error: ScorerError) -> None:
    record.score_status = "scorer_error"
    record.score = record.correct = record.predicted = None
    record.rationale, record.score_metadata, record.metrics = "", {}, {}
    record.error = Error(error=redact_text(str(error)), error_type=error.reason)
    record.facts["failure_reason"] = error.reason


async def _verdict(
    scorer: Scorer, submission: Submission, forfeit: str | None
) -> Verdict | ScorerError:
    try:
        if forfeit:
            details = await scorer.forfeit(submission)
            verdict = Verdict(False, None, "forfeit", f"no answer ({forfeit})", details=details)
        else:
            verdict = await scorer.score(submission)
        if verdict.predicted == "":
            verdict = replace(verdict, predicted=submission.response.strip()[:200] or None)
        # A verdict that cannot be saved must not take the paid reply down with it.
        return replace(
            verdict,
            predicted=None if verdict.predicted is None else plain(str(verdict.predicted)),
            method=plain(str(verdict.method)),
            reason=plain(str(verdict.reason)),
            undecided=bool(verdict.undecided),
            details=plain(dict(verdict.details)),
            metrics=plain(verdict.metrics),
        )
    except ScorerError as error:
        return error
    except (asyncio.CancelledError, KeyboardInterrupt):
        raise
    except BaseException as error:  # noqa: BLE001 - anyone's code, which may call pytest.fail.
        return ScorerError(f"Scorer {scorer.name} raised {type(error).__name__}: {error}")
