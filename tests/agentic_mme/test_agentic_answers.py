import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from proctor.agentic_mme.rubric import TaskRubric
from proctor.agentic_mme.scorer import official
from proctor.agentic_mme.scorer.answers import matches, matches_gold

# By gold answer: replies that mean it, then replies that do not.
CASES = {
    "Bramble Yard": (
        ["bramble-yard", "**Bramble Yard**.", "It's Bramble Yard, not Mill Lane", "BrambleYard"],
        ["Bramble", "Bramble Yardley", "Bramble Yard or Mill Lane", "Mill Lane, not Bramble Yard"],
    ),
    "The Old Mill": (["Old Mill", "It is the old mill (built 1820)"], ["The Old Millers"]),
    "Zürich": (
        ["Zurich, Switzerland", "Bern. Actually, Zürich.", "Not Bern but Zurich"],
        ["Zurich is wrong. It is Bern.", "I cannot tell if it is Zurich", "Zurich/Bern/Basel"],
    ),
    "not open": (["The shop is not open."], ["open"]),
    "Salt & Pepper": (["salt and pepper"], ["salt"]),
    "C++": (["c++"], ["C", "C#"]),
    "4": (
        ["four", "4.0", "4 (out of 12)", "In 1990 there were 4.", "2 + 2 = 4", "4, not 5", "04"],
        ["14", "4.2", "-4", "3-4", "4 or 5", "twenty-four", "more than 4", "4,000", "5, not 4"],
    ),
    "-12.5": (["−12.50", "It fell to -12.5 degrees", "-$12.5"], ["12.5", "20-12.5"]),
    "2500000": (["2.5 million", "2,500,000", "250万"], ["2.5", "25,000,000"]),
    "1994": (["In 1994, on 3 May", "3 May 1994", "1994-05-03", "1994年"], ["1994-1996", "19945"]),
    "35%": (["35", "35 percent", "about 35.0 %"], ["3.5%", "135%"]),
    "12 kg": (["12", "12kg", "12 kilograms", "3 bags weigh 12 kg"], ["12 g", "12 lb", "112 kg"]),
    "3:45": (["03:45", "At 3:45 pm"], ["13:45", "3.45", "345"]),
    "May 3, 1994": (["3rd of May 1994", "1994-05-03"], ["May 13, 1994", "March 5, 1994"]),
    "AB-1234": (["ab 1234", "The plate is AB1234"], ["AB-12345", "CAB-1234"]),
    "B": (
        ["b", "(B)", "B. A red kite", "I think B", "A bar is taller, so the answer is B"],
        ["AB"],
    ),
    "A": (
        ["A", "Option A", "A, because B is short"],
        ["A red kite", "A or B", "It is a C", "A, B"],
    ),
    "I": (["I", "The answer is I."], ["I choose C", "I don't know"]),
    "Yes": (
        ["yes.", "Yes it is", "Yes, there is no gap", "True"],
        ["No", "Eyes", "Yes or no", "I can't tell"],
    ),
    "No": (
        ["No", "No it is not", "No, it is closed", "The answer is no"],
        ["I know", "No text is visible", "Yes"],
    ),
    "三号门": (["是三号门。"], ["十三号门", "不是三号门"]),
    "3rd": (["third", "3", "The third."], ["13th", "first"]),
    "7 boats": (["7", "Seven boats."], ["7 cars", "17"]),
    "$1.2M": (["1.2 million dollars", "1,200,000"], ["$1.2k", "1.2"]),
    "A and C": (["A, C"], ["A", "A or C"]),
    "Oslo": (["Oslo. The answer is based on the sign.", "Oslo, which is actually cold"], ["Olso"]),
    "→": (["→"], ["←", "."]),
}


@pytest.mark.parametrize("gold", CASES)
def test_strict_goes_by_meaning(gold):
    right, wrong = CASES[gold]
    assert [reply for reply in right + wrong if matches(gold, reply).correct] == right


