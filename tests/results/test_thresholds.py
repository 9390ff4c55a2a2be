import runpy
from pathlib import Path

import pytest
from made_runs import cell_of, marked, record, scored

from proctor.core.errors import ProctorError
from proctor.core.record import DatasetInfo, JudgeCall
from proctor.options import Options
from proctor.results import baseline, thresholds
from proctor.results.summary import summarize

SIMULATION = Path(__file__).parents[2] / "bench" / "baseline_simulation.py"


def judged(*cells, **options):
    gates = thresholds.evaluate(cells, [summarize(cell) for cell in cells], Options.of(**options))
    return [gate for gate in gates if gate.name != "wrong_answers"]


@pytest.mark.parametrize(
    ("marks", "minimum", "passed", "words"),
    [
        ("OOOOOOOXXX", 0.7, True, "70.0% [39.7, 89.2] reaches"),
        ("OOOOOOXXXX", 0.7, False, "is below"),
        ("OEEE", 0.5, False, "Resume the run"),
        ("O---", 0.5, False, "3 pending"),
        ("OOOE", 0.5, True, "75.0%, up to 100.0%"),
        ("EE", 0, False, "is not shown to reach"),
    ],
)
def test_min_accuracy_is_judged_over_planned_rows(tmp_path, marks, minimum, passed, words):
    (gate,) = judged(marked(tmp_path, marks), min_accuracy=minimum)
    assert (gate.name, gate.cell, gate.passed) == ("min_accuracy", "quiz-direct_llm", passed)
    assert words in gate.message


@pytest.mark.parametrize(
    ("before", "after", "passed", "words"),
    [
        ("O" * 20, "X" * 6 + "O" * 14, False, "significant drop: 100.0% -> 70.0%"),
        ("O" * 20, "X" * 5 + "O" * 15, True, "too few rows to tell: 100.0% -> 75.0%"),
        ("X" * 20, "O" * 20, True, "+100.0 points"),
        ("OX" * 10, "XO" * 10, True, "would often miss"),
        ("OOO", "XXX", True, "no drop could be significant"),
        ("OOO", "EEE", True, "from -100.0 to +0.0 points"),
        ("O" * 20, "O" * 14 + "-" * 6, False, "could hide a drop"),
        ("O" + "E" * 19, "O" + "X" * 19, False, "could hide a drop"),
        ("O" * 40, "X" * 4 + "E" * 3 + "O" * 33, False, "unscored rows could hide a drop"),
        ("O" * 40, "E" + "O" * 39, True, "40 paired rows"),
        ("O" * 40, "X" * 8, False, "over 8 paired rows"),
    ],
)
def test_baseline_fails_on_a_drop_or_too_little_evidence(tmp_path, before, after, passed, words):
    marked(tmp_path / "old", before)
    (gate,) = judged(marked(tmp_path / "new", after), baseline=tmp_path / "old")
    assert (gate.name, gate.passed) == ("baseline", passed)
    assert words in gate.message


@pytest.mark.parametrize("first", [9, 10])
def test_baseline_fails_when_few_rows_are_shared(tmp_path, first):
    marked(tmp_path / "old", "O" * 10)
    (gate,) = judged(marked(tmp_path / "new", "O" * 10, first=first), baseline=tmp_path / "old")
    assert not gate.passed
    assert "row sets differ" in gate.message


def test_another_harness_is_a_baseline_only_when_its_cell_is_named(tmp_path):
    old = marked(tmp_path / "old", "O" * 8)
    new = marked(tmp_path / "new", "O" * 8, harness="opencode")
    (gate,) = judged(new, baseline=old.run_dir)
    assert not gate.passed
    assert "no such cell, only quiz-direct_llm" in gate.message
    assert judged(new, baseline=old.path)[0].passed
    assert not judged(old, baseline=old.path)[0].passed


