"""No paid reply is lost or asked for twice, however the run ended."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time

import psutil
import pytest
from provider import HANG, Fail

from proctor.store import Cell


def numbers(requests):
    return sorted(int(re.search(r"Question (\d+)", request.text)[1]) for request in requests)


def mixed(request):
    return ["Answer: A", "Answer: B", Fail(400)][numbers([request])[0]]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_resuming_asks_only_for_the_errored_row(evals, provider):
    evals.quiz(3)
    provider.script = mixed
    evals.pytest().assert_outcomes(passed=1, failed=1, errors=1)
    provider.script = lambda request: "Answer: A"
    evals.pytest("-n2").assert_outcomes(passed=2, failed=1)
    assert numbers(provider.requests) == [0, 1, 2, 2]

    evals.pytest("--redo-all", "--task=q1").assert_outcomes(passed=1)
    assert numbers(provider.requests[4:]) == [1]
    evals.pytest("--num-samples=2").assert_outcomes(passed=6)
    assert numbers(provider.requests[5:]) == [0, 1, 2]
    assert [record["sample_index"] for record in evals.records()] == [0, 1] * 3
    evals.pytest("--redo-all").assert_outcomes(passed=3)
    assert (len(evals.records()), numbers(provider.requests[8:])) == (6, [0, 1, 2])
    assert len(list(evals.run_dir.glob("*/replaced/*/record.json"))) == 5


def test_last_failed_resumes_the_last_run_and_gives_no_second_chance(evals, provider):
    evals.quiz(3)
    provider.script = mixed
    arguments = ["--model=m", f"--base-url={provider.url}"]
    evals.pytester.runpytest_subprocess(*arguments)
    provider.script = lambda request: "Answer: A"
    evals.pytester.runpytest_subprocess(*arguments, "--lf").assert_outcomes(passed=1, failed=1)
    assert numbers(provider.requests) == [0, 1, 2, 2]
    [run] = (evals.path / "results").iterdir()
    assert evals.summaries(run.name)[0]["planned"] == 3


def test_last_failed_never_takes_a_wrong_row_into_another_run_or_cell(evals, provider):
    evals.quiz(2)
    (evals.path / "test_twin.py").write_text((evals.path / "test_quiz.py").read_text())
    provider.script = lambda request: "Answer: B"
    arguments = ["--model=m", f"--base-url={provider.url}"]
    evals.pytester.runpytest_subprocess(*arguments, "-k", "q0").assert_outcomes(
        failed=2, deselected=2
    )
    evals.pytester.runpytest_subprocess(*arguments, "-k", "q1 and twin")
    result = evals.pytester.runpytest_subprocess(*arguments, "--lf")
    assert result.parseoutcomes()["failed"] == 1
    assert numbers(provider.requests) == [0, 0, 1]


def test_other_settings_are_refused_by_name_or_set_aside(evals, provider):
    evals.quiz(2)
    evals.pytest("--temperature=0")
    before = evals.records()

    result = evals.pytest("--model=other", "--temperature=1", "--system-prompt=Hi", "-n2")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(
        ["*--model: 'scripted' -> 'other'", "*--temperature: 0.0 -> 1.0", "*--system-prompt*"]
    )
    evals.quiz(3)
    evals.pytest("--temperature=0").stderr.fnmatch_lines(["*dataset contents: *"])
    assert (len(provider.requests), evals.records()) == (2, before)

    evals.pytest("--model=other", "--redo-all").assert_outcomes(passed=3)
    assert evals.records("run.replaced-1") == before


def test_another_prompt_style_is_not_a_resume(evals, provider):
    arguments = ["-k", "mmmu_pro", "--data=sample", "--max-tasks=1", "--no-preflight"]
    evals.run(*arguments)
    evals.run(*arguments, "--prompt-style=direct").stderr.fnmatch_lines(
        ["*prompt style: 'cot' -> *"]
    )
    assert len(provider.requests) == 1


def test_a_scorer_error_is_only_scored_again(evals, provider):
    fragile = """
@pytest.fixture(scope="session")
def scorer():
    def by_file(submission):
        return open("verdict").read() == "right"

    return by_file
"""
    evals.quiz(1, fragile)
    evals.pytest().assert_outcomes(errors=1)
    [record] = evals.records()
    assert (record["score_status"], record["raw_output"]) == ("scorer_error", "Answer: A")
    (evals.path / "verdict").write_text("right")
    evals.pytest().assert_outcomes(passed=1)
    assert len(provider.requests) == 1


def test_a_reply_is_on_disk_while_a_slow_scorer_has_it(evals, provider):
    slow = """
@pytest.fixture(scope="session")
def scorer():
    import time

    return lambda submission: time.sleep(60)
