import json
import random
import subprocess
import sys
import tracemalloc

import msgspec
import pytest
from made_runs import cell_of, marked, record, reproducible

from proctor.core.record import DatasetInfo, GateResult, Prices, Usage
from proctor.core.summary import Summary
from proctor.data.benchmark import Benchmark
from proctor.report.text import markdown, terminal
from proctor.results import summary as summaries
from proctor.results.summary import RunGate, summarize, write_summary


class Counting(Benchmark):
    def metrics(self, records):
        return {"seen": sum(1 for _ in records)}

    def overall(self, summaries):
        return {"settings": len(summaries)}


def test_errors_and_pending_rows_open_a_range(tmp_path):
    summary = summarize(marked(tmp_path, "OOOX?EE-"))
    counts = [summary[key] for key in ("planned", "scored", "correct", "errored", "pending")]
    assert counts == [8, 5, 3, 2, 1]
    assert (summary["accuracy"], summary["accuracy_upper"]) == (3 / 8, 6 / 8)
    assert (summary["accuracy_scored"], summary["accuracy_total"]) == (3 / 5, 3 / 8)
    assert summary["accuracy_interval"] == pytest.approx([0.1368, 0.9285], abs=1e-4)
    assert summary["no_answer"] == 1
    assert summary["statuses"] == {"provider_error": 2, "valid_scored": 5}


@pytest.mark.parametrize("marks", ["EE", "--", "E-"])
def test_nothing_scored_leaves_the_whole_range_open(tmp_path, marks):
    summary = summarize(marked(tmp_path, marks))
    assert summary["accuracy_scored"] is None
    assert "0.0%, up to 100.0%" in terminal([summary])[1]


def test_a_summary_has_exactly_the_keys_and_types_that_it_declares(tmp_path):
    summary = summarize(marked(tmp_path, ["OX", "?E", "O-"]))
    assert msgspec.convert(summary, Summary) == summary


def test_torn_and_unplanned_records_are_not_counted(tmp_path):
    cell = marked(tmp_path, "OOX")
    cell.task_file("t1").write_text('[{"task_id": "t1", "sco')
    cell.save(record("stranger", "O"))
    summary = summarize(cell)
    assert (summary["scored"], summary["correct"], summary["pending"]) == (2, 1, 1)


def test_several_samples_give_pass_at_k_avg_at_k_and_a_vote(tmp_path):
    summary = summarize(marked(tmp_path, ["OOOX", "OXXX", "XXXX", "OXEE"]))
    assert summary["accuracy"] == summary["avg_at_k"] == 5 / 16
    assert summary["pass_at_k"] == pytest.approx({"1": 5 / 16, "2": 2 / 4, "4": 3 / 4})
    assert summary["pass_at_k_upper"]["2"] == pytest.approx(2.5 / 4)
    assert (summary["majority_vote"], summary["majority_vote_upper"]) == (1 / 4, 2 / 4)


def test_breakdowns_truncations_undecided_and_gates(tmp_path):
    failed = {"image_proof": GateResult("failed")}
    records = [
        record("a", "O", task_metadata={"subject": "Art", "level": 1}),
        record("b", "?", task_metadata={"subject": "Art", "level": 2}, finish_reason="length"),
        record("c", "X", task_metadata={"category": "Maths"}, score_metadata={"undecided": True}),
        record("d", "E", task_metadata={"subject": "Law"}, gates=failed),
    ]
    summary = summarize(cell_of(tmp_path, records))
    shares = {
        name: {value: group["accuracy"] for value, group in groups.items()}
        for name, groups in summary["breakdowns"].items()
    }
    assert shares == {
        "subject": {"Art": 0.5, "Law": 0},
        "category": {"Maths": 0},
        "level": {"1": 1, "2": 0},
    }
    assert (summary["truncated"], summary["undecided"]) == (1, 1)
    assert summary["gates"]["image_proof"] == {"passed": 0, "failed": 1, "not_applicable": 0}


def test_a_reported_cost_outranks_prices_and_unknown_is_not_zero(tmp_path):
    records = [
        record("a", "O", token_usage=Usage(prompt_tokens=10**6, completion_tokens=10**5)),
        record("b", "O", token_usage=Usage(prompt_tokens=5, completion_tokens=5, cost=0.25)),
        record("c", "O", token_usage=Usage()),
    ]
    priced = summarize(cell_of(tmp_path, records, prices={"m": Prices(input=2, output=10)}))
    assert (priced["cost"]["total"], priced["cost"]["attempts_counted"]) == (3.25, 2)
    assert priced["tokens"]["mean_completion_tokens"] == 100_005 / 2
    assert priced["tokens"]["reasoning_tokens"] is None
    assert summarize(marked(tmp_path / "free", "OX"))["cost"]["total"] is None


def test_latency_leaves_out_attempts_that_broke(tmp_path):
    records = [record(f"t{n}", "O", wall_time_sec=n) for n in range(11)]
    summary = summarize(cell_of(tmp_path, [*records, record("hung", "E", wall_time_sec=900)]))
    assert summary["latency_sec"] == pytest.approx(
        {"mean": 5, "p50": 5, "p90": 9, "p99": 9.9, "max": 10}
    )


