"""Deciding which rows may be attempted before their tests have begun."""

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace

import pytest

from proctor.core.errors import ProctorError
from proctor.core.task import Task
from proctor.options import Options
from proctor.options.models import options_of
from proctor.plugin.groups import Group
from proctor.plugin.marks import RowParameter, row_of
from proctor.run.batch import Batch
from proctor.run.components import CellSetup, Components
from proctor.run.manifest import describe_cell
from proctor.run.plan import Key
from proctor.run.queue import Job
from proctor.witness.endpoint import require_endpoints


class Lookahead:
    """Turns this process's tests into jobs for the queue."""

    def __init__(
        self, options: Options, components: Components, suffixes: Mapping[str, str]
    ) -> None:
        self.options, self.components = options, components
        self.groups: dict[pytest.Item, Group | None] = {}
        self.coming: deque[int] = deque()
        """Positions of this process's tests that are neither running nor started ahead."""
        self._suffixes = suffixes
        self._batches: dict[tuple[Group, str, str], Batch] = {}
        self._standard: dict[tuple[Group, str], Batch] = {}
        self._last_started: Group | None = None
        self._jobs: dict[pytest.Item, list[Job]] = {}
        self._asked: dict[str, tuple[object, Task]] = {}
        """What the running test has graded, by cell."""

    def standard_batch(self, group: Group, model_name: str) -> Batch:
        """The batch of a group that has Proctor's own fixtures."""
        if (group, model_name) not in self._standard:
            names = group.first.callspec.params
            setup = self.components.setup(str(names["harness"]), str(names["scorer"]))
            self._standard[group, model_name] = self._batch(group, setup, model_name)
        return self._standard[group, model_name]

    def plain_batch(self, item: pytest.Item) -> Batch | None:
        """The batch of a row whose test needs no fixtures."""
        group, row = self.groups.get(item), row_of(item)
        is_plain = group and group.only_asserts and row and row.planned
        return self._standard.get((group, row.model_name)) if is_plain and group and row else None

    def is_kept(self, item: pytest.Item) -> bool:
        """Whether it needs no attempt either."""
        batch, row = self.plain_batch(item), row_of(item)
        return bool(batch and row and (row.task_id, row.sample_index) in batch.kept)

    def job_of(
        self, item: pytest.Item, row: RowParameter, batch: Batch
    ) -> tuple[Job, tuple[list[Job], list[Job]]]:
        """As `jobs_for`, for a row of a plain batch."""
        urgent = [] if item in self._jobs else [Job(batch, _key(batch, row), row.task)]
        (job,) = self._jobs.setdefault(item, list(urgent))
        return job, (urgent, self.start_ahead(item, batch.setup))

    def _batch(self, group: Group, setup: CellSetup, model_name: str) -> Batch:
        setup = replace(setup, model_name=model_name) if model_name else setup
        setup = self.components.for_model(setup)
        key = (group, setup.harness.name, model_name)
        known = self._batches.get(key)
        if known is None or known.setup != setup:
            require_endpoints(self.options, [setup.harness])
            names = (setup.harness.name, group.first.callspec.params.get("harness"))
            label = "-".join(part for part in group.label if part not in names)
            source, places = group.row.source, group.places[model_name]
            manifest = describe_cell(
                source.name,
                group.row.dataset,
                [task_id for task_id, _ in places],
                setup,
                label,
                source.options,
                self._suffixes[model_name],
            )
            options = options_of(source.options, model_name)
            if not isinstance(group.row.spec.benchmark, str):
                manifest.test_file = group.first.nodeid.partition("::")[0]
            owner = f"{group.first.nodeid.partition('[')[0]}[{'-'.join(group.label)}]"
            task_at = group.task_at if group.as_given else None
            batch = self._batches[key] = Batch(
                setup, manifest, options, self.components, places, task_at, owner
            )
            if known and known.manifest == manifest:
                batch.opened, batch.declared = known.opened, known.declared
                batch.rescored = known.rescored
        return self._batches[key]

    def begin(self, item: pytest.Item) -> None:
        if self.coming and item.session.items[self.coming[0]] is item:
            self.coming.popleft()
            self._last_started = self.groups.get(item)

    def finish(self, item: pytest.Item) -> Sequence[Job]:
        """The jobs of a test that is over."""
        self._asked.clear()
        return self._jobs.pop(item, ())

    def jobs_for(
        self, item: pytest.Item, task: Task, setup: CellSetup
    ) -> tuple[Job, list[Job], list[Job]]:
        """The test's job, that job again in a list if it is new, and those to start ahead."""
        row, group = row_of(item), self.groups.get(item)
        if row is None or group is None:
            raise ProctorError("`grade` needs a test that is decorated with @rows(...).")
        batch = self._batch(group, setup, row.model_name)
        jobs = self._jobs.setdefault(item, [])
        job = next((job for job in jobs if job.batch.manifest.cell == batch.manifest.cell), None)
        asked = self._asked.setdefault(batch.manifest.cell, (setup.harness, task))
        if asked != (setup.harness, task):
            raise ProctorError(
                f"The test grades two different things as {batch.manifest.cell}, which keeps one "
                "record a row. Give each harness a name of its own, and each task a row."
            )
        urgent = []
        if job is None:
            jobs.append(job := Job(batch, _key(batch, row), lambda: task))
            urgent.append(job)
        return job, urgent, self.start_ahead(item, setup)

    def start_ahead(self, running: pytest.Item, setup: CellSetup) -> list[Job]:
        """The jobs of the coming tests that are sure to ask for them."""
        jobs, items, group = [], running.session.items, self.groups[running]
        while self.coming and (item := items[self.coming[0]]) in self.groups:
            coming, row = self.groups[item], row_of(item)
            if coming and row and row.planned:
                if coming.ahead == "any_time":
                    batch = self.standard_batch(coming, row.model_name)
                # A user's fixture may be torn down once another group's test has come between.
                elif coming is group is self._last_started and coming.ahead != "never":
                    batch = self._batch(coming, setup, row.model_name)
                else:
                    break
                if (row.task_id, row.sample_index) not in batch.kept:
                    jobs.append(Job(batch, _key(batch, row), row.task))
                    self._jobs[item] = jobs[-1:]
                self._last_started = coming
            self.coming.popleft()
        return jobs


def _key(batch: Batch, row: RowParameter) -> Key:
    return Key(batch.manifest.cell, row.task_id, row.sample_index)
