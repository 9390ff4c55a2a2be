"""The rows of one cell, compared with its saved records before any of them is paid for."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from proctor.api.expectations import Expectations
from proctor.api.harness import is_users
from proctor.api.scorer import Scorer
from proctor.core.errors import DataError, ProctorError
from proctor.core.record import Manifest
from proctor.core.task import EXPECT, Task
from proctor.options import Options
from proctor.options.run import SCORER
from proctor.results.verdicts import scorer_for, scoring_key
from proctor.run.components import CellSetup, Components
from proctor.run.plan import CellPlan, SavedRow
from proctor.run.resume import is_of_task, named, verdict_stands

Place = tuple[str, int]
"""A task's id and the number of a sample."""

_REFUSALS_SHOWN = 5
_OLD_DEFAULT = "exact_match"


class Scoring(NamedTuple):
    scorer: Scorer
    key: str
    """What a saved verdict must have been made with, if it is to stand."""


@dataclass(eq=False)
class Batch:
    """The rows of one cell that share their fixtures."""

    setup: CellSetup
    manifest: Manifest
    options: Options
    """Those of its benchmark and its model."""
    components: Components
    selected: Sequence[Place]
    task_at: Callable[[Place], Task | None] | None
    """Any row of the dataset. None where a test may change its task before it is attempted."""
    owner: str = ""
    """The test and the harness that it is of."""
    declared: bool = False
    """Its cell was opened with the run. Any other is opened by its first row."""
    opened: asyncio.Task[None] | None = None
    kept: set[Place] = field(default_factory=set)
    """The rows that are reported straight from their records."""
    rescored: set[Place] = field(default_factory=set)
    """The saved rows to which the user's scorer now gives another verdict."""
    earlier_keys: dict[Place, str] = field(default_factory=dict)
    """For a cell that an earlier release finished, the keys of the verdicts that it keeps."""
    _scoring: dict[str, Scoring] = field(default_factory=dict)

    def scoring(self, task: Task) -> Scoring:
        if task.expect:
            own = {name: task.expect[name] for name, one in task.rubric[EXPECT].items() if not one}
            several = Expectations(self.components.options, own, self.components.scorer)
            scoring = Scoring(several, scoring_key(several, self.components.options))
            self._scoring[several.name] = scoring
            return scoring
        if task.scorer not in self._scoring:
            scorer = scorer_for(task, self.setup.scorer, self.components.scorer)
            key = scoring_key(scorer, self.components.options)
            self._scoring[task.scorer] = Scoring(scorer, key)
        return self._scoring[task.scorer]

    def refuses(self, task: Task) -> str | None:
        """Why the row cannot be attempted or scored in this batch."""
        if task.tools and self.setup.harness.sandboxed:
            return "An agent cannot be given a row's own tools. Use direct_llm."
        fixture = self.setup.scorer
        overridden = is_users(fixture) and fixture not in self.components.used
        if overridden and task.scorer and not task.check:
            return (
                f"It has a scorer of its own, so the fixture's {fixture.name} would not be used. "
                "Name both in its `expect`, or leave one out."
            )
        return self.scoring(task).scorer.refuses(task)

    @property
    def runs_users_code(self) -> bool:
        """Whether anything but its settings could have changed since its records were made."""
        harness, scorers = self.setup.harness, (one.scorer for one in self._scoring.values())
        own_harness = harness.known_by_image or (is_users(harness) and not harness.declared)
        return own_harness or any(map(is_users, (self.setup.scorer, *scorers)))

    def plan(self, rows: int) -> CellPlan:
        return CellPlan(self.manifest, self.setup.model_name, rows, self.owner)


def plan_cell(batch: Batch, saved: Sequence[SavedRow]) -> CellPlan:
    """Compare the batch with its cell's records. Raises ProctorError for an unusable reference."""
    planned = batch.plan(len(batch.selected))
    # A row that ended in an error is attempted again, whatever it was made with.
    sound = {(row.task_id, row.sample_index): row for row in saved if row.scorable}
    if batch.task_at is None:
        return planned
    changed, unreferenced, refused, earlier = [], [], {}, {}
    for number, place in enumerate(dict.fromkeys([*batch.selected, *sound])):
        try:
            task = batch.task_at(place)
        except DataError:
            continue  # A bad row is an error of its own test alone.
        before = sound.get(place)
        if task is None or (before and not is_of_task(before, task)):
            changed.append(place[0])
        elif number < len(batch.selected):
            scorer, key = batch.scoring(task)
            if before:
                if verdict_stands(before, task, key):
                    planned.kept.append(place)
                elif _by_earlier_rules(batch, before, task):
                    earlier[place] = before.scoring_key
            elif why := batch.refuses(task):
                refused[task.id] = f"\n  {task.id}: {why}"
            elif scorer.needs_reference and task.reference is None:
                unreferenced.append(task.id)
    benchmark = batch.manifest.benchmark_name
    if refused:
        more = len(refused) - _REFUSALS_SHOWN
        raise ProctorError(
            f"Nothing was sent for {benchmark}, because these rows cannot be used:"
            + "".join(list(refused.values())[:_REFUSALS_SHOWN])
            + (f"\n  ... and {more:,} more" if more > 0 else "")
        )
    # One figure has one rule, so a cell that still has rows to score is scored anew.
    if earlier and len(earlier) + len(planned.kept) == len({*batch.selected, *sound}):
        batch.earlier_keys = earlier
        planned.kept += earlier
        if batch.manifest.scorer_name == "auto" and _OLD_DEFAULT in {r.scorer[0] for r in saved}:
            batch.manifest.scorer_name = _OLD_DEFAULT
        planned.notes.append(
            f"{batch.manifest.cell} keeps the verdicts of an earlier release. For today's, run "
            f"`proctor rescore` with --scorer {batch.setup.scorer.name}."
        )
    if changed:
        planned.changes.append(f"{named(changed)} of {benchmark}")
    if unreferenced:
        planned.notes.append(
            f"There is no reference for {named(unreferenced)} of {benchmark}. Their replies are "
            "saved, but get no score."
        )
    return planned


def _by_earlier_rules(batch: Batch, saved: SavedRow, task: Task) -> bool:
    """Whether all that has changed since the verdict is Proctor's own scorer or its default."""
    scorer, options = batch.scoring(task).scorer, batch.components.options
    was_default = scorer.name == "auto" and saved.scorer[0] == _OLD_DEFAULT and not options[SCORER]
    if is_users(scorer) or not (was_default or saved.scorer[0] == scorer.name):
        return False
    return verdict_stands(saved, task, scoring_key(scorer, options, saved.scorer))