def test_the_questions_own_numbers_are_context_and_other_extras_leave_it_undecided():
    reply = "Platform 9 has 4 benches"
    assert matches("4", reply, "How many benches are on platform 9?").correct
    assert not matches("9", reply, "How many benches are on platform 9?").correct
    assert matches("4", reply).undecided


@pytest.mark.parametrize(
    ("check", "right", "wrong"),
    [
        (
            {"match_type": "keyword_inclusion", "keywords": ["red", "oak"], "min_matches": 2},
            "An oak, red",
            "A covered cloak",
        ),
        (
            {
                "match_type": "extraction_match",
                "targets": [{"value": 3}, {"value": "4.5", "tolerance": 0.1}],
            },
            "x=3, y=4.6",
            "x=-3, y=4.5",
        ),
    ],
)
def test_the_final_checkpoints_match_type_applies(check, right, wrong):
    process = {"checkpoints": [{"id": "f", "axis": "V", "answer_check": check}]}
    rubric = TaskRubric.parse(
        {"golden_answer": {"value": "a long gold"}, "process_evaluation": process}
    )
    assert [matches_gold(rubric, reply).correct for reply in (right, wrong)] == [True, False]


pieces = st.sampled_from(
    [*"0179.,-/() \n§A万三", "e9", "not ", " or ", "answer is ", "May ", "²", "٣"]
)
texts = st.lists(pieces | st.text(max_size=3), max_size=10).map("".join)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(texts, texts)
def test_any_text_equals_itself_and_never_a_name_that_it_lacks(gold, reply):
    assert matches(f"x{gold}", f"x{gold}").correct
    assert not matches("Bramble Yard", reply).correct
    assert not matches(gold, "").correct
    found = matches(gold, reply)
    assert found.reason
    assert not (found.correct and found.undecided)


@pytest.mark.parametrize(
    ("gold", "reply", "by_official", "by_strict"),
    [
        ({"value": "Bramble Yard"}, "It is BRAMBLE YARD.", True, True),
        ({"value": "Bramble Yard"}, "Bramble-Yard", False, True),
        ({"value": "Bramble Yard"}, "Mill Lane, not Bramble Yard", True, False),
        ({"value": "Bramble Yard"}, "Mill Lane", False, False),
        ({"value": "4"}, "There are 4.", True, True),
        ({"value": "4"}, "14", False, False),
        ({"value": "4"}, "4.2", True, False),
        ({"value": "4"}, "four", False, True),
        ({"value": "120"}, "1200", True, False),
        ({"value": "No"}, "I know", True, False),
        ({"value": "Oslo", "match_type": "exact"}, " Oslo ", True, True),
        ({"value": "Oslo", "match_type": "exact"}, "oslo", False, True),
        ({"value": 2.5, "match_type": "numeric", "tolerance": 0.1}, "2.55", True, True),
        ({"value": 2.5, "match_type": "numeric", "tolerance": 0.1}, "2.7", False, False),
        ({"value": 2.5, "match_type": "numeric"}, "It is 2.5", False, True),
    ],
)
def test_where_the_two_rule_sets_agree_and_differ(gold, reply, by_official, by_strict):
    rubric = TaskRubric.parse({"golden_answer": gold})
    assert official.matches_gold(rubric.golden_answer, reply) is by_official
    assert matches_gold(rubric, reply).correct is by_strict


def test_agreement_with_the_labelled_cases(shared_data):
    lines = (shared_data / "agentic-mme-answers.jsonl").read_text().splitlines()
    cases = [
        (TaskRubric.parse(case), case["model_answer"], case) for case in map(json.loads, lines)
    ]
    assert len(cases) == 45
    assert [
        c for r, a, c in cases if official.matches_gold(r.golden_answer, a) != c["official"]
    ] == []
    assert [c for r, a, c in cases if matches_gold(r, a).correct != c["sensible"]] == []
