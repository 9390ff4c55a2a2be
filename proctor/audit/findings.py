"""What an audit found, as it is saved and shown."""

from collections import Counter
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from proctor.core.files import write_atomically, write_json
from proctor.core.record import FORMAT_VERSION, Record
from proctor.report.text import markdown_table

TABLE_ROWS = 200


class Finding(Struct, kw_only=True):
    """Something that is wrong with a run, and that fails its audit."""

    kind: str = field(name="check")
    message: str
    cell: str | None = None
    task_id: str | None = None
    sample_index: int | None = None
    file: str | None = None
    """The path, in the run's folder, of the file that failed."""

    def line(self) -> str:
        sample = f"sample {self.sample_index}" if self.sample_index else None
        where = " ".join(filter(None, (self.cell, self.task_id, sample)))
        message = " ".join(self.message.split())
        named = f" ({self.file})" if self.file and self.file not in message else ""
        return f"{where + ': ' if where else ''}[{self.kind}] {message}{named}"


class AuditedRow(Struct, kw_only=True):
    cell: str
    task_id: str
    sample_index: int
    passed: bool = False
    score_status: str | None = None
    failure_reason: str | None = None
    agent_version: str | None = None
    container_engine: str | None = None
    images: list[str] = []
    """The status of each attachment."""

    def describe(self, record: Record) -> None:
        self.score_status, self.agent_version = record.score_status, record.agent_version or None
        self.failure_reason = record.facts.get("failure_reason")
        self.container_engine = record.facts.get("container_engine")
        proof = record.facts.get("image_proof")
        entries = [e for e in proof if isinstance(e, dict)] if isinstance(proof, list) else []
        self.images = [str(entry.get("status")) for entry in entries]


class Unproven(Counter[str]):
    """What could not be proven and why, with the number of rows for each."""

    def lines(self) -> list[str]:
        return [
            f"{why[0].upper()}{why[1:]} ({count:,} row{'s' * (count != 1)})."
            for why, count in self.items()
        ]


class Audit(Struct, kw_only=True):
    format_version: int = FORMAT_VERSION
    outcome: Literal["proven", "wrong", "not_proven"] = "wrong"
    audit_passed: bool = False
    audit_failure_count: int = 0
    run_id: str
    timestamp: str
    digest: str = ""
    rows_expected: int = 0
    rows_passed: int = 0
    findings: list[Finding] = field(default_factory=list, name="failures")
    unproven: list[str] = field(default_factory=list, name="not_checked")
    notes: list[str] = []
    """What a reader should know although it fails nothing."""
    rows: list[AuditedRow] = []

    def note(self, text: str) -> None:
        if text and text not in self.notes:
            self.notes.append(text)

    def verdict(self) -> str:
        count, rows = self.audit_failure_count, f"{self.rows_passed} of {self.rows_expected} rows"
        if self.outcome == "not_proven":
            return f"Not proven: nothing is wrong in {rows}, but not all could be checked."
        if self.outcome == "proven":
            return f"Audit passed: {rows} are proven."
        return f"Audit failed ({count} problem{'s' * (count > 1)}): {rows} pass every check."

    def markdown(self) -> str:
        rows = sorted(self.rows, key=lambda row: row.passed)[:TABLE_ROWS]
        heads = ["Cell", "Task", "Sample", "Agent version", "Engine", "Images", "Status", "Audit"]
        parts = [f"## {self.verdict()}", *([f"Digest: `{self.digest}`"] if self.digest else [])]
        parts += markdown_table(heads, map(_cells, rows))
        parts += markdown_table(["Failure"], ([f.line()] for f in self.findings[:TABLE_ROWS]))
        parts += markdown_table(["Not checked"], ([line] for line in self.unproven))
        parts += markdown_table(["Note"], ([note] for note in self.notes))
        if max(len(self.rows), len(self.findings)) > TABLE_ROWS:
            parts.append(f"A table shows {TABLE_ROWS} lines at most. audit.json has them all.")
        return "\n\n".join(parts) + "\n"

    def save(self, folder: Path) -> None:
        write_json(folder / "audit.json", self)
        write_atomically(folder / "audit.md", self.markdown().encode(errors="replace"))


def _cells(row: AuditedRow) -> list[object]:
    status = (row.score_status or "missing") + f" ({row.failure_reason})" * bool(row.failure_reason)
    facts = (row.agent_version, row.container_engine, ", ".join(row.images))
    verdict = "passed" if row.passed else "FAILED"
    return [row.cell, row.task_id, row.sample_index, *(f or "-" for f in facts), status, verdict]
