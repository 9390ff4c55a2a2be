"""Admitting rows to a cell: a user's harness and scorer run again on what it holds already."""

import asyncio
import copy
import itertools
import tempfile
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from proctor.api.harness import is_users
from proctor.core.errors import AttemptError, DataError, ProctorError, RunStopped
from proctor.core.facts import ended_by
from proctor.core.record import Record
from proctor.core.task import Task
from proctor.options.run import CONCURRENCY, DEFAULT_CONCURRENCY
from proctor.results.verdicts import same_verdict, score_record
from proctor.run import evidence
from proctor.run.batch import Batch, Place, plan_cell
from proctor.run.harness_loop import LoopAbandoned
from proctor.run.plan import CellPlan, Key, SavedRow
from proctor.run.resume import is_of_task, named, saved_form
from proctor.run.row import Row, Run, run_harness
from proctor.store.artifacts import AttemptFiles
from proctor.witness import replay

_SANDBOXES = 8
"""How many rows of a harness that works in a sandbox are run again."""


async def survey(run: Run, batch: Batch, *, dry: bool = False) -> CellPlan:
    """The batch's plan, with all that has changed since its cell's records were made."""
    saved = await run.coordinator.survey(batch.manifest)
    planned = await asyncio.to_thread(plan_cell, batch, saved)
    if not dry:
        await _compare_cell(run, batch, saved, planned)
    return planned


async def admit(run: Run, row: Row) -> None:
    """Make the comparisons that had to wait for the row's test. Raises ProctorError."""
    batch, task = row.batch, row.task
    if not batch.declared:
        batch.opened = batch.opened or asyncio.create_task(_open(run, batch))
        await asyncio.shield(batch.opened)
    if batch.task_at is not None:
        return
    record = await run.coordinator.saved(row.key)
    if not (record and record.scorable):
        if why := batch.refuses(task):
            raise ProctorError(f"Nothing was sent for {task.id}. {why}")
    elif not await asyncio.to_thread(is_of_task, saved_form(record), task):
        await _open(run, batch, f"{named([task.id])} of {batch.manifest.benchmark_name}")
    elif change := await _compare_row(run, row, record):
        await _open(run, batch, change)


async def _open(run: Run, batch: Batch, change: str = "") -> None:
    try:
        planned = batch.plan(0) if change else await survey(run, batch)
        planned.changes += [change] * bool(change)
        await run.coordinator.open_cell(planned)
    except ProctorError as error:
        await run.coordinator.stop(str(error), "")
        raise RunStopped(str(error)) from None


async def _compare_cell(
    run: Run, batch: Batch, saved: Sequence[SavedRow], planned: CellPlan
) -> None:
    """Add what differs to `planned`, before any row of the cell is paid for."""
    sound = {(row.task_id, row.sample_index): row for row in saved if row.scorable}
    if not (sound and batch.task_at and batch.runs_users_code) or planned.changes:
        return
    selected = dict.fromkeys(batch.selected)
    # New rows must not join any that another harness made, whether selected or not.
    others = [place for place in sound if place not in selected]
    places = [place for place in selected if place in sound]
    waiting = iter(places + others if len(places) < len(selected) else places)
    unlogged, sandboxes = [], itertools.count()

    async def work() -> None:
        for place in itertools.takewhile(lambda _: not planned.changes, waiting):
            key = Key(batch.manifest.cell, *place)
            record, task = await run.coordinator.unconfirmed(key), _task(batch, place)
            if record and task:
                unlogged.extend([place[0]] * ("wire_log" in record.lacks))
                boxed = record.facts.get("container_engine") and not record.facts.get("no_model")
                skip = bool(boxed) and next(sandboxes) >= _SANDBOXES
                change = await _compare_row(run, Row(key, task, batch), record, only_scorer=skip)
                planned.changes += [change] if change and not planned.changes else []

    at_once = batch.options[CONCURRENCY] or DEFAULT_CONCURRENCY
    await asyncio.gather(*(work() for _ in range(at_once)))
    if batch.rescored and others and len(places) == len(selected):
        waiting = iter(others)
        await work()
    if left := [task_id for task_id, sample in batch.rescored if (task_id, sample) not in selected]:
        planned.changes.append(f"the scorer's verdict on {named(left)}, which this run leaves out")
    elif batch.rescored:
        changed = named(task_id for task_id, _ in sorted(batch.rescored))
        planned.notes.append(f"The scorer now gives {changed} another verdict, which is kept.")
    planned.kept = [place for place in planned.kept if place not in batch.rescored]
    if unlogged and is_users(batch.setup.harness):
        planned.notes.append(
            f"Some records of {batch.manifest.cell} have no wire log, so nothing shows that the "
            f"harness {batch.setup.harness.name} is the same. If it has changed, use --redo-all."
        )


