"""Remote xdist workers for tests: a suite of image rows, and checks on what came back."""

import hashlib
import shutil
import subprocess
import sys

from proctor.store import logprobs
from proctor.witness.preflight import number_picture

SUITE = """
import pathlib, pytest
from proctor import Attachment, Task, assert_gates, rows

TASKS = [
    Task(f"p{n:02}", f"Question {n}", "A", (Attachment.from_file(f"{n % 4}.png"),), ("yes", "no"))
    for n in range(24)
]

async def agent(task, context):
    host = pathlib.Path.cwd().name
    context.save("big.bin", task.id.encode() * 900_000)
    context.metadata["host"] = host
    return (await context.complete(context.messages(), user=host)).text

@pytest.fixture(scope="session")
def harness():
    return agent

@rows(TASKS, name="quiz")
async def test_quiz(task, harness, grade):
    record = await grade(task, harness)
    assert_gates(record)
    assert record.correct
"""

# One connection, as execnet's own socket server takes it. It prints its port first.
SERVER = """
import sys
from proctor.store import logprobs
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver

socketserver.execmodel = get_execmodel("main_thread_only")
listening = socketserver.bind_and_listen((sys.argv[1], 0), socketserver.execmodel)
print(listening.getsockname()[1], flush=True)
socketserver.startserver(listening)
"""


def write_suite(evals):
    evals.quiz(0)
    evals.pytester.makepyfile(test_quiz=SUITE)
    for n in range(4):
        (evals.path / f"{n}.png").write_bytes(number_picture(n))


def start_host(evals, folder, address, prefix=()):
    """Give a host its own copy of the suite. Returns its process and its --tx argument."""
    shutil.copytree(evals.path, folder, ignore=shutil.ignore_patterns("results", "basetemp*"))
    command = [*prefix, sys.executable, "-c", SERVER, address]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    return process, f"--tx=socket={address}:{int(process.stdout.readline())}//chdir={folder}"


def assert_all_arrived(evals):
    records = evals.records()
    assert [record["score"] for record in records] == [1] * 24
    for record in records:
        files = record["artifact_manifest"]["files"]
        assert len(files) == 3
        for path, sha256 in files.items():
            assert hashlib.sha256((evals.run_dir / path).read_bytes()).hexdigest() == sha256
        assert len(list(logprobs.read(evals.run_dir / record["logprobs_file"]))) == 2
    assert len(list((evals.run_dir / "images").iterdir())) == 4
    return records
