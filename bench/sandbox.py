"""Proctor's own cost around an agent: `python bench/sandbox.py [--runtime R] [--concurrency N]`.

Each attempt opens a sandbox with a witness, uploads a 10 MB image and a 300 KB prompt, runs a
stand-in agent that makes one model call, collects its workspace, and removes the sandbox.
"""

from __future__ import annotations

import argparse
import asyncio
import os
import random
import statistics
import time

from aiohttp import web

from proctor.api.sandbox import Runtime
from proctor.core import registry
from proctor.options import Options, add_arguments, declared
from proctor.options.run import CONCURRENCY, RUNTIME
from proctor.witness.calls import ModelCalls
from proctor.witness.endpoint import Endpoint
from proctor.witness.protocols import RequestSettings
from proctor.witness.upstream import Upstream

TARGET_SECONDS = 2.0
IMAGE = random.Random(0).randbytes(10_000_000)
PROMPT = b"Why? " * 60_000
AGENT = """
import json, sys, urllib.request
body = {"model": "m", "messages": [{"role": "user", "content": sys.stdin.read()}]}
headers = {"Authorization": "Bearer " + sys.argv[2]}
request = urllib.request.Request(sys.argv[1], json.dumps(body).encode(), headers)
open("reply.json", "wb").write(urllib.request.urlopen(request).read())
"""


async def answer(request: web.BaseRequest) -> web.Response:
    await request.content.read()
    choice = {"message": {"role": "assistant", "content": "A"}, "finish_reason": "stop"}
    return web.json_response({"choices": [choice]})


async def attempt(runtime: Runtime, upstream: Upstream) -> dict[str, float]:
    marks = {"": time.perf_counter()}
    async with runtime.open("base", ModelCalls(upstream)) as sandbox:
        marks["open"] = time.perf_counter()
        await sandbox.put({"attachments/image.png": IMAGE})
        marks["upload"] = time.perf_counter()
        url = f"{sandbox.base_url}/chat/completions"
        done = await sandbox.run(["python3", "-c", AGENT, url, sandbox.api_key], stdin=PROMPT)
        marks["model call"] = time.perf_counter()
        files = await sandbox.get(".")
        marks["collect"] = time.perf_counter()
    marks["remove"] = time.perf_counter()
    if "reply.json" not in files or files["attachments/image.png"] != IMAGE:
        raise SystemExit(f"The attempt went wrong: {done.stderr.decode()}")
    names, times = list(marks), list(marks.values())
    spans = {name: times[at + 1] - times[at] for at, name in enumerate(names[1:])}
    return spans | {"total": times[-1] - times[0]}


async def measure(options: Options, attempts: int) -> float:
    server = web.ServerRunner(web.Server(answer))
    await server.setup()
    await web.TCPSite(server, "127.0.0.1", 0).start()
    endpoint = Endpoint(f"http://127.0.0.1:{server.addresses[0][1]}/v1", "m", "NO_KEY")
    upstream = Upstream(endpoint, RequestSettings(stream=False))
    runtime = registry.load("runtimes", options[RUNTIME])(options)
    slots = asyncio.Semaphore(options[CONCURRENCY] or 1)

    async def in_slot() -> dict[str, float]:
        async with slots:
            return await attempt(runtime, upstream)

    try:
        first = await attempt(runtime, upstream)
        start = time.perf_counter()
        results = await asyncio.gather(*(in_slot() for _ in range(attempts)))
        each = (time.perf_counter() - start) / attempts
    finally:
        await runtime.close()
        await upstream.close()
        await server.cleanup()
    print(f"{options[RUNTIME]}, {attempts} attempts, load average {os.getloadavg()[0]:.1f}")
    print(f"{'seconds':<12}{'first':>8}{'median':>8}{'slowest':>8}")
    for name in first:
        spans = [result[name] for result in results]
        print(f"{name:<12}{first[name]:8.3f}{statistics.median(spans):8.3f}{max(spans):8.3f}")
    print(f"{each:.3f} s of wall time an attempt (target: under {TARGET_SECONDS:g} s on Podman)")
    return each


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--attempts", type=int, default=20)
    ours = ("runtime", "concurrency", "engine-", "sandbox-", "rock-")
    add_arguments(parser, [option for option in declared() if option.name.startswith(ours)])
    arguments = parser.parse_args()
    options = Options.from_arguments(arguments)
    each = asyncio.run(measure(options, arguments.attempts))
    return int(options[RUNTIME] == "podman" and each >= TARGET_SECONDS)


if __name__ == "__main__":
    raise SystemExit(main())
