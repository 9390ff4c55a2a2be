"""`contains` and `regex`: whether a reply holds a text, or matches a pattern, anywhere in it."""

import asyncio
import unicodedata

import regex

from proctor import Scorer, ScorerError, Submission, Task, Verdict

from .replies import brief, spoken

_SECONDS = 2


def search(pattern: str, text: str) -> regex.Match[str] | None:
    """Raises ScorerError for a pattern that would go on for too long."""
    try:
        return regex.search(pattern, text, timeout=_SECONDS, concurrent=True)
    except TimeoutError:
        raise ScorerError(
            f"The pattern {brief(pattern)!r} took over {_SECONDS} s on this reply. Rewrite it "
            "with no repeat inside a repeat, such as (a+)+."
        ) from None


class Regex(Scorer):
    name = "regex"
    needs_reference = True

    def refuses(self, task: Task) -> str | None:
        try:
            for reference in task.references:
                self._compiled(reference)
        except ScorerError as error:
            return str(error)
        return None

    async def score(self, submission: Submission) -> Verdict:
        return await asyncio.to_thread(self._score, submission)

    def _score(self, submission: Submission) -> Verdict:
        reply = spoken(submission.response)
        shown = brief(reply, 200) or None
        if submission.reference is None:
            return Verdict(None, shown, "no_reference", "there is no reference")
        text = self._prepared(reply)
        for reference in submission.references:
            if found := search(self._compiled(reference).pattern, text):
                reason = f"the reply has {brief(reference)!r}"
                return Verdict(True, brief(found[0], 200) or shown, self.name, reason)
        wanted = " or ".join(repr(brief(reference)) for reference in submission.references)
        return Verdict(False, shown, self.name, brief(f"the reply does not have {wanted}", 300))

    def _compiled(self, reference: str) -> regex.Pattern[str]:
        if not self._prepared(reference):
            raise ScorerError("The reference is empty, so every reply would pass. Fill it in.")
        try:
            return regex.compile(self._pattern(reference))
        except (regex.error, OverflowError, RecursionError) as error:
            raise ScorerError(
                f"The reference {brief(reference)!r} is not a regular expression ({error}). "
                "Correct it, or use the scorer `contains` for plain text."
            ) from None

    def _prepared(self, text: str) -> str:
        return text

    def _pattern(self, reference: str) -> str:
        return reference


class Contains(Regex):
    name = "contains"
    version = "2"

    def _prepared(self, text: str) -> str:
        text = unicodedata.normalize("NFKC", text).translate(str.maketrans("‘’“”", "''\"\""))
        return " ".join(text.casefold().split())

    def _pattern(self, reference: str) -> str:
        text = self._prepared(reference)
        # 14 is no part of 140 or 14.5, nor "art" of "party". Some scripts have no spaces.
        letter = r"[\p{Latin}\p{Greek}\p{Cyrillic}]"
        start = rf"(?:(?=\d)(?<!\d[.,]?)|(?={letter})(?<!{letter})|(?!\d|{letter}))"
        end = rf"(?:(?<=\d)(?![.,]?\d)|(?<={letter})(?!{letter})|(?<!\d|{letter}))"
        return start + regex.escape(text) + end
