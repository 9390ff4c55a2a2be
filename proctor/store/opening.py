"""Opening whatever a user names as a run."""

from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.options import Option, Options
from proctor.options.run import OUTPUT_DIR, RUN_ID
from proctor.store.cells import MANIFEST, Cell, cells_in
from proctor.store.recording import as_run, is_recording


def open_cells(target: str | Path) -> list[Cell]:
    """The cells that a user means by a run's folder, a cell's, a recording or a run's id."""
    path = Path(target)
    if not path.exists() and (Path("results") / path).is_dir():
        path = Path("results") / path
    if path.is_file():
        raise ProctorError(f"{target} is a file. Only `audit`, `report` and --replay take a pack.")
    if is_recording(path):
        return [Cell(cell.path, cell.manifest, path) for cell in cells_in(as_run(path))]
    if (path / MANIFEST).is_file():
        return [Cell.open(path if path.name not in ("", "..") else path.resolve())]
    if cells := cells_in(path):
        return cells
    runs = sorted({str(file.parent.parent) for file in path.glob(f"*/*/{MANIFEST}")})
    hint = f"Did you mean {runs[-1]}?" if runs else "Give a folder such as results/<run-id>."
    raise ProctorError(f"There is no run at {target}. {hint}")


def open_named(options: Options, option: Option[str]) -> list[Cell]:
    """The cells of the run that an option names, by its path or by its id in `--output-dir`."""
    given = Path(options[option]).expanduser()
    beside = Path(options[OUTPUT_DIR]) / given
    try:
        return open_cells(beside if not given.exists() and beside.exists() else given)
    except ProctorError as error:
        raise ProctorError(f"--{option.name}: {error}") from error


def is_of_this_run(cell: Cell, options: Options) -> bool:
    """Whether it lies in the run that `--run-id` names."""
    own = Path(options[OUTPUT_DIR], options[RUN_ID]).resolve()
    return bool(options[RUN_ID]) and cell.run_dir.resolve() == own
