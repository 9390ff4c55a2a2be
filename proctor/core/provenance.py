"""How a record's question and answer relate to the texts that crossed the wire."""

import re
from collections.abc import Iterable, Iterator

from proctor.core.record import Exchange, Record
from proctor.core.redaction import redact_text

# What stands for a turn's images and tool calls, which are not sent as text.
_MARKS = re.compile(r"(?s)(?:^|\n)\[(?:image\]|calls \S+ with ).*")


def answer_source(answer: str, replies: Iterable[str]) -> str:
    """`reply` if it is a reply's text, `part` if it is in one, and otherwise `harness`."""
    answer, texts = answer.strip(), [text.strip() for text in replies]
    if answer in texts:
        return "reply"
    return "part" if any(answer in text for text in texts) else "harness"


def doubts(record: Record) -> Iterator[str]:
    """Why a scored record does not prove its score, by its own account."""
    facts = record.facts
    if "text" in record.lacks:
        yield "the pack was opened without its dataset"
    elif facts.get("saw_answers"):
        yield "the harness was given the answers"
    elif not any(exchange.completed for exchange in record.exchanges):
        if record.score or not (facts.get("no_model") or record.exchanges):
            yield "no model was asked"
    elif not record.wire_log:
        yield "the record has no wire log"
    elif facts.get("question_sent") is False:
        yield "the harness did not send the task's own words"
    elif not facts.get("answer_backed", facts.get("answer_source") != "harness"):
        yield "no reply gives the answer that the harness gave"
    if facts.get("network") and facts.get("isolated"):
        yield "the sandbox had an unlogged network"


def for_image_proof(record: Record) -> list[Exchange]:
    """The evaluated model's exchanges, ending with the one that gave the answer."""
    answer = record.facts.get("answer_exchange")
    ordered = sorted(enumerate(record.exchanges), key=lambda pair: pair[0] == answer)
    return [exchange for _, exchange in ordered if not exchange.helper]


def question_of(record: Record) -> list[str]:
    """The texts that the task puts to the model."""
    earlier = (str(turn.get("content", "")) for turn in record.earlier_turns)
    return [record.problem, *(_MARKS.sub("", text) for text in earlier)]


def was_sent(wanted: Iterable[str], messages: Iterable[str]) -> bool:
    """Whether each text is in some message, spacing and masked keys aside."""
    missing = list(wanted)
    for message in messages:
        missing = [text for text in missing if text not in message]
        if missing:
            words = _words(message)
            missing = [text for text in missing if _words(text) not in words]
        if not missing:
            break
    return not missing


def _words(text: str) -> str:
    # An invisible word joiner keeps an agent from reading `@path` as a command.
    return " ".join(redact_text(text).replace("\u2060", "").split())
