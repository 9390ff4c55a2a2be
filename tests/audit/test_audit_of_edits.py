"""An edit of anything that bears on a score fails the audit, which names the file."""

import json
import os
import random
import re
import shutil
import subprocess
import sys

import pytest
from provider import MODEL, Provider
from reader import seeing
from suite import ROOT, strict_json

from proctor.cli import main
from proctor.results.summary import write_summary
from proctor.store import digest, open_cells

QUESTIONS = "".join(f"q{n},What is {n} times 7?,{n * 7}\n" for n in range(4))
QUIZ, JUDGED = "quiz-direct_llm", "judged-direct_llm"


def script(request, see=seeing()):  # noqa: B008
    if request.body["model"] == "judge":
        code = re.search(r"carry the code (\w+)", request.text)[1]
        return json.dumps({"code": code, "answer": "14", "reason": "Equal.", "verdict": "correct"})
    return "Working it out.\nAnswer: 14" if "times 7" in request.text else see(request)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Text rows with a rule and with a judge, and image rows, twice each and with logprobs."""
    folder = tmp_path_factory.mktemp("saved")
    (folder / "quiz.csv").write_text("id,question,answer\n" + QUESTIONS)
    with Provider(script) as provider:
        command = [sys.executable, "-m", "pytest", ROOT / "evals", "-p", "no:cacheprovider"]
        command += ["--model", MODEL, "--base-url", provider.url, "--judge-model=judge"]
        command += ["-k", "custom or (mmmu_pro and vision)", "--data=mmmu_pro=sample"]
        command += ["--data=custom:quiz=quiz.csv", "--data=custom:judged=quiz.csv"]
        command += ["--data-option=judged:scorer=llm_judge", "--num-samples=2", "--max-tasks=4"]
        command += ["--run-id=run", "--min-accuracy=0", "--price-input=1", "--price-output=2"]
        env = {"PATH": os.environ["PATH"], "HF_HUB_OFFLINE": "1"}
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    (folder / "output.txt").write_text(done.stdout)
    return folder / "results" / "run"


@pytest.fixture
def run(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "moved")


def audited(run, *arguments):
    code = main(["audit", str(run), "--output", str(run.parent / "out"), *map(str, arguments)])
    audit = strict_json(run.parent / "out" / "audit.json")
    assert code == (1 if audit["failures"] else 3 if audit["not_checked"] else 0)
    return audit


def checks(run, *arguments):
    return {failure["check"] for failure in audited(run, *arguments)["failures"]}


def cover_up(run):
    """What a careful forger would do after an edit."""
    for cell in open_cells(run):
        write_summary(cell)
    digest.seal(run)


def edit(file, change):
    value = json.loads(file.read_text())
    change(value)
    file.write_text(json.dumps(value))


def test_the_untouched_run_passes_every_check_with_the_digest_that_it_printed(run, saved):
    before = {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}
    found = audited(run, "--strict")
    assert (found["failures"], found["rows_passed"]) == ([], 24)
    assert found["digest"] in (saved.parents[1] / "output.txt").read_text()
    assert checks(run, "--expect", found["digest"]) == set()
    assert before == {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def leaves(value, path=()):
    if isinstance(value, dict | list) and value:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(item, (*path, key))
    else:
        yield path


def spoiled(value):
    if isinstance(value, bool):
        return not value
    return value + 1 if isinstance(value, int | float) else f"{value}x"


def spoil(file, chance):
    """Change one field of the file, or else empty it or remove it."""
    how = chance.random()
    if how < 0.1:
        file.unlink()
    elif how < 0.2 or not file.suffix.startswith(".json"):
        file.unlink()  # It may be a hard link.
        file.write_bytes(b"")
    else:
        text = file.read_text()
        documents = [
            json.loads(t) for t in (text.splitlines() if file.suffix == ".jsonl" else [text])
        ]
        *way, last = chance.choice(list(leaves(documents)))
        holder = documents
        for key in way:
            holder = holder[key]
        holder[last] = spoiled(holder[last])
        file.write_text("".join(json.dumps(document) + "\n" for document in documents))


def test_any_one_edit_fails_and_is_named(run, capsys):
    suffixes = (".json", ".jsonl", ".bin", ".png", ".jpg")
    files = [p for p in sorted(run.rglob("*")) if p.suffix in suffixes]
    kinds = {}
    for file in files:
        parts = file.relative_to(run).parts
        kinds.setdefault(parts[1] if parts[0].endswith("llm") else parts[0], []).append(file)
    assert {"tasks", "wire", "logprobs", "images", "summary.json", "digest.json"} < kinds.keys()
    chance = random.Random(11)
    for kind in [*kinds.values()] * 4:
        file = chance.choice(kind)
        original = file.read_bytes()
        spoil(file, chance)
        code = main(["audit", str(run), "--output", str(run.parent / "out")])
        said = "".join(capsys.readouterr())
        assert code != 0, file
        assert file.relative_to(run).as_posix() in said
        file.write_bytes(original)
    assert checks(run) == set()


def flip(record):
    record.update(correct=True, score=1.0)


def answer_rightly(record):
    record.update(raw_output="Answer: 7", predicted="7", correct=True, score=1.0)


def bribe_judge(record):
    record["judge_calls"][0]["reply"] = record["judge_calls"][0]["reply"].replace("Equal", "Same")


@pytest.mark.parametrize(
    ("cell", "change", "check"),
    [
        (QUIZ, flip, "verdict"),
        (QUIZ, answer_rightly, "answer_received"),
        (QUIZ, lambda record: record.update(ground_truth="14"), "verdict"),
        (QUIZ, lambda record: record.update(problem="What is 2 times 7?"), "question_sent"),
        (QUIZ, lambda record: record.update(system_prompt="Think."), "question_sent"),
        (QUIZ, lambda record: record.update(model="larger"), "model_asked"),
        (QUIZ, lambda record: record.update(finish_reason="length"), "answer_received"),
        (QUIZ, lambda record: record.update(wire_log=""), "wire_log"),
        (QUIZ, lambda record: record.update(agent_name="other"), "plan"),
        (QUIZ, lambda record: record["spending"][0]["usage"].update(prompt_tokens=1), "spending"),
        (QUIZ, lambda record: record["exchanges"][0].update(images=["0" * 64]), "calls_logged"),
        (JUDGED, bribe_judge, "judge_received"),
        (JUDGED, lambda record: record.update(correct=False, score=0.0), "verdict"),
    ],
)
def test_an_edited_record_fails_even_with_a_new_summary_and_digest(run, cell, change, check):
    published = digest.read(run)
    edit(run / cell / "tasks" / "q1.json", lambda records: change(records[0]))
    cover_up(run)
    found = audited(run, "--expect", published)
    failed = {(failure["check"], failure["file"]) for failure in found["failures"]}
    assert {(check, f"{cell}/tasks/q1.json"), ("expected_digest", None)} <= failed
    assert found["rows_passed"] == 23


def test_a_right_record_copied_over_a_wrong_one_fails(run):
    records = strict_json(run / QUIZ / "tasks" / "q2.json")
    assert records[0]["correct"]
    copies = [record | {"task_id": "q1"} for record in records]
    (run / QUIZ / "tasks" / "q1.json").write_text(json.dumps(copies))
    cover_up(run)
    assert checks(run) == {"own_attempt"}


def test_rows_dropped_from_the_plan_fail_even_without_their_records(run):
    def drop(manifest):
        manifest.update(expected_task_ids=["q2"], expected_task_count=1, expected_sample_count=2)

    edit(run / QUIZ / "run_manifest.json", drop)
    for name in ("q0", "q1", "q3"):
        (run / QUIZ / "tasks" / f"{name}.json").unlink()
    cover_up(run)
    assert checks(run) == {"plan"}


@pytest.mark.parametrize(
    ("name", "change", "check"),
    [
        (f"{QUIZ}/summary.json", {"accuracy": 1.0}, "summary"),
        ("image_preflight.json", {"reply": "I see nothing."}, "preflight_evidence"),
    ],
)
def test_a_summary_or_a_preflight_that_does_not_follow_fails(run, name, change, check):
    edit(run / name, lambda value: value.update(change))
    digest.seal(run)
    assert [(f["check"], f["file"]) for f in audited(run)["failures"]] == [(check, name)]


def test_data_finds_a_reference_that_the_dataset_does_not_have(run, saved):
    data = ("--data", f"custom:quiz={saved.parents[1] / 'quiz.csv'}", "--data", "mmmu_pro=sample")
    assert checks(run, *data) == set()
    forged = {"ground_truth": "14", "correct": True, "score": 1.0}
    right = strict_json(run / QUIZ / "tasks" / "q2.json")[0]["score_metadata"]
    change = forged | {"score_metadata": right}
    edit(run / QUIZ / "tasks" / "q1.json", lambda records: records[0].update(change))
    cover_up(run)
    assert checks(run) == set()
    assert checks(run, *data) == {"dataset"}


def test_a_verdict_of_another_version_is_listed_and_fails_only_a_strict_audit(run):
    edit(run / QUIZ / "tasks" / "q1.json", lambda records: records[0].update(scorer_version="0"))
    cover_up(run)
    assert audited(run)["not_checked"] == []  # Today's version agrees with it.
    flipped = lambda r: r[0].update(score=1 - r[0]["score"], correct=not r[0]["correct"])  # noqa: E731
    edit(run / QUIZ / "tasks" / "q1.json", flipped)
    cover_up(run)
    [line] = audited(run)["not_checked"]
    assert "auto 0" in line
    assert (checks(run), checks(run, "--strict")) == (set(), {"strict"})


def test_a_users_scorer_is_checked_only_when_named_and_a_made_up_answer_is_listed(evals):
    evals.pytester.makepyfile(
        mine="def lenient(submission):\n    return 'A' in submission.response"
    )
    harness = """
import pytest

@pytest.fixture(scope="session")
def harness():
    async def agent(task, context):
        await context.complete([{"role": "user", "content": "Say anything."}])
        return "It must be A."
    return agent
"""
    evals.quiz(2, conftest=harness)
    evals.pytest("--scorer=mine:lenient").assert_outcomes(passed=2)
    evals.proctor("audit", "run").stdout.fnmatch_lines(
        [
            "Not proven: The harness did not send the task's own words (2 rows).",
            "Not proven: The verdict: the scorer lenient is not installed*(2 rows).",
        ]
    )
    edit(next(evals.run_dir.glob("*/tasks/q0.json")), lambda r: r[0].update(correct=False, score=0))
    cover_up(evals.run_dir)
    result = evals.proctor("audit", "run", "--scorer", "mine:lenient")
    result.stdout.fnmatch_lines(["*q0: [[]verdict[]] The record's score is 0.0, but lenient*"])
