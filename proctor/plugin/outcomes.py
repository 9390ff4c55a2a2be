"""Reporting a row as its record says: passed, failed in one line, or an error."""

import linecache
import re
import traceback

import pytest

from proctor.api.gates import describe_error
from proctor.core.errors import ProctorError, RunStopped
from proctor.core.files import safe_name
from proctor.core.record import Record
from proctor.options.thresholds import gated
from proctor.plugin.marks import NoRows, RowParameter, parameter
from proctor.plugin.session import STOPPED, Session

_ASSERTS_CORRECT = re.compile(
    r"\s*assert (?:(\w+)|\(await \w+\([^()]*\)\))\.correct(?: is True)?\s*(?:,|#|$)"
)


def kind_of(report: object) -> str:
    """`row` or `gate` on Proctor's own reports, with `-brief` where their text is one line."""
    return str(getattr(report, "proctor", ""))


def was_stopped(report: object) -> bool:
    return kind_of(report) == "row-stopped"


class Outcomes:
    """The hooks that make each test's report agree with its record."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._gated = gated(session.options)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> pytest.TestReport | None:
        if not isinstance(parameter(item), RowParameter | NoRows):
            return None
        raised = call.excinfo.value if call.excinfo else None
        if call.when == "setup" and isinstance(raised, ProctorError):
            return _error(item, call, str(raised))
        if call.when != "call":
            return None
        if isinstance(raised, RunStopped):
            self._session.leave_rest(item)
            report = _report(item, call, "row-stopped")
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, f"Skipped: {STOPPED}")
            return report
        ours = self.report_for(item, call)
        if ours is None and self._session.record:
            item.user_properties += self._properties(self._session.record)
        return ours

    def report_for(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> pytest.TestReport | None:
        """The report of a row's call, or None where pytest's own is the right one."""
        report, record = self._judged(item, call), self._session.record
        if report and record:
            item.user_properties += self._properties(record)
            report.user_properties = item.user_properties
        return report

    def _judged(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport | None:
        record, raised = self._session.record, call.excinfo.value if call.excinfo else None
        if record and not record.scored:
            return _error(item, call, describe_error(record))
        if isinstance(raised, ProctorError):
            return _error(item, call, str(raised))
        if record and (record.score or 0) < (had := record.facts.get("recorded_score", 0)):
            report = _report(item, call, "row-brief")
            reason = " ".join(record.rationale.split())[:200]
            report.outcome = "failed"
            report.longrepr = f"scored {record.score:.3g}, and {had:.3g} when recorded: {reason}"
            return report
        if raised is None:
            return _report(item, call)
        if record and not record.correct and _is_about_correctness(raised):
            return self._wrong(_report(item, call, "row-brief"), record)
        timed_out = isinstance(raised, pytest.fail.Exception) and "Timeout" in str(raised)
        if record is None and timed_out:
            return _error(item, call, f"The attempt outlived its deadline. {raised}")
        return None

    def _wrong(self, report: pytest.TestReport, record: Record) -> pytest.TestReport:
        why = record.facts.get("failure_reason")
        said = f"no answer ({why})" if record.predicted is None else _short(record.predicted)
        report.longrepr = f"wrong: {said}, expected {_short(record.ground_truth or '')}"
        if record.score or record.ground_truth is None:
            reason = " ".join(record.rationale.split())[:200] or said
            report.longrepr = f"scored {record.score:.3g}: {reason}"
        report.outcome = "failed"
        if self._gated and not record.must_pass:
            report.outcome, report.wasxfail = "skipped", report.longrepr
        return report

    def _properties(self, record: Record) -> list[tuple[str, object]]:
        file = f"{self._session.shown_dir}/{record.cell}/tasks/{safe_name(record.task_id)}.json"
        found: list[tuple[str, object]] = [
            ("score", "null" if record.score is None else record.score),
            ("score_status", record.score_status),
            ("record", file),
        ]
        return [*found, ("sample_data", True)] if record.facts.get("sample_data") else found


def _is_about_correctness(raised: BaseException) -> bool:
    """Any other assertion of the user's is reported as pytest reports it."""
    if not isinstance(raised, AssertionError):
        return False
    *_, (frame, line) = traceback.walk_tb(raised.__traceback__)
    found = _ASSERTS_CORRECT.match(linecache.getline(frame.f_code.co_filename, line))
    return bool(found and (not found[1] or isinstance(frame.f_locals.get(found[1]), Record)))


def _short(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def _report(item: pytest.Item, call: pytest.CallInfo[None], kind: str = "row") -> pytest.TestReport:
    """A passing report. Leaving the exception out spares pytest the slow work of a traceback."""
    clean = call
    if call.excinfo:
        clean = pytest.CallInfo.from_call(lambda: None, call.when)
        clean.start, clean.stop, clean.duration = call.start, call.stop, call.duration
    report = pytest.TestReport.from_item_and_call(item, clean)
    vars(report)["proctor"] = kind
    return report


def _error(item: pytest.Item, call: pytest.CallInfo[None], text: str) -> pytest.TestReport:
    report = _report(item, call, "row-brief")
    # pytest and JUnit call a failure an error only outside the call phase.
    report.outcome, report.when, report.longrepr = "failed", "setup", text
    return report
