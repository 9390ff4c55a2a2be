"""The saved formats: a record per attempt and a manifest per cell. See docs/records.md.

Every path in them is relative to the run's folder. A change needs a new FORMAT_VERSION and a step
in store/old_runs.py, unless it adds a field whose default is true of every stored run.
"""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, Literal, cast

from msgspec import Struct, field

from proctor.core.check import CheckResult
from proctor.core.facts import Facts

FORMAT_VERSION = 2

Json = dict[str, Any]
Status = Literal[
    "valid_scored",
    "not_scored",
    "provider_error",
    "agent_error",
    "runtime_error",
    "scorer_error",
    "audit_failed",
]
"""`not_scored` is a sound attempt that its scorer has not seen yet."""
INTERRUPTED = ("provider_error", "runtime_error")
"""Neither the model nor the harness brought these about, so the replies before them stand."""


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


class Usage(Struct, kw_only=True):
    """Token counts as the provider reported them. None means unknown, not zero."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    reasoning_tokens: int | None = None
    cached_tokens: int | None = None
    """The part of `prompt_tokens` that was read from the provider's cache."""
    cache_write_tokens: int | None = None
    """The part of `prompt_tokens` that was written to it."""
    cost: float | None = None

    @property
    def output_tokens(self) -> int | None:
        """All that the model wrote. Some providers count its thinking only in the total."""
        if self.total_tokens is None or self.prompt_tokens is None:
            return self.completion_tokens
        return max(self.completion_tokens or 0, self.total_tokens - self.prompt_tokens)

    def __add__(self, other: Usage) -> Usage:
        total = Usage()
        for name in self.__struct_fields__:
            known = [v for v in (getattr(self, name), getattr(other, name)) if v is not None]
            setattr(total, name, sum(known) if known else None)
        return total


class EntropyStats(Struct, kw_only=True):
    """Entropy in nats of each token's top candidates. All 0 without logprobs."""

    mean: float = 0.0
    max: float = 0.0
    p50: float = 0.0
    p90: float = 0.0
    n_tokens: int = 0


class Step(Struct, kw_only=True, omit_defaults=True):
    """One step of a trajectory, in the same shape for every harness."""

    role: Literal["user", "assistant", "tool"]
    type: Literal["message", "reasoning", "tool_call", "tool_result"]
    content: str = ""
    tool: str = ""
    call_id: str = ""
    arguments: Json = {}
    images: list[str] = []
    """Paths of the images that this step showed or made."""
    failed: bool | None = None
    """For a tool's result, whether the tool failed. None where that is unknown."""
    invalid: bool = False
    """For a call, that no such tool was offered, or that its arguments do not fit."""
    conversation: int = 0
    """Which of the attempt's conversations it belongs to, in the order in which they began."""
    model: str = ""
    """The helper model that the conversation was with. Empty for the evaluated one."""


class Exchange(Struct, kw_only=True):
    """One HTTP request to the provider. A retry is an exchange of its own."""

    call_index: int
    """Which of the attempt's model calls this request served."""
    accepted: bool = False
    """The provider took the request and began a reply."""
    completed: bool = False
    """The reply arrived whole and held no error."""
    http_status: int | None = None
    fault: str | None = None
    message: str = ""
    parameters: Json = {}
    """The request's fields other than `messages` and `tools`."""
    images: list[str] = []
    """The sha256 of each inline image in the request, in order."""
    model: str = ""
    """The model, and upstream provider if any, that the reply named."""
    finish_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0
    helper: str = ""
    """The name of the helper model that was asked. Empty for the evaluated one."""
    app_model: str = ""
    """The name of the model that an application's own client asked for."""
    protocol: str = "chat"
    """What the provider was spoken to in."""
    translated_from: str = ""
    """What the client spoke, if that was another protocol."""
    removed: list[str] = []
    """What the witness took out of the request, such as a hosted tool."""
    restored: list[str] = []
    """What it put back that the client had dropped, such as a reasoning signature."""
    hosted_tools: list[str] = []
    """The provider's own tools that the reply used."""
    reused_from: str = ""
    """The run whose wire log gave the reply. Nothing was sent or paid for."""


class Connection(Struct, kw_only=True):
    """One connection that a sandbox asked the witness's proxy for."""

    host: str
    port: int
    phase: Literal["agent", "check"]
    allowed: bool = False
    sent: int = 0
    received: int = 0
    """In bytes, as `sent` is."""
    problem: str = ""
    """Why it was refused, or how it failed."""


