"""Files in the shapes in which datasets are published."""

import base64
import csv
import json
import random
from collections import Counter

import pytest
from rows_for_tests import load, png, tasks, write_jsonl, write_parquet

from proctor.core.errors import DataError
from proctor.data.choices import FORMS, picked, read_choices, shuffled

USER = {"role": "user", "content": "And its capital?"}
EARLIER = [{"role": "user", "content": "Name a land."}, {"role": "assistant", "content": "Chad."}]


def write_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        for row in rows:
            writer.writerow({k: v if isinstance(v, str) else json.dumps(v) for k, v in row.items()})
    return path


@pytest.fixture
def read(tmp_path):
    def read(*rows, form="jsonl", **options):
        write = {"jsonl": write_jsonl, "csv": write_csv, "parquet": write_parquet}[form]
        return load("custom", write(tmp_path / f"rows.{form}", list(rows)), **options)

    return read


@pytest.mark.parametrize(
    ("answer", "accepted"),
    [
        ("3*400=<<3*400=1200>>1200\n#### 1,200", ["1200", "1,200"]),
        ("#### Steps\nStir well.", ["#### Steps\nStir well."]),
        (r"Half of it is $\boxed{\frac{1}{2}}$.", [r"\frac{1}{2}"]),
        (r"It is \boxed{1} or else \boxed{2}", [r"It is \boxed{1} or else \boxed{2}"]),
        (["Bombay", "Mumbai"], ["Bombay", "Mumbai"]),
        ("['Bombay', 'Mumbai']", ["Bombay", "Mumbai"]),
        ([{"text": "Goa", "answer_start": 3}, {"text": "Goa", "answer_start": 9}], ["Goa"]),
        ({"text": ["Goa", "in Goa"], "answer_start": [3, 0]}, ["Goa", "in Goa"]),
        ({"value": "Goa", "aliases": ["Gova"]}, ["Goa", "Gova"]),
        ("[1, 2]", ["[1, 2]"]),
        (True, ["true", "yes"]),
    ],
    ids=str,
)
def test_free_references(read, answer, accepted):
    (task,) = tasks(read({"question": "?", "answer": answer}))
    assert [task.reference, *task.also_accepted] == accepted


def test_a_list_of_numbers_is_not_guessed_at(read):
    row = {"question": "Sort them.", "answer": [1, 2.5]}
    with pytest.raises(DataError, match=r"line 1: .*--answer-form any-of"):
        read(row)
    assert read(row, answer_form="written").task(0).reference == "[1, 2.5]"
    assert read(row, answer_form="any-of").task(0).also_accepted == ("2.5",)


@pytest.mark.parametrize(
    ("cells", "options", "reference"),
    [
        ({"options": ["(A)x", "(B)y"], "label": "B", "answer": None}, "x y", "B"),
        ({"choices": {"text": ["x", "y"], "label": ["1", "2"]}, "answerKey": "2"}, "x y", "B"),
        (
            {"choices": [{"label": "B", "text": "y"}, {"label": "A", "text": "x"}], "gold": "A"},
            "x y",
            "A",
        ),
        ({"options": {"i": "x", "ii": "y"}, "answer": "ii"}, "x y", "B"),
        ({"options": {"A": "x", "B": "y", "D": "z"}, "answer": "D"}, "x y _ z", "D"),
        ({"options": ["A. x", "B. y", "D. z"], "answer": "z"}, "x y _ z", "D"),
        ({"A": "x", "B": "", "C": "z", "answer": "C"}, "x _ z", "C"),
        ({"A": "x", "B": "y", "D": "z", "answer": "D"}, "x y _ z", "D"),
        ({"options": ["1. x", "2. y", "3. z"], "answer": "2"}, "1. x 2. y 3. z", "B"),
        ({"option1": "x", "option2": "y", "answer": "Option2"}, "x y", "B"),
        *(
            ({"options": ["x", "y", "z"], "answer": several}, "x y z", "A,C")
            for several in ("AC", "C, A", "A and C", ["A", "C"], "['A', 'C']", ["x", "z"], [0, 2])
        ),
        ({"options": ["BC", "AC", "AB"], "answer": "AC"}, "BC AC AB", "B"),
    ],
    ids=str,
)
def test_options_and_the_answers_that_name_them(read, cells, options, reference):
    (task,) = tasks(read({"question": "?"} | cells))
    assert (" ".join(text or "_" for text in task.options), task.reference) == (options, reference)
    lines = [
        f"{letter}. {text}" for letter, text in zip("ABCD", task.options, strict=False) if text
    ]
    assert "\n\n" + "\n".join(lines) + "\n\n" in task.prompt
    assert ("There may be several" in task.prompt) == ("," in reference)


