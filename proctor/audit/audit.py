"""Working a saved run's figures out again from its evidence. See docs/audit.md."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from proctor.audit import records, run_files, wire_logs
from proctor.audit.findings import Audit, AuditedRow, Finding, Unproven
from proctor.core import registry
from proctor.core.provenance import doubts
from proctor.core.record import Manifest, Record, now
from proctor.core.summary import Summary
from proctor.results.figures import percent
from proctor.results.summary import summarize
from proctor.store import MANIFEST, Cell, digest, open_cells, readiness, settings
from proctor.store.readiness import Readiness
from proctor.store.wire_log import THIS_RUN

_MISSING = {"row_exists": "The row has no readable record. Resume the run."}
_PREFLIGHT_NOTES = {
    "skipped": "Whether the server takes in images was not checked (--no-preflight).",
    "counted": "The model misread the preflight's number, but the server counted its image.",
}


@dataclass(frozen=True)
class Expectations:
    """What to hold a run against once it has ended."""

    digest: str = ""
    """The one that was published."""
    scorers: Sequence[str] = ()
    """The user's own, as module:name."""
    tasks: Callable[[Manifest], records.Tasks | None] | None = None
    """A cell's rows as its dataset has them."""
    strict: bool = False
    """Whatever cannot be proven counts as wrong."""


def locate(target: str | Path) -> Path:
    """The folder of the run or cell that a user means. A readiness run may have no cell yet."""
    for path in (Path(target), Path("results", target)):
        if (path / readiness.FILE).is_file() or (path / MANIFEST).is_file():
            return path.resolve()
        if path.exists():
            break
    return open_cells(target)[0].run_dir.resolve()


def audit(folder: Path, expected: Expectations | None = None) -> Audit:
    """Audit every planned row of a run or a cell, and the evidence that it rests on.

    Without `expected`, the run is still being written: its verdicts were only just given, and it
    has no summaries or digest yet.
    """
    is_cell = (folder / MANIFEST).is_file()
    run_dir = folder.parent if is_cell else folder
    auditor = _Auditor(run_dir, expected)
    # A folder with records and no manifest must not slip out of the audit.
    folders = [path.parent for name in (MANIFEST, "tasks") for path in run_dir.glob(f"*/{name}")]
    cells = {path.name: Cell.open(path) for path in ([folder] if is_cell else sorted({*folders}))}
    pilot = None if is_cell else Readiness.load(run_dir)
    if pilot:
        auditor.audit_readiness(pilot, cells)
    for name, cell in cells.items():
        auditor.audit_cell(cell, pilot.rows.get(name, ()) if pilot else ())
    if expected:
        auditor.audit_digest(list(cells.values()), folder.name if is_cell else "", expected.digest)
    return auditor.conclude()


