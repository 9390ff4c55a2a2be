"""The run's folder while it is being written: its lock, its cells and what they hold."""

import contextlib
import itertools
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from proctor.core.errors import ProctorError
from proctor.core.record import Manifest, Record, SessionInfo, Spent, now
from proctor.options import Options
from proctor.options.models import options_of
from proctor.options.run import DRY_RUN, REDO_ALL
from proctor.results import cost
from proctor.results.dashboard import Dashboard
from proctor.run import resume
from proctor.run.invocation import Invocation
from proctor.run.plan import CellPlan, SavedRow
from proctor.store import Cell, digest, locked, replaced, settings
from proctor.store.cells import cells_in
from proctor.witness.endpoint import endpoint_label

_RESERVE_BYTES = 128 * 2**20

Index = dict[tuple[str, int], SavedRow]


class RunWriter:
    """Writes a run's manifests and records. Only the coordinator has one."""

    def __init__(self, run_dir: Path, options: Options, invocation: Invocation) -> None:
        self.run_dir = run_dir
        self.cells: dict[str, Cell] = {}
        """The cells of this session."""
        self.earlier: dict[str, Cell] = {}
        """The cells that the run had before."""
        self.notes: list[str] = []
        self._options, self._invocation = options, invocation
        self._indexes: dict[str, Index] = {}
        self._dashboards: dict[str, Dashboard] = {}
        self._sessions: dict[str, SessionInfo] = {}
        self._samples_saved: Counter[tuple[str, str]] = Counter()
        self._owners: dict[str, str] = {}
        self._unsealed: dict[str, list[str]] = defaultdict(list)
        self._loaded = False
        self._lock = contextlib.ExitStack()

    def _load(self) -> None:
        if self._loaded:
            return
        writing = not self._options[DRY_RUN]
        if writing:
            self._lock.enter_context(locked(self.run_dir))
        self._loaded = True
        self.earlier = {cell.name: cell for cell in cells_in(self.run_dir)}
        for cell in self.earlier.values() if writing else ():
            cell.join()
            replaced.finish(cell)

    def index(self, manifest: Manifest) -> Index:
        """What a cell holds, by task and sample. Its records are read only the first time."""
        name = manifest.cell
        if name not in self._indexes:
            if not self.run_dir.is_dir():
                return {}
            self._load()
            if before := self.earlier.get(name):
                manifest = replace(manifest, prices=before.manifest.prices | manifest.prices)
            index = self._indexes[name] = {}
            for record in Cell(self.run_dir / name, manifest).all_records():
                row = resume.saved_form(record, manifest)
                if before and resume.may_go_on(record, before.manifest, manifest, self._options):
                    row = replace(row, scorable=False, scoring_key="")
                index[record.task_id, record.sample_index] = row
        return self._indexes[name]

    def check(self, plans: Sequence[CellPlan]) -> list[Cell]:
        """The cells that `--redo-all` must set aside. Without it, any such refuses the resume."""
        self._load()
        for planned in plans:
            self._require_own_cell(planned)
        redo_all, known = self._options[REDO_ALL], self.earlier | self.cells
        changed = {
            name: resume.changes(cell, plans, self._options, resumed=name in self.cells)
            for name, cell in known.items()
        }
        for planned in plans:
            # A second worker may have looked at the records that the first had set aside.
            if not (redo_all and planned.manifest.cell in self.cells):
                changed.setdefault(name := planned.manifest.cell, []).extend(planned.changes)
                known.setdefault(name, Cell(self.run_dir / name, planned.manifest))
        if any(changed.values()) and not redo_all:
            raise resume.refusal(self.run_dir, itertools.chain(*changed.values()), self._invocation)
        return [known[name] for name, found in changed.items() if found]

    def _require_own_cell(self, planned: CellPlan) -> None:
        name = planned.manifest.cell
        if (first := self._owners.setdefault(name.casefold(), planned.owner)) != planned.owner:
            raise ProctorError(
                f"{first} and {planned.owner} would share the cell {name}, and each other's "
                "records. Give one of the tests, benchmarks or harnesses another name."
            )

    def open(self, plans: Sequence[CellPlan]) -> None:
        """Add cells or rows. Nothing is written unless all of them may be resumed."""
        outdated = self.check(plans)
        if not self.cells:
            self._note_kill()
            self._note_broken_seal()
        digest.unseal(self.run_dir)
        for cell in outdated:
            self._set_aside(cell)
        for planned in plans:
            self._add(planned)

    def _note_kill(self) -> None:
        """A session that ended in order left a digest."""
        if (self.run_dir / digest.FILE).exists():
            return
        for cell in self.earlier.values():
            manifest = cell.manifest
            done = sum(record.scored for record in cell.all_records())
            if "digest" not in manifest.lacks and done < manifest.expected_sample_count:
                manifest.kills += 1
                cell.save_manifest()

    def _note_broken_seal(self) -> None:
        """Lost records can be made again, but the run then says so for good. Edits are refused."""
        for path in digest.changed_evidence(self.run_dir):
            if digest.is_readable(self.run_dir / path) and not self._options[REDO_ALL]:
                raise ProctorError(digest.refusal(self.run_dir, path))
            self._unsealed[path.partition("/")[0]].append(path)
        for name, cell in self.earlier.items():
            if lost := self._unsealed.pop(name, None):
                cell.manifest.unsealed += lost
                cell.save_manifest()
                self.notes.append(f"{lost[0]} was lost or changed, so {name} cannot be proven.")

    def add_overhead(self, spent: Spent) -> float:
        """Keep requests that belong to no row with their model's first cell. Gives their cost."""
        own = [cell for cell in self.cells.values() if cost.name_of(cell.manifest) == spent.model]
        if (cell := next(iter(own or self.cells.values()), None)) is None:
            return 0.0
        cell.manifest.overhead = cost.added_up([*cell.manifest.overhead, spent])
        with contextlib.suppress(OSError):  # A full disk is reported when a record fails.
            self._save_manifest(cell)
        return cost.cost_of(spent, cell.manifest.prices) or 0.0

    def _set_aside(self, cell: Cell) -> None:
        """Keep results that were made with other settings, in a run of their own."""
        names = (f"{self.run_dir.name}.replaced-{n}" for n in itertools.count(1))
        folders = map(self.run_dir.with_name, names)
        aside = next(folder for folder in folders if not (folder / cell.name).exists())
        (aside / "images").mkdir(parents=True, exist_ok=True)
        for image in self.run_dir.glob("images/*"):
            with contextlib.suppress(OSError):
                os.link(image, aside / "images" / image.name)
        cell.path.rename(aside / cell.name)
        for known in (self.earlier, self.cells, self._indexes, self._dashboards):
            known.pop(cell.name, None)
        self.notes.append(f"The earlier {cell.name} was made otherwise. It is now in {aside.name}.")

    def _add(self, planned: CellPlan) -> None:
        manifest = replace(planned.manifest, run_id=self.run_dir.name, created_at=now())
        manifest.given = self._invocation.given
        manifest.unsealed = self._unsealed.pop(manifest.cell, [])
        name, index = manifest.cell, self.index(manifest)
        known = self.cells.get(name) or self.earlier.get(name)
        cell = known or Cell(self.run_dir / name, manifest)
        unchanged = False
        if known:
            self._carry_over(known.manifest, manifest, planned.rows, has_records=bool(index))
            unchanged, known.manifest = manifest == known.manifest, manifest
        if manifest.mixed_settings and name not in self.cells:
            self.notes.append(f"{name} mixes rows made with {settings.describe_mixed(manifest)}.")
        if name not in self.cells:
            self._sessions[name] = SessionInfo(
                started_at=self._invocation.started_at,
                command=list(self._invocation.command),
                proctor_version=manifest.proctor_version,
                git_commit=self._invocation.git_commit,
                endpoint=endpoint_label(options_of(self._options, planned.model_name)),
            )
            self._dashboards[name] = Dashboard(cell, {at: row.mark for at, row in index.items()})
            self.cells[name] = cell
        if not unchanged:
            self._save_manifest(cell)
            self._dashboards[name].stale = True

    def _carry_over(self, before: Manifest, new: Manifest, rows: int, *, has_records: bool) -> None:
        ids, samples = new.expected_task_ids, new.num_samples
        new.created_at, new.agent_versions = before.created_at, before.agent_versions
        new.identity, new.prices = before.identity | new.identity, before.prices | new.prices
        new.scorer_name = new.scorer_name or before.scorer_name
        new.model_name, new.sessions = new.model_name or before.model_name, before.sessions
        new.shards = list(dict.fromkeys(before.shards + new.shards))
        if has_records:
            mixed = settings.mixed([before, new], self._options.known)
            # Rows go on under a higher budget, so that leaves nothing mixed.
            raised = resume.BUDGET_FLAGS - before.mixed_settings.keys()
            new.mixed_settings = {flag: seen for flag, seen in mixed.items() if flag not in raised}
        new.overhead, new.kills, new.unsealed = before.overhead, before.kills, before.unsealed
        new.expected_task_ids = before.expected_task_ids
        new.plan(ids, max(samples, before.num_samples))
        # After a rerun of a few rows, `--run-id` alone still means the whole cell.
        if rows < before.expected_sample_count and before.given:
            new.given = before.given

    def _save_manifest(self, cell: Cell) -> None:
        """A command that changes nothing is not listed, so that it leaves the digest as it was."""
        if session := self._sessions.pop(cell.name, None):
            cell.manifest.sessions = [*cell.manifest.sessions, session]
        cell.save_manifest()

    def save(self, record: Record, *, final: bool) -> tuple[float, int]:
        """Gives by how much the row's cost and its tokens have grown."""
        record.run_id = self.run_dir.name
        cell, place = self.cells[record.cell], (record.task_id, record.sample_index)
        if cell.name in self._sessions:
            self._save_manifest(cell)
        apart = cell.save_quickly(record)
        if final and cell.manifest.num_samples > 1:
            self._samples_saved[cell.name, record.task_id] += 1
            if (
                apart
                and self._samples_saved[cell.name, record.task_id] == cell.manifest.num_samples
            ):
                cell.join(record.task_id)
        if record.agent_version and record.agent_version not in cell.manifest.agent_versions:
            versions = [*cell.manifest.agent_versions, record.agent_version]
            cell.manifest.agent_versions = versions
            cell.save_manifest()
            if len(versions) > 1:
                self.notes.append(f"{cell.name} now mixes versions {', '.join(versions)}.")
        if final:
            self._dashboards[record.cell].set(record)
        index = self._indexes[cell.name]
        paid, used = (index[place].cost, index[place].tokens) if place in index else (0, 0)
        row = index[place] = resume.saved_form(record, cell.manifest)
        return max(0.0, (row.cost or 0.0) - (paid or 0.0)), max(0, row.tokens - used)

    def nearly_full(self) -> bool:
        """Whether the disk has only enough room left for the attempts that are in flight."""
        disk = shutil.disk_usage(self.run_dir)
        return disk.free < min(_RESERVE_BYTES, disk.total // 10)

    def write_dashboards(self) -> None:
        for dashboard in self._dashboards.values():
            if dashboard.stale:
                with contextlib.suppress(OSError):  # A full disk is reported when a record fails.
                    dashboard.write()

    def tidy(self) -> None:
        """Bring every file to its final place. What a full disk prevents, the next resume does."""
        for cell in self.cells.values():
            with contextlib.suppress(OSError):
                cell.join()
                replaced.finish(cell)
        self.write_dashboards()

    def close(self) -> None:
        self._lock.close()
