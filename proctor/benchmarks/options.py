"""The options of single benchmarks."""

from proctor import Option
from proctor.toolkit import choice

TITLE = "benchmarks"

ANSWER_TYPE = Option.value(
    "answer-type",
    "TYPE",
    choice("multipleChoice", "exactMatch", "all"),
    "multipleChoice",
    "HLE: multipleChoice, exactMatch or all; the last two need a judge",
    affects="answer",
    owners=["hle"],
    by_owner=True,
)
CONTEST = Option.repeated(
    "contest",
    "A,B",
    str,
    "AIME and HMMT: only these years or contests, such as 2025 or nov_2025 (default: all)",
    commas=True,
    affects="nothing",
)
