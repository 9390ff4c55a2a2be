"""Agentic-MME through pytest's command line, and the commands that read its runs."""

import json
import shutil

import agentic_walkthrough as walkthrough
import pytest
from agentic_tasks import decode
from provider import Fail
from suite import strict_json

from proctor.cli import main


@pytest.mark.parametrize(("protocol", "workers"), [("native", 2), ("thyme", 0), ("deepeyes", 0)])
def test_both_modes_earn_the_expected_figures(evals, provider, protocol, workers):
    provider.script = walkthrough.script(protocol)
    arguments = walkthrough.arguments(protocol, "host")
    result = evals.run(*arguments, "--harness", "atomic,general", "-n", workers)
    result.assert_outcomes(passed=8, failed=2)
    for mode in ("atomic", "general"):
        walkthrough.check(evals, mode, protocol)
    asked = [request for request in provider.requests if request.body["model"] != "judge"]
    assert not any("Isolate" in request.text or "expected:" in request.text for request in asked)
    assert any("tools" in request.body for request in asked) == (protocol == "native")
    assert any("stop" in request.body for request in asked) == (protocol == "thyme")
    if protocol == "native":
        _check_export(evals)


def _check_export(evals):
    # From another place, since a run's paths are all relative.
    shutil.move(evals.run_dir, evals.path / "moved")
    assert main(["audit", "moved"]) == 0
    assert main(["export", "moved"]) == 0
    runs = evals.path / "runs"
    folder = runs / "general/scripted/sample_0005"
    assert {path.name for path in folder.iterdir()} >= {
        *("orig.png", "tool_images", "model_answer.txt", "raw_model_output_turn_6.txt"),
        *("image_index.json", "result_scored.json", "conversation.json", "tool_use_list.json"),
        *("run_meta.json", "model_code_turn_2.py", "exec_stdout_turn_0.txt"),
    }
    assert (folder / "model_answer.txt").read_text() == "Okonkwo"
    events = strict_json(folder / "tool_use_list.json")
    assert [event["tool_name"] for event in events] == [
        *("google_lens_search", "google_search", "google_search", "fetch_webpage"),
        *("rotate", "crop", "run_visual_processing_code", "run_visual_processing_code"),
    ]
    assert events[5]["arguments"] == {"op": "crop", "save": "transformed_image_2.png", "line": 5}
    assert events[2]["output"]["raw"]["knowledgeGraph"]["title"] == "Gannet Ledge Light"
    index = strict_json(folder / "image_index.json")
    sizes = [decode((evals.path / entry["path"]).read_bytes()).size for entry in index]
    assert sizes == [(900, 700), (700, 900), (350, 450)]
    meta = strict_json(folder / "run_meta.json")
    assert (meta["mode"], meta["effective_tool_calls"]) == ("general_rollout", 6)
    assert strict_json(evals.path / meta["task_file"])["meta"]["level"] == 3
    conversation = strict_json(runs / "atomic/scripted/sample_0004/conversation.json")
    assert len(json.loads(conversation["tools"])) == 17
    assert [m["role"] for m in conversation["messages"]].count("tool_response") == 2
    assert (runs / "atomic/scripted/sample_0004/orig_1.png").is_file()

    scored = strict_json(runs / "scores/atomic_scripted_scored.json")
    overall, overthinking = scored["overall_scores"], scored["overthink_analysis"]
    assert (overall["avg_S"], overall["avg_V"], overall["final_answer_accuracy"]) == (0.75, 0.8, 1)
    assert (overall["total_s_cases"], overall["perfect_cases"]) == (2, 2)
    assert (overall["search_checkpoints_total"], overall["search_checkpoints_passed"]) == (2, 1)
    assert (overall["cases_pass_50_checkpoints"], overall["tool_usage"]["crop"]) == (4, 4)
    assert (overthinking["cases_overthink"], overthinking["avg_overthink_ratio"]) == (2, 1.24)
    assert [level["total_cases"] for level in scored["level_scores"].values()] == [2, 2, 1]
    assert scored["results"][0]["eval"]["checkpoint_results"]["final"] == {"axis": "V"}

    assert main(["export", "moved"]) == 2
    assert main(["export", "moved", "--rules", "strict", "-o", "strict"]) == 0
    strict = strict_json(evals.path / "strict/scores/atomic_scripted_scored.json")
    assert strict["overall_scores"]["final_answer_accuracy"] == 0.8


def test_track_b_needs_no_judge_and_no_tools(evals, provider):
    provider.script = lambda request: "I see it. <answer>Bramble Yard</answer>"
    result = evals.run(
        "-k", "agentic_mme", "--data", "sample", "--agentic-level", "1,L3", "--top-p", 0.9
    )
    result.assert_outcomes(passed=1, failed=2)
    metrics = evals.summaries()[0]["metrics"]
    assert (metrics["track"], metrics["model"]) == ("B", "scripted")
    assert metrics["decoding"] == {"top_p": 0.9}
    assert metrics["strict"] == {
        "overall": {"tasks": 3, "accuracy": 1 / 3},
        "L1": {"tasks": 2, "accuracy": 0.5},
        "L3": {"tasks": 1, "accuracy": 0},
    }
    assert main(["export", "run"]) == 0
    scored = strict_json(evals.path / "runs/scores/direct_llm_scripted_scored.json")
    assert scored["overall_scores"]["final_answer_accuracy"] == 0.3333
    assert "avg_S" not in scored["overall_scores"]


def test_a_task_with_no_score_opens_a_range_in_every_accuracy(evals, provider):
    arguments = ("-k", "agentic_mme", "--data=sample", "--agentic-level=1,L3", "--max-retries=0")
    provider.script = lambda request: "<answer>Bramble Yard</answer>"
    evals.run(*arguments, "--run-id=whole")
    hard = [r["problem"] for r in evals.records("whole") if not r["correct"]]
    provider.script = lambda r: (
        Fail(500) if any(one in r.text for one in hard) else "<answer>Bramble Yard</answer>"
    )
    evals.run(*arguments).assert_outcomes(passed=1, errors=2)
    assert evals.summaries()[0]["metrics"]["official"] == {
        "overall": {"tasks": 1, "accuracy": 1 / 3, "accuracy_upper": 1},
        "L1": {"tasks": 1, "accuracy": 0.5, "accuracy_upper": 1},
    }
    shown = evals.proctor("report", "run", "--markdown=-").stdout
    shown.fnmatch_lines(["| strict.overall.accuracy | 0.3333, up to 1 |"])
    assert main(["export", "run"]) == 1
    scored = strict_json(evals.path / "runs/scores/direct_llm_scripted_scored.json")
    assert scored["overall_scores"]["final_answer_accuracy"] == 0.3333
    assert scored["level_scores"]["L1"]["final_answer_accuracy"] == 0.5


def test_a_broken_judge_is_an_error_and_resuming_only_scores_again(evals, provider):
    healthy = walkthrough.script("native")
    provider.script = lambda r: Fail(500) if r.body["model"] == "judge" else healthy(r)
    arguments = [*walkthrough.arguments("native", "host"), "--harness", "atomic"]
    evals.run(*arguments, "--max-retries", 0).assert_outcomes(errors=5)
    assert {(r["score_status"], r["score"]) for r in evals.records()} == {("scorer_error", None)}
    assert evals.summaries()[0]["metrics"] == {}
    provider.script = healthy
    provider.requests.clear()
    evals.run(*arguments).assert_outcomes(passed=4, failed=1)
    assert {request.body["model"] for request in provider.requests} == {"judge"}
    walkthrough.check(evals, "atomic", "native")
