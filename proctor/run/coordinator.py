"""The one owner of a run: it writes the records and shares out the slots, whoever does the work."""

import asyncio
import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from proctor.core.errors import RunStopped, cannot_write
from proctor.core.record import INTERRUPTED, Manifest, Record, Spent
from proctor.options import Options
from proctor.options.models import evaluated_names, options_of
from proctor.options.run import CONCURRENCY, REDO_ALL
from proctor.run.budget import Budget
from proctor.run.invocation import Invocation
from proctor.run.open_files import make_room
from proctor.run.plan import CellPlan, Claim, Key, Plan, SavedRow
from proctor.run.progress import Progress
from proctor.run.resume import saved_form
from proctor.run.writer import RunWriter
from proctor.store import replaced
from proctor.store.artifacts import AttemptFiles
from proctor.witness.shared import Shared


@dataclass
class _Held:
    claim: Claim
    slots: asyncio.Semaphore
    keeps_earlier: bool = False
    """The row has a sound record, which only an attempt that the model answered may replace."""
    paid: float = 0.0
    tokens: int = 0
    """With `paid`, what the row has spent under this claim."""


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise cannot_write(error) from None


class Coordinator:
    """Holds what a run's processes share: its records, slots, budget and endpoints.

    All of it runs on one event loop. A worker holds it by proxy, and calls what is `async`.
    """

    shared: Shared

    def __init__(
        self,
        options: Options,
        run_dir: Path,
        concurrency: int,
        invocation: Invocation | None = None,
    ) -> None:
        self.options, self.run_dir, self.progress = options, run_dir, Progress()
        show = partial(setattr, self.progress, "activity")
        self.shared = Shared(options, run_dir, show, self.progress.start_clock)
        self.shared.on_overhead = self._add_overhead
        self.invocation = invocation or Invocation()
        self.writer = RunWriter(run_dir, options, self.invocation)
        self.budget = Budget(options)
        self.plan: Plan | None = None
        self.concurrency = {
            name: options_of(options, name)[CONCURRENCY] or concurrency
            for name in evaluated_names(options)
        }
        """By model. Each has slots of its own, so that one which hangs holds up no other."""
        self.stopped = ""
        """Why the run is ending early."""
        self.stopped_models: dict[str, str] = {}
        """Why each of these models is, where the run has several."""
        self.on_stop: list[Callable[[str], None]] = []
        """Each is given the model's name, or "" for the whole run."""
        self.on_start: list[Callable[[], None]] = []
        self.warnings: dict[str, None] = {}
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._models: dict[str, str] = {}
        self._held: dict[Key, _Held] = {}
        self._redone: set[Key] = set()
        self._sure: set[Key] = set()
        self._counted: set[str] = set()
        self.replayed_loosely: dict[str, str] = {}
        """The first difference of each row whose agent's requests were matched by position."""
        self._drawing: asyncio.Task[None] | None = None

    @property
    def started(self) -> bool:
        """Whether there is anything to close."""
        return bool(self.plan or self.shared.serving)

    async def survey(self, manifest: Manifest) -> list[SavedRow]:
        """What the run already holds for a cell."""
        with _writing():
            return list(self.writer.index(manifest).values())

    async def unconfirmed(self, key: Key) -> Record | None:
        """A record from an earlier session, unless some process has run its row again already."""
        cell = self.writer.earlier.get(key.cell)
        return (
            cell.sample(key.task_id, key.sample_index) if cell and key not in self._sure else None
        )

    async def confirm(self, key: Key) -> None:
        self._sure.add(key)

    async def declare(self, plan: Plan) -> None:
        """Open the run. Raises ProctorError if it cannot be resumed with these settings."""
        if self.plan is None:
            if plan.cells:
                self._open(plan.cells)
            if plan.rows:
                self._make_slots(plan)
                self._drawing = asyncio.create_task(self._draw())
            self.plan, self.progress.total = plan, plan.rows
            self.progress.start_clock()
            for listener in self.on_start:
                listener()

    def _make_slots(self, plan: Plan) -> None:
        wanted = sum(self.concurrency.values())
        room = make_room(wanted, sandboxed=plan.sandboxed)
        if room < wanted:
            self.concurrency = {k: max(1, n * room // wanted) for k, n in self.concurrency.items()}
            plan.notes.append(
                f"The limit on open files leaves room for {room} attempts at once, not {wanted}, "
                "so the concurrency is lowered. Raise the limit with `ulimit -n`."
            )
        self._slots = {name: asyncio.Semaphore(n) for name, n in self.concurrency.items()}

    async def open_cell(self, planned: CellPlan) -> None:
        """Add a cell or its rows, under the same conditions as `declare`."""
        self._open([planned])

    def _open(self, plans: Sequence[CellPlan]) -> None:
        writer = self.writer
        with _writing():
            writer.open(plans)
            for planned in plans:
                index = writer.index(planned.manifest)
                self._models[planned.manifest.cell] = planned.model_name
                self.warnings |= dict.fromkeys(planned.notes if self.plan else ())
                self.progress.open(planned.manifest, planned.rows)
                for place in () if self.options[REDO_ALL] else planned.kept:
                    self.progress.add(planned.manifest.cell, index[place], kept=True)
            others = writer.earlier if self.budget.capped else {}
            for name, cell in (others | writer.cells).items():
                if name not in self._counted:
                    self._counted.add(name)
                    self.budget.add_earlier(cell.manifest, writer.index(cell.manifest).values())
        self.progress.spent, self.progress.cap = self.budget.money.spent, self.budget.money.cap

    def _add_overhead(self, spent: Spent) -> None:
        self.budget.add(self.writer.add_overhead(spent), spent.usage.total_tokens or 0)

    async def _draw(self) -> None:
        while True:
            self.writer.write_dashboards()
            await asyncio.sleep(1)

    async def claim(self, key: Key, scoring_key: str) -> Claim:
        """Say what the row still needs, and wait for a slot if it needs one. Raises RunStopped."""
        cell, model = self.writer.cells[key.cell], self._models[key.cell]
        saved = self.writer.index(cell.manifest).get((key.task_id, key.sample_index))
        record = await self.saved(key) if saved else None
        redo = self.options[REDO_ALL] and key not in self._redone
        sound = bool(record and saved and saved.scorable)
        if record and saved and saved.scoring_key == scoring_key and not redo:
            self.progress.add(key.cell, saved, kept=True)
            return Claim("nothing", record)
        self._raise_if_stopped(model)
        await self._slots[model].acquire()
        claim = Claim("score", record) if sound and not redo else Claim("attempt")
        try:
            self._raise_if_stopped(model)
            if self.writer.nearly_full():
                await self.stop("The disk of --output-dir is nearly full. Free some space.")
            elif reason := (
                self.budget.used_up() if claim.record else await self.budget.admit(key.cell)
            ):
                await self.stop(reason)
            else:
                self._held[key] = _Held(claim, self._slots[model], sound and redo)
            self._raise_if_stopped(model)
            if record and claim.todo == "attempt":
                with _writing():
                    claim.earlier = [*record.earlier_attempts, replaced.back_up(cell, record)]
                if record.scorable and not (sound or redo):  # Its budget has been raised.
                    claim.earlier[-1].continued, claim.earlier[-1].answered = True, False
        except BaseException:
            if key in self._held:
                await self.release(key)
            else:
                self._slots[model].release()
            raise
        return claim

    def _raise_if_stopped(self, model_name: str) -> None:
        if reason := self.stopped or self.stopped_models.get(model_name):
            raise RunStopped(reason)

    async def save(self, record: Record, final: bool) -> None:
        """A record that is not final keeps a paid reply safe while it is being scored."""
        key = Key(record.cell, record.task_id, record.sample_index)
        held, stored = self._held.get(key), record
        if held and held.keeps_earlier and not replaced.answered(record):
            stored = await self.saved(key) or record
            stored.spending = record.spending or stored.spending
            note = "Where a new attempt got no answer, --redo-all has kept the earlier record."
            self.warnings[note] = None
        elif self.options[REDO_ALL]:
            self._redone.add(key)
        with _writing():
            paid, tokens = self.writer.save(stored, final=final)
        self.budget.add(paid, tokens)
        self._sure.add(key)
        if differences := record.facts.get("replay_differences"):
            self.replayed_loosely[record.task_id] = differences[0]
        if stored.score_status not in INTERRUPTED and (
            stored.logprobs_file or stored.earlier_attempts
        ):
            files = AttemptFiles(self.run_dir, key.cell, key.task_id, key.sample_index)
            files.drop_spare_logprobs()
        if held:
            held.paid, held.tokens = held.paid + paid, held.tokens + tokens
        if final:
            if held and held.claim.todo == "attempt":
                manifest = self.writer.cells[key.cell].manifest
                self.budget.learn(record, manifest, held.paid, held.tokens)
            self.progress.add(record.cell, saved_form(record))
            self.progress.spent = self.budget.money.spent
            self.warnings |= dict.fromkeys(record.facts.get("sandbox_warnings", ()))
            self.warnings |= dict.fromkeys(record.facts.get("warnings", ()))

    async def release(self, key: Key) -> None:
        if held := self._held.pop(key, None):
            held.slots.release()
            if held.claim.todo == "attempt":
                self.budget.release(key.cell)
            if held.claim.earlier:
                with contextlib.suppress(OSError):  # The next resume does it.
                    replaced.finish(self.writer.cells[key.cell], held.claim.earlier[-1])

    async def saved(self, key: Key) -> Record | None:
        return self.writer.cells[key.cell].sample(key.task_id, key.sample_index)

    async def stop(self, reason: str, model_name: str = "") -> None:
        """Start no more attempts anywhere or, given a name, none of that model."""
        if self.stopped or model_name in self.stopped_models:
            return
        if model_name in self.concurrency and len(self.concurrency) > 1:
            self.stopped_models[model_name] = reason
        else:
            self.stopped, model_name = reason, ""
        for listener in self.on_stop:
            listener(model_name)
        if len(self.stopped_models) == len(self.concurrency):
            await self.stop("Every model has stopped.")

    async def close(self) -> None:
        """Stop what was started. The run's folder stays locked until the summaries are written."""
        if self._drawing and self._drawing.cancel():
            await asyncio.wait([self._drawing])
        self.warnings |= dict.fromkeys(await self.shared.close())
