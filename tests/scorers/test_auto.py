"""The default scorer, which compares an answer as what its reference is."""

import json
import random

import pytest
from scorer_calls import verdict

from proctor import ScorerError

RIGHT, WRONG, UNDECIDED = (True, False), (False, False), (False, True)
CODE = "What does it print?\n```\nprint(f())\n```"


@pytest.mark.parametrize(
    ("reference", "reply", "outcome"),
    [
        ("64.0", "Answer: 64", RIGHT),
        ("12", "Answer: $12.00", RIGHT),
        ("9 (pears)", "Answer: 9 pears", RIGHT),
        ("9 (pears)", "Answer: 10 pears", WRONG),
        ("12 cm", "Answer: 12", RIGHT),
        ("0.75", "Answer: 3/4", RIGHT),
        ("66.66666666666667", "Answer: 66.67", RIGHT),
        ("66.66666666666667", "Answer: 66.6", WRONG),
        ("0.125", "Answer: 0.13", WRONG),
        ("20,450,100", "Answer: 20450100", RIGHT),
        ("2400", "Answer: 2 400", RIGHT),
        ("2400", "Answer: 2.400", UNDECIDED),
        ("2400.5", "Answer: 2.400,5", RIGHT),
        ("7.5", "Réponse finale : 7,5", RIGHT),
        ("42", "उत्तर: ४२", RIGHT),
        ("42", "6×7=42。\n【答案】42本 <eoa>", RIGHT),
        ("42", "【答案】42万", UNDECIDED),
        ("42", "Tunapata 6 na 7.\nJibu: 42", RIGHT),
        ("42", "Six sevens.\nპასუხი: 42", RIGHT),
        ("42", "So 42 chairs stand in the 6 rows.\n\n42", RIGHT),
        ("42", "So we need 42 chairs for the 6 rows. #### 42", RIGHT),
        ("42", "[ANSWER] 42 [/ANSWER]", RIGHT),
        ("\\sqrt{5}", "So the side is $\\sqrt{5}$ cm.\n\n$\\sqrt{5}$", RIGHT),
        ("\\frac{1}{2}x", "\\boxed{x/2}", RIGHT),
        ("$R-2r$", "\\boxed{r-2R}", WRONG),
        ("(1, 2)", "\\boxed{\\left(1,2\\right)}", RIGHT),
        ("[1, 2]", "Answer: [1,2]", RIGHT),
        ("[1, 2]", "Answer: [2, 1]", WRONG),
        ("[1, 0]", "Answer: [True, False]", WRONG),
        ("'Ab  c'", 'Answer: `"Ab  c"`', RIGHT),
        ("'Ab  c'", "Answer: 'Ab c'", WRONG),
        ("'Ab'", "Answer: 'ab'", WRONG),
        ('{"a": true}', 'Answer:\n```json\n{\n "a": true\n}\n```', RIGHT),
        ("Baltic Sea", "Answer: the Baltic sea.", RIGHT),
        ("Kraków", "Answer: Krakow", RIGHT),
        ("Nile", "It is the Nile.", RIGHT),
        ("Apollo 13", "Answer: 13", UNDECIDED),
        ("Apollo 13", "Answer: Apollo 11", WRONG),
        ("Apollo 13", "The film was Apollo 13.", RIGHT),
        ("C++", "Answer: C", UNDECIDED),
        ("salt and pepper", "Answer: salt", UNDECIDED),
        ("USA", "Answer: the United States", UNDECIDED),
        ("yes", "Answer: No, it is not.", WRONG),
        ("Nile", "", WRONG),
    ],
)
def test_an_answer_is_compared_as_what_the_reference_is(reference, reply, outcome):
    found = verdict("auto", reply, reference)
    assert (found.correct, found.undecided) == outcome


@pytest.mark.parametrize(
    ("question", "reference", "reply", "correct"),
    [
        (CODE, "HELLO there", "Answer: HELLO there", True),
        (CODE, "HELLO there", "Answer: hello there", False),
        (CODE, "a\nb", "It prints:\n```\na\nb\n```", True),
        (CODE, "a\nb", "Answer:\na\nb", True),
        (CODE, "a\nb", "Answer: a", False),
        ("Which river runs through Cairo?", "Nile", "The Nile runs through Cairo.", True),
        ("Which river runs through Cairo?", "Nile", "The Nile does not run through Cairo.", False),
    ],
)
def test_the_question_tells_output_from_prose(question, reference, reply, correct):
    assert verdict("auto", reply, reference, question=question).correct is correct


