"""Evaluating any command-line agent that has an image. See docs/agents.md."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from proctor import Attempt, Context, Json, ProctorError, Sandbox, Task
from proctor.toolkit import digest, hide_named, mask_arguments

from .agent import Agent, AgentOutput, Launch
from .prompts import as_argument, attachment_paths, with_image_list

_PLACEHOLDER = re.compile(r"\{(prompt|prompt_file|model|base_url|api_key|workspace|home)\}")


class CommandAgent(Agent):
    """Runs `command` in a fresh sandbox of `image`. What it prints is the answer.

    The prompt comes on standard input, and the images lie in `attachments/`. The variables that
    OpenAI's and Anthropic's libraries read, such as $OPENAI_BASE_URL and $ANTHROPIC_BASE_URL, lead
    to the witness, so the agent may speak chat completions, Responses or Messages.

    In `command`, `env` and `files` (texts to write, by their path in the home folder), these stand
    for the attempt's values: {prompt}, {prompt_file}, {model}, {base_url}, {api_key}, {workspace}
    and {home}. A word of `command` that holds {image} is repeated for each image, with its
    absolute path.
    """

    known_by_image = True

    def __init__(
        self,
        name: str,
        *,
        image: str,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        files: Mapping[str, str] | None = None,
        state_folder: str = "",
        version: str = "",
        recipe: Path | None = None,
    ) -> None:
        super().__init__()
        if isinstance(command, str) or not command:
            raise ProctorError(f'The command of {name} is a list of words, like ["agent", "-q"].')
        self.name, self.image, self.version = name, image, version
        self.state_folder, self.recipe = state_folder, recipe
        self._command, self._env, self._files = list(command), dict(env or {}), dict(files or {})
        for variable, value in self._env.items():
            hide_named(variable, "" if "{" in value else value)

    def settings(self) -> Json:
        # A digest, because a variable or a file may hold a secret of the user's.
        given = digest([self._env, self._files])
        return {"image": self.image, "command": _saved(self._command), "env_and_files": given}

    def launch(self, task: Task, context: Context, sandbox: Sandbox) -> Launch:
        images = attachment_paths(context.images, sandbox)
        prompt = with_image_list(task.as_text(), context, sandbox)
        values = {
            "prompt": prompt,
            "prompt_file": f"{sandbox.home}/prompt.txt",
            "model": context.model,
            "base_url": sandbox.base_url,
            "api_key": sandbox.api_key,
            "workspace": sandbox.workspace,
            "home": sandbox.home,
        }

        def fill(template: str) -> str:
            # In one pass, so that a placeholder in the question stays as it is.
            return _PLACEHOLDER.sub(lambda match: values[match[1]], template)

        argv = []
        for word in self._command:
            if "{image}" in word:
                argv += [fill(word.replace("{image}", path)) for path in images]
            elif word == "{prompt}" and prompt.startswith("-"):
                argv.append(as_argument(f" {prompt}", self.name))  # Or it would be a flag.
            else:
                argv.append(as_argument(fill(word), self.name))
        env = {
            "OPENAI_BASE_URL": sandbox.base_url,
            "OPENAI_API_KEY": sandbox.api_key,
            "OPENAI_MODEL": context.model,
            "OPENAI_MODEL_NAME": context.model,
            # Anthropic's libraries add the /v1 themselves.
            "ANTHROPIC_BASE_URL": sandbox.base_url.removesuffix("/v1"),
            "ANTHROPIC_API_KEY": sandbox.api_key,
            "ANTHROPIC_MODEL": context.model,
        }
        env |= {name: as_argument(fill(text), self.name) for name, text in self._env.items()}
        files = {"prompt.txt": prompt} | {path: fill(text) for path, text in self._files.items()}
        encoded = {path: text.encode(errors="replace") for path, text in files.items()}
        return Launch(argv, encoded["prompt.txt"], env, encoded)

    def read(self, outcome: AgentOutput) -> Attempt:
        if outcome.exit_code or outcome.truncated:
            raise self.failure(outcome)
        return Attempt(outcome.stdout.strip())


def _saved(command: Sequence[str]) -> list[str]:
    """The command without its secrets. A word with a placeholder holds none."""
    masked = mask_arguments(command)
    return [word if "{" in word else safe for word, safe in zip(command, masked, strict=True)]
