"""The witness against a real socket: what it sends, and what it makes of each kind of reply."""

import asyncio
import itertools
import json
import math
import socket
import threading
from contextlib import asynccontextmanager

import aiohttp
import pytest
from provider import HANG, MODEL, Fail, Raw, Say, event, frame, in_turn

from proctor.core.errors import BudgetExceeded, ProviderError
from proctor.options import Options
from proctor.store.artifacts import AttemptFiles
from proctor.store.logprobs import read, write_sidecars
from proctor.witness import retries
from proctor.witness.calls import ModelCalls
from proctor.witness.client import client_for
from proctor.witness.endpoint import Endpoint
from proctor.witness.protocols import RequestSettings, decoder
from proctor.witness.server import serve_tcp, serve_unix
from proctor.witness.upstream import Upstream

ASK = {"messages": [{"role": "user", "content": "Which?"}]}
DONE = b"data: [DONE]\n\n"


@pytest.fixture(autouse=True)
def _no_backoff(monkeypatch):
    monkeypatch.setattr(retries, "backoff", lambda retries: 0.0)


@pytest.fixture
def connect(provider, tmp_path):
    @asynccontextmanager
    async def opened(calls=None, url=None, **options):
        upstream = Upstream(
            Endpoint(url or provider.url, MODEL), RequestSettings.for_model(Options.of(**options))
        )
        try:
            yield ModelCalls(upstream, AttemptFiles(tmp_path, "cell", "task", 0), **(calls or {}))
        finally:
            await upstream.close()

    return opened


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "say",
    [
        Say("Answer: B", reasoning="hm", reasoning_field="reasoning"),
        Say("Answer: B", reasoning="hm", reasoning_field="reasoning_content"),
        Say("<think>hm</think>\nAnswer: B"),
        Say("hm</think>Answer: B"),
    ],
)
async def test_reasoning_is_kept_apart_however_it_comes(provider, connect, say, stream):
    provider.script = in_turn(say)
    async with connect(stream=stream) as calls:
        reply = await calls.complete(ASK)
    assert (reply.reasoning, reply.text) == ("hm", "Answer: B")
    assert reply.usage.prompt_tokens == 10
    assert ("stream_options" in provider.requests[0].body) == stream


@pytest.mark.parametrize(
    "broken",
    [
        Raw(event({"content": "Answer: A"}), cut=True),
        Raw(event({"content": "Answer: A"}) + DONE),
        Raw(event({"content": "Answer: A"}) + frame({"error": {"code": 502}}) + DONE),
        Raw(event({"content": "Answer: A"}, "abort") + DONE),
        Raw(event({"content": "Answer: A"}) + b'error: {"message": "oops"}\n\n'),
        Raw(b'{"error": {"code": 429}}', content_type="application/json"),
        Raw(b"<html>Answer: A</html>", content_type="text/html"),
        Raw(b""),
        Raw(b'{"choices": [{"message": null, "finish_reason": null}]}'),
        Raw(frame({"choices": [{"logprobs": None}], "error": {"code": 502}})),
        Fail(429, "image input per minute exceeds your quota"),
        Fail(429),
        Fail(503),
        Fail(402, headers={"Retry-After": "0.01"}),
    ],
)
async def test_a_broken_reply_is_thrown_away_and_asked_again(provider, connect, broken):
    provider.script = in_turn(broken, "Answer: B")
    async with connect() as calls:
        assert (await calls.complete(ASK)).text == "Answer: B"
    assert [e.completed for e in calls.exchanges] == [False, True]
    assert [e.accepted for e in calls.exchanges] == [False, True]
    assert provider.requests[1].body["logprobs"]
    assert calls.deadline.excused >= calls.exchanges[0].seconds - 0.001


async def test_retries_are_bounded_and_then_the_session_is_closed(provider, connect):
    provider.script = in_turn(Fail(500))
    async with connect(max_retries=2) as calls:
        for _ in range(2):
            with pytest.raises(ProviderError, match="after 3 tries") as caught:
                await calls.complete(ASK)
    assert len(provider.requests) == 3
    assert not caught.value.permanent


async def test_the_wait_that_the_server_asks_for_is_kept(provider, connect, monkeypatch):
    waits = []

    async def pause(self, seconds):
        waits.append(seconds)

    monkeypatch.setattr(Upstream, "pause", pause)
    provider.script = in_turn(Fail(429, headers={"Retry-After": "7"}), "fine")
    async with connect() as calls:
        await calls.complete(ASK)
    assert waits == [7]


async def test_a_long_wait_for_the_first_token_is_the_providers_fault(provider, connect):
    def late():
        provider.closing.wait(0.2)
        yield event({"content": "B"}, "stop")

    provider.script = lambda request: Raw(late())
    async with connect() as calls:
        await calls.complete(ASK)
    for seconds, blamed in ((0.3, True), (3000, False)):
        calls.deadline.seconds = seconds
        assert calls.deadline.blames_provider() is blamed


