"""Agentic-MME: its tasks, its two tool loops, and retrieval."""

from functools import partial

from proctor import Option
from proctor.toolkit import choice, http_url, integer, number

TITLE = "Agentic-MME"

_of_loops = partial(Option.value, affects="answer", owners=("atomic", "general"), by_owner=True)
_local = partial(Option.value, affects="nothing", recorded=False)


def level(text: str) -> int:
    digit = text.strip().upper().removeprefix("L")
    if digit not in ("1", "2", "3"):
        raise ValueError("expected 1, 2 or 3")
    return int(digit)


LEVEL = Option.repeated(
    "agentic-level",
    "1,2,3",
    level,
    "only Agentic-MME's tasks of these",
    commas=True,
    affects="selection",
    owners=["agentic_mme"],
)
TRACK = Option.value(
    "agentic-track",
    "A|B",
    lambda text: choice("A", "B")(text.upper()),
    None,
    "A also scores the process, B accuracy alone (default: A if there is a judge)",
    affects="scoring",
    by_owner=True,
    owners=["agentic_mme"],
)

PROTOCOL = _of_loops(
    "tool-protocol",
    "NAME",
    choice("native", "thyme", "deepeyes"),
    "native",
    "how `atomic` and `general` talk to the model: native, thyme or deepeyes",
)
MAX_ROUNDS = _of_loops("max-rounds", "N", integer(1), 15, "model turns in `atomic` and `general`")
MAX_TOOL_CALLS = _of_loops(
    "max-tool-calls", "N", integer(0), 15, "tool calls in those; code is free"
)
CODE_TIMEOUT = _of_loops(
    "code-timeout", "S", number(0.01), 180.0, "seconds for a block in `general`", owners=["general"]
)

RETRIEVAL = _of_loops(
    "retrieval",
    "MODE",
    choice("off", "live", "record", "replay"),
    "off",
    "web search, Lens and pages in `atomic` and `general`: off, live, record or replay",
)
RETRIEVAL_DIR = _local("retrieval-dir", "DIR", str, "", "the recordings to extend or replay")
SERPER_URL = _local("serper-url", "URL", http_url, "https://google.serper.dev", "search and Lens")
IMGBB_URL = _local("imgbb-url", "URL", http_url, "https://api.imgbb.com", "uploads for Lens")
JINA_URL = _local("jina-url", "URL", http_url, "https://r.jina.ai", "page reader")
