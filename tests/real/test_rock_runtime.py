"""What only the ROCK runtime has to do, against ROCK's real admin service."""

import asyncio
import json
import socket
import subprocess
import sys

import pytest
from provider import Say
from sandbox_contract import OWNER, calls_to, running

from proctor.core.errors import SandboxError
from proctor.sandboxes.rock import commands
from proctor.sandboxes.rock import runtime as rock

NAMES = ("ps", "--all", "--format", "{{.Names}}")


async def refusal(settings, image="base", session=None):
    async with running(**settings) as runtime:
        with pytest.raises(SandboxError) as caught:
            async with runtime.open(image, session):
                pass
    assert caught.value.permanent
    return str(caught.value)


async def test_a_service_that_is_down_stops_the_run():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "--rock-url" in await refusal({"runtime": "rock", "rock_url": url})


async def test_an_image_that_workers_lack_stops_the_run(rock_service):
    assert "--sandbox-image" in await refusal(rock_service.settings, "localhost/absent:1")


async def test_a_witness_that_sandboxes_cannot_reach_stops_the_run(rock_service, provider):
    async with calls_to(provider) as session:
        settings = rock_service.settings | {"rock_callback": "127.0.0.1"}
        assert "cannot reach the witness" in await refusal(settings, session=session)


async def test_a_long_attempt_is_kept_and_a_killed_runs_sandbox_is_stopped(
    rock_service, monkeypatch
):
    monkeypatch.setattr(rock, "HEARTBEAT_SECONDS", 0.5)
    monkeypatch.setattr(commands, "_POLL_SECONDS", 0.5)
    command = [sys.executable, "-c", OWNER, json.dumps(rock_service.settings)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as victim:
        orphan = victim.stdout.readline().strip()
        victim.kill()
    assert orphan in rock_service.docker(*NAMES).split()

    async with running(**rock_service.settings) as runtime, runtime.open("base", None) as box:
        assert orphan not in rock_service.docker(*NAMES).split()
        assert (await box.run(["sh", "-c", "sleep 3; echo done"])).stdout == b"done\n"

        def asked():
            return rock_service.log.read_text().count(f"get_status?sandbox_id={box.info.id}")

        # ROCK puts off clearing a sandbox whenever it is asked for that sandbox's state.
        before = asked()
        async with asyncio.timeout(60):
            while asked() <= before:
                await asyncio.sleep(0.1)


def test_zeroclaw_answers_an_image_row_on_rock(rock_service, evals, provider):
    rock_service.load("localhost/proctor-zeroclaw:latest")
    provider.script = lambda request: Say("Answer: A")
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in rock_service.settings.items()]
    evals.run("-k", "mmmu_pro", "--data=sample", "--max-tasks=1", "--harness=zeroclaw", *flags)
    [record] = evals.records()
    assert record["score_status"] == "valid_scored", record["error"]
    assert record["metadata"]["container_engine"] == "rock"
    assert record["metadata"]["transport"] == "zeroclaw_cli_sandbox"
    assert [image["status"] for image in record["metadata"]["image_proof"]] == ["exact"]
    assert rock_service.docker(*NAMES) == ""