def test_two_tests_of_one_harness_each_meet_their_own_baseline(tmp_path):
    def run(name):
        hard = marked(tmp_path / name, "X" * 8, label="hard")
        return marked(tmp_path / name, "O" * 8, label="easy"), hard

    run("old")
    gates = judged(*run("new"), baseline=tmp_path / "old")
    assert [(gate.cell, gate.passed) for gate in gates] == [
        ("quiz-direct_llm-easy", True),
        ("quiz-direct_llm-hard", True),
    ]


def test_among_many_cells_a_marginal_drop_is_noise(tmp_path):
    def verdicts(lost):
        for harness in "abcd":
            marked(tmp_path / "old", "O" * 10, harness=harness)
        worse = marked(tmp_path / "new", "X" * lost + "O" * (10 - lost), harness="a")
        same = [marked(tmp_path / "new", "O" * 10, harness=harness) for harness in "bcd"]
        return [gate.passed for gate in judged(worse, *same, baseline=tmp_path / "old")]

    assert verdicts(6) == [True, True, True, True]
    assert verdicts(7) == [False, True, True, True]


def test_a_useless_baseline_is_refused_before_the_run(tmp_path):
    marked(tmp_path / "good", "OX")
    marked(tmp_path / "broken", "E-")
    options = Options.of(output_dir=tmp_path)
    baseline.validate_options(options.replace(baseline="good", run_id="new"))
    for changes, words in [
        ({"baseline": "nowhere"}, "--baseline: There is no run at nowhere"),
        ({"baseline": "broken"}, "no scored row"),
        ({"baseline": "good", "run_id": "good"}, "cannot differ from itself"),
    ]:
        with pytest.raises(ProctorError, match=words):
            baseline.validate_options(options.replace(**changes))


def test_saved_results_last_until_a_cells_scores_change(tmp_path):
    def saved(cell):
        return thresholds.saved(cell, summarize(cell))

    first, second = marked(tmp_path, "OX"), marked(tmp_path, "OO", harness="opencode")
    gates = judged(first, min_accuracy=0.9) + judged(second, min_accuracy=0.9)
    assert saved(first) + saved(second) == gates
    first.save(record("t1", "O"))
    assert (saved(first), saved(second)) == ([], gates[1:])


def test_baseline_spares_unchanged_models_and_catches_a_12_point_drop():
    failure_rate = runpy.run_path(str(SIMULATION))["failure_rate"]
    assert failure_rate("rows of mixed difficulty, 60%", 0, trials=200) <= 0.05
    assert failure_rate("rows of mixed difficulty, 60%", 0.12, trials=200) >= 0.9


@pytest.mark.parametrize(
    ("before", "after", "result"),
    [
        ("OOO", "XXX", "INCONCLUSIVE"),
        ("O" * 20, "O" * 20, "INCONCLUSIVE"),
        ("O" * 90, "O" * 90, "passed"),
    ],
)
def test_too_few_rows_never_read_like_a_pass(tmp_path, before, after, result):
    marked(tmp_path / "old", before)
    (gate,) = judged(marked(tmp_path / "new", after), baseline=tmp_path / "old")
    assert gate.result == result
    assert gate.message.startswith("too few rows to tell") == gate.inconclusive


@pytest.mark.parametrize(
    ("before", "after", "limit", "passed"),
    [
        ([1, 1, 1], [0, 0, 0], 1, False),
        ([1] * 10, [0] + [1] * 9, 0.1, False),
        ([1] * 10, [0] + [1] * 9, 0.11, True),
        ([0.3], [0.2], 0.1, False),
        ([1, 0], [0, 1], 0, True),
        ([1, 1], [1, 0.99], 0, False),
    ],
)
def test_max_drop_fails_on_a_fall_of_that_size(tmp_path, before, after, limit, passed):
    scored(tmp_path / "old", before)
    gates = judged(scored(tmp_path / "new", after), baseline=tmp_path / "old", max_drop=limit)
    assert [(gate.name, gate.passed) for gate in gates] == [("max_drop", passed)]


