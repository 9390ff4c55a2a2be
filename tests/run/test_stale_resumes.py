"""A resume passes nothing stale, hides no second try, and can take its settings from the run."""

import json
import os
import re
import shlex
import signal
import subprocess

import pytest
from PIL import Image
from provider import HANG, MODEL, Fail
from suite import strict_json

from proctor.store import logprobs

BOT = """
async def agent(task, context):
    return (await context.complete(context.messages())).text
"""
ROWS = """
from proctor import Attachment, Task, rows

TASKS = [
    Task("same", "Same?", "A"),
    Task("drawn", "Drawn?", "A", attachments=(Attachment.from_file("a.png"),)),
    Task("tagged", "Tagged?", "A", metadata={"level": 1}),
    Task("judged", "Judged?", "A", rubric={"tone": "kind"}),
    Task("asked", "Asked?", "A"),
]

@rows(TASKS, name="quiz")
async def test_quiz(task, harness, grade):
    record = await grade(task, harness)
    assert record.correct
"""


def edit(file, old, new):
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def manifest(evals):
    return strict_json(next(evals.run_dir.glob("*/run_manifest.json")))


def test_an_edited_harness_is_refused_by_name_but_a_comment_is_not(evals, provider):
    evals.quiz(2)
    (bot := evals.path / "bot.py").write_text(BOT)
    evals.pytest("--harness=bot:agent").assert_outcomes(passed=2)
    edit(bot, "    return", "    # Just ask.\n    return")
    evals.pytest("--harness=bot:agent").assert_outcomes(passed=2)
    edit(bot, "    return", "    return 'I am broken' or")
    result = evals.pytest("--harness=bot:agent", "-n2")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(
        [
            "*the harness agent, on the row q*: 1 recorded call was not made*",
            "*--reuse run --run-id run-2",
        ]
    )
    assert len(provider.requests) == 2


HIDDEN_CHANGES = {
    "a file": ("words = open('words.txt').read()", "words.txt", "kind", "curt"),
    "a late import": ("from pkg.prompts import WORDS as words", "pkg/prompts.py", "kind", "rough"),
    "its answer": ("words = ''", "bot.py", ").text", ").text.replace('A', 'B')"),
    "its model's calls": ("words = ''", "bot.py", "    return", "    await ask()\n    return"),
}
ASKING = """
import datetime, uuid

async def agent(task, context):
    {}
    stamp = f"{{datetime.datetime.now()}} {{uuid.uuid4()}} {{datetime.date.today()}}"
    system = {{"role": "system", "content": words + stamp}}
    ask = lambda: context.complete([system, *context.messages()])
    return (await ask()).text
"""


@pytest.mark.parametrize("what", HIDDEN_CHANGES)
def test_a_change_anywhere_is_seen_by_running_and_new_rows_do_not_join_old(evals, provider, what):
    line, file, old, new = HIDDEN_CHANGES[what]
    evals.quiz(
        4,
        "\n@pytest.fixture(scope='session')\ndef harness():\n    import bot\n    return bot.agent",
    )
    evals.pytester.makepyfile(bot=ASKING.format(line), **{"pkg/prompts": "WORDS = 'Be kind. '"})
    (evals.path / "words.txt").write_text("Be kind. ")
    for _ in range(2):
        evals.pytest("--dataset-index=2,3").assert_outcomes(passed=2)
    edit(evals.path / file, old, new)
    result = evals.pytest("--dataset-index=0,1")
    assert (result.ret, len(provider.requests), len(evals.records())) == (1, 2, 2)
    result.stdout.fnmatch_lines(["*the harness agent, on the row q*"])


@pytest.mark.parametrize("workers", [0, 2])
def test_two_tests_or_harnesses_of_one_name_never_share_a_cell(evals, provider, workers):
    evals.quiz(1)
    suite = (evals.path / "test_quiz.py").read_text()
    evals.pytester.makepyfile(**{f"{team}/test_evals": suite for team in ("billing", "support")})
    evals.pytester.makepyfile(one=BOT, two=BOT)
    for arguments in (["billing", "support"], ["test_quiz.py", "--harness=one:agent,two:agent"]):
        result = evals.pytest(*arguments, "--import-mode=importlib", f"-n{workers}")
        assert "would share the cell" in result.stdout.str() + result.stderr.str()
        assert result.ret != 0
    assert provider.requests == []


