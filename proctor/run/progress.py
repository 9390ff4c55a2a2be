"""How far a run has come: its counts, and the lines that show them."""

import time
from dataclasses import dataclass, field

from proctor.core.record import Manifest
from proctor.results.figures import money, up_to
from proctor.run.plan import SavedRow


@dataclass
class _Cell:
    total: int
    is_sample: bool
    scores: dict[tuple[str, int], float | None] = field(default_factory=dict)
    errors: int = 0
    points: float = 0.0

    def parts(self, total: int) -> list[str]:
        parts = [f"{len(self.scores)}/{total} {'sample rows ' if self.is_sample else ''}done"]
        # No interval: rows come in the dataset's order, so these are no sample of the rest.
        if self.scores:
            low, high = (max(0, self.points + n) / len(self.scores) for n in (0, self.errors))
            parts.append(f"accuracy so far {up_to(low, high)}")
        return [*parts, _errors(self.errors)]


class Progress:
    """Counts the rows of this pytest session as they end. Another thread may read it."""

    def __init__(self) -> None:
        self.total = 0
        self.kept = 0
        self.activity = ""
        """What every row is waiting for, if anything."""
        self.spent = 0.0
        self.cap: float | None = None
        self._cells: dict[str, _Cell] = {}
        self._started = 0.0

    @property
    def done(self) -> int:
        return sum(len(cell.scores) for cell in list(self._cells.values()))

    @property
    def errors(self) -> int:
        return sum(cell.errors for cell in list(self._cells.values()))

    def start_clock(self) -> None:
        self._started = time.monotonic()

    def open(self, manifest: Manifest, rows: int) -> None:
        self._cells.setdefault(manifest.cell, _Cell(rows, manifest.dataset.is_sample))

    def add(self, name: str, row: SavedRow, *, kept: bool = False) -> None:
        cell, place = self._cells[name], (row.task_id, row.sample_index)
        if place in cell.scores:
            cell.errors -= cell.scores[place] is None
            cell.points -= cell.scores[place] or 0.0
        else:
            self.kept += kept
        cell.scores[place] = row.score
        cell.errors += row.score is None
        cell.points += row.score or 0.0

    def line(self) -> str:
        """The whole run. An accuracy over several cells would mean nothing, so it has none then."""
        cells, done = list(self._cells.values()), self.done
        if len(cells) == 1:
            parts = cells[0].parts(self.total)
        else:
            samples = "sample rows " if cells and all(cell.is_sample for cell in cells) else ""
            parts = [f"{done}/{self.total} {samples}done", _errors(self.errors)]
        if self.spent or self.cap is not None:
            parts.append(
                f"spent {money(self.spent)}"
                + ("" if self.cap is None else f" of {money(self.cap)}")
            )
        made, left = done - self.kept, self.total - done
        if self.activity:
            parts.append(self.activity)
        elif made > 0 and left > 0:
            parts.append(f"{_duration((time.monotonic() - self._started) / made * left)} left")
        return " | ".join(parts)

    def cell_lines(self) -> list[str]:
        """One for each cell, where there are several. Those that have rows to come are first."""
        cells = sorted(dict(self._cells).items(), key=lambda c: len(c[1].scores) >= c[1].total)
        width = max((len(name) for name, _ in cells), default=0)
        lines = [f"  {name:{width}}  {' | '.join(cell.parts(cell.total))}" for name, cell in cells]
        return lines if len(lines) > 1 else []


def _errors(count: int) -> str:
    return f"{count} error{'' if count == 1 else 's'}"


def _duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return (
        f"{hours}h {minutes:02}m" if hours else f"{minutes}m {rest:02}s" if minutes else f"{rest}s"
    )
