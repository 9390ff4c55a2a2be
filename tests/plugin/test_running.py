"""Attempts run ahead of their tests, and pytest's own ways of choosing tests keep their meaning."""

import re
import shutil

import pytest
from provider import Fail
from suite import ROOT


def asked(provider):
    return sorted(int(re.search(r"Question (\d+)", r.text)[1]) for r in provider.requests)


@pytest.mark.parametrize(("workers", "concurrency"), [(0, 256), (2, 256), (2, 3)])
def test_concurrency_is_the_total_in_flight(evals, provider, workers, concurrency):
    count = concurrency + 40
    evals.quiz(count)

    def once_full(request):
        return "Answer: A" if provider.wait_for(lambda: provider.peak >= concurrency) else Fail(400)

    provider.script = once_full
    evals.pytest("--concurrency", concurrency, "-n", workers).assert_outcomes(passed=count)
    assert provider.peak == concurrency
    assert asked(provider) == list(range(count))


@pytest.mark.parametrize("workers", [0, 2])
def test_one_slow_row_holds_up_no_other_not_even_in_another_cell(evals, provider, workers):
    second = """
@rows(TASKS[1:], name="more")
async def test_more(task, harness, grade):
    record = await grade(task, harness)
    assert record.correct
"""
    evals.quiz(300, second)

    def first_waits_for_all(request):
        slow = "Question 0?" in request.text
        return (
            Fail(400)
            if slow and not provider.wait_for(lambda: len(provider.requests) == 599)
            else "A"
        )

    provider.script = first_waits_for_all
    evals.pytest("--concurrency=4", "-n", workers).assert_outcomes(passed=599)


def test_rows_that_are_deselected_or_skipped_send_nothing(evals, provider):
    skipping = """
import pytest

def pytest_collection_modifyitems(items):
    marks = {
        "q1": pytest.mark.skip,
        "q2": pytest.mark.skipif("1 == 1"),
        "q3": pytest.mark.xfail(run=False),
    }
    for item in items:
        for name, mark in marks.items():
            if name in item.name:
                item.add_marker(mark)
"""
    evals.quiz(6, conftest=skipping)
    evals.pytest("-k", "not q4").assert_outcomes(passed=2, skipped=2, xfailed=1, deselected=1)
    assert asked(provider) == [0, 5]
    assert evals.summaries()[0]["planned"] == 2


SKIP = 'pytest.skip() if task.id == "q1" else None'
HOOK = "import pytest\ndef pytest_runtest_setup(item):\n    'q1' in item.name and pytest.skip()"


@pytest.mark.parametrize("way", ["body", "fixture", "hook"])
def test_a_row_that_skips_itself_at_run_time_sends_nothing(evals, provider, way):
    fixture = f"\n@pytest.fixture(autouse=True)\ndef picky(task):\n    {SKIP}"
    evals.quiz(3, fixture if way == "fixture" else "", HOOK if way == "hook" else "")
    if way == "body":
        test = evals.path / "test_quiz.py"
        test.write_text(test.read_text().replace("    record =", f"    {SKIP}\n    record ="))
    result = evals.pytest()
    result.assert_outcomes(passed=2, skipped=1)
    result.stdout.fnmatch_lines(["warning: The rows of test_quiz run one at a time*"])
    assert asked(provider) == [0, 2]


@pytest.mark.parametrize(
    ("scope", "workers"), [("function", 0), ("function", 2), ("module", 0), ("session", 2)]
)
def test_overrides_take_effect_at_any_scope(evals, provider, scope, workers):
    overrides = f"""
@pytest.fixture(scope="{scope}")
def harness():
    state = ["open"]

    async def polite(task, context):
        messages = [{{"role": "user", "content": f"Please, {{state[0]}}: {{task.prompt}}"}}]
        reply = await context.client.chat.completions.create(model=context.model, messages=messages)
        return reply.choices[0].message.content

    yield polite
    state[0] = "closed"

@pytest.fixture(scope="{scope}")
def scorer():
    def says_hello(submission):
        return submission.response == "hello"

    return says_hello
"""
    evals.quiz(4, overrides)
    together = 1 if scope == "function" else 4
    provider.script = lambda r: (
        "hello" if provider.wait_for(lambda: provider.peak >= together) else ""
    )
    evals.pytest("--concurrency=4", "-n", workers).assert_outcomes(passed=4)
    assert asked(provider) == [0, 1, 2, 3]
    assert all(request.text.startswith("Please, open") for request in provider.requests)
    assert {(r["cell"], r["scorer_name"]) for r in evals.records()} == {
        ("quiz-polite", "says_hello")
    }


