"""What a run would send, and roughly what that would cost."""

import itertools
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from proctor.core.record import Prices, Record, Usage
from proctor.core.task import Task
from proctor.options import Options
from proctor.options.model import (
    JUDGE_MODEL,
    LOGPROB_SIDECARS,
    LOGPROBS,
    MAX_TOKENS,
    REPLAY,
    REUSE,
    SYSTEM_PROMPT,
    TOP_LOGPROBS,
)
from proctor.options.run import NUM_SAMPLES
from proctor.results import cost
from proctor.results.figures import money

_CHARACTERS_A_TOKEN = 4
_TOKENS_AN_IMAGE = 1000
_TOKENS_A_REPLY = 1000
_RECORDS_MEASURED = 2000
_BYTES_AN_ATTEMPT = 12_000
_BYTES_AN_IMAGE = 500_000
_BYTES_A_TOKEN = 12  # In the record's reply and trajectory, and in the wire log.
_BYTES_A_CANDIDATE = 12
_BYTES_A_SIDECAR_CANDIDATE = 100


@dataclass
class PlannedCell:
    name: str
    options: Options
    prices: Prices | None
    attempts: int
    to_make: int
    """The attempts that have no sound record yet."""
    needs_model: bool = True
    tasks: Sequence[Task] = ()
    """Some of its tasks, spread evenly."""
    measured: list[tuple[int, int]] = field(default_factory=list)
    """The input and output tokens of its saved attempts."""

    def learn_from(self, records: Iterable[Record]) -> None:
        usages = (r.token_usage for r in itertools.islice(records, _RECORDS_MEASURED) if r.scored)
        self.measured = [
            (u.prompt_tokens, u.completion_tokens or 0) for u in usages if u.prompt_tokens
        ]

    def messages(self, task: Task) -> list[tuple[str, str]]:
        given = self.options[SYSTEM_PROMPT]
        system = task.system_prompt if given is None else given
        turns = [(turn["role"], str(turn["content"])) for turn in task.earlier_turns()]
        return [*([("system", system)] if system else []), *turns, ("user", task.prompt)]

    def usage(self, reply_tokens: float | None = None) -> Usage:
        """Of all the attempts that are still to make."""
        if self.measured:
            asked, answered = map(fmean, zip(*self.measured, strict=True))
        else:
            asked = fmean(list(map(self._prompt_tokens, self.tasks)) or [0])
            answered = min(_TOKENS_A_REPLY, self.options[MAX_TOKENS] or _TOKENS_A_REPLY)
        count = self.to_make if self.needs_model and not self.options[REPLAY] else 0
        return Usage(
            prompt_tokens=round(asked * count),
            completion_tokens=round((reply_tokens or answered) * count),
        )

    def _prompt_tokens(self, task: Task) -> float:
        characters = sum(len(text) for _, text in self.messages(task))
        return characters / _CHARACTERS_A_TOKEN + _TOKENS_AN_IMAGE * len(task.attachments)

    def disk(self) -> float:
        """The bytes that the attempts still to make would take."""
        usage, options = self.usage(), self.options
        asked, answered = usage.prompt_tokens or 0, usage.completion_tokens or 0
        images = fmean([len(task.attachments) for task in self.tasks] or [0])
        candidates = (options[TOP_LOGPROBS] + 1) * answered * options[LOGPROBS]
        return (
            self.to_make * (_BYTES_AN_ATTEMPT + _BYTES_AN_IMAGE * images / options[NUM_SAMPLES])
            + _BYTES_A_TOKEN * (asked + answered)
            + (_BYTES_A_CANDIDATE + _BYTES_A_SIDECAR_CANDIDATE * options[LOGPROB_SIDECARS])
            * candidates
        )

    def cost(self, reply_tokens: float | None = None) -> float | None:
        usage = self.usage(reply_tokens)
        return cost.priced(usage, self.prices) if usage.completion_tokens else 0.0


def describe(cells: Sequence[PlannedCell], cap: float | None) -> list[str]:
    """One prompt of each cell, a table of the cells, and the estimate with its assumptions."""
    lines = [*_prompts(cells), "", *_table(cells), "", *_estimate(cells, cap)]
    return ["".join(c if c.isprintable() or c in "\n\t" else "?" for c in line) for line in lines]


def _prompts(cells: Sequence[PlannedCell]) -> Iterator[str]:
    alike: dict[str, list[str]] = {}
    for cell in cells:
        for task in cell.tasks[:1]:
            said = [f"[{role}]\n{text}" for role, text in cell.messages(task)]
            said += [f"[image {image.name}]" for image in task.attachments]
            shown = f"Row {task.id}:\n" + textwrap.indent("\n".join(said), "  ")
            alike.setdefault(shown, []).append(cell.name)
    for shown, names in alike.items():
        yield from ("", f"A prompt of {', '.join(names)}", shown)


def _table(cells: Sequence[PlannedCell]) -> list[str]:
    rows = [("cell", "attempts", "to make", "input tokens", "output tokens", "cost")]
    for cell in cells:
        usage = cell.usage()
        counts = (cell.attempts, cell.to_make, usage.prompt_tokens, usage.completion_tokens)
        attempts, to_make, asked, answered = (f"{count:,}" for count in counts)
        rows.append((cell.name, attempts, to_make, asked, answered, money(cell.cost())))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows
    ]


def _estimate(cells: Sequence[PlannedCell], cap: float | None) -> Iterator[str]:
    usage = sum((cell.usage() for cell in cells), Usage())
    total = cost.known_sum(cell.cost() for cell in cells)
    unpriced = sum(cell.cost() is None for cell in cells)
    yield (
        f"Estimate: {sum(cell.to_make for cell in cells):,} attempts, {usage.prompt_tokens:,} "
        f"input and {usage.completion_tokens:,} output tokens"
        + ("." if unpriced and not total else f", at a cost of about {money(total)}.")
    )
    if unpriced:
        yield f"  Cells with no cost: {unpriced}. Give --price-input and --price-output."
    elif all(cell.options[MAX_TOKENS] for cell in cells):
        most = cost.known_sum(cell.cost(cell.options[MAX_TOKENS]) for cell in cells)
        yield f"  If every reply used all of --max-tokens, it would be {money(most)}."
    if cap is not None and total is not None and total > cap:
        yield f"  That is more than --max-cost {cap:g}, so the run would stop early."
    yield f"  The run's files would grow by about {sum(c.disk() for c in cells) / 1e6:,.1f} MB."
    yield "It assumes:"
    if any(cell.measured for cell in cells):
        yield "  - that a cell's further attempts use as many tokens as its saved ones;"
    if not all(cell.measured for cell in cells):
        yield f"  - {_CHARACTERS_A_TOKEN} characters to a token;"
        yield f"  - {_TOKENS_AN_IMAGE:,} tokens to an image, and half a megabyte;"
        yield f"  - {_TOKENS_A_REPLY:,} to a reply, or --max-tokens if less. Reasoning takes more;"
        yield "  - one request to an attempt. An agent makes many, and adds prompts of its own;"
    options = cells[0].options
    left_out = ["retries", "cached input", "helper models"]
    left_out += ["the judge"] * bool(options[JUDGE_MODEL]) + ["--reuse"] * bool(options[REUSE])
    yield f"  - nothing for {', '.join(left_out[:-1])} or {left_out[-1]}."
