"""Shaping a client's request for one provider, and learning from what that provider refuses."""

import re
from dataclasses import dataclass, field, replace

from proctor.core.record import Json
from proctor.witness.faults import Fault
from proctor.witness.protocols.base import ALL, Protocol
from proctor.witness.protocols.kept import KeptReplies
from proctor.witness.protocols.request import (
    Changes,
    Refused,
    Request,
    RequestSettings,
    server_state,
)
from proctor.witness.reply import Reply

_OURS = frozenset({"model", "stream", "stream_options", "logprobs", "top_logprobs", "n"})
_SAMPLING = frozenset({"temperature", "top_p", "top_k", "seed"})
_LOGPROB_TROUBLE = re.compile(r"log_?prob|out of range float", re.IGNORECASE)
_LOGPROB_CAP = re.compile(
    r"(?:max(?:imum)?(?: allowed)?:?|equal to|<=|at most|between 0 and|\[0,) ?(\d+)\b"
)
_UNWANTED = re.compile(
    r"unsupported|unexpected|unrecogni[sz]ed|unknown|not (support|permitted|allowed)", re.IGNORECASE
)
_LIMIT_CAP = re.compile(r"max_tokens: \d+ > (\d+)")


@dataclass(frozen=True)
class Outgoing:
    """A request as the provider gets it."""

    body: Json
    messages: list[Json]
    """Its conversation as chat messages, read back from `body`."""
    parameters: Json
    """Its fields other than the prompt and the tools."""
    translated_from: str = ""
    removed: list[str] = field(default_factory=list)
    restored: list[str] = field(default_factory=list)
    headers: dict[str, str] = field(default_factory=dict)
    """To send beside the endpoint's own."""
    own_limit: bool = False
    """The limit on output tokens is the harness's own choice, and not the run's."""
    stop: list[str] = field(default_factory=list)
    """The client's stop sequences, where the provider takes none."""

    def settled(self, reply: Reply) -> Reply:
        """The provider's reply as the client is to have it: stopped, and marked if it was cut."""
        if ends := [end for word in self.stop if (end := reply.content.find(word)) >= 0]:
            content = reply.content[: min(ends)]
            return replace(reply, content=content, finish_reason="stop", tool_calls=())
        if reply.finish_reason == "length" and not self.own_limit:
            return replace(reply, cut_by_run=True)
        return reply