def test_a_parametrized_override_and_a_gate_of_ones_own(evals, provider):
    overrides = """
from proctor import Harness

class Prefixed(Harness):
    async def run(self, task, context):
        return (await context.complete([{"role": "user", "content": self.name + task.prompt}])).text

@pytest.fixture(scope="session", params=["calm", "loud"])
def harness(request):
    made = Prefixed()
    made.name = request.param
    return made

def no_shouting(record):
    return "Too loud." if record.raw_output.isupper() else None

@pytest.fixture(scope="session")
def gates(gates):
    return [*gates, no_shouting]

@pytest.mark.asyncio
async def test_a_question_outside_any_record(client):
    messages = [{"role": "user", "content": "hi"}]
    reply = await client.chat.completions.create(model="scripted", messages=messages)
    assert reply.choices[0].message.content == "Answer: A"
"""
    evals.quiz(2, overrides)
    provider.script = lambda request: "ANSWER: A" if "loud" in request.text else "Answer: A"
    result = evals.pytest()
    result.assert_outcomes(passed=3, errors=2)
    result.stdout.fnmatch_lines(["ERROR * and 1 more - audit_failed: [[]no_shouting[]] Too loud."])
    assert [summary["cell"] for summary in evals.summaries()] == ["quiz-calm", "quiz-loud"]


def test_a_users_own_assertion_keeps_its_traceback(evals):
    evals.quiz(1, "    assert record.wall_time_sec < 0\n")
    result = evals.pytest("--min-accuracy=0")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines([">*assert record.wall_time_sec < 0"])


@pytest.mark.parametrize("workers", [0, 2])
def test_stopping_at_the_first_failure_pays_for_few_more_rows(evals, provider, workers):
    evals.quiz(400)
    provider.script = lambda request: "Answer: B"
    result = evals.pytest("-x", "--concurrency=2", "-n", workers)
    assert result.ret != 0
    assert len(provider.requests) <= 6
    assert {record["score_status"] for record in evals.records()} == {"valid_scored"}


def test_collecting_needs_no_endpoint_and_leaves_nothing(evals, provider):
    evals.quiz(10)
    arguments = ["--collect-only", "-q", "--num-samples=2", "--max-tasks=5", "--shard=1/2"]
    result = evals.pytester.runpytest_subprocess(*arguments, "--no-shuffle")
    assert [line for line in result.outlines if "::" in line] == [
        f"test_quiz.py::test_quiz[q{n}-s{sample}-direct_llm]" for n in (3, 4) for sample in (0, 1)
    ]
    assert not (evals.path / "results").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model=", "-n2"], "*--model is not set*"),
        (["--dist=each", "-n2"], "*every row on every worker*"),
        (["--task=q77"], "*--task q77*Did you mean q7?"),
        (["--dataset-index=1,99"], "*no row 99*"),
        (["--num-samples=100000000"], "*from 1 to 10000*"),
        (["--shard=2/2"], "*counts from 0*"),
        (["--harness=opencod"], "*Did you mean opencode?*"),
        (["--data=mmmu=rows.csv"], "*the benchmarks are*mmmu_pro*"),
        (["--extra-body={seed: 1}"], "*not JSON*"),
        (["--min-accuracy=60"], "*from 0 to 1*"),
    ],
)
def test_a_mistaken_option_is_explained_before_anything_is_sent(
    evals, provider, arguments, message
):
    evals.quiz(8)
    result = evals.pytest(*arguments)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])
    assert not provider.requests
    assert not (evals.path / "results").exists()


def test_settings_come_from_flags_then_the_ini_file_then_the_environment(
    evals, provider, monkeypatch
):
    evals.quiz(3)
    monkeypatch.setenv("OPENAI_MODEL_NAME", "from-env")
    monkeypatch.setenv("OPENAI_BASE_URL", provider.url)
    evals.pytester.makeini(
        "[pytest]\nmodel = from-ini\ntop_p = 0.5\ntemperature = 1\nno_stream = true\n"
        "logprobs = false\ndataset_index = 0,2"
    )
    evals.pytester.runpytest_subprocess("--temperature", "0.25").assert_outcomes(passed=2)
    body = provider.requests[0].body
    del body["messages"]
    assert body == {"model": "from-ini", "stream": False, "temperature": 0.25, "top_p": 0.5}


