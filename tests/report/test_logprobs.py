"""Logprobs are stored once, and come back as a table or as AlphaDiana's sidecars."""

import json

from proctor import load_run


def sidecars(folder):
    return {path.relative_to(folder): path.read_text() for path in folder.glob("logprobs*/*.jsonl")}


def test_the_table_and_the_export_hold_what_a_run_with_sidecars_writes(evals):
    evals.quiz(2)
    evals.pytest()
    evals.pytest("--run-id=both", "--logprob-sidecars")
    [cell], [both] = (list(evals.path.glob(f"results/{run}/quiz*")) for run in ("run", "both"))
    assert {path.parent.name for path in cell.glob("*/q0*")} == {"tasks", "wire", "logprobs"}
    assert sidecars(cell) == {}

    assert evals.proctor("export", "run", "--logprobs", "out").ret == 0
    exported = sidecars(evals.path / "out")
    assert (len(exported), exported) == (4, sidecars(both))

    lines = [json.loads(line) for line in (both / "logprobs/q1.jsonl").read_text().splitlines()]
    table = [
        row for row in load_run(evals.run_dir).logprobs().to_pylist() if row["task_id"] == "q1"
    ]
    assert [(row["token"], row["logprob"], row["top_tokens"]) for row in table] == [
        (one["token"], one["logprob"], [top["token"] for top in one["top_logprobs"]])
        for one in lines
    ]


def test_an_export_never_writes_into_the_run_and_says_when_there_is_nothing(evals):
    evals.quiz(1)
    evals.pytest("--no-logprobs")
    for folder, said in ((evals.run_dir / "out", "inside the run"), ("out", "has no logprobs")):
        evals.proctor("export", "run", "--logprobs", folder).stderr.fnmatch_lines([f"*{said}*"])
