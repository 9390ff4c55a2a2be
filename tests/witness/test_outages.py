"""A provider that goes away, changes its model or goes blind in the middle of a run."""

import asyncio
import base64
import io
import re
import threading

import pytest
from PIL import Image
from provider import MODEL, Fail, Provider, Raw, Say, event, in_turn

from proctor.core import clock
from proctor.core.errors import ProviderError
from proctor.core.record import Usage
from proctor.witness import deadline, retries, watch
from proctor.witness.calls import ModelCalls
from proctor.witness.endpoint import Endpoint
from proctor.witness.faults import Fault
from proctor.witness.image_check import ImageCheck
from proctor.witness.preflight import QUESTION, number_picture
from proctor.witness.protocols import KeptReplies, Request, RequestSettings
from proctor.witness.reply import Reply
from proctor.witness.transcript import Transcript
from proctor.witness.upstream import PROBE, Upstream
from proctor.witness.watch import Watch

ASK = {"messages": [{"role": "user", "content": "Which?"}]}
QUICK = """
from proctor.witness import retries, watch
retries.backoff = lambda retries: 0.0
watch.FIRST_PAUSE = 0.05
"""
PICTURES = """
from proctor import Attachment
PICTURE = (Attachment.from_file("picture.png"),)
TASKS[:] = [Task(t.id, t.prompt, "A", PICTURE, t.options) for t in TASKS]

@rows(TASKS, name="quiz")
async def test_quiz(task, harness, grade):
    assert_gates(await grade(task, harness))
"""


@pytest.fixture
def watched(monkeypatch):
    """Makes a witness under a watch of its own, with next to no waits."""
    monkeypatch.setattr(retries, "backoff", lambda retries: 0.0)
    monkeypatch.setattr(watch, "FIRST_PAUSE", 0.01)
    monkeypatch.setattr(watch, "RATE_LIMIT_PAUSE", 0.01)

    def make(url, outage_wait=60, show=print, max_retries=1):
        upstream = Upstream(Endpoint(url, MODEL), RequestSettings(max_retries=max_retries))
        upstream.watch = Watch(MODEL, upstream.probe, outage_wait, show=show)
        return upstream

    return make


def probes(provider):
    return sum(request.text == PROBE for request in provider.requests)


def test_an_outage_holds_every_worker_behind_one_probe(evals, provider):
    evals.quiz(30, conftest=QUICK)

    def script(request):
        down = len(provider.requests) > 10 and probes(provider) < 6
        return Fail(503, "model m: pod not found") if down else "Answer: A"

    provider.script = script
    result = evals.pytest("-n2", "--concurrency=4", "--max-retries=1", "--task-timeout=30")
    result.assert_outcomes(passed=30)
    held = [request.text == PROBE for request in provider.requests]
    last = len(held) - held[::-1].index(True)
    assert (probes(provider), held[last - 2 : last]) == (6, [True, True])
    assert len(provider.requests) <= 30 + 6 + 4 * 2
    assert "The run waited out an outage of scripted" in result.stdout.str()


def test_an_outage_that_outlasts_the_wait_stops_the_run(evals, provider):
    evals.quiz(50, conftest=QUICK)
    provider.script = in_turn("Answer: A", Fail(503, "upstream is gone"))
    result = evals.pytest("--concurrency=1", "--max-retries=0", "--outage-wait=0.2")
    assert result.ret == 1
    assert [record["score"] for record in evals.records()] == [1, None]
    assert re.search(r"has been down.*upstream is gone.*--outage-wait", " ".join(result.outlines))


async def test_a_server_that_restarts_is_waited_for_off_the_clock(watched):
    shown = asyncio.Queue()
    with Provider() as before:
        before.script = in_turn(Raw(event({"content": "B"}, "stop"), cut=True))
        upstream = watched(before.url, show=shown.put_nowait)
        await ModelCalls(upstream).complete(ASK)
    calls, began = ModelCalls(upstream), clock.now()
    call = asyncio.create_task(calls.complete(ASK))
    assert "cannot reach" in await shown.get()
    waited = clock.now() - began
    with Provider(port=before.server_port):
        assert (await call).text == "Answer: A"
    assert calls.deadline.excused > waited / 2
    await upstream.close()


