"""`--dry-run` and `--max-cost`."""

import json

import pytest
from provider import Raw

# A scripted reply has 10 tokens in and 2 out, so it costs 0.012.
PRICES = ("--price-input=1000", "--price-output=1000")


def test_a_dry_run_needs_no_endpoint_and_leaves_nothing(evals):
    evals.quiz(50, "\ndef test_that_might_send_something():\n    assert False")
    flags = ["--model=a,b", "--system-prompt=Be brief.", "--max-tokens=2000", "--max-cost=9"]
    result = evals.pytester.runpytest_subprocess("--dry-run", "-n2", *flags, *PRICES)
    assert result.ret == 0
    result.stdout.fnmatch_lines(
        [
            "A prompt of quiz-direct_llm--a, quiz-direct_llm--b",
            "  Be brief.",
            "  Question 0?",
            "quiz-direct_llm--b *50 *50 *260 *50,000 *$50.26",
            "Estimate: 100 attempts, 520 input and 100,000 output tokens, at * about $100.52.",
            "*all of --max-tokens, it would be $200.52.",
            "*more than --max-cost 9*",
            "It assumes:",
        ]
    )
    assert not (evals.path / "results").exists()


@pytest.mark.parametrize("workers", [0, 2])
def test_max_cost_caps_a_run_over_its_resumes_and_cells(evals, provider, workers):
    evals.quiz(20)
    capped = (*PRICES, "--concurrency=16", "-n", workers)
    result = evals.pytest(*capped, "--max-cost=0.065")
    result.stdout.fnmatch_lines(["*spent $0.060 of $0.065*", "*--max-cost of 0.065 is reached*"])
    assert (result.ret, len(provider.requests)) == (1, 5)
    evals.pytest(*capped, "--max-cost=0.1", "--model=scripted,other", "-k", "other")
    assert len(provider.requests) == 8
    if not workers:
        files = {path: path.read_bytes() for path in evals.run_dir.rglob("*") if path.is_file()}
        left = evals.pytest(*PRICES, "--dry-run")
        left.stdout.fnmatch_lines(["quiz-direct_llm *20 *15 *150 *30 *$0.18"])
        assert files == {p: p.read_bytes() for p in evals.run_dir.rglob("*") if p.is_file()}


def test_max_cost_goes_by_the_providers_figure_or_stops_at_the_first_without_one(evals, provider):
    evals.quiz(10)
    result = evals.pytest("--max-cost=1", "--run-id=unpriced")
    result.stdout.fnmatch_lines(["*--max-cost cannot be kept*Give --price-input*"])
    assert (result.ret, len(provider.requests)) == (1, 1)

    choice = {"message": {"role": "assistant", "content": "A"}, "finish_reason": "stop"}
    usage = {"prompt_tokens": 5, "completion_tokens": 1, "cost": 0.25}
    body = json.dumps({"model": "scripted", "choices": [choice], "usage": usage}).encode()
    provider.script = lambda request: Raw(body, content_type="application/json")
    evals.pytest("--max-cost=1", "--no-stream")
    assert len(evals.records()) == 4
