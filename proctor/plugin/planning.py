"""What was collected, as a plan for the coordinator."""

from collections.abc import Sequence

import pytest

from proctor.options.run import DRY_RUN, REDO_ALL, RUNTIME
from proctor.plugin.groups import Group
from proctor.plugin.lookahead import Lookahead
from proctor.run.again import survey
from proctor.run.loop import Loop
from proctor.run.plan import Plan
from proctor.run.row import Run


def make_plan(
    lookahead: Lookahead,
    in_order: list[int],
    run: Run,
    loop: Loop,
    *,
    in_worker: bool,
) -> Plan:
    """Looks over each cell that is known before any fixture has run. Raises ProctorError."""
    groups = [group for group in dict.fromkeys(lookahead.groups.values()) if group]
    options, cells, sandboxed = lookahead.options, [], False
    for group in groups:
        for model_name in group.places if group.ahead == "any_time" else ():
            batch = lookahead.standard_batch(group, model_name)
            cells.append(loop.wait(survey(run, batch, dry=options[DRY_RUN])))
            if group.only_asserts and not options[REDO_ALL]:
                batch.kept = set(cells[-1].kept)
            batch.declared = True
            sandboxed |= f"--{RUNTIME.name}" in batch.manifest.identity
    notes = [*_notes(groups, in_worker=in_worker), *(n for cell in cells for n in cell.notes)]
    return Plan(
        rows=sum(len(group.positions) for group in groups),
        cells=cells,
        notes=list(dict.fromkeys(notes)),
        ahead=[group.positions for group in groups if group.ahead != "never"],
        in_order=in_order,
        sandboxed=sandboxed,
        readings=list(filter(None, dict.fromkeys(group.row.dataset.reading for group in groups))),
        unfinished=[
            item.nodeid
            for item, group in lookahead.groups.items()
            if group and not lookahead.is_kept(item)
        ],
    )


def _notes(groups: Sequence[Group], *, in_worker: bool) -> list[str]:
    notes = [warning for group in groups for warning in group.row.dataset.info.warnings]
    notes += [
        f"The rows of {group.first.originalname} run one at a time in each worker, because "
        f"{group.why_not}. If no row is skipped or changed by that, use @rows(..., ahead=True)."
        for group in groups
        if group.why_not and len(group.positions) > 1
    ]
    notes += [
        f"With -n, the summary lacks the metrics of {group.row.spec.name}, because only workers "
        "import its class. Resume the finished run without -n to add them, which sends nothing."
        for group in groups
        if in_worker and group.row.spec.has_unregistered_metrics
    ]
    return notes


def hold_back_workers_list(config: pytest.Config) -> None:
    """Have an xdist worker send its list of tests last, after the plan that refers to it."""
    called_last_first = config.hook.pytest_collection_finish._hookimpls
    called_last_first.sort(key=lambda impl: type(impl.plugin).__name__ != "WorkerInteractor")
