"""What `proctor report` writes. tests/real opens the page in a browser."""

import base64
import csv
import gzip
import io
import json
import random
import re

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from made_runs import cell_of, marked, record, stored_image
from PIL import Image

from proctor.cli import main
from proctor.core.record import Step
from proctor.report import exports, plots

FORMULAS = ["=1+1", "+1", "-2+3", "@SUM(A1)", " =1", "\t=1", "\r=1", "\n=1", "\u200b=1", "＝1"]


@pytest.fixture
def report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0):
        assert main(["report", *words]) == status
        return capsys.readouterr()

    return run


def csv_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def carried(page, kind):
    return re.findall(rf'<script type="text/plain" id="{kind}-\d+">(.*?)</script>', page)


def test_by_default_it_writes_the_page_into_an_unfinished_run(tmp_path, report):
    marked(tmp_path / "results" / "r", "OXE--")
    shown = report("r").out
    assert re.search(r"20.0%, up to 80.0% +\[3.6, 96.4\] +5 +2 +1", shown)
    assert "Wrote results/r/report.html" in shown
    page = (tmp_path / "results/r/report.html").read_text()
    assert "This run is unfinished: 2 pending" in page
    assert "5 planned, 2 scored, 1 errored, 2 pending" in page


def test_a_run_with_no_record_yet_gives_every_format(tmp_path, report):
    marked(tmp_path / "r", "--")
    report("r", *(f"--{name}={name}" for name in ("html", "markdown", "csv", "jsonl", "parquet")))
    assert "0.0%, up to 100.0%" in (tmp_path / "html").read_text()
    assert [row["outcome"] for row in csv_rows(tmp_path / "csv")] == ["pending"] * 2
    assert pq.read_table(tmp_path / "parquet").shape == (2, len(exports.COLUMNS))


def test_the_three_tables_hold_the_same_rows(tmp_path, report, monkeypatch):
    monkeypatch.setattr(exports, "_BATCH", 2)
    reply = 'two\nlines, "quoted"\u2028 数学'
    records = [record("007", "O", raw_output=reply), record("b/c", "E"), record("d", "?")]
    cell = cell_of(tmp_path / "r", records)
    prices = ["--price-input=1", "--price-output=10"]
    report("r", "r", "--csv=new/r.csv", "--jsonl=r.jsonl", "--parquet=r.parquet", *prices)

    rows = [json.loads(line) for line in (tmp_path / "r.jsonl").read_text().splitlines()]
    assert rows == pq.read_table(tmp_path / "r.parquet").to_pylist()
    as_text = [{k: "" if v is None else str(v) for k, v in row.items()} for row in rows]
    assert csv_rows(tmp_path / "new/r.csv") == as_text
    assert [(row["task_id"], row["outcome"], row["correct"]) for row in rows] == [
        ("007", "correct", True),
        ("b/c", "error", None),
        ("d", "wrong", False),
    ]
    assert (rows[0]["raw_output"], rows[0]["cost"], rows[1]["error"]) == (reply, 2e-4, "HTTP 503")
    assert all((cell.run_dir / row["record_path"]).is_file() for row in rows)
    assert not (tmp_path / "r/report.html").exists()


def test_a_reply_that_looks_like_a_formula_is_inert_in_csv_and_exact_in_jsonl(tmp_path, report):
    fields = ("raw_output", "predicted", "ground_truth", "problem", "rationale")
    cell_of(tmp_path / "r", [record(text, "X", **dict.fromkeys(fields, text)) for text in FORMULAS])
    report("r", "--csv", "r.csv")
    for row, text in zip(csv_rows(tmp_path / "r.csv"), FORMULAS, strict=True):
        assert {row[name] for name in ("task_id", *fields)} == {"'" + text}
    lines = report("r", "--jsonl", "-").out.splitlines()
    assert [json.loads(line)["raw_output"] for line in lines] == FORMULAS


@settings(derandomize=True, max_examples=100, deadline=None, database=None)
@given(st.text("=+-@ \t\r\n\0\ufeff'\",a1"))
def test_no_text_starts_a_formula(text):
    assert not exports.inert(text).lstrip(" \t\r\n\ufeff").startswith(tuple("=+-@"))


@pytest.mark.parametrize("letter", ["a", "😀"])
def test_text_never_overflows_a_spreadsheets_cell(letter):
    assert len(exports.inert(letter * 32_767 + "=1").encode("utf-16-le")) // 2 <= 32_767


