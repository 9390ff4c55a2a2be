"""The run-level gates that compare a cell with an earlier run: `--baseline` and `--max-drop`."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

from proctor.core.errors import ProctorError
from proctor.options import Options
from proctor.options.run import OUTPUT_DIR
from proctor.options.thresholds import BASELINE, MAX_DROP
from proctor.results import stats
from proctor.results.compare import (
    COARSE,
    FEWEST_TASKS,
    Comparison,
    Results,
    changed_settings,
    compare,
    counterparts,
    is_balanced,
    label,
    least_gains,
    paired_tasks,
)
from proctor.results.figures import change, percent, points, up_to, why
from proctor.results.summary import RunGate
from proctor.store import MANIFEST, Cell, settings
from proctor.store.opening import is_of_this_run, open_named


def validate_options(options: Options) -> None:
    """Refuse a baseline that no result could be judged against, before anything is spent."""
    if not options[BASELINE]:
        if options[MAX_DROP] is not None:
            raise ProctorError("--max-drop needs a run to measure the drop from. Add --baseline.")
        return
    if not any(record.scored for cell in _baseline(options) for record in cell.records()):
        raise ProctorError(
            f"--baseline {options[BASELINE]} has no scored row. Finish that run, or name another."
        )


def evaluate(cells: Sequence[Cell], options: Options) -> list[RunGate]:
    try:
        known = _baseline(options)
    except ProctorError as error:
        return [RunGate("baseline", cell.name, False, str(error)) for cell in cells]
    gates, own, pairs = [], [], []
    for cell in cells:
        # A cell that is named outright stands for every harness: "no worse than the bare model".
        matches = counterparts(cell, known, any_harness=_names_a_cell(options))
        if len(matches) != 1:
            message = (
                f"the baseline has no such cell, only {', '.join(other.name for other in known)}. "
                "Run it with this benchmark, harness and model, or name one cell's folder."
            )
            gates.append(RunGate("baseline", cell.name, False, message))
        elif matches[0].path.resolve() == cell.path.resolve():
            own.append(RunGate("baseline", cell.name, True, "this cell is the baseline."))
        else:
            a, b = Results.read(matches[0]), Results.read(cell)
            if unlike := _unlike_scoring(a, b):
                message = (
                    f"the baseline was scored otherwise ({unlike}). Use `proctor rescore` on it."
                )
                gates.append(RunGate("baseline", cell.name, False, message))
            else:
                pairs.append((a, b))
    if not gates and not pairs:
        message = "the baseline is this very cell. Name another run."
        return [RunGate("baseline", cell.name, False, message) for cell in cells]
    tests = judge_drops(pairs)
    if (limit := options[MAX_DROP]) is not None:
        tests = [gate for gate in tests if not gate.inconclusive]
        tests += [_max_drop(a, b, limit) for a, b in pairs]
    return gates + own + tests


def _baseline(options: Options) -> list[Cell]:
    given = Path(options[BASELINE]).expanduser()
    cells = open_named(options, BASELINE)
    if is_of_this_run(cells[0], options) and not _names_a_cell(options):
        raise ProctorError(
            f"--baseline {given} is the run that --run-id resumes, which cannot differ from "
            "itself. Choose another --run-id."
        )
    return cells


def _names_a_cell(options: Options) -> bool:
    given = Path(options[BASELINE]).expanduser()
    return any((root / given / MANIFEST).is_file() for root in (Path(), Path(options[OUTPUT_DIR])))


def _unlike_scoring(a: Results, b: Results) -> str:
    changed = changed_settings(a.cell.manifest, b.cell.manifest)
    if changed.get("scorer") == ("exact_match", "auto"):
        del changed["scorer"]  # An earlier release's default, and today's.
    return ", ".join(
        "{}: {!r} -> {!r}".format(name, *changed[name])
        for name in settings.affecting(b.cell.manifest, "scoring")
        if name in changed and (a.used_judge or b.used_judge or not name.startswith("judge_"))
    )


def judge_drops(pairs: Sequence[tuple[Results, Results]]) -> list[RunGate]:
    """Judge each (baseline, current). Noise fails any of them in at most 5% of runs."""
    worst = [_drop_p_value(a, b) for a, b in pairs]
    gates = []
    for (a, b), alone, among in zip(pairs, worst, stats.holm(worst), strict=True):
        # The first condition is `proctor compare`'s; the second matters from three cells on.
        dropped = alone <= stats.ALPHA / 2 and among <= stats.ALPHA
        gates.append(_verdict(compare(a, b, further=False), a, b, dropped))
    return gates


def _drop_p_value(a: Results, b: Results) -> float:
    """The one-sided p-value of the largest drop that attempts without a score allow."""
    falls = [-gain for gain in least_gains(a, b, paired_tasks(a, b))]
    p_value = stats.p_value_of_gain(falls, balanced=is_balanced(a, b))
    return p_value / 2 if sum(falls) > 0 else 1.0


def _max_drop(a: Results, b: Results, limit: float) -> RunGate:
    if not (names := paired_tasks(a, b)):
        message = f"no row is shared with {label(a.cell)}, so no drop can be measured."
        return RunGate("max_drop", b.cell.name, False, message)
    before = sum((a.tasks[name].high for name in names), Fraction(0)) / len(names)
    drop = -sum(least_gains(a, b, names), Fraction(0)) / len(names)
    passed = drop <= 0 or drop < stats.exact(limit)
    size = f" of {100 * limit:g} points or more" if limit else ""
    message = (
        f"{'no' if passed else 'a'} fall{size}: "
        f"{percent(float(before))} -> {percent(float(before - drop))} against {label(a.cell)}, "
        f"over {len(names):,} rows"
    )
    if any(side.tasks[name].low < side.tasks[name].high for side in (a, b) for name in names):
        message += ", with unscored attempts counted as wrong here and right there"
    message += "." if passed else f". {_see_flips(a, b)}"
    return RunGate("max_drop", b.cell.name, passed, message)


def _see_flips(a: Results, b: Results) -> str:
    found = compare(a, b)
    lost = [flip.task_id for flip in found.lost]
    rows = f"Lost: {', '.join(lost[:10])}{f' and {len(lost) - 10:,} more' * (len(lost) > 10)}."
    command = f"For the rows that flipped: proctor compare {a.cell.opened_as} {b.cell.opened_as}"
    return " ".join(filter(None, (why(found), rows * bool(lost), command)))


def _verdict(found: Comparison, a: Results, b: Results, dropped: bool) -> RunGate:
    def failed(message: str) -> RunGate:
        return RunGate("baseline", b.cell.name, False, message)

    def unsure(message: str) -> RunGate:
        return RunGate("baseline", b.cell.name, True, f"too few rows to tell: {message}", True)

    smaller = min(len(side.cell.manifest.expected_task_ids) for side in (a, b))
    if 2 * found.paired < max(smaller, 1):
        return failed(
            f"too little evidence: only {found.paired:,} of {smaller:,} rows are the same "
            f"here (B) and in {found.a} (A). {' '.join(found.notes)}"
        )
    figures = (
        f"{up_to(found.accuracy_a, found.upper_a)} -> {up_to(found.accuracy_b, found.upper_b)} "
        f"against {found.a}, {change(found)}, over {found.paired:,} paired rows"
    )
    remedy = "Use more rows, or let --max-drop decide."
    if dropped and found.verdict == "worse":
        return failed(f"significant drop: {figures}. {_see_flips(a, b)}")
    if dropped:
        return failed(f"unscored rows could hide a drop: {figures}. Resume the run to score them.")
    if found.verdict == "worse":
        return unsure(
            f"{figures}. Alone it would count, but among this many cells it may be noise."
        )
    if found.paired < FEWEST_TASKS:
        return unsure(f"{figures}. With so few, no drop could be significant. {remedy}")
    if found.verdict != "better" and (found.detectable or 0) > COARSE:
        missed = f"a drop under {points(found.detectable)} points"
        return unsure(f"{figures}. So few would often miss {missed}. {remedy}")
    return RunGate("baseline", b.cell.name, True, f"no significant drop: {figures}.")
