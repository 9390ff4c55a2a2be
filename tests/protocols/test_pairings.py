"""The vendors' SDKs as clients of the witness, over real sockets, in all nine pairings."""

import asyncio
import itertools
import json
import threading
from contextlib import asynccontextmanager

import aiohttp
import anthropic
import openai
import pytest
from provider import MODEL, Fail, Say, in_turn
from provider_replies import signature_of
from sdk_clients import CLIENTS, check_reply, check_request

from proctor.options import Options
from proctor.store.artifacts import AttemptFiles
from proctor.witness import protocols, relay
from proctor.witness.calls import ModelCalls
from proctor.witness.endpoint import Endpoint
from proctor.witness.protocols import RequestSettings
from proctor.witness.server import LoopbackServer, serve_tcp
from proctor.witness.upstream import Upstream

NAMES = list(protocols.ALL)
PAIRS = list(itertools.product(NAMES, NAMES))
ASKED, SHOWN = b"\x89PNG of the task", b"\x89PNG from the tool"
HI = [{"role": "user", "content": "Hi"}]
ENDINGS = {
    "chat": ("tool_calls", "stop", "length", "content_filter"),
    "responses": ("completed", "completed", "max_output_tokens", "content_filter"),
    "messages": ("tool_use", "end_turn", "max_tokens", "refusal"),
}


@pytest.fixture
def connect(provider, tmp_path):
    """Gives a session with a provider of that protocol, its loopback address, and its token."""

    @asynccontextmanager
    async def opened(protocol, **options):
        endpoint = Endpoint(provider.url, MODEL, "PROVIDERS_KEY", protocol=protocol)
        upstream = Upstream(endpoint, RequestSettings.for_model(Options.of(**options)))
        calls = ModelCalls(upstream, AttemptFiles(tmp_path, "cell", "task", 0))
        server = LoopbackServer(asyncio.get_running_loop())
        try:
            yield calls, *await asyncio.to_thread(server.register, calls)
        finally:
            await server.close()
            await upstream.close()

    return opened


@pytest.mark.parametrize(("client", "speaks"), PAIRS)
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_an_sdk_holds_a_conversation_with_tools_images_and_reasoning(
    provider, connect, client, speaks, stream
):
    wanted = [("look", {"path": "a"}), ("look", {"path": "é"})]
    provider.script = in_turn(
        Say(
            "Let me see.",
            reasoning="Hm.",
            tools=wanted,
            prompt_tokens=900,
            cached=500,
            cache_written=70,
        ),
        Say("A cat."),
        Say("Hal", finish="length"),
        Say("No.", finish="content_filter"),
    )
    # Each side is tried both ways, and never in step with the other.
    async with connect(speaks, stream=not stream, logprobs=False) as (calls, url, token):
        app = CLIENTS[client](url, token, stream)
        async with app.sdk:
            app.show("What is this?", ASKED)
            heard = [await app.ask()]
            for n, (call_id, _, _) in enumerate(heard[0].calls):
                app.answer(call_id, f"Result {n}", SHOWN)
            heard += [await app.ask() for _ in range(3)]

    assert tuple(one.ending for one in heard) == ENDINGS[client]
    assert [one.text for one in heard] == ["Let me see.", "A cat.", "Hal", "No."]
    assert (heard[0].reasoning, heard[0].tokens) == ("Hm.", (900, 500, 70, 3))
    assert [call[1:] for call in heard[0].calls] == wanted

    second = provider.requests[1]
    assert (second.protocol, second.body["model"]) == (speaks, MODEL)
    assert second.text.startswith("Be brief.\nWhat is this?")
    assert [result.partition("\n")[0] for result in second.results] == ["Result 0", "Result 1"]
    assert second.images == [ASKED, SHOWN, SHOWN]
    signed = '"Hm."' if speaks == "chat" else signature_of("Hm.")
    assert json.dumps(second.body).count(signed) == 1
    assert '"proctor"' not in json.dumps(second.body)
    check_request(speaks, second.body)
    if (client, speaks) == ("chat", "messages"):
        assert [block["type"] for block in second.turns[-1]["content"][:2]] == ["tool_result"] * 2

    first, exchange = calls.exchanges[:2]
    assert (first.usage.cached_tokens, first.usage.cache_write_tokens) == (500, 70)
    assert (exchange.protocol, exchange.translated_from) == (speaks, client * (client != speaks))
    assert (len(exchange.images), exchange.removed) == (3, [])
    # A chat provider gets its reasoning back in the translation itself.
    assert bool(exchange.restored) == (client == "chat" or speaks not in (client, "chat"))


