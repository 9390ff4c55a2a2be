"""What each release stored still opens, audits, reports and resumes."""

import json
import shutil
from pathlib import Path

import msgspec
import pinned
import pytest
from suite import SUPPORT, strict_json

from proctor.cli import main
from proctor.core.record import FORMAT_VERSION, Prices
from proctor.results.summary import summarize
from proctor.store import digest, open_cells

EVERY = [f"{release}/{name}" for release, runs in pinned.RUNS.items() for name in runs]
UNSCORED = "8f645d6/unscored"
FINISHED = [run for run in EVERY if run != UNSCORED]
TODAY = {"format_version": FORMAT_VERSION}


class Stored:
    """A release's run, copied to the working folder."""

    def __init__(self, evals, which):
        release, self.name = which.split("/")
        folder = Path(__file__).with_name(release)
        self.evals, self.arguments = evals, pinned.RUNS[release][self.name]
        self.path = evals.path / "results" / self.name
        shutil.copytree(folder / "files", evals.path, dirs_exist_ok=True)
        shutil.copytree(folder / "runs" / self.name, self.path)

    def run(self, *more):
        """The command that made it, and more options."""
        own_suite = self.arguments[0].endswith(".py")
        start = self.evals.pytest if own_suite else self.evals.run
        plugin = ("-p", "proctor.plugin") if own_suite else ()
        return start(*plugin, *self.arguments, "--run-id", self.name, *more)

    def audit(self, *more):
        out = self.evals.path / "audit"
        code = main(["audit", str(self.path), "--output", str(out), *more])
        found = strict_json(out / "audit.json")
        assert code == (1 if found["failures"] else 3 if found["not_checked"] else 0)
        return found


