"""The shape of a cell's summary.json. docs/reports.md explains each figure."""

from typing import TypedDict

from proctor.core.record import Json


class Scores(TypedDict):
    """The accuracy of a cell, or of one subject, category or level in it."""

    planned: int
    """For a group, a pending attempt counts too, since it may turn out to belong there."""
    scored: int
    errored: int
    correct: int
    accuracy: float | None
    """The mean score of the planned attempts, with 0 for each that has none."""
    accuracy_upper: float | None
    """The same with 1 for each that has none."""
    accuracy_scored: float | None
    """The mean of the scores that there are."""
    accuracy_interval: list[float] | None
    """From the low end of `accuracy`'s 95% interval to the high end of `accuracy_upper`'s."""


class Mean(TypedDict):
    """One of the scorer's named metrics, over the attempts that have it."""

    mean: float
    interval: list[float] | None
    counted: int
    range: list[float] | None
    """For a metric from 0 to 1, where attempts without a score could take its mean."""


class AgentFigures(TypedDict):
    """What the attempts did, errors included."""

    attempts: int
    totals: dict[str, int]
    """`steps`, `requests`, and `tool_`, `failed_`, `unknown_`, `invalid_` and `repeated_calls`."""
    calls_by_tool: dict[str, int]
    endings: dict[str, int]


class MustPass(TypedDict):
    attempts: int
    failed: list[str]
    """The ids of the rows that were wrong, or errored, in any sample."""


class Cost(TypedDict):
    total: float | None
    """What was paid for the model and its helpers, replaced attempts included."""
    source: str | None
    attempts_counted: int
    judge: float | None
    with_judge: float | None
    answers: float | None
    """What the attempts that count cost, whether they were paid for now or reused."""
    overhead: float | None
    """The part of the total that went on the preflight and on probes."""
    unknown: list[str]
    """What may have been paid for besides, so that the totals are only lower bounds."""


class Spending(TypedDict):
    """What one model was asked for in all attempts. Tokens and cost leave out reused replies."""

    role: str
    model: str
    requests: int
    reused: int
    prompt_tokens: int | None
    cached_tokens: int | None
    completion_tokens: int | None
    cost: float | None


class SummaryHeading(TypedDict):
    """Whose figures these are."""

    run_id: str
    benchmark_name: str
    agent_name: str
    harness: str
    model_name: str
    """What the run calls the model."""
    is_sample: bool
    part: str
    """The part of the benchmark that the rows are, such as `multiple choice`."""


class Overall(SummaryHeading):
    """What `Benchmark.overall` gave for one harness in one run."""

    figures: Json


class Summary(SummaryHeading, Scores):
    """A cell's figures. A share is from 0 to 1, and None only if no row is planned."""

    format_version: int
    cell: str
    setting: str
    scorer_name: str
    model: str
    num_samples: int
    tasks: int
    dataset_rows: int | None
    is_subset: bool
    dataset_revision: str | None
    pending: int
    accuracy_total: float | None
    """AlphaDiana's name for `accuracy`."""
    accuracy_total_interval: list[float] | None
    partial: int
    """Attempts with a score between 0 and 1."""
    row_metrics: dict[str, Mean]
    second_tries: int
    """Attempts that replaced one in which the model had answered."""
    first_try_accuracy: float | None
    first_try_interval: list[float] | None
    must_pass: MustPass
    reused: int
    """Replies to the attempts that count which came from another run."""
    mixed_settings: Json
    truncated: int
    no_answer: int
    undecided: int
    not_proven: dict[str, int]
    """Why the records do not prove some scores, with the number of attempts for each reason."""
    ended_by_budget: dict[str, int]
    """How many scored attempts ran out of time, requests, steps or tokens, by the reason."""
    pass_at_k: dict[str, float | None]
    pass_at_k_upper: dict[str, float | None]
    pass_all_k: dict[str, float | None]
    """pass^k: the chance that k samples of a row are all right."""
    pass_all_k_upper: dict[str, float | None]
    several_answers: int
    agent: AgentFigures | None
    hosts: dict[str, dict[str, int]]
    """For each `PHASE HOST:PORT`, its `allowed` and `refused` connections, and their `bytes`."""
    avg_at_k: float | None
    majority_vote: float | None
    majority_vote_upper: float | None
    statuses: dict[str, int]
    failure_reasons: dict[str, int]
    gates: dict[str, dict[str, int]]
    breakdowns: dict[str, dict[str, Scores]]
    tokens: dict[str, float | None]
    judge_tokens: dict[str, int | None]
    cost: Cost
    spending: list[Spending]
    mean_entropy: float | None
    latency_sec: dict[str, float | None] | None
    metrics: Json
    """What `Benchmark.metrics` gave."""
