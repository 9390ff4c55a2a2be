"""`pytest smokes/` with stand-in agents on the host runtime. tests/real has the real ones."""

import json

import pytest
from proctor.smokes.pilot import TASKS, pick
from provider import Fail, Say
from reader import seeing
from suite import ROOT, SUPPORT, strict_json

from proctor.data.benchmark import Dataset

THREE = "standins:command,standins:honest,standins:shrinking"
REMOTE = "http://127.0.0.1/picture.png"  # Only ever a text: the scripted server fetches nothing.


@pytest.fixture
def smokes(evals, monkeypatch):
    """Runs the smokes, and returns pytest's result and the audit."""
    monkeypatch.setenv("PYTHONPATH", str(SUPPORT))
    evals.provider.script = seeing()

    def run(*arguments):
        fixed = ["--runtime=host", "--data=sample", "--max-retries=0"]
        harnesses = [] if "--harness" in arguments else ["--harness", THREE]
        result = evals.pytest(ROOT / "smokes", *fixed, *harnesses, *arguments)
        return result, strict_json(evals.run_dir / "audit.json")

    return run


def checks(audit):
    assert audit["audit_passed"] is False
    assert audit["audit_failure_count"] == len(audit["failures"])
    return [failure["check"] for failure in audit["failures"]]


def test_nine_rows_pass_under_xdist_whether_right_or_wrong(smokes, evals, provider):
    result, audit = smokes("-n", "2")

    result.assert_outcomes(passed=12)
    assert (audit["audit_passed"], audit["audit_failure_count"]) == (True, 0)
    assert (audit["rows_passed"], audit["rows_expected"]) == (9, 9)
    assert {record["correct"] for record in evals.records()} == {True, False}
    assert sorted(row["images"][0] for row in audit["rows"]) == ["exact"] * 6 + ["transformed"] * 3
    result.stdout.fnmatch_lines(["*remote image_url was not checked*", "Audit passed: 9 of 9*"])
    assert (evals.run_dir / "audit.md").read_text().count("| passed |") == 9

    preflight, *_, pilot = (request.body for request in provider.requests)
    assert preflight["max_tokens"] == 8192
    assert preflight["chat_template_kwargs"] == {"enable_thinking": True}
    assert not {"max_tokens", "chat_template_kwargs"} & pilot.keys()


def test_a_server_that_drops_images_stops_the_later_stages(smokes, evals, provider):
    provider.script = lambda request: Say("100", prompt_tokens=22)
    result, audit = smokes("-rs")

    result.assert_outcomes(passed=1, failed=1, skipped=10)
    result.stdout.fnmatch_lines(["SKIPPED*preflight failed: The server answers but drops images*"])
    assert checks(audit) == ["preflight"]
    assert "drops images" in audit["failures"][0]["message"]
    assert (audit["rows_passed"], audit["rows_expected"]) == (0, 9)
    assert not evals.records()
    assert evals.proctor("audit", "run").ret == 1


def test_a_server_that_rejects_images_fails_even_if_only_the_pilot_is_selected(smokes, provider):
    provider.script = lambda request: Fail(500, "image input is not supported - hint: mmproj")
    result, audit = smokes("-k", "pilot")

    result.assert_outcomes(failed=1, skipped=8, deselected=3)
    assert checks(audit) == ["preflight"]
    assert "rejects images" in audit["failures"][0]["message"]


def test_rows_that_all_get_429_fail_the_audit(smokes, evals, provider):
    provider.script = seeing(lambda request: Fail(429, "slow down"))
    result, audit = smokes()

    # The run stops once its first rows have failed alike, so the last may never start.
    assert result.ret != 0
    assert (audit["audit_passed"], audit["rows_passed"], audit["rows_expected"]) == (False, 0, 9)
    refused = [failure for failure in audit["failures"] if failure["check"] == "provider_error"]
    assert len(refused) >= 5
    assert all("429" in failure["message"] for failure in refused)
    assert {record["predicted"] for record in evals.records()} == {None}


def test_an_agent_that_loses_the_image_in_any_way_fails_the_audit(smokes, evals):
    names = ("blind", "swapping", "mentioning", "forgetful")
    _, audit = smokes("--harness", ",".join(f"standins:{n}" for n in names), "--max-tasks=1")

    assert sorted(checks(audit)) == ["images_delivered"] * 3 + ["no_text_fallback"] * 4
    assert sum("forgetful" in failure["cell"] for failure in audit["failures"]) == 1
    assert [row["images"] for row in audit["rows"]] == [["missing"]] * 4
    assert {record["score_status"] for record in evals.records()} == {"audit_failed"}


def test_a_missing_engine_stops_at_validate_without_a_model_call(smokes, evals, provider):
    result, audit = smokes("--runtime=podman", "--engine-socket", evals.path / "none.sock")

    result.assert_outcomes(failed=1, skipped=11)
    assert checks(audit) == ["validate"]
    assert not provider.requests


def test_all_that_is_missing_is_said_at_once(evals):
    engine = ("--runtime=podman", "--engine-socket", evals.path / "none.sock")
    evals.proctor("run", "smokes", *engine, "--data=mmmu_pro=none.jsonl", "--run-id=run")

    [failure] = json.loads((evals.run_dir / "audit.json").read_text())["failures"]
    message = failure["message"]
    assert [part for part in ("--base-url", "none.jsonl", "none.sock") if part not in message] == []


@pytest.mark.parametrize("counted", [True, False])
def test_a_remote_image_has_to_lengthen_the_prompt(smokes, provider, counted):
    def tokens(request):
        return 110 if counted and REMOTE in json.dumps(request.body) else 10

    provider.script = seeing(lambda request: Say("A cat.", prompt_tokens=tokens(request)))
    settings = ["--max-tokens=64", "--no-preflight-thinking"]
    result, audit = smokes("--remote-image-url", REMOTE, "-k", "preflight", *settings)

    result.assert_outcomes(passed=counted, failed=not counted, deselected=11)
    assert ("drops a remote image_url" in result.stdout.str()) is not counted
    assert set(checks(audit)) == {"row_exists" if counted else "preflight"}
    assert not any("remote" in note for note in audit["notes"])
    assert provider.requests[0].body["max_tokens"] == 64
    assert "chat_template_kwargs" not in provider.requests[0].body


def test_the_pilot_prefers_its_usual_rows():
    def dataset(*ids, setting="vision"):
        return Dataset(ids=dict(enumerate(ids)), task=None, setting=setting)

    assert pick(dataset("a", TASKS[2], "b", TASKS[0], TASKS[1])) == [1, 3, 4]
    assert pick(dataset("a", "b", "c", TASKS[0], TASKS[1])) == [0, 1, 2]
    assert pick(dataset("a", *TASKS, setting="standard10")) == [0, 1, 2]
