"""Reporting a row straight from its record, whether that is a saved one or a new one.

Fixtures and an event loop cost as much as all the rest of a row. A test that has only Proctor's
own fixtures, and only asserts, needs neither: its body runs here without them.
"""

import contextlib
from typing import Any

import pytest

from proctor.core.record import Record
from proctor.plugin.marks import row_of
from proctor.plugin.outcomes import Outcomes
from proctor.plugin.session import Session


class Shortcut:
    """The hook that takes the place of pytest's own way of running a test, for those rows."""

    def __init__(self, session: Session, outcomes: Outcomes) -> None:
        self._session, self._outcomes = session, outcomes

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> bool | None:
        # The last test of a module runs as usual, so that pytest tears the module down.
        if not (nextitem and nextitem.parent is item.parent and isinstance(item, pytest.Function)):
            return None
        batch = self._session.lookahead.plain_batch(item)
        is_debugged = item.config.getoption("usepdb", False) or item.config.getoption(
            "trace", False
        )
        if batch is None or is_debugged or item.get_closest_marker("xfail"):
            return None

        def run_body() -> None:
            record = self._session.record = self._session.record_of(item, batch)
            if record:
                _run_body(item, record, batch.setup.harness)

        call = pytest.CallInfo.from_call(run_body, "call", reraise=KeyboardInterrupt)
        if not (self._session.record or call.excinfo):
            return None
        report = self._outcomes.report_for(item, call)
        if report is None:
            self._session.record = None
            return None  # Another assertion failed, which pytest explains best.
        hook, nodeid, location = item.ihook, item.nodeid, report.location
        hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
        reporter = item.config.pluginmanager.getplugin("terminalreporter")
        uncounted = getattr(reporter, "stats", {}).get("", [])
        count = len(uncounted)
        for each in (_passed(report, "setup"), report, _passed(report, "teardown")):
            hook.pytest_runtest_logreport(report=each)
        del uncounted[count:]  # The terminal would hold these two, which have nothing to show.
        hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
        # As pytest does after a test, to free what it will never need again.
        vars(item).update(_request=False, funcargs=None)
        return True


def _run_body(item: pytest.Function, record: Record, harness: object) -> None:
    async def grade(task: object, harness: object) -> Record:
        return record

    row = row_of(item)
    assert row is not None
    with contextlib.suppress(StopIteration):
        item.obj(task=row.task(), harness=harness, grade=grade).send(None)


def _passed(call: pytest.TestReport, when: Any) -> pytest.TestReport:
    report = pytest.TestReport.__new__(pytest.TestReport)
    fields = vars(report)
    fields.update(vars(call), when=when, outcome="passed", longrepr=None, duration=0, proctor="row")
    fields.pop("wasxfail", None)
    return report
