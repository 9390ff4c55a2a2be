"""Checking, reply by reply, that a server which passed the preflight still takes in images."""

import asyncio
import io
import secrets
from collections.abc import Sequence

from proctor.core.image_formats import FORMATS
from proctor.witness import messages as chat
from proctor.witness.calls import ModelCalls
from proctor.witness.faults import Fault
from proctor.witness.preflight import LEAST_IMAGE_TOKENS, ask_about
from proctor.witness.prompt_check import count_of
from proctor.witness.protocols import Outgoing
from proctor.witness.reply import Reply
from proctor.witness.upstream import Upstream

# About what the preflight's question takes, with a chat template around it.
_QUESTION_TOKENS = 30
# More than is usual, so that text is rather undercounted than an image missed in error.
_CHARACTERS_A_TOKEN = 5
# No vision model spends less than a token on this many pixels of a small image.
_PIXELS_A_TOKEN = 4096
_LONG_ENOUGH_TO_CACHE = "Reply with the word OK. " * 200


class ImageCheck:
    """Looks at each reply's count of prompt tokens, which costs nothing.

    Models count images too differently for a low count to prove anything. So it only prompts a
    measurement: what does the server count for these images now? `preflight_tokens` is the
    preflight's own count.
    """

    def __init__(self, upstream: Upstream, preflight_tokens: int) -> None:
        self._upstream, self._preflight_tokens = upstream, preflight_tokens
        self._expected = preflight_tokens - _QUESTION_TOKENS
        self._blind: int | None = None
        self._omits_cached: bool | None = None
        self._measured: dict[tuple[int, ...], int] = {}
        """What images of about these sizes were last found to cost."""
        self._one_at_a_time = asyncio.Lock()

    async def check(self, out: Outgoing, reply: Reply) -> None:
        """Raises Fault if the prompt that the server counted cannot have held its images."""
        counted, cached = reply.usage.prompt_tokens or 0, reply.usage.cached_tokens or 0
        counted += cached if cached > counted else 0
        if not counted or self._expected < LEAST_IMAGE_TOKENS or counted == self._preflight_tokens:
            return
        text = sum(len(chat.text_of(message)) for message in out.messages) / _CHARACTERS_A_TOKEN
        # A count below that of the text alone leaves something out, such as a cached prefix.
        if counted - text >= self._expected / 2 or self._expected / 2 <= counted < text:
            return
        urls = list(chat.inline_images(out.messages))
        areas = await asyncio.to_thread(lambda: [_area(url) for url in urls])
        sizes = tuple(area.bit_length() for area in areas)
        async with self._one_at_a_time:
            known = self._measured.get(sizes)
            if known and known < self._expected / 2 and counted >= known:
                return
            if self._omits_cached and known:
                return
            cost = await self._measure(urls)
            if cost is None:
                return
            too_few = counted < cost and not await self._leaves_out_cached()
        if too_few or cost < min(LEAST_IMAGE_TOKENS, sum(areas) // _PIXELS_A_TOKEN + 1):
            raise Fault(
                "images_dropped",
                f"The server has stopped taking in images: it counted {counted} prompt tokens for "
                f"a request with {len(urls)}, and {self._preflight_tokens} for the preflight's "
                f"picture. Sent again by themselves, they add {max(cost, 0)} tokens. Mend the "
                "server and resume",
            )
        self._measured[sizes] = cost

    async def _leaves_out_cached(self) -> bool:
        """Whether the server counts less for a text that it has just seen."""
        if self._omits_cached is None:
            text = f"{secrets.token_hex(8)} {_LONG_ENOUGH_TO_CACHE}"
            first, second = [await count_of(self._upstream, text, fresh=False) for _ in range(2)]
            self._omits_cached = second < first
        return self._omits_cached

    async def _measure(self, urls: Sequence[str]) -> int | None:
        """The tokens that the images add to a prompt. None if the server's counts cannot tell."""
        calls = ModelCalls(self._upstream)
        if self._blind is None:
            self._blind = (await ask_about(calls, [], max_tokens=16)).usage.prompt_tokens or 0
        if not self._blind or self._preflight_tokens - self._blind < LEAST_IMAGE_TOKENS:
            self._expected = 0
            return None
        seen = (await ask_about(calls, urls, max_tokens=16)).usage.prompt_tokens
        return seen - self._blind if seen else None


def _area(url: str) -> int:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(chat.decode_data_url(url)), formats=FORMATS) as image:
            return image.width * image.height
    except (OSError, Image.DecompressionBombError):
        return 0
