import csv
import io
import json
import runpy

import pytest
from made_runs import cell_of, marked, record
from markdown_it import MarkdownIt
from suite import ROOT

from proctor.cli import main
from proctor.core.record import DatasetInfo, EarlierAttempt, Prices
from proctor.store import digest


@pytest.fixture
def board(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, format="json", status=0):
        assert main(["leaderboard", *words, "--format", format]) == status
        out, err = capsys.readouterr()
        return json.loads(out) if format == "json" and not status else out + err

    return run


def right(count, of=40):
    return "O" * count + "X" * (of - count)


def test_models_that_cannot_be_told_apart_share_a_rank(tmp_path, board):
    for model, count in (("weak", 10), ("best", 32), ("close", 30)):
        marked(tmp_path / "r", right(count), model_name=model)
    found = board("r")
    assert [(e["model"], e["rank"]) for e in found["entries"]] == [
        ("best", 1),
        ("close", 1),
        ("weak", 3),
    ]
    assert found["digests"] == {"r": digest.read(tmp_path / "r")}


def test_holms_correction_is_applied(tmp_path, board):
    marked(tmp_path / "a", right(8, 8), model="a")
    marked(tmp_path / "b", right(2, 8), model="b")
    marked(tmp_path / "c", right(5, 8), model="c")
    assert [entry["rank"] for entry in board("a", "b")["entries"]] == [1, 2]
    assert [entry["rank"] for entry in board("a", "b", "c")["entries"]] == [1, 1, 1]


def test_each_benchmark_weighs_the_same_in_the_average_and_its_test(tmp_path, board):
    for model, small, large in (("a", 10, 40), ("b", 0, 52)):
        marked(tmp_path / "r", right(small, 10), model_name=model, benchmark="small")
        marked(tmp_path / "r", right(large, 100), model_name=model, benchmark="large")
    first, second = board("r")["entries"]
    assert (first["model"], first["average"], first["rank"], second["rank"]) == ("a", 0.7, 1, 2)
    assert (first["scores"]["large"]["rank"], second["scores"]["large"]["rank"]) == (2, 1)
    assert board("r", "--benchmark", "large")["entries"][0]["model"] == "b"
    assert "Choose from large, small" in board("r", "--benchmark", "big", status=2)


def test_two_settings_of_the_same_questions_are_not_twice_the_evidence(tmp_path, board):
    for setting in ("x", "y"):
        marked(tmp_path / "r", "OOOO", model_name="a", setting=setting)
        marked(tmp_path / "r", "XXXX", model_name="b", setting=setting)
    first, second = board("r")["entries"]
    assert (first["rank"], second["rank"]) == (1, 1)
    assert first["interval"] == pytest.approx(first["scores"]["quiz x"]["interval"])


def test_runs_join_in_one_entry_unless_they_repeat_a_benchmark(tmp_path, board):
    for run, benchmark in (("a", "x"), ("b", "y"), ("c", "y")):
        marked(tmp_path / run, "OX", benchmark=benchmark)
    (entry,) = board("a", "b")["entries"]
    assert (entry["run"], list(entry["scores"])) == ("", ["x", "y"])
    assert [entry["run"] for entry in board("b", "c")["entries"]] == ["b", "c"]


def mixed_run(folder):
    again = [EarlierAttempt(score_status="valid_scored", score=0, answered=True)]
    rows = [record(f"t{n}", "O", earlier_attempts=again * (n < 4)) for n in range(40)]
    cell_of(folder, rows, model_name="big", prices={"big": Prices(input=100, output=500)})
    marked(folder, right(20, 38) + "E-", model_name="mid")
    marked(folder, right(10), model_name="small", settings={"temperature": 0.7})
    marked(folder, "E" * 40, model_name="down")
    for model in ("big", "mid"):
        marked(
            folder, "OX", model_name=model, benchmark="more", dataset=DatasetInfo(is_sample=True)
        )


def test_the_table_marks_what_a_reader_must_know(tmp_path, board, snapshot):
    mixed_run(tmp_path / "r")
    sealed = digest.read(tmp_path / "r")
    for name in ("markdown", "latex", "csv"):
        assert board("r", format=name).replace(sealed, "DIGEST") == snapshot(name=name)
    assert [(e["rank"], e["scores"]["quiz"]["marks"]) for e in board("r")["entries"]] == [
        (1, ["second_tries"]),
        (3, ["errors"]),
        (4, ["unlike_settings"]),
        (4, ["errors"]),
    ]


def test_other_rows_are_an_unlike_setting(tmp_path, board):
    for model, marks in (("a", "OX"), ("b", "OX"), ("c", "X")):
        marked(tmp_path / "r", marks, model_name=model)
    assert [list(e["scores"]["quiz"]["unlike"]) for e in board("r")["entries"]] == [
        [],
        [],
        ["rows"],
    ]


def test_names_stay_text(tmp_path, board):
    name = "=cmd|<b>x</b> **y** [a](b) \\input{z} 50% `c`"
    marked(tmp_path / "r", "OE", model=name, benchmark="@SUM_1_")
    page = MarkdownIt().enable("table").render(board("r", format="markdown"))
    assert f"<td>{name.replace('<', '&lt;').replace('>', '&gt;')}</td>" in page
    (row,) = csv.DictReader(io.StringIO(board("r", format="csv")))
    assert (row["model"], row["'@SUM_1_"]) == (f"'{name}", "0.5")
    assert r"\textbackslash{}input\{z\} 50\%" in board("r", format="latex")
    assert board("r")["entries"][0]["model"] == name


def test_a_files_ending_chooses_the_format(tmp_path):
    marked(tmp_path / "r", "OX")
    assert main(["leaderboard", str(tmp_path / "r"), "-o", str(tmp_path / "t.tex")]) == 0
    assert r"\toprule" in (tmp_path / "t.tex").read_text()


def test_five_equal_models_get_different_ranks_in_at_most_5_percent_of_trials():
    trial_ranks = runpy.run_path(str(ROOT / "bench/rank_simulation.py"))["trial_ranks"]
    assert sum(max(ranks) > 1 for ranks in trial_ranks("100 rows", 200)) <= 10
    led = trial_ranks("100 rows", 20, lead=0.3)
    assert sum(ranks[0] == 1 < max(ranks) for ranks in led) >= 18
