"""AIME, HMMT, GPQA and MMLU-Pro, and the first version of IMO-AnswerBench."""

from pathlib import Path

import pytest
from rows_for_tests import load, tasks, write_jsonl

from proctor import Options
from proctor.benchmarks import SAMPLES, contest
from proctor.benchmarks.contest import Hmmt
from proctor.core.errors import DataError
from proctor.data.selection import select
from proctor.options.data import SHUFFLE


def test_aime_answers_are_whole_numbers_however_a_copy_spells_them(tmp_path):
    rows = [{"Problem": "?", "Answer": answer} for answer in ("025", 7, "336^\\circ")]
    dataset = load("aime", write_jsonl(tmp_path / "r.jsonl", rows))
    assert [(t.id, t.reference) for t in tasks(dataset)] == [
        *[("aime_0", "25"), ("aime_1", "7"), ("aime_2", "336")]
    ]
    with pytest.raises(DataError, match=r"line 1: .*from 0 to 999"):
        load("aime", write_jsonl(tmp_path / "r.jsonl", [{"problem": "?", "answer": "1/2"}]))


def test_contest_chooses_sittings_before_any_is_read(monkeypatch):
    asked, real = [], contest.load_rows

    def load_rows(source, *arguments, **more):
        asked.append(source)
        return real(Path(SAMPLES, "hmmt"), *arguments, **more)

    monkeypatch.setattr(contest, "load_rows", load_rows)
    assert [d.setting for d in Hmmt().load(None, Options.of(contest=2025))] == [
        "feb_2025",
        "nov_2025",
    ]
    assert asked == ["MathArena/hmmt_feb_2025", "MathArena/hmmt_nov_2025"]
    with pytest.raises(DataError, match="feb_2025, nov_2025, feb_2026"):
        Hmmt().load(None, Options.of(contest=2024))


def test_gpqa_is_shuffled_by_sample_unless_its_copy_lists_the_options(tmp_path):
    samples = [load("gpqa", "sample").task_of(2, sample) for sample in range(4)]
    assert {task.reference for task in samples} == set("ABCD")
    assert all(f"{task.reference}. 42%" in task.prompt for task in samples)
    row = {"question": "Which?\n\nA. w\nB. x\nC. y\nD. z", "answer": "C"}
    copy = load("gpqa", write_jsonl(tmp_path / "r.jsonl", [row]))
    assert (copy.task_of(0, 1).reference, copy.task(0).options) == ("C", ("w", "x", "y", "z"))
    assert "not shuffled" in copy.info.warnings[0]


def test_mmlu_pro_takes_worked_examples_from_its_validation_split(tmp_path):
    row = {"question_id": 7, "question": "?", "options": ["x", "y", "N/A"], "answer": "B"}
    write_jsonl(tmp_path / "test.jsonl", [row])
    shot = row | {"question": "Why?", "cot_content": "A: It is y. The answer is (B)."}
    write_jsonl(tmp_path / "validation.jsonl", [shot])
    (task,) = tasks(load("mmlu_pro", tmp_path, few_shot=1))
    assert (task.id, task.options) == ("mmlu_pro_7", ("x", "y"))
    assert task.earlier_turns()[1]["content"] == "It is y.\n\nAnswer: B"


def test_mmlu_pro_asks_a_row_with_one_option_but_not_options_run_together(tmp_path):
    row = {"question": "?", "options": ["x"], "answer": "A"}
    (task,) = tasks(load("mmlu_pro", write_jsonl(tmp_path / "r.jsonl", [row])))
    assert task.options == ("x",)
    with pytest.raises(DataError, match="a list of 2 to 26"):
        tasks(load("mmlu_pro", write_jsonl(tmp_path / "r.jsonl", [row | {"options": "x; y"}])))


@pytest.mark.parametrize(("answer", "version"), [("4", 1), ("1", None)])
def test_the_deprecated_imo_answerbench_is_known_by_its_content(tmp_path, answer, version):
    row = {"Problem ID": "imo-bench-geometry-002", "Problem": "?", "Short Answer": answer}
    dataset = load("imo_answerbench", write_jsonl(tmp_path / "r.jsonl", [row]))
    assert dataset.identity.get("IMO-AnswerBench version") == version
    assert ["answerbench_v2.csv" in text for text in dataset.info.warnings] == [True] * (
        version or 0
    )


def test_shuffle_makes_max_tasks_a_fair_draw_that_can_grow(tmp_path):
    rows = [{"question": "?", "answer": "a"}] * 400
    dataset = load("custom", write_jsonl(tmp_path / "r.jsonl", rows))

    def draw(seed, count=25):
        return select("custom", dataset, Options.of(max_tasks=count, **{SHUFFLE.key: seed}))

    assert draw(None) == draw(0)
    assert draw(0) == draw(0) != draw(1)
    assert set(draw(0)) < set(draw(0, 50))
    quarters = [row // 100 for seed in range(40) for row in draw(seed)]
    assert all(200 < quarters.count(quarter) < 300 for quarter in range(4))
