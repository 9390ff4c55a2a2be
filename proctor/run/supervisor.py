"""Running a harness until it ends or its deadline passes."""

import asyncio
import traceback
from contextlib import nullcontext, suppress
from dataclasses import is_dataclass
from typing import Any

import msgspec

from proctor.api.context import Context
from proctor.api.harness import Attempt, Harness, call_harness, is_users
from proctor.core import clock
from proctor.core.errors import (
    AgentError,
    AttemptError,
    BudgetExceeded,
    ProctorError,
    ProviderError,
    RunStopped,
    ScorerError,
)
from proctor.core.task import Task
from proctor.run.harness_loop import HarnessLoop, HarnessTask
from proctor.run.status import Ending
from proctor.witness import capture
from proctor.witness.calls import ModelCalls
from proctor.witness.deadline import Deadline
from proctor.witness.loopback import Address

# After the witness has ended an attempt, an agent gets this long to exit by itself.
EXIT_SECONDS = 5.0
# After being cancelled, a harness gets this long to collect its logs and remove its sandbox.
CLEANUP_SECONDS = 120.0
# A cancelled harness that has been in one blocking call for this long is given up.
STUCK_SECONDS = 3.0
# Past the deadline, a request that is still silent gets at most this long to end.
HEAR_OUT_SECONDS = 1800.0


