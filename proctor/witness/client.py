"""An `openai` client that reaches the witness without a socket."""

import asyncio

import httpx2
from openai import AsyncOpenAI

from proctor.witness.calls import ModelCalls
from proctor.witness.relay import relay


class _Transport(httpx2.AsyncBaseTransport):
    def __init__(self, calls: ModelCalls, loop: asyncio.AbstractEventLoop) -> None:
        self._calls = calls
        self._loop = loop

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        body = await request.aread()
        call = relay(self._calls, request.method, request.url.path, body, trusted=True)
        answer = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._loop))
        headers = {"content-type": answer.content_type}
        return httpx2.Response(answer.status, headers=headers, content=answer.body)


def client_for(calls: ModelCalls, loop: asyncio.AbstractEventLoop) -> AsyncOpenAI:
    """The client may be used on any event loop. `loop` is the one on which the witness runs."""
    return AsyncOpenAI(
        base_url="http://witness.invalid/v1",
        api_key="proctor",
        max_retries=0,
        timeout=None,
        http_client=httpx2.AsyncClient(transport=_Transport(calls, loop), trust_env=False),
    )
