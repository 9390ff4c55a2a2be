import base64

import pytest
from rows_for_tests import load, load_all, png, tasks, write_jsonl, write_parquet

from proctor import Options
from proctor.benchmarks.custom import Custom
from proctor.core.errors import AttemptError, DataError
from proctor.data.images.prepare import prepare


@pytest.fixture
def from_csv(tmp_path):
    def read(text, **options):
        (tmp_path / "rows.csv").write_text(text)
        return load("custom", tmp_path / "rows.csv", **options)

    return read


def test_without_data_there_are_no_rows():
    assert Custom().load(None, Options()) == []


def test_the_usual_column_names_are_found_and_007_stays_007(from_csv):
    (task,) = tasks(from_csv("ID,Prompt,Target,Subject\n007,Who?,007,Spies\n"))
    assert (task.id, task.reference, task.metadata) == ("007", "007", {"subject": "Spies"})
    assert task.prompt.startswith("Who?\n\n")


def test_other_names_take_a_mapping(from_csv):
    text = "Story,Riddle,Solution\nOnce.,Who?,me\n"
    with pytest.raises(DataError, match=r"columns are: Story, Riddle, Solution.*--data-column"):
        from_csv(text)
    with pytest.raises(DataError, match="no column 'Ridle'"):
        from_csv(text, data_column=["question=Ridle"])
    mapping = ["question=story", "question=Riddle", "answer=Solution"]
    (task,) = tasks(from_csv(text, data_column=mapping))
    assert (task.id, task.reference) == ("custom_0", "me")
    assert task.prompt.startswith("Once.\n\nWho?\n\n")


def test_saving_a_file_another_way_keeps_its_fingerprint(from_csv, tmp_path):
    rows = [{"Answer": 4, "question": "2+2?", "id": "a"}]
    others = write_jsonl(tmp_path / "r.jsonl", rows), write_parquet(tmp_path / "r.parquet", rows)
    first = from_csv("id;question;answer\r\na;2+2?;4\r\n").info.fingerprint
    assert {load("custom", path).info.fingerprint for path in others} == {first}
    assert from_csv("id,question,answer\na,2+2?,5\n").info.fingerprint != first


def test_repeated_ids_lose_no_row(from_csv):
    dataset = from_csv(
        "id,question,answer\n" + "".join(f"{i},q,a\n" for i in ["a", "A", "a-2", "a"])
    )
    assert list(dataset.ids.values()) == ["a", "A-3", "a-2", "a-4"]
    assert dataset.task(1).metadata == {"dataset_id": "A"}
    assert dataset.info.warnings == ["Some rows repeat an id, so they run as A-3, a-4."]


@pytest.mark.parametrize(
    "cells",
    [
        {"options": ["red", "green"], "answer": "B"},
        {"options": '["red", "green"]', "answer": "(b)"},
        {"options": "['red' 'green']", "answer": "Green"},
        {"choices": "red | green", "answer": "B. green"},
        {"choices": "A) red\nB) green", "answer": "green"},
        {"choices": {"text": ["red", "green"], "label": ["A", "B"]}, "answerKey": "B"},
        {"options": {"B": "green", "A": "red"}, "answer": ["B"]},
        {"A": "red", "B": "green", "C": "", "answer": "B"},
        {"Option 1": "red", "Option 2": "green", "answer": 2},
    ],
    ids=str,
)
def test_options_in_their_usual_forms(tmp_path, cells):
    (task,) = tasks(load("custom", write_jsonl(tmp_path / "r.jsonl", [{"question": "?"} | cells])))
    assert (task.options, task.reference) == (("red", "green"), "B")
    assert "A. red\nB. green" in task.prompt


def test_latex_typed_into_a_list_keeps_its_backslashes(from_csv):
    dataset = from_csv(r"""question;options;answer
?;['\frac{1}{2}', '2 \times 3'];A""")
    assert dataset.task(0).options == (r"\frac{1}{2}", r"2 \times 3")


