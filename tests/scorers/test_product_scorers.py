"""Partial credit, and the scorers for an application's replies."""

import json
import re

import pytest
from provider import Provider
from scorer_calls import verdict

from proctor import Task, Verdict
from proctor.api.scorer import load_scorer
from proctor.cli import main
from proctor.options import Options

ORDER = {"type": "object", "properties": {"id": {"type": "integer"}}, "required": ["id"]}
CRITERIA = [
    {"criterion": "says sorry", "weight": 3, "name": "polite"},
    "says refund",
    {"criterion": "says fault", "weight": -2},
]


def by_words(request):
    """A judge for which "says X" is met if the reply holds X."""
    code, reply = re.search(r"<reply (\w+)>(.*)</reply", request.text, re.DOTALL).groups()
    criteria = [
        {"number": int(number), "reason": f"Looked for {word}.", "met": word in reply}
        for number, word in re.findall(r"(\d+)\. says (\w+)", request.text)
    ]
    return json.dumps({"code": code, "criteria": criteria})


@pytest.fixture
def judge():
    with Provider(by_words) as server:
        server.flags = ["--judge-model", "judge", "--judge-base-url", server.url, "--max-retries=0"]
        yield server


@pytest.mark.parametrize(
    ("given", "correct", "score"),
    [
        ({"correct": 2 / 3}, False, 2 / 3),
        ({"correct": 1.0}, True, 1),
        ({"correct": re.match("a", "a")}, True, 1),
        ({"score": 0.5}, False, 0.5),
        ({"score": sum([0.1] * 10)}, True, 1),
        ({"correct": True, "score": 0.8}, True, 0.8),
        ({}, None, None),
    ],
)
def test_a_verdicts_score_and_correct_follow_from_each_other(given, correct, score):
    assert (Verdict(**given).correct, Verdict(**given).score) == (correct, score)


@pytest.mark.parametrize(
    "given",
    [{"score": 7}, {"score": -0.1}, {"correct": 7.5}, {"score": "1"}, {"metrics": {"a": 1e999}}],
)
def test_a_verdict_refuses_what_is_no_score(given):
    with pytest.raises(ValueError, match="must be"):
        Verdict(**given)


@pytest.mark.parametrize(
    ("scorer", "reply", "reference", "correct"),
    [
        ("contains", "We’ll send a  FULL\nrefund.", "we'll send a full refund", True),
        ("contains", "Lima" + " and so on" * 5000, "lima", True),
        ("contains", "<think>Lima?</think>Quito", "Lima", False),
        ("contains", "In 14 days.", "14", True),
        ("contains", "In 2014, or 14.5 days.", "14", False),
        ("contains", "abc", "a.c", False),
        ("regex", "Your order is A-1042.", r"\b[A-Z]-\d{4}\b", True),
        ("regex", "Your order is a-1042.", r"\b[A-Z]-\d{4}\b", False),
        ("regex", "Here it is.", r"(?is)^(?!.*sorry)", True),
    ],
)
def test_a_text_or_a_pattern_anywhere_in_the_reply(scorer, reply, reference, correct):
    assert verdict(scorer, reply, reference).correct is correct


@pytest.mark.parametrize(
    ("reply", "reference", "reason"),
    [
        ('{"id": 7}', None, "the reply fits the schema"),
        ('<think>Hm.</think>```json\n{"id": 7}\n```', '{ "id":7 }', "the reply fits the schema"),
        ('{"id": 7}', '{"id": 8}', "$: {'id': 7} is not one of"),
        ('{"id": "7"}', None, "$.id: '7' is not of type 'integer'"),
        ('Here it is: {"id": 7}', None, "the reply is not JSON"),
        ('{"id": NaN}', None, "the reply is not JSON"),
        pytest.param("[" * 100_000, None, "the reply is not JSON", id="deep"),
    ],
)
def test_a_reply_against_a_schema(reply, reference, reason):
    found = verdict("json_schema", reply, reference, rubric={"schema": ORDER})
    assert found.reason.startswith(reason)
    assert found.correct is ("fits" in reason)


def test_without_a_schema_the_reference_is_one():
    assert verdict("json_schema", '{"id": 7}', json.dumps(ORDER)).correct
    assert not verdict("json_schema", "{}", json.dumps(ORDER)).correct


