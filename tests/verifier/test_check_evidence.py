"""The parts of a check that need no sandbox: replies, rewards, leaks, users and builds."""

import json
import random

import pytest
from checked_kit import outcome

from proctor.core.errors import SandboxError
from proctor.sandboxes.build import trusting_bundle
from proctor.sandboxes.supervisor.sandbox import User, find_user
from proctor.store.wire_log import Call
from proctor.verifier import leaks, rewards, watch
from proctor.verifier.reply import code_of

F = "def f(x):\n    return 1\n"


@pytest.mark.parametrize(
    "reply",
    [
        F,
        f"Here:\n```python\n{F}```\nDone.",
        f"```py\r\n{F}```\r\n".replace("x):\n", "x):\r\n"),
        f"~~~\n{F}~~~",
        f"```python\n{F}".rstrip(),
        f"<think>```\ndef f(x): draft\n```</think>```\n{F}```",
        f"```\ndef f(x): wrong\n```\nNo, rather:\n```\n{F}```",
        f"```\n{F}```\nTry it:\n```\ndef test_f():\n    assert f(1) == f(2) == f(3) == 1\n```",
        "1. Write:\n   ```python\n   def f(x):\n       return 1\n   ```",
        f"Call ```f(1)``` after\n```\n{F}```",
    ],
)
def test_the_code_of_a_reply(reply):
    assert code_of(reply, "Write f.") == F


def test_a_longer_fence_holds_a_shorter_one():
    assert code_of("````\n'''\n```\n'''\n````", "") == "'''\n```\n'''\n"


@pytest.mark.parametrize(
    ("files", "score"),
    [
        ({"reward.txt": b"\xef\xbb\xbf 1.0\r\n"}, 1),
        ({"reward.txt": b".5"}, 0.5),
        ({"reward.json": b'{"a": 1, "b": 0, "c": true, "d": 1}'}, 0.75),
        ({"reward.json": b'{"reward": 0, "seconds": 99}', "reward.txt": b"1"}, 0),
    ],
)
def test_a_reward_is_read(files, score):
    assert rewards.from_files(files)[0] == score


@pytest.mark.parametrize(
    "files",
    [
        {},
        *({"reward.txt": text} for text in (b"", b"nan", b"inf", b"2", b"-1", b"1\n0", b"\xff")),
        *(
            {"reward.json": text, "reward.txt": b"1"}
            for text in (b"", b"1", b"{}", b'{"a": "1"}', b'{"a": null}', b"[" * 9999)
        ),
        {"reward.json": b'{"a": 1, "b": 30}'},
        {"reward.json": b'{"reward": 1, "b": NaN}'},
    ],
)
def test_a_bad_reward_is_an_error(files):
    with pytest.raises(rewards.CheckError):
        rewards.from_files(files)


STOCK = {"test.sh": "uvx pytest --ctrf /logs/verifier/ctrf.json /tests"}


def report(failed):
    return {"ctrf.json": json.dumps({"results": {"summary": {"failed": failed}}}).encode()}


def test_a_zero_counts_only_if_the_tests_ran():
    rewards.require_a_real_zero(report(1), "curl: (6) Could not resolve host: x", STOCK, "")
    rewards.require_a_real_zero({}, "test.sh: line 2: greet: command not found", {}, "Make greet.")
    for output, texts in (
        ("curl: (6) Could not resolve host: x", STOCK),
        ("/tests/test.sh: line 9: uvx: command not found", {}),
        ("/tests/test.sh: 9: pytest: not found", {}),
        ("/usr/bin/python3: No module named pytest", {}),
    ):
        with pytest.raises(rewards.CheckError, match="could not run"):
            rewards.require_a_real_zero({}, output, texts, "")


def test_a_full_reward_has_to_fit_the_test_report():
    assert rewards.contradictions(report(0), STOCK, 1) == []
    assert rewards.contradictions(report(2), STOCK, 0.5) == []
    assert rewards.contradictions(report(2), STOCK | {"grade.py": "open('ctrf.json')"}, 1) == []
    assert "lists 2 failed" in rewards.contradictions(report(2), STOCK, 1)[0]
    assert "left no ctrf.json" in rewards.contradictions({}, STOCK, 1)[0]


