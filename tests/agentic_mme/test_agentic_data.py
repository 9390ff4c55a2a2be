"""Reading the dataset's files."""

import json
import shutil

import pytest
from agentic_tasks import decode, needs, scene, write_task
from huggingface_hub import constants

from proctor.agentic_mme.benchmark import AgenticMme
from proctor.core.errors import DataError, ProctorError
from proctor.options import Options


def load(source, **options):
    (dataset,) = AgenticMme().load(source and str(source), Options.of(**options))
    return dataset


def edit(file, change):
    fields = json.loads(file.read_text())
    change(fields)
    file.write_text(json.dumps(fields))


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "Agentic-MME"
    write_task(root, 1, [needs("cut", "crop")])
    write_task(root, 2, level=2, images=[scene((10 + n, 10)) for n in range(11)])
    write_task(root, 10, level=3)
    for folder in ("image_cause", "search_url"):
        (root / folder).mkdir()
        (root / folder / "image_0001_1.png").write_text("evidence")
        (root / folder / "0001.json").write_text("evidence")
    return root


def test_a_folder_its_json_folder_and_one_file_give_the_same_tasks(root):
    whole = load(root)
    assert list(whole.ids.values()) == [f"agentic_mme_{n}" for n in ("0001", "0002", "0010")]
    assert load(root / "json").info.fingerprint == whole.info.fingerprint
    assert load(root.parent).info.fingerprint == whole.info.fingerprint
    task = load(root / "json/0002.json").task(0)
    assert [decode(image.read()).width for image in task.attachments] == list(range(10, 21))
    assert (task.prompt, task.reference) == ("Question 2?", "Oslo")


def test_a_harness_gets_no_evidence_and_no_checkpoint(root):
    task = load(root).task(0)
    assert [decode(image.read()).size for image in task.attachments] == [(200, 100)]
    assert task.without_answer().metadata == {"level": "L1", "category": "Life"}
    assert "cut" in str(task.rubric)


def test_the_default_is_the_hub_dataset_which_its_cache_can_serve(root, tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    with pytest.raises(DataError, match="Crystal1047/Agentic-MME"):
        load(None)
    shutil.copytree(
        root, tmp_path / "hub/datasets--Crystal1047--Agentic-MME/snapshots" / ("a" * 40)
    )
    info = load(None).info
    assert (info.revision, info.fingerprint) == ("a" * 40, load(root).info.fingerprint)


def test_filters_keep_row_numbers_and_the_fingerprint(root):
    some = load(root, agentic_level="2,3", data_category="life")
    assert (list(some.ids), some.info.fingerprint) == ([1, 2], load(root).info.fingerprint)
    with pytest.raises(DataError, match="categories Life"):
        load(root, data_category="Finance")


def test_unknown_keys_nulls_and_other_spellings_are_accepted(root):
    def loosen(fields):
        fields["meta"] |= {"level": "L2", "turncase": "single_turn"}
        fields["input"]["image"] = "images/wrong.gif"
        fields["process_evaluation"]["checkpoints"][0] |= {"answer_check": None, "novel": [1]}
        fields["process_evaluation"]["efficiency"] = {"reference_tool_calls": "2"}

    file = root / "json/0001.json"
    edit(file, loosen)
    file.write_text(file.read_text(), encoding="utf-16")
    (root / "images/image_0001.png").rename(root / "images/image_0001.JPG")
    task = load(root).task(0)
    assert (task.metadata["level"], len(task.attachments[0].read()) > 0) == ("L2", True)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda f: f.pop("input"), "no input.prompt"),
        (lambda f: f["golden_answer"].update(value=" "), "no golden_answer.value"),
        (lambda f: f["meta"].update(level=4), "meta.level is 4"),
        (
            lambda f: f["process_evaluation"]["checkpoints"][0].pop("axis"),
            r"`axis`.*checkpoints\[0\]",
        ),
        (lambda f: f["process_evaluation"]["checkpoints"][0].update(visual_check={}), "`question`"),
    ],
)
def test_a_missing_field_is_named_with_its_file(root, change, words):
    edit(root / "json/0001.json", change)
    with pytest.raises(DataError, match=f"0001.json.*{words}"):
        load(root / "json/0001.json")


@pytest.mark.parametrize("text", ["", "{", "[1, 2]", "[" * 10**5, " " * 6_000_000], ids=len)
def test_a_file_that_is_no_task_is_named(root, text):
    (root / "json/0010.json").write_text(text)
    dataset = load(root)
    assert len(dataset.ids) == 3
    (warning,) = dataset.info.warnings
    assert "1 of 3" in warning
    assert "0010.json" in warning


def test_one_odd_file_is_its_own_rows_error(root, evals, provider):
    edit(root / "json/0010.json", lambda fields: fields["meta"].update(level=4))
    provider.script = lambda request: "<answer>Oslo</answer>"
    evals.run("-k", "agentic_mme", f"--data=agentic_mme={root}").assert_outcomes(passed=2, errors=1)
    (odd,) = (record for record in evals.records() if record["error"])
    assert (odd["task_id"], odd["score"], odd["exchanges"]) == ("agentic_mme_0010", None, [])
    assert "0010.json: meta.level is 4" in odd["error"]["error"]


async def test_a_missing_image_fails_its_own_row(agentic):
    write_task(agentic.folder / "data", 1)
    write_task(agentic.folder / "data", 2)
    (agentic.folder / "data/images/image_0001.png").unlink()
    record = await agentic.attempt("atomic", "unused")
    assert "image_0001.png" in record.error.error
    (agentic.folder / "data/images/image_0002.png").unlink()
    with pytest.raises(DataError, match="has no images"):
        load(agentic.folder / "data")


def test_track_a_without_a_judge_is_refused_before_any_call():
    with pytest.raises(ProctorError, match="--judge-model"):
        load("sample", agentic_track="A")
