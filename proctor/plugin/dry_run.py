"""`--dry-run`: the plan and an estimate in place of the tests."""

import contextlib
from collections.abc import Iterator

import pytest

from proctor.core.errors import DataError
from proctor.core.task import Task
from proctor.options.models import name_of, options_of
from proctor.options.run import MAX_COST, REDO_ALL
from proctor.plugin.groups import Group
from proctor.plugin.marks import NoRows, parameter
from proctor.plugin.session import Session
from proctor.results.cost import prices_of
from proctor.run import estimate
from proctor.run.coordinator import Coordinator
from proctor.store import Cell

_TASKS_MEASURED = 500


class DryRun:
    """The hook that prints the plan. No test or fixture runs, since any might send something."""

    def __init__(self, session: Session, coordinator: Coordinator) -> None:
        self._session, self._coordinator = session, coordinator

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        plan = self._session.plan
        if session.testsfailed or session.config.option.collectonly:
            return None
        lines = ["There are no rows to run."]
        if plan and plan.rows:
            groups = filter(None, dict.fromkeys(self._session.lookahead.groups.values()))
            cells = [self._cell(group, model) for group in groups for model in group.places]
            lines = [*self._coordinator.invocation.notes, *plan.readings]
            lines += [f"warning: {note}" for note in plan.notes]
            lines += estimate.describe(cells, self._session.options[MAX_COST])
        problems = dict.fromkeys(
            p.problem for p in map(parameter, session.items) if isinstance(p, NoRows)
        )
        session.testsfailed += bool(problems)
        if out := session.config.pluginmanager.getplugin("terminalreporter"):
            assert isinstance(out, pytest.TerminalReporter)
            out.write_sep("=", "proctor: a dry run, which sends and saves nothing")
            for line in (*lines, *(f"ERROR {problem}" for problem in problems)):
                out.write_line(line)
        return True

    def _cell(self, group: Group, model_name: str) -> estimate.PlannedCell:
        session, source = self._session, group.row.source
        places, name = group.places[model_name], name_of(source.options, model_name)
        cell = estimate.PlannedCell(
            name=f"{source.name} with the fixtures of {group.first.originalname}, {name}",
            options=options_of(source.options, model_name),
            prices=prices_of(source.options, model_name).get(name),
            attempts=len(places),
            to_make=len(places),
        )
        if group.ahead == "any_time":
            batch = session.lookahead.standard_batch(group, model_name)
            manifest = batch.manifest
            index = self._coordinator.writer.index(manifest)
            if not session.options[REDO_ALL]:
                places = [at for at in places if not (at in index and index[at].scorable)]
            cell.name, cell.to_make = manifest.cell, len(places)
            cell.needs_model = batch.setup.harness.needs_model
            cell.learn_from(Cell(session.run_dir / manifest.cell, manifest).all_records())
        cell.tasks = list(_some_tasks(group, places or group.places[model_name]))
        return cell


def _some_tasks(group: Group, places: list[tuple[str, int]]) -> Iterator[Task]:
    for place in places[:: len(places) // _TASKS_MEASURED + 1]:
        with contextlib.suppress(DataError):
            yield from filter(None, [group.task_at(place)])