async def test_a_full_context_is_the_agents_own_doing_after_its_first_reply(provider, connect):
    full = Fail(400, "This model's maximum context length is 100 tokens")
    provider.script = in_turn(full, "B", full)
    async with connect() as first, connect() as second:
        with pytest.raises(ProviderError):
            await first.complete(ASK)
        await second.complete(ASK)
        with pytest.raises(BudgetExceeded):
            await second.complete(ASK)


async def test_a_silent_stream_is_a_fault(provider, connect):
    provider.script = in_turn(HANG)
    async with connect(idle_timeout=0.05, max_retries=0) as calls:
        with pytest.raises(ProviderError, match="nothing came"):
            await calls.complete(ASK)


async def test_an_endless_stream_is_cut_off_and_not_asked_again(provider, connect, monkeypatch):
    monkeypatch.setattr(decoder, "MAX_REPLY_EVENTS", 500)
    provider.script = in_turn(Raw(itertools.repeat(event({"content": "and "}) * 50, 100_000)))
    async with connect() as calls:
        with pytest.raises(BudgetExceeded, match="--max-tokens"):
            await calls.complete(ASK)
    assert len(provider.requests) == 1


async def test_a_server_that_is_not_there_stops_the_run(connect):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        url = f"http://user:hunter2@127.0.0.1:{reserved.getsockname()[1]}/v1"
        async with connect(url=url) as calls:
            with pytest.raises(ProviderError, match="--base-url") as caught:
                await calls.complete(ASK)
    assert caught.value.permanent
    assert "hunter2" not in str(caught.value)


async def test_a_reply_cut_after_its_finish_reason_is_kept_with_unknown_usage(provider, connect):
    provider.script = in_turn(Raw(event({"content": "B"}, "stop") + b'data: {"usa', cut=True))
    async with connect() as calls:
        reply = await calls.complete(ASK)
    assert (reply.text, reply.usage.total_tokens) == ("B", None)