def test_answers_by_position_are_read_only_when_the_rows_show_how_they_count(from_csv):
    rows = "question,options,answer\n?,x|y|z,1\n?,x|y|z,{}\n"
    for other, references in ((0, ["B", "A"]), (3, ["A", "C"])):
        dataset = from_csv(rows.format(other))
        assert [task.reference for task in tasks(dataset)] == references
        assert "positions that count from" in dataset.info.warnings[0]
    with pytest.raises(DataError, match="may count from 0 or 1"):
        from_csv(rows.format(2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("question,answer\nq,a\nq,\n", "line 3: the answer is empty"),
        ("question,answer\n,a\n", "line 2: the question is empty"),
        ("question,answer\n", "has no rows"),
        ("question,options,answer\nq,x|y,C\n", "line 2: the answer 'C' does not name one of the 2"),
        ("question,options,answer\nq,x or y,A\n", "line 2: the options must be a list"),
        ("question,A,B,C,answer\nq,x,,z,B\n", "line 2: the answer 'B' does not name one of"),
    ],
)
def test_a_bad_row_is_named_before_anything_is_spent(from_csv, text, cause):
    with pytest.raises(DataError, match=cause):
        from_csv(text)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("question;answer\nq;4,5\n", "line 2: the answer '4,5' may have been rewritten"),
        ("question,answer\nq,1.23E+11\n", "may have been rewritten"),
    ],
)
def test_what_may_be_a_misreading_gets_a_warning(from_csv, text, warning):
    assert warning in from_csv(text).info.warnings[0]


def test_images_by_name_list_or_data_url(tmp_path):
    (tmp_path / "images").mkdir()
    for number in (1, 2):
        (tmp_path / "images" / f"{number}.png").write_bytes(png(number))
    inline = "data:image/png;base64," + base64.b64encode(png(3)).decode()
    cells = ["1.png", ["images\\2.png", inline], "", "gone.png"]
    rows = [{"question": "?", "answer": "a", "image": cell} for cell in cells]
    *found, broken = tasks(load("custom", write_jsonl(tmp_path / "r.jsonl", rows)))
    assert [[(a.name, a.read()) for a in task.attachments] for task in found] == [
        [("image_1", png(1))],
        [("image_1", png(2)), ("image_2", png(3))],
        [],
    ]
    with pytest.raises(AttemptError, match=r"no file gone\.png"):
        prepare(broken.attachments[0])


def test_a_list_of_images_in_parquet(tmp_path):
    images = [{"bytes": png(number), "path": None} for number in (1, 2)]
    rows = [{"question": "<image 2>?", "answer": 1.5, "images": images}]
    rows.append({"question": "?", "answer": 4.0, "images": []})
    both, none = tasks(load("custom", write_parquet(tmp_path / "r.parquet", rows)))
    assert [(a.label, a.read()) for a in both.attachments] == [("<image 2>", png(2)), ("", png(1))]
    assert (none.attachments, none.reference) == ((), "4")


def test_a_folder_gives_its_test_split_or_the_one_asked_for(tmp_path):
    for name in ("en/train", "en/test", "de/test"):
        write_jsonl(tmp_path / f"{name}.jsonl", [{"id": name, "question": "?", "answer": "a"}])
    with pytest.raises(DataError, match=r"several tables .*--data-config"):
        load("custom", tmp_path)
    both = load_all("custom", tmp_path, data_config=["en", "de"])
    assert [(d.setting, d.ids[0]) for d in both] == [("en", "en/test"), ("de", "de/test")]
    assert load("custom", tmp_path / "en", data_split="train").ids == {0: "en/train"}
    with pytest.raises(DataError, match=r"no split 'dev'.*test, train"):
        load("custom", tmp_path / "en", data_split="dev")


def test_a_mistyped_file_name_is_not_looked_for_on_the_hub():
    with pytest.raises(DataError, match="does not exist"):
        load("custom", "data/rows.csv")