class Spent(Struct, kw_only=True):
    """What one model's replies to one row have used, in all attempts that its wire log holds."""

    role: Literal["model", "app", "helper", "judge"]
    model: str
    """Its name in the run."""
    requests: int = 0
    usage: Usage = field(default_factory=Usage)
    """Reused replies are left out, since they cost nothing."""
    reused: int = 0
    reused_usage: Usage = field(default_factory=Usage)
    unmetered: int = 0
    """Requests that the provider may charge for, and that ended without a count of tokens."""


class EarlierAttempt(Struct, kw_only=True):
    """An attempt at the same row and sample that a later one replaced."""

    attempt_id: str = ""
    timestamp: str = ""
    score_status: Status
    score: float | None = None
    failure_reason: str | None = None
    answered: bool = False
    """The model had answered and no provider or sandbox failed, so the next was a second try."""
    continued: bool = False
    """It had run out of a budget, and the next went on from its replies under a higher one."""
    kept_at: str = ""
    """The path of its whole record."""


class JudgeCall(Struct, kw_only=True):
    key: str
    """A digest of the judge's model and request: an equal call is not paid for again."""
    model: str
    messages: list[Json]
    reply: str = ""
    error: str = ""
    """Why the call failed or its reply could not be read. Such a call is never reused."""
    usage: Usage = field(default_factory=Usage)


class GateResult(Struct):
    status: Literal["passed", "failed", "not_applicable"]
    message: str = ""


class Error(Struct, kw_only=True):
    error: str
    error_type: str
    response_body: str = ""


class Artifacts(Struct, kw_only=True):
    local_artifact_root: str = ""
    files: dict[str, str] = {}
    """The path and sha256 of every file that the attempt left."""


class Record(Struct, kw_only=True):
    """One attempt at one task: what was asked, what came back, the verdict and the proof."""

    format_version: int = FORMAT_VERSION
    task_id: str
    sample_index: int = 0
    run_id: str = ""
    cell: str = ""
    benchmark_name: str = ""
    agent_name: str = ""
    agent_version: str = ""
    scorer_name: str = ""
    scorer_version: str = ""
    model: str = ""
    num_samples: int = 1
    timestamp: str = ""

    score_status: Status
    score: float | None = None
    """From 0 to 1."""
    correct: bool | None = None
    metrics: dict[str, float] = {}
    """The scorer's further figures for this row, by name."""
    predicted: str | None = None
    ground_truth: str | None = None
    rationale: str = ""
    """The verdict's reason, in one line."""
    score_metadata: Json = {}
    """`method`, `undecided`, and whatever else the scorer found."""
    error: Error | None = None
    gates: dict[str, GateResult] = {}

    problem: str = ""
    system_prompt: str = ""
    earlier_turns: list[Json] = []
    """The task's chat messages before `problem`, as text."""
    also_accepted: list[str] = []
    """Right answers beside `ground_truth`."""
    must_pass: bool = False
    task_key: str = ""
    """A digest of the whole task: its text, images, references, metadata, rubric and check."""
    options: list[str] = []
    task_metadata: Json = {}
    rubric: Json = {}

    raw_output: str = ""
    finish_reason: str | None = None
    trajectory: list[Step] = []
    reasoning_trajectory: list[Step] = []
    exchanges: list[Exchange] = []
    connections: list[Connection] = []
    judge_calls: list[JudgeCall] = []
    earlier_verdicts: list[Json] = []
    earlier_attempts: list[EarlierAttempt] = []
    check: CheckResult | None = None
    """What the task's check found, for a task that is checked by running."""

    attempt_id: str = ""
    wire_log: str = ""
    """The path of the row's wire log."""
    wire_digest: str = ""
    """The sha256 of what that log holds of this attempt, its judge's calls included."""
    spending: list[Spent] = []

    token_usage: Usage = field(default_factory=Usage)
    token_entropy_stats: EntropyStats = field(default_factory=EntropyStats)
    logprobs_file: str = ""
    """The path of its logprobs, which `load_run` reads."""
    logprobs_path: str = ""
    """With `logprobs_int16_path`, the paths of AlphaDiana's two sidecars, if it has them."""
    logprobs_int16_path: str = ""
    top_logprobs: int = 0
    int16_probability_scale: int = 0
    wall_time_sec: float = 0.0
    sandbox_id: str = ""
    artifact_manifest: Artifacts = field(default_factory=Artifacts)
    metadata: Json = {}
    """Proctor's own keys, which `facts` gives with their types, and whatever the harness added."""
    lacks: list[str] = []
    """The fields and facts that are unknown, because the release that made it did not keep them."""

    @property
    def logprob_files(self) -> list[str]:
        return list(
            filter(None, (self.logprobs_file, self.logprobs_path, self.logprobs_int16_path))
        )

    def __repr__(self) -> str:
        # pytest shows the repr of whatever a failed assertion mentions.
        return f"<Record {self.task_id} {self.score_status} predicted={self.predicted!r}>"

    @property
    def facts(self) -> Facts:
        """The same dict as `metadata`, for reading and writing Proctor's own keys."""
        return cast(Facts, self.metadata)

    @property
    def scored(self) -> bool:
        return self.score_status == "valid_scored"

    @property
    def scorable(self) -> bool:
        """Whether the attempt itself was sound, so that scoring it needs no call to the model."""
        return self.score_status in ("valid_scored", "not_scored", "scorer_error")