async def test_one_rows_own_trouble_is_no_outage(provider, watched):
    provider.script = lambda request: Fail(503) if request.text == "Poison" else "B"
    upstream = watched(provider.url)
    await ModelCalls(upstream).complete(ASK)
    with pytest.raises(ProviderError, match="after 2 tries") as caught:
        await ModelCalls(upstream).complete({"messages": [{"role": "user", "content": "Poison"}]})
    assert (caught.value.permanent, probes(provider)) == (False, 1)
    await upstream.close()


async def test_a_limit_on_tokens_is_waited_out_although_a_probe_passes_it(provider, watched):
    replies = in_turn("B", *[Fail(429)] * 6, "C")
    provider.script = lambda request: "OK" if request.text == PROBE else replies(request)
    upstream = watched(provider.url)
    assert [(await ModelCalls(upstream).complete(ASK)).text for _ in "BC"] == ["B", "C"]
    await upstream.close()


async def test_a_long_retry_after_is_kept_if_the_run_may_wait_that_long(provider, watched):
    provider.script = in_turn("B", Fail(429, headers={"Retry-After": "600"}))
    shown = asyncio.Queue()
    patient, hasty = watched(provider.url, 900, shown.put_nowait), watched(provider.url, 300)
    await ModelCalls(patient).complete(ASK)
    call = asyncio.create_task(ModelCalls(patient).complete(ASK))
    assert "HTTP 429" in await shown.get()
    assert len(provider.requests) == 2
    patient.halted.set()
    with pytest.raises(ProviderError, match="HTTP 429"):
        await call
    await hasty.watch.answered(MODEL, True)
    with pytest.raises(ProviderError, match="asks for a wait of") as caught:
        await ModelCalls(hasty).complete(ASK)
    assert caught.value.permanent
    for upstream in (patient, hasty):
        await upstream.watch.close()
        await upstream.close()


def test_first_rows_that_fail_alike_stop_the_run_and_a_resume_goes_past_them(evals, provider):
    evals.quiz(40)

    def script(request):
        row = int(re.search(r"\d+", request.text)[0])
        return Fail(400, f"No way (request {row}).") if row < 6 else "Answer: A"

    provider.script = script
    result = evals.pytest("--concurrency=1")
    assert (result.ret, len(provider.requests)) == (1, 5)
    assert re.search(r"first 5 rows all failed alike.*No way", " ".join(result.outlines))
    evals.pytest("--concurrency=1").assert_outcomes(passed=34, errors=6)


def test_another_model_stops_the_run_even_after_a_resume(evals, provider):
    evals.quiz(6)
    provider.script = in_turn(*(Say("Answer: A", model=m) for m in ("big-70b",) * 2 + ("tiny-1b",)))
    for _ in range(2):
        result = evals.pytest("--concurrency=1")
        assert re.search(r"'big-70b'.*'tiny-1b'.*--allow-model", " ".join(result.outlines))
        statuses = [record["score_status"] for record in evals.records()]
        assert (result.ret, statuses) == (1, ["valid_scored"] * 2 + ["audit_failed"])
    evals.pytest("--allow-model=tiny-*").assert_outcomes(passed=6)


def test_a_server_that_goes_blind_stops_the_run(evals, provider):
    evals.quiz(6, PICTURES)
    (evals.path / "picture.png").write_bytes(number_picture(7))

    def script(request):
        sees = request.images and sum(QUESTION not in r.text for r in provider.requests) <= 2
        return Say("Answer: A", prompt_tokens=900 if sees else 40)

    provider.script = script
    result = evals.pytest("--concurrency=1")
    reasons = [record["metadata"]["failure_reason"] for record in evals.records()]
    assert (result.ret, reasons) == (1, [None, None, "images_dropped"])
    assert "stopped taking in images" in " ".join(result.outlines)


