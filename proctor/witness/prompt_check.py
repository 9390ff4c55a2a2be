"""Noticing a server that cuts a long prompt short and still answers, as Ollama does."""

import asyncio
import secrets

from proctor.core.errors import AttemptError
from proctor.witness import messages as chat
from proctor.witness.calls import ModelCalls
from proctor.witness.faults import Fault
from proctor.witness.protocols import Outgoing
from proctor.witness.reply import Reply
from proctor.witness.upstream import Upstream

# No server keeps less of a prompt than this, so a lower count is another way of counting.
_LEAST_KEPT = 500
_TAIL = 600
_LEAST_TAIL_TOKENS = 20


async def count_of(upstream: Upstream, text: str, *, fresh: bool = True) -> int:
    """The prompt tokens that the server counts. No cache holds the start of a `fresh` prompt."""
    opening = f"{secrets.randbelow(9 * 10**11) + 10**11}\n" * fresh
    request = {"messages": [{"role": "user", "content": opening + text}], "max_tokens": 16}
    return (await ModelCalls(upstream).complete(request)).usage.prompt_tokens or 0


class PromptCheck:
    """Servers count too differently for a low count to prove anything, so it prompts a test.

    If the text is whole, leaving out its end lowers the count by what that end costs.
    """

    def __init__(self, upstream: Upstream) -> None:
        self._upstream = upstream
        self._whole_up_to = 0.0
        """The length up to which texts need no test."""
        self._most = 0
        self._cut_at: set[int] = set()
        self._one_at_a_time = asyncio.Lock()

    async def check(self, out: Outgoing, reply: Reply) -> None:
        """Raises Fault if the server took in only a part of the prompt."""
        counted = reply.usage.prompt_tokens or 0
        if counted < _LEAST_KEPT or (reply.usage.cached_tokens or 0) > counted:
            return
        text = "\n".join(map(chat.text_of, out.messages))
        least = max(0.9 * len(text.split()), len(text.encode(errors="replace")) / 8)
        # What is left of a prompt fills the context, and contexts have round sizes.
        self._most = max(self._most, counted)
        is_round = (
            (counted + 4) % 512 <= 6 and counted + 6 >= self._most and len(text) > 3 * counted
        )
        is_round = is_round and not any(chat.inline_images(out.messages))
        if len(text) < 2 * _TAIL or not (counted < least or is_round):
            return
        async with self._one_at_a_time:
            if counted not in self._cut_at:
                if len(text) <= self._whole_up_to / (1.25 if is_round else 1):
                    return
                if not await self._is_cut(text):
                    # So that a growing conversation is tested only now and again.
                    self._whole_up_to = max(self._whole_up_to, 1.25 * len(text))
                    return
                self._cut_at.add(counted)
        raise Fault(
            "prompt_cut",
            f"The server cut a prompt of {len(text):,} characters to {counted:,} tokens, and "
            "answered without the rest. Give it a larger context (for Ollama, set "
            "OLLAMA_CONTEXT_LENGTH), then resume",
        )

    async def _is_cut(self, text: str) -> bool:
        start, tail, upstream = text[:_TAIL], text[-_TAIL:], self._upstream
        try:
            cost = await count_of(upstream, start + tail) - await count_of(upstream, start)
            if cost < _LEAST_TAIL_TOKENS:
                return False  # Its counts do not follow the text.
            grown = await count_of(upstream, text) - await count_of(upstream, text[:-_TAIL])
        except AttemptError as error:
            if error.reason == "context_overflow":
                return False  # A server that refuses what is too long cuts nothing.
            raise
        return grown < cost / 2
