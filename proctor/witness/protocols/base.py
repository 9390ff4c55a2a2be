"""One protocol: its address, its requests, and its replies in both directions."""

from abc import ABC, abstractmethod
from typing import ClassVar
from urllib.parse import urlsplit, urlunsplit

import msgspec

from proctor.core.record import Json
from proctor.witness.protocols.decoder import Decoder
from proctor.witness.protocols.kept import KeptReplies
from proctor.witness.protocols.request import Changes
from proctor.witness.reply import Reply


class Protocol(ABC):
    """No method changes the conversation or the tools that it is given."""

    name: ClassVar[str]
    conversation_field: ClassVar[str]
    prompt_fields: ClassVar[tuple[str, ...]]
    """The fields that hold the prompt and the tools, and not a setting."""
    limit_fields: ClassVar[tuple[str, ...]]
    default_limit: ClassVar[int | None] = None
    agents_fields: ClassVar[frozenset[str]]
    """What an agent in a sandbox may decide. Its sampling is the run's."""
    hosted_fields: ClassVar[frozenset[str]]
    """Fields that bring in the provider's own tools, or another model."""
    state_fields: ClassVar[tuple[str, ...]] = ()
    """Fields that refer to state at the server."""
    optional_fields: ClassVar[tuple[str, ...]]
    """Fields to leave out from then on, if the provider refuses them by name."""
    has_logprobs: ClassVar[bool] = True
    signs_reasoning: ClassVar[bool] = True
    """It takes back only reasoning that its own provider wrote."""
    path: ClassVar[str]
    """Where its requests go, below the base URL."""
    key_variable: ClassVar[str] = "OPENAI_API_KEY"
    passed_headers: ClassVar[tuple[str, ...]] = ()
    """A client's headers that a provider of the same protocol gets too."""
    decoder: ClassVar[type[Decoder]]
    """Reads the provider's reply to one request."""

    def url(self, base_url: str) -> str:
        parts = urlsplit(base_url)
        path = parts.path.rstrip("/").removesuffix(self.path) + self.path
        return urlunsplit(parts._replace(path=path))

    def headers(self, key: str) -> dict[str, str]:
        """What every request to the provider carries. An empty key is left out."""
        return {"Content-Type": "application/json"} | (
            {"Authorization": f"Bearer {key}"} if key else {}
        )

    @abstractmethod
    def screen(self, body: Json, changes: Changes) -> Json:
        """The request without hosted tools and links. Raises Refused for state at the server."""

    @abstractmethod
    def to_chat(self, body: Json) -> list[Json]:
        """The conversation as chat messages. What chat has no form for is an `opaque` part."""

    @abstractmethod
    def chat_request(self, body: Json, changes: Changes, target: str) -> Json:
        """The whole request in its chat form, to be translated for `target`. Raises Refused."""

    @abstractmethod
    def from_chat(self, chat: Json, changes: Changes) -> Json:
        """A chat request in this protocol. Raises Refused."""

    @abstractmethod
    def with_system_prompt(self, body: Json, prompt: str) -> Json:
        """Make sure that the prompt is there, word for word, beside any that the client has."""

    @abstractmethod
    def restore(self, body: Json, kept: KeptReplies, changes: Changes) -> Json:
        """Put back the reasoning and signatures that belong to the conversation's tool calls."""

    @abstractmethod
    def settle(self, body: Json, effort: str, top_logprobs: int | None, changes: Changes) -> Json:
        """Add the run's reasoning effort, its logprobs, and what every request must say."""

    def without(self, body: Json, name: str) -> Json:
        """The request without one of `optional_fields`."""
        return {key: value for key, value in body.items() if key != name}

    @staticmethod
    @abstractmethod
    def reply_from(native: Json) -> Reply:
        """The reply whose `native` this is."""

    @abstractmethod
    def write(self, reply: Reply, body: Json) -> Json:
        """A reply of any protocol, as the answer to a client's request `body`."""

    @abstractmethod
    def events(self, written: Json, kept_alive: int = 0) -> bytes:
        """The same as server-sent events, to follow that many keep-alives."""

    def keep_alive(self, number: int, body: Json) -> bytes:
        """What a waiting stream is sent, counting from 0, so that its client does not give up."""
        return b": waiting\n\n"

    def error(self, status: int, message: str) -> Json:
        error = {"message": message, "type": "invalid_request_error", "param": None, "code": None}
        return {"error": error}

    def error_event(self, status: int, message: str, kept_alive: int) -> bytes:
        return b"data: %b\n\n" % msgspec.json.encode(self.error(status, message))


ALL: dict[str, Protocol] = {}
"""Every protocol by its name."""


def named_event(event: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), msgspec.json.encode(event))