@pytest.mark.parametrize(
    ("reply", "letter"),
    [
        ("分析如下。<eoe>\n【答案】: C <eoa>", "C"),
        ("Answer: B<fin>", "B"),
        ("Cevap: D", "D"),
        ("Answer: (A)(B)", None),
        ("Take each.\nA. oak is a tree, like many\n\nTherefore, the metal is tin.", "B"),
    ],
)
def test_a_choice_is_found_after_any_marker(reply, letter):
    assert verdict("auto", reply, "B", options=["oak", "tin", "wool", "clay"]).predicted == letter


def test_a_number_is_itself_in_every_spelling_and_never_its_neighbour():
    draw = random.Random(3)
    for _ in range(150):
        whole, cents = draw.randrange(1000, 10**9), draw.randrange(1, 100)
        group, point = draw.choice([",.", ".,", " ,", "'.", "\u202f,"])
        spelt = f"{whole:,}".replace(",", group) + f"{point}{cents:02}"
        assert verdict("auto", f"Answer: {spelt}", f"{whole}.{cents:02}").correct, spelt
        assert not verdict("auto", f"Answer: {spelt}", f"{whole + 1}.{cents:02}").correct, spelt


@pytest.mark.parametrize(
    ("reply", "reference", "found"),
    [("A party.", "art", False), ("Modern art.", "art", True), ("他在北京工作", "北京", True)],
)
def test_contains_finds_whole_words(reply, reference, found):
    assert verdict("contains", reply, reference).correct is found


@pytest.mark.parametrize(
    ("scorer", "reference"), [("regex", "^(a|aa)+$"), ("json_schema", '{"pattern": "^(a|aa)+$"}')]
)
def test_a_pattern_that_would_never_end_is_the_rows_error(scorer, reference, monkeypatch):
    monkeypatch.setattr("proctor.scorers.patterns._SECONDS", 0.05)
    text = "a" * 80 + "!"
    with pytest.raises(ScorerError, match="took over"):
        verdict(scorer, text if scorer == "regex" else f'"{text}"', reference)


DRAFT = "http://json-schema.org/draft-07/schema#"
ENDLESS = {"pattern": "^(a|aa)+$"}
BY_NAME = {"patternProperties": {"^(a|aa)+$": {"type": "string"}}}


@pytest.mark.parametrize(
    "schema",
    [
        BY_NAME,
        {"unevaluatedProperties": False, "allOf": [BY_NAME]},
        {"$schema": DRAFT, "additionalProperties": {"$ref": "#"}} | ENDLESS,
        {"additionalProperties": {"$schema": DRAFT} | ENDLESS},
    ],
)
def test_no_pattern_of_a_schema_is_without_a_limit(schema, monkeypatch):
    def scored(text):
        return verdict("json_schema", json.dumps({text: text}), json.dumps(schema))

    assert scored("aaa").correct
    monkeypatch.setattr("proctor.scorers.patterns._SECONDS", 0.05)
    monkeypatch.setattr("proctor.scorers.json_schema._TRIAL_SECONDS", 0.05)
    with pytest.raises(ScorerError, match="took over"):
        scored("a" * 80 + "!")


@pytest.mark.parametrize(
    ("made", "correct"),
    [
        ('[{"name": "b", "arguments": "{}"}, {"name": "a", "arguments": {"n": 1.0}}]', True),
        (
            '<tool_call>{"name": "a", "arguments": {"n": 1}}</tool_call><tool_call>{"name": "b"}',
            True,
        ),
        ('{"name": "a", "arguments": {"n": 1}}', False),
        ('[{"name": "a", "arguments": {"n": true}}, {"name": "b"}]', False),
        ('[{"name": "a", "arguments": {"n": 1, "m": 2}}, {"name": "b"}]', False),
        ('[{"name": "a", "arguments": "{oops"}, {"name": "b"}]', False),
        ("I would call a and b.", False),
    ],
)
def test_tool_calls_must_all_be_made_and_no_other(made, correct):
    wanted = '[{"name": "a", "arguments": {"n": 1}}, {"name": "b", "arguments": {}}]'
    assert verdict("tool_calls", made, wanted).correct is correct
