"""Several models in one run: side by side, each with its own settings, and added later."""

import codecs
import contextlib
import json
import re
import shlex

import pytest
from provider import Fail, Provider
from suite import ROOT

from proctor import Options
from proctor.core.errors import ProctorError
from proctor.options import model
from proctor.options.models import evaluated_names, helper_names, options_of, with_models_read
from proctor.options.prices import PRICE_INPUT

TOML = """
temperature = 0.5

[[models]]
name = "1.10"
model = "org/café"
base_url = "http://127.0.0.1:1/v1"
reasoning_effort = ["low", "high"]
prices = { input = 2, output = 3 }

[[models]]
name = "user"
evaluate = false
"""
YAML = """
temperature: 0.5
models:
  - name: 1.10
    model: org/café
    endpoint: http://127.0.0.1:1/v1
    effort: [low, high]
    price-input: 2
  - {name: user, evaluate: false}
"""


def read(tmp_path, name, data, **more):
    (tmp_path / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return with_models_read(Options.of(models=tmp_path / name, **more))


def cells(evals):
    return sorted(summary["cell"] for summary in evals.summaries())


def models_asked(requests):
    return sorted(request.body["model"] for request in requests)


@pytest.mark.parametrize(
    ("name", "text"), [("m.toml", TOML), ("m.YML", YAML)], ids=["toml", "yaml"]
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_gives_each_model_its_options(tmp_path, name, text, encoding):
    data = codecs.encode(text.replace("\n", "\r\n"), encoding)
    flags = {"base_url": "http://127.0.0.1:2/v1", "header": "api-key=for-port-2"}
    options = read(tmp_path, name, data, max_tokens=9, price_input=7, **flags)
    (tmp_path / name).unlink()  # A worker on another host has no such file.
    options = Options(options.raw)
    assert (evaluated_names(options), helper_names(options)) == (
        ["1.10-low", "1.10-high"],
        ["user"],
    )
    shown = (model.MODEL, model.REASONING_EFFORT, model.TEMPERATURE, model.MAX_TOKENS, PRICE_INPUT)
    high, user = options_of(options, "1.10-high"), options_of(options, "user")
    assert [high[option] for option in shown] == ["org/café", "high", 0.5, 9, 2]
    assert [user[option] for option in shown] == ["user", None, 0.5, None, None]
    assert (high[model.HEADER], user[model.HEADER]) == ((), (("api-key", "for-port-2"),))
    assert evaluated_names(options.replace(model="1.10-low")) == ["1.10-low"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# Nothing yet\n", "expected a list `models`"),
        ("models: [{name: a, temprature: 1}]", "Did you mean temperature"),
        ("models: [{name: a, api_key: sk-1}]", "Did you mean api_key_env"),
        ("models: [{name: a, temperature: hot}]", "a has --temperature 'hot'"),
        ("models: [{name: a, temperature: [0, 1]}]", "takes one value"),
        ("models: [{temperature: 1}]", "no `name`"),
        ("models: [a/b, A_b]", "Several models have the name"),
        ("models:\n  a: {}\n  a: {top_p: 1}", "line 3: .*a is given twice"),
        ("models: [{name: a, evaluate: later}]", "neither true nor false"),
        ("models: [", "not valid YAML"),
    ],
)
def test_a_mistake_in_the_file_is_named(tmp_path, text, message):
    with pytest.raises(ProctorError, match=message):
        read(tmp_path, "models.yaml", text)


@pytest.mark.parametrize("workers", [0, 2])
def test_endpoints_work_side_by_side_and_one_that_fails_stops_no_other(
    evals, provider, monkeypatch, workers
):
    evals.quiz(6)
    monkeypatch.setenv("SECOND_KEY", "sk-second-0123456789")
    with Provider() as second, Provider(lambda request: Fail(401, "bad key")) as broken:

        def after_the_second(request):
            return "A" if second.wait_for(lambda: len(second.requests) == 6) else Fail(400)

        provider.script = after_the_second
        entries = [
            {"name": "slow", "concurrency": 1, "temperature": 0.25},
            {"name": "dead", "base_url": broken.url, "concurrency": 1},
            {"name": "quick", "base_url": second.url, "api_key_env": "SECOND_KEY", "model": "q"},
        ]
        (evals.path / "models.yaml").write_text(json.dumps({"models": entries}))
        result = evals.pytest("--models=models.yaml", "-n", workers)
    result.assert_outcomes(passed=12, errors=1, skipped=5)
    result.stdout.fnmatch_lines(
        [
            "run: *concurrency: 1 for slow, 1 for dead, * for quick",
            "  quiz-direct_llm--slow *6/6 done | accuracy so far 100.0%*",
            "The model dead stopped early.*bad key*",
            "Resume: *",
        ]
    )
    assert (provider.peak, len(broken.requests)) == (1, 1)
    assert {r.body["temperature"] for r in provider.requests} == {0.25}
    sent = {(r.body["model"], r.headers["authorization"]) for r in second.requests}
    assert sent == {("q", "Bearer sk-second-0123456789")}
    assert "authorization" not in provider.requests[0].headers


def run_with_file(evals, provider, models, *arguments):
    evals.quiz(1)
    (evals.path / "models.yaml").write_text(f"models: {models}")
    fixed = ("--models=models.yaml", "--base-url", provider.url, "--run-id=run")
    return evals.pytester.runpytest_subprocess(*fixed, *arguments)


@pytest.mark.parametrize(
    ("usual", "arguments"), [("a", ["-n", "2"]), ("other", []), ("", ["-o", "proctor_model=a"])]
)
def test_the_usual_model_neither_narrows_a_file_nor_is_warned_about(
    evals, provider, monkeypatch, usual, arguments
):
    monkeypatch.setenv("OPENAI_MODEL_NAME", usual)
    result = run_with_file(evals, provider, "[a, b]", *arguments)
    assert models_asked(provider.requests) == ["a", "b"]
    result.stdout.no_fnmatch_line("*is not used*")
    resumed = evals.pytester.runpytest_subprocess("--run-id=run", "--base-url", provider.url)
    resumed.assert_outcomes(passed=2)


def test_the_usual_model_is_evaluated_beside_a_file_of_helpers(evals, provider, monkeypatch):
    monkeypatch.setenv("OPENAI_MODEL_NAME", "a")
    run_with_file(evals, provider, "[{name: user, evaluate: false}]")
    assert models_asked(provider.requests) == ["a"]
    monkeypatch.delenv("OPENAI_MODEL_NAME")
    resumed = evals.pytester.runpytest_subprocess("--run-id=run", "--base-url", provider.url)
    resumed.assert_outcomes(passed=1)


@pytest.mark.parametrize(("typed", "asked"), [("b", ["b"]), ("c", [])])
def test_a_typed_model_chooses_among_a_file_or_is_warned_about(evals, provider, typed, asked):
    result = run_with_file(evals, provider, "[a, b]", f"--model={typed}")
    assert models_asked(provider.requests) == asked
    assert (f"--model {typed} is not among" in result.stderr.str()) == (typed not in asked)


def test_a_model_is_added_on_resume_and_the_first_keeps_its_folder(evals, provider):
    evals.quiz(2)
    evals.pytest("--model=a")
    evals.pytest("--model=org/b,a").assert_outcomes(passed=4)
    assert cells(evals) == ["quiz-direct_llm", "quiz-direct_llm--org_b"]
    evals.pytest("--model=org/b").assert_outcomes(passed=2)
    assert models_asked(provider.requests) == ["a", "a", "org/b", "org/b"]
    assert [record["model"] for record in evals.records(cell="*org_b")] == ["org/b"] * 2
    refused = evals.pytest("--model=org/b", "--top-p=0.5")
    refused.stderr.fnmatch_lines(["*--top-p: None -> 0.5"])


def test_models_share_a_harness_of_ones_own_and_run_together(evals, provider):
    own = """
@pytest.fixture(scope="module")
def harness():
    async def agent(task, context):
        return (await context.complete(context.messages())).text

    return agent
"""
    evals.quiz(2, own)
    provider.script = lambda r: "A" if provider.wait_for(lambda: provider.peak == 4) else Fail(400)
    evals.pytest("--model=a,b", "--concurrency=2").assert_outcomes(passed=4)
    assert cells(evals) == ["quiz-agent--a", "quiz-agent--b"]


def test_names_in_another_script_keep_their_models_apart(evals, provider):
    evals.quiz(1)
    evals.pytest("--model=甲-7b,乙-7b").assert_outcomes(passed=2)
    assert sorted(record["model"] for record in evals.records()) == sorted(["甲-7b", "乙-7b"])


def test_the_docs_two_commands_give_a_table_of_six_models_on_four_benchmarks(evals):
    page = (ROOT / "docs/models.md").read_text()
    models, commands = (re.search(rf"(?s)```{kind}\n(.*?)```", page)[1] for kind in ("toml", "sh"))
    run, table = (shlex.split(line)[1:] for line in commands.splitlines())
    with contextlib.ExitStack() as stack:
        servers = [stack.enter_context(Provider()) for _ in range(3)]
        urls = (server.url for server in servers)
        (evals.path / "models.toml").write_text(
            re.sub(r"http://[^\"]+", lambda _: next(urls), models)
        )
        evals.proctor(*run, "--data=sample", "--max-tasks=1")
    summaries = evals.summaries("release")
    assert {s["benchmark_name"] for s in summaries} == {"aime", "hmmt", "gpqa", "mmlu_pro"}
    assert {s["scored"] for s in summaries} == {1}
    names = []
    for step, server in zip((1000, 2000, 3000), servers, strict=True):
        sent = {(r.body["model"], r.body["reasoning_effort"]) for r in server.requests}
        assert sent == {(f"step-{step}", "low"), (f"step-{step}", "high")}
        names += [f"step-{step}-{effort}" for _, effort in sent]
    lines = evals.proctor(*table).outlines
    heading, _, *rows = (line for line in lines if line.startswith("|"))
    assert all(name in heading for name in ("aime", "hmmt", "gpqa", "mmlu"))
    assert sorted(re.search(r"step-\d+-\w+", row)[0] for row in rows) == sorted(names)
