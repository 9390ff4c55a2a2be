"""Holding a record against its wire log: what was asked, of whom, and what came back."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from msgspec.structs import replace

from proctor.audit.findings import Unproven
from proctor.audit.records import inside
from proctor.core.errors import ProctorError
from proctor.core.provenance import answer_source, question_of, was_sent
from proctor.core.record import Record, Spent, Usage
from proctor.core.redaction import MASK
from proctor.store import wire_log
from proctor.store.wire_log import Call, LoggedAttempt
from proctor.witness import protocols
from proctor.witness.endpoint import LOCAL_PREFIX
from proctor.witness.faults import Fault
from proctor.witness.messages import text_of
from proctor.witness.replay import replies_in
from proctor.witness.reply import Reply

Problems = Iterator[tuple[str, str]]

_CUT = ("length", "content_filter")


def problems(record: Record, run_dir: Path, unproven: Unproven) -> Problems:
    """The kind of each finding, with what is wrong."""
    if not record.wire_log:
        if record.attempt_id or (record.exchanges and "wire_log" not in record.lacks):
            yield "wire_log", "The record names no wire log."
        return
    attempts = wire_log.read(run_dir, record.wire_log) if inside(run_dir, record.wire_log) else []
    own = next((one for one in attempts if one.attempt_id == record.attempt_id), None)
    if own and not record.scored and record.wire_digest in own.earlier_digests:
        return  # A kill came while its judge was being asked.
    if own is None or own.digest != record.wire_digest:
        state = "does not hold this record's attempt" if own is None else "has been changed"
        yield "wire_log", f"{record.wire_log} {state}. Restore the run from a copy."
        return
    logged = (own.cell, own.task_id, own.sample_index)
    if logged != (record.cell, record.task_id, record.sample_index):
        yield "own_attempt", f"The record is a copy: its attempt was made for {logged}."
        return
    try:
        yield from _model(record, own)
        yield from _calls(record, own, attempts)
        if record.scored and not record.facts.get("no_model"):
            yield from _question(record, own.calls)
            yield from _answer(record, replies_in(own.calls, "model"))
            yield from _judge(record, replies_in([c for a in attempts for c in a.calls], "judge"))
    except (Fault, ProctorError, LookupError, TypeError, AttributeError, ValueError) as error:
        yield "wire_log", f"{record.wire_log} holds a call that cannot be read: {error}"
    if _unrecorded(record, attempts):
        unproven["Second tries: the model answered in an attempt that left no record"] += 1


def _model(record: Record, own: LoggedAttempt) -> Problems:
    asked = {own.model}
    if not record.model.startswith(LOCAL_PREFIX):
        evaluated = (call for call in own.calls if call.role == "model" and not call.app)
        asked |= {str(call.request.get("model")) for call in evaluated}
    if others := asked - {record.model}:
        yield "model_asked", f"The record names {record.model!r}, but {min(others)!r} was asked."


def _calls(record: Record, own: LoggedAttempt, attempts: Sequence[LoggedAttempt]) -> Problems:
    """The gates and the image proof rest on the exchanges, and the cost on the spending."""
    answered = [call for call in own.calls if call.role != "judge" and call.answered]
    logged = Counter((tuple(call.images), *_tokens(call.usage)) for call in answered)
    saved = Counter((tuple(e.images), *_tokens(e.usage)) for e in record.exchanges if e.completed)
    if logged != saved:
        yield "calls_logged", "The record's exchanges are not the calls in its wire log."
    # An attempt that was killed later on has added to the log, but not to the record.
    ends = range(attempts.index(own) + 1, len(attempts) + 1)
    saved_spending = _metered(record.spending)
    if not any(_metered(wire_log.spending(attempts[:end])) == saved_spending for end in ends):
        yield "spending", "The record's spending is not that of the calls in its wire log."


def _metered(spending: Sequence[Spent]) -> list[Spent]:
    return [replace(spent, unmetered=0) for spent in spending if spent.requests or spent.reused]


def _tokens(usage: Usage) -> tuple[int | None, int | None]:
    return usage.prompt_tokens, usage.completion_tokens


def _question(record: Record, calls: Sequence[Call]) -> Problems:
    def texts() -> Iterator[str]:
        for call in calls:
            if call.role == "model":
                yield from map(text_of, protocols.get(call.protocol).to_chat(call.request))

    if not any(call.role == "model" for call in calls):
        return  # A gate has said so.
    if record.system_prompt and not was_sent([record.system_prompt], texts()):
        yield "question_sent", "No request in the wire log holds the record's system prompt."
    elif record.facts.get("question_sent") is not False and not was_sent(
        question_of(record), texts()
    ):
        yield "question_sent", "No request in the wire log holds the record's question."


def _answer(record: Record, replies: Sequence[Reply]) -> Problems:
    endings: list[str | None] = [reply.finish_reason for reply in replies] or [None]
    if record.finish_reason not in endings:
        yield "answer_received", f"No reply in the wire log ended with {record.finish_reason}."
    elif record.finish_reason in _CUT and not (record.facts.get("forfeit") or record.check):
        yield "answer_received", "The reply was cut short, but the record scores it as whole."
    elif not record.raw_output.strip():
        if record.facts.get("answer_source"):
            yield "answer_received", "The record's answer has been emptied."
    elif MASK not in record.raw_output:
        claimed = record.facts.get("answer_source", "reply")
        found = answer_source(record.raw_output, (reply.text for reply in replies))
        if found != claimed:
            yield "answer_received", "The record's answer is not what the provider sent."


def _judge(record: Record, replies: Sequence[Reply]) -> Problems:
    said = {reply.text for reply in replies}
    if any(not call.error and call.reply not in said for call in record.judge_calls):
        yield "judge_received", "A judge's reply in the record is not in the wire log."


def _unrecorded(record: Record, attempts: Sequence[LoggedAttempt]) -> bool:
    """A killed attempt leaves no record, but then the next one takes its replies over."""
    known = {record.attempt_id, *(earlier.attempt_id for earlier in record.earlier_attempts)}
    calls = [(one.attempt_id in known, call) for one in attempts for call in one.calls]
    return any(not recorded and c.role == "model" and c.answered for recorded, c in calls) and (
        not any(call.reused_from == wire_log.THIS_RUN for _, call in calls)
    )
