"""Working through one process's rows, as many at once as the run's slots allow."""

import asyncio
import math
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from proctor.core.errors import ProctorError, RunStopped
from proctor.core.record import Record
from proctor.core.task import Task
from proctor.run.again import admit
from proctor.run.batch import Batch
from proctor.run.plan import Claim, Key
from proctor.run.row import Row, Run, run_row

# Rows of one model that wait for a slot at once. Several hide the round trip to the controller.
_CLAIMS = 4
# How much of finished records is held for their tests. Later ones are read back from disk.
_HELD_BYTES = 8 * 2**20
_BARE_RECORD_BYTES = 16 * 2**10


@dataclass(eq=False, slots=True)
class Job:
    """A row in the queue, and its result once it has one. Its task is read only when it starts."""

    batch: Batch
    key: Key
    task: Callable[[], Task]
    started: bool = False
    finished: bool = False
    dropped: bool = False
    """Its test is over, so nobody will ask for the result."""
    replaces: bool = False
    """An earlier record is on disk, which an attempt that fails may leave in its place."""
    result: Record | BaseException | None = None
    held_bytes: int = 0
    waiter: asyncio.Future[None] | None = field(default=None, repr=False)


@dataclass
class _Lane:
    """One model's jobs, which wait for that model's slots and for no other's."""

    waiting: deque[Job] = field(default_factory=deque)
    claiming: set[Job] = field(default_factory=set)
    ahead: int = 0
    """How many have started whose tests are not over."""


class RowQueue:
    """Starts `run_row` for each job, and keeps the result for its test.

    All of it runs on one event loop. At most `window` rows of a model run ahead of their tests.
    """

    def __init__(self, run: Run, window: float = math.inf) -> None:
        self.run = run
        self._window = window
        self._lanes: dict[str, _Lane] = defaultdict(_Lane)
        self._running: dict[Job, asyncio.Task[Record]] = {}
        self._held_bytes = 0
        self._ending = False

    def add(self, urgent: Sequence[Job], ahead: Sequence[Job]) -> None:
        """An urgent job has a test waiting for it."""
        for job in urgent:
            self._lane(job).waiting.appendleft(job)
        for job in ahead:
            self._lane(job).waiting.append(job)
        for lane in self._lanes.values():
            self._start_more(lane)

    async def result(self, job: Job) -> Record:
        if not job.finished:
            job.waiter = asyncio.get_running_loop().create_future()
            self._start_more(self._lane(job))
            await job.waiter
        result = job.result or await self.run.coordinator.saved(job.key)
        if isinstance(result, BaseException):
            raise result
        if result is None:
            raise ProctorError(f"The record of {job.key.task_id} has vanished. Resume the run.")
        return result

    def drop(self, job: Job) -> None:
        job.dropped, job.result = True, None
        self._lane(job).ahead -= job.started
        self._held_bytes -= job.held_bytes
        self._start_more(self._lane(job))

    async def end(self, *, cancel: bool) -> None:
        """Start nothing more, and wait for what is in flight or cancel it."""
        first, self._ending = not self._ending, True
        for job, work in self._running.items():
            if (cancel or job in self._lane(job).claiming) and (first or not work.cancelling()):
                work.cancel()
        for lane in self._lanes.values():
            self._start_more(lane)
        if self._running:
            await asyncio.wait(self._running.values())

    async def close(self) -> None:
        await self.end(cancel=True)
        await self.run.witness.close()

    def _lane(self, job: Job) -> _Lane:
        return self._lanes[job.batch.setup.model_name]

    def _start_more(self, lane: _Lane) -> None:
        while lane.waiting and self._ending:
            self._finish(lane.waiting.popleft(), RunStopped("The run was stopped."))
        while lane.waiting and len(lane.claiming) < _CLAIMS:
            if lane.ahead >= self._window and not lane.waiting[0].waiter:
                return
            job = lane.waiting.popleft()
            if not job.dropped:
                job.started = True
                lane.ahead += 1
                lane.claiming.add(job)
                self._running[job] = asyncio.create_task(self._work(job))
                self._running[job].add_done_callback(partial(self._worked, job))

    async def _work(self, job: Job) -> Record:
        row = Row(job.key, job.task(), job.batch)
        await admit(self.run, row)
        return await run_row(row, self.run, partial(self._claimed, job))

    def _claimed(self, job: Job, claim: Claim | None = None) -> None:
        job.replaces |= bool(claim and claim.earlier)
        self._lane(job).claiming.discard(job)
        self._start_more(self._lane(job))

    def _worked(self, job: Job, work: asyncio.Task[Record]) -> None:
        del self._running[job]
        if work.cancelled():
            self._finish(job, RunStopped("The run was stopped."))
        else:
            self._finish(job, work.exception() or work.result())
        self._claimed(job)

    def _finish(self, job: Job, result: Record | BaseException) -> None:
        size = 0
        if isinstance(result, Record) and not job.waiter and (result.scored or not job.replaces):
            size = _size(result)  # It is on disk, so it need not be held.
        if not job.dropped and (not size or self._held_bytes + size <= _HELD_BYTES):
            job.result, job.held_bytes = result, size
            self._held_bytes += size
        job.finished = True
        if job.waiter and not job.waiter.done():
            job.waiter.set_result(None)


def _size(record: Record) -> int:
    texts = (record.problem, record.raw_output, record.facts.get("raw_reasoning", ""))
    steps = (step.content for step in record.trajectory)
    return _BARE_RECORD_BYTES + sum(map(len, (*texts, *steps)))
