"""One call to a model, answered from a wire log or by the provider, and logged either way."""

import asyncio
from dataclasses import dataclass, field
from typing import NoReturn, Protocol

from proctor.core.errors import AgentError, AttemptError, BudgetExceeded, ProctorError, RunStopped
from proctor.core.record import Exchange, Json
from proctor.core.redaction import redact_fields, redact_text
from proctor.store.logprobs import tokens_in
from proctor.store.packing import with_texts_replaced
from proctor.store.wire_log import THIS_RUN, Call, Role
from proctor.witness import messages as chat
from proctor.witness.deadline import OpenCall
from proctor.witness.faults import Fault
from proctor.witness.logprobs import Draft, LogprobFile
from proctor.witness.protocols import KeptReplies, Outgoing, Request
from proctor.witness.replay import RecordedCall
from proctor.witness.reply import Reply
from proctor.witness.retries import Retries, explain
from proctor.witness.transcript import Conversation, Transcript
from proctor.witness.upstream import Upstream

_OWN_DOING = {
    "content_filter": "The provider blocked the request",
    "endless_reply": "The reply never ended",
}
_UNSEEN_REASONING = 200
"""A reply with more unseen tokens than this shows a model that reasons in private."""


class Checks(Protocol):
    """What a run proves about its provider around each request that really leaves."""

    async def before(self) -> None:
        """Raises AttemptError."""

    async def after(self, out: Outgoing, reply: Reply) -> None:
        """Raises Fault if the server did not take in all of the request."""


class NeverAnswered(AgentError):
    """The recorded client had hung up on this call. That does not end its replay."""


@dataclass
class Caller:
    """What an attempt's calls to one model have in common."""

    upstream: Upstream
    transcript: Transcript
    role: Role
    name: str
    system_prompt: str
    logprob_file: LogprobFile | None
    checks: Checks | None
    kept: KeptReplies = field(default_factory=KeptReplies)
    replies: list[Reply] = field(default_factory=list)
    exchanges: list[Exchange] = field(default_factory=list)
    """The one that gave each of `replies`."""
    app: bool = False
    """The calls are an application's own."""

    @property
    def helper(self) -> str:
        return self.name if self.role == "helper" else ""


