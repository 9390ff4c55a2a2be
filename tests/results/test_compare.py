import json

import pytest
from made_runs import cell_of, marked, record, scored

from proctor.cli import main
from proctor.core.record import DatasetInfo, Prices, Usage


@pytest.fixture
def compare(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert main(["compare", *words]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if "--json" in words else out + err

    return run


def test_it_shows_the_difference_the_flips_and_the_settings(tmp_path, compare, snapshot):
    prompt = "You are a careful assistant who answers questions. "
    before = {"temperature": 0.0, "system_prompt": prompt + "Think.", "concurrency": 8}
    after = {"temperature": 1.0, "system_prompt": prompt + "Guess.", "concurrency": 64}
    marked(tmp_path / "a", "O" * 30 + "X" * 10, settings=before)
    marked(tmp_path / "b", "?" + "X" * 11 + "O" * 19 + "X" * 9, settings=after, model="new")
    assert compare("a", "b") == snapshot
    assert "t11" in compare("a", "b", "--all")


def test_json_has_the_exact_figures(tmp_path, compare):
    marked(tmp_path / "a", "X" * 7 + "O" * 13)
    marked(tmp_path / "b", "O" * 20)
    (found,) = compare("a", "b", "--json")
    assert (found["verdict"], found["difference"], found["p_value"]) == ("better", 0.35, 2 / 2**7)
    assert [flip["task_id"] for flip in found["gained"]] == [f"t{n}" for n in range(7)]
    assert found["interval"][0] > 0


def test_a_small_sample_is_too_small_to_tell(tmp_path, compare):
    marked(tmp_path / "a", "OOOOO")
    marked(tmp_path / "b", "XXXXX")
    assert "too small to tell" in compare("a", "b")


def test_a_large_sample_can_show_no_difference(tmp_path, compare):
    marked(tmp_path / "a", "OX" + "O" * 100)
    marked(tmp_path / "b", "XO" + "O" * 100)
    assert "No significant difference" in compare("a", "b")


def test_rows_planned_in_both_are_paired(tmp_path, compare):
    marked(tmp_path / "a", "XXOOOE")
    marked(tmp_path / "b", "O-OOXXX", first=2)
    (found,) = compare("a", "b", "--json")
    assert (found["paired"], found["accuracy_a"], found["accuracy_b"]) == (4, 0.75, 0.75)
    assert "The row sets differ: 2 planned only in A, 3 only in B, 4 in both." in found["notes"]
    assert "without a score: 1 in A and 1 in B" in found["notes"][1]


def test_the_same_ids_from_another_dataset_are_not_paired(tmp_path, compare):
    cell_of(tmp_path / "a", [record("0", "O")])
    other = DatasetInfo(fingerprint="other")
    cell_of(tmp_path / "b", [record("0", "X", ground_truth="Paris")], dataset=other)
    shown = compare("a", "b", status=1)
    assert "nothing to compare" in shown
    assert "another reference" in shown
    assert "The datasets differ" in shown


def test_several_samples_are_compared_by_task(tmp_path, compare):
    marked(tmp_path / "a", ["OOOOOOOO"] * 3)
    marked(tmp_path / "b", ["XXXXXXXO"] * 3)
    shown = compare("a", "b")
    assert "-87.5 points" in shown
    assert "p = 0.25, over 3 paired rows" in shown
    assert "t0  8/8 -> 1/8" in shown


@pytest.mark.parametrize(
    ("words", "pairs"),
    [
        (["a"], [("a/quiz-direct_llm", "a/quiz-agent")]),
        (["a", "b"], [("a/quiz-agent", "b/quiz-agent")]),
        (["b", "c"], [("b/quiz-agent", "c/quiz-other")]),
        (["a/quiz-direct_llm", "b/more-agent/"], [("a/quiz-direct_llm", "b/more-agent")]),
    ],
)
def test_cells_are_paired_as_a_user_means_them(tmp_path, compare, words, pairs):
    for run, benchmark, harness in [
        ("a", "quiz", "agent"),
        ("a", "quiz", "direct_llm"),
        ("b", "quiz", "agent"),
        ("b", "more", "agent"),
        ("c", "quiz", "other"),
    ]:
        marked(tmp_path / run, "OX", benchmark=benchmark, harness=harness)
    assert [(found["a"], found["b"]) for found in compare(*words, "--json")] == pairs


def test_cells_without_a_match_are_named(tmp_path, compare):
    marked(tmp_path / "a", "OX")
    for run, benchmark in [("b", "quiz"), ("b", "more"), ("c", "more"), ("c", "most")]:
        marked(tmp_path / run, "OX", benchmark=benchmark)
    assert "for want of a match: b/more-direct_llm" in compare("a", "b")
    assert "no cell in common" in compare("a", "c", status=2)
    assert "Give a second run" in compare("a", status=2)
    assert "There is no run at nowhere" in compare("a", "nowhere", status=2)


def test_many_comparisons_come_with_a_caution(tmp_path, compare):
    for harness, marks in [("direct_llm", "X" * 6), ("one", "O" * 6), ("two", "X" * 6)]:
        marked(tmp_path / "a", marks, harness=harness)
    assert "(Holm), these may be chance: a/quiz-one" in compare("a")


def test_an_answer_cannot_command_the_terminal_or_a_ci_log(tmp_path, compare):
    cell_of(tmp_path / "a", [record("0", "O")])
    cell_of(tmp_path / "b", [record("0", "X", predicted="\x1b[2J\n::error::x")])
    assert "A -> ?[2J ::error::x" in compare("a", "b")


def test_partial_credit_and_metrics_are_compared(tmp_path, compare):
    scored(tmp_path / "a", [(0.9, {"words": 100 + n, "tone": 0.5}) for n in range(10)])
    scored(tmp_path / "b", [(0.6, {"words": 120 + 2 * n}) for n in range(10)])
    (found,) = compare("a", "b", "--json")
    assert (found["verdict"], found["difference"], found["p_value"]) == ("worse", -0.3, 2 / 2**10)
    assert list(found["metrics"]) == ["words"]
    shown = compare("a", "b")
    assert "words: 104.5 -> 129, by 24.5 [22.33, 26.67], p = 0.002" in shown
    assert "t0  0.9 -> 0.6" in shown


def test_cost_tokens_and_time_are_those_of_the_paired_rows(tmp_path, compare):
    for run, tokens, last in (("a", 1000, "O"), ("b", 3000, "E")):
        usage = Usage(prompt_tokens=0, completion_tokens=tokens)
        rows = [
            record("t0", "O", token_usage=usage, wall_time_sec=tokens / 500),
            record("t1", last),
        ]
        cell_of(tmp_path / run, rows, prices={"m": Prices(input=1, output=10)})
    shown = compare("a", "b")
    for line in ("cost: 0.01 -> 0.03", "output_tokens: 1,000 -> 3,000", "seconds: 2 -> 6"):
        assert f"{line} (+200%)" in shown


def test_models_meet_their_namesakes_across_runs_and_each_other_within_one(tmp_path, compare):
    for run, model in ("ax", "ay", "bx", "by"):
        marked(tmp_path / run, "OX", model_name=model)

    def pairs(*runs):
        return [
            (found["a"][0] + found["a"][-1], found["b"][0] + found["b"][-1])
            for found in compare(*runs, "--json")
        ]

    assert pairs("a", "b") == [("ax", "bx"), ("ay", "by")]
    assert pairs("a") == [("ax", "ay")]
