"""Run-level gates, such as `--min-accuracy`, and their saved results. See docs/ci.md."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from proctor.core.files import write_json
from proctor.core.record import FORMAT_VERSION
from proctor.core.summary import Summary
from proctor.options import Options
from proctor.options.thresholds import BASELINE, MAX_METRIC, MIN_ACCURACY, MIN_METRIC, gated
from proctor.results import baseline
from proctor.results.figures import accuracy, counts, mean, printable
from proctor.results.summary import RunGate
from proctor.store import Cell

RUN_GATES = "run_gates.json"
_ROUNDING = 1e-9
"""Ten scores of 0.7 must reach 0.7, whatever floating point makes of their mean."""
_ROWS_NAMED = 10


class _Judged(msgspec.Struct):
    counts: dict[str, float]
    gates: list[RunGate]


class _Saved(msgspec.Struct):
    format_version: int = FORMAT_VERSION
    cells: dict[str, _Judged] = {}


def evaluate(
    cells: Sequence[Cell], summaries: Sequence[Summary], options: Options
) -> list[RunGate]:
    """Apply the gates that were asked for, and save the results in the run's folder."""
    gates = [_must_pass(summary) for summary in summaries if summary["must_pass"]["attempts"]]
    if (minimum := options[MIN_ACCURACY]) is not None:
        gates += [_min_accuracy(summary, minimum) for summary in summaries]
    for option in (MIN_METRIC, MAX_METRIC):
        for name, limit in options[option]:
            # Cells with other scorers lack the metric. If all do, its name is probably misspelt.
            having = [summary for summary in summaries if name in summary["row_metrics"]]
            gates += [_metric(summary, option.key, name, limit) for summary in having or summaries]
    if options[BASELINE]:
        gates += baseline.evaluate(cells, options)
    if gated(options):
        deciding = {g.cell for g in gates if not g.inconclusive and g.name != "must_pass"}
        undecided = (summary for summary in summaries if summary["cell"] not in deciding)
        gates += [_unexcused(each) for each in undecided if each["correct"] < each["scored"]]
    if gates:
        _save(cells, summaries, gates)
    return gates


def saved(cell: Cell, summary: Summary) -> list[RunGate]:
    """The gates of the cell's latest gated session, unless its scores have changed since."""
    judged = _read(cell.run_dir).get(cell.name)
    return judged.gates if judged and judged.counts == _counts(summary) else []


def _counts(summary: Summary) -> dict[str, float]:
    found: dict[str, float] = {name: summary[name] for name in ("planned", "scored", "correct")}
    if summary["partial"]:
        found["accuracy"] = summary["accuracy"] or 0
    return found | {f"metric {name}": each["mean"] for name, each in summary["row_metrics"].items()}


def _read(run_dir: Path) -> dict[str, _Judged]:
    try:
        return msgspec.json.decode((run_dir / RUN_GATES).read_bytes(), type=_Saved).cells
    except (OSError, msgspec.DecodeError, UnicodeDecodeError):
        return {}


def _save(cells: Sequence[Cell], summaries: Sequence[Summary], gates: Sequence[RunGate]) -> None:
    run_dir = cells[0].run_dir
    judged = _read(run_dir)
    for cell, summary in zip(cells, summaries, strict=True):
        own = [gate for gate in gates if gate.cell == cell.name]
        judged[cell.name] = _Judged(_counts(summary), own)
    write_json(run_dir / RUN_GATES, _Saved(cells=judged))


def _unexcused(summary: Summary) -> RunGate:
    wrong = summary["scored"] - summary["correct"]
    message = (
        f"{wrong:,} of {summary['planned']:,} are wrong, and no gate could decide that this is "
        "good enough. Give --min-accuracy, or with --baseline give --max-drop."
    )
    return RunGate("wrong_answers", summary["cell"], False, message)


def _min_accuracy(summary: Summary, minimum: float) -> RunGate:
    """Judged over planned rows, so that no row can help by erroring."""
    goal, least = f"{100 * minimum:g}%", summary["accuracy"] or 0.0
    passed = least >= minimum - _ROUNDING and summary["scored"] > 0
    is_open = not passed and (summary["accuracy_upper"] or 0.0) >= minimum - _ROUNDING
    relation = "reaches" if passed else "is not shown to reach" if is_open else "is below"
    message = f"accuracy {accuracy(summary)} {relation} {goal}"
    message += f" ({counts(summary)}, {summary['correct']:,} correct)."
    message += " Resume the run to score the rest." * is_open
    return RunGate("min_accuracy", summary["cell"], passed, message)


def _must_pass(summary: Summary) -> RunGate:
    failed = summary["must_pass"]["failed"]
    more = f" and {len(failed) - _ROWS_NAMED:,} more" if len(failed) > _ROWS_NAMED else ""
    if failed:
        message = f"rows that must pass did not: {', '.join(failed[:_ROWS_NAMED])}{more}."
    else:
        message = f"every attempt that must pass did ({summary['must_pass']['attempts']:,})."
    # Only a record says that its row must pass, so a pending row may be one that does.
    unsure = not failed and summary["pending"] > 0
    message += f" {summary['pending']:,} more are pending. Resume the run." if unsure else ""
    return RunGate("must_pass", summary["cell"], not (failed or unsure), printable(message))


def _metric(summary: Summary, kind: str, name: str, limit: float) -> RunGate:
    def gate(passed: bool, message: str) -> RunGate:
        return RunGate(f"{kind}:{name}", summary["cell"], passed, printable(message))

    if not (metric := summary["row_metrics"].get(name)):
        known = ", ".join(summary["row_metrics"]) or "none"
        return gate(False, f"no row has the metric {name}. The scorer gave: {known}.")
    if kind == MIN_METRIC.key:
        passed = metric["mean"] >= limit - _ROUNDING
        relation = "reaches" if passed else "is below"
    else:
        passed = metric["mean"] <= limit + _ROUNDING
        relation = "is within" if passed else "is above"
    message = (
        f"{name} {mean(metric)} {relation} {limit:g}, "
        f"over {metric['counted']:,} of {summary['planned']:,} attempts."
    )
    if passed and summary["scored"] < summary["planned"]:
        return gate(False, f"unscored rows could change it: {message} Resume the run.")
    return gate(passed, message)
