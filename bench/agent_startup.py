"""What each agent costs to start, with and without Proctor's preparations. See docs/agents.md.

    python bench/agent_startup.py [RUNS]

One question that a local stub answers at once, in a fresh Podman sandbox. It needs the images.
"""

from __future__ import annotations

import asyncio
import dataclasses
import re
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from aiohttp import web

from proctor import Context, Options, Task
from proctor.api.sandbox import Runtime
from proctor.core.registry import load
from proctor.sandboxes.podman import Podman
from proctor.store.artifacts import AttemptFiles
from proctor.witness import protocols
from proctor.witness.calls import ModelCalls
from proctor.witness.endpoint import Endpoint
from proctor.witness.protocols import RequestSettings
from proctor.witness.reply import Reply
from proctor.witness.upstream import Upstream

if TYPE_CHECKING:
    from harnesses.agent import Agent, Launch

TASK = Task("startup", "What is 2 + 2?")
# All of the container's processes, from cgroup v2 (in microseconds) or else v1 (nanoseconds).
CPU = "cd /sys/fs/cgroup; head -1 cpu.stat || cat cpu*/cpuacct.usage"

Change = Callable[["Launch"], "Launch"]


def prepared(launch: Launch) -> Launch:
    return launch


def plain_opencode(launch: Launch) -> Launch:
    return dataclasses.replace(launch, env={"OPENCODE_DISABLE_MODELS_FETCH": "1"}, helpers={})


def plain_openclaw(launch: Launch) -> Launch:
    return dataclasses.replace(launch, env={"NODE_COMPILE_CACHE": "/tmp/empty"})


OpenCode, OpenClaw, ZeroClaw = (load("harnesses", n) for n in ("opencode", "openclaw", "zeroclaw"))
CASES: dict[str, tuple[Agent, Change]] = {
    "ZeroClaw": (ZeroClaw(), prepared),
    "Codex": (load("harnesses", "codex")(), prepared),
    "Claude Code": (load("harnesses", "claude_code")(), prepared),
    "OpenCode": (OpenCode(), prepared),
    "OpenCode, unprepared": (OpenCode(), plain_opencode),
    "OpenClaw": (OpenClaw(), prepared),
    "OpenClaw, unprepared": (OpenClaw(), plain_openclaw),
    "OpenClaw's gateway": (OpenClaw(Options.of(openclaw_gateway=True)), prepared),
}


async def measure(
    agent: Agent, change: Change, runtime: Runtime, upstream: Upstream, folder: Path
) -> tuple[float, float]:
    """The agent's wall and CPU seconds."""
    line = ModelCalls(upstream)
    files = AttemptFiles(folder, "cell", TASK.id, 0)
    context = Context(
        line.model,
        agent.options,
        0,
        (),
        "",
        TASK,
        line,
        files,
        lambda image, _: runtime.open(image, line),
    )
    async with context.sandbox(agent.image) as sandbox:
        launch = change(agent.launch(TASK, context, sandbox))
        given = {**launch.files, **launch.helpers}
        await sandbox.put({f"{sandbox.home}/{name}": data for name, data in given.items()})
        started = time.monotonic()
        done = await sandbox.run(launch.argv, stdin=launch.stdin, env=launch.env)
        wall = time.monotonic() - started
        if done.exit_code or not line.replies:
            raise SystemExit(f"{agent.name} failed: {done.stderr.decode()[-1000:]}")
        used = (await sandbox.run(["sh", "-c", CPU])).stdout.decode()
    return wall, int(re.findall(r"\d+", used)[0]) / (1e6 if "usec" in used else 1e9)


async def main(runs: int) -> None:
    async def answer(request: web.BaseRequest) -> web.Response:
        await request.read()
        chat = protocols.get("chat")
        body = chat.events(chat.write(Reply("4", "stop"), {}))
        return web.Response(body=body, content_type="text/event-stream")

    server = web.ServerRunner(web.Server(answer))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    upstream = Upstream(
        Endpoint(f"http://127.0.0.1:{server.addresses[0][1]}/v1", "stub"), RequestSettings()
    )
    runtime = Podman(Options())
    try:
        print("| Agent | Wall (s) | CPU (s) |\n|---|---|---|")
        for name, (agent, change) in CASES.items():
            with tempfile.TemporaryDirectory() as folder:
                found = [
                    await measure(agent, change, runtime, upstream, Path(folder))
                    for _ in range(runs)
                ]
            wall, cpu = map(statistics.median, zip(*found, strict=True))
            print(f"| {name} | {wall:.1f} | {cpu:.1f} |", flush=True)
    finally:
        await runtime.close()
        await upstream.close()
        await server.cleanup()


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 3))