class DatasetInfo(Struct, kw_only=True):
    source: str = ""
    revision: str | None = None
    fingerprint: str = ""
    is_sample: bool = False
    rows: int | None = None
    """How many the source has, whatever is filtered out or selected."""
    part: str = ""
    """The name of the part that these rows are, such as `multiple choice`, if they are one."""
    warnings: list[str] = []


class Prices(Struct, kw_only=True):
    """The prices of a million tokens. Cached and written input cost `input` unless priced."""

    input: float | None = None
    output: float | None = None
    cached_input: float | None = None
    cache_write: float | None = None


class SessionInfo(Struct, kw_only=True):
    """Where a cell's results came from. It holds no secret."""

    started_at: str = ""
    command: list[str] = []
    proctor_version: str = ""
    git_commit: str = ""
    """Of the project that holds the tests. It ends in `-dirty` if files had changed."""
    endpoint: str = ""


class Manifest(Struct, kw_only=True):
    """What one cell plans to run, and with which settings."""

    format_version: int = FORMAT_VERSION
    run_id: str = ""
    cell: str
    benchmark_name: str
    setting: str = ""
    agent_name: str
    agent_versions: list[str] = []
    """Every version that a record has named. More than one means an upgrade in mid-run."""
    scorer_name: str = ""
    model: str = ""
    model_name: str = ""
    """What the run calls the model, where it has several or names them in a file."""
    model_position: int = 0
    """Its place among the models as they were named."""
    num_samples: int = 1
    expected_task_count: int = 0
    expected_sample_count: int = 0
    expected_task_ids: list[str] = []
    shards: list[str] = []
    """The `--shard` values whose rows are planned here."""
    dataset: DatasetInfo = field(default_factory=DatasetInfo)
    identity: Json = {}
    """What must not change on resume or between merged shards, by a name users know."""
    settings: Json = {}
    """Every recorded option of the latest session."""
    affects: dict[str, str] = {}
    """What each key of `settings` affects in this cell, unless that is nothing."""
    mixed_settings: dict[str, list[Any]] = {}
    """Every value of each option that affects answers, and that a resume or a shard changed."""
    prices: dict[str, Prices] = {}
    """By `Spent.model`."""
    overhead: list[Spent] = []
    """The preflight and the probes, which belong to no row. A model's first cell has them."""
    kills: int = 0
    """How many sessions were killed. What their requests in flight cost is unknown."""
    given: dict[str, list[str]] = {}
    """The options as they were given, with no secret, so that `--run-id` alone can resume."""
    files: dict[str, str] = {}
    """The text of its `prompt-template` and its `models`, so that a reviewer needs neither file."""
    test_file: str = ""
    """Where the project defines the benchmark, if it is no installed one."""
    unsealed: list[str] = []
    """Files that were missing or damaged when a resume found the run's digest broken."""
    sessions: list[SessionInfo] = []
    """Each command that has worked on the cell."""
    proctor_version: str = ""
    created_at: str = ""
    lacks: list[str] = []
    """What the release that made it did not keep: `digest`, `preflight`, or for a subset the
    count of `all_rows`."""

    @property
    def is_subset(self) -> bool:
        """Whether it plans only some of its dataset's rows."""
        if self.dataset.rows is not None:
            return len(self.expected_task_ids) < self.dataset.rows
        return "all_rows" in self.lacks

    def plan(self, task_ids: list[str], num_samples: int) -> None:
        """Add rows to the plan. It never shrinks, so a narrower rerun hides no missing row."""
        self.expected_task_ids = list(dict.fromkeys([*self.expected_task_ids, *task_ids]))
        self.num_samples = max(self.num_samples, num_samples)
        self.expected_task_count = len(self.expected_task_ids)
        self.expected_sample_count = self.expected_task_count * self.num_samples


def differences(before: Json, after: Json) -> list[str]:
    """Name each setting that both sides have with different values."""

    def short(value: object) -> str:
        text = repr(value)
        return text if len(text) <= 70 else text[:67] + "..."

    return [
        f"{name}: {short(before[name])} -> {short(value)}"
        for name, value in after.items()
        if name in before and before[name] != value
    ]
