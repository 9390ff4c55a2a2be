"""pytest's other hooks and flags, and a repository's other tests, cost no reply and no request."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from provider import HANG, Fail, Say

from proctor.store import Cell

UNIT_TEST = "\ndef test_plain():\n    pass\n"


def asked(provider):
    return sorted(int(re.search(r"Question (\d+)", r.text)[1]) for r in provider.requests)


SKIPPING = {
    "function": "def setup_function():\n    pytest.skip()",
    "module": "def setup_module():\n    pytest.skip()",
    "method": """
class TestIn:
    def setup_method(self):
        pytest.skip()

    @rows(TASKS, name="quiz")
    async def test_it(self, task, harness, grade):
        await grade(task, harness)

del test_quiz
""",
}


def test_rows_that_a_set_up_function_skips_send_nothing(evals, provider):
    evals.quiz(3)
    suite = (evals.path / "test_quiz.py").read_text()
    for name, more in SKIPPING.items():
        (evals.path / f"test_skip_{name}.py").write_text(f"{suite}\n{more}")
    (hooked := evals.pytester.mkdir("zhooked")).joinpath("test_hooked.py").write_text(suite)
    (hooked / "conftest.py").write_text("import pytest\ndef pytest_pyfunc_call():\n pytest.skip()")
    evals.pytest().assert_outcomes(passed=3, skipped=12)
    assert asked(provider) == [0, 1, 2]


@pytest.mark.parametrize("workers", [0, 2])
def test_items_removed_after_collection_are_deselected(evals, provider, workers):
    evals.quiz(6, conftest="def pytest_collection_finish(session):\n    del session.items[::2]")
    evals.pytest("-n", workers).assert_outcomes(passed=3)
    assert (asked(provider), evals.summaries()[0]["planned"]) == ([1, 3, 5], 3)


def test_the_debugger_holds_the_run_as_stopping_would(evals, provider):
    debugger = """
import time

def pytest_enter_pdb():
    time.sleep(1)
    raise KeyboardInterrupt
"""
    evals.quiz(200, conftest=debugger)
    provider.script = lambda request: "Answer: B"
    evals.pytest("--pdb", "--concurrency=2")
    assert 1 <= len(provider.requests) <= 3


@pytest.mark.parametrize(("flag", "ending"), [("--lf", signal.SIGINT), ("--ff", signal.SIGKILL)])
def test_last_failed_runs_the_rows_that_were_never_reached(evals, provider, flag, ending):
    evals.quiz(4)
    provider.script = lambda request: "Answer: B" if "0" in request.text else HANG
    arguments = ["--model=m", f"--base-url={provider.url}", "--concurrency=1"]
    command = [sys.executable, "-u", "-m", "pytest", "-v", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        next(line for line in run.stdout if "FAILED" in line)
        assert provider.wait_for(lambda: len(provider.requests) == 2)
        run.send_signal(ending)
        run.communicate()
    provider.script = lambda request: "Answer: A"
    evals.pytester.runpytest_subprocess(*arguments, flag).assert_outcomes(passed=3, failed=1)
    assert asked(provider) == [0, 1, 1, 2, 3]


def test_another_way_of_distributing_says_what_it_does_to_concurrency(evals):
    evals.quiz(2)
    result = evals.pytest("-n2", "--dist=loadfile", "--concurrency=16")
    result.stdout.fnmatch_lines(["run: *concurrency: at most 2, because under --dist loadfile*"])


@pytest.mark.parametrize("hard", [4096, 256])
def test_a_low_limit_on_open_files_loses_no_reply(evals, provider, hard):
    limit = f"import resource\nresource.setrlimit(resource.RLIMIT_NOFILE, (256, {hard}))"
    evals.quiz(256, conftest=limit)
    together = 256 if hard > 256 else 48
    provider.script = lambda r: "A" if provider.wait_for(lambda: provider.peak >= together) else ""
    result = evals.pytest("--concurrency=256")
    result.assert_outcomes(passed=256)
    assert ("`ulimit -n`" in result.stdout.str(), provider.peak) == (hard == 256, together)


BLOCKING_SCORERS = {
    "in a thread": "def stuck(submission):\n    open('stuck', 'w'); time.sleep(1000)",
    "on the loop": "async def stuck(submission):\n    open('stuck', 'w'); time.sleep(1000)",
}


@pytest.mark.parametrize("where", BLOCKING_SCORERS)
def test_one_ctrl_c_ends_a_run_whose_scorer_never_returns(evals, where):
    evals.quiz(1)
    os.mkfifo(evals.path / "stuck")
    (evals.path / "rule.py").write_text(f"import time\n{BLOCKING_SCORERS[where]}")
    run = evals.start("--scorer=rule:stuck")
    try:
        (evals.path / "stuck").read_text()
        run.send_signal(signal.SIGINT)
        output = run.communicate(timeout=90)[0]
    finally:
        run.kill()
    assert (run.returncode, "Resume:" in output) == (pytest.ExitCode.INTERRUPTED, True), output


def test_the_users_timeout_ends_a_row(evals, provider):
    evals.quiz(1)
    provider.script = lambda request: HANG
    result = evals.pytest("--timeout=1")
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines(["*outlived its deadline*"])


OWN_HARNESS = """
@pytest.fixture(scope="session")
def harness():
    async def agent(task, context):
        return (await context.complete(context.messages())).text

    return agent
