"""Agentic-MME's two tool loops. They can attempt any benchmark's tasks. See docs/agentic-mme.md."""

import asyncio
from contextlib import AsyncExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

import msgspec

from proctor import Attempt, Context, Harness, Json, Options, ProctorError, Task
from proctor.agentic_mme import options as opt
from proctor.agentic_mme.frames import Frame
from proctor.agentic_mme.toollog import KEY, ToolLog
from proctor.toolkit import to_json

from .image_tools import IMAGE_TOOLS
from .interpreter import Interpreter
from .loop import ToolLoop
from .protocols import PROTOCOLS
from .retrieval import Fetch, Lens, LensByName, Retrieval, Search
from .tool import Gallery, Tool, declaration
from .toolbox import Toolbox


class _ToolHarness(Harness):
    name: Literal["atomic", "general"]
    version = "1"
    may_block = False
    _image_tools: tuple[type[Tool], ...] = ()
    _lens: type[Tool] = Lens

    def __init__(self, options: Options | None = None) -> None:
        super().__init__(options)
        self._protocol = PROTOCOLS[self.options[opt.PROTOCOL]]
        self._retrieval = None if self.options[opt.RETRIEVAL] == "off" else Retrieval(self.options)

    def settings(self) -> Json:
        shaping = (opt.PROTOCOL, opt.MAX_ROUNDS, opt.MAX_TOOL_CALLS, opt.RETRIEVAL)
        return {option.key: self.options[option] for option in shaping}

    async def run(self, task: Task, context: Context) -> Attempt:
        context.metadata["transport"] = self.name
        retrieval = self._retrieval.for_task(task.id) if self._retrieval else None
        tools = [*self._image_tools, *((Search, self._lens, Fetch) if retrieval else ())]
        context.save("tools.json", to_json([declaration(tool) for tool in tools]))
        log = ToolLog(mode=self.name, protocol=self._protocol.name)
        async with AsyncExitStack() as stack:
            # Also when the attempt is cut off: what it did until then is scored.
            stack.callback(lambda: context.metadata.update({KEY: msgspec.to_builtins(log)}))
            gallery = await asyncio.to_thread(self._gallery, context, log)
            interpreter = None
            if self.sandboxed:
                box = await stack.enter_async_context(context.sandbox(self.image, witness=False))
                context.save("logs/sandbox.json", to_json(box.info))
                timeout = self.options[opt.CODE_TIMEOUT]
                interpreter = Interpreter(box, gallery, self._protocol, timeout)
                await interpreter.start()
            toolbox = Toolbox(context, gallery, log, tools, retrieval, interpreter)
            attempt = await ToolLoop(context, toolbox, self._protocol).run(task.as_text())
            log.finished = True
        return attempt

    def _gallery(self, context: Context, log: ToolLog) -> Gallery:
        frames = []
        for index, picture in enumerate(context.images):
            if self._protocol.tagged:
                name = f"image_{index}.png"
            else:
                name = f"orig_{index}.png" if len(context.images) > 1 else "orig.png"
            frames.append(Frame(name, picture.data, picture.size))
            log.inputs.append(context.save_image(f"inputs/{picture.filename}", picture.data))
        return Gallery(frames)


class Atomic(_ToolHarness):
    """The model calls 14 image tools, which run in Proctor's own process."""

    name = "atomic"
    _image_tools = IMAGE_TOOLS

    def __init__(self, options: Options | None = None) -> None:
        # A substitute for OpenCV would make the tools differ from machine to machine.
        if not find_spec("cv2"):
            raise ProctorError("The atomic harness needs OpenCV. Install pytest-proctor[agentic].")
        super().__init__(options)


class General(_ToolHarness):
    """The model writes Python, which runs in the attempt's sandbox."""

    name = "general"
    sandboxed = True
    image = "agentic"
    recipe = Path(__file__).parent
    _lens = LensByName

    def settings(self) -> Json:
        return {**super().settings(), opt.CODE_TIMEOUT.key: self.options[opt.CODE_TIMEOUT]}
