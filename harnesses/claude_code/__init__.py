"""Claude Code: `claude --print`, given one message as JSON. It speaks the Messages protocol."""

import base64
import re
from pathlib import Path

import msgspec

from proctor import Attempt, Context, Json, Picture, Sandbox, Step, Task
from proctor.toolkit import to_json

from ..agent import Agent, AgentOutput, Launch, json_lines
from ..prompts import defuse, with_image_list

_HOME = ".claude"
_COMMAND = re.compile(r"\A\s*(?=/)")
_SWITCHES = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP",
    # Other providers refuse the fields that the betas add.
    "CLAUDE_CODE_DISABLE_EXPERIMENTAL_BETAS",
    # Or `@path` in a question attaches that file. Breaking up each `@` would spoil code.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    # The witness has already retried whatever fails.
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
)
_MODELS = (
    *(f"ANTHROPIC_DEFAULT_{family}_MODEL" for family in ("OPUS", "SONNET", "HAIKU", "FABLE")),
    "CLAUDE_CODE_SUBAGENT_MODEL",
)


class ClaudeCode(Agent):
    name = image = "claude_code"
    recipe = Path(__file__).parent
    version_command = ("claude", "--version")
    state_folder = f"{_HOME}/projects"

    def launch(self, task: Task, context: Context, sandbox: Sandbox) -> Launch:
        prompt = with_image_list(defuse(task.as_text(), _COMMAND, context), context, sandbox)
        content = [*map(_block, context.images), {"type": "text", "text": prompt}]
        line = {"type": "user", "message": {"role": "user", "content": content}}
        argv = ["claude", "--print", "--input-format=stream-json", "--output-format=stream-json"]
        argv += ["--verbose", "--dangerously-skip-permissions", f"--model={context.model}"]
        argv += ["--disable-slash-commands"]
        env = {
            "CLAUDE_CONFIG_DIR": f"{sandbox.home}/{_HOME}",
            "ANTHROPIC_BASE_URL": sandbox.base_url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": sandbox.api_key,
            "IS_SANDBOX": "1",  # Root may skip the permission prompts only with this.
        }
        files = {f"{_HOME}/settings.json": to_json(self._config(context, sandbox))}
        return Launch(argv, msgspec.json.encode(line) + b"\n", env, files)

    def _config(self, context: Context, sandbox: Sandbox) -> Json:
        env = dict.fromkeys(_SWITCHES, "1") | dict.fromkeys(_MODELS, context.model)
        env |= {
            "CLAUDE_CODE_MAX_RETRIES": "0",
            # A first system block that differs each time, and so spoils the server's prefix cache.
            "CLAUDE_CODE_ATTRIBUTION_HEADER": "0",
            "API_TIMEOUT_MS": str(self.agent_timeout * 1000),
            "CLAUDE_STREAM_IDLE_TIMEOUT_MS": str(self.agent_timeout * 1000),
        }
        if context.images:
            env["DISABLE_COMPACT"] = "1"  # A summary holds none, so the answer would be blind.
        # WebSearch asks the provider to search, whatever the sandbox's network.
        denied = ["WebSearch"] if sandbox.info.network else ["WebSearch", "WebFetch"]
        return self.patched({"env": env, "permissions": {"deny": denied}})

    def tool_failed(self, stdout: str, result: Step) -> bool | None:
        return result.content.startswith("[The tool failed.]")

    def read(self, outcome: AgentOutput) -> Attempt:
        """Only the `result` line is the main conversation's. After an error it holds its text."""
        results = [event for event in json_lines(outcome.stdout) if event.get("type") == "result"]
        if not results:
            raise self.failure(outcome)
        last = results[-1]
        text, subtype = last.get("result") or "", last.get("subtype", "")
        if outcome.exit_code or last.get("is_error") or subtype != "success":
            raise self.failure(outcome, text or " ".join(last.get("errors", ())) or subtype)
        return Attempt(text)


def _block(image: Picture) -> Json:
    data = base64.b64encode(image.data).decode()
    source = {"type": "base64", "media_type": image.media_type, "data": data}
    return {"type": "image", "source": source}
