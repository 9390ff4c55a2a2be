"""Gates: named, pure functions that judge a record, in a run and again in its audit."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.facts import OWN_DOING, ended_by
from proctor.core.record import INTERRUPTED, GateResult, Record, Status


@dataclass(frozen=True)
class Gate:
    """Wherever a gate is wanted, its `check` alone will do."""

    check: Callable[[Record], str | None]
    """Returns None if the record passes, else what is wrong and what to do next."""
    applies: Callable[[Record], object] | None = None
    about_answer: bool = True
    """Such a gate does not apply to an attempt that ran out of time, requests or tokens."""

    @property
    def name(self) -> str:
        return getattr(self.check, "__name__", type(self.check).__name__)

    def __call__(self, record: Record) -> GateResult:
        try:
            facts = record.facts
            forfeited = self.about_answer and ended_by(facts)
            if forfeited or (self.applies and not self.applies(record)):
                return GateResult("not_applicable")
            problem = self.check(record)
        except AssertionError as error:
            problem = str(error) or "an assertion failed"
        except KeyboardInterrupt:
            raise
        except BaseException as error:  # noqa: BLE001 - anyone's code, which may call pytest.fail.
            problem = f"The gate raised {type(error).__name__}: {error}"
        if problem is None:
            return GateResult("passed")
        if not isinstance(problem, str):
            problem = f"The gate returned {problem!r}. Return None to pass, or a message to fail."
        return GateResult("failed", problem)


def container_engine(record: Record) -> str | None:
    asked, found = record.facts.get("sandbox_backend"), record.facts.get("container_engine")
    if not found:
        return f"The harness opened no sandbox on {asked}. Run the agent in context.sandbox()."
    if found != asked:
        return (
            f"The attempt ran on {found}, not {asked}. Point the socket at the right engine, or "
            f"use --runtime={found}."
        )
    return None


def images_delivered(record: Record) -> str | None:
    proof = record.facts.get("image_proof", [])
    lost = [entry["name"] for entry in proof if not entry.get("reached_provider")]
    if lost or len(proof) != record.facts["num_attachments"]:
        return (
            f"{', '.join(lost) or 'An image'} never reached the provider. Check that the harness "
            "sends images, and that the agent is told its model can see."
        )
    return None


def no_text_fallback(record: Record) -> str | None:
    proof = record.facts.get("image_proof", [])
    if lost := [entry["name"] for entry in proof if entry["status"] == "missing"]:
        return (
            f"The request that gave the answer lacked {', '.join(lost)}. Keep the agent from "
            "dropping images, as it may when it compacts its context."
        )
    return None


def no_image_rejection(record: Record) -> str | None:
    for exchange in record.exchanges:
        if exchange.fault in ("no_vision", "image_rejected"):
            return f"The provider rejected an image ({exchange.message}). Use a vision model."
    return None


def prompt_delivered(record: Record) -> str | None:
    return next((e.message for e in record.exchanges if e.fault == "prompt_cut"), None)


def no_hosted_tool(record: Record) -> str | None:
    if used := sorted({tool for exchange in record.exchanges for tool in exchange.hosted_tools}):
        return (
            f"The provider ran its own {', '.join(used)} for this reply, which the model could "
            "have looked the answer up with. Use a model or an endpoint that runs no tools."
        )
    return None


def provider_answered(record: Record) -> str | None:
    if not record.exchanges:
        return (
            "No request went through the witness. Call the model with context.client or "
            "context.complete(), or at the sandbox's base_url."
        )
    if record.score_status == "provider_error" or not any(e.completed for e in record.exchanges):
        last = record.exchanges[-1]
        return f"The provider gave no answer ({last.message or 'silence'}). Mend it, then resume."
    return None


def artifacts_saved(record: Record) -> str | None:
    manifest = record.artifact_manifest
    root = manifest.local_artifact_root
    wanted = ["logs/"] if record.facts.get("sandbox_backend") else []
    if record.facts.get("container_engine") or record.facts.get("num_attachments"):
        wanted.insert(0, "agent/request_messages.json")
    for name in wanted:
        if not any(path.startswith(f"{root}/{name}") for path in manifest.files):
            return f"The attempt left no {name}. A harness keeps logs with context.save()."
    return None


def _has_images(record: Record) -> object:
    return record.facts.get("num_attachments") and not record.facts.get("no_model")


def _could_deliver(record: Record) -> object:
    """A provider or sandbox that broke before any request was taken dropped no image."""
    filtered = record.facts.get("forfeit") in OWN_DOING
    broke = filtered or record.score_status in INTERRUPTED
    return _has_images(record) and not (broke and not any(e.accepted for e in record.exchanges))


def _could_ask(record: Record) -> object:
    if record.facts.get("no_model") or (record.facts.get("no_call") and not record.exchanges):
        return False
    if any(exchange.fault == "prompt_cut" for exchange in record.exchanges):
        return False
    return record.exchanges or record.score_status not in INTERRUPTED


BUILT_IN = (
    Gate(container_engine, lambda r: r.facts.get("sandbox_backend"), about_answer=False),
    Gate(images_delivered, _could_deliver, about_answer=False),
    Gate(no_text_fallback, _could_deliver),
    Gate(no_image_rejection, _has_images),
    Gate(prompt_delivered, lambda r: r.exchanges, about_answer=False),
    Gate(no_hosted_tool, lambda r: r.exchanges, about_answer=False),
    Gate(provider_answered, _could_ask),
    Gate(artifacts_saved, _could_ask),
)


def as_gates(given: Iterable[object]) -> list[Gate]:
    gates = []
    for item in given:
        if not callable(item):
            raise ProctorError(f"{item!r} is not a gate. Give a function of a record.")
        gates.append(item if isinstance(item, Gate) else Gate(item))
    names = [gate.name for gate in gates]
    if twice := {name for name in names if names.count(name) > 1}:
        raise ProctorError(f"Two gates are named {min(twice)}. Give each function its own name.")
    return gates


def installed(*more: Gate) -> list[Gate]:
    """The built-in gates, these, and those under the entry point group `proctor.gates`."""
    added = (registry.load("gates", name) for name in registry.names("gates"))
    return as_gates([*BUILT_IN, *more, *added])


def check(record: Record, gates: Sequence[Gate], status: Status) -> dict[str, GateResult]:
    """Gates see the record as it was before they and the scorer spoke, in a run or an audit."""
    before = replace(
        record,
        score_status=status if status in INTERRUPTED else "not_scored",
        score=None,
        correct=None,
        predicted=None,
        rationale="",
        metrics={},
        score_metadata={},
        error=None,
        gates={},
    )
    return {gate.name: gate(before) for gate in gates}


def failures(record: Record) -> dict[str, str]:
    return {name: gate.message for name, gate in record.gates.items() if gate.status == "failed"}


def describe_error(record: Record) -> str:
    """One line on why a record has no score."""
    cause = record.error.error if record.error else "; ".join(failures(record).values())
    return f"{record.score_status}: {' '.join(cause.split()) or 'Not scored yet. Resume the run.'}"


def assert_gates(record: Record) -> None:
    """Fail unless the record has a score and every gate that applies passed."""
    __tracebackhide__ = True
    if not record.scored or failures(record):
        raise AssertionError(describe_error(record))
