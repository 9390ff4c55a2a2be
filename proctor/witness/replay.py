"""Giving a request a reply that has been paid for, in this run or in the one that it reuses."""

import hashlib
import itertools
import operator
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Any

import msgspec

from proctor.core.provenance import question_of, was_sent
from proctor.core.record import INTERRUPTED, Json, Record
from proctor.core.redaction import redact, redact_fields
from proctor.options import Options
from proctor.options import model as opt
from proctor.store import wire_log
from proctor.store.artifacts import AttemptFiles
from proctor.store.wire_log import THIS_RUN, Call
from proctor.witness import protocols
from proctor.witness.messages import text_of
from proctor.witness.reply import Reply
from proctor.witness.volatile import Volatile, same_dates

SHOWN = "shown"
"""Why an attempt that was run again ended early: it had shown that it asks the same."""

# These say how a reply travels or is filed, and not what it says.
TRANSPORT = (
    *("stream", "stream_options", "logprobs", "top_logprobs", "include"),
    *("prompt_cache_key", "metadata", "client_metadata", "user"),
)
_MOST_DIFFERENCES = 3


@dataclass(eq=False)
class RecordedAttempt:
    """An earlier attempt whose replies may be given again."""

    attempt: wire_log.LoggedAttempt
    run: str
    """What `reused_from` will say."""
    logprob_files: list[str] = field(default_factory=list)
    """Where in that run its logprobs may be, best first."""
    replayed: bool = False
    """Its faults happen again too, since there is no provider to ask."""
    same_question: bool = False
    """Its task was put as this one is, so an agent's requests may be matched by position."""
    timed_out: bool = False
    day: date | None = None
    """When it was made, if that is known."""
    score: float | None = None
    """What it scored, if that was against the same reference."""


@dataclass(frozen=True)
class RecordedCall:
    call: Call
    source: RecordedAttempt
    differences: Sequence[str] = ()


def interrupted(
    log: wire_log.Writer, record: Record, files: AttemptFiles, restarted: str, *, redo: bool
) -> list[RecordedAttempt]:
    """The row's attempts since the last that ended by its own doing, latest first.

    A run that is to `redo` its rows keeps only the attempt that it has itself `restarted`.
    """
    earlier = record.earlier_attempts
    ended = {a.attempt_id for a in earlier if not (a.score_status in INTERRUPTED or a.continued)}
    found = []
    for attempt in reversed(log.attempts[:-1]):
        if attempt.attempt_id in ended or (redo and attempt.attempt_id != restarted):
            break
        places = [files.spare_logprobs(attempt.attempt_id)]
        if attempt is log.attempts[-2]:
            places += [files.spare_logprobs(), files.logprobs, files.sidecar("logprobs")]
        found.append(RecordedAttempt(attempt, THIS_RUN, places))
    return found


def rulings(log: wire_log.Writer, record: Record) -> list[RecordedAttempt]:
    """What the judge has said of the record's attempt, and of any that it carries on."""
    resumed = any(exchange.reused_from == THIS_RUN for exchange in record.exchanges)
    found = []
    for attempt in log.attempts[::-1] if resumed else [log.attempt]:
        calls = [call for call in attempt.calls if call.role == "judge" and call.request]
        calls += log.calls() if attempt is log.attempt else []
        found.append(RecordedAttempt(replace(attempt, calls=calls), THIS_RUN))
    return found


def replies_in(calls: Sequence[Call], role: str) -> list[Reply]:
    answered = (call for call in calls if call.role == role and call.answered)
    said = (call for call in answered if call.protocol in protocols.ALL)
    return [protocols.get(call.protocol).reply_from(call.reply or {}) for call in said]


def day_of(timestamp: str) -> date | None:
    return date.fromisoformat(timestamp[:10]) if timestamp else None


def volatile_for(record: Record, options: Options) -> Volatile:
    own = [*question_of(record), record.system_prompt, *record.options, record.ground_truth or ""]
    return Volatile("\n".join([*own, str(record.task_metadata)]), options[opt.VOLATILE])


