"""A scorer's way to the judge, which never pays twice for one question."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

import msgspec

from proctor.core.errors import AttemptError, ScorerError
from proctor.core.files import digest
from proctor.core.record import Json, JudgeCall
from proctor.core.redaction import redact_fields, redact_text
from proctor.options import model as opt
from proctor.witness.calls import ModelCalls

T = TypeVar("T")

JUDGE_OPTIONS = (
    opt.JUDGE_MODEL,
    opt.JUDGE_BASE_URL,
    opt.JUDGE_PROTOCOL,
    opt.JUDGE_HEADER,
    opt.JUDGE_EXTRA_BODY,
    opt.ALLOW_MODEL,
    opt.MAX_RETRIES,
    opt.OUTAGE_WAIT,
)
"""What a command that scores outside a run should offer."""


class Judge:
    """One record's access to the judge. Its calls are added to `calls`."""

    def __init__(
        self,
        model: str,
        extra_body: Json,
        calls: list[JudgeCall],
        connect: Callable[[], Awaitable[ModelCalls]] | None,
    ) -> None:
        self.model, self.calls = model, calls
        self._extra_body, self._connect = extra_body, connect

    @staticmethod
    def recorded(calls: Sequence[JudgeCall], extra_body: Json | None = None) -> Judge:
        """A judge that answers only from these calls, and leaves them as they are."""
        model = next((call.model for call in reversed(calls)), "")
        return Judge(model, extra_body or {}, [msgspec.structs.replace(c) for c in calls], None)

    async def ask(
        self, messages: Sequence[Json], parse: Callable[[str], T], **parameters: Any
    ) -> T:
        """Return `parse` of the reply, which raises ValueError if it cannot read it.

        A failed call and an unreadable reply raise ScorerError: neither is ever a verdict.
        """
        request = {"messages": messages, **parameters}
        key = digest([self.model, request, redact_fields(self._extra_body)])
        model = await self._connect() if self._connect else None
        while True:
            call, may_ask_again = await self._answer(model, key, request)
            try:
                return parse(call.reply)
            except ValueError as error:
                call.error = f"unreadable reply: {error}"
                if not may_ask_again:
                    raise ScorerError(
                        f"The judge's reply cannot be read ({error}): {call.reply[:120]!r}. Resume "
                        "to ask again, or choose another --judge-model.",
                        reason="judge_unreadable",
                    ) from None

    async def _answer(
        self, model: ModelCalls | None, key: str, request: Json
    ) -> tuple[JudgeCall, bool]:
        """The call, and whether a wire log answered it although the judge could be asked."""
        same = [call for call in self.calls if call.key == key]
        # The wire log gives what has been paid for. Without one, only the record has it.
        if not (model and model.transcript.log) and (good := [c for c in same if not c.error]):
            return good[0], False
        if model is None:
            raise ScorerError(
                "The record holds no reply of the judge to this.", reason="not_recorded"
            )
        call = JudgeCall(key=key, model=self.model, messages=[], error="no reply")
        self.calls.append(call)
        try:
            reply = await model.transcript.deadline.enforce(model.complete(request))
        except (AttemptError, TimeoutError) as error:
            call.error = str(error) or f"no reply within {model.transcript.deadline.seconds:g} s"
            permanent = isinstance(error, AttemptError) and error.permanent
            message = f"The judge failed: {call.error}"
            raise ScorerError(message, reason="judge_failed", permanent=permanent) from None
        finally:
            call.messages = model.messages
        call.reply, call.usage = redact_text(reply.text), reply.usage
        reused = all(exchange.reused_from for exchange in model.exchanges)
        if reused and (
            listed := [c for c in same if (c.reply, c.usage) == (call.reply, call.usage)]
        ):
            self.calls[:] = [other for other in self.calls if other is not call]
            call = listed[0]
        call.error = ""
        return call, reused and not model.transcript.recorded.replay
