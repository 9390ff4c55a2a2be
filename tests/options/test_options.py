"""Declaring options, sharing pytest's command line, and what follows from `affects`."""

import pytest
from provider import MODEL
from suite import SUPPORT, strict_json

from proctor import Option, Options
from proctor.core.errors import ProctorError
from proctor.options.model import EXTRA_BODY, MAX_TOKENS

OWN_OPTIONS = """
import pytest
from proctor import Option, Verdict

TONE = Option.value("tone", "WORD", str, "plain", "how the harness speaks", affects="answer")
LENIENT = Option.flag("lenient", "accept any reply", affects="scoring")
COLOUR = Option.value("colour", "NAME", str, "red", "of no consequence", affects="nothing")

@pytest.fixture(scope="session")
def harness():
    async def toned(task, context):
        message = {"role": "user", "content": f"{task.prompt} ({context.options[TONE]})"}
        return (await context.complete([message])).text
    return toned

@pytest.fixture(scope="session")
def scorer(proctor_session):
    def strict(submission):
        return Verdict(proctor_session.options[LENIENT])
    return strict
"""

OTHER_PLUGIN = """
def pytest_addoption(parser):
    parser.addoption("--base-url")
    parser.addini("base_url", "the site under test")

def pytest_report_header(config):
    return f"site: {config.getoption('base_url') or config.getini('base_url')}"
"""

INSTALLED = """
from proctor import Benchmark, Dataset, Option, Task

TITLE = "riddles"
COUNT = Option.value("riddle-count", "N", int, 1, "how many riddles", affects="selection")

class Riddles(Benchmark):
    name = "riddles"

    def load(self, source, options):
        tasks = [Task(f"r{n}", "Which?", "A", options=("x", "y")) for n in range(options[COUNT])]
        return [Dataset.from_tasks(tasks)]
"""


@pytest.fixture
def own(evals):
    evals.quiz(2, conftest=OWN_OPTIONS)
    return evals


def manifest(evals):
    return strict_json(next(evals.run_dir.glob("*/run_manifest.json")))


@pytest.mark.parametrize("workers", [0, 2])
def test_a_conftest_declares_options_that_reach_its_harness(own, provider, workers):
    own.pytest("--tone", "merry", "--lenient", "-n", workers).assert_outcomes(passed=2)
    assert [request.text[-7:] for request in provider.requests] == ["(merry)"] * 2


def test_a_resume_follows_what_each_option_affects(own, provider):
    own.pytest().assert_outcomes(failed=2)
    own.pytest("--colour", "blue", "--lenient").assert_outcomes(passed=2)
    refused = own.pytest("--tone", "merry")
    assert refused.ret
    refused.stdout.fnmatch_lines(["*--tone: 'plain' -> 'merry'*"])
    assert len(provider.requests) == 2


def test_a_baseline_needs_the_same_scoring_options(own):
    own.pytest("--run-id", "before")
    result = own.pytest("--lenient", "--baseline", "before")
    result.stdout.fnmatch_lines(["FAILED baseline*scored otherwise (lenient: False -> True)*"])


def test_a_changed_limit_is_recorded_beside_the_first(evals):
    evals.quiz(2)
    evals.pytest("--max-tasks", 1, "--max-requests", 5)
    result = evals.pytest("--max-requests", 9, "--sandbox-network")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(
        ["warning: * mixes rows made with --sandbox-network False and True*"]
    )
    mixed = {"--sandbox-network": [False, True]}
    assert manifest(evals)["mixed_settings"] == mixed


@pytest.mark.parametrize("change", ["--sandbox-network", "--runtime=bwrap"])
def test_an_agents_cell_refuses_another_sandbox(evals, provider, change):
    evals.quiz(1)
    agent = ("--harness", "standins:command", "--runtime", "host", "-o", f"pythonpath={SUPPORT}")
    evals.pytest(*agent).assert_outcomes(passed=1)
    result = evals.pytest(*agent, change)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([f"*{change.partition('=')[0]}: * -> *"])
    assert len(provider.requests) == 1


@pytest.mark.parametrize("loaded", ["before", "after"])
def test_a_flag_that_another_plugin_has_is_left_to_it(evals, provider, loaded):
    evals.quiz(1)
    evals.pytester.makeini("[pytest]\nbase_url = https://site.invalid\nproctor_max_tokens = 7")
    evals.pytester.makepyfile(site_plugin=OTHER_PLUGIN)
    plugins = ["site_plugin", "proctor.plugin"][:: 1 if loaded == "before" else -1]
    evals.pytester.makeconftest(f"pytest_plugins = {plugins}")
    ours = ("--model", MODEL, "--proctor-base-url", provider.url)
    result = evals.pytester.runpytest_subprocess(*ours)
    result.assert_outcomes(passed=1)
    result.stdout.fnmatch_lines(["site: https://site.invalid"])
    assert provider.requests[0].body["max_tokens"] == 7
    # `proctor run` is Proctor's own command, so there the short flag is still its own.
    evals.proctor("run", *evals.arguments(".")).assert_outcomes(passed=1)


def test_an_installed_benchmark_runs_only_when_it_is_named(evals, provider, monkeypatch):
    site = evals.pytester.mkdir("site")
    (site / "riddles.py").write_text(INSTALLED)
    (info := site / "riddles-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: riddles\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[proctor.benchmarks]\nriddles = riddles:Riddles\n[proctor.options]\nriddles = riddles\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(site))
    named = evals.proctor("run", *evals.arguments("-k", "riddles", "--riddle-count", 3))
    named.assert_outcomes(passed=3)
    assert [summary["cell"] for summary in evals.summaries()] == ["riddles-direct_llm"]
    assert "riddles" not in evals.proctor("run", "--data=sample", "--co", "-q").stdout.str()
    shown = evals.proctor("run", "--help").stdout
    shown.fnmatch_lines(["*Benchmarks:*", "riddles:", "*--riddle-count N*"])


def test_help_starts_with_a_first_run_and_lists_what_is_installed(evals):
    evals.quiz(1)
    evals.pytest("--help").stdout.fnmatch_lines(
        [
            "Benchmarks: *mmmu_pro*",
            "Harnesses: *direct_llm*",
            "Scorers: *exact_match*",
            "proctor: a first run:",
            "  --model?NAME*",
            "proctor: sandboxes:",
        ]
    )


def test_options_from_python_refuse_an_unknown_name_and_take_json():
    with pytest.raises(ProctorError, match="Did you mean max-tokens"):
        Options.of(max_token=64)
    options = Options.of(max_tokens=64, extra_body={"seed": 1})
    assert (options[MAX_TOKENS], options[EXTRA_BODY]) == (64, {"seed": 1})


def test_an_option_that_was_never_declared_is_no_silent_default():
    stray = Option.value("stray", "N", int, 1, "never declared", affects="nothing")
    with pytest.raises(ProctorError, match="--stray is not declared"):
        Options()[stray]