def test_a_users_own_assertion_is_never_taken_for_a_wrong_answer(evals, provider):
    evals.quiz(1)
    evals.pytester.makepyfile(rules="def polite(record):\n    assert 'please' in record.raw_output")
    edit(evals.path / "test_quiz.py", "assert_gates(record)", "__import__('rules').polite(record)")
    provider.script = lambda request: "Answer: B"
    evals.pytest("--min-accuracy=0").assert_outcomes(failed=1, passed=1)


def test_changed_rows_are_all_named_before_anything_is_sent(evals, provider):
    evals.quiz()
    (suite := evals.path / "test_quiz.py").write_text(ROWS)
    Image.new("RGB", (40, 40), "red").save(evals.path / "a.png")
    evals.pytest("--no-preflight").assert_outcomes(passed=5)
    Image.new("RGB", (40, 40), "blue").save(evals.path / "a.png")
    edit(suite, '"level": 1', '"level": 22')
    edit(suite, "kind", "curt")
    result = evals.pytest("--no-preflight", "--task=same", "--num-samples=2")
    [line] = [line for line in result.errlines if "the rows" in line]
    assert set(re.findall(r"\w+", line)[2:-2]) == {"drawn", "tagged", "judged"}
    assert len(provider.requests) == 5

    edit(suite, "Asked?", "Asked again?")
    result = evals.pytest("--no-preflight")
    result.stderr.fnmatch_lines(["*the rows drawn, tagged, judged, asked of quiz"])
    offered = shlex.split(next(line for line in result.errlines if "--reuse" in line))
    evals.pytester.runpytest_subprocess(*offered[1:]).assert_outcomes(passed=5)
    assert sorted(request.text for request in provider.requests[5:]) == ["Asked again?", "Drawn?"]


def test_a_task_that_its_test_changes_resumes_until_the_change_changes(evals, provider):
    evals.quiz(2)
    suite = evals.path / "test_quiz.py"
    edit(suite, "    record =", "    task = replace(task, prompt=task.prompt + '!')\n    record =")
    edit(suite, "import pytest", "from dataclasses import replace")
    evals.pytest()
    evals.pytest().assert_outcomes(passed=2)
    edit(suite, "'!'", "'!!'")
    result = evals.pytest()
    result.stdout.fnmatch_lines(["*the row q0 of quiz"])
    assert (result.ret, len(provider.requests)) == (1, 2)


def test_an_edited_scorer_scores_again(evals, provider):
    evals.quiz(2)
    (rule := evals.path / "rule.py").write_text("def fair(submission):\n    return True")
    evals.pytest("--scorer=rule:fair").assert_outcomes(passed=2)
    edit(rule, "True", "False")
    evals.pytest("--scorer=rule:fair").assert_outcomes(failed=2)
    assert len(provider.requests) == 2


def test_a_reference_that_the_scorer_cannot_use_stops_the_run_first(evals, provider):
    (evals.path / "rows.csv").write_text("id,question,answer\nsum,2+2?,4\ncity,Capital?,Lima\n")
    result = evals.run("-k", "custom", "--data=custom=rows.csv", "--scorer=numeric")
    assert (result.ret, provider.requests) == (pytest.ExitCode.USAGE_ERROR, [])
    result.stderr.fnmatch_lines(["*these rows cannot be used*", "  city: *"])


def test_a_second_try_is_kept_whole_and_counted(evals, provider):
    evals.quiz(2)
    provider.script = lambda request: "Answer: A" if "0" in request.text else "Answer: B"
    evals.pytest()
    first = evals.records()[1]
    provider.script = lambda request: "Answer: A"
    result = evals.pytest("--lf", "--redo-all", "-n2")
    result.stdout.re_match_lines([r"(?i).*first.try.*50\.0%"])
    [earlier] = evals.records()[1]["earlier_attempts"]
    assert (earlier["score"], earlier["answered"]) == (0, True)
    kept = evals.run_dir / earlier["kept_at"]
    assert strict_json(kept) == first
    assert "B" in [token.token for _, token in logprobs.read(kept.parent / "logprobs/q1.bin")]
    assert evals.proctor("audit", "run").ret == 0


