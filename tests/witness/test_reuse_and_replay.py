"""Answering requests from wire logs: after a kill, with `--reuse`, and with `--replay`."""

import itertools
import json
import os
import re
import signal
import sys

import pytest
from provider import HANG, MODEL, Fail, Raw, Say, event

from proctor.core.errors import ProctorError
from proctor.options import Options
from proctor.store import wire_log
from proctor.witness.preflight import number_picture
from proctor.witness.recorded_run import with_recorded_model

SUITE = """
import json, os, pathlib, pytest
from proctor import Attachment, Task, rows

ROWS = json.loads(pathlib.Path("rows.json").read_text())
PICTURE = (Attachment.from_file("picture.png"),)
TASKS = [
    Task(name, text, answer, PICTURE * ("picture" in name), ("yes", "no"))
    for name, (text, answer) in ROWS.items()
]

async def agent(task, context):
    messages = context.messages()
    if task.id == "votes":
        return [(await context.complete(messages)).text for _ in range(3)][-1]
    if task.id == "helped":
        messages[0]["content"] += (await context.complete(messages, model="guest")).text
    tools = [{"type": "function", "function": {"name": "look", "parameters": {}}}]
    while (reply := await context.complete(messages, tools=tools)).tool_calls:
        result = {"tool_call_id": reply.tool_calls[0].id, "content": os.environ.get("SEEN", "x")}
        messages += [reply.message(), {"role": "tool"} | result]
    if "BROKEN" in os.environ:
        raise ValueError("broken")
    return reply.text

@pytest.fixture(scope="session")
def harness():
    return agent

@rows(TASKS, name="quiz")
async def test_quiz(task, harness, grade):
    await grade(task, harness)
"""


def write_rows(evals, **rows):
    evals.quiz(0)
    evals.pytester.makepyfile(test_quiz=SUITE)
    (evals.path / "picture.png").write_bytes(number_picture(7))
    given = {name: row if isinstance(row, tuple) else (row, "A") for name, row in rows.items()}
    (evals.path / "rows.json").write_text(json.dumps(given))


def numbered():
    """A model that never says the same twice. It calls a tool for each `look` in the question."""
    count = itertools.count()

    def script(request):
        if code := re.search(r'"code": "(\w+)"', request.text):
            ruling = {"code": code[1], "answer": "A", "reason": f"{next(count)}"}
            return json.dumps(ruling | {"verdict": "correct"})
        if len(request.results) < request.text.count("look"):
            return Say(tools=[("look", {"n": next(count)})])
        if "long" in request.text and request.body["max_tokens"] < 100:
            return Say("Hm", "length")
        return f"Reply {next(count)}. Answer: A"

    return script


def by_id(evals, run="run"):
    return {(r["task_id"], r["sample_index"]): r for r in evals.records(run)}


def outcomes(evals, run="run"):
    fields = ("score_status", "score", "raw_output", "rationale", "token_entropy_stats")
    return {key: [record[f] for f in fields] for key, record in by_id(evals, run).items()}


def replay(evals, *arguments):
    """Run with no endpoint, model or key."""
    command = (sys.executable, "-m", "pytest", "--replay", "run", *arguments)
    return evals.pytester.run(*command)


def test_a_killed_attempt_does_not_pay_again(evals, provider):
    write_rows(evals, loop="look, look, look", votes="Vote")
    answer = numbered()

    def script(request):
        votes = sum("Vote" in seen.text for seen in provider.requests)
        stuck = votes == 3 if "Vote" in request.text else len(request.results) == 2
        return HANG if stuck else answer(request)

    provider.script = script
    with evals.start() as process:
        assert provider.wait_for(lambda: len(provider.requests) == 6)
        os.killpg(process.pid, signal.SIGKILL)
    provider.script, provider.requests = answer, []
    evals.pytest("-n2").assert_outcomes(passed=2)
    assert len(provider.requests) == 3
    for record, calls in zip(evals.records(), (4, 3), strict=True):
        reused = [exchange["reused_from"] for exchange in record["exchanges"]]
        assert reused == ["this run"] * 2 + [""] * (calls - 2)
        assert [(s["requests"], s["reused"]) for s in record["spending"]] == [(calls, 0)]
        killed, resumed = wire_log.read(evals.run_dir, record["wire_log"])
        assert [c.reply for c in killed.calls] == [c.reply for c in resumed.calls[:2]]
        assert (resumed.attempt_id, resumed.digest) == (record["attempt_id"], record["wire_digest"])
    assert evals.records()[1]["token_entropy_stats"]["n_tokens"] == 3 * 4
    assert not list(evals.run_dir.rglob("*.earlier"))
    assert evals.proctor("audit", evals.run_dir).ret == 0


def test_only_a_providers_fault_keeps_the_replies_before_it(evals, provider, monkeypatch):
    write_rows(evals, loop="look")
    answer = numbered()
    provider.script = lambda request: Fail(400) if request.results else answer(request)
    evals.pytest().assert_outcomes(errors=1)

    def requests_of(*arguments):
        provider.script, provider.requests = answer, []
        evals.pytest(*arguments)
        return len(provider.requests)

    with monkeypatch.context() as patch:
        patch.setenv("BROKEN", "1")
        assert requests_of() == 1
    assert requests_of() == 2
    assert requests_of("--redo-all") == 2
    assert evals.records()[0]["spending"][0]["requests"] == 6


