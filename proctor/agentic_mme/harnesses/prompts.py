"""What the tool loops tell the model."""

import json
from collections.abc import Sequence

from .protocols import ToolProtocol
from .tool import Tool, declaration

ANSWER_NOW = "No more tools can be used. Give your final answer now, inside <answer></answer>."
ANSWER_MISSING = "Your reply held no answer. Give your final answer inside <answer></answer>."
TOOLS_FIRST = "That reply was discarded. Call at least one tool in a <tool_log> before you answer."
ANSWER_EARLY = "You have now seen results. Answer as soon as they suffice, and run no more code."

_ATOMIC = """\
You can inspect the images with tools. Images are numbered from 0, starting with the task's own, \
and each image that a tool makes gets the next number and is shown to you. You have \
{max_calls} tool calls in {max_rounds} turns: use those that you need, and no more."""

_GENERAL = """\
You can inspect the images by writing Python inside <code></code>, one block a turn, for up to \
{max_rounds} turns. Each block runs in a new process without a network, and has PIL, cv2, numpy, \
scipy and matplotlib. You get back what it prints and the images that it saves.
{files}"""

_NATIVE_FILES = """\
These environment variables are set:
- ORIGINAL_IMAGE_PATH: the task's first image. ORIGINAL_IMAGE_PATHS has all, joined by ":".
- LOCAL_INPUT_IMAGE_PATH: the image that you saved last, or else the first.
- PROCESSED_IMAGE_SAVE_PATH: the folder to save in. Name each file transformed_image_N.png, where \
N is the next free image number."""

_TAGGED_FILES = """\
Image N is the file image_N.png, so begin with Image.open("image_0.png"). An image that you save \
with Pillow is stored as the next image_N.png."""

_DEEPEYES = """\
There is no screen, so never call show() or display(). image_0 is a file name and not a variable: \
open the file first."""

_TOOL_LOG = """\
To call tools, write a JSON array inside <tool_log></tool_log>, then stop and wait for the results:
<tool_log>[{{"tool_name": "NAME", "arguments": {{"PARAMETER": "VALUE"}}}}]</tool_log>
The tools are:
{tools}"""


def system_prompt(
    base: str,
    protocol: ToolProtocol,
    tools: Sequence[type[Tool]],
    *,
    general: bool,
    max_rounds: int,
    max_calls: int,
) -> str:
    parts = [base]
    if general:
        files = _TAGGED_FILES if protocol.tagged else _NATIVE_FILES
        parts.append(_GENERAL.format(max_rounds=max_rounds, files=files))
        if protocol.name == "deepeyes":
            parts.append(_DEEPEYES)
        if tools:
            parts.append(f"You can also consult the web with tools, up to {max_calls} times.")
    else:
        parts.append(_ATOMIC.format(max_calls=max_calls, max_rounds=max_rounds))
    if protocol.tagged and tools:
        listed = "\n".join(json.dumps(declaration(tool)["function"]) for tool in tools)
        parts.append(_TOOL_LOG.format(tools=listed))
    if protocol.tagged or general:
        parts.append("Reason inside <think></think> first.")
    parts.append("In a turn, either act or give the final answer in <answer></answer>, never both.")
    return "\n\n".join(filter(None, parts))
