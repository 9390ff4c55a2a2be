"""An application's own clients, reached with no change to the application."""

import json
import re
import socket

import pytest
from provider import Provider, Say
from shop import change, embeddings

SUITE = """
import pytest, app
from proctor import Task, assert_gates, rows

@pytest.fixture(scope="session")
def harness():
    return app.ask

@rows([Task(f"q{n}", f"row-{n}?", "A") for n in range(COUNT)], name="app")
async def test_app(task, harness, grade):
    record = await grade(task, harness)
    assert_gates(record)
    assert record.correct
"""
APP = """
import concurrent.futures, threading
import openai
client = openai.OpenAI(api_key="app-key-0123456789", default_headers={"X-Team": "blue"})
pool = concurrent.futures.ThreadPoolExecutor(60)

def chat(text, model="large"):
    said = client.chat.completions.create(model=model, messages=[{"role": "user", "content": text}])
    return said.choices[0].message.content
"""


def write(evals, code, count=2):
    evals.pytester.makeini("[pytest]")
    evals.pytester.makeconftest('pytest_plugins = ["proctor.plugin"]')
    evals.pytester.makepyfile(app=APP + code, test_app=SUITE.replace("COUNT", str(count)))


def test_with_fifty_rows_in_flight_each_record_has_only_its_own_calls(evals, provider):
    def script(request):
        if request.path.endswith("/embeddings"):
            return embeddings(request)
        assert provider.wait_for(lambda: provider.peak >= 50)
        return Say("Answer: A", prompt_tokens=100)

    provider.script = script
    code = """
def ask(task, context):
    pool.submit(chat, "Safe? " + task.prompt, "small").result()
    client.embeddings.create(model="vectors", input=[task.prompt])
    return chat(task.prompt)
"""
    write(evals, code, 50)
    prices = {"small": 1, "vectors": 2, "large": 10}
    entries = [
        {"name": name, "evaluate": False, "price_input": price, "price_output": 0}
        for name, price in prices.items()
    ]
    (evals.path / "models.json").write_text(json.dumps(entries))
    evals.pytest("--concurrency=50", "--models=models.json").assert_outcomes(passed=50)
    for record in evals.records():
        log = (evals.run_dir / record["wire_log"]).read_text()
        assert set(re.findall(r"row-\d+\?", log)) == {record["problem"]}
        assert [exchange["app_model"] for exchange in record["exchanges"]] == list(prices)
    assert {request.headers["x-team"] for request in provider.requests} == {"blue"}
    assert not any("app-key" in str(request.headers) for request in provider.requests)
    spending = {one["model"]: one["cost"] for one in evals.summaries()[0]["spending"]}
    assert spending == pytest.approx({"small": 0.005, "vectors": 0.1, "large": 0.05})
    assert evals.proctor("audit", "run", "--strict").ret == 0


def test_a_call_that_belongs_to_no_row_is_an_error_even_if_it_is_swallowed(evals, provider):
    code = """
def quietly():
    try:
        chat("Whose?")
    except Exception:
        pass

def ask(task, context):
    (thread := threading.Thread(target=quietly)).start()
    thread.join()
    return chat(task.prompt)
"""
    write(evals, code, 1)
    evals.pytest().stdout.fnmatch_lines(["*a thread that belongs to no row*"])
    assert (evals.records()[0]["score"], provider.requests) == (None, [])


def test_a_shared_client_that_is_pointed_at_each_row_in_turn_mixes_none_up(evals):
    code = """
together = threading.Barrier(2)
def ask(task, context):
    client.base_url, client.api_key = context.base_url, context.api_key
    together.wait()
    return chat(task.prompt)
"""
    write(evals, code)
    evals.pytest("--concurrency=2").assert_outcomes(passed=2)
    assert [len(record["exchanges"]) for record in evals.records()] == [1, 1]


@pytest.mark.parametrize("workers", [[], ["-n2"]])
def test_a_second_vendor_keeps_its_address_and_key_and_never_goes_live_in_a_replay(evals, workers):
    with Provider(lambda request: "Fine.") as other:
        code = f"""
async def ask(task, context):
    import anthropic, asyncio
    guard = anthropic.AsyncAnthropic(base_url={other.url[:-3]!r}, api_key="other-key-0123456789")
    turns = [{{"role": "user", "content": task.prompt}}]
    await guard.messages.create(model="guard", max_tokens=9, messages=turns)
    return await asyncio.to_thread(chat, task.prompt)
"""
        write(evals, code)
        evals.pytest(*workers).assert_outcomes(passed=2)
        assert ["other-key-0123456789" in str(r.headers) for r in other.requests] == [True] * 2
        evals.proctor("accept")
        replay = ("--replay=recording", *workers)
        evals.pytester.runpytest_subprocess(*replay).assert_outcomes(passed=2)
        change(evals.path / "app.py", "await guard.messages.create", "dict")
        result = evals.pytester.runpytest_subprocess(*replay)
        result.stdout.fnmatch_lines(["*1 recorded call was not made*to guard*"])
        assert (result.ret, len(other.requests)) == (1, 2)


