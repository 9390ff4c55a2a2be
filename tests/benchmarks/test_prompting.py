"""Conversations, prompt templates and few-shot examples."""

import dataclasses

import pytest
from rows_for_tests import load, png, tasks, write_jsonl

from proctor import Attachment, Benchmark, Dataset, Options, Task
from proctor.core.errors import DataError
from proctor.data import datasets
from proctor.data.images.prepare import prepare

CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Name a land."},
    {"role": "assistant", "content": "Chad."},
    {"role": "user", "content": "Its capital?"},
]


@pytest.mark.parametrize(
    "given",
    [{"messages": CHAT}, {"prompt": CHAT}, {"messages": CHAT[:3], "prompt": "Its capital?"}],
)
def test_a_task_may_be_a_conversation(given):
    task = Task("t", **given).without_answer()
    assert (task.prompt, task.system_prompt) == ("Its capital?", "Be brief.")
    assert task.conversation([], "Be brief.") == CHAT
    assert task.as_text().endswith("[assistant]\nChad.\n\n[user]\nIts capital?")
    longer = dataclasses.replace(task, prompt=f"{task.prompt} Think.")
    assert longer.conversation()[-1]["content"] == "Its capital? Think."


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"prompt": ["one", "two"]}, "message 1 needs a role"),
        ({"prompt": 7}, "must be text"),
        ({"messages": CHAT[:3]}, "must end with the user's turn"),
        ({"messages": CHAT, "prompt": "Other?"}, "Give only one"),
    ],
)
def test_what_cannot_be_sent_is_refused(given, cause):
    with pytest.raises(ValueError, match=f"Task t: .*{cause}"):
        Task("t", **given)


def test_every_part_of_a_task_is_in_its_fingerprint():
    task = Task("t", messages=CHAT, attachments=(Attachment("a", lambda: png(1)),))
    changes = [
        {},
        {"reference": "x"},
        {"rubric": {"criteria": "x"}},
        {"messages": CHAT[2:]},
        {"attachments": (Attachment("a", lambda: png(2)),)},
    ]
    assert len({dataclasses.replace(task, **one).fingerprint() for one in changes}) == len(changes)


@pytest.fixture
def template(tmp_path):
    def write(text):
        (tmp_path / "prompt.j2").write_text(text)
        return str(tmp_path / "prompt.j2")

    return write


@pytest.mark.parametrize("name", ["mmmu_pro", "hle", "imo_answerbench", "aime", "gpqa", "custom"])
def test_a_template_words_any_benchmark(template, name):
    worded = load(name, "sample", prompt_template=template("Q: {{ question }}\n{{ choices }}\nA:"))
    usual = load(name, "sample")
    for task, before in zip(tasks(worded), tasks(usual), strict=True):
        assert task.prompt.startswith("Q: ")
        assert "step by step" not in task.prompt
        assert (task.reference, len(task.attachments)) == (
            before.reference,
            len(before.attachments),
        )
    assert worded.identity["prompt template"] != usual.identity["prompt template"]


def test_a_template_places_columns_and_their_text_stays_text(template, tmp_path):
    row = {"question": "{{ 7 * 7 }}?", "passage": "Once.", "year": 1.5, "answer": "a"}
    file = template("{{ question }} ({{ year }})\n{{ passage }}")
    dataset = load("custom", write_jsonl(tmp_path / "r.jsonl", [row]), prompt_template=file)
    assert dataset.task(0).prompt == "{{ 7 * 7 }}? (1.5)\nOnce."


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{{ questoin }}", "'questoin' is undefined. A template may use: .*question"),
        ("{{ answer }}", "'answer' is undefined"),
        ("Solve {question}", "uses no variable"),
        ("a\n{{ question", "prompt.j2, line 2"),
        ("{{ question.__class__.__name__ }}", "unsafe"),
    ],
)
def test_a_mistake_in_a_template_is_named(template, text, cause):
    with pytest.raises(DataError, match=cause):
        load("custom", "sample", prompt_template=template(text))


def test_a_template_that_drops_the_options_gets_a_warning(template):
    dataset = load("gpqa", "sample", prompt_template=template("{{ question }}"))
    assert "leaves out the options" in dataset.info.warnings[0]


@pytest.fixture
def folder(tmp_path):
    def row(name, subject):
        return {"question": f"{name}?", "answer": f"So <<1=1>>{name}.\n#### 1", "subject": subject}

    write_jsonl(tmp_path / "data/test.jsonl", [row("t", "art"), row("u", "law")])
    train = [row("t", "art"), row("a", "maths"), row("b", "art"), row("c", "art")]
    write_jsonl(tmp_path / "data/train.jsonl", train)
    return tmp_path / "data"


def test_examples_come_from_another_split_by_subject_and_never_are_the_row(folder):
    art, law = tasks(load("custom", folder, few_shot=2, prompt_style="plain"))
    assert [turn["content"] for turn in art.conversation()] == [
        *("b?", "So b.\n\nAnswer: 1", "c?", "So c.\n\nAnswer: 1", "t?")
    ]
    assert [turn["content"] for turn in law.conversation()[::2]] == ["t?", "a?", "u?"]


def test_a_template_may_place_the_examples(folder, template):
    file = template(
        "{% for e in examples %}{{ e.question }} {{ e.answer }}\n{% endfor %}{{ question }}"
    )
    pool = folder / "train.jsonl"
    dataset = load(
        "custom", folder / "test.jsonl", few_shot=2, few_shot_from=pool, prompt_template=file
    )
    assert dataset.task(0).conversation() == [{"role": "user", "content": "b? 1\nc? 1\nt?"}]


def test_tasks_in_python_take_their_examples_from_the_file_and_not_from_each_other(folder):
    class Own(Benchmark):
        def load(self, source, options):
            return [Dataset.from_tasks([Task("x", "x?", "7"), Task("y", "y?", "8")])]

    options = Options.of(few_shot=1, few_shot_from=folder / "train.jsonl")
    (dataset,) = datasets.load(Own(), *datasets.sources_of("own", options))
    assert [turn["content"] for turn in dataset.task(0).conversation()[::2]] == ["t?", "x?"]


def test_examples_that_cannot_be_had_are_refused(folder):
    with pytest.raises(DataError, match=r"no other split .*--few-shot-from FILE"):
        load("custom", folder / "test.jsonl", few_shot=1)
    with pytest.raises(DataError, match=r"--few-shot 4 needs .* has 3"):
        load("custom", folder, few_shot=4)
    with pytest.raises(DataError, match="no split 'dev'"):
        load("custom", folder, few_shot=1, few_shot_from="dev")


def test_each_examples_image_stays_with_its_question():
    plain = tasks(load("mmmu_pro", "sample"))
    task = load("mmmu_pro", "sample", few_shot=1).task(0)
    asked, reply, own = task.conversation(list(map(prepare, task.attachments)))
    urls = [prepare(one.attachments[0]).data_url() for one in plain]
    example = urls.index(asked["content"][1]["image_url"]["url"])
    assert (example != 0, reply["content"]) == (True, f"Answer: {plain[example].reference}")
    assert own["content"][1]["image_url"]["url"] == urls[0]
