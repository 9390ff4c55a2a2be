"""Telling a request that has changed from one that only holds a new time, date or id."""

import calendar
import re
from collections.abc import Sequence
from datetime import date, timedelta
from typing import TYPE_CHECKING, Any

from proctor.core.errors import AttemptError

if TYPE_CHECKING:
    from regex import Match

TODAY = "<today>"
_SECONDS = 2

_MONTH = rf"(?:{'|'.join(calendar.month_abbr[1:])})[a-z]*\.?"
_DAY = r"\d{1,2}(?:st|nd|rd|th)?"
_DATE = (
    r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*,? )?"
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}"
    rf"|{_MONTH} +{_DAY},? \d{{4}}|{_DAY} (?:of )?{_MONTH},? \d{{4}})"
)
_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?(?:Z| ?UTC| ?GMT| ?[+-]\d\d:?\d\d)?"
_KINDS = {
    "id": r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}|[0-9a-f]{32}",
    "time": rf"{_DATE}(?:T|,? (?:at )?){_CLOCK}|(?=\d\d:\d\d:){_CLOCK}"
    rf"|1[6-9]\d{{8}}(?:\d{{3}}|\.\d+)?",
    "date": _DATE,
}


class Volatile:
    """What to overlook in one row's requests. Whatever its `own` text holds always counts."""

    def __init__(self, own: str = "", patterns: Sequence[str] = ()) -> None:
        import regex

        self._own, self._seconds = own, _SECONDS if patterns else None
        kinds = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())
        named = f"(?P<varies>{'|'.join(f'(?:{p})' for p in patterns)})|" * bool(patterns)
        self._pattern = regex.compile(rf"{named}(?<![^\W_])(?:{kinds})(?![^\W_])")

    def settled(self, value: Any, day: date | None) -> Any:
        """A JSON value with a fixed word for each time and id, and for the date of that `day`."""

        def fixed(found: "Match[str]") -> str:
            kind = next(name for name in ("varies", *_KINDS) if found.groupdict().get(name))
            if found[0] in self._own:
                return found[0]
            if kind == "date":
                return TODAY if day and _is_about(found[0], day) else found[0]
            return f"<{kind}>"

        if isinstance(value, str):
            try:
                return self._pattern.sub(lambda m: m[0] and fixed(m), value, timeout=self._seconds)
            except TimeoutError:
                raise AttemptError(
                    f"A pattern of --volatile took over {_SECONDS} s on one text. Rewrite it with "
                    "no repeat inside a repeat, such as (a+)+.",
                    permanent=True,
                ) from None
        if isinstance(value, dict):
            return {key: self.settled(item, day) for key, item in value.items()}
        return [self.settled(v, day) for v in value] if isinstance(value, list | tuple) else value

    def undated(self, text: str) -> tuple[str, list[str]]:
        """A settled text without its dates, and those dates."""
        dates: list[str] = []

        def taken(found: re.Match[str]) -> str:
            if found[0] != TODAY and found[0] in self._own:
                return found[0]
            dates.append(found[0])
            return TODAY

        return re.sub(f"{TODAY}|{_DATE}", taken, text), dates


def same_dates(before: Sequence[str], now: Sequence[str]) -> bool:
    """A date may have changed only if it was its own day's on one of the two days."""
    return all(a == b or TODAY in (a, b) for a, b in zip(before, now, strict=True))


def _is_about(text: str, day: date) -> bool:
    """Whether it names that day, in any time zone."""
    numbers = list(map(int, re.findall(r"\d+", text)))
    numbers += [number for number in range(1, 13) if calendar.month_abbr[number] in text]
    near = (day + timedelta(days) for days in (-1, 0, 1))
    return any(sorted(numbers) == sorted((d.year, d.month, d.day)) for d in near)
