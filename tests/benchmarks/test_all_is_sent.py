"""A user's rows with code, tools, pictures and nesting, run with no flags."""

import json

import pytest
from PIL import Image
from provider import Say

from proctor import DataError, Options, load_questions
from proctor.benchmarks.custom import Custom

TOOL = {"name": "moon_phase", "parameters": {"type": "object", "properties": {"day": {}}}}
CALL = {"name": "moon_phase", "arguments": {"day": 2}}
WIRE_CALL = {"name": "moon_phase", "arguments": '{"day": 1}'}


def saved(folder, *rows, name="rows.jsonl"):
    (folder / name).write_text("\n".join(map(json.dumps, rows)))
    return str(folder / name)


def first_task(folder, *rows, **options):
    return load_questions(saved(folder, *rows), Options.of(**options))[0].task(0)


@pytest.mark.parametrize(
    ("row", "sent", "kept_back"),
    [
        ({"question": "Why?", "system": "You are a sailor."}, "You are a sailor.", None),
        ({"question": "Why?", "system": "cardiac"}, None, "cardiac"),
        ({"question": "Who left?", "story": "Ann left."}, "Ann left.", None),
        ({"question": "What does it print?", "code": "print(7)"}, "print(7)", None),
        ({"question": "What does it print?", "code": "J45"}, None, "J45"),
        ({"question": "Write a function that adds.", "code": "def add(a): pass"}, None, "def"),
        ({"input": "How many eggs?", "code": "def solution():\n  return 7"}, None, "solution"),
        ({"question": "And then?", "history": [["Who?", "Ann."]]}, "Ann.", None),
        ({"question": "How many eggs?", "prompt": "Q: How many eggs? A: 7"}, None, "A: 7"),
    ],
)
def test_what_the_question_needs_is_sent_and_no_solution(tmp_path, row, sent, kept_back):
    task = first_task(tmp_path, row | {"answer": "7"})
    request = json.dumps(task.conversation((), task.system_prompt))
    assert (sent in request) if sent else (kept_back not in request)


@pytest.mark.parametrize(
    ("more", "choice"),
    [
        ({"code": "x = 3 + 4"}, "context="),
        ({"prompt": "Count the eggs well"}, "context="),
        ({"system": "nervous system"}, "system="),
        ({"scan": "gone.png"}, "image="),
    ],
)
def test_an_unclear_column_stops_the_run_until_the_user_chooses(tmp_path, more, choice):
    row = {"question": "How many eggs?", "answer": "7"} | more
    with pytest.raises(DataError, match=f"--data-column {choice}\\."):
        first_task(tmp_path, row)
    assert first_task(tmp_path, row, data_column=[choice]).question == "How many eggs?"


def test_a_picture_is_found_whatever_its_column_is_called(tmp_path):
    (tmp_path / "img").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "img" / "a.png")
    row = {"figure": "a.png", "solution_figure": "b.png", "query": "How many?", "label": "3"}
    (picture,) = first_task(tmp_path, row).attachments
    assert picture.read() == (tmp_path / "img" / "a.png").read_bytes()


def test_a_programs_output_is_one_answer_and_not_a_list_of_them(tmp_path):
    task = first_task(tmp_path, {"code": "def f(): ...", "input": "", "output": "['a', 'b']"})
    assert (task.references, "def f()" in task.prompt) == (("['a', 'b']",), True)


def test_nested_paragraphs_become_rows(tmp_path):
    asked = [
        {"id": "a", "question": "Who rows?", "answers": [{"text": "Ann"}], "is_impossible": False},
        {"id": "b", "question": "Who sails?", "answers": [], "is_impossible": True},
    ]
    whole = {"data": [{"title": "T", "paragraphs": [{"context": "Ann rows.", "qas": asked}]}]}
    (rows,) = load_questions(saved(tmp_path, whole, name="dev.json"), Options())
    assert [rows.task(n).reference for n in rows.ids] == ["Ann", "unanswerable"]
    assert rows.task(1).prompt.startswith("Ann rows.\n\nWho sails?")


def test_a_file_with_no_header_is_read_whole_given_its_columns(tmp_path):
    (file := tmp_path / "de.tsv").write_text("Eins, zwei, drei?\t2,125\nVier?\t10,990,502\n")
    with pytest.raises(DataError, match="--data-header"):
        load_questions(str(file), Options())
    (rows,) = load_questions(str(file), Options.of(data_header="question,answer"))
    assert [rows.task(n).question for n in rows.ids] == ["Eins, zwei, drei?", "Vier?"]
    assert rows.info.warnings == []
    with pytest.raises(DataError, match="has the 7 cells"):
        load_questions(str(file), Options.of(data_header="question,a,b,c,d,e,answer"))