@pytest.mark.parametrize(
    "names", [["E. coli", "S. aureus"], ["A.D.", "B.C."], ["A. Smith", "C. Wu"]]
)
def test_initials_are_no_labels(names):
    assert list(read_choices(names).texts) == names


def test_options_in_the_question_are_not_listed_again(read):
    question = "Which floats?\nOptions:\n(A) lead\n(B) cork"
    rows = ({"input": question, "target": answer} for answer in ("(B)", "lead, cork"))
    choice, text = tasks(read(*rows))
    assert (choice.options, choice.reference, choice.prompt.count("cork")) == (
        ("lead", "cork"),
        "B",
        1,
    )
    assert (text.options, text.reference) == ((), "lead, cork")


def test_an_option_says_how_positions_count(read):
    row = {"question": "?", "choices": ["2", "1", "0"], "answer": 1}
    assert [read(row, answer_form=f).task(0).reference for f in ("from-0", "from-1")] == ["B", "A"]
    assert "may be positions" in read(row).info.warnings[0]


@pytest.mark.parametrize(
    ("row", "asked", "reference"),
    [
        ({"ctx": "He", "endings": ["ran", "sat"], "label": "1"}, "He\n\nA. ran", "B"),
        (
            {"sentence": "_ ran", "option1": "Al", "option2": "Bo", "answer": "1"},
            "_ ran\n\nA.",
            "A",
        ),
        ({"instruction": "Add.", "input": "", "output": "2"}, "Add.\n\nWork", "2"),
        ({"input": "Why?", "output": "a guess", "expected": "So."}, "Why?\n\nWork", "So."),
        ({"question": "Who?", "hint": "Not Al.", "answer": "Bo"}, "Hint: Not Al.\n\nWho?", "Bo"),
        (
            {"query": "Who?", "contexts": ["One.", "Two."], "ideal": "Bo"},
            "One.\n\nTwo.\n\nWho?",
            "Bo",
        ),
        (
            {"inputs": {"question": "Who?", "passage": "P"}, "outputs": {"answer": "Bo"}},
            "P\n\nWho?",
            "Bo",
        ),
        ({"question": {"stem": "Q", "choices": ["x", "y"]}, "answerKey": "B"}, "Q\n\nA. x", "B"),
    ],
    ids=lambda value: "-".join(value) if isinstance(value, dict) else "",
)
@pytest.mark.parametrize("form", ["jsonl", "parquet"])
def test_known_layouts_need_no_mapping(read, row, asked, reference, form):
    (task,) = tasks(read(row, form=form))
    assert (task.prompt[: len(asked)], task.reference) == (asked, reference)


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_dotted_paths(read, form):
    row = {"item": {"asks": ["Who?", "Why?"], "keys": [{"name": "Bo"}, {"name": "Bob"}]}}
    mapping = ["question=item.asks.1", "answer=item.keys.name"]
    (task,) = tasks(read(row, form=form, data_column=mapping))
    assert (task.question, task.reference, task.also_accepted) == ("Why?", "Bo", ("Bob",))
    with pytest.raises(DataError, match=r"no column 'item\.ask'"):
        read(row, form=form, data_column="question=item.ask")


@pytest.mark.parametrize("form", ["jsonl", "csv", "parquet"])
def test_a_conversation_is_sent_as_it_is(read, form):
    messages = [{"role": "system", "content": "Be brief."}, *EARLIER, USER]
    (task,) = tasks(read({"input": messages, "ideal": "N'Djamena"}, form=form))
    assert task.conversation([], task.system_prompt) == messages
    assert (task.prompt, task.earlier_turns()) == (USER["content"], EARLIER)


