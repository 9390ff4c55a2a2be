"""A call that is no conversation, such as one for embeddings: JSON goes in, and JSON comes out."""

from typing import Any, NoReturn

import msgspec

from proctor.core.record import Json
from proctor.witness.protocols.base import Protocol
from proctor.witness.protocols.decoder import Decoder, count, decode_leniently, failure, usage_of
from proctor.witness.reply import Reply


class PlainDecoder(Decoder):
    _body: Json = {}  # noqa: RUF012 - it is only ever replaced.

    def _read_event(self, payload: bytes) -> object:
        raise ValueError("a stream came where one JSON object was expected")

    def _read_whole(self, body: bytes) -> None:
        self._body, self.finished = decode_leniently(body, dict), True
        if self._body.get("error"):
            raise failure(self._body["error"])

    def so_far(self) -> Reply:
        return Plain.reply_from(self._body)

    def _whole_reply(self, rest: bytes) -> Reply:
        self._read_whole(rest)
        return self.so_far()


class Plain(Protocol):
    """Its name is its path, such as `/embeddings`. A request goes out just as it came."""

    name = path = ""
    conversation_field = "input"
    prompt_fields = ("input",)
    limit_fields = ("max_tokens",)
    optional_fields = ()
    has_logprobs = False
    decoder = PlainDecoder

    def __init__(self, path: str) -> None:
        vars(self).update(name=path, path=path)

    def to_chat(self, body: Json) -> list[Json]:
        return []

    @staticmethod
    def reply_from(native: Json) -> Reply:
        sent = native.get("usage")
        usage = usage_of(sent, count(sent, "prompt_tokens") or count(sent, "total_tokens"), 0)
        model = str(native.get("model") or "")
        return Reply("", "stop", usage=usage, model=model, protocol="plain", native=native)

    def write(self, reply: Reply, body: Json) -> Json:
        return reply.native

    def events(self, written: Json, kept_alive: int = 0) -> bytes:
        return b"data: %b\n\n" % msgspec.json.encode(written)

    def _not_shaped(self, *given: Any, **named: Any) -> NoReturn:
        raise TypeError(f"{self.name} has no conversation")

    screen = chat_request = from_chat = with_system_prompt = restore = settle = _not_shaped