OPENAI = {
    "tools": [{"type": "function", "function": TOOL}],
    "messages": [
        {"role": "user", "content": "Day 1?"},
        {
            "role": "assistant",
            "tool_calls": [{"id": "x", "type": "function", "function": WIRE_CALL}],
        },
        {"role": "tool", "tool_call_id": "x", "content": "full"},
        {"role": "user", "content": "Day 2?"},
        {"role": "assistant", "tool_calls": [{"type": "function", "function": CALL}]},
    ],
}
OLDER = {
    "functions": [TOOL],
    "messages": [
        {"role": "user", "content": "Days 1 and 2?"},
        {"role": "assistant", "function_call": WIRE_CALL},
        {"role": "function", "name": "moon_phase", "content": "full"},
        {"role": "assistant", "function_call": CALL},
    ],
}
SHAREGPT = {
    "tools": json.dumps([TOOL]),
    "conversations": [
        {"from": "human", "value": "Days 1 and 2?"},
        {"from": "function_call", "value": json.dumps(WIRE_CALL)},
        {"from": "observation", "value": "full"},
        {"from": "function_call", "value": json.dumps(CALL)},
    ],
}


@pytest.mark.parametrize("row", [OPENAI, OLDER, SHAREGPT], ids=["openai", "older", "sharegpt"])
def test_tools_and_tool_turns_are_sent_and_the_call_is_scored(evals, provider, row):
    days = iter([2, 3])
    provider.script = lambda request: Say(None, tools=[("moon_phase", {"day": next(days)})])
    file = saved(evals.path, row)
    evals.run("-k", "custom", "--data", f"custom={file}", "--num-samples=2", "--no-preflight")
    assert sorted(record["score"] for record in evals.records()) == [0, 1]
    body = provider.requests[-1].body
    assert body["tools"] == [{"type": "function", "function": TOOL}]
    assert body["messages"][1]["tool_calls"][0]["function"] == WIRE_CALL
    assert body["messages"][2]["tool_call_id"] == body["messages"][1]["tool_calls"][0]["id"]
    assert evals.proctor("audit", evals.run_dir).ret == 0


def test_bfcl_is_joined_with_its_answers(evals, provider):
    schema = {"type": "dict", "properties": {"r": {"type": "float"}, "type": {"type": "any"}}}
    row = {"question": [[{"role": "user", "content": "Area?"}]]}
    row["function"] = [{"name": "geo.area", "parameters": schema}]
    allowed = [[{"geo.area": {"r": [2.0], "type": ["", "sq m"]}}], [{"geo.area": {"r": [3]}}]]
    (evals.path / "possible_answer").mkdir()
    answers = [{"id": f"s{n}", "ground_truth": one} for n, one in enumerate(allowed)]
    saved(evals.path / "possible_answer", *answers[::-1], name="BFCL_mine.json")
    file = saved(evals.path, row | {"id": "s0"}, row | {"id": "s1"}, name="BFCL_mine.json")
    provider.script = lambda request: Say(None, tools=[("geo_area", {"r": 2})])
    evals.run("-k", "custom", "--data", f"custom={file}")
    assert [record["score"] for record in evals.records()] == [1, 0]
    sent = provider.requests[-1].body["tools"][0]["function"]["parameters"]
    assert sent == {"type": "object", "properties": {"r": {"type": "number"}, "type": {}}}


def test_rows_with_asserts_are_given_a_check_and_not_their_solution(tmp_path):
    row = {"text": "Write twice.", "code": "def twice(n): return n + n"}
    file = saved(tmp_path, row | {"test_list": ["assert twice(2) == 4"]})
    task = Custom().load(file, Options())[0].task(0)
    assert ("twice(2) == 4" in task.prompt, "n + n" in task.prompt) == (True, False)
    assert (task.scorer, task.check.solution) == ("check", row["code"])


def test_no_part_passes_for_the_whole_and_a_judge_settles_other_words(evals, provider):
    def script(request):
        if "<reply " not in request.text:
            return "Answer: " + request.text.split("?")[0]
        code = request.text.split("<reply ")[1][:12]
        ruling = {"code": code, "answer": "x", "reason": "Same.", "verdict": "correct"}
        return f"They are the same {{place}}:\n```json\n{json.dumps(ruling)}\n```\nAnything else?"

    provider.script = script
    spans = {"answers_spans": {"spans": ["Mull", "Skye"]}}
    rows = [{"question": f"{said}?"} | spans for said in ("Skye and Mull", "Mull", "both isles")]
    flags = ["-k", "custom", "--data", f"custom={saved(evals.path, *rows)}"]
    evals.run(*flags).stdout.fnmatch_lines(["*`auto` compares phrases by their words (3)*"])
    assert [record["score"] for record in evals.records()] == [1, 0, 0]
    assert evals.summaries()[0]["undecided"] == 1
    evals.run(*flags, "--judge-model=judge")
    assert [record["score"] for record in evals.records()] == [1, 0, 1]
