"""Putting a task into an agent's message, so that the question's text stays text."""

import re
from collections.abc import Sequence

from proctor import AgentError, Context, Picture, Sandbox
from proctor.toolkit import safe_name

WORD_JOINER = "\u2060"
MAX_ARGUMENT = 128 * 1024 - 1


def attachment_paths(images: Sequence[Picture], sandbox: Sandbox | None = None) -> list[str]:
    """Where the images lie: in the workspace, or absolute if `sandbox` is given."""
    folder = f"{sandbox.workspace}/attachments" if sandbox else "attachments"
    return [f"{folder}/{safe_name(image.filename)}" for image in images]


def with_image_list(
    prompt: str, context: Context, sandbox: Sandbox | None = None, *, at_least: int = 2
) -> str:
    """The prompt, then which image is which: agents send all of them after the text."""
    images, paths = context.images, attachment_paths(context.images, sandbox)
    if len(images) < at_least:
        return prompt
    lines = [
        f"{image.label or f'Image {number}'}: {path}"
        for number, (image, path) in enumerate(zip(images, paths, strict=True), 1)
    ]
    return "\n".join([prompt, "", "The attached images, in order:", *lines])


def defuse(text: str, places: re.Pattern[str], context: Context) -> str:
    """Break what the agent would obey, with an invisible character after each match."""
    safe, count = places.subn(lambda match: match[0] + WORD_JOINER, text)
    if count:
        context.metadata["prompt_defused"] = True
    return safe


def as_argument(text: str, agent: str) -> str:
    """`text`, if Linux lets it be one word of a command line."""
    size = len(text.encode(errors="replace"))
    if size > MAX_ARGUMENT:
        raise AgentError(
            f"The prompt has {size:,} bytes. {agent} takes it as an argument, which Linux limits "
            f"to {MAX_ARGUMENT:,} bytes. Shorten it, or use another harness.",
            reason="prompt_too_long",
        )
    if "\0" in text:
        raise AgentError(
            f"The prompt has a NUL character. {agent} takes it as an argument, which cannot hold "
            "one. Remove it from the row.",
            reason="bad_prompt",
        )
    return text


def check_images(images: Sequence[Picture], agent: str, *, count: int, each: int) -> None:
    """Refuse images that the agent would drop without a word."""
    if len(images) > count:
        raise AgentError(
            f"The row has {len(images)} images, and {agent} takes {count} at most. Leave the row "
            "out, or use another harness.",
            reason="too_many_images",
        )
    for image in images:
        if len(image.data) > each:
            raise AgentError(
                f"{image.name} has {len(image.data):,} bytes, and {agent} takes {each:,} at most "
                f"({each / 2**20:g} MiB). Scale it down, or use another harness.",
                reason="image_too_large",
            )
