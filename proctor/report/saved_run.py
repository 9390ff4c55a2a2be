"""Opening saved runs: one for a notebook or a script, or several side by side for a report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.core.record import Manifest, Record
from proctor.core.summary import Summary
from proctor.report import exports
from proctor.results.summary import summarize
from proctor.store import Cell, digest, logprobs, open_cells

if TYPE_CHECKING:
    import pyarrow as pa


class SavedRun:
    """A run's results. Each attribute is read from the folder when it is first used."""

    def __init__(self, cells: list[Cell]) -> None:
        self._cells = cells
        self.path: Path = cells[0].run_dir
        """The run's folder, to which every path in a record is relative."""
        self.manifests: list[Manifest] = [cell.manifest for cell in cells]
        """Each cell's plan and settings."""

    def __repr__(self) -> str:
        return f"<SavedRun {self.path}: {', '.join(cell.name for cell in self._cells)}>"

    @cached_property
    def records(self) -> list[Record]:
        """Every attempt that counts, by cell and then in the planned order."""
        return [record for cell in self._cells for record in cell.records()]

    @cached_property
    def summaries(self) -> list[Summary]:
        """Each cell's figures, worked out from its records, so also for an unfinished run."""
        return [summarize(cell) for cell in self._cells]

    @cached_property
    def table(self) -> pa.Table:
        """An Arrow table with a row for each planned attempt, as in `proctor report --csv`."""
        import pyarrow as pa

        rows = []
        for cell in self._cells:
            own = [exports.flat(cell, record) for record in cell.records()]
            rows += [*own, *exports.pending(cell, {(r["task_id"], r["sample_index"]) for r in own})]
        return pa.Table.from_pylist(rows, pa.schema(list(exports.COLUMNS.items())))

    def logprobs(self, records: Iterable[Record] | None = None) -> pa.Table:
        """An Arrow table with a row for each token of these records, or of all.

        Its columns are `cell`, `task_id`, `sample_index`, `call_index`, `token_index`, `token`,
        `logprob`, and the candidates' `top_tokens` and `top_logprobs`.
        """
        import pyarrow as pa

        fields = dict.fromkeys(("cell", "task_id"), pa.string())
        fields |= dict.fromkeys(("sample_index", "call_index", "token_index"), pa.int64())
        fields |= {"token": pa.string(), "logprob": pa.float64()}
        fields |= {"top_tokens": pa.list_(pa.string()), "top_logprobs": pa.list_(pa.float64())}
        schema, batches = pa.schema(fields), []
        for record in self.records if records is None else records:
            rows = []
            for index, (call, token) in enumerate(logprobs.of_record(self.path, record)):
                top = token.top_logprobs or ()
                place = record.cell, record.task_id, record.sample_index, call, index
                lists = [one.token for one in top], [one.logprob for one in top]
                rows.append(
                    dict(zip(fields, (*place, token.token, token.logprob, *lists), strict=True))
                )
            batches.append(pa.RecordBatch.from_pylist(rows, schema))
        return pa.Table.from_batches(batches, schema)

    @cached_property
    def digest(self) -> str:
        """The digest of the whole run's files, as `proctor audit --expect` takes it."""
        return digest.read(self.path)


def load_run(path: str | Path) -> SavedRun:
    """Open a run's folder, its id under `results/`, or one cell's folder. Nothing is changed.

    The result has `records`, `summaries`, an Arrow `table`, `manifests`, `digest`, `path`
    and `logprobs()`.
    """
    cells = open_cells(Path(path).expanduser())
    return SavedRun([Cell(cell.path.absolute(), cell.manifest) for cell in cells])


def cells_of(runs: Sequence[str | Path]) -> list[Cell]:
    """The cells once each. Only this process's copies of their manifests are changed."""
    cells = list({cell.path.resolve(): cell for run in runs for cell in open_cells(run)}.values())
    # Shards and copies share an id, and then only their folders tell them apart.
    homes = Counter(name for name, _ in {(c.manifest.run_id, c.run_dir.resolve()) for c in cells})
    for cell in cells:
        if homes[cell.manifest.run_id] > 1 or not cell.manifest.run_id:
            cell.manifest.run_id = cell.run_dir.as_posix()
    for run_dir in {cell.run_dir for cell in cells}:
        changed = digest.changed_evidence(run_dir)
        for cell in (cell for cell in cells if cell.run_dir == run_dir):
            own = (path for path in changed if path.startswith((f"{cell.name}/", digest.FILE)))
            cell.manifest.unsealed += own
    return cells


def digests(cells: Sequence[Cell]) -> dict[str, str]:
    """The digest of each run that these cells belong to, by its id."""
    folders = {cell.manifest.run_id: cell.run_dir for cell in cells}
    return {run: digest.read(folder) for run, folder in folders.items()}
