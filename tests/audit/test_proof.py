"""Proven, wrong and not proven; and a pack that a reviewer can check with only the data."""

import json
import random
import shutil
import zipfile
import zlib

import pytest
from provider import Fail, in_turn

from proctor.audit import pack
from proctor.cli import main

HARNESS = """
@pytest.fixture(scope="session")
def harness():
    async def agent(task, context):
        async def ask(messages=context.messages()):
            return (await context.complete(messages)).text
        {}
    return agent
"""
HELLO = "[{'role': 'user', 'content': 'Hello'}]"


@pytest.mark.parametrize(
    ("code", "reply", "proven"),
    [
        (f"await ask({HELLO}); return 'A'", "Answer: A", False),
        ("await ask(); return 'A'", "Answer: B", False),
        ("await ask(); return 'The answer is A.'", "Answer: B", False),
        ("await ask(); await ask(); return 'The answer is A.'", "Answer: A", True),
        ("return json.loads(await ask())['choice']", '{"why": "B is not", "choice": "A"}', True),
    ],
)
def test_an_answer_is_proven_only_if_a_reply_gives_it(evals, provider, code, reply, proven):
    evals.quiz(1, "import json" + HARNESS.format(code))
    provider.script = lambda request: reply
    result = evals.pytest()
    result.assert_outcomes(passed=1)
    assert ("NOT PROVEN" not in result.stdout.str()) == proven
    assert evals.proctor("audit", "run").ret == (0 if proven else 3)
    assert ("Not proven" not in evals.proctor("leaderboard", "run").stdout.str()) == proven


def test_nothing_seals_an_edited_run_again(evals, provider):
    evals.quiz(2)
    evals.pytest()
    file = next(evals.run_dir.glob("*/tasks/q0.json"))
    file.write_text(file.read_text().replace('"rationale": "', '"rationale": "Edited. '))
    for refused in (evals.proctor("rescore", "run"), evals.pytest(), evals.proctor("pack", "run")):
        assert "cannot be sealed again" in refused.stderr.str()
    file.unlink()
    evals.pytest().stdout.fnmatch_lines(["*NOT PROVEN: files were changed or lost*"])
    assert evals.proctor("audit", "run").ret == 1


def test_a_scorer_that_is_not_deterministic_is_named(evals):
    evals.quiz(6)
    evals.pytester.makepyfile(dice="import random\ndef roll(submission): return random.random()")
    evals.pytest("--scorer=dice:roll")
    result = evals.proctor("audit", "run", "--scorer=dice:roll")
    assert (result.ret, "roll gives one reply different verdicts" in result.stdout.str()) == (
        3,
        True,
    )


OWN = """
from proctor import Benchmark, load_questions, rows

class Mine(Benchmark):
    name = "mine"
    def load(self, source, options):
        return load_questions(source, options)

@rows(Mine())
async def test_mine(task, harness, grade):
    assert (await grade(task, harness)).correct
"""


def test_the_rows_of_a_benchmark_in_a_test_file_can_be_audited(evals):
    evals.quiz(1)
    evals.pytester.makepyfile(test_mine=OWN)
    (rows := evals.path / "rows.csv").write_text("question,answer\nOne?,A\n")
    evals.pytest("--data=mine=rows.csv").assert_outcomes(passed=2)
    data = ["--data=mine=rows.csv", "--data=quiz=test_quiz.py"]
    assert evals.proctor("audit", "run", *data).ret == 0
    rows.write_text("question,answer\nOne?,B\n")
    assert evals.proctor("audit", "run", *data).ret == 1


QUESTION = "Which of these secret words may never be published anywhere at all, number"
DATA = "--data=custom=rows.jsonl"