"""


@pytest.mark.fresh_interpreter  # With `openai` loaded, a harness may be an application.
@pytest.mark.parametrize("own", ["", OWN_HARNESS], ids=["stock", "own harness"])
def test_with_no_endpoint_only_the_evals_error_in_one_message(evals, own):
    evals.quiz(3, own + UNIT_TEST)
    result = evals.pytester.runpytest_subprocess()
    assert (result.ret, result.parseoutcomes()["passed"]) == (1, 1)
    assert result.stdout.str().count("There is no model to evaluate") == 1
    assert not (evals.path / "results").exists()


def test_a_run_that_stops_lets_the_other_tests_run(evals, provider):
    evals.quiz(3, UNIT_TEST)
    provider.script = lambda request: Fail(401)
    evals.pytest("--concurrency=1").assert_outcomes(passed=1, errors=1, skipped=2)


def test_a_harness_in_this_folder_that_calls_no_model_needs_nothing_set(evals):
    (evals.path / "rows.csv").write_text("question,answer\nWhich?,A\n")
    (evals.path / "offline.py").write_text(
        "from proctor import Harness\n"
        "class Fixed(Harness):\n"
        "    needs_model = False\n"
        "    async def run(self, task, context):\n"
        "        return 'A'\n"
    )
    words = ["run", "-k", "custom", "--data=custom=rows.csv", "--harness=offline:Fixed"]
    # Not through pytester, which puts the folder on PYTHONPATH.
    program = Path(sys.executable).with_name("proctor")
    done = subprocess.run([program, *words], capture_output=True, text=True)
    assert (done.returncode, "1 passed" in done.stdout) == (0, True), done.stdout + done.stderr


def test_many_samples_end_in_one_file_and_survive_a_kill_before_that(evals, provider):
    evals.quiz(1)
    long = Say("x" * 20_000 + "\nAnswer: A")
    provider.script = lambda request: HANG if len(provider.requests) == 10 else long
    run = evals.start("--num-samples=16", "--concurrency=1")
    assert provider.wait_for(lambda: len(provider.requests) == 10)
    os.killpg(run.pid, signal.SIGKILL)
    run.communicate()
    cell = Cell.open(evals.run_dir / "quiz-direct_llm")
    assert (len(evals.records()), len(list(cell.records()))) == (2, 9)
    evals.pytest("--num-samples=16").assert_outcomes(passed=16)
    assert [record["sample_index"] for record in evals.records()] == list(range(16))
    assert (len(provider.requests), list(cell.path.glob("unjoined"))) == (17, [])


def test_only_a_sample_cells_rows_are_called_sample_rows(evals):
    (evals.path / "rows.csv").write_text("question,answer\nWhich?,A\n")
    data = ["--data=custom=rows.csv", "--data=imo_answerbench=sample", "--max-tasks=1"]
    result = evals.run("-k", "custom or imo", *data)
    result.stdout.fnmatch_lines(
        ["2/2 done*", "  custom-* 1/1 done*", "  imo* 1/1 sample rows done*"]
    )


def test_nothing_is_collected_from_a_saved_workspace(evals):
    evals.quiz(1)
    evals.pytest()
    workspace = evals.run_dir / "quiz-direct_llm/artifacts/q0"
    workspace.mkdir(parents=True)
    for name in ("conftest.py", "test_by_the_model.py"):
        (workspace / name).write_text("raise SystemExit('model-written code ran')")
    evals.pytest().assert_outcomes(passed=1)
