"""Ends a readiness run's output with the audit's verdict."""

import msgspec
import pytest

from proctor.audit.findings import Audit
from proctor.plugin.session import SESSION
from proctor.results.figures import printable


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    session = terminalreporter.config.stash.get(SESSION, None)
    if session is None or not (file := session.run_dir / "audit.json").is_file():
        return
    audit = msgspec.json.decode(file.read_bytes(), type=Audit)
    terminalreporter.write_sep("=", "readiness")
    for note in audit.notes:
        terminalreporter.write_line(printable(f"Note: {note}"))
    passed = audit.audit_passed
    terminalreporter.write_line(audit.verdict(), green=passed, red=not passed)
    terminalreporter.write_line(f"Table: {session.shown_dir / 'audit.md'}")