class Shaper:
    """Makes the requests for one model at one provider."""

    def __init__(self, speaks: Protocol, model: str, settings: RequestSettings) -> None:
        self._speaks, self._model, self._settings = speaks, model, settings
        # A limit in the extra body is the run's limit, under whichever name the provider takes.
        spellings = {"max_tokens", "max_completion_tokens", *speaks.limit_fields}
        given = next((name for name in settings.sampling if name in spellings), None)
        self._sampling = {k: v for k, v in settings.sampling.items() if k not in spellings}
        self._limit = settings.sampling[given] if given else settings.max_tokens
        wanted = given or settings.max_tokens_field
        self._first_field = wanted if wanted in speaks.limit_fields else speaks.limit_fields[0]
        self._limit_field = self._first_field
        self._largest_limit: int | None = None
        self.refused: set[str] = set()
        """The optional fields that the provider has refused, and that are now left out."""
        self._no_logprobs: set[bool] = set()
        self.top_logprobs = settings.top_logprobs
        """How many it asks for: the run's number, or the provider's cap if that is lower."""

    def outgoing(
        self, request: Request, system_prompt: str, kept: KeptReplies, logprobs: bool
    ) -> Outgoing:
        """Raises Refused for a request that cannot be sent as it was meant."""
        if request.protocol not in ALL:
            rest = {name: value for name, value in request.body.items() if name != "input"}
            return Outgoing(request.body, [], rest, headers=request.headers)
        speaks, client = self._speaks, ALL[request.protocol]
        changes = Changes(request.origin)
        try:
            body = client.screen(_allowed(client, request, changes), changes)
            if client is not speaks:
                body = self._translate(client, body, kept, changes)
            if system_prompt:
                body = speaks.with_system_prompt(body, system_prompt)
            if kept:
                body = speaks.restore(body, kept, changes)
            body = self._settle(request, body, logprobs, changes)
            messages = speaks.to_chat(body)
        except (AttributeError, LookupError, TypeError, RecursionError) as error:
            cause = f"{type(error).__name__}: {error}"
            raise Refused(f"This is not a valid {client.name} request ({cause}).") from error
        own_limit = not self._limit and request.origin != "sandbox" and _limit_of(client, request)
        foreign = () if client is speaks else client.passed_headers
        return Outgoing(
            body,
            messages,
            {name: value for name, value in body.items() if name not in speaks.prompt_fields},
            "" if client is speaks else client.name,
            list(dict.fromkeys(changes.removed)),
            list(dict.fromkeys(changes.restored)),
            {name: value for name, value in request.headers.items() if name.lower() not in foreign},
            bool(own_limit),
            changes.stop,
        )

    def _translate(self, client: Protocol, body: Json, kept: KeptReplies, changes: Changes) -> Json:
        chat = client.chat_request(body, changes, self._speaks.name)
        for turn in chat["messages"] if self._speaks.signs_reasoning else ():
            if (turn.get("reasoning_content") or turn.get("reasoning")) and not kept.reply_of(turn):
                changes.removed.append("unsigned reasoning")
        return self._speaks.from_chat(chat, changes)

    def _settle(self, request: Request, body: Json, logprobs: bool, changes: Changes) -> Json:
        speaks = self._speaks
        body = {"model": self._model} | body
        if limit := self._limit or self._clients_limit(request):
            body[self._limit_field] = limit
        body["stream"] = self._settings.stream
        top = self.top_logprobs if logprobs and not self.refuses_logprobs(body) else None
        body = speaks.settle(body, self._settings.reasoning_effort or "", top, changes)
        for name in sorted(self.refused):
            body = speaks.without(body, name)
        # The extra body may add to the objects that hold the reasoning effort.
        merged = {
            name: body[name] | self._sampling[name]
            for name in ("reasoning", "output_config")
            if isinstance(body.get(name), dict) and isinstance(self._sampling.get(name), dict)
        }
        return body | self._sampling | merged

    def _clients_limit(self, request: Request) -> int | None:
        # An agent's limit is dropped with its sampling, unless the provider must be given one.
        counts = request.origin != "sandbox" or self._speaks.default_limit
        limit = _limit_of(ALL[request.protocol], request) if counts else None
        limit = limit or self._speaks.default_limit
        return min(limit, self._largest_limit) if limit and self._largest_limit else limit

    def refuses_logprobs(self, body: Json) -> bool:
        # llama.cpp refuses them only beside tools.
        return not self._speaks.has_logprobs or bool(body.get("tools")) in self._no_logprobs

    def blames_logprobs(self, body: Json, fault: Fault) -> bool:
        """Whether to ask again without them. A refusal is remembered; a server's mishap is not."""
        ours = "top_logprobs" in body and "logprobs" not in self._sampling
        if not (ours and _LOGPROB_TROUBLE.search(fault.words)) or self._logprob_cap(body, fault):
            return False
        if not fault.passing:
            self._no_logprobs.add(bool(body.get("tools")))
        return True

    def adapt(self, body: Json, fault: Fault) -> bool:
        """Learn from a refusal of a field that the user did not insist on. True if it did."""
        if cap := self._logprob_cap(body, fault):
            self.top_logprobs = cap
            return True
        if fault.kind not in ("bad_parameter", "bad_request"):
            return False
        speaks, words, sent = self._speaks, fault.words, self._first_field
        others = [name for name in speaks.limit_fields if name != sent]
        if others and sent in body and sent in words and fault.kind == "bad_parameter":
            self._limit_field = others[0]
            return True
        largest = _LIMIT_CAP.search(words)
        if largest and not self._limit and 0 < int(largest[1]) < body.get("max_tokens", 0):
            self._largest_limit = int(largest[1])
            return True
        named = [
            name
            for name in speaks.optional_fields
            if name not in self._sampling
            and re.search(rf"\b{name}\b", words)
            and speaks.without(body, name) != body
        ]
        # An error may name a field for another reason: DeepSeek's asks for `reasoning_content`.
        if not _UNWANTED.search(words):
            named = [name for name in named if name in ("temperature", "stream_options")]
        refused = [name for name in named if name in body] or named
        self.refused.update(refused)
        return bool(refused)

    def _logprob_cap(self, body: Json, fault: Fault) -> int:
        """The number of logprobs that a refusal names as the most, if more were asked for."""
        if "top_logprobs" in self._sampling or not _LOGPROB_TROUBLE.search(fault.words):
            return 0
        cap = _LOGPROB_CAP.search(fault.words)
        return int(cap[1]) if cap and int(cap[1]) < body.get("top_logprobs", 0) else 0


def _allowed(client: Protocol, request: Request, changes: Changes) -> Json:
    """The fields that are the client's to decide."""
    body = {}
    for name, value in request.body.items():
        if name in _OURS or name in client.limit_fields:
            continue
        if value and name in client.state_fields:
            raise server_state(name)
        denied = request.origin == "sandbox" and name not in client.agents_fields
        if not denied and name not in client.hosted_fields:
            body[name] = value
        elif value is not None and name not in _SAMPLING:
            changes.removed.append(f"field {name}")
    return body


def _limit_of(client: Protocol, request: Request) -> int | None:
    return next(filter(None, map(request.body.get, client.limit_fields)), None)
