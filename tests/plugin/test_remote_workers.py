"""`--tx` workers over loopback. tests/real has the same on separate networks and disks."""

import pytest
from hosts import assert_all_arrived, start_host, write_suite
from provider import HANG

from proctor.store import wire_log


@pytest.fixture
def hosts(evals, tmp_path):
    write_suite(evals)
    started = [start_host(evals, tmp_path / name, "127.0.0.1") for name in ("east", "west")]
    yield started
    for process, _ in started:
        process.kill()
        process.communicate()


def test_records_arrive_whole_and_a_dead_hosts_rows_run_elsewhere(
    evals, provider, hosts, tmp_path, monkeypatch
):
    monkeypatch.setenv("OPENAI_API_KEY", "known-only-to-the-controller")
    (_, east), (doomed, west) = hosts

    def script(request):
        provider.wait_for(lambda: provider.peak >= 6)
        if request.body["user"] == "west" and "Question 18" in request.text:
            doomed.kill()
            return HANG
        return "Answer: A"

    provider.script = script
    result = evals.pytest(
        "test_quiz.py", "--dist=load", east, west, "--concurrency=6", "--no-preflight"
    )
    result.assert_outcomes(passed=24)
    assert provider.peak == 6
    for record in assert_all_arrived(evals):
        attempt = wire_log.read(evals.run_dir, record["wire_log"])[-1]
        assert (attempt.digest, len(attempt.calls)) == (record["wire_digest"], 1)
    assert {r.headers["authorization"] for r in provider.requests} == {
        "Bearer known-only-to-the-controller"
    }
    assert not list(tmp_path.glob("*/results")) + list(tmp_path.glob("*/_pytest"))


def test_a_reply_keeps_its_logprobs_when_its_host_dies_before_the_row_ends(
    evals, provider, hosts, tmp_path
):
    (_, east), (doomed, west) = hosts
    # On the host that dies, a row makes a second call, which proves that its first is logged.
    suite = tmp_path / "west" / "test_quiz.py"
    linger = """reply = await context.complete(context.messages(), user="any")
    await asyncio.sleep(0.5)
    await context.complete([{"role": "user", "content": "Goodbye"}])
    return reply.text"""
    ask = "return (await context.complete(context.messages(), user=host)).text"
    suite.write_text("import asyncio\n" + suite.read_text().replace(ask, linger))

    def script(request):
        if request.text == "Goodbye":
            doomed.kill()
            return HANG
        return "Answer: A"

    provider.script = script
    result = evals.pytest("test_quiz.py", "--dist=load", east, west, "--no-preflight")
    result.assert_outcomes(passed=24)
    records = assert_all_arrived(evals)
    assert any(e["reused_from"] for record in records for e in record["exchanges"])
    assert {r["metadata"]["logprobs_capture_status"] for r in records} == {"captured"}
