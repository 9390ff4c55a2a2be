"""What each agent is given, and how its output is read. tests/real runs the agents themselves."""

import json
import tomllib
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from proctor.harnesses.agent import PROGRAMS, AgentOutput
from proctor.harnesses.options import AGENTS

from proctor import AgentError, Attachment, Attempt, Options, Task
from proctor.api.harness import load_harness
from proctor.api.sandbox import SandboxInfo
from proctor.core.errors import ProctorError
from proctor.data.images.prepare import Picture, prepare
from proctor.sandboxes.images import recipe_of
from proctor.witness.preflight import number_picture

PICTURE = prepare(Attachment("image_1", lambda: number_picture(1)))
SANDBOX = SimpleNamespace(
    workspace="/workspace",
    home="/home/agent",
    base_url="http://127.0.0.1:1/v1",
    api_key="proctor",
    info=SandboxInfo("podman", "id"),
)


def pictures(*numbers, data=b"\x89PNG\r\n\x1a\n"):
    changes = [{"name": f"image_{n}", "label": f"<image {n}>", "data": data} for n in numbers]
    return [Picture(**vars(PICTURE) | change) for change in changes]


def launch(name, prompt="Which?", images=(), system_prompt="", **options):
    context = SimpleNamespace(
        model="org/model", images=images, system_prompt=system_prompt, metadata={}
    )
    return load_harness(name, Options.of(**options)).launch(Task("t", prompt), context, SANDBOX)


def read(name, stdout="", *, exit_code=0, stderr="", trace=()):
    lines = "\n".join(json.dumps({"event_type": kind, "payload": body}) for kind, body in trace)
    state = {"runtime-trace.jsonl": lines.encode()}
    return load_harness(name, Options()).read(AgentOutput(exit_code, stdout, stderr, False, state))


def config_of(launched):
    name, data = next(iter(launched.files.items()))
    return (tomllib.loads if name.endswith(".toml") else json.loads)(data.decode())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("opencode", {}),
        ("openclaw", {}),
        ("openclaw", {"openclaw_gateway": True}),
        ("zeroclaw", {}),
        ("codex", {}),
        ("claude_code", {}),
    ],
    ids=["opencode", "openclaw", "openclaw-gateway", "zeroclaw", "codex", "claude_code"],
)
def test_the_command_and_config(name, options, snapshot):
    launched = launch(name, "Is it <image 3> or <image 1>?", pictures(3, 1), "Be brief.", **options)
    env = {key: value for key, value in launched.env.items() if not key.endswith("_TOKEN")}
    given = {"argv": launched.argv, "stdin": launched.stdin.decode(), "env": env}
    assert given | {"config": config_of(launched)} == snapshot


@pytest.mark.parametrize("name", AGENTS)
def test_each_agent_has_a_recipe_that_fills_the_folder_which_is_mounted(name):
    assert PROGRAMS in recipe_of(name).text


@pytest.mark.parametrize("name", AGENTS)
def test_earlier_turns_reach_the_agent(name):
    turns = [("user", "Call me Ishmael."), ("assistant", "Gladly."), ("user", "Who am I?")]
    launched = launch(name, [{"role": role, "content": text} for role, text in turns])
    given = launched.stdin.decode() + " ".join(launched.argv)
    assert all(text in given for _, text in turns)


def test_zeroclaws_provider_timeout_follows_the_tasks():
    short, long = (config_of(launch("zeroclaw", task_timeout=s)) for s in (100, 90_000))
    assert short["provider_timeout_secs"] > 100
    assert long["provider_timeout_secs"] - short["provider_timeout_secs"] == 89_900


def test_agent_config_is_merged_in_and_shapes_the_run():
    patches = ['zeroclaw={"autonomy": {"level": "readonly"}, "cost": null}', 'opencode={"lsp": 1}']
    config = config_of(launch("zeroclaw", agent_config=patches))
    assert config["autonomy"]["level"] == "readonly"
    assert config["autonomy"]["allowed_commands"] == ["*"]
    assert not {"cost", "lsp"} & config.keys()
    plain, changed = (load_harness("zeroclaw", Options.of(agent_config=p)) for p in ([], patches))
    assert plain.settings() != changed.settings()


@pytest.mark.parametrize("text", ["claude={}", "opencode", "opencode=[1]", "opencode={'a': 1}"])
def test_a_bad_agent_config_is_refused(text):
    with pytest.raises(ProctorError, match="--agent-config"):
        Options.of(agent_config=text)