def test_reuse_pays_only_for_what_has_changed(evals, provider):
    rows = {"same": "look", "picture": "What?", "fixed": "Which?", "edited": "Who?", "cut": "long"}
    write_rows(evals, **rows)
    provider.script = numbered()
    evals.pytest("--num-samples=2", "--max-tokens=50")
    before = outcomes(evals)

    write_rows(evals, **rows | {"fixed": ("Which?", "B"), "edited": "Who else?"})
    provider.requests = []
    evals.pytest("--reuse=run", "--run-id=new", "--num-samples=2", "--max-tokens=100", "-n2")
    assert sorted(r.text for r in provider.requests) == ["Who else?"] * 2 + ["long"] * 2
    after, records = outcomes(evals, "new"), by_id(evals, "new")
    for key in itertools.product(("same", "picture"), (0, 1)):
        assert after[key] == before[key]
        assert {exchange["reused_from"] for exchange in records[key]["exchanges"]} == {"run"}
        assert records[key]["spending"][0]["requests"] == 0
    assert after["same", 0] != after["same", 1]
    assert [(before[name, 0][1], after[name, 0][1]) for name in ("fixed", "cut")] == [
        (1, 0),
        (0, 1),
    ]

    provider.requests = []
    evals.pytest("--reuse=run", "--run-id=hot", "--max-tokens=50", "--temperature=1", "-k", "same")
    assert len(provider.requests) == 2


@pytest.mark.parametrize("protocol", ["chat", "responses", "messages"])
def test_a_replay_needs_no_provider_and_gives_the_same_verdicts(evals, provider, protocol):
    write_rows(evals, loop="look, look", picture="look", votes="Vote", helped="Hi", no="Refused")
    answer = numbered()
    provider.script = lambda request: Fail(400) if "Refused" in request.text else answer(request)
    settings = ("--protocol", protocol, "--temperature=0.5", "--helper-model=guest")
    evals.pytest(*settings, "--judge-model=judge", "--scorer=llm_judge")
    recorded = by_id(evals)
    assert [(s["role"], s["model"]) for s in recorded["helped", 0]["spending"]] == [
        ("helper", "guest"),
        ("model", MODEL),
        ("judge", "judge"),
    ]
    log = (evals.run_dir / recorded["picture", 0]["wire_log"]).read_text()
    assert (log.count("images/"), "iVBOR" in log) == (1, False)

    provider.requests = []
    result = replay(evals, "--run-id=again", "--scorer=llm_judge", "--no-stream")
    result.assert_outcomes(passed=4, errors=1)
    assert outcomes(evals, "again") == outcomes(evals)
    assert not provider.requests
    assert not [s for r in evals.records("again") for s in r["spending"] if s["requests"]]


def test_a_request_that_was_not_recorded_is_its_rows_error(evals, provider, monkeypatch):
    rows = {"same": "Which?", "edited": "Is it red?", "loop": "look", "forged": "Who?"}
    write_rows(evals, **rows)
    provider.script = numbered()
    evals.pytest()
    write_rows(evals, **rows | {"edited": "Is it blue?", "new": "And this?"})
    [log] = evals.run_dir.glob("*/wire/forged.jsonl")
    log.write_text(log.read_text().replace("Answer: A", "Answer: B"))
    monkeypatch.setenv("SEEN", "y")
    result = replay(evals, "--run-id=again")
    result.assert_outcomes(passed=1, errors=4)
    errors = {r["task_id"]: r["error"]["error"] for r in evals.records("again") if r["error"]}
    assert "messages[0].content was 'Is it red?', and is now 'Is it blue?'" in errors["edited"]
    assert "Request 2 is not in" in errors["loop"]
    assert "messages[2].content was 'x', and is now 'y'" in errors["loop"]
    assert "no replies for this row" in errors["new"]
    assert "damaged or was edited" in errors["forged"]


def test_a_timeout_and_a_full_context_replay_to_the_same_zero(evals, provider):
    def trickle():
        while not provider.closing.wait(0.02):
            yield event({"content": "hm "})

    def script(request):
        if not request.results:
            return Say(tools=[("look", {})])
        return Raw(trickle()) if "slow" in request.text else Fail(400, "prompt is too long")

    write_rows(evals, full="full", slow="slow")
    provider.script = script
    evals.pytest("--task-timeout=3")
    replay(evals, "--run-id=again")
    for run in ("run", "again"):
        found = [(r["score"], r["metadata"]["failure_reason"]) for r in evals.records(run)]
        assert found == [(0, "context_overflow"), (0, "timeout")]
    assert evals.proctor("audit", "results/again").ret == 0


def test_a_run_that_cannot_be_used_is_refused_before_any_request(evals, provider):
    evals.quiz(1)
    result = evals.pytest("--reuse=nowhere")
    assert (result.ret, provider.requests) == (pytest.ExitCode.USAGE_ERROR, [])
    assert "--reuse: There is no run at nowhere" in result.stderr.str()

    cell = evals.path / "results/old/cell"
    cell.mkdir(parents=True)
    manifest = {"cell": "cell", "benchmark_name": "quiz", "agent_name": "direct_llm"}
    (cell / "run_manifest.json").write_text(json.dumps(manifest))
    for given, words in (
        ({"reuse": "old"}, "has no wire logs"),
        ({"replay": "old", "run_id": "old"}, "Choose a new --run-id"),
        ({"replay": "old", "reuse": "old"}, "but not both"),
    ):
        with pytest.raises(ProctorError, match=words):
            with_recorded_model(Options.of(**given))
