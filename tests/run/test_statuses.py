"""What happened, and what the record, pytest and the exit code then say."""

import hashlib
import io
import re
from xml.etree import ElementTree

import pytest
from PIL import Image
from provider import HANG, Fail, Raw, Say, event, frame
from syrupy.filters import props

from proctor.witness.preflight import number_picture

PARTIAL = event({"content": "Answer: A"})
CASES = [
    ("Answer: A", "valid_scored", 1, None),
    ("Answer: B", "valid_scored", 0, None),
    ("I'm sorry, I can't.", "valid_scored", 0, "no_answer"),
    (Say(None, "length", reasoning="Answer: A, or"), "valid_scored", 0, "max_tokens"),
    (Say("Answer: A. But wait", "length"), "valid_scored", 0, "max_tokens"),
    (Say("", reasoning="Answer: A"), "valid_scored", 0, "partial_reasoning_only"),
    (Say(""), "valid_scored", 0, "empty_response"),
    (Fail(429), "provider_error", None, "rate_limited"),
    (Fail(500), "provider_error", None, "server_error"),
    (Fail(400, "Answer: A"), "provider_error", None, "bad_request"),
    (Raw(b""), "provider_error", None, "broken_reply"),
    (Raw(PARTIAL, cut=True), "provider_error", None, "broken_reply"),
    (Raw(b'{"error": {"code": 502}}'), "provider_error", None, "server_error"),
    (Raw(PARTIAL + frame({"error": {"code": 502}})), "provider_error", None, "server_error"),
]

PICTURES = """
import pytest
from proctor import Attachment, Task, assert_gates, rows

TASKS = [
    Task(f"p{n}", "Which?", "A", (Attachment.from_file(f"{n}.png"),), ("yes", "no"))
    for n in range(%d)
]

@rows(TASKS, name="pictures")
async def test_pictures(task, harness, grade):
    record = await grade(task, harness)
    assert_gates(record)
    assert record.correct
"""


def number(request):
    return int(re.search(r"Question (\d+)", request.text)[1])


def pictures(evals, count=1, more=""):
    evals.quiz(0)
    (evals.path / "test_quiz.py").unlink()
    evals.pytester.makepyfile(test_pictures=PICTURES % count + more)
    for n in range(count):
        (evals.path / f"{n}.png").write_bytes(number_picture(1000 + n))


def harness(body):
    return f"""
@pytest.fixture(scope="session")
def harness():
    import asyncio

    async def agent(task, context):
        ask = lambda text="Which?": context.complete([{{"role": "user", "content": text}}])
        {body}

    return agent
"""


@pytest.mark.parametrize("workers", [0, 2])
def test_each_kind_of_reply_gets_its_status(evals, provider, workers):
    evals.quiz(len(CASES))
    provider.script = lambda request: CASES[number(request)][0]
    result = evals.pytest("--max-retries=0", "--junitxml=junit.xml", "-n", workers)
    result.assert_outcomes(passed=1, failed=6, errors=7)
    assert result.ret == 1
    assert len(provider.requests) == len(CASES)
    assert "Traceback" not in result.stdout.str()
    assert len(result.outlines) < 40

    records = {record["task_id"]: record for record in evals.records()}
    tests = {t.get("name"): t for t in ElementTree.parse(evals.path / "junit.xml").iter("testcase")}
    for n, (_, status, score, reason) in enumerate(CASES):
        record = records[f"q{n}"]
        assert (record["score_status"], record["score"]) == (status, score), n
        assert record["metadata"]["failure_reason"] == reason, n
        assert (record["predicted"] is None) == (reason is not None), n
        assert record["metadata"]["partial_reasoning_only"] == (n in (3, 5)), n
        tags = {child.tag for child in tests[f"test_quiz[q{n}-direct_llm]"]} - {"properties"}
        assert tags == {1: set(), 0: {"failure"}, None: {"error"}}[score], n
    assert records["q3"]["metadata"]["raw_reasoning"] == "Answer: A, or"
    dashboard = (evals.run_dir / "quiz-direct_llm/status/dashboard.txt").read_text()
    assert dashboard.splitlines()[-1] == "OXXXXXXEEEEEEE"


