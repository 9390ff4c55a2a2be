"""What the terminal shows: live progress, then a short summary in place of many tracebacks."""

import contextlib
import os
import shlex
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Generator

import pytest

from proctor.plugin.controller import Controller
from proctor.plugin.outcomes import kind_of
from proctor.plugin.session import Session
from proctor.plugin.settings import worker_count

_WRONG_SHOWN = 5
_CAUSES_SHOWN = 5


class Terminal:
    """The hooks that print a run's progress and its closing table."""

    def __init__(self, config: pytest.Config, session: Session, controller: Controller) -> None:
        self._config = config
        self._session = session
        self._controller = controller
        self._coordinator = controller.coordinator
        self._quiet_rows = config.get_verbosity() <= 0
        self._running = False
        self._ended = threading.Event()
        self._ticker: threading.Thread | None = None
        self._out: int | None = None
        if config.pluginmanager.hasplugin("terminalreporter"):
            # pytest redirects the real descriptor while a test runs.
            with contextlib.suppress(OSError, ValueError, AttributeError):
                self._out = out = os.dup(sys.stdout.fileno())
                config.add_cleanup(lambda: os.close(out))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logstart(self) -> None:
        plan = self._coordinator.plan
        reporter = self._config.pluginmanager.getplugin("terminalreporter")
        if self._running or self._ended.is_set() or not (plan and plan.rows and reporter):
            return
        self._running = True
        for text in (*self._coordinator.invocation.notes, *plan.readings):
            reporter.write_line(text)
        for note in (*plan.notes, *self._coordinator.writer.notes):
            reporter.write_line(f"warning: {note}", yellow=True)
        self._coordinator.writer.notes.clear()
        reporter.write_line(
            f"run: {self._session.shown_dir}, attempts: {plan.rows}, "
            f"concurrency: {self._concurrency()}"
        )
        reporter.flush()
        if self._quiet_rows:
            reporter.showfspath = False
        if self._out is not None:
            self._ticker = threading.Thread(target=self._tick, args=(self._out,), daemon=True)
            self._ticker.start()

    def _concurrency(self) -> str:
        slots, mode = self._coordinator.concurrency, self._config.getoption("dist", "no")
        if (workers := worker_count(self._config)) and mode not in ("load", "worksteal"):
            return (
                f"at most {min(workers, sum(slots.values()))}, because under --dist {mode} a "
                "worker runs one row at a time. Use --dist load for more."
            )
        if len(slots) == 1:
            return str(*slots.values())
        return ", ".join(f"{count} for {name}" for name, count in slots.items())

    def _tick(self, out: int) -> None:
        with contextlib.suppress(OSError):
            (self._draw if os.isatty(out) and self._quiet_rows else self._log)(out)

    def _draw(self, out: int) -> None:
        """Keep the lines below the cursor, where whatever pytest prints takes their place."""
        progress = self._coordinator.progress
        while not self._ended.wait(0.2):
            columns, rows = os.get_terminal_size(out)
            lines = [progress.line(), *progress.cell_lines()][: max(1, (rows or 24) - 2)]
            text = "\x1b[K\n".join(line[: (columns or 80) - 1] for line in lines)
            up = f"\x1b[{len(lines) - 1}A" if lines[1:] else ""
            os.write(out, f"\r{text}\x1b[J{up}\r".encode())
        os.write(out, b"\r\x1b[J")

    def _log(self, out: int) -> None:
        """Lines come every 5 s at first and every minute later, and as soon as a wait begins.

        A cell's line is left out unless it has moved.
        """
        progress, started = self._coordinator.progress, time.monotonic()
        shown: list[str] = []
        due, waiting = started + 5, False
        while not self._ended.wait(0.5):
            was_waiting, waiting, now = waiting, bool(progress.activity), time.monotonic()
            if now >= due or (waiting and not was_waiting):
                due = now + min(60, 5 + (now - started) / 10)
                before, shown = shown, progress.cell_lines()
                text = "\n".join([progress.line(), *(one for one in shown if one not in before)])
                os.write(out, (f"{text}\n" if self._quiet_rows else f"\n{text}\n").encode())
        if self._quiet_rows:
            os.write(out, "\n".join([progress.line(), *progress.cell_lines(), ""]).encode())

    @pytest.hookimpl(wrapper=True)
    def pytest_report_teststatus(
        self, report: pytest.TestReport
    ) -> Generator[None, tuple[str, str, object], tuple[str, str, object]]:
        status = yield
        hidden = self._running and self._quiet_rows and kind_of(report)
        return (status[0], "", "") if hidden else status

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        try:
            return (yield)
        finally:
            self._running = False
            self._ended.set()
            if self._ticker:
                self._ticker.join()

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> Generator[None]:
        stats = terminalreporter.stats
        whole = {name: reports for name, reports in stats.items() if name in ("failed", "error")}
        brief = {
            n: [r for r in whole.get(n, ()) if "brief" in kind_of(r)] for n in ("failed", "error")
        }
        asked_for_all = not self._quiet_rows or self._config.option.reportchars != "fE"
        for name, reports in () if asked_for_all else whole.items():
            stats[name] = [report for report in reports if "brief" not in kind_of(report)]
        try:
            yield
        finally:
            stats.update(whole)
        if self._coordinator.progress.total or any(brief.values()):
            terminalreporter.write_sep("=", "proctor")
            if not asked_for_all:
                self._list_wrong(terminalreporter, brief["failed"])
                self._list_errors(terminalreporter, brief["error"])
            self._conclude(terminalreporter)

    def _list_wrong(self, out: pytest.TerminalReporter, reports: list[pytest.TestReport]) -> None:
        wrong = [report for report in reports if kind_of(report).startswith("row")]
        for report in wrong[:_WRONG_SHOWN]:
            out.write_line(f"FAILED {report.head_line} - {_printable(str(report.longrepr))}")
        if len(wrong) > _WRONG_SHOWN:
            out.write_line(
                f"... and {len(wrong) - _WRONG_SHOWN} more wrong answers (-rf lists all)"
            )

    def _list_errors(self, out: pytest.TerminalReporter, reports: list[pytest.TestReport]) -> None:
        by_cause = defaultdict(list)
        reasons = (self._coordinator.stopped, *self._coordinator.stopped_models.values())
        told_below = [" ".join(reason.split()) for reason in reasons if reason]
        for report in reports:
            if not any(reason in str(report.longrepr) for reason in told_below):
                by_cause[str(report.longrepr)].append(report.head_line)
        causes = sorted(by_cause.items(), key=lambda entry: -len(entry[1]))
        for cause, tests in causes[:_CAUSES_SHOWN]:
            more = f" and {len(tests) - 1} more" if len(tests) > 1 else ""
            out.write_line(f"ERROR {tests[0]}{more} - {_printable(cause)}", red=True)
        if rest := sum(len(tests) for _, tests in causes[_CAUSES_SHOWN:]):
            out.write_line(f"... and {rest} more errors (-rE lists all)", red=True)

    def _conclude(self, out: pytest.TerminalReporter) -> None:
        from proctor.report.text import terminal

        controller, coordinator = self._controller, self._coordinator
        for line in ("", *terminal(controller.summaries), ""):
            out.write_line(line)
        for gate in controller.gates:
            colour = "red" if not gate.passed else "yellow" if gate.inconclusive else "green"
            line = f"{gate.result.upper()} {gate.name}[{gate.cell}] - {gate.message}"
            out.write_line(line, **{colour: True})
        for name in coordinator.budget.unpriced:
            out.write_line(f"warning: {name} has no price, so --max-cost left it out.", yellow=True)
        if loose := coordinator.replayed_loosely:
            task_id, first = min(loose.items())
            line = (
                f"In {len(loose):,} replayed rows the agent's requests differed. {task_id}: {first}"
            )
            out.write_line(f"warning: {_printable(line)}", yellow=True)
        for warning in (*coordinator.writer.notes, *coordinator.warnings):
            out.write_line(f"warning: {warning}", yellow=True)
        for problem in controller.problems:
            out.write_line(problem, red=True)
        for name, reason in coordinator.stopped_models.items():
            out.write_line(f"The model {name} stopped early. {_printable(reason)}", red=True)
        if coordinator.stopped:
            out.write_line(f"The run stopped early. {_printable(coordinator.stopped)}", red=True)
        if coordinator.progress.kept:
            out.write_line(f"Resumed:    {coordinator.progress.kept} from before, not asked again")
        if controller.summaries:
            folder = shlex.quote(str(self._session.shown_dir))
            out.write_line(f"Records: {folder}")
            if controller.digest:
                out.write_line(f"Digest:  {controller.digest}")
            out.write_line(f"Report:  proctor report {folder} --html report.html")
        unfinished = any(s["errored"] or s["pending"] for s in controller.summaries)
        if controller.interrupted or unfinished:
            command = coordinator.invocation.to_resume(self._session.run_dir.name)
            out.write_line(f"Resume:  {command}", bold=True)


def _printable(text: str) -> str:
    """A provider's words must not move the cursor or retitle the window."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)
