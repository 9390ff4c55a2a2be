"""What may not change when a run is resumed: its settings and its rows."""

import itertools
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from proctor.core import hosts
from proctor.core.errors import ProctorError
from proctor.core.facts import ended_by
from proctor.core.record import Manifest, Record, differences
from proctor.core.task import Task
from proctor.options import Option, Options
from proctor.options.run import MAX_ATTEMPT_TOKENS, MAX_REQUESTS, TASK_TIMEOUT
from proctor.results.cost import record_cost, tokens_spent
from proctor.results.dashboard import mark
from proctor.run.invocation import Invocation
from proctor.run.manifest import fixed_options, folder_suffix
from proctor.run.plan import CellPlan, SavedRow
from proctor.store import Cell, settings
from proctor.store.old_runs import PartialTask

_NAMED = 10


_BUDGETS: dict[str, Option[Any]] = {
    "timeout": TASK_TIMEOUT,
    "max_requests": MAX_REQUESTS,
    "max_attempt_tokens": MAX_ATTEMPT_TOKENS,
}
BUDGET_FLAGS = {f"--{option.name}" for option in _BUDGETS.values()}


def budget_of(record: Record) -> Option[Any] | None:
    """The option whose limit ended the attempt, if one did."""
    return _BUDGETS.get(ended_by(record.facts))


def may_go_on(record: Record, before: Manifest, now: Manifest, options: Options) -> bool:
    """Whether a budget ended the attempt, and is now higher."""
    budget = budget_of(record)
    if budget is None or (budget is TASK_TIMEOUT and budget not in options):
        return False
    had = record.facts.get("limit") or before.settings.get(budget.key, budget.default)
    return bool(record.scorable and now.settings.get(budget.key, had) > had)


def _lower_budgets(cell: Cell, now: Manifest) -> list[str]:
    """Rows that were finished under a higher budget would flatter a lower one."""
    had = {o: cell.manifest.settings.get(o.key, o.default) for o in _BUDGETS.values()}
    lower = [o for o in had if now.settings.get(o.key, had[o]) < had[o]]
    if lower and any(record.scorable for record in cell.all_records()):
        return [f"--{o.name}: {had[o]:g} -> {now.settings[o.key]:g}, which is less" for o in lower]
    return []


def saved_form(record: Record, manifest: Manifest | None = None) -> SavedRow:
    return SavedRow(
        record.task_id,
        record.sample_index,
        record.scorable,
        record.score if record.scored else None,
        mark(record),
        record_cost(record, manifest) if manifest else None,
        tokens_spent(record),
        sys.intern(str(record.facts.get("scoring_key", ""))) if record.scored else "",
        record.task_key,
        PartialTask.of(record),
        (sys.intern(record.scorer_name), sys.intern(record.scorer_version)),
        hosts.rulings(record.connections),
    )


def is_of_task(saved: SavedRow, task: Task) -> bool:
    """Whether the record was made from the task as it is now. It may read the task's images."""
    if saved.partial_task:
        return saved.partial_task.matches(task)
    return saved.task_key == task.fingerprint() and hosts.rules_alike(task, saved.hosts)


def verdict_stands(saved: SavedRow, task: Task, scoring_key: str) -> bool:
    """Whether the record's verdict was given with today's scorer, settings and references."""
    outdated = saved.partial_task and saved.partial_task.has_other_references(task)
    return saved.scoring_key == scoring_key and not outdated


def named(task_ids: Iterable[str]) -> str:
    """Such as `the rows q1, q2 and 5 more`."""
    ids = list(dict.fromkeys(task_ids))
    more = f" and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else ""
    return f"the row{'s' * (len(ids) > 1)} {', '.join(ids[:_NAMED])}{more}"


def changes(cell: Cell, plans: Sequence[CellPlan], options: Options, *, resumed: bool) -> list[str]:
    """What keeps these cells from joining a run that holds `cell`."""
    before, identity = cell.manifest, settings.identity_of(cell.manifest, options.known)
    for planned in plans:
        if planned.manifest.cell == cell.name:
            lower = _lower_budgets(cell, planned.manifest)
            return differences(identity, planned.manifest.identity) + lower
    # Another model brings settings of its own.
    manifests = [o.manifest for o in plans if folder_suffix(o.manifest) == folder_suffix(before)]
    if resumed or not manifests:
        return []
    run_wide = (f"--{option.name}" for option in fixed_options(options))
    found = differences(identity, {flag: manifests[0].identity[flag] for flag in run_wide})
    return found + _only_looks_resumed(before, manifests)


def _only_looks_resumed(before: Manifest, manifests: Sequence[Manifest]) -> list[str]:
    """Another harness or config may join a run, but not another prompt style or sample data."""
    kin = [m for m in manifests if m.benchmark_name == before.benchmark_name]
    shared = [
        differences(
            before.identity, {k: m.identity[k] for k in ("prompt style", "data") if k in m.identity}
        )
        for m in kin
    ]
    return shared[0] if shared and all(shared) else []


def refusal(run_dir: Path, found: Iterable[str], invocation: Invocation) -> ProctorError:
    listed = "".join(f"\n  {change}" for change in dict.fromkeys(found))
    names = (f"{run_dir.name}-{number}" for number in itertools.count(2))
    new_id = next(name for name in names if not run_dir.with_name(name).exists())
    adding = "To add a model to the run, give both, as in --model A,B.\n"
    return ProctorError(
        f"Run {run_dir.name} cannot be resumed, because this has changed:{listed}\n"
        + (adding if "\n  --model: " in listed else "")
        + "Restore it, or start a new run, which pays only for the requests that changed:\n"
        f"  {invocation.to_reuse(run_dir.name, new_id)}"
    )