@pytest.fixture
def packed(evals, provider):
    from proctor.witness.preflight import number_picture

    (evals.path / "a.png").write_bytes(number_picture(7))
    rows = [{"question": f"{QUESTION} {n}?", "answer": "A", "image": "a.png"} for n in range(3)]
    (evals.path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (evals.path / "mine.jinja").write_text("Think. {{ question }}")
    models = '[[models]]\nname = "ours"\nmodel = "scripted"\ntemperature = 0.3\n'
    (evals.path / "models.toml").write_text(models)
    provider.script = lambda request: f"You ask: {request.text}\nAnswer: A"
    flags = ["--prompt-template=mine.jinja", "--models=models.toml", "--model=ours"]
    evals.run("-k", "custom", DATA, *flags, "--num-samples=2").assert_outcomes(passed=6)
    assert evals.proctor("pack", "run", "-o", "out/run.zip").ret == 0
    for name in ("mine.jinja", "models.toml"):
        (evals.path / name).unlink()
    shutil.rmtree(evals.path / "results")
    provider.script = in_turn(Fail(500))
    return evals.path / "out" / "run.zip"


def test_a_pack_is_proven_read_and_replayed_with_only_its_data(evals, provider, packed):
    asked = len(provider.requests)
    assert evals.proctor("audit", packed, DATA).ret == 0
    assert QUESTION in evals.proctor("report", packed, DATA, "--jsonl", "-").stdout.str()
    again = evals.proctor("run", "-k", "custom", DATA, "--replay", packed)
    again.assert_outcomes(passed=6)
    assert len(provider.requests) == asked

    with zipfile.ZipFile(packed) as archive:
        assert not any(b"secret words" in archive.read(name) for name in archive.namelist())
    assert evals.proctor("audit", packed).ret == 3
    public = evals.proctor("report", packed, "--jsonl", "-")
    assert ("100.0%" in public.stderr.str(), QUESTION in public.stdout.str()) == (True, False)
    rows = evals.path / "rows.jsonl"
    rows.write_text(rows.read_text().replace("number 1", "number 9"))
    evals.proctor("audit", packed, DATA).stderr.fnmatch_lines(["*does not open with this data*"])


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("mmmu_pro", "--data-config=standard10 --data-config=standard4 --prompt-style=cot,direct"),
        ("mmmu_pro", "--data-option=mmmu_pro:data-config=standard4"),
        ("gpqa", "--option-seed=3 --few-shot=1 --max-tasks=2 --shuffle=5"),
        ("hle", "--text-only"),
    ],
)
def test_the_data_is_read_again_as_the_run_read_it(evals, name, flags):
    data = f"--data={name}=sample"
    evals.run("-k", name, data, "--no-preflight", *flags.split())
    assert evals.proctor("pack", "run", "-o", "run.zip").ret == 0
    assert evals.proctor("audit", "run.zip", "--strict", data).ret == 0


def test_a_damaged_or_hostile_pack_is_refused(evals, packed, capsys, monkeypatch, tmp_path):
    whole, chance = packed.read_bytes(), random.Random(0)
    with zipfile.ZipFile(packed) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}

    def refusal(changed):
        with zipfile.ZipFile(packed, "w", zipfile.ZIP_STORED) as archive:
            for name, data in (members | changed).items():
                archive.writestr(name, data)
        assert main(["audit", str(packed), DATA]) == 2
        return capsys.readouterr().err

    lying = members["contents.json"].replace(b'"valid_scored",1.0', b'"valid_scored",0.0', 1)
    assert "not its run's" in refusal({"contents.json": lying})
    assert "damaged" in refusal({"run": members["run"][:-1] + b"?"})
    for files, words in [
        ({"../../out": b"x"}, "names the path"),
        ({"big": bytes(2**27)}, "far more"),
    ]:
        inner = zlib.compress(pack.msgspec.msgpack.encode((files, {})))
        with monkeypatch.context() as patched:
            patched.setattr(pack, "AESGCM", lambda key, inner=inner: Forged(inner))
            assert words in refusal({})
    for _ in range(15):
        at = chance.randrange(len(whole))
        packed.write_bytes(chance.choice([whole[:at], whole[:at] + bytes(40) + whole[at + 40 :]]))
        assert main(["audit", str(packed), DATA]) in (0, 2)


class Forged:
    """Stands for parts that someone with the dataset has encrypted."""

    def __init__(self, inner):
        self.decrypt = lambda *given: inner
