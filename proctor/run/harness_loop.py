"""The event loop for users' harnesses, kept apart from the one that talks to the provider.

A harness that blocks holds up only other harnesses, and the time that they lose is measured.
"""

import asyncio
import contextlib
import contextvars
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from proctor.core import clock

T = TypeVar("T")

_TICK = 0.02
_WARN_SECONDS = 0.3
_PROCTOR = str(Path(__file__).parents[1])


class LoopAbandoned(Exception):
    """Another attempt blocked the loop for good, so this one has to start again."""


@dataclass(eq=False)
class HarnessTask:
    """One attempt's harness, as it runs on the loop."""

    kept_waiting: Callable[[float], None]
    """Is told of the seconds for which another attempt held the loop."""
    blocked_at: str = ""
    """The line at which it was seen to block."""
    ended: asyncio.Future[Any] = field(default_factory=asyncio.Future)
    cancel: Callable[[], object] = lambda: None


_RUNNING: contextvars.ContextVar[HarnessTask | None] = contextvars.ContextVar(
    "running", default=None
)


class _DaemonThreads(ThreadPoolExecutor):
    """A thread for each call: none waits for another, and none keeps the process from ending."""

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def work() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(function(*args, **kwargs))
                except BaseException as error:  # noqa: BLE001 - whoever awaits it gets it.
                    future.set_exception(error)

        threading.Thread(target=work, name="proctor-harness", daemon=True).start()
        return future


class HarnessLoop:
    """Runs coroutines in a thread of its own. Its methods are called on the run's loop."""

    _current: "HarnessLoop | None" = None

    @classmethod
    def current(cls) -> "HarnessLoop":
        cls._current = cls._current or cls()
        return cls._current

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(_DaemonThreads())
        self._loop.set_task_factory(self._make_task)
        self._owners: dict[object, HarnessTask | None] = {}
        self._running: set[HarnessTask] = set()
        self._watching: asyncio.Task[None] | None = None
        self._holder: asyncio.Task[Any] | None = None
        self._held_since = 0.0
        self._thread = threading.Thread(target=self._run, name="proctor-harnesses", daemon=True)
        self._thread.start()

    def _run(self) -> None:
        while True:
            # asyncio lets these out of a task. Whoever awaits that task gets them too.
            with contextlib.suppress(SystemExit, KeyboardInterrupt):
                return self._loop.run_forever()

    def _make_task(self, loop: asyncio.AbstractEventLoop, work: Any, **more: Any) -> Any:
        task = asyncio.Task(work, loop=loop, **more)
        self._owners[task] = _RUNNING.get()
        task.add_done_callback(self._owners.pop)
        return task

    async def run(self, running: HarnessTask, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """Run `work` there. If this is cancelled, so is that, and its clean-up is waited for."""
        home = asyncio.get_running_loop()

        def pass_on(task: asyncio.Task[T]) -> None:
            with contextlib.suppress(RuntimeError):  # The run is over.
                home.call_soon_threadsafe(_copy_result, task, running.ended)

        def start() -> None:
            _RUNNING.set(running)
            task = self._loop.create_task(work())
            task.add_done_callback(pass_on)
            running.cancel = task.cancel

        self._running.add(running)
        if self._watching is None or self._watching.done():
            self._watching = asyncio.create_task(self._watch())
        self._loop.call_soon_threadsafe(start, context=contextvars.Context())
        try:
            result: T = await asyncio.shield(running.ended)
            return result
        except asyncio.CancelledError:
            self._loop.call_soon_threadsafe(lambda: running.cancel())
            await asyncio.wait([running.ended])
            raise
        finally:
            self._running.discard(running)
            running.cancel = lambda: None  # A cycle would keep the whole attempt in memory.

    def held_for(self, running: HarnessTask | None = None) -> float:
        """For how many seconds the loop has been stuck in one step, of this task or of any."""
        if self._holder is None or running not in (None, self._owners.get(self._holder)):
            return 0.0
        return clock.now() - self._held_since

    def abandon(self) -> None:
        """Give the thread up, since nothing can interrupt it. New attempts get a new loop."""
        if HarnessLoop._current is self:
            HarnessLoop._current = None
        self._loop.call_soon_threadsafe(self._loop.stop)
        for running in self._running:
            if not running.ended.done():
                running.ended.set_exception(LoopAbandoned())
                running.ended.exception()  # A task that is being cancelled does not ask for it.

    async def _watch(self) -> None:
        """Sample who holds the loop. A mark that it has not come to shows that it is stuck."""
        turned = threading.Event()
        turned.set()
        before = clock.now()
        while self._running:
            await asyncio.sleep(_TICK)
            now, task = clock.now(), asyncio.current_task(self._loop)
            if turned.is_set() or task is not self._holder:
                self._holder, self._held_since = task, now
            if turned.is_set():
                turned.clear()
                self._loop.call_soon_threadsafe(turned.set)
            if task is not None:
                self._charge(self._owners.get(task), now - before)
            before = now
        self._holder = None

    def _charge(self, holder: HarnessTask | None, seconds: float) -> None:
        for running in self._running:
            if running is not holder:
                running.kept_waiting(seconds)
        if holder and not holder.blocked_at and self.held_for(holder) > _WARN_SECONDS:
            holder.blocked_at = self._users_line()

    def _users_line(self) -> str:
        """Where the thread is in the user's code, unless it is in Proctor's or in an import."""
        frame = sys._current_frames().get(self._thread.ident or 0)
        stack = [(f.f_code.co_filename, line) for f, line in traceback.walk_stack(frame)]
        for file, line in stack:
            if "importlib" in file or file.startswith(_PROCTOR):
                break
            if not _is_library(file):
                return f"{Path(file).name}:{line}"
        return ""


def _copy_result(task: asyncio.Task[T], to: asyncio.Future[T]) -> None:
    if to.done():
        return
    if task.cancelled():
        to.cancel()
    elif error := task.exception():
        to.set_exception(error)
    else:
        to.set_result(task.result())


def _is_library(file: str) -> bool:
    return "-packages" in file or file.startswith((sysconfig.get_path("stdlib"), "<"))
