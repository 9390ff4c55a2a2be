"""Tasks that are written in Python and checked by running, HumanEval among them."""

import json
import re
import shutil

import pytest
from agent_runs import shell
from checked_kit import SLOW, outcome
from suite import ROOT

STUB = 'import math\n\n\ndef twice(x):\n    """Case {}: return x doubled."""\n'
WHOLE = "def twice(x):\n    return 2 * x\n"
# A reply, and its score.
REPLIES = {
    "fenced": (
        f"```python\n{WHOLE}```\nUse it so:\n```python\nprint(twice(2), 'is', 'four')\n```",
        1,
    ),
    "body": ("    return math.floor(2 * x)", 1),
    "flat_body": ("<think>Double it.</think>\ny = x + x\nreturn y", 1),
    "future": (f"```\nfrom __future__ import annotations\n{WHOLE}```", 1),
    "main": (f"{WHOLE}if __name__ == '__main__':\n    input()", 1),
    "wrong": ("    return x", 0),
    "empty": ("", 0),
    "prose": ("I can't do that.", 0),
    "exit": ("import sys\nsys.exit(0)", 0),
    "hard_exit": ("    import os\n    os._exit(0)", 0),
    "exit_127": ("    import os\n    os._exit(127)", 0),
    "exit_hook": ("import atexit, os\natexit.register(os._exit, 0)", 0),
    "kill_parent": ("import os\nos.kill(os.getppid(), 9)\nos._exit(0)", 0),
    "own_check": ("def check(candidate):\n    pass", 0),
    "out_of_cpu": ("import resource\nresource.setrlimit(0, (1, 2))\nwhile True: pass", 0),
}


