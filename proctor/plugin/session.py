"""The plugin of a process that runs tests: it opens the run, and hands each test its record."""

import asyncio
import gc
import math
import os
import sys
from collections.abc import Coroutine, Generator
from contextlib import nullcontext
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import pytest

from proctor.api.harness import is_users
from proctor.core.errors import ProctorError
from proctor.core.record import Record
from proctor.core.task import Task
from proctor.options import Options
from proctor.options.model import REPLAY
from proctor.options.models import options_of, with_models_read
from proctor.options.run import DRY_RUN, TASK_TIMEOUT
from proctor.plugin import fixture_info, saved_command, settings
from proctor.plugin.flags import Flags
from proctor.plugin.groups import group_rows
from proctor.plugin.lookahead import Lookahead
from proctor.plugin.marks import IN_ORDER, RowParameter, parameter, row_of
from proctor.plugin.planning import hold_back_workers_list, make_plan
from proctor.run.batch import Batch
from proctor.run.components import CellSetup, Components
from proctor.run.coordinator import Coordinator
from proctor.run.loop import Loop
from proctor.run.open_files import make_room
from proctor.run.plan import Key, Plan
from proctor.run.queue import RowQueue
from proctor.run.row import Run
from proctor.store import Cell
from proctor.witness import capture
from proctor.witness.endpoint import require_endpoint
from proctor.witness.upstream import Upstream
from proctor.witness.witness import Witness

T = TypeVar("T")

STOPPED = "the run was stopped"

# Past the attempts' own deadline by this much, a blocked event loop makes every row an error.
_BLOCKED_SECONDS = 30
# Whoever stops at the first failure does not want to pay for the rows after it.
_STOP_EARLY = ("maxfail", "stepwise", "usepdb", "trace")