@pytest.mark.parametrize("joined", [True, False])
def test_paths_outside_the_checkout_work_in_both_spellings(evals, provider, monkeypatch, joined):
    data = shutil.copytree(ROOT / "proctor/benchmarks/samples/mmmu_pro", evals.path / "my data")
    (evals.path / "out").mkdir()
    pairs = [("--output-dir", evals.path / "out"), ("--data", f"mmmu_pro={data}")]
    words = [w for pair in pairs for w in (["{}={}".format(*pair)] if joined else pair)]
    monkeypatch.chdir(ROOT)
    result = evals.pytest("evals", "-k", "mmmu_pro", "--min-accuracy=0", "-n2", *words)
    assert result.ret == 0
    assert list(evals.path.glob("out/run/mmmu_pro-*/tasks/*.json"))


def test_more_shards_than_rows_still_merge(evals):
    evals.quiz(1)
    for shard in range(2):
        assert evals.pytest(f"--shard={shard}/2", f"--run-id=s{shard}", "--min-accuracy=1").ret == 0
    assert evals.proctor("merge", "results/s0", "results/s1", "-o", "results/run").ret == 0
    assert [(s["planned"], s["scored"]) for s in evals.summaries()] == [(1, 1)]


def test_a_token_budget_stops_the_run_cleanly(evals, provider):
    evals.quiz(10)
    result = evals.pytest("--token-budget=30", "--concurrency=1")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*--token-budget of 30 is reached: 24 is spent*", "Resume: *"])
    assert [record["score"] for record in evals.records()] == [1, 1]
    evals.pytest().assert_outcomes(passed=10)
    assert asked(provider) == list(range(10))


def test_the_request_rate_is_limited_over_all_workers(evals, provider):
    evals.quiz(6)
    run = evals.start("--requests-per-minute=0.1", "--concurrency=6", "-n2")
    try:
        assert provider.wait_for(lambda: provider.requests)
        assert not provider.wait_for(lambda: len(provider.requests) > 1, timeout=1.5)
    finally:
        run.terminate()
        output = run.communicate(timeout=60)[0]
    assert "Resume:  pytest" in output


def test_metrics_that_only_workers_could_compute_are_not_left_out_silently(evals, provider):
    own = """
from proctor import Benchmark, Dataset

class Counted(Benchmark):
    name = "counted"
    def load(self, source, options):
        return [Dataset.from_tasks(TASKS, scorer="exact_match")]
    def metrics(self, records):
        return {"seen": len(list(records))}

@rows(Counted())
async def test_counted(task, harness, grade):
    await grade(task, harness)
"""
    evals.quiz(2, own)
    evals.pytest("-k", "counted", "-n2").stdout.fnmatch_lines(["*lacks the metrics of counted*"])
    evals.pytest("-k", "counted").stdout.no_fnmatch_line("*lacks the metrics*")
    assert evals.summaries()[0]["metrics"] == {"seen": 2}
    assert asked(provider) == [0, 1]


LATE_HALT = """
from proctor.plugin.session import SESSION

def pytest_sessionfinish(session):
    if not hasattr(session.config, "workerinput"):
        return
    proctor = session.config.stash[SESSION]
    close = proctor.loop.loop.close

    def halt_and_close():
        proctor.notice("halt", None)
        close()
        session.config.rootpath.joinpath("halted").touch()

    proctor.loop.loop.close = halt_and_close
"""


def test_a_worker_whose_channel_closes_as_its_loop_stops_ends_quietly(evals):
    evals.quiz(conftest=LATE_HALT)
    result = evals.pytest("-n2", "--min-accuracy=0")
    assert result.ret == 0
    assert (evals.pytester.path / "halted").exists()
    assert "never awaited" not in result.stderr.str()


@pytest.mark.parametrize(
    ("given", "fixture"), [("scorer=len", "scorer"), ("harnesses=[len]", "harness")]
)
def test_a_function_in_place_of_a_name_is_pointed_to_its_fixture(evals, provider, given, fixture):
    evals.quiz(1, f"@rows(TASKS, {given})\nasync def test_more(task): ...")
    result = evals.pytest()
    assert result.ret != 0
    assert f"return it from a fixture called `{fixture}`" in result.stdout.str()
    assert not provider.requests
