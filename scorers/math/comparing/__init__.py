"""Looking for a point that only one of two answers has."""

from typing import NamedTuple


class Decision(NamedTuple):
    correct: bool | None
    """None is undecided."""
    method: str
    reason: str