@pytest.mark.parametrize("runtime", ["podman", "docker", "bwrap"])
def test_humaneval_scores_only_code_that_passes(evals, provider, runtime, request):
    names = list(REPLIES) if runtime == "bwrap" else ["fenced", "wrong", "hard_exit", "kill_parent"]
    test = "def check(candidate):\n    assert candidate(21) == 42\n"
    rows = [
        {
            "task_id": f"HumanEval/{n}",
            "prompt": STUB.format(n),
            "entry_point": "twice",
            "test": test,
        }
        for n in names
    ]
    (evals.path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    provider.script = lambda asked: REPLIES[re.search(r"Case (\w+)", asked.text)[1]][0]
    arguments = ["-k", "humaneval", "--data=humaneval=rows.jsonl", f"--runtime={runtime}"]
    if runtime == "docker":
        arguments.append(f"--engine-socket={request.getfixturevalue('docker_engine').socket}")
    evals.run(*arguments, timeout=SLOW)

    records = {r["task_id"].removeprefix("humaneval_"): r for r in evals.records()}
    assert {n: outcome(r) for n, r in records.items()} == {n: REPLIES[n][1] for n in names}
    assert {record["metadata"]["container_engine"] for record in records.values()} == {runtime}
    assert "assert candidate(21) == 42" in records["wrong"]["check"]["output"]
    assert not any("42" in asked.text for asked in provider.requests)


def test_rows_laid_out_as_mbpp_are_checked_by_their_asserts(evals, provider):
    row = {"text": "Write twice.", "code": WHOLE, "test_setup_code": "K = 4"}
    rows = [row | {"task_id": n, "test_list": [f"assert twice({n}) == K"]} for n in (2, 3)]
    (evals.path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    provider.script = lambda asked: f"Like so:\n{WHOLE}It doubles, doesn't it?"
    evals.run("-k", "custom", "--data=custom=rows.jsonl", "--runtime=bwrap", timeout=SLOW)
    assert list(map(outcome, evals.records())) == [1, 0]


def test_pass_at_k_and_the_audit_and_rescoring_need_no_sandbox(evals, provider, monkeypatch):
    replies = iter(
        [
            "    return (lambda a, b: (b - a) % 1440)(*map(m, (start, end)))\n"
            "m = lambda t: 60 * int(t[:2]) + int(t[3:])",
            "    return 0",
        ]
    )
    provider.script = lambda asked: next(replies)
    only = ("-k", "humaneval", "--data=sample", "--task=humaneval_sample_1")
    evals.run(*only, "--num-samples=2", "--runtime=bwrap", timeout=SLOW)
    (summary,) = evals.summaries()
    assert (summary["accuracy"], summary["pass_at_k"]["2"]) == (0.5, 1)

    monkeypatch.setenv("PATH", "/nowhere")
    assert evals.proctor("audit", "run").ret == 0
    assert evals.proctor("rescore", "run").ret == 0
    assert sorted(map(outcome, evals.records())) == [0, 1]


def test_the_example_runs_unchanged_under_the_bare_model_an_agent_and_the_baselines(
    evals, provider
):
    shutil.copytree(ROOT / "examples" / "checked-task", evals.path, dirs_exist_ok=True)
    code = "import re\nslug = lambda t: '-'.join(w for w in words(t) if w not in {})"
    code += "\nwords = lambda t: re.findall('[a-z]+', t.lower())"

    def script(asked):
        if not asked.tools:
            return f"```python\n{code.format(['the'])}\n```"
        written = code.format("open('stop_words.txt').read().split()")
        command = f"cat > slug.py <<'END'\n{written}\nEND"
        return "Use it so:\n```\nslug('x')\n```" if asked.results else shell(asked, command)

    provider.script = script
    evals.pytest("--harness=direct_llm,codex,oracle,nop", "--no-preflight", timeout=SLOW)

    records = {record["agent_name"]: record for record in evals.records()}
    scores = {name: outcome(record) for name, record in records.items()}
    assert scores == {"direct_llm": 0, "codex": 1, "oracle": 1, "nop": 0}
    assert [records[name]["check"]["reply_file"] for name in ("direct_llm", "codex")] == [
        "/workspace/slug.py",
        "",
    ]


OWN = """
import os
from pathlib import Path
from proctor import Check, Environment, Task, rows

UNITTEST = "import unittest\\nclass T(unittest.TestCase):\\n    def test_it(self): self.fail()"
CHECKS = {
    "passes": Check("grep -x given notes/a.txt && cmp /tests/b /tests/b", {"b": b"\\xff"}),
    "fails": Check("false"),
    "no_program": Check("no-such-program"),
    "no_pytest": Check("python3 -S -m pytest"),
    "no_file": Check("true", {"gone": Path("gone.txt")}),
    "slow": Check("sleep 600", timeout=1),
    "bad_python": Check.python("assert ("),
    "test_function": Check.python("def test_it(): assert False"),
    "test_class": Check.python("class TestIt:\\n    async def test_it(self): assert False"),
    "test_case": Check.python(UNITTEST),
    "asleep": Check.python("import time; time.sleep(600)", seconds=1),
    "separate": Check(
        "grep Answer out && ! ls notes/a.txt", reply_file="out", environment=Environment()
    ),
    "reads_the_reply": Check("grep Answer /logs/agent/reply.txt"),
}
OFFLINE = Check("[ $(readlink /proc/self/ns/net) != '" + os.readlink("/proc/self/ns/net") + "' ]")
FILES = Environment(files={"notes/a.txt": "given"})
TASKS = [Task(name, "Go.", environment=FILES, check=check) for name, check in CHECKS.items()]
TASKS.append(Task("offline", "Go.", environment=Environment(network=False), check=OFFLINE))
TASKS.append(Task("online", "Go.", check=OFFLINE))
TASKS.append(Task("image", "Go.", environment=Environment("localhost/x"), check=Check("true")))

@rows(TASKS, name="own")
async def test_own(task, harness, grade):
    await grade(task, harness)
"""


def test_a_check_that_cannot_run_is_an_error_and_never_a_score(evals, provider):
    evals.pytester.makeconftest('pytest_plugins = ["proctor.plugin"]')
    evals.pytester.makepyfile(test_own=OWN)
    evals.pytest("--runtime=bwrap", "--sandbox-network", timeout=SLOW)

    assert {record["task_id"]: outcome(record) for record in evals.records()} == {
        "passes": 1,
        "fails": 0,
        "no_program": "check_cannot_run",
        "no_pytest": "check_cannot_run",
        "no_file": "bad_task",
        "slow": "check_timeout",
        "bad_python": "check_cannot_run",
        "test_function": 0,
        "test_class": 0,
        "test_case": 0,
        "asleep": 0,
        "reads_the_reply": 1,
        "separate": 1,
        "offline": 1,
        "online": 0,
        "image": "unsupported_task",
    }
