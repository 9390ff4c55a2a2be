"""How the sandboxed agents are set up."""

import json
import re
from functools import partial

from proctor import Json, Option
from proctor.toolkit import integer

TITLE = "agents"

AGENTS = ("opencode", "openclaw", "zeroclaw", "codex", "claude_code")

_of_opencode = partial(Option.value, affects="answer", owners=["opencode"], by_owner=True)


def config_patch(text: str) -> tuple[str, Json]:
    name, _, body = text.partition("=")
    if name.strip() not in AGENTS:
        raise ValueError(f"expected AGENT=JSON, where AGENT is one of {', '.join(AGENTS)}")
    try:
        patch = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"what follows {name}= is not JSON ({error})") from None
    if not isinstance(patch, dict):
        raise ValueError('expected a JSON object, like opencode={"lsp": true}')
    return name.strip(), patch


def agent_name(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,79}", text):
        raise ValueError("expected a name of letters, digits, '.', '_' and '-'")
    return text


AGENT_CONFIG = Option.repeated(
    "agent-config",
    "AGENT=JSON",
    config_patch,
    "merge JSON into an agent's config; null deletes",
    affects="answer",
    owners=AGENTS,
    by_owner=True,
)
OPENCODE_AGENT = _of_opencode("opencode-agent", "NAME", agent_name, "", "one of OpenCode's agents")
OPENCODE_AGENT_FILE = _of_opencode(
    "opencode-agent-file", "PATH", str, "", "an OpenCode agent in Markdown", recorded=False
)
OPENCLAW_GATEWAY = Option.flag(
    "openclaw-gateway",
    "ask OpenClaw's gateway, not its one-shot command",
    affects="answer",
    owners=["openclaw"],
    by_owner=True,
)
OPENCLAW_TRIES = Option.value(
    "openclaw-tries",
    "N",
    integer(1),
    3,
    "fresh starts that OpenClaw gets while its reply is empty",
    affects="answer",
    owners=["openclaw"],
    by_owner=True,
)