class RecordedReplies:
    """Gives out each recorded reply once, so that equal requests get their replies in turn."""

    def __init__(
        self,
        attempts: Sequence[RecordedAttempt] = (),
        replay: str = "",
        volatile: Volatile | None = None,
        question: Sequence[str] = (),
    ) -> None:
        """A request may differ from its recorded one in what is `volatile`.

        It never goes without the row's `question` if that one held it.
        """
        self._question = question
        self.most_calls: int | None = None
        """Where an attempt that is run again may stop."""
        self.missed = ""
        """How the request that was not found differs."""
        self.replay = replay
        """The name of the run that is being replayed, if one is."""
        self._unused = [_UnusedCalls(attempt, volatile) for attempt in attempts]
        # A replay follows one attempt, which is the best of the recorded run's.
        self._followed = next((u for u in self._unused if u.source.run != THIS_RUN), None)

    def __bool__(self) -> bool:
        return bool(self._unused or self.replay)

    @property
    def timed_out(self) -> bool:
        """Whether the attempt that is being replayed had reached its deadline by this point."""
        return bool(self._followed and self._followed.source.timed_out and self._followed.spent)

    @property
    def score(self) -> float | None:
        """That of the attempt that is being replayed."""
        return self._followed.source.score if self._followed and self.replay else None

    def protocol_for(self, name: str, spoken: str) -> str:
        """In a replay, the protocol in which an application's call to that model was recorded."""
        calls = self._followed.source.attempt.calls if self._followed and self.replay else ()
        used = [
            c.protocol for c in calls if c.app and c.name == name and c.protocol in protocols.ALL
        ]
        return used[0] if used and spoken in protocols.ALL and spoken not in used else spoken

    def enough(self, made: int) -> bool:
        return self.most_calls is not None and made >= self.most_calls

    def take(self, asked: Call, *, by_position: bool = False) -> RecordedCall | None:
        # Every attempt gives up its match, since one may hold another's replies again.
        found = [RecordedCall(call, u.source) for u in self._unused if (call := u.take(asked))]
        if found:
            return found[0]
        followed = self._followed if by_position else None
        if followed and followed.source.same_question and (call := followed.take_next(asked)):
            if self._asks(asked) or not self._asks(call):
                return RecordedCall(call, followed.source, followed.differences(call, asked))
            followed.unfit = call
        return None

    def _asks(self, call: Call) -> bool:
        return was_sent(self._question, map(text_of, _chat(call)))

    def explain_unused(self) -> str:
        """Which recorded call a replay has not made. Empty if it has made them all."""
        left = self._followed.unanswered() if self._followed else []
        if not left:
            return ""
        said = " ".join(text_of((_chat(left[0]) or [{}])[-1]).split())
        calls = f"{len(left)} recorded call{'s were' if left[1:] else ' was'} not made"
        what = repr(said[:80]) if said else left[0].protocol
        return f"{calls}, such as request {left[0].call_index + 1}, to {left[0].name}: {what}"

    def explain_miss(self, asked: Call) -> str:
        what = "The judge's request" if asked.role == "judge" else f"Request {asked.call_index + 1}"
        head = f"{what} is not in the wire log of {self.replay}"
        if not self._followed:
            cause = "that run has no replies for this row and sample"
        elif nearest := self._followed.unfit or self._followed.next_for(asked):
            found = self._followed.differences(nearest, asked)
            cause = "; ".join(found) or "its keys are in another order"
        else:
            cause = "the recorded attempt made no further request to this model"
        self.missed = f"{what.lower()} differs: {cause}"
        return (
            f"{head}: {cause}. If the change is meant, record again, with --reuse {self.replay} "
            "to pay only for what has changed."
        )


