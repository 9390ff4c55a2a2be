"""Deciding what kind of result an attempt is. docs/running.md gives the same rule in words."""

from collections.abc import Sequence

from proctor.api import gates
from proctor.api.harness import Attempt, Harness
from proctor.core.errors import AgentError, AttemptError, AuditFailed, BudgetExceeded, ProctorError
from proctor.core.facts import ended_by
from proctor.core.record import Error, Record
from proctor.core.redaction import redact_text
from proctor.core.task import Task
from proctor.witness.replay import RecordedReplies
from proctor.witness.reply import Reply

Ending = Attempt | ProctorError
"""What the harness returned, or the error that ended it."""

_CUT_SHORT = {"length": "max_tokens", "content_filter": "content_filter"}


def decide(record: Record, ending: Ending, checks: Sequence[gates.Gate]) -> AttemptError | None:
    """Set the record's status, and give the fault that keeps it from a score, if one does."""
    fault = ending if isinstance(ending, AttemptError) else None
    record.gates = gates.check(record, checks, fault.status if fault else "not_scored")
    fault = why_unscorable(record, fault, checks)
    record.score_status = fault.status if fault else "not_scored"
    if fault:
        message = redact_text(str(fault))
        record.error = Error(error=message, error_type=fault.reason, response_body=fault.body)
        record.facts["failure_reason"] = fault.reason
    if record.score_status == "provider_error":
        record.raw_output = ""
    return fault


def why_unscorable(
    record: Record, fault: AttemptError | None, checks: Sequence[gates.Gate]
) -> AttemptError | None:
    """Five questions in order. The first "yes" decides."""
    failed = gates.failures(record)
    unfair = {g.name: failed[g.name] for g in checks if g.name in failed and not g.about_answer}

    # 1. Did the provider or the sandbox fail?
    if fault and not isinstance(fault, AgentError):
        return fault
    # 2. Was the attempt unfair whatever its answer, as when an image never reached the provider?
    if unfair:
        return _failed_gates(unfair if fault else failed, fault)
    # 3. Did it run out of time, requests, steps or tokens? That is a result.
    if not fault and ended_by(record.facts):
        return None
    # 4. Did the agent itself fail?
    if fault:
        return fault
    # 5. Did any other gate fail?
    return _failed_gates(failed) if failed else None


def _failed_gates(failed: dict[str, str], also: AttemptError | None = None) -> AuditFailed:
    message = " ".join(f"[{name}] {message}" for name, message in failed.items())
    message += f" The agent also failed: {also}" if also else ""
    return AuditFailed(message, reason=next(iter(failed)))


def text_of(ending: Ending) -> str:
    return ending.text if isinstance(ending, Attempt) else ""


def read_ending(
    ending: Ending, reply: Reply | None, record: Record, harness: Harness, task: Task
) -> Ending:
    """Tell an attempt that ended by its own doing from a fault, and note what it ran out of.

    `reply` is the one by which the attempt is judged.
    """
    cut_short = _CUT_SHORT.get(record.finish_reason or "", "")
    if isinstance(ending, BudgetExceeded):
        ending = Attempt("", exhausted=ending.reason)
    elif isinstance(ending, AgentError) and cut_short:
        # An agent that trips over a reply which was cut short has still run out of tokens.
        ending = Attempt("", exhausted=cut_short)
    if not isinstance(ending, Attempt):
        return ending
    if task.check:  # Its work is checked, however it ended and whatever it said.
        if ending.exhausted:
            record.facts["ran_out_of"] = ending.exhausted
        return ending

    text, said = ending.text.strip(), reply.text.strip() if reply else ""
    thought = reply.reasoning if reply and not said and not reply.tool_calls else ""
    forfeit = ending.exhausted or cut_short
    if not forfeit and thought and text in ("", thought):  # An agent may pass it off as its answer.
        forfeit = "partial_reasoning_only"
    if not forfeit and not text:
        if (reply is None and harness.needs_model) or (said and harness.sandboxed):
            return AgentError("The agent ended without a reply.", reason="empty_response")
        forfeit = "empty_response"
    if forfeit:
        record.facts["forfeit"] = forfeit
        unanswered = bool(thought) or not record.raw_output.strip()
        record.facts["partial_reasoning_only"] = unanswered and bool(record.reasoning_trajectory)
    return ending


def with_every_call_made(ending: Ending, recorded: RecordedReplies) -> Ending:
    """In a replay, a call that is no longer made is as much a change as one that is new."""
    if (
        isinstance(ending, Attempt)
        and not ending.exhausted
        and (unused := recorded.explain_unused())
    ):
        message = f"In this replay, {unused}. If the change is meant, record again."
        return AgentError(message, reason="not_replayed")
    return ending