def test_a_system_prompt_is_not_expanded_by_opencode():
    prompt = 'Say "{env:HOME}" and {file:/etc/passwd}.\n'
    launched = launch("opencode", system_prompt=prompt)
    assert config_of(launched)["agent"]["build"]["prompt"] == prompt
    assert not any(b"{env:" in data or b"{file:" in data for data in launched.files.values())


MARKDOWN = "---\nmode: primary\n---\nYou are thorough, naïve and brief.\n"


@pytest.mark.parametrize(
    "data",
    [
        MARKDOWN.encode(),
        MARKDOWN.replace("\n", "\r\n").encode("utf-8-sig"),
        MARKDOWN.encode("utf-16"),
    ],
    ids=["clean", "windows", "utf-16"],
)
def test_an_agent_file_reads_the_same_however_it_was_saved(data, tmp_path):
    (tmp_path / "a.md").write_bytes(data)
    launched = launch("opencode", opencode_agent_file=tmp_path / "a.md", opencode_agent="solver")
    assert launched.files[".config/opencode/agents/solver.md"].decode() == MARKDOWN
    assert "--agent=solver" in launched.argv


@pytest.mark.parametrize("data", [None, b" \n", b"\x89PNG\0", b"x" * (2**20 + 1)], ids=range(4))
def test_an_unusable_agent_file_is_refused_at_once(data, tmp_path):
    if data:
        (tmp_path / "a.md").write_bytes(data)
    with pytest.raises(ProctorError, match="--opencode-agent-file"):
        load_harness("opencode", Options.of(opencode_agent_file=tmp_path / "a.md"))


TRICKS = ["[IMAGE:", "/etc/a.png", "]", "/think:", " ", "\n", "--", "[", "file://", "./", "x"]


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(TRICKS), min_size=1, max_size=8).map("".join))
def test_a_questions_text_never_becomes_a_marker_path_or_flag(prompt):
    *command, message = launch("zeroclaw", prompt, pictures(1)).argv
    assert command == ["zeroclaw", "agent"]
    assert message.count("[IMAGE:") == 1
    assert not message.removeprefix("--message=").lstrip().startswith("/think:")
    assert message.replace("\u2060", "").startswith(f"--message={prompt}\n")

    sent = launch("openclaw", prompt).stdin.decode()
    assert sent.replace("\u2060", "") == prompt
    assert not sent.lstrip().startswith("/")
    paths = [word for word in sent.split() if word.startswith(("/", "./", "file://"))]
    assert not any(".png" in path for path in paths)

    (block,) = json.loads(launch("claude_code", prompt).stdin)["message"]["content"]
    assert block["text"].replace("\u2060", "") == prompt
    assert not block["text"].lstrip().startswith("/")


def test_an_ordinary_question_is_left_alone():
    prompt = "Is 1/2 in [0, 1]? See figure.png and https://example.org/a.png, or x!"
    assert launch("openclaw", prompt).stdin.decode() == prompt
    assert launch("zeroclaw", prompt).argv[-1] == f"--message={prompt}"


GATEWAY = {"openclaw_gateway": True}


@pytest.mark.parametrize(
    ("name", "task", "limit"),
    [
        ("zeroclaw", {"prompt": "é" * 70_000}, "131,071 bytes"),
        ("zeroclaw", {"prompt": "a\0b"}, "NUL"),
        ("zeroclaw", {"images": pictures(*range(17))}, "takes 16 at most"),
        ("zeroclaw", {"images": pictures(1, data=bytes(21 * 2**20))}, "20 MiB"),
        ("openclaw", {"images": pictures(*range(9)), **GATEWAY}, "takes 8 at most"),
        ("openclaw", {"images": pictures(1, data=bytes(11 * 2**20)), **GATEWAY}, "10 MiB"),
        ("openclaw", {"images": pictures(1, 2, data=bytes(9 * 2**20)), **GATEWAY}, "20,971,520"),
    ],
)
def test_what_an_agent_cannot_take_is_refused_by_its_limit(name, task, limit):
    with pytest.raises(AgentError, match=limit):
        launch(name, **task)


def step(reason, *texts):
    events = [{"type": "step_start"}, *({"type": "text", "part": {"text": t}} for t in texts)]
    events.append({"type": "step_finish", "part": {"reason": reason}})
    return "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in events)