@pytest.mark.parametrize(
    ("side", "characters", "cost", "dropped", "requests"),
    [
        (512, 2000, 170, False, 0),
        (512, 1000, 0, True, 2),
        (32, 40, 6, False, 2),
        (32, 40, 0, True, 2),
    ],
)
async def test_a_low_count_is_checked_and_small_images_pass(
    provider, side, characters, cost, dropped, requests
):
    png = io.BytesIO()
    Image.new("L", (side, side)).save(png, "PNG")
    url = "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
    content = [{"type": "text", "text": "x" * characters}]
    content.append({"type": "image_url", "image_url": {"url": url}})
    provider.script = lambda request: Say("1", prompt_tokens=25 + cost * len(request.images))
    upstream = Upstream(Endpoint(provider.url, MODEL), RequestSettings())
    request = Request({"messages": [{"role": "user", "content": content}]})
    out = upstream.shaper.outgoing(request, "", KeptReplies(), False)
    reply = Reply("A", "stop", usage=Usage(prompt_tokens=10 + characters // 4 + cost))
    check = ImageCheck(upstream, preflight_tokens=195)
    if dropped:
        with pytest.raises(Fault, match="stopped taking in images"):
            await check.check(out, reply)
    else:
        for _ in range(3):
            await check.check(out, reply)
    assert len(provider.requests) == requests
    await upstream.close()


async def test_a_freeze_in_mid_stream_is_the_providers_time(provider, monkeypatch):
    lost, real, heard = [0], clock.now, threading.Event()
    monkeypatch.setattr(clock, "now", lambda: real() + lost[0])
    hear = deadline.OpenCall.heard
    monkeypatch.setattr(deadline.OpenCall, "heard", lambda call: (hear(call), heard.set()))

    def frozen():
        yield event({"content": "Answer:"})
        heard.wait(60)
        lost[0] = 1500
        yield event({"content": " A"}, "stop")

    provider.script = lambda request: Raw(frozen())
    upstream = Upstream(Endpoint(provider.url, MODEL), RequestSettings(idle_timeout=3000))
    calls = ModelCalls(upstream, transcript=Transcript(deadline=deadline.Deadline(2000)))
    assert (await calls.complete(ASK)).text == "Answer: A"
    assert calls.deadline.blames_provider()
    await upstream.close()


async def test_a_suspended_process_does_not_take_its_own_silence_for_the_servers(
    provider, monkeypatch
):
    monkeypatch.setattr(clock, "now", lambda: 0.0)

    def late():
        provider.closing.wait(0.1)
        yield event({"content": "B"}, "stop")

    provider.script = lambda request: Raw(late())
    upstream = Upstream(Endpoint(provider.url, MODEL), RequestSettings(idle_timeout=0.01))
    assert (await ModelCalls(upstream).complete(ASK)).text == "B"
    await upstream.close()


def test_each_odd_ending_gets_its_outcome_on_one_run(evals, provider):
    def ended(finish):
        return Raw(event({"content": "Answer: B"}, finish))

    shared_cache = Fail(500, "Context size has been exceeded.")
    cases = [
        (ended("insufficient_system_resource"), 1),
        (ended("aborted"), 1),
        (shared_cache, 1),
        (Say(None, "stop", prompt_tokens=0), 1),
        (ended("MAX_TOKENS"), 0),
        (Fail(400, "The prompt was filtered.", "content_filter"), 0),
    ]
    evals.quiz(len(cases), conftest=QUICK)
    scripts = [in_turn(first, "Answer: A") for first, _ in cases]
    provider.script = lambda request: scripts[int(re.search(r"\d+", request.text)[0])](request)
    for _ in range(2):
        evals.pytest()
        assert [record["score"] for record in evals.records()] == [score for _, score in cases]
        assert len(provider.requests) == 4 * 2 + 2
