import base64
import csv
import shutil
import subprocess
import sys

import pytest
from rows_for_tests import load, load_all, png, tasks, vision_row, write_jsonl, write_parquet

from proctor.benchmarks.mmmu_pro import MmmuPro
from proctor.core.errors import AttemptError, DataError
from proctor.data.images.prepare import prepare

STANDARD = {
    "id": "test_Music_1",
    "question": "Which matches <image 2>? Look at <image 2> again.",
    "options": str(["<image 3>", "<image 1>", "neither", "both", "cannot tell"]),
    "explanation": "It is E.",
    "answer": "E",
    "subject": "Music",
    "topic_difficulty": "Hard",
    **{f"image_{n}": {"bytes": png(n), "path": None} if n < 5 else None for n in range(1, 8)},
}


@pytest.fixture
def snapshot_folder(tmp_path):
    folder = tmp_path / "MMMU_Pro"
    for shard, numbers in enumerate((range(7), range(7, 10))):
        name = f"vision/test-0000{shard}-of-00002.parquet"
        write_parquet(folder / name, list(map(vision_row, numbers)))
    write_parquet(folder / "standard (4 options)/test-00000-of-00001.parquet", [STANDARD])
    (folder / "standard (10 options)").mkdir()
    return folder


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("mmmu_pro", {}),
        ("mmmu_pro", {"prompt_style": "direct"}),
        ("mmmu_pro", {"data_config": "standard (10 options)"}),
        ("mmmu_pro", {"data_config": "standard (4 options)", "prompt_style": "direct"}),
        ("hle", {}),
        ("imo_answerbench", {}),
        ("custom", {}),
        ("custom", {"prompt_style": "direct"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "-".join(value.values()),
)
def test_prompts(name, options, snapshot):
    dataset = load(name, "sample", **options)
    *_, before_last, last = tasks(dataset)
    assert dataset.info.is_sample
    assert snapshot == [
        {
            "row": f"{task.id} {dataset.setting} -> {task.reference}",
            "system": task.system_prompt,
            "user": task.prompt,
            "images": [f"{a.name} {a.label} {prepare(a).size}" for a in task.attachments],
        }
        for task in (before_last, last)
    ]


def test_vision_sends_the_screenshot_and_none_of_the_text(snapshot_folder):
    dataset = load("mmmu_pro", snapshot_folder)
    assert list(dataset.ids.values()) == [f"mmmu_pro_test_Art_{n}" for n in range(10)]
    assert (dataset.setting, dataset.info.source) == ("vision", "MMMU_Pro")
    for number, task in enumerate(tasks(dataset)):
        assert [(a.name, a.read()) for a in task.attachments] == [("image_1", png(number))]
        assert task.options == ("red", "green", "blue")
        assert "green" not in task.prompt


def test_tokens_bind_by_number_also_in_options(snapshot_folder):
    (task,) = tasks(load("mmmu_pro", snapshot_folder, data_config="standard (4 options)"))
    assert [(a.label, a.read()) for a in task.attachments] == [
        (f"<image {n}>", png(n)) for n in (2, 3, 1)
    ]
    assert "A. <image 3>\nB. <image 1>" in task.prompt
    assert task.reference == "E"
    assert task.metadata == {
        "data_config": "standard (4 options)",
        "subject": "Music",
        "level": "Hard",
    }


def test_a_token_without_an_image_is_an_error_of_its_row(tmp_path):
    path = write_parquet(tmp_path / "r.parquet", [STANDARD | {"question": "See <image 6>."}])
    with pytest.raises(AttemptError, match="refers to <image 6>"):
        prepare(load("mmmu_pro", path).task(0).attachments[0])


@pytest.mark.parametrize(
    ("listed", "answer", "count"),
    [("['a', 'b']", "B", 2), (str(list("abcdefghijkl")), "L", 12), ("[['a', 'b', 'c']]", "B", 3)],
)
def test_rows_have_two_to_twelve_options(tmp_path, listed, answer, count):
    row = {"id": "x", "question": "?", "options": listed, "answer": answer}
    assert len(load("mmmu_pro", write_jsonl(tmp_path / "r.jsonl", [row])).task(0).options) == count


def test_an_answer_beyond_the_options_is_never_scored(tmp_path):
    path = write_parquet(tmp_path / "r.parquet", [STANDARD | {"answer": "F"}])
    with pytest.raises(DataError, match="row 1: the answer 'F' is none of its 5"):
        load("mmmu_pro", path).task(0)


def test_a_snapshot_with_missing_parts_says_so(snapshot_folder):
    with pytest.raises(DataError, match=r"'standard \(10 options\)': that folder is empty"):
        load("mmmu_pro", snapshot_folder, data_config="standard10")
    with pytest.raises(DataError, match="no config 'visual'"):
        load("mmmu_pro", snapshot_folder, data_config="visual")
    next(snapshot_folder.glob("vision/*1-of*")).unlink()
    with pytest.raises(DataError, match="1 of the 2 files"):
        load("mmmu_pro", snapshot_folder)
    for file in list(snapshot_folder.rglob("*.parquet")):
        file.unlink()
    with pytest.raises(DataError, match="its folders are empty"):
        load("mmmu_pro", snapshot_folder)


def test_one_file_is_never_passed_off_as_another_config(snapshot_folder):
    path = next(snapshot_folder.glob("standard*/*.parquet"))
    assert load("mmmu_pro", path).setting == "standard4"
    mislabelled = load("mmmu_pro", path, data_config="standard10")
    assert "look like 'standard (4 options)'" in mislabelled.info.warnings[0]
    with pytest.raises(DataError, match="rows of the standard setting"):
        load("mmmu_pro", path, data_config="vision")
    with pytest.raises(DataError, match="holds one config"):
        load_all("mmmu_pro", path, data_config=["standard4", "standard10"])


def test_the_fingerprint_follows_the_content_not_the_place(snapshot_folder, tmp_path):
    def fingerprint(rows):
        return load("mmmu_pro", write_parquet(tmp_path / "r.parquet", rows)).info.fingerprint

    moved = shutil.copytree(snapshot_folder, tmp_path / "elsewhere")
    assert len({load("mmmu_pro", f).info.fingerprint for f in (snapshot_folder, moved)}) == 1
    row = vision_row(1)
    larger = {"image": row["image"] | {"bytes": png(1) + b"more"}}
    assert len({fingerprint([row | change]) for change in ({}, {"answer": "A"}, larger)}) == 3


def test_listing_rows_reads_no_image_bytes(tmp_path):
    import pyarrow.parquet as pq

    path = write_parquet(tmp_path / "r.parquet", list(map(vision_row, range(3))))
    chunk = pq.read_metadata(path).row_group(0).column(1)
    assert chunk.path_in_schema == "image.bytes"
    with path.open("r+b") as file:
        file.seek(chunk.dictionary_page_offset)
        file.write(b"\xff" * chunk.total_compressed_size)
    first, *_ = tasks(load("mmmu_pro", path))
    with pytest.raises(AttemptError, match="not a whole Parquet file"):
        prepare(first.attachments[0])


def test_local_files_load_without_the_heavy_libraries(snapshot_folder):
    code = f"""
import sys
from proctor import Options
from proctor.core import registry
def loaded(name, source):
    registry.load("benchmarks", name)().load(source, Options())[0].task(0)
    print(sorted({{"datasets", "huggingface_hub", "pandas", "pyarrow"}} & set(sys.modules)))
loaded("hle", "sample"), loaded("custom", "sample"), loaded("mmmu_pro", {str(snapshot_folder)!r})
"""
    output = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert output.splitlines() == ["[]", "[]", "['pyarrow']"]


def test_the_overall_figure_takes_each_setting_at_its_better_prompt():
    cells = {"vision": 0.5, "vision-direct": 0.25, "standard4": 1, "standard10-direct": 0.75}
    summaries = [
        {"setting": name, "accuracy": a, "accuracy_interval": [a - 0.125, a + 0.25]}
        | {"accuracy_upper": a, "planned": 8, "is_subset": False}
        for name, a in cells.items()
    ]
    expected = {"overall": 0.625, "interval": [0.5, 0.875], "standard10": 0.75, "vision": 0.5}
    assert MmmuPro().overall(summaries) == expected
    assert (
        MmmuPro().overall([*summaries[:3], summaries[3] | {"accuracy_upper": 1}])["upper"] == 0.75
    )
    assert MmmuPro().overall(summaries[:3]) == {}


def test_the_real_mmmu_pro_rows_load(shared_data):
    found = tasks(load("mmmu_pro", shared_data / "mmmu-pro-sample" / "rows.jsonl"))
    assert (len(found), len([prepare(a) for task in found for a in task.attachments])) == (9, 13)
    everything = load("mmmu_pro", shared_data / "gpt-4o_standard10_cot.jsonl.gz")
    counts = [len(task.options) for task in tasks(everything)]
    assert (everything.setting, len(counts), min(counts), max(counts)) == (
        "standard10",
        1730,
        2,
        12,
    )


def hle_rows():
    common = {"rationale": "secret", "raw_subject": "Chess", "category": "Other", "image": ""}
    choices = "Is A. Smith right?\nA. first\n\nAnswer Choices:\nA. yes\nB. no,\nnever\nC. maybe"
    image = "data:image/png;base64," + base64.b64encode(png(1) + bytes(5000)).decode()
    return [
        common | {"id": "aa", "question": "2+2?", "answer": "4", "answer_type": "exactMatch"},
        common | {"id": "bb", "question": choices, "answer": "B", "answer_type": "multipleChoice"},
        common
        | {"id": "cc", "question": "Pick.", "answer": "D", "answer_type": "multipleChoice"}
        | {"image": image, "category": "Math"},
    ]


@pytest.mark.parametrize("write", [write_parquet, write_jsonl])
def test_hle_keeps_multiple_choice_rows_under_their_row_numbers(tmp_path, write):
    dataset = load("hle", write(tmp_path / "rows", hle_rows()))
    plain, pictured = tasks(dataset)
    assert (dataset.ids, dataset.scorer) == ({1: "hle_1", 2: "hle_2"}, "exact_match")
    assert (plain.attachments, plain.options) == ((), ("yes", "no,\nnever", "maybe"))
    assert [a.read() for a in pictured.attachments] == [png(1) + bytes(5000)]
    assert plain.metadata == {
        "dataset_id": "bb",
        "answer_type": "multipleChoice",
        "subject": "Chess",
        "category": "Other",
    }


def test_hle_needs_a_judge_for_free_answers_and_filters_keep_the_fingerprint(tmp_path):
    path = write_jsonl(tmp_path / "rows.jsonl", hle_rows())
    everything = load("hle", path, answer_type="all")
    maths = load("hle", path, data_category="math")
    assert (len(everything.ids), everything.scorer, everything.setting) == (3, "llm_judge", "all")
    assert (maths.ids, maths.info.fingerprint) == ({2: "hle_2"}, everything.info.fingerprint)
    with pytest.raises(DataError, match=r"no category 'Law'.*Chess, Math, Other"):
        load("hle", path, data_category="Law")


BROKEN = """Problem ID,Problem,Short Answer,Category,Subcategory,Source
imo-bench-algebra-036,"Find f, given:
f(x) = x
,"$f(x)=x$",Algebra,Functional Equation,Somewhere
imo-bench-geometry-004,"Find n.
",45752,Geometry,Circles,Somewhere
,Add them.,45752,Algebra,Sums,Somewhere
"""


@pytest.mark.parametrize("resaved", [False, True], ids=["as published", "resaved by another tool"])
def test_the_two_broken_imo_rows_are_repaired_with_a_warning(tmp_path, resaved):
    path = tmp_path / "v2.csv"
    path.write_text(BROKEN)
    if resaved:
        write_jsonl(path, list(csv.DictReader(BROKEN.splitlines(keepends=True))))
    dataset = load("imo_answerbench", path)
    unclosed, date, unnamed = tasks(dataset)
    assert unclosed.prompt.startswith("Find f, given:\nf(x) = x\n\nSolve")
    assert unclosed.metadata == {"subject": "Functional Equation", "category": "Algebra"}
    assert [t.reference for t in (unclosed, date, unnamed)] == ["$f(x)=x$", "4, 5", "45752"]
    assert unnamed.id == "imo_2"
    assert [warning.split(":")[0] for warning in dataset.info.warnings] == [
        "Repaired imo-bench-algebra-036",
        "Repaired imo-bench-geometry-004",
    ]


def test_the_same_defect_in_another_imo_row_is_refused(tmp_path):
    (tmp_path / "v3.csv").write_text(BROKEN.replace("036", "037"))
    with pytest.raises(DataError, match="line 2: the quotes"):
        load("imo_answerbench", tmp_path / "v3.csv")


def test_the_authors_two_files_agree_on_the_repaired_rows(shared_data):
    old, new = (load("imo_answerbench", shared_data / f"answerbench{v}.csv") for v in ("", "_v2"))
    assert (len(new.ids), len(new.info.warnings), len(old.info.warnings)) == (400, 2, 1)
    assert "deprecated first version" in old.info.warnings[0]
    for row, task_id in new.ids.items():
        if task_id.endswith(("algebra-036", "geometry-004")):
            assert new.task(row) == old.task(row)
