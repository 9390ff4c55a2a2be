"""Folders of Harbor tasks in real engines."""

import json
import socket

import psutil
import pytest
from agent_runs import shell
from checked_kit import BASE, REWARD, commands, outcome, run_tasks, verifier, write_task
from engines import CACHE, sh
from provider import Fail
from suite import ROOT

SAMPLES = ROOT / "proctor" / "benchmarks" / "samples" / "terminal_bench"
BARE = f"""FROM {BASE}
RUN rm -rf /usr/bin/python3* /usr/bin/socat /usr/bin/rg /usr/bin/git /usr/bin/tar /usr/bin/find
RUN useradd -m worker && install -d -o worker /app
USER worker
WORKDIR /app
"""


def test_harbors_own_loader_accepts_the_samples():
    python = CACHE / "harbor" / "bin" / "python"
    if not python.exists():
        pytest.fail("Harbor is not installed. Run .ci/setup-harbor.sh.")
    program = """
import json, pathlib, sys
from harbor.models.task.task import Task
folders = sorted(pathlib.Path(sys.argv[1]).iterdir())
assert all(map(Task.is_valid_dir, folders))
print(json.dumps({folder.name: Task(folder).instruction for folder in folders}))"""
    from proctor.benchmarks.terminal_bench import TerminalBench
    from proctor.options import Options

    (dataset,) = TerminalBench().load("sample", Options())
    ours = {task.id: task.prompt for task in map(dataset.task, dataset.ids)}
    assert json.loads(sh(python, "-W", "error::DeprecationWarning", "-c", program, SAMPLES)) == ours
    assert len(ours) == 3


@pytest.mark.parametrize("engine", ["podman", "docker"])
def test_the_samples_are_passed_by_the_oracle_and_not_for_free(evals, provider, engine, request):
    given = (
        [f"--engine-socket={request.getfixturevalue('docker_engine').socket}"]
        if engine == "docker"
        else []
    )
    _, records = run_tasks(
        evals, "--harness=oracle,nop", f"--runtime={engine}", *given, source="sample"
    )

    names = [folder.name for folder in SAMPLES.iterdir()]
    assert {key: outcome(record) for key, record in records.items()} == {
        (harness, name): score for name in names for harness, score in (("oracle", 1), ("nop", 0))
    }
    assert not provider.requests
    assert records["oracle", "status-page"]["metrics"] == {"index": 1, "status": 1}
    changed = records["oracle", "slow-requests"]["check"]["changes"][0]
    assert (changed["path"], changed["change"]) == ("/app/slow.txt", "added")
    assert (evals.run_dir / changed["saved_as"]).read_text() == "/checkout\n/export\n/search\n"


def solves(script):
    return {"solution/solve.sh": f"#!/bin/bash\n{script}\n"}


def checks(script):
    return {"tests/test.sh": f"#!/bin/bash\n{script}\n"}


def needs(condition):
    return {"tests/test.sh": verifier(condition)}


STOCK = f"""curl -LsSf localhost/install.sh | sh
uvx pytest --ctrf /logs/verifier/ctrf.json /tests && echo 1 > {REWARD} || echo 0 > {REWARD}"""
SERVICE = f'FROM {BASE}\nCOPY start /\nENTRYPOINT ["sh", "/start"]\n'
# task.toml, files, and what the oracle gets.
TASKS = {
    "users": (
        '[agent]\nuser = "daemon"\n[verifier]\nuser = 2\n[environment]\nworkdir = "/new/place"',
        solves("whoami > who") | needs('[ "$(cat who) $(whoami) $PWD" = "daemon bin /new/place" ]'),
        1,
    ),
    "image-user": (
        "",
        {"environment/Dockerfile": BARE} | needs("[ -O done -a $HOME = /home/worker ]"),
        1,
    ),
    "variables": (
        '[environment.env]\nA = "a b"\nB = "${UNASKED:-none}"\n[verifier.env]\nC = "${LET_IN}"\n'
        '[solution.env]\nD = "d"',
        solves('echo "$A $D $C" > done')
        | needs('echo $C; [ "$(cat done),$B,${C#key},$D" = "a b d ,none,-4f9a," ]'),
        1,
    ),
    "host-variable": ('[verifier.env]\nKEY = "${UNASKED}"', {}, "unsupported_task"),
    "limits": (
        '[environment]\nmemory = "64M"',
        solves("python3 -c 'b\"x\" * 2**28'; echo $? > done") | needs("grep -x 137 done"),
        1,
    ),
    "entry-point": (
        '[environment.healthcheck]\ncommand = "test -e /up"\ninterval_sec = 0.1\nretries = 600',
        {"environment/Dockerfile": SERVICE, "environment/start": '(sleep 1; >/up) &\nexec "$@"'}
        | solves("cp /up /seen")
        | needs("[ -e /seen -a $PWD = / ]"),
        1,
    ),
    "unhealthy": ('[environment.healthcheck]\ncommand = "false"\nretries = 1', {}, "unhealthy"),
    "named-image": (
        f'[environment]\ndocker_image = "{BASE}"\nworkdir = "/app"',
        {"environment/Dockerfile": None, "environment/data/given": "x"}
        | needs("ls data/given done"),
        1,
    ),
    "named-image-is-missing": ('[environment]\ndocker_image = "localhost/absent:1"', {}, 1),
    "no-image": (
        '[environment]\ndocker_image = "localhost/absent:2"',
        {"environment/Dockerfile": None},
        "image_missing",
    ),
    "bad-build": (
        "",
        {"environment/Dockerfile": f"FROM {BASE}\nRUN echo oops; false"},
        "build_failed",
    ),
    "slow-build": (
        "[environment]\nbuild_timeout_sec = 2",
        {"environment/Dockerfile": f"FROM {BASE}\nRUN sleep 617"},
        "build_failed",
    ),
    "fraction": ("", checks(f"echo 0.25 > {REWARD}; exit 3"), 0.25),
    "json-first": (
        "",
        checks(
            f"""echo 1 > {REWARD}; cd /logs/v*; echo '{{"reward": 0.5, "ms": 80}}' > reward.json"""
        ),
        0.5,
    ),
    "no-reward": ("", checks("echo nothing"), "check_no_result"),
    "failed-download": ("", checks(STOCK), "check_cannot_run"),
    "slow-verifier": ("[verifier]\ntimeout_sec = 1", checks("sleep 600"), "check_timeout"),
    "separate": (
        'artifacts = [{source = "/app/out", exclude = ["*.tmp"]}, "/dump"]\n[verifier]\n'
        'environment_mode = "separate"\n[[verifier.collect]]\ncommand = "cp /app/done /dump"',
        solves("mkdir out; touch done out/a out/b.tmp /logs/artifacts/c; chmod +x out/a")
        | needs("[ -x out/a -a -e /dump -a -e /logs/artifacts/c -a ! -e out/b.tmp -a ! -e done ]"),
        1,
    ),
    "compose": ("", {"environment/docker-compose.yaml": "services: {}"}, "unsupported_task"),
}