@pytest.fixture
def stored(evals, provider, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    provider.script = pinned.answer
    return lambda which: Stored(evals, which)


def holds(whole, part):
    """Whether every value of `part` is in `whole`, which may have more keys at any depth."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def verdicts(records):
    kept = ("cell", "task_id", "sample_index", "raw_output", "score", "predicted")
    return [[record[name] for name in kept] for record in records]


@pytest.mark.parametrize("which", FINISHED)
def test_a_stored_run_opens_whole(stored, which):
    run = stored(which)
    for cell in open_cells(run.path):
        manifest = strict_json(cell.path / "run_manifest.json")
        assert holds(msgspec.to_builtins(cell.manifest), manifest | TODAY)
        opened = sorted(cell.records(), key=lambda record: (record.task_id, record.sample_index))
        saved = run.evals.records(run.name, cell.name)
        saved.sort(key=lambda record: (record["task_id"], record["sample_index"]))
        assert len(saved) == manifest["expected_sample_count"]
        assert holds(msgspec.to_builtins(opened), [record | TODAY for record in saved])


@pytest.mark.parametrize("which", FINISHED)
def test_a_stored_run_passes_its_audit_and_has_a_report(evals, stored, which):
    run = stored(which)
    found = run.audit()
    assert found["failures"] == []
    if which.startswith("8f645d6"):
        assert found["digest"] == strict_json(run.path / digest.FILE)["digest"]
    assert main(["report", str(run.path), "--html", "report.html"]) == 0
    assert evals.records(run.name)[0]["benchmark_name"] in (evals.path / "report.html").read_text()


@pytest.mark.parametrize("which", FINISHED)
def test_a_stored_run_resumes_with_no_request(evals, provider, stored, which):
    run = stored(which)
    before = evals.records(run.name)
    outcomes = run.run().parseoutcomes()
    assert outcomes.get("passed", 0) == sum(record["correct"] for record in before)
    assert sum(outcomes.get(n, 0) for n in ("passed", "failed")) == len(before)
    assert provider.requests == []
    after = evals.records(run.name)
    assert verdicts(after) == verdicts(before)
    assert [r["timestamp"] for r in after] == [r["timestamp"] for r in before]
    assert run.audit()["failures"] == []


@pytest.mark.parametrize("option", ["--reuse", "--replay"])
@pytest.mark.parametrize("which", ["8f645d6/images", "8f645d6/models", "8f645d6/judged"])
def test_a_stored_wire_log_answers_every_request(evals, provider, stored, which, option):
    run = stored(which)
    run.run("--run-id=again", option, run.name, "--no-preflight")
    again, before = evals.records("again"), evals.records(run.name)
    assert verdicts(again) == verdicts(before)
    assert provider.requests == []
    entropies = [[r["token_entropy_stats"] for r in records] for records in (again, before)]
    assert entropies[0] == entropies[1]


@pytest.mark.parametrize("which", ["fe62e27/direct", "8f645d6/images"])
def test_a_stored_run_that_gains_rows_still_passes_its_audit(provider, stored, which):
    run = stored(which)
    run.run("--max-tasks=3", "--no-preflight")
    found = run.audit()
    assert (found["failures"], found["rows_passed"], len(provider.requests)) == ([], 6, 2)


def test_a_reply_that_was_not_scored_yet_costs_only_its_judge(evals, provider, stored):
    run = stored(UNSCORED)
    (cell,) = open_cells(run.path)
    (record,) = cell.records()
    assert (record.score_status, record.error, record.scorable) == ("not_scored", None, True)
    assert cell.saved_summary()["statuses"] == {"not_scored": 1}
    assert [finding["check"] for finding in run.audit()["failures"]] == ["not_scored"]
    run.run().assert_outcomes(passed=1)
    assert [request.body["model"] for request in provider.requests] == ["judge"]
    assert run.audit("--strict")["failures"] == []


def edit(file, change):
    value = json.loads(file.read_text())
    change(value)
    file.write_text(json.dumps(value))


def test_a_run_without_wire_logs_has_its_cost_and_says_what_is_not_proven(stored):
    run = stored("fe62e27/custom")
    manifest = run.path / "custom-direct_llm" / "run_manifest.json"
    unproven = run.audit()["not_checked"]
    assert "The record has no wire log (3 rows)." in unproven
    assert "Whether a file was edited: the run saved no digest." in unproven
    edit(manifest, lambda saved: saved["settings"].update(price_input=1e6, price_output=2e6))
    (cell,) = open_cells(run.path)
    assert cell.manifest.prices == {"scripted": Prices(input=1e6, output=2e6)}
    assert summarize(cell)["cost"]["total"] == 30 + 2 * 6


def test_logprobs_that_have_no_hash_are_still_counted(stored):
    run = stored("fe62e27/agent")
    next(run.path.glob("*/logprobs/*.jsonl")).write_text("")
    assert [finding["check"] for finding in run.audit()["failures"]] == ["artifacts_unchanged"]


def test_a_reference_that_a_release_read_in_another_way_is_scored_again(evals, provider, stored):
    run = stored("fe62e27/custom")
    file = run.path / "custom-direct_llm" / "tasks" / "tides.json"
    run.run()  # So that only the reference can be a reason to score it again.
    edit(file, lambda records: records[0].update(ground_truth="(A)", correct=False, score=0.0))
    (run.path / "digest.json").unlink()
    run.run().assert_outcomes(passed=2, failed=1)
    (record,) = strict_json(file)
    assert (record["ground_truth"], record["correct"], provider.requests) == ("A", True, [])


@pytest.mark.parametrize(
    "pattern", ["*/run_manifest.json", "*/summary.json", "*/tasks/tides.json", "digest.json"]
)
def test_a_newer_format_is_refused(stored, capsys, pattern):
    run = stored("8f645d6/judged")
    file, newer = next(run.path.glob(pattern)), FORMAT_VERSION + 1
    file.write_text(file.read_text().replace('"format_version": 1', f'"format_version": {newer}'))
    assert main(["audit", str(run.path)]) == 2
    said = capsys.readouterr().err
    assert f"{file.name} has format version {newer}" in said
    assert "Upgrade pytest-proctor" in said