def _task(batch: Batch, place: Place) -> Task | None:
    try:
        return batch.task_at(place) if batch.task_at else None
    except DataError:
        return None  # A bad row is an error of its own test alone.


async def _compare_row(run: Run, row: Row, record: Record, *, only_scorer: bool = False) -> str:
    """What the harness now does otherwise, if anything. A new verdict goes into `rescored`."""
    harness, place = row.batch.setup.harness, (record.task_id, record.sample_index)
    if is_users(harness) and not (harness.declared or only_scorer) and record.wire_log:
        if change := await _harness_change(run, row, record):
            return f"the harness {harness.name}, on the row {record.task_id}: {change}"
    elif change := await _image_change(row, record):
        return change
    if record.scored and await _has_other_verdict(run, row, record):
        row.batch.rescored.add(place)
    else:
        await run.coordinator.confirm(row.key)
    return ""


async def _image_change(row: Row, saved: Record) -> str:
    harness, had = row.batch.setup.harness, saved.facts.get("image_digest")
    if not (had and harness.known_by_image) or row.task.environment or row.task.check:
        return ""
    now = await row.batch.setup.runtime.image_digest(harness.image)
    return f"the image {harness.image}: {had[:19]} -> {now[:19]}" if now not in ("", had) else ""


async def _harness_change(run: Run, row: Row, saved: Record) -> str:
    timed_out = ended_by(saved.facts) == "timeout"
    calls = len({exchange.call_index for exchange in saved.exchanges})
    if timed_out and not any(exchange.completed for exchange in saved.exchanges):
        return ""
    fresh = evidence.new_record(row.key, row.task, row.batch, saved.system_prompt)
    with tempfile.TemporaryDirectory(prefix="proctor-") as scratch:
        files = AttemptFiles(Path(scratch), saved.cell, saved.task_id, saved.sample_index)
        try:
            replies = await run.witness.saved_replies(saved)
        except AttemptError as error:
            if error.permanent:
                raise
            return ""  # The audit reports a damaged log.
        # What a sandbox's commands print varies, so only its opening request can be compared.
        is_partial = timed_out or bool(saved.facts.get("container_engine") and calls > 1)
        replies.most_calls = 1 if is_partial else None
        try:
            _, pictures = await evidence.read_task(row.task, row.batch.options)
            ending = await run_harness(row, run.witness, fresh, files, pictures, replies)
        except (ProctorError, LoopAbandoned) as error:
            return f"it cannot run: {error}"
    if replies.missed:
        return replies.missed
    if isinstance(ending, ProctorError):
        return f"it now fails: {ending}"
    if is_partial:
        return "" if fresh.exchanges else "it no longer calls the model"
    if unused := replies.explain_unused():
        return unused
    volatile = replay.volatile_for(saved, row.batch.options)
    before = volatile.settled(saved.raw_output, replay.day_of(saved.timestamp))
    now = volatile.settled(fresh.raw_output, datetime.now(UTC).date())
    return next(replay.differences("its answer", before, now), "")


async def _has_other_verdict(run: Run, row: Row, saved: Record) -> bool:
    scorer = row.batch.scoring(row.task).scorer
    if not is_users(scorer):
        return False
    fresh = copy.deepcopy(saved)
    with run.witness.files.working_folder(run.folder) as folder:
        await run.witness.files.fetch(fresh, folder)
        error = await score_record(fresh, scorer, None, folder, row.batch.components.options)
    return bool(error) or not same_verdict(saved, fresh)
