"""Putting a reply together from a provider's bytes. This is the per-token hot path."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import msgspec

from proctor.core.files import whole_characters
from proctor.core.record import Json, Usage
from proctor.store.logprobs import Candidate as Candidate
from proctor.store.logprobs import Token as Token
from proctor.witness.faults import Fault, classify
from proctor.witness.reply import Reply

MAX_EVENT_BYTES = 256 * 2**20
MAX_REPLY_CHARACTERS = 8_000_000
MAX_REPLY_EVENTS = 1_000_000

# How providers spell each way in which a model's own output ends. Any other end, such as
# `abort` or `insufficient_system_resource`, is the server's doing, and the reply is not whole.
_SPELLINGS = {
    "stop": "stop completed complete end_turn stop_sequence eos eos_token end normal",
    "tool_calls": "tool_calls tool_call tool_use function_call",
    "length": "length max_tokens max_output_tokens model_length model_context_window_exceeded "
    "repetition",
    "content_filter": "content_filter content_filtered refusal safety recitation sensitive "
    "prohibited_content blocklist spii guardrail_intervened",
}
_FINISHES = {word: finish for finish, words in _SPELLINGS.items() for word in words.split()}
# The HTTP status that an error would have had, had it come before the stream began.
_STATUSES = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "bio_policy": 400,
    "misalignment_policy_violation": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}

_MISSHAPEN = (AttributeError, LookupError, OverflowError, TypeError, ValueError)

T = TypeVar("T")


OnLogprobs = Callable[[Sequence[Token]], None]


class Decoder(ABC):
    """Takes a body in pieces, as a stream of events or one JSON object. Raises Fault."""

    def __init__(self, on_logprobs: OnLogprobs | None = None, body: Json | None = None) -> None:
        self._on_logprobs = on_logprobs
        self._request = body or {}
        self._streaming: bool | None = None
        self._unread: list[bytes] = []
        self._unread_size = 0
        self.characters = 0
        self.events = 0
        """How many events held output: roughly the tokens so far. Keep-alives do not count."""
        self.finished = False
        """The provider has said how the output ended. Only its usage can still be missing."""
        self.done = False
        """The stream's last event has come."""

    @abstractmethod
    def _read_event(self, payload: bytes) -> object: ...

    @abstractmethod
    def _read_whole(self, body: bytes) -> None: ...

    @abstractmethod
    def so_far(self) -> Reply:
        """What has arrived, whether or not the reply is whole."""

    def feed(self, data: bytes) -> None:
        if self._streaming is None:
            # The content type is not trusted: servers answer a stream with JSON, and the reverse.
            data = data.removeprefix(b"\xef\xbb\xbf").lstrip()
            if not data:
                return
            self._streaming = not data.startswith((b"{", b"["))
        # bytes.splitlines cuts at CR and LF alone; U+2028 is legal inside a JSON string.
        end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1 if self._streaming else 0
        if end:
            self._read_lines(b"".join([*self._unread, data[:end]]))
            self._unread, self._unread_size = [], 0
        if end < len(data):
            self._unread.append(data[end:])
            self._unread_size += len(data) - end
            if self._unread_size > MAX_EVENT_BYTES:
                raise Fault("endless_reply", f"one event passed {MAX_EVENT_BYTES >> 20} MiB")

    def finish(self) -> Reply:
        """The reply, now that the body has ended."""
        rest = b"".join(self._unread)
        self._unread = []
        try:
            return self._whole_reply(rest)
        except _MISSHAPEN as error:
            raise _unreadable(rest, error) from None

    def _whole_reply(self, rest: bytes) -> Reply:
        if self._streaming is None:
            raise Fault("broken_reply", "HTTP 200 with an empty body")
        if self._streaming:
            try:
                self._read_lines(rest)
            except Fault as fault:
                # After the finish reason, half an event can only be the usage.
                if not (self.finished and fault.kind == "broken_reply"):
                    raise
        else:
            self._read_whole(rest)
        if not self.finished:
            raise Fault("broken_reply", "the reply ended without a finish reason")
        reply = self.so_far()
        self._check_size(max(self.characters, len(reply.content) + len(reply.thinking)))
        if reply.finish_reason not in _SPELLINGS:
            ending = f"the reply ended with finish reason {reply.finish_reason!r}"
            raise Fault("server_error", f"{ending}, which is not known to mean that it is whole")
        empty = not (reply.content or reply.thinking or reply.tool_calls)
        if empty and reply.usage.prompt_tokens == 0 and reply.finish_reason != "content_filter":
            raise Fault("server_error", "the reply is empty and counts no prompt: no model ran")
        return reply

    def _read_lines(self, block: bytes) -> None:
        for line in filter(None, block.splitlines()):
            name, _, payload = line.partition(b":")
            if name == b"data":
                payload = payload.strip()
                if payload == b"[DONE]":
                    self.done = True
                elif payload:
                    try:
                        self._read_event(payload)
                    except _MISSHAPEN as error:
                        raise _unreadable(payload, error) from None
            elif name == b"error":
                raise classify(200, payload)
        self._check_size(self.characters)

    def _check_size(self, characters: int) -> None:
        if characters > MAX_REPLY_CHARACTERS or self.events > MAX_REPLY_EVENTS:
            limit = f"{MAX_REPLY_CHARACTERS:,} characters or {MAX_REPLY_EVENTS:,} events"
            raise Fault("endless_reply", f"the reply passed {limit}; set --max-tokens")


