"""One attempt's calls to one model: their budget, and what they leave for the record."""

from __future__ import annotations

import asyncio
import dataclasses
import math
from collections.abc import Awaitable, Callable, Sequence

from proctor.core.errors import AttemptError, BudgetExceeded, ProctorError, RunStopped, cannot_write
from proctor.core.record import Exchange, Json, Usage
from proctor.store.artifacts import AttemptFiles
from proctor.store.wire_log import Call, Role
from proctor.witness.application import Route, passed_on
from proctor.witness.deadline import Deadline
from proctor.witness.logprobs import LogprobFile
from proctor.witness.messages import schemas_of
from proctor.witness.model_call import Caller, Checks, ModelCall, NeverAnswered
from proctor.witness.protocols import KeptReplies, Request
from proctor.witness.replay import SHOWN
from proctor.witness.reply import Reply
from proctor.witness.transcript import Conversation, Transcript
from proctor.witness.upstream import Upstream

FindRoute = Callable[[str, str, str], Awaitable[tuple[Route, Upstream]]]
"""From an application's model, its protocol and the address that it meant."""


class ModelCalls:
    """Sends one attempt's calls, retries them, applies its budgets and keeps what was exchanged.

    It never adds or repairs an image, so that its records show what the harness really sent.
    `name` is what the run calls the model. A helper model's calls share the `transcript`.
    """

    def __init__(
        self,
        upstream: Upstream,
        files: AttemptFiles | None = None,
        *,
        system_prompt: str = "",
        max_requests: float = math.inf,
        max_tokens: float = math.inf,
        transcript: Transcript | None = None,
        role: Role = "model",
        name: str = "",
        checks: Checks | None = None,
    ) -> None:
        self.upstream = upstream
        self._max_requests = max_requests
        self._max_tokens = max_tokens
        self.transcript = transcript or Transcript(files)
        self.logprob_file: LogprobFile | None = None
        if files and upstream.settings.top_logprobs is not None:
            self.logprob_file = LogprobFile(files.run_dir / files.logprobs)
        name = name or upstream.endpoint.model
        self._caller = Caller(
            upstream, self.transcript, role, name, system_prompt, self.logprob_file, checks
        )
        self.replies = self._caller.replies
        """This model's whole replies."""
        self.messages: list[Json] = []
        """The latest request's, with paths in place of its images."""
        self.tools: object = None
        self.offered: dict[str, Json] = {}
        """The schema of each tool that any request has offered, by its name."""
        self.unfinished: Reply | None = None
        """What had arrived of a reply when its call was cancelled."""
        self.logprobs_refused = False
        self.helper_names: Sequence[str] = ()
        self.find_helper: Callable[[str], Awaitable[ModelCalls | None]] | None = None
        self.find_route: FindRoute | None = None
        self._callers: dict[Upstream, Caller] = {}
        self._calls = self._tokens = 0

    @property
    def model(self) -> str:
        return self.upstream.endpoint.model

    @property
    def exchanges(self) -> list[Exchange]:
        """The whole attempt's, with those of its helper models."""
        return self.transcript.exchanges

    @property
    def conversations(self) -> list[Conversation]:
        """The whole attempt's, in the order in which they began."""
        return self.transcript.conversations

    @property
    def usage(self) -> Usage:
        return sum((e.usage for e in self.exchanges if e.helper == self._caller.helper), Usage())

    @property
    def ended(self) -> ProctorError | None:
        """Why it takes no more calls. This outranks whatever the harness makes of it."""
        return self.transcript.ended

    @property
    def closed(self) -> asyncio.Event:
        return self.transcript.closed

    @property
    def deadline(self) -> Deadline:
        return self.transcript.deadline

    def exchange_of(self, reply: Reply) -> Exchange:
        """The exchange that gave one of `replies`."""
        pairs = zip(self.replies, self._caller.exchanges, strict=True)
        return next(exchange for known, exchange in pairs if known is reply)

    def logged_calls(self) -> list[Call]:
        """The attempt's calls so far as its wire log has them, with those of its helper models."""
        return self.transcript.log.calls() if self.transcript.log else []

    async def for_model(self, name: str) -> ModelCalls | None:
        """The calls to the helper model that has this name or served name, if there is one."""
        return await self.find_helper(name) if self.find_helper else None

    async def complete(self, request: Request | Json) -> Reply:
        """Raises ProviderError once retries are spent, and BudgetExceeded past a cap."""
        transcript = self.transcript
        if transcript.ended:
            raise transcript.ended
        if self._calls >= self._max_requests:
            limit = f"its {self._max_requests} model calls (--max-requests)"
            transcript.end(BudgetExceeded(f"The attempt used {limit}.", reason="max_requests"))
        if self._tokens >= self._max_tokens:
            limit = f"its {self._max_tokens} tokens (--max-attempt-tokens)"
            transcript.end(
                BudgetExceeded(f"The attempt used {limit}.", reason="max_attempt_tokens")
            )
        self._calls += 1
        if transcript.recorded.enough(len(transcript.exchanges)):
            transcript.end(BudgetExceeded("The attempt has shown enough.", reason=SHOWN))
        try:
            return await self._ask(request if isinstance(request, Request) else Request(request))
        except NeverAnswered:
            raise
        except (AttemptError, BudgetExceeded, RunStopped) as error:
            transcript.end(error)
        except OSError as error:
            transcript.end(cannot_write(error))

    async def _applications(self, request: Request) -> Caller:
        """The caller for the model that the request names. Its replies count as the attempt's."""
        assert self.find_route
        model = str(request.body.get("model") or "")
        try:
            route, upstream = await self.find_route(
                model, request.protocol, request.meant_for or ""
            )
        except ProctorError as error:
            raise AttemptError(str(error), reason="bad_setup", permanent=True) from None
        request.headers = passed_on(request.headers, own_key=route.own_key)
        if upstream not in self._callers:
            self._callers[upstream] = dataclasses.replace(
                self._caller,
                upstream=upstream,
                name=route.name,
                logprob_file=None,
                checks=None,
                kept=KeptReplies(),
                app=True,
            )
        return self._callers[upstream]

    async def _ask(self, request: Request) -> Reply:
        is_own = request.meant_for is not None and self.find_route
        call = ModelCall(await self._applications(request) if is_own else self._caller, request)
        try:
            await call.prepare()
            if call.messages:
                self.messages, self.tools = call.messages, call.out.body.get("tools")
            self.offered.update(schemas_of(self.tools))
            reply = await call.answer()
        finally:
            self.logprobs_refused |= call.logprobs_refused
            self.unfinished = call.unfinished or self.unfinished
        self._tokens += reply.usage.total_tokens or call.events
        if self.upstream.count_overhead and not (self.transcript.log or self.transcript.recorded):
            await self.upstream.count_overhead(reply.usage)
        return reply