def test_the_assistants_last_turn_is_the_reference(read):
    turns = [{"from": "human", "value": "Name a land."}, {"from": "gpt", "value": "Chad."}]
    for row in ({"conversations": turns}, {"messages": EARLIER}):
        (task,) = tasks(read(row))
        assert (task.conversation(), task.reference) == (EARLIER[:1], "Chad.")


def test_images_in_messages(read, tmp_path):
    for number in (1, 3):
        (tmp_path / f"{number}.png").write_bytes(png(number))
    source = {"type": "base64", "data": base64.b64encode(png(2)).decode()}
    parts = [
        {"type": "image_url", "image_url": {"url": "1.png"}},
        {"type": "image", "source": source},
        {"type": "image"},
        {"type": "input_text", "text": "Alike?"},
    ]
    row = {"messages": [{"role": "user", "content": parts}], "image": "3.png", "answer": "no"}
    (task,) = tasks(read(row))
    assert [attachment.read() for attachment in task.attachments] == [png(1), png(2), png(3)]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"messages": EARLIER, "answer": "Mali"}, "there is another answer"),
        ({"messages": EARLIER[1:]}, "no question at their end"),
        ({"messages": [{"role": "robot", "content": "?"}], "answer": "a"}, "needs a role"),
        ({"messages": [USER | {"content": [{"type": "audio"}]}], "answer": "a"}, "cannot be sent"),
        ({"input": '[{"role": "user", "content": "?}]', "answer": "a"}, "not valid JSON"),
        ({"question": "?", "answer": "a", "scorer": "regexp"}, "Did you mean regex"),
        ({"question": "?", "answer": "a", "must_pass": "perhaps"}, "Give true or false"),
    ],
)
def test_a_row_that_cannot_be_read_is_named(read, row, cause):
    with pytest.raises(DataError, match=f"line 1: .*{cause}"):
        read(row)


@pytest.mark.parametrize(
    ("wrong", "mapping"),
    [
        ({"Incorrect Answer 1": "x", "Incorrect Answer 2": "y", "Incorrect Answer 3": "z"}, []),
        ({"incorrect_answers": ["x", "y", "z"]}, []),
        ({"b": "x", "c": "y", "d": "z"}, [f"options={n}" for n in ("Correct Answer", *"bcd")]),
    ],
)
def test_a_right_answer_beside_wrong_ones_is_shuffled(read, wrong, mapping):
    rows = [{"Question": f"{n}?", "Correct Answer": "w"} | wrong for n in range(8)]
    first, other = (read(*rows, data_column=mapping, option_seed=seed) for seed in (0, 1))
    assert {task.options["ABCD".index(task.reference)] for task in tasks(first)} == {"w"}
    assert Counter(task.reference for task in tasks(first)) == dict.fromkeys("ABCD", 2)
    assert {first.task_of(0, sample).reference for sample in range(4)} == set("ABCD")
    assert [task.options for task in tasks(first)] != [task.options for task in tasks(other)]
    assert (first.identity["--option-seed"], other.identity["--option-seed"]) == (0, 1)


@pytest.mark.parametrize(
    "cells",
    [
        {"target_scores": {"x": 0, "w": 1.0}},
        {"mc1_targets": {"choices": ["w", "x"], "labels": [1, 0]}},
    ],
)
def test_options_that_are_marked_right_or_wrong(read, cells):
    (task,) = tasks(read({"question": "?"} | cells))
    assert (sorted(task.options), task.options["AB".index(task.reference)]) == (["w", "x"], "w")


def test_a_json_file_may_be_one_row_with_a_list_of_passages(tmp_path):
    row = {"question": "Who?", "context": [{"title": "Al", "text": "He did."}], "answer": "Al"}
    (task,) = tasks(load("custom", write_jsonl(tmp_path / "row.json", [row])))
    assert task.question == "title: Al\ntext: He did.\n\nWho?"


def test_the_shuffle_stays_as_it_is_and_accepts_a_twin_of_the_right_option():
    assert shuffled("w", ["x", "y", "z"], 0, 5, 1) == (("z", "y", "x", "w"), ["D"])
    assert len(shuffled("w", ["x", "w"], 0, 0, 0)[1]) == 2