def event_reader(shape: type[T]) -> Callable[[bytes], T]:
    """Reads an event the quick, strict way, and leniently if that fails."""
    decode = msgspec.json.Decoder(shape).decode

    def read(payload: bytes) -> T:
        try:
            return decode(payload)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return decode_leniently(payload, shape)

    return read


def decode_leniently(data: bytes, shape: type[T]) -> T:
    """Read what strict JSON forbids: NaN, Infinity, lone surrogates and broken UTF-8."""
    try:
        value = json.loads(data.decode(errors="replace"), parse_constant=lambda _: None)
        cleaned = whole_characters(json.dumps(value, ensure_ascii=False))
        return msgspec.convert(json.loads(cleaned), shape, strict=False)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise _unreadable(data, error) from None


def _unreadable(data: bytes, error: Exception) -> Fault:
    text = data[:4000].decode(errors="replace")
    return Fault("broken_reply", f"unreadable reply ({error!r}): {text}", body=text)


def finish_of(said: object) -> str:
    """`stop`, `length`, `tool_calls` or `content_filter`. An unknown reason stays as it came."""
    text = str(said or "")
    # Gemini adds its own reason after a colon.
    return _FINISHES.get(text.partition(":")[0].lower(), text)


def failure(error: Any) -> Fault:
    """The fault for an error that came inside HTTP 200 with a name in place of a status."""
    error = error if isinstance(error, dict) else {"message": str(error)}
    names = [str(error[key]) for key in ("code", "type") if error.get(key)]
    statuses = (_STATUSES.get(name, 400 if "image" in name else 0) for name in names)
    if status := next(filter(None, statuses), None):
        error = error | {"type": " ".join(names), "code": status}
    return classify(200, msgspec.json.encode({"error": error}))


def count(counts: Any, *path: str) -> int | None:
    """The whole number at that path of a usage object, if there is one."""
    for key in path:
        counts = counts.get(key) if isinstance(counts, dict) else None
    return int(counts) if isinstance(counts, int | float) else None


def usage_of(sent: Any, prompt: int | None, completion: int | None, **parts: int | None) -> Usage:
    total = count(sent, "total_tokens")
    if total is None and prompt is not None and completion is not None:
        total = prompt + completion
    cost = sent.get("cost") if isinstance(sent, dict) else None
    # With the user's own key, a router's `cost` is only its fee.
    if isinstance(cost, int | float) and sent.get("is_byok"):
        behind = (sent.get("cost_details") or {}).get("upstream_inference_cost")
        cost += behind if isinstance(behind, int | float) else 0
    return Usage(
        prompt_tokens=prompt,
        completion_tokens=completion,
        total_tokens=total,
        cost=float(cost) if isinstance(cost, int | float) else None,
        **parts,
    )