def test_a_deadline_scores_zero_only_if_the_provider_was_healthy(evals, provider):
    def trickle():
        while not provider.closing.wait(0.02):
            yield event({"reasoning_content": "hm "})

    script = 'await (asyncio.sleep(60) if task.id == "q2" else ask(task.prompt))'
    evals.quiz(3, harness(script))
    provider.script = lambda request: HANG if number(request) else Raw(trickle())
    evals.pytest("--task-timeout=3").assert_outcomes(failed=1, errors=2)
    slow, silent, stuck = evals.records()
    assert (stuck["score_status"], stuck["metadata"]["failure_reason"]) == (
        "agent_error",
        "timeout",
    )
    assert (slow["score"], slow["metadata"]["failure_reason"]) == (0, "timeout")
    assert slow["metadata"]["partial_reasoning_only"]
    assert slow["gates"]["provider_answered"]["status"] == "not_applicable"
    assert (silent["score_status"], silent["score"]) == ("provider_error", None)


@pytest.mark.parametrize(
    ("fault", "advice", "workers"),
    [
        (Fail(401, "Incorrect API key: sk-a-long-secret"), "Set OPENAI_API_KEY", 0),
        (Fail(429, "pay up", "insufficient_quota"), "Add credit", 2),
        (Fail(404, "The model `scripted` does not exist"), "Set --model", 0),
        (Fail(403, "Forbidden"), "may use this model", 0),
    ],
)
def test_a_permanent_fault_stops_the_run_with_one_message(
    evals, provider, monkeypatch, fault, advice, workers
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-a-long-secret")
    evals.quiz(200)
    provider.script = lambda request: fault
    result = evals.pytest("--concurrency=4", "-n", workers)
    assert result.ret == 1
    # After a 403, rows go on starting until five have failed and no earlier one is still open.
    assert len(provider.requests) <= (100 if fault.status == 403 else 4)
    assert result.stdout.str().count(advice) == 1
    result.stdout.fnmatch_lines(["Resume:  pytest *"])
    saved = "".join(f.read_text(errors="replace") for f in evals.run_dir.rglob("*") if f.is_file())
    assert "provider_error" in saved
    assert "sk-a-long-secret" not in saved + result.stdout.str()


def test_a_harness_is_judged_by_what_the_witness_saw(evals, provider):
    script = """
        if task.id == "q0":
            raise RuntimeError("boom")
        if task.id == "q1":
            return "Answer: A"
        while task.id == "q2":
            await ask()
        if task.id == "q5":
            return __import__("json").loads((await ask("cut")).text)
        context.metadata["here"] = __import__("pathlib").Path("a")
        try:
            await ask("fail" if task.id == "q3" else "fine")
        except Exception:
            return "Answer: A"
        return "Answer: A" if task.reference is None else "the reference leaked"
    """
    evals.quiz(6, harness(script.strip()))
    replies = {"fail": Fail(400), "cut": Say('{"answer', "length")}
    provider.script = lambda request: replies.get(request.text, "anything")
    evals.pytest("--max-requests=3").assert_outcomes(passed=2, failed=2, errors=2)
    assert evals.summaries()[0]["not_proven"]["no model was asked"] == 1
    assert [(r["score_status"], r["metadata"]["failure_reason"]) for r in evals.records()] == [
        ("agent_error", "agent_error"),
        ("valid_scored", None),
        ("valid_scored", "max_requests"),
        ("provider_error", "bad_request"),
        ("valid_scored", None),
        ("valid_scored", "max_tokens"),
    ]


def test_no_way_of_failing_in_a_scorer_or_gate_costs_a_reply_or_a_green_build(evals, provider):
    unruly = """
pytestmark = pytest.mark.xfail

@pytest.fixture(scope="session")
def scorer():
    return lambda s: next(iter(())) if "0" in s.question else __import__("sys").exit("no checker")

@pytest.fixture(scope="session")
def gates():
    return [lambda record: pytest.fail("no") if record.task_id == "q2" else None]
"""
    evals.quiz(3, unruly)
    assert evals.pytest().ret == 1
    assert [(r["score_status"], r["raw_output"]) for r in evals.records()] == [
        ("scorer_error", "Answer: A"),
        ("scorer_error", "Answer: A"),
        ("audit_failed", "Answer: A"),
    ]


def test_image_proof_comes_from_the_accepted_request(evals, provider):
    script = """
        import base64, pathlib
        messages = context.messages()
        if task.id == "p1":
            return (await ask("See attachments/image_1.png " + context.images[0].data_url())).text
        if task.id == "p2":
            other = base64.b64encode(pathlib.Path("0.png").read_bytes()).decode()
            messages[0]["content"][1]["image_url"]["url"] = "data:image/png;base64," + other
        reply = await context.complete(messages)
        return (await ask()).text if task.id == "p3" else reply.text
    """
    pictures(evals, 6, harness(script.strip()))
    clear = io.BytesIO()
    Image.new("RGBA", (40, 30)).save(clear, "PNG")
    (evals.path / "4.png").write_bytes(clear.getvalue())
    (evals.path / "5.png").write_bytes(b"not a picture")

    evals.pytest("--no-preflight").assert_outcomes(passed=2, errors=4)
    records = evals.records()
    assert [r["metadata"]["failure_reason"] for r in records] == [
        None,
        "images_delivered",
        "images_delivered",
        "no_text_fallback",
        None,
        "unreadable_image",
    ]
    proofs = [record["metadata"]["image_proof"][0] for record in records[:5]]
    assert [p["status"] for p in proofs] == [
        "exact",
        "missing",
        "missing",
        "missing",
        "transformed",
    ]
    assert proofs[0]["sha256"] == hashlib.sha256(number_picture(1000)).hexdigest()
    assert (evals.run_dir / proofs[4]["path"]).read_bytes() == clear.getvalue()
    assert any(
        (evals.run_dir / proofs[4]["sent_path"]).read_bytes() in r.images for r in provider.requests
    )


@pytest.mark.parametrize(
    ("reply", "words", "requests"),
    [
        (Say("Answer: A", prompt_tokens=44), "does not take in images", 2),
        (Fail(500, "image input is not supported"), "Use a model that takes images", 1),
    ],
)
def test_a_server_that_cannot_see_is_found_before_any_row(evals, provider, reply, words, requests):
    pictures(evals, 12)
    provider.script = lambda request: reply
    result = evals.pytest("-n2")
    assert result.ret == 1
    assert result.stdout.str().count(words) == 1
    assert len(provider.requests) == requests
    assert {record["score"] for record in evals.records()} == {None}


def test_a_rejected_image_fails_its_gate(evals, provider):
    pictures(evals)
    provider.script = lambda request: Fail(400, "Failed to load image or audio file")
    evals.pytest("--no-preflight").assert_outcomes(errors=1)
    [record] = evals.records()
    failed = {name for name, gate in record["gates"].items() if gate["status"] == "failed"}
    assert failed == {"no_image_rejection", "provider_answered"}
    assert record["score_status"] == "provider_error"


def test_a_sandboxed_harness_must_open_a_sandbox_and_leave_a_log(evals):
    pretender = """
from proctor import Harness

@pytest.fixture(scope="session")
def harness():
    class Pretender(Harness):
        sandboxed = True

        async def run(self, task, context):
            return (await context.complete(context.messages())).text

    return Pretender()
"""
    evals.quiz(1, pretender)
    evals.pytest().assert_outcomes(errors=1)
    gates = evals.records()[0]["gates"]
    assert [name for name, gate in gates.items() if gate["status"] == "failed"] == [
        "container_engine",
        "artifacts_saved",
    ]


def test_logprobs_that_are_refused_or_ignored_are_recorded_as_such(evals, provider):
    def script(request):
        if number(request) == 2 and "logprobs" in request.body:
            return Fail(400, "logprobs are not supported with this model")
        return Say("Answer: A", logprobs=number(request) == 0)

    evals.quiz(4)
    provider.script = script
    evals.pytest("--concurrency=1").assert_outcomes(passed=4)
    statuses = [record["metadata"]["logprobs_capture_status"] for record in evals.records()]
    assert statuses == ["captured", "requested_missing", "refused", "refused"]
    assert len(provider.requests) == 5


def test_the_record_format(evals, provider, snapshot):
    pictures(evals)
    # A fixed picture, so that the hashes do not depend on Pillow's version.
    (evals.path / "0.png").write_bytes(
        bytes.fromhex(
            "89504e470d0a1a0a0000000d49484452000000010000000108000000003a7e9b55"
            "0000000a49444154789c63f80f0001010100b138f6140000000049454e44ae426082"
        )
    )
    provider.script = lambda request: Say("Answer: A", reasoning="It is plain.")
    evals.pytest("--temperature=0", "--system-prompt=Be brief.").assert_outcomes(passed=1)
    [record] = evals.records()
    varying = (
        "timestamp",
        "wall_time_sec",
        "seconds",
        "scorer_version",
        "scoring_key",
        "rationale",
        "attempt_id",
        "wire_digest",
    )
    assert record == snapshot(exclude=props(*varying, "score_metadata"))
    for path in (*record["artifact_manifest"]["files"], record["logprobs_file"]):
        assert (evals.run_dir / path).is_file()
    request = evals.run_dir / "pictures-direct_llm/artifacts/p0/agent/request_messages.json"
    assert request.read_text() == snapshot
    # The manifest has the command line, with whatever paths that holds.
    files = [file for file in evals.run_dir.rglob("*.json*") if file.name != "run_manifest.json"]
    saved = "".join(file.read_text(errors="replace") for file in files)
    assert str(evals.path) not in saved


def test_an_os_error_that_is_not_about_the_runs_folder_costs_one_row(evals):
    flaky_runtime = """
from proctor import Runtime

class Late(Runtime):
    name, open = "late", None

    async def prepare(self, environment, image):
        raise TimeoutError("the engine is slow")

@pytest.fixture(scope="session")
def sandbox(proctor_session):
    return Late(proctor_session.options)
"""
    evals.quiz(3, flaky_runtime)
    suite = evals.path / "test_quiz.py"
    checked = (
        'options=("yes", "no"), environment=None if n else __import__("proctor").Environment()'
    )
    suite.write_text(suite.read_text().replace('options=("yes", "no")', checked))
    result = evals.pytest("--concurrency=1")
    result.assert_outcomes(passed=2, errors=1)
    result.stdout.fnmatch_lines(["*TimeoutError: the engine is slow*"])
    result.stdout.no_fnmatch_line("*Cannot write*")


def test_a_gate_sees_the_same_record_in_a_run_and_in_its_audit(evals, provider, monkeypatch):
    site = evals.pytester.mkdir("site")
    (site / "spy.py").write_text(
        "def spy(r):\n"
        "    print(r.task_id, r.score_status, r.score, r.error, file=open('seen.txt', 'a'))\n"
    )
    (site / "spy-1.dist-info").mkdir()
    (site / "spy-1.dist-info/METADATA").write_text("Name: spy\nVersion: 1\n")
    (site / "spy-1.dist-info/entry_points.txt").write_text("[proctor.gates]\nspy = spy:spy\n")
    monkeypatch.setenv("PYTHONPATH", str(site))
    evals.quiz(2)
    provider.script = lambda request: Fail(400) if number(request) else "Answer: A"
    evals.pytest("--concurrency=1")
    evals.proctor("audit", "results/run")
    seen = sorted((evals.path / "seen.txt").read_text().splitlines())
    assert seen == ["q0 not_scored None None"] * 2 + ["q1 provider_error None None"] * 2
