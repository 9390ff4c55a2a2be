"""OpenClaw: the one-shot `openclaw agent exec`, or one request to the attempt's own gateway."""

import re
import secrets
from pathlib import Path

import msgspec

from proctor import AgentError, Attempt, Context, Json, Sandbox, Step, Task
from proctor.toolkit import to_json

from ..agent import Agent, AgentOutput, Launch, last_reply
from ..options import OPENCLAW_GATEWAY, OPENCLAW_TRIES
from ..prompts import check_images, defuse, with_image_list

GATEWAY_IMAGES, GATEWAY_IMAGE_BYTES, GATEWAY_REQUEST_BYTES = 8, 10 * 2**20, 20 * 2**20

_STATE = ".openclaw"
_TO_AN_IMAGE = r"""[^\s"'`]{0,4096}\.(?:png|jpe?g|gif|webp|bmp|tif|hei[cf])"""
_OBEYED = re.compile(
    "|".join(
        [
            r"\A\s*(?=[/!])",  # A command.
            rf"""(?<![^\s\ufeff"'`(])(?=(?:\.\.?/|[~/]){_TO_AN_IMAGE})""",  # A path to load.
            rf"file:(?=//{_TO_AN_IMAGE})",
            r"\[(?=media attached|Image:\s*source:)",
            r"<<(?=<(?:BEGIN|END)_OPENCLAW)",
        ]
    ),
    re.IGNORECASE,
)
# Its own words, in the field that holds the answer.
_NOTICES = re.compile(
    r"\s*⚠️ Reply truncated at the model's output token limit\.[^\n]*\Z"
    r"|\ANo response from OpenClaw\.\Z"
)


