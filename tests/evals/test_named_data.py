"""Several files and the newer benchmarks, through pytest's command line."""

import json
import re

import pytest
from rows_for_tests import load, tasks, write_jsonl
from suite import SHARED

from proctor import Options
from proctor.core.errors import DataError
from proctor.data.datasets import validate_names

NEWER = ("aime", "hmmt", "gpqa", "mmlu_pro")


def test_each_named_file_is_a_benchmark_with_its_own_settings(evals, provider):
    write_jsonl(evals.path / "sums.jsonl", [{"sum": "1+1?", "answer": "02", "by": "Al"}])
    write_jsonl(evals.path / "old.jsonl", [{"question": "Old?", "answer": "2"}])
    write_jsonl(evals.path / "words.jsonl", [{"question": f"{n}?", "answer": "2"} for n in "ab"])
    provider.script = lambda request: "Answer: 2"
    own = ("sums:scorer=numeric", "sums:num-samples=3", "sums:data-column=question=sum")
    files = ("sums=sums.jsonl", "words=old.jsonl", "words=words.jsonl")
    arguments = [*(f"--data=custom:{one}" for one in files), *(f"--data-option={o}" for o in own)]
    result = evals.run("-k", "custom", "-n2", *arguments)
    result.assert_outcomes(passed=5)
    result.stdout.fnmatch_lines(["*Columns unused: 'by'*", "*| 1+1?", "*Its reference: '02'"])
    result.stdout.fnmatch_lines(["*words.jsonl replaces old.jsonl*"])
    cells = [(r["cell"], r["scorer_name"], r["num_samples"]) for r in evals.records()]
    assert cells == [("sums-direct_llm", "numeric", 3)] * 3 + [("words-direct_llm", "auto", 1)] * 2
    evals.run("-k", "words", *arguments).assert_outcomes(passed=2)
    assert len(provider.requests) == 5


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": "quiz=q.csv"}, "give --data custom:quiz=FILE"),
        ({"data": "custom:aime=q.csv"}, "another benchmark has that name"),
        ({"data": ["custom:a=q.csv", "custom:A=r.csv"]}, "another benchmark has that name"),
        ({"data": "custom:../up=q.csv"}, "use letters"),
        ({"data_option": "quiz:scorer=numeric"}, "the benchmarks are aime, custom"),
    ],
)
def test_a_name_that_cannot_be_used_is_refused(options, cause):
    with pytest.raises(DataError, match=cause):
        validate_names(Options.of(**options), {"custom", "aime"})


def test_the_newer_benchmarks_run_only_when_named(evals, provider):
    unnamed = evals.run("--data=sample", "--collect-only", "-q").stdout.str()
    assert "test_hle[" in unnamed
    assert not any(f"test_{name}[" in unnamed for name in NEWER)
    datasets = [load(name, "sample") for name in NEWER]
    right = {t.prompt: t.reference for d in datasets for t in (*tasks(d), d.task_of(0, 1))}
    provider.script = lambda request: f"So it is \\boxed{{{right[request.text]}}}"
    chosen = ("-k", " or ".join(NEWER), "--data=sample", "-m", "proctor")
    twice = ("--data-option=gpqa:num-samples=2", "--data-option=gpqa:max-tasks=1")
    evals.run(*chosen, *twice, "--no-shuffle").assert_outcomes(passed=14)


def test_a_keyword_selects_a_users_ids_that_look_like_a_benchmarks_name(evals):
    rows = [{"id": name, "question": "?", "answer": "a"} for name in ("agent_1", "other")]
    write_jsonl(evals.path / "r.jsonl", rows)
    listed = evals.run("-k", "agent_1 or hl", "--data=custom=r.jsonl", "--collect-only", "-q")
    assert re.findall(r"test_custom\[(\w+)", listed.stdout.str()) == ["agent_1"]
    evals.quiz(more='@rows([Task("customer_1", "?")])\nasync def test_own(task): pass')
    evals.pytest("-k", "customer_1", "--collect-only", "-q").stdout.fnmatch_lines(
        ["*test_own?customer_1*"]
    )


def test_a_run_does_not_resume_with_other_prompts(evals, provider):
    rows = [{"question": f"{n}?", "answer": "A"} for n in range(3)]
    write_jsonl(evals.path / "r.jsonl", rows[:1])
    write_jsonl(evals.path / "shots.jsonl", rows[1:])
    (evals.path / "p.j2").write_text("Q: {{ question }}")
    provider.script = lambda request: "Answer: A"
    base = ("-k", "custom", "--data=custom=r.jsonl", "--prompt-template=p.j2")
    shots = ("--few-shot=1", "--few-shot-from=shots.jsonl")
    evals.run(*base, *shots).assert_outcomes(passed=1)
    assert [turn["content"] for turn in provider.requests[0].turns] == [
        "Q: 1?",
        "Answer: A",
        "Q: 0?",
    ]
    (evals.path / "p.j2").write_text("Question: {{ question }}")
    write_jsonl(evals.path / "shots.jsonl", rows[2:])
    refusal = evals.run(*base, *shots).stderr.str()
    assert "prompt template" in refusal
    assert "few-shot examples" in refusal
    assert len(provider.requests) == 1


def test_the_shared_cases(evals, provider):
    if not (SHARED / "cases").is_dir():
        pytest.skip("the reference cases are not in ../shared/cases or $PROCTOR_TEST_SHARED/cases")
    cases = list(map(json.loads, (SHARED / "cases/expected.jsonl").read_text().splitlines()))
    replies = {
        t.prompt: c["reply"]
        for c in cases
        for t in tasks(load("custom", SHARED / "cases" / c["file"]))
    }
    provider.script = lambda request: replies[request.turns[-1]["content"]]
    files = [f"--data=custom:c{n}={SHARED / 'cases' / c['file']}" for n, c in enumerate(cases)]
    assert evals.run("-k", "custom", *files).ret == 0
    sent = json.dumps([request.body for request in provider.requests])
    assert [text for case in cases for text in case["sent"] if text not in sent] == []