def test_a_tasks_settings_hold_and_its_faults_are_its_own_errors(evals, monkeypatch):
    monkeypatch.setenv("UNASKED", "a secret of this machine")
    monkeypatch.setenv("LET_IN", "key-4f9a")
    for name, (toml, files, _) in TASKS.items():
        write_task(evals.path / "tasks", name, toml, files)
    result, records = run_tasks(evals, "--harness=oracle", "--task-env=LET_IN")

    found = {task: record for (_, task), record in records.items()}
    assert {n: outcome(r) for n, r in found.items()} == {n: t[2] for n, t in TASKS.items()}
    errors = {name: record["error"]["error"] for name, record in found.items() if record["error"]}
    assert "--task-env UNASKED" in errors["host-variable"]
    assert "docker-compose" in errors["compose"]
    assert not [
        p for p in psutil.process_iter(["cmdline"]) if p.info["cmdline"] == ["sleep", "617"]
    ]
    assert found["variables"]["check"]["output"] == "<redacted>\n"
    assert "oops" in errors["bad-build"]
    assert "more than 2 s" in errors["slow-build"]
    assert "curl: command not found" in errors["failed-download"]
    assert (
        "from its Dockerfile" in found["named-image-is-missing"]["metadata"]["sandbox_warnings"][0]
    )
    result.stdout.fnmatch_lines(["*(failed-download) ask for the network*--allow-host*"])


def test_the_check_runs_after_a_timeout_or_a_spent_budget_but_not_after_a_fault(evals, provider):
    write_task(evals.path / "tasks", "timeout", "[agent]\ntimeout_sec = 8")
    for name in ("budget", "fault"):
        write_task(evals.path / "tasks", name)
    provider.script = commands(
        {
            "timeout": ["touch done; sleep 600"],
            "budget": ["touch done"] * 9,
            "fault": ["touch done", Fail(500)],
        }
    )
    limits = ("--max-requests=3", "--max-retries=0", "--outage-wait=0")
    _, records = run_tasks(evals, "--harness=checked_kit:shell_loop", *limits)

    timeout, budget, fault = (records["shell_loop", n] for n in ("timeout", "budget", "fault"))
    assert (outcome(timeout), timeout["metadata"]["ran_out_of"]) == (1, "timeout")
    assert (outcome(budget), budget["metadata"]["ran_out_of"]) == (1, "max_requests")
    assert (fault["score_status"], fault["check"]) == ("provider_error", None)


def test_three_agents_solve_a_task_in_an_image_that_was_not_built_for_them(evals, provider):
    lacking = "! command -v python3 socat tar node && ! touch /opt/proctor/agent/x"
    write_task(evals.path / "tasks", "bare", files={"environment/Dockerfile": BARE})
    # Without the loader, no program that needs glibc starts, as in an image that is built on musl.
    moved = "RUN rm /lib64/ld-linux*"
    write_task(
        evals.path / "tasks", "no-libc", files={"environment/Dockerfile": f"FROM {BASE}\n{moved}"}
    )

    def solve(request):
        return "Done." if request.results else shell(request, f"{lacking} && whoami > done")

    provider.script = solve
    agents = ("opencode", "codex", "claude_code")
    _, records = run_tasks(evals, f"--harness={','.join(agents)}")

    for agent in agents:
        solved, refused = records[agent, "bare"], records[agent, "no-libc"]
        assert outcome(solved) == 1, solved["error"]
        assert solved["metadata"]["image"].startswith("localhost/proctor-task:")
        inside = [c for c in solved["check"]["changes"] if c["path"].startswith("/app/")]
        assert [(evals.run_dir / c["saved_as"]).read_text() for c in inside] == ["worker\n"]
        assert outcome(refused) == "agent_cannot_run"
        assert f"{agent} cannot run in the task's image" in refused["error"]["error"]


def test_an_image_that_cannot_be_pulled_is_that_tasks_error(evals):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        image = f"127.0.0.1:{closed.getsockname()[1]}/task:1"
        toml = f'[environment]\ndocker_image = "{image}"'
        write_task(evals.path / "tasks", "remote", toml, {"environment/Dockerfile": None})
        _, records = run_tasks(evals, "--harness=nop")
    assert outcome(records["nop", "remote"]) == "image_missing"
    assert "connection refused" in records["nop", "remote"]["error"]["error"]
