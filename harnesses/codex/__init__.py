"""Codex: `codex exec`, with the prompt on standard input. It speaks the Responses protocol."""

import re
from pathlib import Path

import msgspec

from proctor import Attempt, Context, Json, Sandbox, Step, Task

from ..agent import Agent, AgentOutput, Launch, json_lines
from ..prompts import attachment_paths, with_image_list

_HOME = ".codex"
# These need an account with OpenAI, or run there.
_OFF = ("apps", "plugins", "image_generation")


class Codex(Agent):
    name = image = "codex"
    recipe = Path(__file__).parent
    version_command = ("codex", "--version")
    state_folder = f"{_HOME}/sessions"

    async def run(self, task: Task, context: Context) -> Attempt:
        attempt = await self.attempt(task, context)
        # If the model ends in silence, Codex's last message is one that announced a tool call.
        sources = [reply for reply in context.replies if attempt.text.strip() in reply.text]
        return Attempt("") if sources and all(reply.tool_calls for reply in sources) else attempt

    def launch(self, task: Task, context: Context, sandbox: Sandbox) -> Launch:
        paths = attachment_paths(context.images, sandbox)
        prompt = with_image_list(task.as_text(), context, sandbox)
        argv = ["codex", "exec", "--json", "--skip-git-repo-check"]
        # The sandbox is the boundary, and Codex's own cannot start inside a container.
        argv += ["--dangerously-bypass-approvals-and-sandbox", *(f"--image={p}" for p in paths)]
        env = {"CODEX_HOME": f"{sandbox.home}/{_HOME}", "PROCTOR_WITNESS_KEY": sandbox.api_key}
        files = {f"{_HOME}/config.toml": msgspec.toml.encode(self._config(context, sandbox))}
        return Launch(argv, prompt.encode(errors="replace"), env, files)

    def _config(self, context: Context, sandbox: Sandbox) -> Json:
        provider = {
            "name": "proctor",
            "base_url": sandbox.base_url,
            "env_key": "PROCTOR_WITNESS_KEY",
            "wire_api": "responses",
            # The witness has already retried whatever fails.
            "request_max_retries": 0,
            "stream_max_retries": 0,
            "stream_idle_timeout_ms": self.agent_timeout * 1000,
        }
        config = {
            "model": context.model,
            "model_provider": "proctor",
            "model_providers": {"proctor": provider},
            # The provider would search for it, whatever the sandbox's network.
            "web_search": "disabled",
            "analytics": {"enabled": False},
            "feedback": {"enabled": False},
            "check_for_update_on_startup": False,
            "features": dict.fromkeys(_OFF, False),
            # With them, `$name` in a question loads that skill.
            "skills": {"bundled": {"enabled": False}},
        }
        return self.patched(config)

    def tool_failed(self, stdout: str, result: Step) -> bool | None:
        heading = result.content.partition("\nOutput:")[0]
        code = re.search(r"(?:exited with code|Exit code:) (-?\d+)", heading)
        return code[1] != "0" if code else None

    def read(self, outcome: AgentOutput) -> Attempt:
        answer, cause, ended = "", "", False
        for event in json_lines(outcome.stdout):
            match event:
                case {"type": "turn.completed"}:
                    ended = True
                case {"type": "turn.failed", "error": {"message": str(message)}}:
                    cause = message
                case {"type": "item.completed", "item": {"type": "agent_message"} as item}:
                    answer = item.get("text", "")
        if outcome.exit_code or cause:
            raise self.failure(outcome, cause)
        if not ended:
            raise self.failure(outcome, f"it stopped before answering. {outcome.stderr[-300:]}")
        return Attempt(answer)