def test_the_order_of_rows_and_the_run_change_no_figure(tmp_path):
    chance = random.Random(0)
    records = [
        record(
            f"t{n}",
            chance.choice("OXE"),
            token_usage=Usage(cost=chance.random()),
            task_metadata={"subject": chance.choice("abc")},
        )
        for n in range(40)
    ]
    first = summarize(cell_of(tmp_path / "one", records))
    chance.shuffle(records)
    records[0].wall_time_sec = 7
    second = summarize(cell_of(tmp_path / "two", records))
    assert first != second
    assert json.dumps(reproducible(first)) == json.dumps(reproducible(second))


def test_metrics_survive_a_benchmark_that_is_not_installed(tmp_path):
    cell = marked(tmp_path, "OXE")
    written = write_summary(cell, Counting())
    assert written["metrics"] == {"seen": 3}
    assert written == json.loads((cell.path / "summary.json").read_text()) == write_summary(cell)


def test_a_bug_in_a_benchmarks_metrics_is_shown_and_costs_no_other_figure(tmp_path):
    class Buggy(Benchmark):
        def metrics(self, records):
            return next(iter(records)).score_metadata["absent"]

    summary = summarize(marked(tmp_path, "OOOX"), Buggy())
    assert summary["accuracy"] == 0.75
    assert "Buggy.metrics failed: KeyError: 'absent'" in summary["metrics"]["error"]
    assert "Buggy" in terminal([summary])[-1]


def test_the_terminal_picks_the_leading_metrics(tmp_path):
    group = dict.fromkeys("abcdef", 0.5)
    metrics = {"model": "m"} | {rules: {"L1": group, "overall": group} for rules in "xy"}
    shown = " ".join(terminal([summarize(marked(tmp_path, "O")) | {"metrics": metrics}]))
    assert "x.overall.a 0.5" in shown
    assert "y.overall.d 0.5; and 17 more" in shown
    assert "L1" not in shown


def test_overall_figures_are_shown_for_each_harness(tmp_path, monkeypatch):
    monkeypatch.setattr(summaries, "_installed", lambda name: Counting())
    cells = [
        marked(tmp_path, "OX", setting="a"),
        marked(tmp_path, "OX", setting="b"),
        marked(tmp_path, "OX", setting="a", harness="opencode"),
    ]
    found = [summarize(cell) for cell in cells]
    assert terminal(found)[-2:] == [
        "quiz / direct_llm, all settings: settings 2",
        "quiz / opencode, all settings: settings 1",
    ]
    assert "| quiz / direct_llm | settings | 2 |" in markdown(found, [])


def test_memory_does_not_grow_with_the_text_of_records(tmp_path):
    cell = cell_of(tmp_path, [record(f"t{n}", "O", raw_output="x" * 100_000) for n in range(100)])
    tracemalloc.start()
    summarize(cell, Counting())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1_500_000


def test_the_end_of_a_run_imports_nothing_heavy():
    code = "import sys, proctor.results.thresholds, proctor.report.text; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "proctor.results.stats" in loaded.split()
    assert not {"numpy", "scipy", "jinja2", "PIL", "pyarrow"} & set(loaded.split())


def test_the_table_fits_100_columns_and_labels_a_sample(tmp_path):
    sample = DatasetInfo(is_sample=True)
    cell = marked(tmp_path, ["OX", "?E", "O-"], setting="s" * 60, dataset=sample)
    summary = summarize(cell) | {"metrics": {f"figure_{n}": {"x": n / 7} for n in range(40)}}
    lines = terminal([summary])
    assert max(map(len, lines)) <= 100
    assert "(sample)" in lines[1]
    assert "not the benchmark" in lines[-1]


def test_terminal_and_markdown(tmp_path, snapshot):
    cells = [marked(tmp_path / "r", "OOXE-"), marked(tmp_path / "r", ["OO", "X?"], harness="mine")]
    found = [summarize(cell) for cell in cells]
    assert "\n".join(terminal(found)) == snapshot(name="terminal")
    gate = RunGate("min_accuracy", "quiz-mine", False, "too low")
    assert markdown(found, [gate]) == snapshot(name="markdown")


def test_text_stays_text_in_markdown_and_the_terminal(tmp_path):
    from markdown_it import MarkdownIt

    hostile = "<script>x</script> | ![a](b.png) [c](d) **e** _f_ `g`\n# h \x1b[2J"
    cell = cell_of(tmp_path, [record("a", "O", task_metadata={"subject": hostile})], model=hostile)
    summary = summarize(cell) | {"metrics": {hostile: 1}}
    page = MarkdownIt().enable("table").render(markdown([summary], []))
    assert page.count("&lt;script&gt;x&lt;/script&gt; | ![a](b.png) [c](d) **e** _f_ `g` # h") == 3
    assert "\x1b" not in page + "".join(terminal([summary]))