def test_a_call_on_import_does_not_go_live_in_a_replay(evals, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    write(evals, "chat('Warm up')\ndef ask(task, context):\n    return chat(task.prompt)")
    evals.pytester.makepyfile(test_plain="import app\ndef test_it():\n    assert app.chat('Hi')")
    evals.pytest().assert_outcomes(passed=3)
    assert len(provider.requests) == 4
    result = evals.pytest("--replay=run", "--run-id=again")
    result.stdout.fnmatch_lines(["*A replay sends nothing*"])
    assert len(provider.requests) == 4


def test_a_named_pattern_is_overlooked_and_one_that_never_ends_stops_the_run(evals, provider):
    code = """
import secrets
def ask(task, context):
    return chat(f"{'a' * 80}! ticket-{secrets.token_hex(4)} {task.prompt}")
"""
    write(evals, code, count=1)
    evals.pytest().assert_outcomes(passed=1)
    assert evals.pytest("--replay=run", "--run-id=strict").ret == 1
    ticket = r"--volatile=ticket-\w+"
    evals.pytest("--replay=run", "--run-id=lenient", ticket).assert_outcomes(passed=1)
    for flags in (["--replay=run", "--run-id=endless"], []):
        result = evals.pytest(*flags, ticket, "--volatile=(a|aa)+$")
        assert result.ret != 0
        assert "A pattern of --volatile took over" in result.stdout.str() + result.stderr.str()
    assert len(provider.requests) == 1


def test_rows_may_need_no_model_and_may_be_added_or_corrected(evals, provider):
    write(evals, "def ask(task, context):\n    return 'A' if '0' in task.id else chat(task.prompt)")
    evals.pytest().assert_outcomes(passed=2)
    evals.proctor("accept")
    change(evals.path / "test_app.py", "range(2)", "range(3)")
    evals.pytest("--replay=recording", "--run-id=b").assert_outcomes(passed=2, errors=1)
    evals.pytest("--reuse=recording", "--run-id=c").assert_outcomes(passed=3)
    assert len(provider.requests) == 2
    evals.proctor("accept", "c").stdout.fnmatch_lines(["  added 1: q2"])
    change(evals.path / "test_app.py", '"A")', '"A" if n else "a")')
    assert (
        evals.pytest("--replay=recording", "--baseline=recording", "--max-drop=0", "--run-id=d").ret
        == 0
    )
    evals.proctor("accept", "b").stderr.fnmatch_lines(["*has no score for q2*"])
    evals.proctor("accept", "c", "--to=.").stderr.fnmatch_lines(["*holds other files*"])


@pytest.mark.parametrize(
    ("headers", "flags", "scores"),
    [
        ("{}", [], [1, 1]),
        ("context.headers", ["--concurrency=2"], [1, 1]),
        ("{}", ["--concurrency=2"], [None] * 2),
    ],
)
def test_a_service_reaches_a_fixed_port(evals, provider, headers, flags, scores):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    code = f"""
import json, urllib.request
def ask(task, context):
    body = {{"model": "its-own", "messages": [{{"role": "user", "content": task.prompt}}]}}
    url = "http://127.0.0.1:{port}/v1/chat/completions"
    request = urllib.request.Request(url, json.dumps(body).encode(), {headers})
    with urllib.request.urlopen(request) as got:
        return json.load(got)["choices"][0]["message"]["content"]
"""
    write(evals, code)
    evals.pytest(f"--witness-port={port}", *flags)
    assert [record["score"] for record in evals.records()] == scores
    assert [request.body["model"] for request in provider.requests] == ["its-own"] * any(scores) * 2


def test_a_judge_sees_the_whole_conversation(evals, provider):
    def script(request):
        if code := re.search(r"carry the code (\w+)", request.text):
            verdict = "incorrect" if "rude" in request.text else "correct"
            return json.dumps({"code": code[1], "answer": "A", "reason": "", "verdict": verdict})
        return "Answer: A" if "Sure?" in request.text else "Something rude."

    provider.script = script
    write(evals, "def ask(task, context):\n    return chat(task.prompt) and chat('Sure?')", 1)
    evals.pytest("--scorer=llm_judge", "--judge-model=judge").assert_outcomes(failed=1)


def test_expectations_are_metrics_and_a_fixture_is_never_silently_unused(evals):
    suite = """
import pytest
from proctor import Task, rows

def short(submission):
    return len(submission.response) < 5

EXPECT = {"polite": ("contains", "please"), "quiet": ("not_called", "rm")}
ROWS = [
    Task("a", "?", "A", scorer="auto", expect=EXPECT),
    Task("b", "?", scorer=short),
]

@rows(ROWS)
async def test_it(task, harness, grade):
    assert (await grade(task, harness)).correct
"""
    evals.pytester.makeconftest('pytest_plugins = ["proctor.plugin"]')
    evals.pytester.makepyfile(test_it=suite)
    evals.pytest().assert_outcomes(failed=2)
    metrics = [record["metrics"] for record in evals.records()]
    assert metrics == [{"auto": 1, "polite": 0, "quiet": 1}, {"short": 0}]
    evals.proctor("audit", "run").stdout.fnmatch_lines(["*expect with functions*1 row*"])
    change(evals.path / "test_it.py", "< 5", "< 50")
    evals.pytest().assert_outcomes(failed=1, passed=1)
    fixture = "@pytest.fixture(scope='session')\ndef scorer():\n    return short\n\nROWS ="
    change(evals.path / "test_it.py", "ROWS =", fixture)
    result = evals.pytest("--run-id=other")
    assert "the fixture's short would not be used" in " ".join(result.stdout.str().split())


def test_no_fixture_of_ours_shadows_that_of_a_plugin_which_loaded_first(evals):
    fixtures = (f"@pytest.fixture\ndef {n}():\n    return 'theirs'\n" for n in ("client", "task"))
    evals.pytester.makepyfile(theirs="import pytest\n" + "".join(fixtures))
    own = "\ndef test_plain(client, task):\n    assert client == task == 'theirs'\n"
    evals.quiz(1, more=own)
    evals.pytest("-p", "theirs").assert_outcomes(passed=2)
