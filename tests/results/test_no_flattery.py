"""Losing a row's score never helps: not a figure, a rank or a gate."""

import csv
import random

import pytest
from made_runs import cell_of, marked, record

from proctor.cli import main
from proctor.core.record import DatasetInfo, Error
from proctor.options import Options
from proctor.report.leaderboard import markdown
from proctor.results import leaderboard, thresholds
from proctor.results.compare import Results, compare
from proctor.results.summary import summarize

ERRORS = ("provider_error", "agent_error", "runtime_error", "scorer_error", "audit_failed")


def board_of(cells):
    sources = [leaderboard.SummarizedCell(summarize(c), Results.read(c)) for c in cells]
    return leaderboard.build(sources, {})


def drawn(chance, rows, samples, partial):
    skill, found = chance.random(), []
    for row in range(rows):
        for sample in range(samples):
            score = chance.choice((0, 0.5, 1)) if partial else float(chance.random() < skill)
            answer = {1: "A", 0.5: "H", 0: chance.choice("BC")}[score]
            more = {"metrics": {"tone": score}, "task_metadata": {"subject": f"s{row % 3}"}}
            found.append(
                record(f"t{row}", "XO"[score == 1], sample, score=score, predicted=answer, **more)
            )
    return found


def spoilt(chance, records):
    share, found = chance.choice((0, 0.05, 0.3, 1)), []
    for each in records:
        status = chance.choice((*ERRORS, "pending"))
        if chance.random() >= share:
            found.append(each)
        elif status != "pending":
            more = {"error": Error(error="x", error_type="x"), "task_metadata": each.task_metadata}
            found.append(record(each.task_id, "E", each.sample_index, score_status=status, **more))
    return found


def figures(summary):
    found = {name: summary[name] for name in ("accuracy", "first_try_accuracy", "majority_vote")}
    found |= {f"pass@{k}": share for k, share in summary["pass_at_k"].items()}
    subjects = summary["breakdowns"].get("subject", {})
    return found | {name: scores["accuracy"] for name, scores in subjects.items()}


@pytest.mark.parametrize("seed", range(40))
def test_errors_never_raise_a_figure_or_a_rank_and_never_turn_a_gate_green(tmp_path, seed):
    chance = random.Random(seed)
    rows, samples, partial = chance.choice((5, 30)), chance.choice((1, 1, 3)), seed % 4 == 0
    whole = {model: drawn(chance, rows, samples, partial) for model in "abc"}
    gate = {
        "min_accuracy": chance.random(),
        "max_drop": chance.choice((None, 0, 0.1)),
        "min_metric": f"tone={chance.random()}",
        "max_metric": f"tone={chance.random()}",
    }
    seen = []
    for side, change in (("whole", lambda some: some), ("spoilt", lambda s: spoilt(chance, s))):
        ids, cells = [f"t{row}" for row in range(rows)], []
        for model, records in whole.items():
            cell = cell_of(tmp_path / side / model, change(records), ids=ids, model=model)
            cell.manifest.plan(ids, samples)
            cell.save_manifest()
            cells.append(cell)
        summaries = list(map(summarize, cells))
        options = Options.of(baseline=cells[0].run_dir, **gate)
        gates = thresholds.evaluate(cells[1:2], summaries[1:2], options)
        ranks = {entry.model: entry for entry in board_of(cells).entries}
        seen.append((summaries, gates, ranks, compare(*map(Results.read, cells[:2]))))
    (summaries, gates, ranks, found), (after, gates_after, ranks_after, found_after) = seen

    for was, now in zip(summaries, after, strict=True):
        assert all(share <= figures(was)[name] + 1e-9 for name, share in figures(now).items())
        assert now["accuracy"] - 1e-9 <= was["accuracy"] <= now["accuracy_upper"] + 1e-9
        assert was["majority_vote"] <= now["majority_vote_upper"] + 1e-9
    for model, entry in ranks.items():
        assert ranks_after[model].best_rank <= entry.rank <= ranks_after[model].rank
    assert {g.name for g in gates if not g.passed} <= {g.name for g in gates_after if not g.passed}
    if found_after.verdict in ("better", "worse"):
        assert found.verdict == found_after.verdict
    assert found_after.range[0] - 1e-9 <= found.difference <= found_after.range[1] + 1e-9


def test_a_model_that_errors_on_its_hard_half_does_not_lead(tmp_path):
    erring = marked(tmp_path / "a", "O" * 20 + "E" * 20, model="erring")
    steady = marked(tmp_path / "b", "O" * 32 + "X" * 8, model="steady")
    summary, board = summarize(erring), board_of([erring, steady])
    shares = [summary[name] for name in ("accuracy", "accuracy_upper", "accuracy_scored")]
    assert shares == [0.5, 1, 1]
    assert [entry.model for entry in board.entries] == ["steady", "erring"]
    assert "50.0, up to 100.0" in markdown(board)
    found = compare(Results.read(erring), Results.read(steady))
    assert (found.verdict, found.range) == ("open", (-0.2, 0.3))


def test_a_subset_is_named_in_every_table_and_export(tmp_path, capsys):
    data = DatasetInfo(fingerprint="f", rows=12032, revision="abcdef0123456789")
    run = marked(tmp_path / "run", "OOX-", dataset=data).run_dir
    for command in (["report", "--markdown", "-"], ["leaderboard", "--format", "latex"]):
        assert main([command[0], str(run), *command[1:]]) == 0
        said = capsys.readouterr().out
        assert "4 of 12,032 rows" in said
        assert "abcdef012345" in said
    main(["report", str(run), "--csv", str(tmp_path / "rows.csv")])
    with (tmp_path / "rows.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert [row["outcome"] for row in rows] == ["correct", "correct", "wrong", "pending"]
    assert {(row["planned_rows"], row["dataset_rows"]) for row in rows} == {("4", "12032")}