"""
    evals.quiz(1, slow)
    run = evals.start()
    wait_until(evals.records)
    os.killpg(run.pid, signal.SIGKILL)
    run.communicate()
    evals.quiz(1)
    evals.pytest().assert_outcomes(passed=1)
    assert len(provider.requests) == 1


def test_damaged_repeated_and_foreign_records_each_count_once(evals, provider):
    evals.quiz(4)
    evals.pytest()
    tasks = evals.run_dir / "quiz-direct_llm" / "tasks"
    whole = (tasks / "q0.json").read_text()
    (tasks / "q0.json").write_text(whole[:200])
    (tasks / "q1.json").write_text(json.dumps(json.loads((tasks / "q1.json").read_text()) * 2))
    (tasks / "q2.json").write_text(whole)
    (tasks / "stranger.json").write_text(whole)
    (evals.run_dir / "digest.json").unlink()  # As after a crash. A sealed run would be refused.
    evals.pytest().assert_outcomes(passed=4)
    assert len(provider.requests) == 4, "the wire log still holds the two lost rows' replies"
    redone = [r["task_id"] for r in evals.records() if r["exchanges"][0]["reused_from"]]
    assert sorted(redone) == ["q0", "q2"]
    assert evals.summaries()[0]["scored"] == 4
    assert whole[:200] in [file.read_text() for file in tasks.parent.glob("damaged/*")]


def test_a_record_from_a_later_release_is_never_overwritten(evals, provider):
    evals.quiz(1)
    evals.pytest()
    file = evals.run_dir / "quiz-direct_llm/tasks/q0.json"
    file.write_text(later := '[{"format_version": 99}]')
    evals.pytest().stderr.fnmatch_lines(["*format version 99*Upgrade*"])
    assert (file.read_text(), len(provider.requests)) == (later, 1)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("ending", ["ctrl-c", "kill"])
def test_an_interrupted_run_resumes_with_only_the_rest(evals, provider, workers, ending):
    evals.quiz(12)
    provider.script = lambda request: HANG if numbers([request])[0] % 3 == 0 else "Answer: A"
    run = evals.start("--concurrency=6", "--redo-all", "-n", workers)
    wait_until(lambda: len(evals.records()) == 8 and len(provider.requests) == 12)
    family = psutil.Process(run.pid).children(recursive=True)

    rival = evals.pytest()
    assert rival.ret == pytest.ExitCode.USAGE_ERROR
    rival.stderr.fnmatch_lines(["*Another process is writing*"])

    if ending == "kill":
        run.kill()
    else:
        os.killpg(run.pid, signal.SIGINT)
    output = run.communicate(timeout=60)[0]
    wait_until(lambda: not any(p.is_running() and p.status() != "zombie" for p in family))
    provider.script = lambda request: "Answer: A"
    if ending == "kill":
        evals.pytest().assert_outcomes(passed=12)
    else:
        assert run.returncode == pytest.ExitCode.INTERRUPTED
        assert "Traceback" not in output
        command = shlex.split(re.search(r"Resume:  (.*)", output)[1])
        subprocess.run([sys.executable, "-m", *command], check=True, capture_output=True)
    assert numbers(provider.requests[12:]) == [0, 3, 6, 9]


def test_a_killed_workers_rows_are_run_by_another(evals, provider):
    evals.quiz(12)
    provider.script = lambda request: HANG
    run = evals.start("--concurrency=12", "-n2")
    assert provider.wait_for(lambda: len(provider.requests) == 12)
    provider.script = lambda request: "Answer: A"
    for worker in psutil.Process(run.pid).children():
        worker.kill()
    output = run.communicate(timeout=120)[0]
    assert (run.returncode, "12 passed" in output) == (0, True), output
    assert len(list(Cell.open(evals.run_dir / "quiz-direct_llm").records())) == 12


def test_a_full_disk_stops_the_run_and_leaves_whole_records(evals, provider):
    filling = """
import errno, pathlib

write = pathlib.Path.write_bytes

def write_until_full(path, data):
    if len(list(pathlib.Path("results").glob("*/*/tasks/*.json"))) >= 3:
        write(path, data[:10])
        raise OSError(errno.ENOSPC, "No space left on device")
    return write(path, data)

pathlib.Path.write_bytes = write_until_full
"""
    evals.quiz(50, conftest=filling)
    result = evals.pytest("--concurrency=1")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["The run stopped early. Cannot write*No space left*Free some*"])
    assert (len(evals.records()), len(provider.requests)) == (3, 4)
    assert not list(evals.run_dir.rglob("*.tmp"))
    evals.quiz(50)
    evals.pytest().assert_outcomes(passed=50)


def test_an_agent_that_was_upgraded_in_mid_run_is_pointed_out(evals):
    versioned = """
@pytest.fixture(scope="session")
def harness():
    async def agent(task, context):
        context.agent_version = f"1.{task.id}"
        return (await context.complete(context.messages())).text

    return agent
"""
    evals.quiz(2, versioned)
    evals.pytest("--task=q0").stdout.no_fnmatch_line("*mixes*")
    evals.pytest().stdout.fnmatch_lines(["warning: quiz-agent now mixes versions 1.q0, 1.q1."])


def test_verdicts_of_two_scorers_never_meet_in_one_figure(evals, provider):
    (evals.path / "rows.csv").write_text(
        "question,answer\nSix times 17?,102\nPeru's capital?,Lima\n"
    )
    arguments = ["-k", "custom", "--data=custom=rows.csv"]
    provider.script = lambda request: "Answer: 102"
    evals.run(*arguments)
    assert evals.proctor("rescore", "run", "--scorer=numeric").ret == 1
    records = evals.records()
    assert [record["score_status"] for record in records] == ["valid_scored", "scorer_error"]
    assert records[1]["earlier_verdicts"][0]["scorer_name"] == "auto"

    result = evals.run(*arguments, "--run-id=later", "--baseline=run")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["FAILED baseline*scorer: 'numeric' -> 'auto'*"])
