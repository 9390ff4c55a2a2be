"""Turning an option's text into its value. Each raises ValueError, saying what it expected."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar
from urllib.parse import urlsplit


def boolean(text: str) -> bool:
    word = text.strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise ValueError("expected true or false")
    return word in ("true", "yes", "on", "1")


def integer(minimum: int, maximum: float = math.inf) -> Callable[[str], int]:
    """A `parse` for a whole number within these bounds."""
    return _ranged(int, "a whole number", minimum, maximum)


def number(minimum: float, maximum: float = math.inf) -> Callable[[str], float]:
    """A `parse` for a number within these bounds."""
    return _ranged(float, "a number", minimum, maximum)


N = TypeVar("N", int, float)


def _ranged(kind: Callable[[str], N], noun: str, low: float, high: float) -> Callable[[str], N]:
    span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"

    def parse(text: str) -> N:
        with suppress(ValueError):
            if low <= (parsed := kind(text)) <= high and parsed != math.inf:
                return parsed
        raise ValueError(f"expected {noun} {span}")

    return parse


def choice(*names: str) -> Callable[[str], str]:
    """A `parse` for an option that takes one of these names."""

    def parse(text: str) -> str:
        if text not in names:
            raise ValueError(f"expected one of: {', '.join(names)}")
        return text

    return parse


def http_url(text: str) -> str:
    """A `parse` for an http:// or https:// address."""
    parts = urlsplit(text)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError("expected a URL such as http://127.0.0.1:8000/v1")
    return text
