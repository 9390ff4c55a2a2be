"""How each benchmark's authors find the answer in a reply, for a score to set beside theirs.

A rule gives the letter that it reads, or "" where it reads none.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from string import ascii_uppercase
from typing import Any

from proctor import Json, Record, Summary
from proctor.toolkit import states_several


def mmlu_pro(reply: str, options: Sequence[str]) -> str:
    """The first "answer is X", else the first line's last "Answer: X", else the last letter."""
    if first := re.search(r"answer is \(?([A-J])", reply):
        return first[1]
    if labels := list(re.finditer(r"[aA]nswer:\s*([A-J])", reply)):
        line_end = (reply + "\n").index("\n", labels[0].start())
        return [label[1] for label in labels if label.start() < line_end][-1]
    return "".join(re.findall(r"\b[A-J]\b", reply)[-1:])


def mmmu_pro(reply: str, options: Sequence[str]) -> str:
    """The one letter after the last "Answer:", else the last of the best kind of mention."""
    letters = ascii_uppercase[: len(options)]
    _, marker, ending = reply.rpartition("Answer:")
    if marker and len(named := set(letters).intersection(ending)) == 1:
        return named.pop()
    for mark in ",.!?;:'":
        reply = reply.strip(mark)
    text = f" {reply} "
    for counts, placed in (("({})", "({})"), ("{} ", " {} "), ("{}.", " {} ")):
        if found := [letter for letter in letters if counts.format(letter) in text]:
            return max((text.rfind(placed.format(one)), -ord(one), one) for one in found)[2]
    places = [text.lower().rfind(option.lower()) for option in options]
    return letters[places.index(max(places))] if max(places) >= 0 and text.split()[5:] else ""


def gpqa(reply: str, options: Sequence[str]) -> str:
    """The first "Answer: X", as in simple-evals, or else the first of the paper's own forms."""
    if line := re.search(r"(?i)answer[ \t]*:[ \t]*\$?([A-D])", reply):
        return line[1].upper()
    forms = (
        r"answer is \((.)\)",
        r"Answer: \((.)\)",
        r"answer: \((.)\)",
        r"answer \((.)\)",
        r"\((.)\)",
    )
    matches = (re.search(form, reply) for form in forms)
    return next((found[1] for found in matches if found and found[1] in "ABCD"), "")


def authors_reading(
    records: Iterable[Record], rule: Callable[[str, Sequence[str]], str], *, guesses: bool
) -> dict[str, Any]:
    """The accuracy of the scored rows by that rule, and what its distance from ours is made of.

    Where the authors' code `guesses` at what it cannot read, a guess counts at its expected value.
    """
    total, rows = 0.0, 0
    gaps = dict.fromkeys(("several_answers", "unread_by_them", "other_reading"), 0.0)
    for record in records:
        if record.scored and record.options:
            letter = rule(record.raw_output, record.options)
            guess = guesses / len(record.options)
            theirs = float(letter == record.ground_truth) if letter else guess
            why = "several_answers" if states_several(record) else "other_reading"
            gaps[why if letter else "unread_by_them"] += theirs - (record.score or 0)
            total, rows = total + theirs, rows + 1
    if not rows:
        return {}
    parts = {name: gap / rows for name, gap in gaps.items()}
    return {"authors_accuracy": total / rows, "authors_less_ours": parts}


def over_planned(summary: Summary) -> Json:
    """The range that the attempts with no score open around the authors' figure."""
    metrics, share = summary["metrics"], summary["scored"] / summary["planned"]
    low = metrics["authors_accuracy"] * share
    return metrics | {"authors_accuracy": low, "authors_accuracy_upper": low + 1 - share}
