"""The provider of the fault run. It spoils replies at random, and goes away when it is told to."""

import asyncio
import contextlib
import json
import random
import re
from collections import Counter
from typing import Any

from aiohttp import web

ANSWER = "so " * 19 + "\nAnswer: A"
DECOY = "Answer: B"
"""What every faulty reply says, so that scoring one cannot go unnoticed."""
FREEZE_SECONDS = 1.5
FAULTS = (
    *("400", "429", "500", "empty", "error in 200", "error in stream", "cut", "hang", "freeze"),
    *("insufficient_system_resource", "aborted", "no model ran"),
)


def _event(text: str | None, finish: str | None = None, prompt_tokens: int = 100) -> bytes:
    chunk: dict[str, Any] = {"model": "bench"}
    chunk["choices"] = [{"delta": {"content": text}, "finish_reason": finish}]
    if finish:
        chunk["usage"] = {"prompt_tokens": prompt_tokens, "completion_tokens": 20}
    return b"data: %b\n\n" % json.dumps(chunk).encode()


class FaultyProvider:
    def __init__(self, fault_rate: float, seed: int) -> None:
        self._fault_rate, self._chance = fault_rate, random.Random(seed)
        self._port = 0
        self._unavailable = False
        self.counts: Counter[str] = Counter()
        self.asked: Counter[str] = Counter()
        """How many requests each row has made."""
        self.changed = asyncio.Event()

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self._port}/v1"

    async def start(self) -> None:
        server = web.Server(self._answer, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port, backlog=1024).start()
        self._port = self._runner.addresses[0][1]

    async def stop(self) -> None:
        await self._runner.cleanup()

    async def go_away(self, seconds: float) -> None:
        """Answer 503 for a while, or else drop every connection and refuse new ones."""
        self.counts["outages"] += 1
        self._unavailable = self._chance.random() < 0.5
        if not self._unavailable:
            await self.stop()
        await asyncio.sleep(seconds)
        if not self._unavailable:
            await self.start()
        self._unavailable = False

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        row = re.search(r"Row (\d+)", await request.text())
        if self._unavailable:
            return web.json_response({"error": "model bench: pod not found"}, status=503)
        if request.headers.get("X-Proctor-Purpose"):
            row = None  # A resume is seeing whether the server is the same.
        self.asked[row[1] if row else "probe"] += 1
        self.counts["requests"] += 1
        self.changed.set()
        await asyncio.sleep(0.1)
        fault = self._chance.choice(FAULTS) if self._chance.random() < self._fault_rate else ""
        self.counts["faults"] += bool(fault)
        error = {"error": {"message": DECOY, "code": int(fault) if fault.isdigit() else 502}}
        if fault.isdigit() or fault == "error in 200":
            return web.json_response(error, status=int(fault) if fault.isdigit() else 200)
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        with contextlib.suppress(ConnectionError):
            await response.prepare(request)
            if fault in ("", "freeze"):
                await response.write(_event(ANSWER[:9]))
                await asyncio.sleep(FREEZE_SECONDS if fault else 0)
                await response.write(_event(ANSWER[9:], "stop"))
                self.counts["replies"] += bool(row)
            elif fault == "no model ran":
                await response.write(_event(None, "stop", prompt_tokens=0))
            elif fault != "empty":
                await response.write(_event(DECOY))
                await self._break_off(fault, request, response, error)
        return response

    async def _break_off(
        self, fault: str, request: web.BaseRequest, response: web.StreamResponse, error: object
    ) -> None:
        if fault == "hang":
            await asyncio.sleep(3600)
        elif fault == "cut" and request.transport:
            request.transport.close()
        elif fault == "error in stream":
            await response.write(b"data: %b\n\ndata: [DONE]\n\n" % json.dumps(error).encode())
        else:
            await response.write(_event("", fault))
