"""The run that `--reuse` or `--replay` names: its cells, its settings and each row's logs."""

from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from proctor.core.errors import AttemptError, ProctorError
from proctor.core.facts import ended_by
from proctor.core.record import Record
from proctor.options import Options
from proctor.options import model as opt
from proctor.options.models import HELPER_MODEL, MODELS
from proctor.store import Cell, wire_log
from proctor.store.artifacts import AttemptFiles
from proctor.store.opening import is_of_this_run, open_named
from proctor.store.settings import with_saved_templates
from proctor.witness.replay import RecordedAttempt, day_of
from proctor.witness.run_files import RunFolder

# What shapes a request although it is no part of a harness, a benchmark or a scorer.
_OF_THE_PROVIDER = (
    opt.PROTOCOL,
    opt.TEMPERATURE,
    opt.TOP_P,
    opt.MAX_TOKENS,
    opt.REASONING_EFFORT,
    opt.EXTRA_BODY,
    opt.MAX_IMAGE_SIDE,
    opt.MAX_IMAGE_BYTES,
    HELPER_MODEL,
    opt.JUDGE_MODEL,
    opt.JUDGE_PROTOCOL,
    opt.JUDGE_EXTRA_BODY,
)


def source_cells(options: Options) -> list[Cell]:
    """The cells of the run that is to be reused or replayed. Raises ProctorError."""
    if options[opt.REUSE] and options[opt.REPLAY]:
        raise ProctorError("Give --reuse, which may ask the provider, or --replay, but not both.")
    option = opt.REPLAY if options[opt.REPLAY] else opt.REUSE
    if not options[option]:
        return []
    given = Path(options[option]).expanduser()
    cells = open_named(options, option)
    if is_of_this_run(cells[0], options):
        raise ProctorError(
            f"--{option.name} {given} is the run that --run-id names. Choose a new --run-id, so "
            "that the recorded run stays as it is."
        )
    if not any((cell.path / wire_log.FOLDER).is_dir() for cell in cells):
        raise ProctorError(
            f"--{option.name} {given} has no wire logs: it is older than they are, made no call, "
            "or was copied without its `wire` folders. Name another run, or leave the option out."
        )
    return cells


def with_recorded_model(options: Options) -> Options:
    """For a replay, the recorded models and sampling wherever the options name none."""
    manifests = [cell.manifest for cell in source_cells(options)]
    if not options[opt.REPLAY]:
        return options
    options = with_saved_templates(options, manifests)
    if MODELS not in options and (saved := manifests[0].files.get(MODELS.name)):
        evaluated = dict.fromkeys(manifest.model_name for manifest in manifests)
        options = options.replace(models=saved, model=options[opt.MODEL] or ",".join(evaluated))
    found: dict[str, object] = {}
    if MODELS in options:
        # The run's own settings, as against an entry's, are those that it was given.
        given = manifests[0].given
        unset = (o for o in _OF_THE_PROVIDER if o not in options and o.name in given)
        return options.replace(**{option.key: given[option.name] for option in unset})
    if opt.MODEL not in options:
        found["model"] = ",".join(dict.fromkeys(m.model for m in manifests if m.model))
    for option in _OF_THE_PROVIDER:
        values = [manifest.settings.get(option.key) for manifest in manifests]
        if option not in options and values.count(values[0]) == len(values):
            found[option.key] = None if values[0] in (option.default, []) else values[0]
    return options.replace(**found)


def _question_of(record: Record) -> list[object]:
    return [record.problem, record.system_prompt, record.earlier_turns]


class RowName(msgspec.Struct, frozen=True):
    """What a row is looked up by in another run."""

    cell: str
    task_id: str
    sample_index: int
    benchmark: str
    harness: str
    model: str

    @classmethod
    def of(cls, record: Record) -> "RowName":
        names = (record.benchmark_name, record.agent_name, record.model)
        return cls(record.cell, record.task_id, record.sample_index, *names)


class RecordedLog(msgspec.Struct, kw_only=True):
    """A row's wire log in one cell of another run, with what its record says, if it has one."""

    run: str
    cell: str
    data: bytes
    attempt_id: str = ""
    digest: str = ""
    question: list[Any] = []
    timed_out: bool = False
    timestamp: str = ""
    score: float | None = None
    reference: str | None = None

    @classmethod
    def of(cls, run: str, data: bytes, record: Record) -> "RecordedLog":
        return cls(
            run=run,
            cell=record.cell,
            data=data,
            attempt_id=record.attempt_id,
            digest=record.wire_digest,
            question=_question_of(record),
            timed_out=ended_by(record.facts) == "timeout",
            timestamp=record.timestamp,
            score=record.score,
            reference=record.ground_truth,
        )

    def attempts(self, record: Record, replaying: bool) -> list[RecordedAttempt]:
        """The attempt that its record is of. Without a record, any that a kill cut short."""
        attempts = wire_log.parse(self.data)
        if self.digest and not any(self.digest in (a.digest, *a.earlier_digests) for a in attempts):
            raise AttemptError(
                f"The wire log of this row in {self.run}/{self.cell} is not what its record says: "
                "it is damaged or was edited. Restore it, or delete it and use --reuse.",
                reason="damaged_wire_log",
            )
        files = AttemptFiles(Path(), self.cell, record.task_id, record.sample_index)
        return [
            RecordedAttempt(
                attempt,
                self.run,
                [files.spare_logprobs(attempt.attempt_id)]
                + [files.logprobs, files.sidecar("logprobs")] * (attempt is attempts[-1]),
                replayed=replaying,
                same_question=replaying and self.question == _question_of(record),
                timed_out=self.timed_out,
                day=day_of(self.timestamp),
                score=self.score if self.reference == record.ground_truth else None,
            )
            for attempt in reversed(attempts)
            if self.attempt_id in ("", attempt.attempt_id)
        ]


class RecordedRun:
    """The run that `--reuse` or `--replay` names. The coordinator reads it for every worker."""

    def __init__(self, options: Options) -> None:
        self._options = options

    @cached_property
    def _cells(self) -> list[Cell]:
        return source_cells(self._options)

    def folder(self) -> RunFolder:
        return RunFolder(self._cells[0].run_dir)

    async def logs(self, row: RowName) -> list[RecordedLog]:
        """The row's logs, that of the cell most like its own first."""

        def unlike(cell: Cell) -> tuple[bool, ...]:
            manifest = cell.manifest
            return (
                cell.name != row.cell,
                manifest.model != row.model,
                manifest.agent_name != row.harness,
            )

        # Two settings of one benchmark may share their ids, and only a request tells them apart.
        cells = [c for c in self._cells if c.manifest.benchmark_name == row.benchmark]
        found = (self._log(cell, row) for cell in sorted(cells or self._cells, key=unlike))
        return [log for log in found if log]

    def _log(self, cell: Cell, row: RowName) -> RecordedLog | None:
        files = AttemptFiles(cell.run_dir, cell.name, row.task_id, row.sample_index)
        if not (data := wire_log.read_bytes(files.log_path)):
            return None
        run = cell.run_dir.resolve().name
        if not (record := cell.read(row.task_id).get(row.sample_index)):
            return RecordedLog(run=run, cell=cell.name, data=data)
        if record.score_status == "audit_failed" and not self._options[opt.REPLAY]:
            return None
        log = RecordedLog.of(run, data, record)
        log.cell, log.question = cell.name, log.question * (record.agent_name == row.harness)
        return log