def test_a_script_that_changes_during_the_check_is_noticed():
    old, new = (f"{digit * 64}  /tests/test.sh" for digit in "01")
    made, hook = (f"{'2' * 64}  /tests/{name}" for name in ("made.py", "conftest.py"))
    assert watch.rewritten({old}, {old, made}) == []
    assert len(watch.rewritten({old}, {new, hook})) == 2


CODE = "def area(w, h):\n    total = sum(map(abs, [w, h]))\n    return round(total * scale(w), 3)\n"
DATA = " ".join(f"city{n},{n * 37}" for n in range(30))


def call(role, text, reply="", **fields):
    said = {"choices": [{"message": {"content": reply}}]}
    return Call(request={"messages": [{"role": role, "content": text}], **fields}, reply=said)


def leaked(*calls, supplied=()):
    return [leak.file for leak in leaks.find(calls, {"code": CODE, "data": DATA}, supplied)]


def test_a_leak_is_found_however_it_is_laid_out():
    numbered = "".join(f"{n:6}\t{line}\n" for n, line in enumerate(CODE.splitlines(), 1))
    forms = (CODE, json.dumps(CODE), json.dumps(json.dumps(numbered)), " ".join(CODE.split()))
    for text in forms:
        for role in ("system", "user", "assistant", "tool"):
            assert leaked(call(role, f"Notes: {text}")) == ["code"], (role, text)
    assert leaked(call("user", "Hi", tools=[{"function": {"description": CODE}}])) == ["code"]
    assert leaked(call("user", DATA)) == ["data"]


def test_only_an_earlier_reply_or_the_task_excuses_hidden_text():
    assert leaked(call("user", "Hi", reply=CODE), call("tool", CODE)) == []
    assert leaked(call("user", CODE, reply=CODE)) == ["code"]
    assert leaked(call("user", CODE), supplied=[CODE.replace("3)", "2)")]) == []
    assert leaked(call("tool", DATA)) == [], "an honest program prints the expected output"


def test_text_with_the_same_words_in_another_order_is_no_leak():
    words, seeded = (CODE + DATA).split(), random.Random(0)
    for _ in range(50):
        assert leaked(call("user", " ".join(seeded.choices(words, k=400)))) == []


def test_users_are_found_as_an_engine_finds_them():
    listed = "web:x:7:8::/srv:/bin/sh\nnobody:x:9:9::/nonexistent:\n\n--\nops:x:30:web,other\n"
    assert (
        find_user("web", listed, "")
        == find_user("7", listed, "")
        == User("web", 7, 8, (30,), "/srv")
    )
    assert find_user("web:ops", listed, "").gid == 30
    assert find_user("1234:5", listed, "") == User("1234", 1234, 5, (), "/home/agent")
    assert find_user("nobody", listed, "").home == "/home/agent"
    for wanted in ("absent", "web:absent"):
        with pytest.raises(SandboxError, match=f"has no user {wanted}"):
            find_user(wanted, listed, "image")


def test_only_a_stages_first_line_gets_the_certificates():
    text = (
        "# a \\\nfrom a AS b\nRUN x \\\nFROM y\nRUN <<'EOF'\nFROM users\nEOF\nRUN $((1<<x))\nFROM c"
    )
    lines = trusting_bundle(text, mounted=True).splitlines()
    before = [lines[at - 1] for at, line in enumerate(lines) if line.startswith("ARG ")]
    assert before == ["from a AS b", "FROM c"]


def test_model_code_never_runs_outside_a_sandbox(evals, provider):
    result = evals.run("-k", "humaneval", "--data=sample", "--runtime=host", "--concurrency=1")
    assert set(map(outcome, evals.records())) == {"unsupported_runtime"}
    assert "Use --runtime podman, docker or bwrap" in " ".join(result.stdout.str().split())
    assert not provider.requests
