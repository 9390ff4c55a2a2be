"""The life of one row: claim, attempt, score, save."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from proctor.api.context import Context
from proctor.api.harness import is_users
from proctor.core.errors import AttemptError, AuditFailed, ProviderError, RunStopped, as_fault
from proctor.core.record import Record, now
from proctor.core.task import Task
from proctor.options.model import REPLAY, SYSTEM_PROMPT, WITNESS_PORT
from proctor.options.run import CONCURRENCY, TASK_TIMEOUT
from proctor.results.verdicts import score_record
from proctor.run import evidence, resume, status
from proctor.run.batch import Batch
from proctor.run.coordinator import Coordinator
from proctor.run.harness_loop import LoopAbandoned
from proctor.run.plan import Claim, Key
from proctor.run.supervisor import Supervisor
from proctor.store import old_runs
from proctor.store.artifacts import AttemptFiles
from proctor.verifier.workspace import Workspace, time_limit
from proctor.witness.deadline import Deadline
from proctor.witness.loopback import Address
from proctor.witness.replay import RecordedReplies
from proctor.witness.witness import Witness

if TYPE_CHECKING:
    from proctor.data.images.prepare import Picture

# Scoring that takes longer than this has the reply saved first.
_QUICK_SCORE_SECONDS = 0.05


@dataclass(frozen=True)
class Run:
    """The run, as one of its processes reaches it."""

    coordinator: Coordinator
    witness: Witness
    folder: Path


@dataclass(frozen=True)
class Row:
    """One sample of one task, in one cell."""

    key: Key
    task: Task
    batch: Batch


async def run_row(row: Row, run: Run, on_claim: Callable[[Claim], None]) -> Record:
    """The row's record: the saved one if that needs nothing more, or else a new one."""
    async with _claim(row, run) as claim:
        on_claim(claim)
        if claim.record and claim.todo == "nothing":
            return claim.record
        with run.witness.files.working_folder(run.folder) as folder:
            record = claim.record or await attempt(row, run, claim, folder)
            if record.scorable:
                await _score(row, run, record, folder, fetch=claim.record is not None)
        await run.coordinator.save(record, True)
        return record


@contextlib.asynccontextmanager
async def _claim(row: Row, run: Run) -> AsyncIterator[Claim]:
    """Hold one of the run's slots, unless the row is finished already."""
    coordinator = run.coordinator
    place = row.key.task_id, row.key.sample_index
    scoring_key = row.batch.earlier_keys.get(place) or row.batch.scoring(row.task).key
    scoring_key = "other verdicts" if place in row.batch.rescored else scoring_key
    claim = await coordinator.claim(row.key, scoring_key)
    renewed = claim.record and old_runs.renew_references(claim.record, row.task)
    if renewed and claim.todo == "nothing":
        claim = Claim((await coordinator.claim(row.key, "other references")).todo, claim.record)
    try:
        yield claim
    except AttemptError as error:
        await _stop_if_permanent(error, row, coordinator)
        raise
    finally:
        if claim.todo != "nothing":
            await coordinator.release(row.key)


async def attempt(row: Row, run: Run, claim: Claim, folder: Path) -> Record:
    """A new record with its evidence and its status. It lacks only the scorer's verdict."""
    given = row.batch.options[SYSTEM_PROMPT]
    system_prompt = row.task.system_prompt if given is None else given
    record = evidence.new_record(row.key, row.task, row.batch, system_prompt)
    record.earlier_attempts = claim.earlier
    files = AttemptFiles(folder, row.key.cell, row.key.task_id, row.key.sample_index)
    ending: status.Ending | None = None
    try:
        record.task_key, pictures = await evidence.read_task(row.task, row.batch.options)
        while ending is None:
            with contextlib.suppress(LoopAbandoned):  # Its replies so far are in the wire log.
                ending = await run_harness(row, run.witness, record, files, pictures)
    except AttemptError as error:
        ending = error
    except OSError as error:
        ending = as_fault(error, folder)
    if isinstance(ending, RunStopped):
        raise ending
    evidence.make_savable(record)
    fault = status.decide(record, ending, row.batch.setup.gates)
    record.timestamp = now()
    await _stop_if_permanent(fault, row, run.coordinator)
    await run.witness.files.send(record, folder)
    return record