class Supervisor:
    """Runs one attempt's harness, and says how it ended."""

    def __init__(
        self, harness: Harness, calls: ModelCalls, deadline: Deadline, address: Address
    ) -> None:
        self._address = address
        self._harness, self._calls, self._deadline = harness, calls, deadline
        self._host = HarnessLoop.current() if harness.may_block else None
        self._task = HarnessTask(self._kept_waiting)
        self._stuck = False
        self._held: set[asyncio.Task[Any]] = set()
        self._over = False

    @property
    def warnings(self) -> list[str]:
        if not self._task.blocked_at:
            return []
        return [
            f"Harness {self._harness.name} blocks the event loop at {self._task.blocked_at}. "
            "Other attempts wait meanwhile, with their clocks stopped. To run them side by side, "
            "use `await asyncio.to_thread(...)` there, or write the harness as a plain `def`."
        ]

    def _kept_waiting(self, seconds: float) -> None:
        """Another harness held the loop. That cost nothing if this one was awaiting its model."""
        if all(exchange.completed or exchange.fault for exchange in self._calls.exchanges[-1:]):
            self._deadline.excuse(seconds)

    def hold(self, task: asyncio.Task[Any] | None) -> None:
        """Note a task that works for the harness on the run's loop, to end it with the attempt."""
        if self._over:
            raise RunStopped("The attempt has ended.")
        if task and self._host:
            self._held.add(task)
            task.add_done_callback(self._held.discard)

    async def run(self, task: Task, context: Context) -> Ending:
        """Raises LoopAbandoned if the attempt has to start again."""
        self._deadline.start()
        if self._host:
            call = self._host.run(self._task, lambda: self._call(task, context))
        else:
            call = self._call(task, context)
        work = asyncio.create_task(call)
        try:
            ending = await self._wait(work)
        finally:
            if work.cancel():
                await self._wait_for_clean_up(work)
            # A thread or a stuck loop cannot be cancelled, so what it began is ended from here.
            self._over = True
            if left := [held for held in self._held if held.cancelling() or held.cancel()]:
                await asyncio.wait(left, timeout=CLEANUP_SECONDS)
        if self._stuck:
            where = self._task.blocked_at or "a call that never returns"
            message = (
                f"Harness {self._harness.name} blocks the event loop at {where}, past its "
                f"deadline of {self._deadline.seconds:g} s. Give that call a timeout of its own."
            )
            return AgentError(message, reason="blocked")
        return ending

    async def _wait(self, work: asyncio.Task[Ending]) -> Ending:
        calls = self._calls
        closed = asyncio.create_task(calls.closed.wait())
        try:
            while not (work.done() or calls.ended) and (left := self._deadline.left) > 0:
                nap, before = min(max(left, 0.01), 1.0), clock.now()
                await asyncio.wait([work, closed], timeout=nap, return_when="FIRST_COMPLETED")
                # Waking late shows that the run's loop was too busy to serve this attempt.
                self._deadline.excuse(max(0, clock.now() - before - nap - 0.05))
        finally:
            closed.cancel()
        if calls.ended and not work.done():
            await asyncio.wait([work], timeout=EXIT_SECONDS)
        if not work.done():
            await self._hear_out()
            return calls.ended or self._timed_out()
        return AgentError("The harness cancelled itself.") if work.cancelled() else work.result()

    async def _hear_out(self) -> None:
        """Let a silent request end, since only its tokens tell private reasoning from a queue."""
        deadline = self._deadline
        deadline.passed = True
        until = clock.now() + min(5 * deadline.seconds, HEAR_OUT_SECONDS) * deadline.chosen
        while deadline.awaits_count and not self._calls.ended and clock.now() < until:
            await asyncio.sleep(0.02)

    async def _wait_for_clean_up(self, work: asyncio.Task[Ending]) -> None:
        deadline, this = clock.now() + CLEANUP_SECONDS, asyncio.current_task()
        while not work.done() and clock.now() < deadline:
            await asyncio.wait([work], timeout=0.1)
            if not self._host or work.done():
                continue
            self._stuck = self._host.held_for(self._task) > STUCK_SECONDS
            # When the run is being interrupted, it does not matter who holds the loop.
            interrupted = this and this.cancelling() and self._host.held_for() > STUCK_SECONDS
            if self._stuck or interrupted:
                self._host.abandon()
                return

    async def _call(self, task: Task, context: Context) -> Ending:
        name = self._harness.name
        try:
            with capture.within(self._address) if is_users(self._harness) else nullcontext():
                result = await call_harness(self._harness, task, context)
        except ScorerError as error:  # Its status would pass the attempt off as a sound one.
            return AgentError(f"Harness {name} raised ScorerError: {error}")
        except (AttemptError, BudgetExceeded, RunStopped) as error:
            return error
        except ProctorError as error:
            return AttemptError(str(error), reason="bad_setup", permanent=True)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as error:  # noqa: BLE001 - even sys.exit must not end the loop.
            if not self._calls.ended:
                context.save("agent/traceback.txt", traceback.format_exc())
            return AgentError(f"Harness {name} raised {type(error).__name__}: {error}")
        if dump := getattr(result, "model_dump_json", None):  # A pydantic object.
            result = dump()
        elif isinstance(result, dict) or (is_dataclass(result) and not isinstance(result, Attempt)):
            with suppress(TypeError):
                result = msgspec.json.encode(result).decode()
        if isinstance(result, Attempt | str) or result is None:
            return result if isinstance(result, Attempt) else Attempt(result or "")
        return AgentError(f"Harness {name} returned {type(result).__name__}. Return its text.")

    def _timed_out(self) -> Attempt | AttemptError:
        calls, timeout = self._calls, self._deadline.seconds
        if self._harness.needs_model and not calls.exchanges:
            return AgentError(
                f"The agent made no model call in {timeout:g} s. Read its logs, lower "
                "--concurrency or raise --task-timeout.",
                reason="timeout",
            )
        if not self._deadline.blames_provider():
            if self._deadline.chosen:
                return Attempt("", exhausted="timeout")
            return AttemptError(
                f"The attempt was still going after the default {timeout:g} s. Resume with "
                "--task-timeout S, under which running out of time scores 0.",
                reason="default_timeout",
            )
        last = next((e.message for e in reversed(calls.exchanges) if e.fault), "no output")
        return ProviderError(
            f"The provider was silent or failing until the deadline of {timeout:g} s ({last}). "
            "Check the server, lower --concurrency or raise --task-timeout.",
            reason="silent",
        )


async def close_harness(harness: Harness) -> None:
    """Call its `close` on the loop on which its attempts ran."""
    if not harness.may_block or type(harness).close is Harness.close:
        return await harness.close()
    return await HarnessLoop.current().run(HarnessTask(lambda seconds: None), harness.close)
