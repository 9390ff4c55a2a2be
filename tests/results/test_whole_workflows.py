"""From pytest's command line to a leaderboard, a gate or a merged run."""

import json

from suite import strict_json

from proctor import load_run
from proctor.cli import main

GRADED = """
from proctor import Task, Verdict, rows

TASKS = [Task(f"q{n}", f"Question {n}?", reference="x", must_pass=n == 0) for n in range(3)]

def share(submission):
    return Verdict(score=float(submission.response), metrics={"letters": len(submission.response)})

@rows(TASKS, name="graded", scorer="test_quiz:share")
async def test_graded(task, harness, grade):
    record = await grade(task, harness)
    assert record.correct
"""


def test_three_checkpoints_at_two_efforts_on_four_benchmarks_take_two_commands(evals, capsys):
    (evals.path / "models.toml").write_text(
        "".join(
            f'[[models]]\nname = "{name}"\nreasoning_effort = ["low", "high"]\n'
            f"price_input = {price}\nprice_output = {price}\n"
            for price, name in enumerate(["early", "middle", "late"], 1)
        )
    )
    evals.provider.script = lambda request: "Answer: A"
    benchmarks = ["aime", "gpqa", "hmmt", "mmlu_pro"]
    chosen = "-k", " or ".join(benchmarks), "--data", "sample", "--max-tasks", 1
    evals.run(*chosen, "--models", "models.toml", "--num-samples", 1)
    capsys.readouterr()
    assert main(["leaderboard", str(evals.run_dir), "--format", "json"]) == 0

    board = json.loads(capsys.readouterr().out)
    assert sorted({name.split()[0] for name in board["benchmarks"]}) == benchmarks
    assert len({entry["model"] for entry in board["entries"]}) == 6
    assert {(entry["rank"], entry["harness"]) for entry in board["entries"]} == {(1, "direct_llm")}
    assert len({round(entry["cost"], 12) for entry in board["entries"]}) == 3
    assert board["digests"] == {"run": strict_json(evals.run_dir / "digest.json")["digest"]}


def test_a_small_suite_with_partial_credit_turns_red_on_a_drop_and_shows_a_second_try(evals):
    evals.quiz(0)
    evals.pytester.makepyfile(test_quiz=GRADED)
    prices = "--price-input", 1, "--price-output", 1
    evals.provider.script = lambda request: "1"
    evals.pytest("--run-id", "accepted", *prices).assert_outcomes(passed=4)

    evals.provider.script = lambda request: "0.25"
    result = evals.pytest("--baseline", "accepted", "--max-drop", 0.5, *prices)
    result.assert_outcomes(failed=3, xfailed=2)
    result.stdout.fnmatch_lines(
        [
            "FAILED must_pass*: q0.",
            "FAILED max_drop*a fall of 50 points or more*",
        ]
    )

    evals.provider.script = lambda request: "1"
    result = evals.pytest("--redo-all", *prices)
    result.stdout.fnmatch_lines(["*3 second tries; first-try accuracy 25.0%*"])
    (summary,) = load_run(evals.run_dir).summaries
    assert summary["cost"]["total"] == 2 * summary["cost"]["answers"] > 0


def test_a_rescore_renews_the_verdicts_of_first_tries(evals, monkeypatch):
    evals.quiz(1)
    (evals.path / "test_quiz.py").write_text(GRADED)
    evals.provider.script = lambda request: "0.25"
    evals.pytest()
    evals.provider.script = lambda request: "1"
    evals.pytest("--redo-all")
    (evals.path / "kinder.py").write_text(
        "def doubled(submission):\n    return min(1.0, 2 * float(submission.response))\n"
    )
    monkeypatch.syspath_prepend(evals.path)
    assert main(["rescore", str(evals.run_dir), "--scorer", "kinder:doubled"]) == 0
    (summary,) = load_run(evals.run_dir).summaries
    assert (summary["accuracy"], summary["first_try_accuracy"]) == (1, 0.5)


def test_a_merged_run_passes_its_audit_and_replays(evals):
    evals.quiz(2)
    evals.provider.script = lambda request: "Answer: A"
    for index in range(2):
        evals.pytest("--shard", f"{index}/2", "--run-id", f"s{index}")
    assert main(["merge", "results/s0", "results/s1"]) == 0
    assert main(["audit", "merged", "--expect", load_run("merged").digest]) == 0

    evals.provider.requests.clear()
    evals.pytest("--replay", "merged").assert_outcomes(passed=2)
    assert evals.provider.requests == []
    assert evals.summaries()[0]["reused"] == 2