def test_model_text_never_reaches_the_page_as_markup(tmp_path, report):
    hostile = "</script><script>alert(1)</script><!--<img src=x onerror='alert(1)'>"
    fields = dict.fromkeys(["raw_output", "predicted", "problem", "rationale"], hostile)
    row = record(hostile, "X", task_metadata={"subject": hostile}, **fields)
    cell_of(tmp_path / "r", [row], model=hostile, settings={"system_prompt": hostile})
    page = report("r", "--html", "-").out
    assert "<script>alert" not in page
    assert "<img src=x" not in page
    (chunk,) = carried(page, "chunk")
    assert json.loads(gzip.decompress(base64.b64decode(chunk)))[0]["reply"] == hostile


def test_images_are_carried_once_and_share_the_budget(tmp_path, report):
    chance = random.Random(0)
    noise = [Image.frombytes("RGB", (60, 40), chance.randbytes(7200)) for _ in range(4)]
    proofs = [stored_image(tmp_path / "r", image.resize((900, 600))) for image in noise]
    for harness in ("direct_llm", "opencode"):
        records = [
            record(
                str(n),
                "O",
                metadata={"image_proof": [proof]},
                trajectory=[Step(role="tool", type="tool_result", images=[proof["path"]])],
            )
            for n, proof in enumerate(proofs)
        ]
        cell_of(tmp_path / "r", records, harness=harness)

    def widths(*words):
        urls = carried(report("r", "--html=-", *words).out, "image")
        files = [io.BytesIO(base64.b64decode(url.partition(",")[2])) for url in urls]
        return [Image.open(file).width for file in files], sum(map(len, urls))

    assert widths()[0] == [900] * 4
    reduced, size = widths("--image-budget=0.16")
    assert reduced
    assert max(reduced) < 900
    assert size <= 160_500
    assert widths("--image-budget=0") == ([], 0)
    assert "only linked" in report("r", "--image-budget=0").out


def test_a_record_cannot_pull_a_file_from_outside_the_run_into_the_page(tmp_path, report):
    private = tmp_path / "private.png"
    Image.new("RGB", (4, 4)).save(private)
    (tmp_path / "r").mkdir()
    (tmp_path / "r/link.png").symlink_to(private)
    (tmp_path / "r/text.png").write_text("not an image")
    paths = ["../private.png", str(private), "link.png", "text.png", "gone.png", "a\0b", 7]
    proof = [{"name": "i", "status": "exact", "path": path} for path in paths]
    cell_of(tmp_path / "r", [record("a", "O", metadata={"image_proof": proof})])
    assert carried(report("r", "--html=-").out, "image") == []


def test_runs_with_the_same_id_stay_apart(tmp_path, report):
    marked(tmp_path / "x/r", "OO")
    marked(tmp_path / "y/r", "XX")
    shown = report("x/r", "y/r", "--markdown=-").out
    assert "| x/r: quiz / direct_llm | m | 100.0%" in shown
    assert "| y/r: quiz / direct_llm | m | 0.0%" in shown


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["nowhere"], "There is no run at nowhere"),
        (["r", "--html", "r"], "is a folder"),
        (["r", "--csv=-", "--jsonl=-"], "the same place"),
        (["r", "--csv=kept", "--jsonl=./kept"], "the same place"),
        (["r", "--html=kept", "--csv=kept/a/b.csv"], "kept/a"),
        (["r", "--price-input=1"], "needs both"),
        (["r", "--price-input=-1"], "at least 0"),
    ],
)
def test_a_bad_request_is_explained_and_loses_nothing(tmp_path, report, words, cause):
    marked(tmp_path / "r", "OX")
    (tmp_path / "kept").write_text("before")
    assert cause in report(*words, status=2).err
    assert (tmp_path / "kept").read_text() == "before"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kept", "r"]


def test_bins_hold_every_attempt_and_never_split_equal_values():
    values = [0.9] * 70 + [n / 100 for n in range(33)]
    seen = [plots.Observation(value, str(n), value > 0.5) for n, value in enumerate(values)]
    points = plots.binned(seen)
    assert [(point.attempts, point.accuracy) for point in points] == [(18, 0), (85, 70 / 85)]


@pytest.mark.parametrize("values", [[0], [0, 0], [7], [0.001, 0.002], [1, 90_000], [0, 1e7]])
def test_points_lie_inside_their_plot(values):
    points = [plots.Point(value, 0.5, (0, 1), 1) for value in values]
    plot = plots.draw(plots.Plot("", "", ""), [plots.Series(0, "", points)])
    assert all(plots.LEFT <= mark.x <= plots.RIGHT for mark in plot.lines[0][1])
