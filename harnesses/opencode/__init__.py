"""OpenCode: `opencode run`, with the prompt on standard input."""

import json
import re
from functools import lru_cache
from pathlib import Path

from proctor import (
    AgentError,
    Attempt,
    Context,
    DataError,
    Json,
    Options,
    ProctorError,
    Sandbox,
    Step,
    Task,
)
from proctor.toolkit import digest, read_text

from ..agent import Agent, AgentOutput, Launch, json_lines
from ..options import OPENCODE_AGENT, OPENCODE_AGENT_FILE
from ..prompts import attachment_paths, with_image_list

MAX_AGENT_FILE = 2**20
_CONFIG = ".config/opencode"
_TRANSPORTS = {"podman": "opencode_cli_podman", "docker": "opencode_cli_container"}
_SWITCHES = (
    "PURE",
    "DISABLE_MODELS_FETCH",
    "DISABLE_DEFAULT_PLUGINS",
    "DISABLE_CLAUDE_CODE",
    "DISABLE_EXTERNAL_SKILLS",
    "DISABLE_PROJECT_CONFIG",
    "EXPERIMENTAL_DISABLE_FILEWATCHER",
)
# With these two files, OpenCode takes its plugin library for installed and does not fetch it.
_LOCK = b'{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}'
_NO_INSTALL = {f"{_CONFIG}/node_modules/.keep": b"", f"{_CONFIG}/package-lock.json": _LOCK}
_UNKNOWN_AGENT = re.compile(r'agent ".*" (not found|is a subagent).*Falling back')


class OpenCode(Agent):
    name = image = "opencode"
    recipe = Path(__file__).parent
    version_command = ("opencode", "--version")
    state_folder = ".local/share/opencode"

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        file = self.options[OPENCODE_AGENT_FILE]
        self._markdown = _read_agent_file(Path(file).expanduser()) if file else ""
        self._agent = self.options[OPENCODE_AGENT] or ("custom" if file else "")

    def settings(self) -> Json:
        return super().settings() | {
            "opencode_agent": self._agent,
            "opencode_agent_file": self._markdown and digest(self._markdown),
        }

    def transport(self, engine: str) -> str:
        return _TRANSPORTS.get(engine) or super().transport(engine)

    def launch(self, task: Task, context: Context, sandbox: Sandbox) -> Launch:
        paths = attachment_paths(context.images, sandbox)
        prompt = with_image_list(task.as_text(), context, sandbox)
        config = json.dumps(self._config(context, sandbox), indent=2)
        if context.system_prompt:
            # OpenCode expands {env:NAME} and {file:PATH} anywhere in the file's text.
            quoted = json.dumps(context.system_prompt)
            config = config.replace(quoted, quoted.replace("{", r"\u007b"))
        files = {f"{_CONFIG}/opencode.json": config.encode()}
        if self._markdown:
            files[f"{_CONFIG}/agents/{self._agent}.md"] = self._markdown.encode()
        # Without a title, OpenCode first asks the model for one.
        argv = ["opencode", "run", "--format=json", "--title=attempt", "--auto"]
        argv += [f"--agent={self._agent or 'build'}", *(f"--file={path}" for path in paths)]
        env = {f"OPENCODE_{switch}": "1" for switch in _SWITCHES}
        return Launch(argv, prompt.encode(errors="replace"), env, files, _NO_INSTALL)

    def _config(self, context: Context, sandbox: Sandbox) -> Json:
        provider = {
            "npm": "@ai-sdk/openai-compatible",
            "options": {
                "baseURL": sandbox.base_url,
                "apiKey": sandbox.api_key,
                "headerTimeout": self.agent_timeout * 1000,
                "chunkTimeout": self.agent_timeout * 1000,
            },
            # Without `modalities`, each image is swapped for an error's text, and the run goes on.
            "models": {
                context.model: {"modalities": {"input": ["text", "image"], "output": ["text"]}}
            },
        }
        web = "allow" if sandbox.info.network else "deny"
        unlimited = {"max_width": 2**16, "max_height": 2**16, "max_base64_bytes": 128_000_000}
        config: Json = {
            "model": f"proctor/{context.model}",
            "provider": {"proctor": provider},
            "enabled_providers": ["proctor"],
            "permission": {"webfetch": web, "websearch": web, "skill": "deny"},
            "attachment": {"image": unlimited},
            # A summary holds no images, so the answer after one would be blind.
            "compaction": {"auto": False},
            "autoupdate": False,
            "share": "disabled",
            "snapshot": False,
            "lsp": False,
            "formatter": False,
        }
        # An agent that the user chose keeps its prompt, and the witness adds the run's to it.
        if context.system_prompt and not self._agent:
            config["agent"] = {"build": {"prompt": context.system_prompt}}
        return self.patched(config)

    def tool_failed(self, stdout: str, result: Step) -> bool | None:
        return _failed_calls(stdout).get(result.call_id)

    def read(self, outcome: AgentOutput) -> Attempt:
        if _UNKNOWN_AGENT.search(outcome.stderr):
            raise AgentError(
                f"OpenCode has no primary agent named {self._agent!r}, and ran its default one. "
                "Check --opencode-agent, and the `mode` in --opencode-agent-file.",
                reason="bad_agent_config",
                permanent=True,
            )
        texts: list[str] = []
        reason = cause = ""
        for event in json_lines(outcome.stdout):
            match event:
                case {"type": "step_start"}:
                    texts, reason = [], ""
                case {"type": "text", "part": {"text": str(text)}}:
                    texts.append(text)
                case {"type": "step_finish", "part": dict(part)}:
                    reason = part.get("reason", "")
                case {"type": "error"}:
                    cause = json.dumps(event.get("error"))[:400]
        if outcome.exit_code or cause:
            raise self.failure(outcome, cause)
        if reason in ("", "tool-calls"):
            # Exit code 0 does not mean an answer: a refused tool call also ends the run.
            raise self.failure(outcome, f"it stopped before answering. {outcome.stderr[-300:]}")
        return Attempt("\n".join(texts))


@lru_cache(maxsize=1)
def _failed_calls(stdout: str) -> dict[str, bool]:
    failed = {}
    for event in json_lines(stdout):
        match event:
            case {"part": {"callID": str(call), "tool": tool, "state": dict(state)}}:
                code = (state.get("metadata") or {}).get("exit", 0)
                failed[call] = state.get("status") == "error" or code != 0 or tool == "invalid"
    return failed


def _read_agent_file(path: Path) -> str:
    """The text with plain line ends and no byte order mark, which would hide its front matter."""
    try:
        text = read_text(path, limit=MAX_AGENT_FILE)
    except DataError as error:
        raise ProctorError(f"--opencode-agent-file: {error}") from None
    if not text.strip() or "\0" in text:
        raise ProctorError(f"{path} is empty, or is not text. Give --opencode-agent-file Markdown.")
    return text.strip() + "\n"