@pytest.mark.parametrize(
    ("scorer", "row", "why"),
    [
        ("exact_match", {"reference": "E", "options": ("a", "b")}, "none of the 2 options"),
        ("exact_match", {"reference": "A,B", "options": ("a", "b")}, None),
        ("exact_match", {"reference": "] }"}, None),
        ("numeric", {"reference": "1", "also_accepted": ("a few",)}, "not a number"),
        ("numeric", {"reference": "2,000"}, None),
        ("math", {"reference": "\\frac{1}{2"}, "braces do not pair"),
        ("math", {"reference": "\\{1, 2\\}"}, None),
        ("regex", {"reference": "(a"}, "not a regular expression"),
        ("contains", {"reference": "(a"}, None),
        ("contains", {"reference": " "}, "every reply would pass"),
        ("json_schema", {"reference": '{"name": "Ann"}'}, "every reply would pass"),
        ("json_schema", {"rubric": {"schema": {"type": "text"}}}, "wrong at $.type"),
        ("json_schema", {"rubric": {"schema": {"$ref": "other.json"}}}, "Copy that"),
        ("json_schema", {"rubric": {"schema": {"$ref": "#/$defs/gone"}}}, "Copy that"),
        ("json_schema", {"rubric": {"schema": ORDER}}, None),
        ("rubric", {}, "no criteria"),
        ("rubric", {"rubric": {"criteria": [{"criterion": "a", "wieght": 2}]}}, "`wieght`"),
        ("rubric", {"rubric": {"criteria": {"is rude": -1}}}, "weight above 0"),
        ("rubric", {"rubric": {"criteria": CRITERIA}}, None),
        ("rubric", {"reference": "It apologises."}, None),
    ],
)
def test_a_row_that_a_scorer_cannot_use_is_refused(scorer, row, why):
    refusal = load_scorer(scorer, Options()).refuses(Task("q", "?", **row))
    assert why in refusal if why else refusal is None


def test_a_rubric_gives_weighted_credit_and_a_reason_for_each_criterion(judge, tmp_path, capsys):
    replies = ["sorry, refund", "sorry", "sorry, refund, your fault", "your fault", ""]
    rows = [{"response": reply, "rubric": CRITERIA} for reply in replies]
    rows.append({"response": "sorry", "rubric": {"criteria": CRITERIA, "pass_score": 0.75}})
    (tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, rows)))

    def score():
        status = main(["score", "--scorer=rubric", str(tmp_path / "rows.jsonl"), *judge.flags])
        return status, [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    status, lines = score()
    assert status == 0
    assert [(one["correct"], one.get("score"), one["metrics"]["polite"]) for one in lines] == [
        (True, None, 1),
        (False, 0.75, 1),
        (False, 0.5, 1),
        (False, None, 0),
        (False, None, 0),
        (True, 0.75, 1),
    ]
    assert lines[1]["reason"] == "missed: says refund: Looked for refund."

    judge.script = lambda request: by_words(request).replace('"number": 3', '"number": 2')
    status, lines = score()
    assert (status, lines[0]["correct"]) == (1, None)
    assert "once on each of the 3 criteria" in lines[0]["error"]


SUITE = """
from proctor import Task, rows

TASKS = [
    Task("a", "Complain", scorer="rubric", rubric={"criteria": %r}),
    Task("b", "Order", scorer="json_schema", rubric={"schema": %r}),
    Task("c", "Own", scorer="mine:tone"),
    Task("d", "Capital", reference="Lima"),
]

@rows(TASKS, name="bot")
async def test_bot(task, harness, grade):
    await grade(task, harness)
"""
MINE = """
async def tone(submission):
    return await submission.ask_judge("Rate: " + submission.response, float) / %d
"""


def test_each_row_keeps_its_own_scorer_through_resume_rescore_and_audit(evals, judge):
    evals.quiz(0)
    evals.pytester.makepyfile(test_quiz=SUITE % (CRITERIA, ORDER), mine=MINE % 10)
    replies = {"Complain": "sorry", "Order": '{"id": 1}', "Own": "Hello", "Capital": "It is Lima."}
    evals.provider.script = lambda request: replies[request.text]
    judge.script = lambda request: "4" if "Rate" in request.text else by_words(request)

    def scores():
        return [(record["scorer_name"], record["score"]) for record in evals.records()]

    evals.pytest("--no-preflight", "-n", "2", *judge.flags).assert_outcomes(passed=4)
    assert scores() == [("rubric", 0.75), ("json_schema", 1), ("tone", 0.4), ("auto", 1)]
    assert evals.records()[0]["score_metadata"]["criteria"][1]["reason"] == "Looked for refund."

    evals.pytester.makepyfile(mine=MINE % 5)
    evals.pytest("--no-preflight", *judge.flags).assert_outcomes(passed=4)
    assert scores()[2] == ("tone", 0.8)

    assert evals.proctor("rescore", evals.run_dir, "--scorer=numeric", *judge.flags).ret == 1
    assert [name for name, _ in scores()] == ["rubric", "json_schema", "tone", "numeric"]
    assert "E error: 1" in next(evals.run_dir.glob("*/status/dashboard.txt")).read_text()
    assert evals.proctor("rescore", evals.run_dir, "--scorer=contains", *judge.flags).ret == 0
    assert (len(evals.provider.requests), len(judge.requests)) == (4, 2)
    assert evals.proctor("audit", evals.run_dir).ret == 3