class ModelCall:
    """Await `prepare`, and then `answer`. Both raise the error that should end the attempt."""

    def __init__(self, caller: Caller, request: Request) -> None:
        self._caller, self._request = caller, request
        self._upstream, self._transcript = caller.upstream, caller.transcript
        self._index = next(caller.transcript.indexes)
        self._logprobs = caller.logprob_file is not None
        self.logprobs_refused = False
        self.unfinished: Reply | None = None
        self.events = 0
        self._seconds = 0.0
        self._patient = caller.upstream.reasons_unseen
        self._shape()

    def _shape(self) -> None:
        caller, shaper = self._caller, self._upstream.shaper
        self.out = shaper.outgoing(self._request, caller.system_prompt, caller.kept, self._logprobs)
        self._unsent = sorted(shaper.refused.difference(self.out.body))

    async def prepare(self) -> None:
        self._images, self._paths = await self._transcript.store_images(self.out.messages)
        self.messages = chat.with_image_paths(self.out.messages, self._paths)
        self._conversation = Conversation([])
        if self.messages:
            self._conversation = self._transcript.conversation_of(
                self.messages, self._caller.helper
            )

    async def answer(self) -> Reply:
        if self._transcript.recorded and (found := self._look_up()):
            return await self._from_log(found)
        with self._transcript.deadline.call() as call:
            self._upstream.open_calls[call] = None
            try:
                return await self._from_provider(call)
            finally:
                del self._upstream.open_calls[call]

    def _look_up(self) -> RecordedCall | None:
        recorded, asked = self._transcript.recorded, self._as_logged(self._exchange())
        found = recorded.take(asked, by_position=self._request.origin == "sandbox")
        if recorded.replay and not (found and found.call.answered) and recorded.timed_out:
            if found and found.call.fault == "cancelled":
                self._note_again(found)
            raise BudgetExceeded("The recorded attempt timed out here.", reason="timeout")
        if recorded.replay and not found:
            raise AgentError(recorded.explain_miss(asked), reason="not_recorded")
        return found

    async def _from_log(self, found: RecordedCall) -> Reply:
        transcript, call, logprob_file = self._transcript, found.call, self._caller.logprob_file
        transcript.replay_differences += [
            f"request {self._index + 1}: {d}" for d in found.differences
        ]
        if not (call.answered and call.reply):
            self._note_again(found)
            if call.fault == "cancelled":
                raise NeverAnswered("The recorded call was cancelled before its reply came.")
            raise self._explain(Fault(call.fault, call.message), replayed=True)
        reply = self._upstream.protocol.reply_from(call.reply)
        if transcript.log and found.source.attempt.attempt_id == transcript.log.attempt.attempt_id:
            return reply  # A judge was asked this before, so the attempt's log has it already.
        if found.source.run == THIS_RUN:
            transcript.deadline.charge(call.seconds)
        self._seconds = call.seconds
        with transcript.deadline.paused():
            wanted = logprob_file and call.logprobs
            body = await transcript.logprobs_of(found) if wanted else b""
            tokens = [token for _, token in tokens_in(body)] if body else []
            try:
                if not transcript.recorded.replay:
                    await self._upstream.check_identity(reply, live=False)
            except Fault as fault:
                raise self._explain(fault) from None
        exchange = self._exchange(accepted=True, reused_from=found.source.run)
        transcript.exchanges.append(exchange)
        draft = (
            logprob_file.draft(self._index)
            if logprob_file and len(tokens) == call.logprobs
            else None
        )
        try:
            if draft:
                draft.add(tokens)
            return self._keep(exchange, reply, draft)
        finally:
            if draft:
                draft.discard()

    def _note_again(self, found: RecordedCall) -> None:
        """Keep the evidence of a replayed request that had no whole reply."""
        call = found.call
        exchange = self._exchange(reused_from=found.source.run)
        self._transcript.exchanges.append(exchange)
        so_far = self._upstream.protocol.reply_from(call.reply) if call.reply else None
        if call.fault == "cancelled":
            exchange.accepted = so_far is not None
            self._note_cancelled(exchange, so_far)
        else:
            self._note_fault(exchange, Fault(call.fault, call.message), so_far)

    async def _from_provider(self, call: OpenCall) -> Reply:
        upstream, deadline, checks = self._upstream, self._transcript.deadline, self._caller.checks
        retries = Retries(upstream)
        while True:
            with deadline.paused():
                if checks:
                    await checks.before()
                if not await upstream.clear_to_send(give_up=not self._transcript.exchanges):
                    raise RunStopped("The run was stopped.")
                await upstream.throttle.enter()
            call.begin()
            if self._logprobs and upstream.shaper.refuses_logprobs(self._request.body):
                self.logprobs_refused = True
            try:
                return await self._send(call)
            except Fault as fault:
                if fault.kind != "endless_reply":
                    deadline.failed(call)
                if upstream.shaper.blames_logprobs(self.out.body, fault):
                    self._logprobs, self.logprobs_refused = False, True
                elif not upstream.shaper.adapt(self.out.body, fault):
                    call.failing = True
                    with deadline.paused():
                        if not await retries.wait(fault):
                            await self._give_up(fault, call, retries.made)
            self._shape()

    async def _send(self, call: OpenCall) -> Reply:
        upstream, logprob_file, checks = (
            self._upstream,
            self._caller.logprob_file,
            self._caller.checks,
        )
        exchange, deadline = self._exchange(), self._transcript.deadline
        self._transcript.exchanges.append(exchange)
        draft = logprob_file.draft(self._index) if logprob_file else None
        decoder = upstream.protocol.decoder(draft.add if draft else None, self.out.body)
        try:
            with upstream.throttle.leaving():
                reply = await upstream.send(self.out, exchange, decoder, call.heard, self._patient)
            unseen = reply.unseen_tokens(streamed=upstream.settings.stream)
            upstream.reasons_unseen |= unseen > _UNSEEN_REASONING
            self._seconds = deadline.answered(call, unseen)
            if deadline.passed and not deadline.blames_provider():
                exchange.usage = reply.usage
                await asyncio.Future()  # It came too late, and is cancelled with its attempt.
            with deadline.paused():
                await upstream.check_identity(reply, live=True)
                if checks:
                    await checks.after(self.out, reply)
        except Fault as fault:
            so_far = decoder.so_far() if exchange.accepted else None
            # The model may have been reasoning. To cut it off again would pay again for nothing.
            self._patient |= fault.kind == "silent" and not (so_far and so_far.content)
            self._note_fault(exchange, fault, so_far)
            raise
        except (asyncio.CancelledError, ProctorError):
            self._note_cancelled(exchange, decoder.so_far() if exchange.accepted else None)
            raise
        else:
            self.events = decoder.events
            return self._keep(exchange, reply, draft)
        finally:
            if draft:
                draft.discard()

    async def _give_up(self, fault: Fault, call: OpenCall, retries: int) -> NoReturn:
        upstream, error = self._upstream, self._explain(fault, retries)
        counts = (
            isinstance(error, AttemptError) and not error.permanent and self._transcript.first_try
        )
        if counts and upstream.watch and await upstream.watch.failed_first(fault.kind, str(fault)):
            # A refusal comes sooner than a reply, so an earlier row may be about to succeed.
            error = self._explain(fault, retries, alike=next(iter(upstream.open_calls)) is call)
        raise error from None

    def _explain(self, fault: Fault, retries: int = 0, **how: bool) -> ProctorError:
        caller = self._caller
        if caller.role == "model" and fault.kind == "context_overflow" and caller.replies:
            return BudgetExceeded(f"The agent filled its context: {fault}", reason=fault.kind)
        if caller.role == "model" and fault.kind in _OWN_DOING and self._transcript.files:
            return BudgetExceeded(f"{_OWN_DOING[fault.kind]}: {fault}", reason=fault.kind)
        error = explain(fault, self._upstream, retries, **how)
        if isinstance(error, AttemptError):
            error.body = fault.body
        if caller.helper:
            error.args = (f"Helper model {caller.helper}: {error}",)
        return error

    def _exchange(self, *, accepted: bool = False, reused_from: str = "") -> Exchange:
        out = self.out
        return Exchange(
            call_index=self._index,
            accepted=accepted,
            parameters=redact_fields(out.parameters),
            images=self._images,
            helper=self._caller.helper,
            app_model=self._caller.name if self._caller.app else "",
            protocol=self._upstream.protocol.name,
            translated_from=out.translated_from,
            removed=out.removed,
            restored=out.restored,
            reused_from=reused_from,
        )

    def _keep(self, exchange: Exchange, reply: Reply, draft: Draft | None) -> Reply:
        caller = self._caller
        reply = self.out.settled(reply)
        exchange.completed, exchange.finish_reason = True, reply.finish_reason
        exchange.model, exchange.usage = redact_text(reply.model), reply.usage
        exchange.hosted_tools = list(reply.hosted_tools)
        logprobs = 0
        try:
            # These come first, so that the log never holds a reply whose logprobs a kill can lose.
            if caller.logprob_file and draft and draft.count:
                caller.logprob_file.keep(draft)
                self._transcript.spare_logprobs()
                logprobs = draft.count
        finally:
            self._log(exchange, reply, logprobs=logprobs)
        if reply.protocol != "plain":
            caller.kept.remember(reply)
            caller.replies.append(reply)
            caller.exchanges.append(exchange)
        self._conversation.reply = reply
        return reply

    def _note_fault(self, exchange: Exchange, fault: Fault, so_far: Reply | None) -> None:
        exchange.accepted, exchange.fault, exchange.message = False, fault.kind, str(fault)
        # A reply that would not end has no place in the log.
        self._log(exchange, None if fault.kind == "endless_reply" else so_far)

    def _note_cancelled(self, exchange: Exchange, so_far: Reply | None) -> None:
        self.unfinished = self._conversation.reply = so_far
        self._log(exchange, so_far, cancelled=True)

    def _log(
        self, exchange: Exchange, reply: Reply | None, *, logprobs: int = 0, cancelled: bool = False
    ) -> None:
        if self._transcript.log:
            call = self._as_logged(exchange)
            call.fault, call.logprobs = "cancelled" if cancelled else exchange.fault or "", logprobs
            if reply:
                call.reply, call.usage = reply.native, reply.usage
                call.seconds = round(self._seconds, 1)
            self._transcript.log.add(call)

    def _as_logged(self, exchange: Exchange) -> Call:
        body: Json = self.out.body | exchange.parameters
        if self._paths:
            body = with_texts_replaced(body, self._stand_ins())
        return Call(
            role=self._caller.role,
            name=self._caller.name,
            app=self._caller.app,
            call_index=self._index,
            protocol=exchange.protocol,
            request=body,
            unsent=self._unsent,
            images=self._images,
            message=exchange.message,
            reused_from=exchange.reused_from,
        )

    def _stand_ins(self) -> dict[str, str]:
        """What the log has in place of each image: a data URL's base64 text, or that text alone."""
        texts = {}
        for url, path in self._paths.items():
            start = url.find(",") + 1
            texts[url] = url[:start] + path
            if self._upstream.protocol.name == "messages" and start < len(url):
                texts[url[start:]] = path
        return texts
