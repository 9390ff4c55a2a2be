"""What a run is to do, as its processes and its coordinator tell each other."""

from typing import Literal

from msgspec import Struct

from proctor.core.hosts import Ruling
from proctor.core.record import EarlierAttempt, Manifest, Record
from proctor.store.old_runs import PartialTask


class Key(Struct, frozen=True):
    """Names one row of a run."""

    cell: str
    task_id: str
    sample_index: int


class Claim(Struct):
    """The coordinator's word on what a row still needs, with its saved record if that stands."""

    todo: Literal["nothing", "score", "attempt"]
    """All but `nothing` hold one of the run's slots until `release`."""
    record: Record | None = None
    earlier: list[EarlierAttempt] = []
    """The attempts that a new one follows."""


class SavedRow(Struct, array_like=True, gc=False):
    """As much of a saved record as a resume needs."""

    task_id: str
    sample_index: int
    scorable: bool
    score: float | None
    mark: str
    cost: float | None
    tokens: int
    scoring_key: str
    task_key: str
    partial_task: PartialTask | None
    scorer: tuple[str, str]
    """The name and version of what gave the verdict."""
    hosts: tuple[Ruling, ...]


class CellPlan(Struct):
    """A cell that is about to run, and what was found on comparing it with its saved records."""

    manifest: Manifest
    model_name: str
    rows: int
    owner: str = ""
    """The test and the harness that the cell is of. No two share one."""
    kept: list[tuple[str, int]] = []
    """The selected tasks and samples that need nothing more."""
    changes: list[str] = []
    """What has changed since its records were made, besides its settings."""
    notes: list[str] = []


class Plan(Struct):
    """What was collected. Every worker sends the same one."""

    rows: int
    cells: list[CellPlan]
    """The cells that are known before any fixture has run."""
    notes: list[str]
    ahead: list[list[int]]
    """Positions in the collection of the rows that can run ahead, in groups."""
    in_order: list[int]
    """Positions of the tests that one worker must run, in order."""
    sandboxed: bool = False
    """Whether any attempt is known to open a sandbox."""
    readings: list[str] = []
    """How the user's files were read."""
    unfinished: list[str] = []
    """The test ids of the rows that are not known to be kept."""
