import json

import pytest
from suite import ROOT

from proctor.cli import main
from proctor.cli.runfile import split_overrides, translate
from proctor.core.errors import DataError

FILE = """\
run_id: 007
agent:
  name: direct_llm
  version: "1.0"
  config:
    model: ${MODEL_UNDER_TEST}
    api_base: EMPTY
    api_key: sk-in-the-file
    temperature: 0.0
    stream: false
    enable_thinking: true
    extra_body: {min_p: 1e-3, stop: ["1"]}
    system_prompt: "Café: be brief."
benchmark:
  name: hle
  config:
    dataset: cais/hle
    answer_types: [multipleChoice, exactMatch]
    dataset_indices: [0, 2]
sandbox: null
scorer: {name: llm_judge, config: {judge_model: judge, api_key: sk-judge}}
max_concurrent: 4
task_retries: 2
"""


@pytest.fixture
def translated(tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL_UNDER_TEST", "tiny")

    def run(content=FILE, *overrides):
        path = tmp_path / "run.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return translate(path, overrides)

    return run


def test_a_run_file_becomes_a_pytest_command(translated, snapshot):
    run = translated()
    assert [run.arguments, run.notes] == snapshot
    assert run.environment == {"OPENAI_API_KEY": "sk-in-the-file", "JUDGE_API_KEY": "sk-judge"}
    assert "sk-" not in run.command()


@pytest.mark.parametrize(
    "content",
    [
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.encode("utf-16"),
        FILE.encode("cp1252"),
        f"```yaml\n---\n{FILE}```\n",
        FILE.replace("  name: ", "\xa0\xa0name:\xa0"),
        FILE.replace("false", "No").replace(": 4", ': "4"  # at once'),
        FILE.replace("benchmark:", "data:"),
    ],
    ids=["windows", "utf-16", "ansi", "fenced", "web page", "spellings", "alias"],
)
def test_a_run_file_means_the_same_however_it_was_saved(translated, content):
    assert translated(content).arguments == translated().arguments


def test_overrides_set_keys_and_later_options_replace_the_files(translated):
    overrides, more = split_overrides(
        ["-o", "agent.config.system_prompt=a: b # c", "-x", "-obenchmark.config.max_tasks=2"]
    )
    arguments = translated(FILE, *overrides).followed_by([*more, "--harness", "opencode"]).arguments
    assert {"--system-prompt=a: b # c", "--max-tasks=2", "-x"} <= set(arguments)
    assert "--harness=direct_llm" not in arguments


@pytest.mark.parametrize(
    ("content", "overrides", "cause"),
    [
        (FILE.replace("temperature", "temprature"), [], "temprature .* Did you mean temperature"),
        (FILE.replace("max_concurrent", "max_concurent"), [], "Did you mean max_concurrent"),
        (FILE, ["agent.temperature=0"], "Put it under agent.config"),
        (FILE, ["agent.config.temperature=0,7"], "temperature is '0,7': expected a number"),
        (FILE, ["agent.name=direct-llm"], "Did you mean direct_llm"),
        (FILE, ["benchmark.name=imo_answerbench"], "scored only by imo_verify"),
        (FILE, ["benchmark.name="], "benchmark.name is missing"),
        (FILE, ["nonsense"], "expected KEY=VALUE"),
        (FILE + "max_concurrent: 8\n", [], "line 24: .*max_concurrent is given twice"),
        (FILE.replace("  version", "\tversion"), [], "line 4: .*not tabs"),
        ("- a list\n", [], "has no keys"),
        ("a: &a [*a]\n", [], "nested too deeply"),
        ("a: !!python/name:os.system\n", [], "line 1: not valid YAML"),
        (
            "k0: &k0 [x, x]\n"
            + "".join(f"k{n + 1}: &k{n + 1} [*k{n}, *k{n}]\n" for n in range(40)),
            [],
            "over 100,000 values",
        ),
    ],
    ids=lambda value: value[:24] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_mistake_is_named(translated, content, overrides, cause):
    with pytest.raises(DataError, match=cause):
        translated(content, *overrides)


def test_merged_keys_may_be_overridden(translated):
    text = "metadata: &base {temperature: 1, top_p: 0.5}\nbenchmark: hle\n"
    run = translated(text + "agent: {name: direct_llm, config: {<<: *base, temperature: 0}}")
    assert {"--temperature=0", "--top-p=0.5"} <= set(run.arguments)


@pytest.mark.parametrize(
    ("agent", "config", "expected", "unused"),
    [
        (
            "opencode",
            {"model": "custom/a/b", "controller_mode": "docker", "timeout": 60, "variant": "x"},
            ["--model=a/b", "--task-timeout=60", "--runtime=docker"],
            "variant",
        ),
        (
            "openclaw",
            {"model": "openclaw", "api_base": "http://gateway.invalid", "OPENAI_MODEL_NAME": "m"},
            ["--model=m"],
            "api_base",
        ),
        (
            "zeroclaw",
            {"max_tool_iterations": 9, "workspace_only": True, "from_a_later_release": 1},
            [
                '--agent-config=zeroclaw={"autonomy": {"workspace_only": true}}',
                "--max-requests=9",
                "--temperature=0",
            ],
            "from_a_later_release",
        ),
    ],
)
def test_each_agents_keys_are_translated_or_named(translated, agent, config, expected, unused):
    run = translated(json.dumps({"agent": {"name": agent, "config": config}, "benchmark": "hle"}))
    assert sorted(set(run.arguments) - {"--logprob-sidecars"}) == sorted(
        ["-k", "hle", f"--harness={agent}", "--no-shuffle", *expected]
    )
    assert any(f"agent.config.{unused}" in note for note in run.notes)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples" / "run-files").glob("*.yaml")), ids=lambda path: path.name
)
def test_every_example_validates(path, capsys, monkeypatch):
    monkeypatch.setenv("JUDGE_MODEL_NAME", "judge")
    assert main(["validate", str(path)]) == 0
    printed = capsys.readouterr()
    assert printed.out.startswith(f"pytest evals -k {path.stem.partition('-')[0]} ")
    assert printed.err == ""


def test_validate_refuses_a_scorer_that_lacks_its_judge(capsys):
    path = ROOT / "examples" / "run-files" / "custom-full.yaml"
    assert main(["validate", str(path), "-o", "scorer.name=llm_judge"]) == 2
    assert "llm_judge, which has no judge" in capsys.readouterr().err


def test_validate_reads_local_data(capsys):
    path = ROOT / "examples" / "run-files" / "custom-full.yaml"
    assert main(["validate", str(path), "-o", "benchmark.config.answer_field=Result"]) == 2
    assert "questions.csv has no column 'Result'" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("benchmark", "expected"),
    [
        (
            "{name: aime, config: {dataset: MathArena/aime_2026, split: train}}",
            ["-k", "aime", "--data=aime=MathArena/aime_2026", "--data-split=train"],
        ),
        (
            "{name: gpqa_diamond, config: {seed: 42}}",
            ["-k", "gpqa", "--data=gpqa=fingertap/GPQA-Diamond", "--option-seed=42"],
        ),
    ],
)
def test_aime_and_gpqa_translate(translated, benchmark, expected):
    run = translated(f"benchmark: {benchmark}")
    assert [word for word in run.arguments if word in expected] == expected
    assert not [word for word in run.arguments if word.startswith("--seed")]


def test_a_slash_in_the_run_id_and_the_keys_of_gateways_are_taken(translated):
    known = ("rock_startup_timeout", "podman_gateway_config_path", "gateway_warmup_initial_delay")
    run = translated(FILE, "run_id=pilot/qwen", *(f"agent.config.{key}=1" for key in known))
    assert "--run-id=pilot_qwen" in run.arguments
    assert not [note for note in run.notes if "not a known key" in note]


def test_validate_misses_an_agent_file(capsys):
    path = ROOT / "examples" / "run-files" / "hle-smoke.yaml"
    changes = ["-o", "agent.name=opencode", "-o", "agent.config.agent_md_path=gone.md"]
    assert main(["validate", str(path), *changes]) == 2
    assert "gone.md" in capsys.readouterr().err
