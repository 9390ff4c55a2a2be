"""The column names and layouts that are known without `--data-column`. See docs/data-files.md."""

import re

from proctor.data.columns import Shape


def _inside(parents: tuple[str, ...], *fields: str) -> list[str]:
    return [f"{parent}.{field}" for parent in parents for field in fields]


_INPUTS = ("question", "input", "inputs", "vars")
_OUTPUTS = ("answer", "answers", "expected", "outputs", "output", "target", "vars")
MARKED = ("target_scores", "mc1_targets")
"""Answers that hold every option, each marked with 1 or 0."""

ROLES = {
    "id": ["id", "task_id", "question_id", "problem_id", "qid", "uid"],
    "question": [
        *("question", "problem", "prompt", "input", "query", "question_stem", "user_input"),
        *("messages", "conversation", "conversations", "chat", "instruction"),
        *_inside(_INPUTS, "stem", "question", "text", "query", "prompt", "input", "messages"),
    ],
    "answer": [
        *("answer", "target", "reference", "ground_truth", "correct_answer", "short_answer"),
        *("final_answer", "answer_key", "answerKey", "expected", "gold", "label", "ideal"),
        *("expected_output", "expected_answer", "reference_answer", "right_answer", "answers"),
        *("targets", "references", "ground_truths", "golden_answers", "answer_index"),
        *_inside(_OUTPUTS, "answer", "text", "value", "output"),
        *("answers_spans.spans", *MARKED, "expected_calls", "expected_tool_calls", "tool_calls"),
    ],
    "options": ["options", "choices", *_inside(_INPUTS, "options", "choices")],
    "image": ["image", "images", "image_path", "image_file", "image_url"],
    "subject": ["subject", "topic"],
    "category": ["category"],
    "level": ["level", "difficulty"],
    "system": ["system_prompt", "system_message"],
}
"""Roles that one column plays. A new name goes last, so that a file keeps its reading."""

_CONTEXT = ("context", "contexts", "passage", "passages", "paragraph", "article", "premise", "hint")
EXTRA_ROLES = {
    "context": [
        *("instruction", *_CONTEXT, "hints", "retrieval_context", "retrieved_contexts"),
        *_inside(_INPUTS, *_CONTEXT),
    ],
    "also_accepted": ["also_accepted", "accepted_answers", "aliases", "answer.aliases"],
    "wrong": [],
    "scorer": ["scorer"],
    "tools": ["tools", "functions", "function"],
    "history": [],
    "rubric": ["rubric", "criteria", "rubrics"],
    "schema": ["schema", "json_schema"],
    "must_pass": ["must_pass"],
}
"""Roles that every filled column of these names plays."""

WRONG = re.compile(r"((incorrect|wrong)_?(answer|option|choice)s?|distractors?)_?\d*|wrong_?\d+")
"""The columns of wrong answers, which stand beside the right one."""
OPTION_PREFIXES = ("", "option_", "option", "choice_", "choice")
"""Followed by A, B, C or by numbers, they name a column for each option."""
ALL_NEEDED = "answers_spans_spans"
"""The key of DROP's answer, whose items are parts of one answer and not alternatives."""

SHAPES = (
    Shape("HellaSwag", {"question": ["ctx"], "options": ["endings"], "answer": ["label"]}, 0),
    Shape("PIQA", {"question": ["goal"], "options": ["sol1", "sol2"], "answer": ["label"]}, 0),
    Shape(
        "WinoGrande",
        {"question": ["sentence"], "options": ["option1", "option2"], "answer": ["answer"]},
        1,
    ),
    Shape(
        "Social IQa",
        {
            "question": ["context", "question"],
            "options": ["answerA", "answerB", "answerC"],
            "answer": ["label"],
        },
        1,
    ),
    Shape(
        "MedMCQA",
        {"question": ["question"], "options": ["opa", "opb", "opc", "opd"], "answer": ["cop"]},
    ),
    Shape("AQuA", {"question": ["question"], "options": ["options"], "answer": ["correct"]}),
    Shape("ASDiv and SVAMP", {"question": ["body", "question"], "answer": ["answer"]}),
    Shape("MATH", {"question": ["problem"], "answer": ["solution"]}),
    Shape("Alpaca", {"question": ["instruction", "input"], "answer": ["output"]}),
    Shape("instruction and response", {"question": ["instruction"], "answer": ["response"]}),
    Shape("instruction and output", {"question": ["instruction"], "answer": ["output"]}),
    Shape(
        "CRUXEval",
        {"context": ["code"], "question": ["input"], "answer": ["output"]},
        asks="Input: {}\n\nWhat is the exact output of this code for that input?",
    ),
    Shape("input and output", {"question": ["input"], "answer": ["output"]}),
    Shape("prompt and completion", {"question": ["prompt"], "answer": ["completion"]}),
)

_BRACED = r"(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\})+"
WORKING = (
    re.compile(r"(?P<working>.*)(?:^|\s)####[ \t]*(?P<answer>[-+$]?\.?\d[^\n]*)", re.DOTALL),
    re.compile(
        rf"(?!(?>.*?\\boxed){{2}})(?P<working>.*\\boxed\{{(?P<answer>{_BRACED})\}}.*)",
        re.DOTALL,
    ),
)
"""References that are working with the answer marked in it, as in GSM8K and MATH."""

DOUBTFUL = {
    "may have been rewritten by a spreadsheet. It is compared as it is.": re.compile(
        r"-?\d+,\d\d?|-?\d{1,3}([. \u202f]\d{3})+,\d+"  # 4,5 and 1.234,5
        r"|-?\d(\.\d+)?E[+-]\d\d|\(\d+\.\d+\)|[\d.]+-"  # 1.2E+11, (2.25) and 2.25-
        r"|\d\d?-[A-Z][a-z]{2}|#[A-Z/0]+[!?]|#N/A|NaN|nan"  # 5-Apr and #DIV/0!
    ),
    "looks like another tool's assertion, and is compared as text. Keep only its value, and "
    "name contains, regex, json_schema or rubric in a `scorer` column.": re.compile(
        r"(not-)?((i?contains(-\w+)?|equals|regex|starts-with|javascript|python|fn|eval|grade"
        r"|llm-rubric|similar|factuality|model-graded-[\w-]+|levenshtein)(\([\d.]+\))?:.*"
        r"|(is|contains)-(json|xml|sql|refusal)(:.*)?)",
        re.DOTALL,
    ),
}
"""Answers that get a warning, by what it says of them."""
