"""An attempt's deadline: the wall clock, which stops while Proctor or the provider is at fault."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Coroutine, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from proctor.core import clock

T = TypeVar("T")

# Slower than any served model, so a silence that its unseen tokens cannot fill was a queue.
_SECONDS_A_TOKEN = 0.2


@dataclass(eq=False)
class OpenCall:
    """A call that has not ended yet."""

    started: float = field(default_factory=clock.now)
    last_heard: float = field(default_factory=clock.now)
    first_heard: float | None = None
    longest_silence: float = 0.0
    failing: bool = False
    """Its last request failed, and no output has come since."""

    def begin(self) -> None:
        """A request is about to leave."""
        self.started = self.last_heard = clock.now()
        self.first_heard, self.longest_silence = None, 0.0

    def heard(self) -> None:
        self.longest_silence = self.silence
        self.last_heard, self.failing = clock.now(), False
        self.first_heard = self.first_heard or self.last_heard

    @property
    def silence(self) -> float:
        return max(self.longest_silence, clock.now() - self.last_heard)

    @property
    def arriving_for(self) -> float:
        return self.last_heard - self.first_heard if self.first_heard else 0.0


class Deadline:
    """Gives an attempt `seconds`. Unless someone has `chosen` them, they never cut a reply off."""

    def __init__(self, seconds: float = math.inf, *, chosen: bool = True) -> None:
        self.seconds, self.chosen = seconds, chosen
        self.passed = False
        """The attempt is over. A reply that is still awaited will not be handed on."""
        self._open: list[OpenCall] = []
        self._pauses = 0
        self._answered = False
        self.start()

    def start(self) -> None:
        self._started = self._paused_at = clock.now()
        self._queued = self.excused = 0.0

    @property
    def left(self) -> float:
        """The seconds to go. It never passes while it is paused."""
        if self._pauses:
            return self.seconds
        free = 0.0 if self.chosen else max((call.arriving_for for call in self._open), default=0.0)
        return self.seconds + self.excused + free - (clock.now() - self._started)

    async def enforce(self, work: Coroutine[Any, Any, T]) -> T:
        """Await it, or cancel it and raise TimeoutError once the deadline has passed."""
        task = asyncio.create_task(work)
        try:
            while not task.done():
                if (left := self.left) <= 0:
                    raise TimeoutError
                await asyncio.wait([task], timeout=left)
            return task.result()
        finally:
            if task.cancel():
                await asyncio.wait([task])

    @contextlib.contextmanager
    def call(self) -> Iterator[OpenCall]:
        self._open.append(call := OpenCall())
        try:
            yield call
        finally:
            self.forget(call)

    def forget(self, call: OpenCall) -> None:
        self._open = [other for other in self._open if other is not call]

    def answered(self, call: OpenCall, unseen_tokens: int) -> float:
        """Note a whole reply, and give the seconds that were the model's own."""
        queued = max(0.0, call.silence - unseen_tokens * _SECONDS_A_TOKEN)
        self._queued, self._answered = self._queued + queued, True
        self.excused += 0 if self.chosen else call.arriving_for
        self.forget(call)
        return clock.now() - call.started - queued

    def charge(self, seconds: float) -> None:
        """Take the time that a reply took when it was paid for, now that it is used again."""
        self.excused -= seconds * self.chosen

    def failed(self, call: OpenCall) -> None:
        """Excuse the whole of a request that came to nothing."""
        self.excused += clock.now() - call.started
        call.begin()

    def excuse(self, seconds: float) -> None:
        """Give back time that has just been lost, unless the clock stood still anyway."""
        if not self._pauses:
            self.excused += seconds

    def _pause(self, change: int) -> None:
        if not self._pauses:
            self._paused_at = clock.now()
        self._pauses += change
        self.excuse(clock.now() - self._paused_at)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._pause(1)
        try:
            yield
        finally:
            self._pause(-1)

    @contextlib.asynccontextmanager
    async def off_the_clock(
        self, manager: contextlib.AbstractAsyncContextManager[T]
    ) -> AsyncIterator[T]:
        """Entering and leaving `manager`, such as a sandbox, is Proctor's time."""
        with self.paused():
            async with manager as value:
                self._pause(-1)
                try:
                    yield value
                finally:
                    self._pause(1)

    def blames_provider(self) -> bool:
        """Once it has passed: was the provider failing, or did most of the time go in its queue?"""
        waiting = max((call.silence for call in self._open), default=0.0)
        unheard = self._open and not (self._answered or any(c.first_heard for c in self._open))
        failing = any(call.failing for call in self._open)
        return bool(failing or unheard or self._queued + waiting > self.seconds / 2)

    @property
    def awaits_count(self) -> bool:
        """Whether an open call's count of tokens may yet show its silence to be the model's."""
        certain = self._queued > self.seconds / 2 or any(call.failing for call in self._open)
        return self.blames_provider() and not certain
