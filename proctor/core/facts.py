"""The keys of a record's `metadata` that Proctor itself writes. See docs/records.md."""

from typing import Any, TypedDict


class Facts(TypedDict, total=False):
    """What `Record.facts` holds. A harness cannot set these, but for those in `HARNESS_MAY_SET`."""

    sample_data: bool
    """Whether the row comes from a built-in sample."""
    hosts: list[str]
    """The hosts that its sandboxes reached, of those in `Record.connections`."""
    transport: str
    """How the harness reached its agent, such as `in_process`."""
    num_attachments: int
    """How many images the task has."""
    image_preflight: str
    """What came of asking the model, before the run, to show that it sees images."""
    image_proof: list[dict[str, Any]]
    """For each of the task's images, whether and in what form it reached the provider."""
    sandbox_backend: str
    """The runtime that was asked for. Absent if the harness needs no sandbox and opened none."""
    container_engine: str | None
    """What the engine said it is, or None if no sandbox was opened."""
    container_id: str
    """The engine's name for the sandbox."""
    image: str
    """The reference of the sandbox's image."""
    image_digest: str
    """The engine's digest of that image."""
    isolated: bool
    """Whether the sandbox was kept apart from the host."""
    network: bool
    """Whether the sandbox could reach the network."""
    sandbox_warnings: list[str]
    """What the runtime warned of, such as a limit that it could not apply."""
    warnings: list[str]
    """What the user should know of the attempt, such as where its harness blocked."""
    sidecar_digests: dict[str, str]
    """The sha256 of each file of logprobs."""
    question_sent: bool
    """Whether a request held the task's own words."""
    answer_exchange: int
    """The position in `exchanges` of the one whose reply is the answer, if one is."""
    answer_source: str
    """`reply` if the answer is a reply's text, `part` if it is in one, else `harness`."""
    raw_reasoning: str
    """The reasoning of all the attempt's replies."""
    partial_reasoning_only: bool
    """Whether the model reasoned and never answered."""
    logprobs_capture_status: str
    """`not_requested`, `captured`, `partial`, `refused` or `requested_missing`."""
    forfeit: str
    """Why there is no answer to score, such as `max_tokens`. The attempt then scores 0."""
    ran_out_of: str
    """The budget that ended an attempt whose work a check then scored, such as `timeout`."""
    limit: float
    """The size of the budget that ended the attempt. A resume with a larger one carries it on."""
    no_model: bool
    """The harness calls no model, so no gate asks for a provider's reply."""
    no_call: bool
    """A user's harness answered this row without a model, as from a cache or a filter."""
    recorded_score: float
    """In a replay, what the recorded attempt scored against the same reference."""
    judged_in_full: bool
    """A user's harness drove the conversation, so a judge is shown all of it."""
    saw_answers: bool
    """The harness was handed the reference and the check."""
    replay_differences: list[str]
    """Where an agent's requests differed from those that a replay matched them with."""
    calls_given: int
    """How many of the trajectory's tool calls came with the task, as earlier turns."""
    row_scorer: str
    """The name of the scorer that the row chose for itself."""
    answer_backed: bool
    """Whether some reply gives the scored answer too. Only for an answer that is no whole reply."""
    failure_reason: str | None
    """The reason for an error or a forfeit, or `no_answer` if the scorer found none."""
    scoring_key: str
    """A digest of the scorer and its settings. A resume with another one scores again."""


HARNESS_MAY_SET = frozenset({"transport", "image"})
"""These only describe an attempt: no score, gate or resume depends on them."""


OWN_DOING = ("content_filter", "endless_reply")
"""The faults of a request that are the model's result, and so become the attempt's `forfeit`."""


def ended_by(facts: Facts) -> str:
    """What cut the attempt short, whether that forfeits its score or its work is still checked."""
    return facts.get("forfeit") or facts.get("ran_out_of") or ""