@pytest.mark.parametrize("ending", ["bad key", "kill"])
def test_redo_all_replaces_a_record_only_with_an_answer(evals, provider, ending):
    evals.quiz(2)
    evals.pytest()
    before = evals.records()
    if ending == "kill":
        provider.script = lambda request: HANG
        run = evals.start("--redo-all")
        assert provider.wait_for(lambda: len(provider.requests) == 4)
        os.killpg(run.pid, signal.SIGKILL)
        run.communicate()
    else:
        provider.script = lambda request: Fail(401, "bad key")
        assert evals.pytest("--redo-all").ret == 1
    asked = len(provider.requests)
    evals.pytest().assert_outcomes(passed=2)
    assert [r | {"spending": 0} for r in evals.records()] == [r | {"spending": 0} for r in before]
    assert (len(provider.requests), list(evals.run_dir.glob("*/replac*"))) == (asked, [])
    assert evals.proctor("audit", "run").ret == 0


@pytest.mark.parametrize("workers", [0, 2])
def test_a_run_id_alone_resumes_with_the_saved_settings(evals, provider, workers):
    (evals.path / "rows.csv").write_text("question,answer\nOne?,A\nTwo?,A\nThree?,A\n")
    provider.script = lambda request: Fail(400) if "Two" in request.text else "Answer: A"
    chosen = ["-k", "custom", "--data=custom=rows.csv", "--temperature=0.5", "--no-stream"]
    evals.proctor("run", *evals.arguments(*chosen, "--max-tasks=2"))
    provider.script = lambda request: "Answer: A"
    result = evals.proctor("run", "--run-id", "run", f"-n{workers}")
    result.assert_outcomes(passed=2)
    result.stdout.fnmatch_lines(["Resuming with the run's saved settings: *--temperature=0.5*"])
    [again] = provider.requests[2:]
    assert again.body in [request.body for request in provider.requests[:2]]


def test_the_command_and_its_origin_are_saved_and_no_secret_is(evals, provider):
    evals.quiz(2)
    git = ["git", "-c", "user.name=a", "-c", "user.email=a@example.invalid"]
    for words in (["init", "-q"], ["add", "test_quiz.py"], ["commit", "-qm", "Add a quiz"]):
        subprocess.run([*git, *words], check=True)
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], text=True).strip()
    secrets = ["pass-1234567", "head-1234567", "body-1234567"]
    flags = [
        "--base-url=" + provider.url.replace("//", f"//me:{secrets[0]}@"),
        *("--header", f"api-key={secrets[1]}"),
        "--extra-body=" + json.dumps({"api_key": secrets[2]}),
        "--endpoint-label=the lab",
    ]
    provider.script = lambda request: Fail(400) if "1" in request.text else "Answer: A"
    result = evals.pytest(*flags)
    result.stdout.fnmatch_lines(["Digest:  sha256:*", "Resume:  pytest *<redacted>*--run-id=run"])
    files = [
        path.read_text(errors="replace") for path in evals.run_dir.rglob("*") if path.is_file()
    ]
    assert not [s for s in secrets for text in (result.stdout.str(), *files) if s in text]
    [session] = manifest(evals)["sessions"]
    assert (session["git_commit"], session["endpoint"]) == (commit, "the lab")
    assert session["proctor_version"]
    assert {"pytest", MODEL} <= set(session["command"])
    alone = evals.pytester.runpytest_subprocess("--run-id=run")
    alone.stderr.fnmatch_lines(["*was not saved, since it may hold a secret. Give it again."])


def test_a_resume_with_nothing_to_do_leaves_the_digest_and_reports_alike(evals, provider):
    evals.quiz(4, "    assert record.raw_output != 'A'\n")
    replies = ["Answer: B", "A", "Answer: A", "Answer: A"]
    provider.script = lambda request: replies[int(request.text.split()[1][0])]

    def run():
        result = evals.pytest("--junit-xml=out.xml")
        result.assert_outcomes(passed=2, failed=2)
        result.stdout.fnmatch_lines([">*assert record.raw_output != 'A'", "FAILED*q0*wrong: 'B'*"])
        cases = re.findall(r"<property .*?/>|<failure", (evals.path / "out.xml").read_text())
        return cases, re.search("Digest: .*", result.stdout.str())[0]

    assert run() == run()
