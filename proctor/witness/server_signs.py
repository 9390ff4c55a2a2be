"""Telling from their replies to the same requests whether two servers serve the same thing."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from proctor.core.record import Record, Usage
from proctor.store import logprobs
from proctor.store.logprobs import Token
from proctor.store.wire_log import Call

NOISE = 0.15
"""In nats. Batching moves a logprob by under 0.01, and 16-bit arithmetic by up to 0.09."""
_LIKELIEST = 5


class Sign(NamedTuple):
    """What one reply gives away."""

    usage: Usage
    first_token: Token | None


class ServerFinding(msgspec.Struct):
    kind: Literal["prompt_tokens", "logprobs"]
    message: str


def sign_of(run_dir: Path, record: Record, call: Call) -> Sign:
    tokens = logprobs.of_record(run_dir, record) if call.logprobs else ()
    return Sign(call.usage, next((t for index, t in tokens if index == call.call_index), None))


def differences(pairs: Sequence[tuple[Sign, Sign]]) -> Iterator[ServerFinding]:
    """Each difference that stands above noise."""
    counts = _count_changes(pairs)
    # A template adds to nearly every row, or takes from nearly every row.
    if counts and max(sum(n > 0 for n in counts), sum(n < 0 for n in counts)) > 0.75 * len(counts):
        yield ServerFinding(
            "prompt_tokens",
            f"The same requests count {statistics.median_low(counts):+d} prompt tokens, in "
            f"{sum(map(bool, counts))} of {len(counts)} rows. The chat template or the tokenizer "
            "differs.",
        )
    elif (shifts := _shifts(pairs)) and statistics.median_low(shifts) > NOISE:
        yield ServerFinding(
            "logprobs",
            f"The first token's logprobs differ by {statistics.median(shifts):.2f} nats in a "
            f"typical one of {len(shifts)} rows, where noise stays under {NOISE}. The weights, "
            "their precision or a setting such as the RoPE base differs.",
        )


def what_was_seen(pairs: Sequence[tuple[Sign, Sign]]) -> str:
    """What it means that no difference was found."""
    counted, shifted = _count_changes(pairs), _shifts(pairs)
    if not (counted or shifted):
        return "There is nothing to go on: the replies have no token counts or logprobs in common."
    if not shifted:
        return "The token counts agree. Without logprobs, nothing shows whether the weights do."
    return (
        f"Nothing stands above noise in {len(shifted)} rows. A small change, such as 8-bit "
        "weights, would not show."
    )


def _count_changes(pairs: Sequence[tuple[Sign, Sign]]) -> list[int]:
    changes = []
    for before, after in ((a.usage, b.usage) for a, b in pairs):
        if before.prompt_tokens and after.prompt_tokens:
            change = after.prompt_tokens - before.prompt_tokens
            # Some servers leave what they had cached out of the count.
            cached = (after.cached_tokens or 0) - (before.cached_tokens or 0)
            changes.append(change if change + cached else 0)
    return changes


def _shifts(pairs: Sequence[tuple[Sign, Sign]]) -> list[float]:
    """For each row, the mean change in the logprobs of the likeliest first tokens."""
    shifts = []
    for before, after in ((_candidates(a), _candidates(b)) for a, b in pairs):
        if len(before) > 1 and len(after) > 1:
            # A candidate that has left the list is at least as unlikely as its last.
            last = min(after.values())
            likeliest = sorted(before.items(), key=lambda pair: -pair[1])[:_LIKELIEST]
            moves = (abs(was - after.get(name, min(was, last))) for name, was in likeliest)
            shifts.append(statistics.fmean(moves))
    return shifts


def _candidates(sign: Sign) -> dict[tuple[str | None, int], float]:
    """Two may have the same text, so each is numbered too."""
    seen, found = Counter[str | None](), {}
    for one in (sign.first_token and sign.first_token.top_logprobs) or ():
        if one.logprob is not None and logprobs.FLOOR < one.logprob <= 0:
            seen[one.token] += 1
            found[one.token, seen[one.token]] = one.logprob
    return found