def test_max_drop_counts_errors_as_wrong_and_needs_a_baseline(tmp_path):
    marked(tmp_path / "old", "OOOO")
    (gate,) = judged(marked(tmp_path / "new", "OOOE"), baseline=tmp_path / "old", max_drop=0.2)
    assert not gate.passed
    assert "100.0% -> 75.0%" in gate.message
    with pytest.raises(ProctorError, match="Add --baseline"):
        baseline.validate_options(Options.of(max_drop=0.1))


def test_partial_credit_counts_as_what_it_is(tmp_path):
    cell = scored(tmp_path / "new", [0.7] * 10)
    assert [judged(cell, min_accuracy=x)[0].passed for x in (0.7, 0.71)] == [True, False]
    scored(tmp_path / "old", [0.8] * 10)
    assert judged(cell, baseline=tmp_path / "old")[0].message.startswith("significant drop")


@pytest.mark.parametrize(("mark", "result"), [("O", "passed"), ("X", "FAILED"), ("E", "FAILED")])
def test_a_row_that_must_pass_is_a_gate_with_no_option(tmp_path, mark, result):
    (gate,) = judged(cell_of(tmp_path, [record("refund", mark, must_pass=True), record("b", "X")]))
    assert (gate.name, gate.result) == ("must_pass", result)
    assert ("refund" in gate.message) == (mark != "O")


@pytest.mark.parametrize(
    ("options", "passed", "words"),
    [
        ({"min_metric": "words=20"}, True, "reaches 20"),
        ({"min_metric": "words=21"}, False, "is below 21"),
        ({"max_metric": "words=20"}, True, "is within 20"),
        ({"max_metric": "words=19"}, False, "is above 19"),
        ({"min_metric": "wrods=1"}, False, "The scorer gave: words"),
    ],
)
def test_a_metric_can_be_bounded(tmp_path, options, passed, words):
    (gate,) = judged(scored(tmp_path, [(1, {"words": 10}), (1, {"words": 30})]), **options)
    assert gate.passed == passed
    assert words in gate.message


def test_a_metric_cannot_pass_by_losing_rows(tmp_path):
    cell = cell_of(tmp_path, [record("a", "O", metrics={"tone": 1}), record("b", "E")])
    assert not judged(cell, min_metric="tone=0.9")[0].passed


@pytest.mark.parametrize("used", [False, True])
def test_another_judge_matters_only_if_a_row_used_one(tmp_path, used):
    calls = [JudgeCall(key="k", model="j", messages=[])] * used
    for run, judge in (("old", "j"), ("new", "k")):
        rows = [record("a", "O", judge_calls=calls)]
        cell = cell_of(tmp_path / run, rows, settings={"judge_model": judge})
    (gate,) = judged(cell, baseline=tmp_path / "old")
    assert ("scored otherwise" in gate.message) == used != gate.passed


@pytest.mark.parametrize(("fingerprint", "passed"), [("f", True), ("another file", False)])
def test_other_questions_with_the_same_ids_are_no_baseline(tmp_path, fingerprint, passed):
    marked(tmp_path / "old", "OOO")
    rows = [record(f"t{n}", "O", problem="Put otherwise") for n in range(3)]
    cell = cell_of(tmp_path / "new", rows, dataset=DatasetInfo(fingerprint=fingerprint))
    (gate,) = judged(cell, baseline=tmp_path / "old")
    assert gate.passed == passed
    assert ("another reference or question" in gate.message) != passed


def test_each_model_meets_its_own_baseline(tmp_path):
    for model, marks in (("weak", "X" * 8), ("strong", "O" * 8)):
        marked(tmp_path / "old", marks, model_name=model)
    cells = [
        marked(tmp_path / "new", "X" * 8, model_name=name) for name in ("weak", "strong", "new")
    ]
    gates = {gate.cell: gate for gate in judged(*cells, baseline=tmp_path / "old")}
    assert [gates[cell.name].passed for cell in cells] == [True, False, False]
    assert "no such cell" in gates[cells[2].name].message
