"""Partial credit, named metrics, second tries and cost in a summary, and `load_run`."""

import pytest
from made_runs import cell_of, marked, record, scored

from proctor.core.errors import ProctorError
from proctor.core.record import EarlierAttempt, Exchange, Prices, Spent, Usage
from proctor.options import Options
from proctor.report.saved_run import load_run
from proctor.report.text import markdown, terminal
from proctor.results import cost
from proctor.results.summary import summarize, write_summary
from proctor.store import digest

MILLION = Usage(prompt_tokens=10**6, completion_tokens=10**6)


def shown(cell):
    return " ".join(" ".join(terminal([summarize(cell)])).split())


def test_accuracy_is_the_mean_score_and_says_so(tmp_path):
    cell = scored(tmp_path, [(1, {"words": 10}), (0.5, {"words": 30}), 0.25, 0.25])
    summary = summarize(cell)
    assert [summary[key] for key in ("accuracy", "correct", "partial")] == [0.5, 1, 3]
    assert summary["pass_at_k"] == {"1": 0.25}
    words = summary["row_metrics"]["words"]
    assert (words["mean"], words["counted"]) == (20, 2)
    assert "3 with partial credit, so accuracy is the mean score" in shown(cell)
    assert "words 20 [" in shown(cell)


def test_a_second_try_is_counted_and_a_providers_fault_is_not(tmp_path):
    wrong = EarlierAttempt(score_status="valid_scored", score=0, answered=True)
    right = EarlierAttempt(score_status="valid_scored", score=1, answered=True)
    raised = EarlierAttempt(score_status="agent_error", answered=True)
    outage = EarlierAttempt(score_status="provider_error")
    histories = [[outage, wrong, right], [raised], [outage], []]
    cell = cell_of(
        tmp_path, [record(f"t{n}", "O", earlier_attempts=h) for n, h in enumerate(histories)]
    )
    summary = summarize(cell)
    assert [summary[k] for k in ("accuracy", "second_tries", "first_try_accuracy")] == [1, 2, 0.5]
    assert "2 second tries; first-try accuracy 50.0%" in shown(cell)
    assert "| First-try accuracy | 50.0%" in markdown([summary])


@pytest.mark.parametrize(
    ("prices", "expected"),
    [
        (Prices(input=10, output=20), 30),
        (Prices(input=10, output=20, cached_input=0), 24),
        (Prices(input=10, output=20, cached_input=1, cache_write=12.5), 24.85),
        (Prices(input=10), None),
    ],
)
def test_cached_input_is_priced_apart(prices, expected):
    usage = MILLION + Usage(cached_tokens=600_000, cache_write_tokens=100_000)
    assert cost.priced(usage, prices) == pytest.approx(expected)


def test_cost_has_replaced_attempts_helpers_and_the_judge_each_at_its_price(tmp_path):
    given = Options.of(model="m", price_input=1, price_output=2, judge_model="m")
    prices = cost.prices_of(given.replace(judge_price_input=10, judge_price_output=20))
    row = record(
        "a",
        "O",
        token_usage=MILLION,
        spending=[
            Spent(role="model", model="m", requests=2, usage=MILLION + MILLION),
            Spent(role="helper", model="router", requests=1, usage=Usage(cost=0.5)),
            Spent(role="judge", model="m", requests=1, usage=MILLION),
        ],
    )
    cell = cell_of(tmp_path, [row], prices=prices)
    paid = summarize(cell)["cost"]
    assert [paid[key] for key in ("total", "judge", "with_judge", "answers")] == [6.5, 30, 36.5, 3]
    assert cost.record_cost(row, cell.manifest) == 36.5
    assert [each["cost"] for each in summarize(cell)["spending"]] == [6, 0.5, 30]
    assert "cost $36.50 (judge $30.00)" in shown(cell)


def test_a_reused_reply_is_counted_and_costs_nothing(tmp_path):
    row = record(
        "a",
        "O",
        token_usage=MILLION,
        exchanges=[Exchange(call_index=0, reused_from="first")],
        spending=[Spent(role="model", model="m", reused=1, reused_usage=MILLION)],
    )
    cell = cell_of(tmp_path / "priced", [row], prices={"m": Prices(input=1, output=2)})
    assert [summarize(cell)["cost"][key] for key in ("total", "answers")] == [0, 3]
    assert "1 reply reused; cost $0.00" in shown(cell)
    assert summarize(cell_of(tmp_path / "unpriced", [row]))["cost"]["total"] is None


def test_several_models_are_told_apart(tmp_path):
    cells = [marked(tmp_path, "OX", model_name=name, label="x") for name in ("a/b", "c")]
    lines = terminal([summarize(cell) for cell in cells])
    assert [line.split("  ")[0] for line in lines[1:]] == [
        "quiz / direct_llm-x / a/b",
        "quiz / direct_llm-x / c",
    ]


def test_an_absent_benchmarks_figures_can_be_dropped(tmp_path):
    cell = marked(tmp_path, "O")
    (cell.path / "summary.json").write_text('{"metrics": {"right": 0}}')
    assert summarize(cell)["metrics"] == {"right": 0}
    assert write_summary(cell, keep_metrics=False)["metrics"] == {}


def test_load_run_gives_records_summaries_and_a_table(tmp_path, monkeypatch):
    scored(tmp_path / "results/r", [(0.5, {"tone": 1.0}), 1])
    marked(tmp_path / "results/r", "E-", harness="mine")
    monkeypatch.chdir(tmp_path)
    run = load_run("r")
    with pytest.raises(ProctorError, match="There is no run at s"):
        load_run("s")
    monkeypatch.chdir(tmp_path / "results")

    assert [each.score for each in run.records] == [0.5, 1, None]
    assert [summary["accuracy"] for summary in run.summaries] == [0.75, 0]
    assert run.table["metrics"].to_pylist() == ['{"tone":1.0}', None, None, None]
    assert run.digest == digest.read(tmp_path / "results/r")
