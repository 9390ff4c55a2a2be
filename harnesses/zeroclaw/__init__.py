"""ZeroClaw: the stock `zeroclaw agent`, with an [IMAGE:path] marker for each image."""

import re
from pathlib import Path

import msgspec

from proctor import Attempt, Context, Json, Sandbox, Step, Task

from ..agent import Agent, AgentOutput, Launch, json_lines
from ..prompts import as_argument, attachment_paths, check_images, defuse, with_image_list

# The highest values that ZeroClaw accepts.
MAX_IMAGES, MAX_IMAGE_MIB = 16, 20

_TRACE = "runtime-trace.jsonl"
_LINK_AND_RUN = 'mkdir -p "${0%/*}" && ln -sfn "$PWD" "$0" && exec "$@"'
_OBEYED = re.compile(r"\[(?=IMAGE:)|\A\s*/(?=think:)")
# Where the trace has hidden a value that looks like a secret.
_MASK = re.compile(r"""["']?\s*[:=]\s*"?.{0,4}\*\[REDACTED\]""", re.DOTALL)
_BUDGETS = {
    "tool_loop_exhausted": "max_steps",
    "loop_detector_circuit_breaker": "loop_detected",
    "tool_loop_identical_output_abort": "loop_detected",
}


class ZeroClaw(Agent):
    name = image = "zeroclaw"
    recipe = Path(__file__).parent
    version_command = ("zeroclaw", "--version")
    state_folder = ".zeroclaw/state"

    def launch(self, task: Task, context: Context, sandbox: Sandbox) -> Launch:
        check_images(context.images, "ZeroClaw", count=MAX_IMAGES, each=MAX_IMAGE_MIB * 2**20)
        message = with_image_list(task.as_text(), context)
        markers = [f"[IMAGE:{path}]" for path in attachment_paths(context.images, sandbox)]
        message = "\n".join([defuse(message, _OBEYED, context), *markers])
        argv = ["zeroclaw", "agent", as_argument(f"--message={message}", "ZeroClaw")]
        workspace = sandbox.workspace
        if not workspace.endswith("/workspace"):
            # Given a folder of any other name, ZeroClaw makes a `workspace` inside and works there.
            workspace = f"{sandbox.home}/.zeroclaw/task/workspace"
            argv = ["sh", "-c", _LINK_AND_RUN, workspace, *argv]
        env = {
            "ZEROCLAW_CONFIG_DIR": f"{sandbox.home}/.zeroclaw",
            "ZEROCLAW_WORKSPACE": workspace,
            "RUST_LOG": "off",  # Its logs go to standard output.
        }
        config = msgspec.toml.encode(self._config(context, sandbox))
        return Launch(argv, env=env, files={".zeroclaw/config.toml": config})

    def _config(self, context: Context, sandbox: Sandbox) -> Json:
        config = {
            "default_provider": f"custom:{sandbox.base_url}",
            "default_model": context.model,
            "api_key": sandbox.api_key,
            "provider_timeout_secs": self.agent_timeout,
            "reliability": {"provider_retries": 0},
            # The sandbox is the boundary, so the agent's own rules are opened as far as they go.
            "autonomy": {
                "level": "full",
                "workspace_only": False,
                "allowed_commands": ["*"],
                "forbidden_paths": [],
                "block_high_risk_commands": False,
                "max_actions_per_hour": 1_000_000,
            },
            "security": {"sandbox": {"enabled": False}},
            "agent": {
                # The witness's cap comes first: ZeroClaw's closing request would lack the images.
                "max_tool_iterations": self.options["max-requests"] + 1,
                # Pruning can drop the question, and its images with it.
                "max_context_tokens": 0,
            },
            "multimodal": {"max_images": MAX_IMAGES, "max_image_size_mb": MAX_IMAGE_MIB},
            # A remembered prompt can come back as context, markers included.
            "memory": {"backend": "none", "auto_save": False, "hygiene_enabled": False},
            "cost": {"enabled": False},
            "observability": {
                "backend": "none",
                "runtime_trace_mode": "full",
                "runtime_trace_path": f"{sandbox.home}/{self.state_folder}/{_TRACE}",
            },
        }
        return self.patched(config)

    def tool_failed(self, stdout: str, result: Step) -> bool | None:
        return result.content.startswith(("Error: ", "Error executing ", "Unknown tool: "))

    def read(self, outcome: AgentOutput) -> Attempt:
        """Standard output runs narration and answer together, so the trace says which is which."""
        events = list(json_lines(outcome.state.get(_TRACE, b"").decode(errors="replace")))
        kinds = [str(event.get("event_type")) for event in events]
        if spent := [_BUDGETS[kind] for kind in kinds if kind in _BUDGETS]:
            return Attempt("", exhausted=spent[0])
        if outcome.exit_code:
            raise self.failure(outcome)
        if kinds[-1:] != ["turn_final_response"]:
            raise self.failure(outcome, "its trace holds no final response")
        return Attempt(_unmasked(events[-1].get("payload", {}).get("text", ""), outcome.stdout))


def _unmasked(text: str, stdout: str) -> str:
    """The trace hides the end of `password: swordfish`, which may be the answer. Stdout has it."""
    start, *masked = _MASK.split(text, maxsplit=1)
    if not masked or not start:
        return text
    before, *rest = stdout.rsplit(start, text.count(start))
    return stdout[len(before) :].removesuffix("\n") if rest else text