class _UnusedCalls:
    """The calls of one recorded attempt that have not been given out."""

    def __init__(self, source: RecordedAttempt, volatile: Volatile | None) -> None:
        self.source, self._volatile = source, volatile
        self._today = datetime.now(UTC).date()
        self.unfit: Call | None = None
        """The call that the last request matched but for its limit on tokens."""
        calls = wire_log.last_tries(source.attempt.calls)
        self._left = [call for call in calls if call.answered or source.replayed]
        self._unsent = {(call.role, name) for call in self._left for name in call.unsent}
        self._by_key: dict[bytes, deque[tuple[Call, list[str]]]] = {}
        for call in self._left:
            key, dates = self._key(call, source.day)
            same = self._by_key.setdefault(key, deque())
            # A judge is asked the same again only when its reply was of no use.
            same.appendleft((call, dates)) if call.role == "judge" else same.append((call, dates))

    def unanswered(self) -> list[Call]:
        return [call for call in self._left if call.answered and call.role != "judge"]

    @property
    def spent(self) -> bool:
        return not self.unanswered()

    def _compared(self, call: Call, day: date | None) -> Json:
        """The fields of a request that bear on its reply."""
        protocol, body = protocols.get(call.protocol), call.request
        for role, name in self._unsent:
            body = protocol.without(body, name) if role == call.role else body
        prompt = {name: body[name] for name in protocol.prompt_fields if name in body}
        body = redact_fields({k: v for k, v in body.items() if k not in prompt}) | prompt
        body = {name: body[name] for name in sorted(body) if name not in TRANSPORT}
        return self._volatile.settled(body, day) if self._volatile else body

    def _key(self, call: Call, day: date | None) -> tuple[bytes, list[str]]:
        limits = protocols.get(call.protocol).limit_fields
        fields = {k: v for k, v in self._compared(call, day).items() if k not in limits}
        text = _as_logged([call.role, call.protocol, fields]).decode()
        text, dates = self._volatile.undated(text) if self._volatile else (text, [])
        return hashlib.sha256(text.encode()).digest(), dates

    def differences(self, recorded: Call, asked: Call) -> list[str]:
        """The first few places in which two requests differ, each with both values."""
        if recorded.protocol != asked.protocol:
            return [f"the protocol was {recorded.protocol}, and is now {asked.protocol}"]
        before, after = (
            msgspec.json.decode(_as_logged(self._compared(call, day)))
            for call, day in ((recorded, self.source.day), (asked, self._today))
        )
        return list(itertools.islice(differences("", before, after), _MOST_DIFFERENCES))

    def take(self, asked: Call) -> Call | None:
        key, dates = self._key(asked, self._today)
        same = (call for call, had in self._by_key.get(key, ()) if same_dates(had, dates))
        call = next(map(self._give, same), None)
        self.unfit = call if call and not _limit_fits(call, asked) else None
        return None if self.unfit else call

    def take_next(self, asked: Call) -> Call | None:
        call = None if self.unfit else self.next_for(asked)
        if call is None or call.request.get("model") != asked.request.get("model"):
            return None
        # A tool may draw its picture anew. The task's own must be the same.
        opening = not any(message.get("role") == "assistant" for message in _chat(asked))
        same = call.images == asked.images if opening else len(call.images) == len(asked.images)
        return self._give(call) if same and _limit_fits(call, asked) else None

    def next_for(self, asked: Call) -> Call | None:
        """The next call in order. A side request, as for a title, may overtake the main one."""
        calls = [call for call in self._left if call.role == asked.role]
        calls = [call for call in calls if call.protocol == asked.protocol] or calls
        calls = [call for call in calls if call.name == asked.name] or calls
        with_tools = [c for c in calls if _has_tools(c) == _has_tools(asked)]
        as_long = (call for call in with_tools if len(_chat(call)) == len(_chat(asked)))
        return next(itertools.chain(as_long, with_tools, calls), None)

    def _give(self, call: Call) -> Call:
        self._left = [other for other in self._left if other is not call]
        key, _ = self._key(call, self.source.day)
        self._by_key[key] = deque(pair for pair in self._by_key[key] if pair[0] is not call)
        return call


def _as_logged(value: object) -> bytes:
    # Where a cache is asked for changes the price, and not the reply.
    return redact(msgspec.json.encode(value)).replace(b',"cache_control":{"type":"ephemeral"}', b"")


def _chat(call: Call) -> list[Json]:
    return protocols.get(call.protocol).to_chat(call.request)


def _has_tools(call: Call) -> bool:
    return bool(call.request.get("tools"))


def _limit(call: Call) -> float:
    limits = map(call.request.get, protocols.get(call.protocol).limit_fields)
    return float(next(filter(None, limits), "inf"))


def _limit_fits(call: Call, asked: Call) -> bool:
    """A reply that ended by itself would have been the same under a larger limit."""
    if _limit(asked) == _limit(call):
        return True
    if _limit(asked) < _limit(call) or not (call.answered and call.reply):
        return False
    return protocols.get(call.protocol).reply_from(call.reply).finish_reason != "length"


def differences(path: str, before: Any, after: Any) -> Iterator[str]:
    """Each place in which two JSON values differ, with both values."""
    if before == after:
        return
    if isinstance(before, dict) and isinstance(after, dict):
        for name in before | after:
            yield from differences(f"{path}.{name}".lstrip("."), before.get(name), after.get(name))
    elif isinstance(before, list) and isinstance(after, list):
        for index, pair in enumerate(itertools.zip_longest(before, after)):
            yield from differences(f"{path}[{index}]", *pair)
    else:
        both = isinstance(before, str) and isinstance(after, str)
        alike = itertools.takewhile(bool, map(operator.eq, before, after) if both else ())
        start = max(0, sum(alike) - 30)
        yield f"{path} was {_excerpt(before, start)}, and is now {_excerpt(after, start)}"


def _excerpt(value: Any, start: int) -> str:
    if value is None:
        return "absent"
    text = value if isinstance(value, str) else msgspec.json.encode(value).decode()
    cut = "..." * bool(start) + text[start : start + 90] + "..." * (len(text) > start + 90)
    return repr(cut) if isinstance(value, str) else cut