async def run_harness(
    row: Row,
    witness: Witness,
    record: Record,
    files: AttemptFiles,
    pictures: Sequence[Picture],
    again: RecordedReplies | None = None,
) -> status.Ending:
    """Run the harness and then the task's check, and copy what was seen into the record.

    With the replies of a saved attempt, it only runs the harness `again`.
    """
    setup, options = row.batch.setup, row.batch.options
    own_limit = bool(row.task.environment and row.task.environment.timeout)
    deadline = Deadline(time_limit(row.task, options), chosen=own_limit or TASK_TIMEOUT in options)
    harness = setup.harness
    files.clear()
    workspace = Workspace(row.task, record, setup.runtime, harness.image, files, options)
    opening = witness.calls(
        record,
        files,
        deadline,
        model_name=setup.model_name,
        system_prompt=record.system_prompt,
        has_images=bool(pictures),
        needs_model=harness.needs_model,
        has_own_limit=own_limit,
        again=again,
    )
    costs = harness.needs_model and not (again or options[REPLAY])
    async with opening as calls, workspace.open(calls, costs=costs):
        started = time.monotonic()
        address = Address(calls, options[WITNESS_PORT] or 0, options[CONCURRENCY] == 1)
        if options[WITNESS_PORT]:
            address.get()
        supervisor = Supervisor(harness, calls, deadline, address)
        task = row.task if harness.sees_answers else row.task.without_answer()
        context = Context(
            model=calls.model,
            options=options,
            sample_index=record.sample_index,
            images=pictures,
            system_prompt=record.system_prompt,
            _task=task,
            _calls=calls,
            _files=files,
            _open_sandbox=lambda *asked: deadline.off_the_clock(workspace.sandbox(*asked)),
            _hold=supervisor.hold,
            _address=address.get,
        )
        with contextlib.closing(address):
            returned = await supervisor.run(task, context)
        text = status.text_of(returned)
        reply = evidence.describe_answer(record, text, calls)
        ending = status.read_ending(calls.ended or returned, reply, record, harness, row.task)
        if again:
            record.exchanges = calls.exchanges
            return ending
        if is_users(harness) and not (calls.exchanges or harness.sandboxed) and text.strip():
            record.facts["no_call"] = True
        if (score := calls.transcript.recorded.score) is not None:
            record.facts["recorded_score"] = score
        if options[REPLAY] and not workspace.opened:
            ending = status.with_every_call_made(ending, calls.transcript.recorded)
        if budget := resume.budget_of(record):
            record.facts["limit"] = deadline.seconds if budget is TASK_TIMEOUT else options[budget]
        try:
            if row.task.check and not isinstance(ending, Exception):
                await workspace.check(text)
        finally:
            await evidence.collect(record, context, calls, files, workspace, supervisor.warnings)
            record.wall_time_sec = round(time.monotonic() - started, 3)
    return ending


async def _score(row: Row, run: Run, record: Record, folder: Path, *, fetch: bool) -> None:
    """Give the record its verdict. A paid reply is saved first, unless the verdict is quick."""
    if fetch:
        await run.witness.files.fetch(record, folder)
    scorer, options = row.batch.scoring(row.task).scorer, row.batch.components.options
    scoring = asyncio.create_task(score_record(record, scorer, run.witness, folder, options))
    try:
        await asyncio.wait([scoring], timeout=_QUICK_SCORE_SECONDS)
        if not scoring.done():
            await run.coordinator.save(record, False)
        await _stop_if_permanent(await scoring, row, run.coordinator)
    except asyncio.CancelledError:
        await run.coordinator.save(record, False)
        raise
    finally:
        scoring.cancel()


async def _stop_if_permanent(
    fault: AttemptError | None, row: Row, coordinator: Coordinator
) -> None:
    """A provider's fault stops its own model. Any other would hit every model."""
    if fault and fault.permanent:
        is_models = isinstance(fault, ProviderError | AuditFailed)
        await coordinator.stop(str(fault), row.batch.setup.model_name if is_models else "")