def test_any_set_of_options_is_read_back_in_every_form():
    chance = random.Random(5)
    for _ in range(300):
        choices = read_choices([f"word {n}" for n in range(chance.randint(2, 12))])
        right = sorted(chance.sample(range(len(choices.texts)), chance.randint(1, 2)))
        form, gap = chance.choice(list(FORMS)), chance.choice([",", ", ", ";", " | "])
        spellings = {"letters": "ABCDEFGHIJKL", "from-0": range(12), "from-1": range(1, 13)}
        answer = gap.join(str(spellings.get(form, choices.texts)[at]) for at in right)
        assert picked([answer], choices, form, True) == ",".join("ABCDEFGHIJKL"[at] for at in right)


@pytest.mark.parametrize("form", ["jsonl", "csv"])
def test_a_row_says_how_it_is_scored(read, form):
    blank = dict.fromkeys(("answer", "scorer", "rubric", "schema", "must_pass"), "")
    rows = [
        {"answer": "Oslo", "scorer": "contains", "must_pass": "TRUE"},
        {"rubric": {"Is kind": 0.5, "Is brief": 2}},
        {"schema": {"type": "number", "minimum": 0.5}},
        {"answer": "4"},
    ]
    found = tasks(read(*({"question": "?"} | blank | row for row in rows), form=form))
    assert [(task.scorer, task.rubric, task.must_pass, task.prompt == "?") for task in found] == [
        ("contains", {}, True, True),
        ("rubric", {"criteria": {"Is kind": 0.5, "Is brief": 2}}, False, True),
        ("json_schema", {"schema": {"type": "number", "minimum": 0.5}}, False, True),
        ("", {}, False, False),
    ]


def test_a_scorer_column_of_other_things_is_left_out_with_a_warning(read):
    row = {"question": "?", "answer": "a", "scorer": "second marker"}
    dataset = read(row)
    assert [task.scorer for task in tasks(dataset)] == [""]
    assert "'second marker', names a scorer" in dataset.info.warnings[0]
    with pytest.raises(DataError, match=r"line 1: .*not one of the installed scorers"):
        read(row, row | {"scorer": "contains"})


def test_columns_that_change_no_prompt_leave_the_fingerprint_alone(read):
    row = {"question": "?", "answer": 1.5}
    more = row | {"rubric": "Is kind", "aliases": ["3/2"], "passage": None}
    assert read(more).info.fingerprint == read(row).info.fingerprint
    with_context = row | {"context": "Once."}
    assert read(with_context).info.fingerprint != read(row).info.fingerprint
    assert read(with_context, data_column="context=").info.fingerprint == read(row).info.fingerprint


def test_the_reading_shows_columns_a_prompt_and_how_answers_are_compared(read):
    row = {"input": {"question": "Cost?\x1b[2J", "currency": "EUR"}, "target": "2,000", "by": "Al"}
    reading = read(row, row | {"target": "015"}).reading
    assert "question from 'input.question'; answer from 'target'" in reading
    assert "Columns unused: 'by', 'input.currency'." in reading
    assert "| Cost?\ufffd[2J\n" in reading
    assert "compares numbers by their value (2)" in reading
    assert reading.endswith("Its reference: '2,000'")


@pytest.mark.parametrize(
    ("row", "warning"),
    [
        ({"options": ["x", "y"], "answer": "A"}, "the same letter, A"),
        ({"answer": "icontains:oslo"}, "another tool's assertion"),
    ],
)
def test_what_would_spoil_a_score_gets_a_warning(read, row, warning):
    assert warning in read(*[{"question": "?"} | row] * 3).info.warnings[0]


@pytest.mark.parametrize("lines", [1, 3])
def test_a_file_with_no_header_is_told_so(tmp_path, lines):
    (tmp_path / "rows.csv").write_text("".join(f"What is {n}+1?,1,2,3,B\n" for n in range(lines)))
    with pytest.raises(DataError, match="the file has no header"):
        load("custom", tmp_path / "rows.csv")