async def test_the_runs_settings_outrank_the_callers(provider, connect, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-real-key")
    options = {"temperature": 0.3, "max_tokens": 32768, "extra_body": '{"seed": 1}'}
    async with connect(calls={"system_prompt": "Be brief."}, **options) as calls:
        await calls.complete(ASK | {"temperature": 1, "top_p": 0.5, "max_completion_tokens": 9})
    body = provider.requests[0].body
    assert (body["temperature"], body["top_p"], body["seed"]) == (0.3, 0.5, 1)
    assert (body["max_tokens"], body.get("max_completion_tokens")) == (32768, None)
    assert body["messages"][0] == {"role": "system", "content": "Be brief."}
    assert provider.requests[0].headers["authorization"] == "Bearer sk-the-real-key"
    assert calls.exchanges[0].parameters["max_tokens"] == 32768


async def test_the_token_cap_moves_to_the_field_that_the_server_takes(provider, connect):
    refusal = Fail(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
    provider.script = lambda request: refusal if "max_tokens" in request.body else "B"
    async with connect(max_tokens=16, max_retries=0) as calls:
        await calls.complete(ASK)
        await calls.complete(ASK)
    assert [r.body.get("max_completion_tokens") for r in provider.requests] == [None, 16, 16]


async def test_a_refusal_of_streams_names_the_flag(provider, connect):
    provider.script = in_turn(Fail(400, "Unsupported value: 'stream' does not support true"))
    async with connect() as calls:
        with pytest.raises(ProviderError, match="Give --no-stream"):
            await calls.complete(ASK)


async def test_a_setting_that_the_user_gave_is_never_dropped(provider, connect):
    provider.script = in_turn(Fail(400, "Unsupported value: 'temperature' must be 1"))
    async with connect(temperature=0) as calls:
        with pytest.raises(ProviderError) as caught:
            await calls.complete(ASK)
    assert caught.value.permanent
    assert len(provider.requests) == 1


async def test_sidecars_hold_only_whole_replies_numbered_across_calls(provider, connect, tmp_path):
    def token(text, *logprobs):
        top = [{"token": f"t{n}", "logprob": logprob} for n, logprob in enumerate(logprobs)]
        entry = {"token": text, "logprob": logprobs[0], "top_logprobs": top}
        return event({"content": text}, logprobs={"content": [entry]})

    odd = token("\u2028", math.nan, -math.inf) + token("c", -0.1, None, -9999, -3.4e38)
    provider.script = in_turn(
        Raw(token("lost", -1.0) * 300, cut=True),
        Raw(token("a", math.log(0.6), math.log(0.2)) + event(finish="stop")),
        Raw(odd + event(finish="stop")),
    )
    async with connect() as calls:
        await calls.complete(ASK)
        assert (await calls.complete(ASK)).text == "\u2028c"

    [stored] = (tmp_path / "cell" / "logprobs").iterdir()
    write_sidecars(read(stored), tmp_path / "logprobs", tmp_path / "logprobs_int16")

    def lines(name):
        file = tmp_path / name
        return [json.loads(t, parse_constant=pytest.fail) for t in file.read_text().splitlines()]

    floats, ints = lines("logprobs"), lines("logprobs_int16")
    expected = [(0, "a", 0), (1, "\u2028", 1), (2, "c", 1)]
    for found in (floats, ints):
        assert [(t["token_index"], t["token"], t["call_index"]) for t in found] == expected
    assert [c["prob_i16"] for c in ints[0]["top20"]] == [24575, 8192]
    assert ints[0]["entropy_nats"] == pytest.approx(-0.75 * math.log(0.75) - 0.25 * math.log(0.25))
    assert [c["prob_i16"] for c in ints[2]["top20"]] == [32767, 0, 0, 0]
    stats = calls.logprob_file.stats()
    assert (stats.n_tokens, stats.max) == (3, pytest.approx(math.log(2)))


@pytest.mark.parametrize(
    ("limits", "reason"),
    [({"max_requests": 2}, "max_requests"), ({"max_tokens": 20}, "max_attempt_tokens")],
)
async def test_an_attempt_that_loops_runs_out_of_budget(provider, connect, limits, reason):
    async with connect(calls=limits) as calls:
        await calls.complete(ASK)
        await calls.complete(ASK)
        with pytest.raises(BudgetExceeded) as caught:
            await calls.complete(ASK)
    assert (caught.value.reason, len(provider.requests)) == (reason, 2)


async def test_concurrency_backs_off_under_429s_and_recovers(provider, connect, monkeypatch):
    capacity, slots = 4, threading.Semaphore(4)

    def limited(request):
        if not slots.acquire(blocking=False):
            return Fail(429)
        provider.closing.wait(0.05)
        slots.release()
        return "B"

    provider.script = limited
    async with connect(max_retries=20, logprobs=False) as calls:
        await asyncio.gather(*(calls.complete(ASK) for _ in range(40)))
        assert calls.upstream.throttle.limit <= 2 * capacity
        assert len(provider.requests) < 120

        monkeypatch.setattr("proctor.witness.pacing._CAUTIOUS_SECONDS", 0)
        provider.script = in_turn("B")
        await asyncio.gather(*(calls.complete(ASK) for _ in range(40)))
        provider.peak = 0
        provider.script = lambda request: provider.wait_for(lambda: provider.peak == 40) and "B"
        await asyncio.gather(*(calls.complete(ASK) for _ in range(40)))
    assert provider.peak == 40


@pytest.mark.parametrize("stream", [True, False])
async def test_the_openai_client_gets_tool_calls_through_the_witness(provider, connect, stream):
    provider.script = in_turn(Fail(500), Say(tools=[("crop", {"x": 1}), ("flip", {})]))
    async with connect() as calls:
        made = await client_for(calls, asyncio.get_running_loop()).chat.completions.create(
            model=MODEL, stream=stream, **ASK
        )
        said = [c async for c in made][0].choices[0].delta if stream else made.choices[0].message  # noqa: RUF015
    calls = [(call.function.name, call.function.arguments) for call in said.tool_calls]
    assert calls == [("crop", '{"x": 1}'), ("flip", "{}")]


async def test_a_sandbox_can_only_call_the_configured_model(provider, connect, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "w.sock"
    chat = "http://witness/v1/chat/completions"
    async with (
        connect() as calls,
        serve_unix(calls, path),
        aiohttp.ClientSession(connector=aiohttp.UnixConnector(str(path))) as agent,
    ):
        assert (await agent.post(chat, json=ASK | {"model": "dearer"})).status == 403
        assert (await agent.post("http://witness/v1/files", json={})).status == 404
        assert (await agent.post(chat, json={"model": MODEL, "messages": 3})).status == 400
        assert not provider.requests
        extras = {"model": MODEL, "temperature": 2, "models": ["dearer"]}
        assert (await agent.post(chat, json=ASK | extras)).status == 200
    assert not {"temperature", "models"} & provider.requests[0].body.keys()


async def test_a_token_is_good_for_its_own_attempt_alone(provider, connect):
    async with (
        connect() as calls,
        serve_tcp(calls, "127.0.0.1") as (port, token),
        serve_tcp(calls, "127.0.0.1") as (_, other),
        aiohttp.ClientSession(f"http://127.0.0.1:{port}") as agent,
    ):
        for key, status in ((other, 401), ("", 401), (token, 200)):
            headers = {"Authorization": f"Bearer {key}"}
            body = ASK | {"model": MODEL}
            sent = await agent.post("/v1/chat/completions", json=body, headers=headers)
            assert sent.status == status
    assert len(provider.requests) == 1
