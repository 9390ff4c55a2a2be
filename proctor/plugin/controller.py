"""The end of a run, in the process that owns it: summaries, run-level gates and the exit code."""

import os
import signal
import threading
from collections.abc import Generator
from pathlib import Path
from typing import Literal

import pytest

from proctor.core.errors import ProctorError
from proctor.core.summary import Summary
from proctor.data.benchmark import Benchmark
from proctor.plugin.marks import row_of
from proctor.plugin.session import STOPPED, Session
from proctor.results import thresholds
from proctor.results.summary import RunGate, write_summary
from proctor.run.coordinator import Coordinator
from proctor.store import digest


class Controller:
    """The hooks of the process that owns the run: they start it, summarise it and gate it."""

    def __init__(self, session: Session, coordinator: Coordinator) -> None:
        self._session = session
        self.coordinator = coordinator
        self.summaries: list[Summary] = []
        self.gates: list[RunGate] = []
        self.problems: list[str] = []
        self.digest = ""
        self.interrupted = False
        self._summarized = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        self._treat_sigterm_as_interrupt()
        result: object = True
        try:
            result = yield
        except (session.Failed, KeyboardInterrupt) as error:
            # xdist reports any early end as an interruption. Ours is explained in the summary.
            if not (self.coordinator.stopped and STOPPED in str(error)):
                self.interrupted = type(error) is KeyboardInterrupt
                raise
        if self._summarize(session):
            self._apply_gates(session)
        # An xfail mark, or a test that catches everything, must not hide an error.
        stopped = self.coordinator.stopped or self.coordinator.stopped_models
        broken = stopped or self.coordinator.progress.errors or self.problems
        if broken and not session.testsfailed:
            session.testsfailed = 1
        return result

    def _treat_sigterm_as_interrupt(self) -> None:
        """That is how CI and cluster schedulers cancel a job."""

        def handle(number: int, frame: object) -> None:
            if self.coordinator.progress.total:
                raise KeyboardInterrupt
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        on_main = threading.current_thread() is threading.main_thread()
        if on_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
            signal.signal(signal.SIGTERM, handle)
            self._session.config.add_cleanup(self._restore_sigterm)

    def _restore_sigterm(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        try:
            self._summarize(session)
            self._seal()
            self._write_step_summary()
        finally:
            self.coordinator.writer.close()

    def _summarize(self, session: pytest.Session) -> bool:
        if not self._summarized and self.coordinator.started:
            self._summarized = True
            self._session.loop.finish(self.coordinator.close())
            self.coordinator.writer.tidy()
            given = (row.spec.benchmark for row in map(row_of, session.items) if row)
            own = {b.name: b for b in given if isinstance(b, Benchmark)}
            for cell in self.coordinator.writer.cells.values():
                benchmark = own.get(cell.manifest.benchmark_name)
                try:
                    self.summaries.append(write_summary(cell, benchmark))
                except OSError as error:
                    self.problems.append(f"Cannot write the summary of {cell.name}: {error}")
        return bool(self.summaries)

    def _seal(self) -> None:
        if self.coordinator.writer.cells:
            try:
                self.digest = digest.seal(self._session.run_dir)
            except OSError as error:
                self.problems.append(f"Cannot write the run's digest: {error}")

    def _apply_gates(self, session: pytest.Session) -> None:
        cells = self.coordinator.writer.cells
        try:
            summaries = [summary for summary in self.summaries if summary["planned"]]
            judged = [cells[summary["cell"]] for summary in summaries]
            self.gates = thresholds.evaluate(judged, summaries, self._session.options)
        except (ProctorError, OSError) as error:
            self.problems.append(f"The run-level gates could not be applied: {error}")
        for gate in self.gates:
            _report_as_test(session, gate)

    def _write_step_summary(self) -> None:
        if self.summaries and (path := os.environ.get("GITHUB_STEP_SUMMARY")):
            from proctor.report.text import markdown

            digests = {self._session.run_dir.name: self.digest}
            try:
                with Path(path).open("a", encoding="utf-8") as out:
                    out.write(markdown(self.summaries, self.gates, digests) + "\n")
            except OSError as error:
                self.problems.append(f"Cannot write GITHUB_STEP_SUMMARY: {error}")


def _report_as_test(session: pytest.Session, gate: RunGate) -> None:
    name = f"{gate.name}[{gate.cell}]"
    nodeid, location = f"run_gates::{name}", ("run_gates", None, name)
    hook = session.config.hook
    session.testscollected += 1
    hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for when in ("setup", "call", "teardown"):
        outcome: Literal["passed", "failed", "skipped"] = "passed"
        why: str | tuple[str, int, str] | None = None
        if when == "call" and not gate.passed:
            outcome, why = "failed", gate.message
        elif when == "call" and gate.inconclusive:
            outcome, why = "skipped", ("run_gates", 0, f"Skipped: {gate.message}")
        report = pytest.TestReport(
            nodeid,
            location,
            keywords={},
            outcome=outcome,
            longrepr=why,
            when=when,
            user_properties=[("message", gate.message)],
        )
        vars(report)["proctor"] = "gate-brief" if when == "call" else ""
        hook.pytest_runtest_logreport(report=report)
    hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)