@pytest.mark.parametrize(("client", "speaks"), PAIRS)
async def test_a_passing_fault_is_retried_unseen_and_a_lasting_one_is_the_sdks_error(
    provider, connect, client, speaks
):
    overloaded = Fail(529, "Overloaded", headers={"retry-after-ms": "1"})
    provider.script = in_turn(overloaded, "Fine.", Fail(400, "prompt is too long"))
    async with connect(speaks) as (calls, url, token):
        app = CLIENTS[client](url, token, stream=True)
        async with app.sdk:
            app.show("Hi", ASKED)
            assert (await app.ask()).text == "Fine."
            with pytest.raises(
                (openai.BadRequestError, anthropic.BadRequestError), match="too long"
            ):
                await app.ask()
    assert [e.fault for e in calls.exchanges] == ["server_error", None, "context_overflow"]


@pytest.mark.parametrize("client", NAMES)
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_a_client_is_kept_alive_until_its_reply_or_error_comes(
    provider, connect, monkeypatch, client, stream
):
    monkeypatch.setattr(relay, "KEEP_ALIVE_SECONDS", 0.01)
    begun, replies = threading.Semaphore(0), in_turn("At last.", "Again.", Fail(401))
    provider.script = lambda request: begun.acquire(timeout=60) and replies(request)

    async def release(response):
        begun.release()

    async with connect(client) as (_, url, token), aiohttp.ClientSession() as raw:
        protocol = protocols.get(client)
        body = {protocol.conversation_field: HI, "stream": stream, "model": MODEL}
        response = await raw.post(url + protocol.path, json=body, headers={"x-api-key": token})
        early = await response.content.readany() + await response.content.readany()
        begun.release()
        assert check_reply(client, early + await response.content.read())

        app = CLIENTS[client](url, token, stream)
        async with app.sdk:
            app.sdk._client.event_hooks["response"] = [release]
            app.show("Hi", ASKED)
            assert (await app.ask()).text == "Again."
            with pytest.raises((openai.APIError, anthropic.APIError)):
                await app.ask()


@pytest.mark.parametrize(
    ("speaks", "sent", "unsent"),
    [
        ("responses", {"authorization": "Bearer the-real-key"}, "x-api-key"),
        ("messages", {"x-api-key": "the-real-key", "anthropic-beta": "new"}, "authorization"),
    ],
)
async def test_a_provider_gets_its_vendors_headers_and_never_the_clients_token(
    provider, connect, monkeypatch, speaks, sent, unsent
):
    monkeypatch.setenv("PROVIDERS_KEY", "the-real-key")
    async with (
        connect(speaks) as (_, url, token),
        anthropic.AsyncAnthropic(base_url=url, auth_token=token) as sdk,
    ):
        await sdk.beta.messages.create(model="any", messages=HI, max_tokens=9, betas=["new"])
        assert (await sdk.messages.count_tokens(model="any", messages=HI)).input_tokens > 0
    [headers] = [request.headers for request in provider.requests]
    assert headers | sent == headers
    assert unsent not in headers
    assert ("anthropic-version" in headers) == (speaks == "messages")
    assert token not in str(headers)


@pytest.mark.parametrize("client", NAMES)
async def test_a_bad_request_is_answered_and_leaves_the_attempt_running(provider, connect, client):
    protocol = protocols.get(client)
    good = {"model": MODEL, protocol.conversation_field: HI}
    async with (
        connect("chat") as (calls, _, _),
        serve_tcp(calls, "127.0.0.1") as (port, token),
        aiohttp.ClientSession(f"http://127.0.0.1:{port}") as agent,
    ):
        for key, body, status in (
            ("another", good, 401),
            (token, good | {"model": "dearer"}, 403),
            (token, good | {protocol.conversation_field: [3]}, 400),
            (token, [], 400),
            (token, good, 200),
        ):
            sent = await agent.post(f"/v1{protocol.path}", json=body, headers={"x-api-key": key})
            assert (sent.status, "error" in await sent.json()) == (status, status != 200)
    assert len(provider.requests) == 1


async def test_a_loopback_token_reaches_its_own_session_until_it_is_unregistered(provider, connect):
    async with connect("chat") as (one, _, _), connect("responses") as (other, _, _):
        server = LoopbackServer(asyncio.get_running_loop())
        (url, first), (same_url, second) = server.register(one), server.register(other)
        async with openai.AsyncOpenAI(base_url=url, api_key=second) as sdk:
            await sdk.responses.create(model="any", input="Hi")
            server.unregister(second)
            with pytest.raises(openai.AuthenticationError):
                await sdk.responses.create(model="any", input="Hi")
            assert (await sdk.with_options(api_key=first).models.list()).data[0].id == MODEL
        await server.close()
    assert (url, len(one.replies), len(other.replies)) == (same_url, 0, 1)
