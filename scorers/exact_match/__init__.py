"""`exact_match`: the option that a reply commits to, or its text where a row has no options."""

import re
from collections.abc import Sequence
from dataclasses import replace

from proctor import Scorer, ScorerError, Submission, Task, Verdict

from ..replies import brief, confidence, own_turn
from .choice import read_choice
from .open_text import compare_text
from .several import letters_in, read_several
from .text import OptionTexts, flatten

_LETTER = re.compile(r"\s*\(?([A-Za-z])[.)]?\s*")
_NAMES_OPTIONS = re.compile(r"\s*(?:\([A-Z]\)|[A-Z](?:, ?[A-Z])*)\s*")


class ExactMatch(Scorer):
    name = "exact_match"
    version = "3"
    needs_reference = True

    def refuses(self, task: Task) -> str | None:
        if task.reference is None:
            return None
        if not task.reference.strip():
            return "The reference answer is empty. Fill it in, or leave the row out."
        try:
            for reference in task.references if task.options else ():
                _right_letters(reference, OptionTexts(task.options))
        except ScorerError as error:
            return str(error)
        return None

    async def score(self, submission: Submission) -> Verdict:
        text, reference = own_turn(submission.response), submission.reference
        lettered = reference is None or _NAMES_OPTIONS.fullmatch(reference)
        options = submission.options or (_listed(submission.question) if lettered else ())
        if options:
            verdict = _choice(text, submission, OptionTexts(options, submission.question))
        else:
            verdict = compare_text(text, submission)
            if (
                lettered
                and not verdict.correct
                and all(map(_LETTER.fullmatch, submission.references))
            ):
                # The choices may be in a picture, or in a question that was not given.
                chosen = _choice(text, submission, OptionTexts(()))
                verdict = chosen if chosen.predicted else verdict
        return replace(verdict, details={"confidence": confidence(text)})


def _listed(question: str) -> Sequence[str]:
    if not re.search(r"\bB[.)]", question):
        return ()
    from proctor.toolkit import listed_choices

    return listed_choices(question)


def _choice(text: str, submission: Submission, choices: OptionTexts) -> Verdict:
    right = [_right_letters(reference, choices) for reference in submission.references]
    several = read_several(text, choices) if any("," in letters for letters in right) else None
    letters, method, reason = several or read_choice(text, choices)
    return Verdict(letters in right if right else None, letters, method, reason)


def _right_letters(reference: str, choices: OptionTexts) -> str:
    """The letter that a reference means, or the letters with commas between them."""
    label = _LETTER.fullmatch(reference)
    if label and label[1] in choices.letters:
        return label[1]
    # "A,C" is two options, even where a third has the text "A, C".
    if re.fullmatch(r"[A-Z](?:,[A-Z])+", reference) and (both := letters_in(reference, choices)):
        return both
    if named := choices.named_by(flatten(reference)) or letters_in(reference, choices):
        return named
    label = label or re.match(r"\s*\(?([A-Z])[.)] ", reference)
    if label and label[1].upper() in choices.letters:
        return label[1].upper()
    raise ScorerError(
        f"The reference {brief(reference)!r} is none of the {len(choices.options)} options. "
        "Give an option's letter or its text."
    )
