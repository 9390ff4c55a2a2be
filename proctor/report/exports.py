"""A row for each attempt, as CSV, JSONL or Parquet. All three are written as records arrive."""

import csv
import io
import os
import sys
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from proctor.core.files import json_line
from proctor.core.provenance import doubts
from proctor.core.record import Json, Record
from proctor.results import agents, cost
from proctor.results.summary import (
    BREAKDOWNS,
    budget_that_ended,
    confidence,
    first_try,
    groups_of,
    outcome,
    reused_replies,
)
from proctor.store import Cell

COLUMNS = {
    **dict.fromkeys(["run_id", "cell", "benchmark_name", "setting", "agent_name"], "string"),
    **dict.fromkeys(["model", "task_id"], "string"),
    "sample_index": "int64",
    **dict.fromkeys([*BREAKDOWNS, "outcome", "score_status"], "string"),
    "score": "float64",
    **dict.fromkeys(["correct", "undecided", "is_sample"], "bool"),
    **dict.fromkeys(["predicted", "ground_truth", "rationale", "failure_reason"], "string"),
    **dict.fromkeys(["finish_reason", "error", "failed_gates"], "string"),
    **dict.fromkeys(["prompt_tokens", "completion_tokens", "reasoning_tokens"], "int64"),
    **dict.fromkeys(["cost", "wall_time_sec", "mean_entropy", "confidence"], "float64"),
    **dict.fromkeys(["problem", "raw_output", "record_path", "model_name"], "string"),
    "metrics": "string",
    **dict.fromkeys(["first_try_score", "spent"], "float64"),
    **dict.fromkeys(["cached_tokens", "reused_replies"], "int64"),
    "must_pass": "bool",
    **dict.fromkeys(["planned_rows", "dataset_rows"], "int64"),
    **dict.fromkeys(
        ["dataset_part", "dataset_revision", "ended_by_budget", "not_proven"], "string"
    ),
    **dict.fromkeys(["steps", "requests", "tool_calls", "failed_calls", "unknown_calls"], "int64"),
    **dict.fromkeys(["invalid_calls", "repeated_calls"], "int64"),
    **dict.fromkeys(["calls_by_tool", "ending"], "string"),
}
"""Each column with its Arrow type."""

_SPREADSHEET_CELL = 32_000
"""Excel holds 32,767 UTF-16 units, and spills the rest into cells that nothing has guarded."""
_FORMULA_STARTS = tuple("=+-@＝＋－＠")
_TOKENS = ("prompt_tokens", "completion_tokens", "reasoning_tokens", "cached_tokens")
_BATCH = 500

Write = Callable[[Json], object]


def flat(cell: Cell, record: Record) -> Json:
    manifest, usage, entropy = cell.manifest, record.token_usage, record.token_entropy_stats
    reason = record.facts.get("failure_reason")
    tools = dict(agents.calls_by_tool(record))
    worked_out = {
        **{n: getattr(manifest, n) for n in ("run_id", "benchmark_name", "setting", "agent_name")},
        **{n: getattr(usage, n) for n in _TOKENS},
        **dict.fromkeys(BREAKDOWNS),
        **agents.activity(record),
        "calls_by_tool": json_line(tools).decode().strip() if tools else None,
        "ending": agents.ending(record),
        **dict(groups_of(record)),
        "completion_tokens": usage.output_tokens,
        "planned_rows": len(manifest.expected_task_ids),
        "dataset_rows": manifest.dataset.rows,
        "dataset_part": manifest.dataset.part or None,
        "dataset_revision": manifest.dataset.revision,
        "ended_by_budget": budget_that_ended(record) or None,
        "not_proven": "; ".join(doubts(record) if record.scored else ()) or None,
        "cell": cell.name,
        "model": record.model or manifest.model,
        "outcome": outcome(record),
        "undecided": bool(record.score_metadata.get("undecided")),
        "is_sample": manifest.dataset.is_sample,
        "failure_reason": str(reason) if reason else None,
        "error": record.error.error if record.error else None,
        "failed_gates": ",".join(n for n, gate in record.gates.items() if gate.status == "failed"),
        "cost": cost.answer_cost(record, manifest),
        "spent": cost.record_cost(record, manifest),
        "model_name": cost.name_of(manifest),
        "metrics": json_line(record.metrics).decode().strip() if record.metrics else None,
        "first_try_score": first_try(record),
        "reused_replies": reused_replies(record),
        "mean_entropy": entropy.mean if entropy.n_tokens else None,
        "confidence": confidence(record),
        "record_path": f"{cell.name}/tasks/{cell.task_file(record.task_id).name}",
    }
    return {n: worked_out[n] if n in worked_out else getattr(record, n) for n in COLUMNS}


def pending(cell: Cell, seen: Container[tuple[str, int]]) -> Iterator[Json]:
    """A row for each planned attempt that is not among those seen, by task and sample."""
    for task_id in cell.manifest.expected_task_ids:
        for sample in range(cell.manifest.num_samples):
            if (task_id, sample) not in seen:
                blank = Record(task_id=task_id, sample_index=sample, score_status="not_scored")
                yield flat(cell, blank) | {
                    "outcome": "pending",
                    "record_path": None,
                    "ending": None,
                }


def inert(value: object) -> object:
    """A value that a spreadsheet will show and not run."""
    if not isinstance(value, str):
        return value
    text = value.replace("\0", "\ufffd")
    if len(text) > _SPREADSHEET_CELL // 2 and len(wide := text.encode("utf-16-le")) > (
        room := 2 * _SPREADSHEET_CELL
    ):
        text = wide[:room].decode("utf-16-le", "ignore") + " [cut: --jsonl has all of it]"
    first = next((c for c in text if c.isprintable() and not c.isspace()), "")
    return f"'{text}" if first in _FORMULA_STARTS or text.startswith(("\t", "\r")) else text


@contextmanager
def _csv(file: BinaryIO) -> Iterator[Write]:
    # Without the byte-order mark Excel reads UTF-8 as a local code page.
    stream = io.TextIOWrapper(file, "utf-8-sig", newline="")
    try:
        csv.writer(stream).writerow(COLUMNS)
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
        yield lambda row: writer.writerow(map(inert, row.values()))
    finally:
        stream.detach()


@contextmanager
def _jsonl(file: BinaryIO) -> Iterator[Write]:
    yield lambda row: file.write(json_line(row))


@contextmanager
def _parquet(file: BinaryIO) -> Iterator[Write]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    schema = pa.schema(list(COLUMNS.items()))
    batch: list[Json] = []

    def flush() -> None:
        writer.write_table(pa.Table.from_pylist(batch, schema))
        batch.clear()

    def write(row: Json) -> None:
        if len(batch) == _BATCH:
            flush()
        batch.append(row)

    with pq.ParquetWriter(file, schema, compression="zstd") as writer:
        yield write
        flush()


FORMATS = {"csv": _csv, "jsonl": _jsonl, "parquet": _parquet}


@contextmanager
def output(path: Path | None) -> Iterator[BinaryIO]:
    """A file that replaces `path` only once it is whole, or standard output for None."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if path.exists() and not path.is_file():  # A pipe or a device must not be replaced.
        with path.open("wb") as stream:
            yield stream
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary.open("wb") as file:
            yield file
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)
