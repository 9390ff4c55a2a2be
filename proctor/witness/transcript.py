"""What all of one attempt's calls share: its exchanges, its deadline, its log and its end."""

import asyncio
import hashlib
import itertools
from collections.abc import Awaitable, Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from proctor.core.errors import ProctorError
from proctor.core.record import Exchange, Json
from proctor.store.artifacts import AttemptFiles
from proctor.store.wire_log import Writer
from proctor.witness import messages as chat
from proctor.witness.deadline import Deadline
from proctor.witness.replay import RecordedCall, RecordedReplies
from proctor.witness.reply import Reply


@dataclass(eq=False)
class Conversation:
    """A run of requests to one model, each of which carried the one before it further."""

    messages: list[Json]
    """Its last request's, with paths in place of the images."""
    helper: str = ""
    reply: Reply | None = None
    """The reply to that request, or as much of it as had come when the call was cancelled."""


async def _no_logprobs(found: RecordedCall) -> bytes:
    return b""


@dataclass(eq=False)
class Transcript:
    files: AttemptFiles | None = None
    log: Writer | None = None
    recorded: RecordedReplies = field(default_factory=RecordedReplies)
    logprobs_of: Callable[[RecordedCall], Awaitable[bytes]] = _no_logprobs
    """Fetches a recorded reply's tokens, as a frame."""
    spare_logprobs: Callable[[], None] = lambda: None
    """Puts the logprobs so far where they outlast a kill."""
    deadline: Deadline = field(default_factory=Deadline)
    has_own_limit: bool = False
    """The task brings a time limit of its own."""
    first_try: bool = True
    """No earlier attempt at the row has left a record."""
    indexes: Iterator[int] = field(default_factory=itertools.count)
    """Gives each call its `call_index`."""

    exchanges: list[Exchange] = field(default_factory=list)
    conversations: list[Conversation] = field(default_factory=list)
    replay_differences: list[str] = field(default_factory=list)
    ended: ProctorError | None = None
    closed: asyncio.Event = field(default_factory=asyncio.Event)
    _images: dict[str, tuple[str, str]] = field(default_factory=dict)

    def end(self, why: ProctorError) -> NoReturn:
        self.ended = self.ended or why
        self.closed.set()
        raise why from None

    async def store_images(self, messages: Sequence[Json]) -> tuple[list[str], dict[str, str]]:
        """The hashes of the images that are really in the messages, and each data URL's path."""
        urls = list(chat.inline_images(messages))
        known = {url: self._images[url] for url in urls if url in self._images}
        if new := [url for url in dict.fromkeys(urls) if url not in known]:
            known |= await asyncio.to_thread(lambda: {url: self._store(url) for url in new})
        self._images = known or self._images
        return [known[url][0] for url in urls], {url: path for url, (_, path) in known.items()}

    def _store(self, url: str) -> tuple[str, str]:
        data = chat.decode_data_url(url)
        sha256 = hashlib.sha256(data).hexdigest()
        return sha256, self.files.store_image(data, sha256) if self.files else sha256

    def conversation_of(self, messages: list[Json], helper: str) -> Conversation:
        """The conversation that these messages carry on, or else a new one."""
        # Agents rewrite their system prompt and shorten old results, so only the opening is firm.
        opening = _opening(messages)
        earlier = [
            known
            for known in self.conversations
            if known.helper == helper
            and len(known.messages) < len(messages)
            and _opening(known.messages) == opening
        ]
        answered = [known for known in earlier if _carries_reply(messages, known)]
        if not (found := answered or [k for k in earlier if _has_turn_after(messages, k)]):
            self.conversations.append(Conversation(messages, helper))
            return self.conversations[-1]
        known = max(reversed(found), key=lambda one: len(one.messages))
        known.messages, known.reply = messages, None
        return known


def _opening(messages: Sequence[Json]) -> str:
    return next((chat.text_of(m) for m in messages if m.get("role") == "user"), "")


def _has_turn_after(messages: Sequence[Json], known: Conversation) -> bool:
    return any(turn.get("role") == "assistant" for turn in messages[len(known.messages) :])


def _carries_reply(messages: Sequence[Json], known: Conversation) -> bool:
    turn, reply = messages[len(known.messages)], known.reply
    return bool(reply and turn.get("role") == "assistant" and reply.text in chat.text_of(turn))