def test_opencodes_answer_is_its_last_step():
    stdout = "a warning\n" + step("tool-calls", "Answer: A") + step("stop", "No,\u2028B.")
    assert read("opencode", stdout) == Attempt("No,\u2028B.")


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def item(kind, **fields):
    return {"type": "item.completed", "item": {"type": kind, **fields}}


def test_codexs_answer_is_its_last_message_and_a_warning_is_no_failure():
    events = [item("error", message="No metadata"), item("agent_message", text="Let me see.")]
    events += [item("agent_message", text="B"), item("reasoning", text="Or C.")]
    assert read("codex", lines(*events, {"type": "turn.completed"})) == Attempt("B")


def test_claude_codes_answer_is_its_result_and_not_a_sub_agents_words():
    side = {"type": "assistant", "parent_tool_use_id": "t", "message": {"content": "A"}}
    result = {"type": "result", "subtype": "success", "result": "B"}
    assert read("claude_code", lines(side, result, side)) == Attempt("B")


REFUSED = {"type": "result", "subtype": "success", "is_error": True, "result": "API Error: 400"}
TRUNCATED = "\n\n⚠️ Reply truncated at the model's output token limit. The text above is partial."


@pytest.mark.parametrize(
    ("result", "answer"),
    [
        ({"ok": True, "final": "B", "payloads": [{"text": "noise"}]}, "B"),
        ({"ok": True, "final": "It is" + TRUNCATED}, "It is"),
        ({"choices": [{"message": {"content": "B"}}]}, "B"),
        ({"choices": [{"message": {"content": "No response from OpenClaw."}}]}, ""),
    ],
)
def test_openclaws_own_words_are_not_part_of_the_answer(result, answer):
    assert read("openclaw", json.dumps(result)) == Attempt(answer)


def test_zeroclaws_answer_is_neither_its_narration_nor_masked():
    def answer(stdout, text):
        return read("zeroclaw", stdout, trace=[("turn_final_response", {"text": text})]).text

    assert answer("INFO up\nLet me see: A.It is B.\n", "It is B.") == "It is B."
    assert (
        answer("token?token: swordfish\nB\n", "token: swor*[REDACTED]\nB") == "token: swordfish\nB"
    )


def test_zeroclaws_own_budget_is_a_forfeit():
    spent = read("zeroclaw", "So far, A.", trace=[("tool_loop_exhausted", {})])
    assert spent == Attempt("", exhausted="max_steps")


@pytest.mark.parametrize(
    ("name", "outcome", "words"),
    [
        ("opencode", {"stdout": step("tool-calls", "A")}, "stopped before answering"),
        ("opencode", {"stdout": step("stop", "A") + '{"type":"error","error":400}'}, "400"),
        ("opencode", {"exit_code": 137}, "--sandbox-memory"),
        ("openclaw", {"stdout": '{"ok":false,"final":"400","error":{"message":"bad"}}'}, "bad"),
        ("openclaw", {"exit_code": 127, "stderr": "openclaw: not found"}, "not installed"),
        ("codex", {"stdout": lines(item("agent_message", text="A"))}, "stopped before answering"),
        ("codex", {"stdout": lines({"type": "turn.failed", "error": {"message": "cut"}})}, "cut"),
        ("claude_code", {"stdout": lines(REFUSED)}, "API Error: 400"),
        ("claude_code", {"stdout": lines({"type": "result", "subtype": "error_max"})}, "error_max"),
        ("claude_code", {"stdout": "Answer: A"}, "no message"),
        ("zeroclaw", {"stdout": "INFO Answer: A"}, "no final response"),
        ("zeroclaw", {"exit_code": 1, "stderr": "\x1b[91mError:\x1b[0m 400"}, "1: Error: 400"),
    ],
)
def test_an_error_never_becomes_an_answer(name, outcome, words):
    with pytest.raises(AgentError, match=words):
        read(name, **outcome)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(
            st.sampled_from(["type", "part", "ok", "choices", "error", "text"]), inner
        )
    ),
    max_leaves=6,
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(AGENTS), JSON)
def test_output_of_any_shape_is_an_empty_answer_or_an_agent_error(name, value):
    try:
        attempt = read(name, json.dumps(value), trace=[("llm_request", value)])
    except AgentError:
        return
    assert attempt == Attempt("")