class Session:
    """One process's part in a run, which grades the rows of its tests.

    Without xdist it also holds the coordinator. A worker reaches the controller's instead.
    """

    def __init__(self, config: pytest.Config, flags: Flags) -> None:
        self.config = config
        self.coordinator: Coordinator | None = None
        self.plan: Plan | None = None
        self.record: Record | None = None
        """The running test's."""
        self._given: dict[str, Any] = getattr(config, "workerinput", {}).get("proctor", {})
        if given := self._given:
            for name, secret in given["secrets"].items():
                os.environ.setdefault(name, secret)
            self.settings = settings.Settings(
                with_models_read(Options(given["options"], flags.known())),
                Path(given["run_dir"]),
                Path(given["shown_dir"]),
                *(given[name] for name in ("concurrency", "suffixes", "restored")),
            )
        else:
            self.settings, invocation = settings.read(config, flags)
            self.coordinator = Coordinator(
                self.settings.options, self.settings.run_dir, self.settings.concurrency, invocation
            )
        self.options, self.concurrency = self.settings.options, self.settings.concurrency
        self.run_dir, self.shown_dir = self.settings.run_dir, self.settings.shown_dir
        saved_command.select_tests(config, self.settings.restored)
        self.components = Components(self.options)
        self.lookahead = Lookahead(self.options, self.components, self.settings.suffixes)
        self._pytest: pytest.Session | None = None
        self._item: pytest.Item | None = None
        self._queue: RowQueue | None = None
        self._cells: dict[str, Cell] = {}
        self._stopped_models: set[str] = set()
        self._has_other_tests = self._leaving = False

    @cached_property
    def loop(self) -> Loop:
        loop = Loop(self.options[TASK_TIMEOUT] + _BLOCKED_SECONDS)
        self.config.add_cleanup(loop.close)
        return loop

    @cached_property
    def _coordinator(self) -> Coordinator:
        if self.coordinator:
            self.coordinator.on_stop.append(lambda model_name: self.notice("stop", model_name))
            return self.coordinator
        from proctor.run.rpc import RpcClient

        link = RpcClient(self._given["channel"], self.loop.loop, self.notice)
        if self._given["remote"]:
            asyncio.run_coroutine_threadsafe(link.keep_alive(), self.loop.loop)
        return link.coordinator

    @property
    def queue(self) -> RowQueue:
        if self._queue is None:
            careful = any(self.config.getoption(name, False) for name in _STOP_EARLY)
            window = self._given.get("share", self.concurrency) if careful else math.inf
            remote = bool(self._given.get("remote"))
            witness = Witness(self.options, self._coordinator.shared, remote=remote)
            self._queue = RowQueue(Run(self._coordinator, witness, self.run_dir), window)
        return self._queue

    async def call(self, work: Coroutine[Any, Any, T]) -> T:
        """Run it on the loop that the witness and the runtimes live on."""
        return await self.loop.call(work)

    async def upstream(self) -> Upstream:
        """The connection to the run's first model."""
        require_endpoint(options_of(self.options, ""))
        if asyncio.get_running_loop() is self.loop.loop:
            return await self.queue.run.witness.upstream()
        return await self.call(self.queue.run.witness.upstream())

    def notice(self, kind: str, value: Any) -> None:
        """Hear from the controller. Any thread may call this."""
        if kind == "rows":
            self.lookahead.coming.extend(value)
        elif kind == "stop" and self._queue:
            self._stopped_models.add(value)
            self.loop.loop.call_soon_threadsafe(self._queue.run.witness.stop_retrying, value)
        elif kind == "halt" and self._pytest and not self.loop.loop.is_closed():
            self._pytest.shouldfail = self._pytest.shouldfail or STOPPED
            if self._queue:
                asyncio.run_coroutine_threadsafe(self._queue.end(cancel=True), self.loop.loop)

    def leave_rest(self, item: pytest.Item) -> None:
        """A row was stopped. End the session, unless other models or other tests can go on."""
        row = row_of(item)
        its_model_alone = (
            row and row.model_name in self._stopped_models and "" not in self._stopped_models
        )
        if not (its_model_alone or self._has_other_tests):
            self._leaving = True
            item.session.shouldfail = item.session.shouldfail or STOPPED

    def pytest_sessionstart(self) -> None:
        if self._given:
            hold_back_workers_list(self.config)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self, session: pytest.Session) -> Generator[None, object, object]:
        fixture_info.give_way(session)
        if not self.options[REPLAY]:
            return (yield)
        # A client that is made on import needs some key, though a replay sends none.
        for name in ("OPENAI_API_KEY", "ANTHROPIC_API_KEY"):
            if not os.environ.get(name):
                os.environ[name] = "replay"
                self.config.add_cleanup(partial(_unset, name))
        with capture.outside(offline=True):
            return (yield)

    @pytest.hookimpl(trylast=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._pytest = session
        option = self.config.option
        if option.collectonly or option.setuponly or self._collection_failed(session):
            return
        groups = self.lookahead.groups = group_rows(session.items)
        in_order = [n for n, item in enumerate(session.items) if item.get_closest_marker(IN_ORDER)]
        if not groups and not in_order:
            return
        if self._given.get("each"):
            raise pytest.UsageError(
                "--dist each would pay for every row on every worker. Use load."
            )
        self._has_other_tests = not in_order and any(parameter(i) is None for i in session.items)
        if self.coordinator:
            self.lookahead.coming.extend(range(len(session.items)))
        else:
            make_room(self._given["attempts"])
        if groups:
            # The items live as long as the session. Without this, every full collection of
            # garbage walks them all, and time per row grows with the number of rows.
            gc.collect()  # pytest-asyncio has left a first copy of each item behind.
            gc.freeze()
        try:
            in_worker = self.coordinator is None
            plan = make_plan(
                self.lookahead, in_order, self.queue.run, self.loop, in_worker=in_worker
            )
            if self.coordinator and self.options[DRY_RUN]:
                self.coordinator.writer.check(plan.cells)
                self.plan = plan
            else:
                self.loop.wait(self._coordinator.declare(plan))
        except ProctorError as error:
            raise pytest.UsageError(str(error)) from None

    def _collection_failed(self, session: pytest.Session) -> bool:
        # pytest calls the hook in a `finally`, so also while an exception is on its way.
        tolerated = self._given or self.config.option.continue_on_collection_errors
        return sys.exception() is not None or bool(session.testsfailed and not tolerated)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self.lookahead.begin(item)
        self._item, self.record = item, None
        offline = bool(self.options[REPLAY] and row_of(item))
        try:
            with capture.outside(offline=True) if offline else nullcontext():
                return (yield)
        finally:
            for job in self.lookahead.finish(item):
                self.loop.loop.call_soon_threadsafe(self.queue.drop, job)

    def record_of(self, item: pytest.Item, batch: Batch) -> Record | None:
        """The record of a test that needs no fixture for it. None leaves the test to pytest."""
        row = row_of(item)
        assert row is not None
        if (row.task_id, row.sample_index) not in batch.kept:
            return None if is_users(batch.setup.harness) else self._new_record(item, row, batch)
        if ahead := self.lookahead.start_ahead(item, batch.setup):
            self.loop.loop.call_soon_threadsafe(self.queue.add, (), ahead)
        name, place = batch.manifest.cell, (row.task_id, row.sample_index)
        if self._given.get("remote"):
            record = self.loop.wait(self._coordinator.saved(Key(name, *place)))
        else:
            if name not in self._cells:
                self._cells[name] = Cell(self.run_dir / name, batch.manifest)
            record = self._cells[name].sample(*place)
        return record if record and record.scored else None

    def _new_record(self, item: pytest.Item, row: RowParameter, batch: Batch) -> Record | None:
        job, jobs = self.lookahead.job_of(item, row, batch)
        if any(jobs):
            self.loop.loop.call_soon_threadsafe(self.queue.add, *jobs)
        if job.finished and isinstance(job.result, Record):
            return job.result
        try:
            return self.loop.wait(self.queue.result(job), watched=True)
        except ProctorError:
            return None  # The test then meets the same error.

    async def grade(self, task: Task, setup: CellSetup) -> Record:
        """The running test's record."""
        item = self._item
        assert item is not None
        job, urgent, ahead = self.lookahead.jobs_for(item, task, setup)
        if urgent or ahead:
            self.loop.loop.call_soon_threadsafe(self.queue.add, urgent, ahead)
        ready = job.result if job.finished else None
        record = ready if isinstance(ready, Record) else await self.call(self.queue.result(job))
        if item is self._item:  # Not if pytest-timeout has ended that test meanwhile.
            self.record = record
        return record

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        # pytest is about to tear down every fixture, which attempts may still be using.
        if self._queue and (item.session.shouldfail or item.session.shouldstop):
            self.loop.finish(self._queue.end(cancel=not self._leaving))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except KeyboardInterrupt:
            if self._queue:
                self.loop.hurry()
            raise
        finally:
            # Nothing is left to halt, yet a worker hears "halt" when its channel closes.
            self._pytest = None
            if self._queue:
                self.loop.finish(self._queue.close())
            if self.components.used:
                self.loop.finish(self.components.close())


def _unset(name: str) -> None:
    os.environ.pop(name, None)


SESSION = pytest.StashKey[Session]()
