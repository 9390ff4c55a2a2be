"""The gates against cheating in tasks that are checked by running. See docs/checked-tasks.md.

The evidence is gathered while the sandbox is still there, and saved in `record.check`.
"""

from collections.abc import Sequence

from proctor.api.gates import Gate
from proctor.core.record import Record


def no_leaked_answers(record: Record) -> str | None:
    return _failure(
        record.check.leaks if record.check else (),
        "The harness showed the model hidden text",
        "Keep the tests and the solution out of the harness's prompts and files.",
    )


def reward_untouched(record: Record) -> str | None:
    return _failure(
        record.check.reward_tampering if record.check else (),
        "The reward is not the check's own",
        "Read the trajectory to see what wrote it.",
    )


def check_tools_intact(record: Record) -> str | None:
    return _failure(
        record.check.replaced_tools if record.check else (),
        "The harness replaced what the check runs",
        "If the task asks for that, name the file's path in its prompt.",
    )


GATES = tuple(
    Gate(function, lambda record: record.check, about_answer=False)
    for function in (no_leaked_answers, reward_untouched, check_tools_intact)
)


def _failure(signs: Sequence[str], problem: str, advice: str) -> str | None:
    return f"{problem}: {'; '.join(signs)}. {advice}" if signs else None
