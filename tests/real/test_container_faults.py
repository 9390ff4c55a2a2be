"""Limits, cleanup and broken parts, on real Podman and Docker."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import tracemalloc
from pathlib import Path

import psutil
import pytest
from engines import DockerEngine, sh, wait_until
from sandbox_contract import OWNER, ask, calls_to, once_written, running, shell

from proctor.core.errors import SandboxError

SLEEPER = """
from proctor import Harness

class Sleeper(Harness):
    sandboxed = True

    async def run(self, task, context):
        async with context.sandbox("base") as sandbox:
            await context.complete([{"role": "user", "content": sandbox.info.id}])
            await sandbox.run(["sleep", "900"])

@pytest.fixture(scope="session")
def harness():
    return Sleeper()
"""


class Engine:
    def __init__(self, command, **settings):
        self.command, self.settings = command, settings

    def containers(self, *flags):
        return self.command("ps", "--quiet", "--no-trunc", *flags).split()


@pytest.fixture(params=["podman", "docker"])
def engine(request):
    if request.param == "podman":
        return Engine(lambda *words: sh("podman", *words), runtime="podman")
    docker = request.getfixturevalue("docker_engine")
    return Engine(docker.docker, runtime="docker", engine_socket=docker.socket)


def services(pid=None):
    children = psutil.Process(pid).children(recursive=True)
    return [child for child in children if not has_ended(child) and "service" in child.cmdline()]


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


async def test_the_record_names_the_image_that_ran(engine):
    async with running(**engine.settings) as runtime, runtime.open("base", None) as box:
        found = engine.command("inspect", "--format", "{{.Image}}", box.info.id).strip()
    assert box.info.image == "localhost/proctor-base:latest"
    assert box.info.image_digest == f"sha256:{found.removeprefix('sha256:')}"


async def test_limits_hold_and_the_sandbox_survives_them(engine):
    limits = {"sandbox_memory": "96m", "sandbox_processes": 32, "sandbox_cpus": 0.5}
    forks = (
        "import os, time\n"
        "for count in range(200):\n"
        "    try: os.fork() or time.sleep(900)\n"
        "    except OSError: break\n"
        "print(count, flush=True); time.sleep(900)"
    )
    async with running(**engine.settings, **limits) as runtime, runtime.open("base", None) as box:
        assert box.info.warnings == ()
        killed = await box.run(["python3", "-c", "b'x' * 300_000_000"])
        assert (killed.exit_code, b"for lack of memory, at 96 MiB" in killed.stderr) == (137, True)
        assert 16 < int((await box.run(["python3", "-c", forks], timeout=5)).stdout) < 32
        quota = await shell(box, "cd /sys/fs/cgroup; cat cpu.max cpu/cpu.cfs_quota_us")
        assert quota.stdout.split()[0] == b"50000"


async def test_a_container_that_is_killed_for_lack_of_memory_says_so(engine):
    # Several small processes, so that the kernel picks the container's first one.
    hold = "python3 -c 'import time; x = b\"x\" * 20_000_000; time.sleep(20)'"
    fill = f"echo 1000 >/proc/1/oom_score_adj; for _ in $(seq 8); do {hold} & done; wait"
    limited = running(**engine.settings, sandbox_memory="96m")
    async with limited as runtime, runtime.open("base", None) as box:
        with pytest.raises(SandboxError, match="killed for lack of memory"):
            await shell(box, fill)


async def test_an_agent_that_kills_every_process_keeps_its_sandbox(engine):
    async with running(**engine.settings) as runtime, runtime.open("base", None) as box:
        assert (await shell(box, "echo kept >work; kill -9 -1; sleep 0.2; kill -9 $$")).exit_code
        assert await box.get("work") == {"work": b"kept\n"}


async def test_a_gigabyte_of_output_costs_little_memory():
    async with running("podman") as runtime, runtime.open("base", None) as box:
        tracemalloc.start()
        try:
            done = await shell(box, "head -c 1G /dev/zero; echo the end")
            _, peak = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
    assert (done.exit_code, done.truncated, len(done.stdout)) == (0, True, 16 * 2**20)
    assert done.stdout.endswith(b"the end\n")
    assert peak < 80 * 2**20


async def test_sixty_four_sandboxes_run_at_once(provider):
    provider.script = lambda request: request.text
    together = asyncio.Barrier(64)

    async def attempt(runtime, number):
        async with calls_to(provider) as session, runtime.open("base", session) as box:
            await box.put({"number": b"%d" % number})
            await together.wait()
            return box.info.id, await ask(box, str(number)), (await box.get("."))["number"]

    async with running("podman") as runtime, asyncio.TaskGroup() as group:
        attempts = [group.create_task(attempt(runtime, number)) for number in range(64)]
    ids, replies, files = zip(*(attempt.result() for attempt in attempts), strict=True)
    assert list(map(int, replies)) == list(map(int, files)) == list(range(64))
    assert set(ids).isdisjoint(sh("podman", "ps", "--all", "--quiet", "--no-trunc").split())
    assert services() == []


async def test_a_start_that_is_cancelled_leaves_nothing(engine):
    async def attempt():
        async with runtime.open("base", None) as box:
            await box.run(["sleep", "900"])

    async with running(**engine.settings) as runtime:
        async with runtime.open("base", None) as box:
            owner = engine.command(
                "inspect", "-f", '{{index .Config.Labels "proctor.owner"}}', box.info.id
            )
        for delay in (0, 0.01, 0.03, 0.1, 0.3):
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(attempt(), delay)
            assert engine.containers("--all", f"--filter=label=proctor.owner={owner.strip()}") == []


async def test_the_next_run_removes_a_killed_runs_sandbox_and_not_a_live_one(engine):
    command = [sys.executable, "-c", OWNER, json.dumps(engine.settings)]
    async with running(**engine.settings) as live_run, live_run.open("base", None) as live:
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as victim:
            orphan = victim.stdout.readline().strip()
            assert orphan in engine.containers()
            started = services(victim.pid)
            victim.kill()
        # Even before that run, nothing of it goes on working.
        wait_until(lambda: orphan not in engine.containers(), "the orphan to stop")
        wait_until(lambda: all(map(has_ended, started)), "its service to end")
        async with running(**engine.settings) as next_run, next_run.open("base", None):
            assert orphan not in engine.containers("--all")
        assert list(Path("/tmp").glob(f"proctor-*-{victim.pid}-*")) == []
        assert (await live.run(["true"])).exit_code == 0


@pytest.mark.parametrize("workers", ["0", "2"])
def test_ctrl_c_removes_every_sandbox(evals, provider, workers):
    evals.quiz(4, SLEEPER)
    with evals.start("--runtime=podman", "--concurrency=4", "-n", workers) as run:
        assert provider.wait_for(lambda: len(provider.requests) == 4, 180)
        started = services(run.pid)
        os.killpg(run.pid, signal.SIGINT)
        output, _ = run.communicate(timeout=180)
    left = sh("podman", "ps", "--all", "--quiet", "--no-trunc").split()
    assert {request.text for request in provider.requests}.isdisjoint(left), output
    assert started
    wait_until(lambda: all(map(has_ended, started)), "the services to end")


def test_a_timeout_removes_the_sandbox(evals, provider):
    evals.quiz(1, SLEEPER)
    evals.pytest("--runtime=podman", "--task-timeout=10")
    assert evals.records()[0]["metadata"]["failure_reason"] == "timeout"
    assert provider.requests[0].text not in sh("podman", "ps", "--all", "--quiet", "--no-trunc")


async def test_a_container_that_dies_is_an_error_and_not_an_exit_code(engine):
    async with running(**engine.settings) as runtime, runtime.open("base", None) as box:
        command = asyncio.create_task(shell(box, "echo on >started; sleep 900"))
        await once_written(box, "started")
        engine.command("kill", "--signal=KILL", box.info.id)
        for work in (command, box.get("started")):
            with pytest.raises(SandboxError, match="stopped during the attempt") as caught:
                await work
            assert not caught.value.permanent
    assert box.info.id not in engine.containers("--all")


async def test_an_attempt_outlives_podmans_service(provider):
    async with running("podman") as runtime:
        async with calls_to(provider) as session, runtime.open("base", session) as box:
            for service in services():
                service.kill()
            assert await ask(box) == "Answer: A"
        assert box.info.id not in sh("podman", "ps", "--all", "--quiet", "--no-trunc")
        async with runtime.open("base", None) as later:
            assert (await later.run(["true"])).exit_code == 0
    assert services() == []


async def test_an_attempt_outlives_dockerd_and_then_the_run_stops(provider):
    with DockerEngine() as docker:
        docker.load("localhost/proctor-base:latest")
        async with running("docker", engine_socket=docker.socket) as runtime:
            async with calls_to(provider) as session, runtime.open("base", session) as box:
                docker.kill()
                assert await ask(box) == "Answer: A"
            with pytest.raises(SandboxError, match="Start Docker") as caught:
                async with runtime.open("base", None):
                    pass
            assert caught.value.permanent
            docker.restart()
        assert docker.docker("ps", "--all", "--quiet") == ""


async def test_docker_posing_as_podman_is_named_for_what_it_is(docker_engine, monkeypatch):
    monkeypatch.setenv("CONTAINER_HOST", f"unix://{docker_engine.socket}")
    async with running("podman") as runtime, runtime.open("base", None) as box:
        assert box.info.engine == "docker"