class _Auditor:
    def __init__(self, run_dir: Path, expected: Expectations | None) -> None:
        self._run_dir, self._expected = run_dir, expected
        self._audit = Audit(run_id=run_dir.name, timestamp=now())
        self._unproven = Unproven()
        self._files = records.FileAuditor(run_dir)
        self._rows: dict[tuple[str, str, int], tuple[AuditedRow, str | None]] = {}
        """Each row, and the file that holds its record."""

    def audit_readiness(self, pilot: Readiness, cells: dict[str, Cell]) -> None:
        for name in readiness.STAGES:
            stage = pilot.stages.get(name)
            if stage is None or not stage.passed:
                message = stage.message if stage else "This stage did not run. Run all of smokes/."
                self._audit.findings.append(Finding(kind=name, message=message))
                break
            self._audit.note(stage.message)
        for name, task_ids in pilot.rows.items():
            for task_id in () if name in cells else task_ids:
                row = AuditedRow(cell=name, task_id=task_id, sample_index=0)
                self._rows[name, task_id, 0] = row, None
                if not pilot.stopped():  # Or else the stage's own finding says why, once.
                    self._fail((name, task_id, 0), _MISSING)

    def audit_cell(self, cell: Cell, also_planned: Sequence[str]) -> None:
        found, expected = self._audit, self._expected
        tasks = expected.tasks(cell.manifest) if expected and expected.tasks else None
        endings, preflights = set(), set()
        for task_id in dict.fromkeys([*cell.manifest.expected_task_ids, *also_planned]):
            samples, file = cell.read(task_id), f"{cell.name}/tasks/{cell.task_file(task_id).name}"
            for index in sorted({*range(cell.manifest.num_samples), *samples}):
                row = AuditedRow(cell=cell.name, task_id=task_id, sample_index=index, passed=True)
                key, record = (cell.name, task_id, index), samples.get(index)
                self._rows[key] = row, file
                self._fail(key, self._problems(cell, record, tasks) if record else _MISSING)
                if record:
                    row.describe(record)
                    endings.add(row.failure_reason)
                    preflights.add(record.facts.get("image_preflight"))
                    for note in _notes(record):
                        found.note(note)
        if endings == {"timeout"}:
            message = "Every row ran out of time, so none shows that an answer can arrive."
            found.findings.append(
                Finding(kind="some_row_finished", message=message, cell=cell.name)
            )
        found.findings += run_files.audit_plan(cell)
        for file in cell.manifest.unsealed:
            message = f"{file} was changed or lost after the run had ended, and the run resumed."
            found.findings.append(Finding(kind="digest", message=message, cell=cell.name))
        if preflights & {"read", "counted"}:
            self._audit_preflight(cell)
        if expected:
            wrong = asyncio.run(records.audit_verdicts(cell, expected.scorers, self._unproven))
            for (task_id, index), message in wrong.items():
                self._fail((cell.name, task_id, index), {"verdict": message})
            self._audit_summary(cell)
            if expected.tasks and not tasks:
                found.unproven.append(f"The rows of {cell.name}: --data does not name them.")

    def _problems(self, cell: Cell, record: Record, tasks: records.Tasks | None) -> dict[str, str]:
        """What is wrong with a record, by the kind of finding."""
        problems = dict(wire_logs.problems(record, self._run_dir, self._unproven))
        if record.check and "wire_log" not in problems:
            records.search_again(record, self._run_dir, tasks)
        self._unproven.update(doubts(record) if record.scored else ())
        problems = self._files.problems(record, cell.manifest.settings) | problems
        if unlike := records.unlike_plan(cell, record):
            problems["plan"] = unlike
        if tasks and (unlike := records.unlike_dataset(record, tasks)):
            problems["dataset"] = unlike
        return problems

    def _fail(self, key: tuple[str, str, int], problems: dict[str, str]) -> None:
        row, file = self._rows[key]
        where = {"cell": row.cell, "task_id": row.task_id, "file": file}
        for kind, message in problems.items():
            row.passed = False
            finding = Finding(kind=kind, message=message, sample_index=row.sample_index, **where)
            self._audit.findings.append(finding)

    def _audit_preflight(self, cell: Cell) -> None:
        for finding in run_files.audit_preflight(cell):
            lost = not (self._run_dir / str(finding.file)).exists()
            if lost and "preflight" in cell.manifest.lacks:
                self._audit.unproven.append(f"The preflight of {cell.name}: it was not kept.")
            elif finding not in self._audit.findings:
                self._audit.findings.append(finding)

    def _audit_summary(self, cell: Cell) -> None:
        found, summary, manifest = self._audit, summarize(cell), cell.manifest
        found.findings += run_files.audit_summary(cell, summary)
        if summary["metrics"] and manifest.benchmark_name not in registry.names("benchmarks"):
            found.unproven.append(
                f"The metrics of {cell.name}: {manifest.benchmark_name} is not installed."
            )
        if mixed := settings.describe_mixed(manifest):
            found.note(f"{cell.name} mixes rows made with {mixed}.")
        found.note(_second_tries(summary))

    def audit_digest(self, cells: Sequence[Cell], only_cell: str, published: str) -> None:
        found, current = self._audit, digest.compute(self._run_dir)
        found.digest = current.digest
        required = any("digest" not in cell.manifest.lacks for cell in cells)
        changed = set()
        for finding in run_files.audit_digest(self._run_dir, current, required=required):
            folder, slash, _ = str(finding.file).partition("/")
            if not (only_cell and slash and folder != only_cell):
                found.findings.append(finding)
                changed.add(finding.file)
        for row, file in self._rows.values():
            row.passed &= file not in changed
        if not required and not (self._run_dir / digest.FILE).exists():
            found.unproven.append("Whether a file was edited: the run saved no digest.")
        if published and published != current.digest:
            message = f"The run's digest is {current.digest}, not {published}. It is not that run."
            found.findings.append(Finding(kind="expected_digest", message=message))

    def conclude(self) -> Audit:
        found = self._audit
        found.rows = [row for row, _ in self._rows.values()]
        if not found.rows and not found.findings:
            found.findings.append(Finding(kind="row_exists", message="The run planned no rows."))
        found.unproven += self._unproven.lines()
        if self._expected and self._expected.strict:
            found.findings += [Finding(kind="strict", message=line) for line in found.unproven]
        found.rows_expected, found.rows_passed = len(found.rows), sum(r.passed for r in found.rows)
        found.audit_failure_count, found.audit_passed = len(found.findings), not found.findings
        found.outcome = "wrong" if found.findings else "not_proven" if found.unproven else "proven"
        found.audit_passed &= not found.unproven
        return found


def _second_tries(summary: Summary) -> str:
    if not (count := summary["second_tries"]):
        return ""
    return (
        f"In {summary['cell']}, {count} row{'s were' if count > 1 else ' was'} asked again after "
        f"the model had answered. The first-try accuracy is "
        f"{percent(summary['first_try_accuracy'])}, against {percent(summary['accuracy'])}."
    )


def _notes(record: Record) -> Iterator[str]:
    yield from map(str, record.facts.get("sandbox_warnings") or ())
    yield _PREFLIGHT_NOTES.get(str(record.facts.get("image_preflight")), "")
    for source in {exchange.reused_from for exchange in record.exchanges} - {"", THIS_RUN}:
        yield f"Some replies were taken from the run {source}, and not from a provider."
