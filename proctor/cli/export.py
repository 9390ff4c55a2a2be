"""`proctor export`: write a run in the layout of its benchmark's own tools.

An exporter is a module in the entry point group `proctor.exporters`, under its benchmark's name.
It has `configure(parser)`, and `export(run, arguments)`, which returns the exit code.
"""

import argparse
from pathlib import Path

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.report.saved_run import load_run
from proctor.store import logprobs, open_cells
from proctor.store.artifacts import AttemptFiles


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run's folder or id, or a cell")
    parser.add_argument(
        "-o",
        "--output",
        metavar="DIR",
        type=Path,
        default=Path("runs"),
        help="the folder to write in (default: %(default)s)",
    )
    parser.add_argument(
        "--logprobs",
        metavar="FOLDER",
        type=Path,
        help="write the logprobs of any benchmark there, as AlphaDiana's logprobs/ and "
        "logprobs_int16/; of several cells, each gets a folder",
    )
    for name in registry.names("exporters"):
        registry.load("exporters", name).configure(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.logprobs:
        return _export_logprobs(arguments.run, arguments.logprobs)
    run, known = load_run(arguments.run), registry.names("exporters")
    names = sorted({manifest.benchmark_name for manifest in run.manifests}.intersection(known))
    if not names:
        raise ProctorError(
            f"{arguments.run} has no cell of a benchmark with a layout of its own "
            f"({', '.join(known)}). For other benchmarks, use `proctor report`."
        )
    return max(int(registry.load("exporters", name).export(run, arguments)) for name in names)


def _export_logprobs(run: str, output: Path) -> int:
    written, cells = 0, open_cells(run)
    for cell in cells:
        if output.resolve().is_relative_to(cell.run_dir.resolve()):
            raise ProctorError(
                f"{output} is inside the run, which must not change. Give another folder."
            )
        for record in (record for record in cell.records() if record.logprob_files):
            folder = cell.path.name if cells[1:] else "."
            files = AttemptFiles(output, folder, record.task_id, record.sample_index)
            floats, ints = (output / files.sidecar(n) for n in ("logprobs", "logprobs_int16"))
            logprobs.write_sidecars(logprobs.of_record(cell.run_dir, record), floats, ints)
            written += 1
    if not written:
        raise ProctorError(
            f"{run} has no logprobs. Its provider gave none, or none were asked for."
        )
    print(f"Wrote the logprobs of {written:,} attempts to {output}.")
    return 0
