"""Run-level gates, JUnit XML and the step summary, through the command line."""

from pathlib import Path
from xml.etree import ElementTree

import pytest
from made_runs import cell_of, record
from provider import Fail


def answering(wrong=(), broken=()):
    def script(request):
        if any(f"Question {n}?" in request.text for n in broken):
            return Fail(503, "overloaded")
        return "Answer: B" if any(f"Question {n}?" in request.text for n in wrong) else "Answer: A"

    return script


def cases(path):
    """Each test case's outcome and properties, by the part of its name that tells it apart."""
    found = {}
    for case in ElementTree.parse(path).iter("testcase"):
        kinds = [child.tag for child in case if child.tag in ("failure", "error", "skipped")]
        properties = {each.get("name"): each.get("value") for each in case.iter("property")}
        name = Path(properties["record"]).stem if "record" in properties else case.get("name")
        assert name not in found
        found[name] = (*kinds, "passed")[0], properties
    return found


def outcomes(path):
    return {name: outcome for name, (outcome, _) in cases(path).items()}


workers = pytest.mark.parametrize("workers", [(), ("-n", "2")], ids=["alone", "xdist"])


@workers
def test_junit_tells_wrong_answers_from_broken_infrastructure(evals, workers):
    evals.quiz(3)
    evals.provider.script = answering(wrong=[1], broken=[2])
    result = evals.pytest("--junitxml=junit.xml", "--max-retries=0", *workers)

    assert result.ret == 1
    found = cases(evals.path / "junit.xml")
    assert {n: (o, p["score"], p["score_status"]) for n, (o, p) in found.items()} == {
        "q0": ("passed", "1.0", "valid_scored"),
        "q1": ("failure", "0.0", "valid_scored"),
        "q2": ("error", "null", "provider_error"),
    }
    assert all((evals.path / properties["record"]).is_file() for _, properties in found.values())
    suite = ElementTree.parse(evals.path / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    result.stdout.fnmatch_lines(
        ["*33.3%, up to 66.7%*6.1, 93.9*3*2*1", "*proctor report *results/run*"]
    )


@workers
def test_under_a_gate_only_the_gate_turns_the_build_red(evals, workers, monkeypatch):
    summary = evals.path / "step-summary.md"
    summary.write_text("An earlier step.\n")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    rows = [record(f"q{n}", "O", problem=f"Question {n}?", options=["yes", "no"]) for n in range(8)]
    cell_of(evals.path / "old", rows, scorer_name="exact_match")
    evals.quiz(8)
    evals.provider.script = answering(wrong=range(6))
    gates = "--min-accuracy=0.25", "--baseline=old"

    assert evals.pytest(*gates, "--junitxml=junit.xml", *workers).ret == 1
    assert outcomes(evals.path / "junit.xml") == {
        **{f"q{n}": "skipped" if n < 6 else "passed" for n in range(8)},
        "min_accuracy[quiz-direct_llm]": "passed",
        "baseline[quiz-direct_llm]": "failure",
    }
    written = summary.read_text()
    assert written.startswith("An earlier step.\n")
    assert written.count("## Proctor: run") == 1
    assert "| baseline | quiz-direct_llm | FAILED | significant drop" in written


def test_an_error_is_red_even_when_the_gate_passes(evals):
    evals.quiz(3)
    evals.provider.script = answering(wrong=[1], broken=[2])
    result = evals.pytest("--min-accuracy=0.3", "--max-retries=0", "-k", "quiz")
    assert result.ret == 1
    result.assert_outcomes(passed=2, xfailed=1, errors=1)


def test_an_unreadable_baseline_is_refused_before_any_request(evals):
    evals.quiz(1)
    result = evals.pytest("--baseline=nowhere")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*--baseline: There is no run at nowhere*"])
    assert evals.provider.requests == []