class OpenClaw(Agent):
    name = image = "openclaw"
    recipe = Path(__file__).parent
    version_command = ("openclaw", "--version")
    state_folder = f"{_STATE}/agents/main/agent"

    def settings(self) -> Json:
        return super().settings() | {
            "openclaw_gateway": self.options[OPENCLAW_GATEWAY],
            "openclaw_tries": self.options[OPENCLAW_TRIES],
        }

    def transport(self, engine: str) -> str:
        return "openclaw_gateway" if self.options[OPENCLAW_GATEWAY] else super().transport(engine)

    async def run(self, task: Task, context: Context) -> Attempt:
        for number in range(1, self.options[OPENCLAW_TRIES] + 1):
            context.metadata["openclaw_tries"] = number
            attempt = await self.attempt(task, context, f"-{number}" if number > 1 else "")
            last = last_reply(context)
            # A model that ran out of tokens or only reasoned has had its turn.
            had_its_turn = last and (last.reasoning or last.finish_reason != "stop")
            if attempt.text.strip() or had_its_turn:
                break
        return attempt

    def launch(self, task: Task, context: Context, sandbox: Sandbox) -> Launch:
        state = f"{sandbox.home}/{_STATE}"
        env = {"OPENCLAW_NO_RESPAWN": "1", "OPENCLAW_OFFLINE": "1", "NO_COLOR": "1"}
        files = {f"{_STATE}/openclaw.json": to_json(self._config(context, sandbox))}
        # The witness has already retried whatever fails.
        helpers = {f"{self.state_folder}/settings.json": b'{"retry":{"provider":{"maxRetries":0}}}'}
        prompt = defuse(task.as_text(), _OBEYED, context)
        if self.options[OPENCLAW_GATEWAY]:
            helpers["ask_gateway.cjs"] = Path(__file__).with_name("ask_gateway.cjs").read_bytes()
            env["OPENCLAW_GATEWAY_TOKEN"] = secrets.token_hex(16)
            argv = ["node", f"{sandbox.home}/ask_gateway.cjs"]
            return Launch(argv, _gateway_request(prompt, context), env, files, helpers)
        prompt = with_image_list(prompt, context, sandbox, at_least=1)
        argv = ["openclaw", "agent", "exec", "--json", "--message-file", "-"]
        argv += ["--config", f"{state}/openclaw.json", "--state-dir", state]
        argv += ["--timeout", str(self.agent_timeout)]
        return Launch(argv, prompt.encode(errors="replace"), env, files, helpers)

    def _config(self, context: Context, sandbox: Sandbox) -> Json:
        model = {
            "id": context.model,
            "name": context.model,
            # Without "image", each one is dropped, and the run goes on.
            "input": ["text", "image"],
            # The provider knows its own limit. A lower one here would start a compaction.
            "contextWindow": 2_000_000,
        }
        provider = {
            "baseUrl": sandbox.base_url,
            "apiKey": sandbox.api_key,
            "api": "openai-completions",
            "timeoutSeconds": self.agent_timeout,
            "models": [model],
        }
        defaults = {
            "model": {"primary": f"proctor/{context.model}"},
            "workspace": sandbox.workspace,
            "timeoutSeconds": self.agent_timeout,
            "skipBootstrap": True,
            "skills": [],
            "heartbeat": {"every": "0m"},
            "imageMaxDimensionPx": 8000,
            "imageQuality": "high",
        }
        config: Json = {
            "models": {"catalogRefresh": {"enabled": False}, "providers": {"proctor": provider}},
            "agents": {"defaults": defaults},
            # The others need a network, a chat channel or a later turn.
            "tools": {"allow": ["exec", "read", "write", "edit"], "toolSearch": False},
            "plugins": {"enabled": False},
            "cron": {"enabled": False},
            "update": {"checkOnStart": False},
            "discovery": {"mdns": {"mode": "off"}},
            # They end a session in which the model is silent for some minutes.
            "diagnostics": {"enabled": False},
        }
        if self.options[OPENCLAW_GATEWAY]:
            config["gateway"] = {
                "mode": "local",
                "bind": "loopback",
                "auth": {"mode": "token"},
                "controlUi": {"enabled": False},
                "http": {"endpoints": {"chatCompletions": {"enabled": True}}},
            }
        return self.patched(config)

    def tool_failed(self, stdout: str, result: Step) -> bool | None:
        exited = r"\(Command (?:exited with code|aborted|timed out)[^()]*\)\s*\Z"
        if re.search(rf'{exited}|\A\{{\s*"status": "error"|\ACommand not found', result.content):
            return True
        return False if result.tool == "exec" else None

    def read(self, outcome: AgentOutput) -> Attempt:
        """The gateway answers with `choices`, and the command prints `ok` and `final`."""
        try:
            result = msgspec.json.decode(outcome.stdout, type=Json)
        except msgspec.DecodeError:
            raise self.failure(outcome) from None
        match outcome.exit_code, result:
            case 0, {"choices": [{"message": dict(message)}, *_]}:
                text = message.get("content")
            case 0, {"ok": True}:
                text = result.get("final")
            case _, {"error": {"message": str(cause)}}:
                raise self.failure(outcome, cause)
            case _:
                raise self.failure(outcome)
        return Attempt(_NOTICES.sub("", text or ""))


def _gateway_request(prompt: str, context: Context) -> bytes:
    images, agent = context.images, "OpenClaw's gateway"
    check_images(images, agent, count=GATEWAY_IMAGES, each=GATEWAY_IMAGE_BYTES)
    parts: list[Json] = [{"type": "text", "text": with_image_list(prompt, context)}]
    parts += [{"type": "image_url", "image_url": {"url": image.data_url()}} for image in images]
    body = msgspec.json.encode(
        {"model": "openclaw", "messages": [{"role": "user", "content": parts}]}
    )
    if len(body) > GATEWAY_REQUEST_BYTES:
        raise AgentError(
            f"The request has {len(body):,} bytes, and {agent} takes {GATEWAY_REQUEST_BYTES:,} at "
            "most. Scale the images down, or leave out --openclaw-gateway.",
            reason="image_too_large",
        )
    return body
