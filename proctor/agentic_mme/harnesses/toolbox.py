"""Carrying out one attempt's actions within its budget, and logging them."""

import asyncio
from collections.abc import Sequence

from proctor import Context, Json, Step
from proctor.agentic_mme.frames import Frame, same_pixels
from proctor.agentic_mme.options import MAX_TOOL_CALLS
from proctor.agentic_mme.toollog import UNKNOWN, LoggedCall, MadeImage, Operation, ToolLog, now
from proctor.toolkit import to_json

from .image_tools import ImageTool
from .interpreter import Interpreter
from .protocols import Action
from .retrieval import TaskRetrieval
from .tool import Gallery, Tool, ToolError, ToolResult, parse


class Toolbox:
    def __init__(
        self,
        context: Context,
        gallery: Gallery,
        log: ToolLog,
        tools: Sequence[type[Tool]],
        retrieval: TaskRetrieval | None,
        interpreter: Interpreter | None,
    ) -> None:
        self.gallery = gallery
        self.log = log
        self.tools = {tool.name: tool for tool in tools}
        self.overdrawn = False
        """Whether a call came after the budget was spent."""
        self._context = context
        self._retrieval = retrieval
        self._interpreter = interpreter
        self._calls_left = context.options[MAX_TOOL_CALLS]
        self._asked = 0

    async def perform(self, action: Action, turn: int, *, withdrawn: bool) -> ToolResult:
        """Every action gets a result and two steps. Only one that was run enters the log."""
        self._asked += 1
        call_id, steps = f"call_{self._asked}", self._context.trajectory
        names: Json = {"tool": action.tool, "call_id": call_id}
        steps.append(Step(role="assistant", type="tool_call", arguments=action.arguments, **names))
        if refusal := self._refusal(action, withdrawn):
            result = ToolResult.error(f"Not run: {refusal}.")
        else:
            result = await self._run(action, turn)
            self.log.calls.append(
                LoggedCall(
                    id=call_id,
                    turn=turn,
                    tool=action.tool if action.is_code or action.tool in self.tools else UNKNOWN,
                    ok=result.ok,
                    time=now(),
                    images=result.images,
                    operations=result.operations,
                    empty=result.empty,
                    files=result.files,
                )
            )
        steps.append(
            Step(
                role="tool",
                type="tool_result",
                content=result.text,
                images=[image.path for image in result.images],
                failed=not result.ok,
                **names,
            )
        )
        return result

    def _refusal(self, action: Action, withdrawn: bool) -> str:
        if action.dropped:
            return "a turn takes one kind of action, and this one held another"
        if withdrawn:
            return "no more tools can be used"
        if action.is_code:
            return ""
        if not self._calls_left:
            self.overdrawn = True
            return "the budget of tool calls is spent"
        self._calls_left -= 1
        return ""

    async def _run(self, action: Action, turn: int) -> ToolResult:
        if action.is_code:
            return await self._run_code(action.arguments["code"], turn)
        try:
            if action.problem:
                raise ToolError(action.problem)
            if action.tool not in self.tools:
                offered = ", ".join(self.tools) or "none"
                raise ToolError(f"There is no tool {action.tool[:80]!r}. The tools are: {offered}.")
            tool = parse(self.tools[action.tool], action.arguments)
            if isinstance(tool, ImageTool):
                return await asyncio.to_thread(self._transform, tool)
            assert self._retrieval
            result, recording = await self._retrieval.run(tool, self.gallery)
        except ToolError as error:
            return ToolResult.error(str(error))
        name = f"retrieval/call_{self._asked}.json"
        result.files["response"] = self._context.save(name, to_json(recording))
        return result

    def _transform(self, tool: ImageTool) -> ToolResult:
        source = self.gallery.at(tool.image_index).open()
        try:
            made = tool.apply(source)
        except (ValueError, OverflowError) as error:
            raise ToolError(f"{tool.name} cannot be done with these arguments: {error}.") from None
        image = self._keep(Frame.of(f"transformed_image_{len(self.gallery.frames)}.png", made))
        result = ToolResult.of(
            {
                "op": tool.name,
                "source_image_index": tool.image_index,
                "new_image_index": image.index,
                "output_path": f"tool_images/{image.name}",
                "size": made.size,
                **tool.report(source),
            }
        )
        result.images = [image]
        result.operations = [] if same_pixels(source, made) else [Operation(name=tool.name)]
        return result

    async def _run_code(self, code: str, turn: int) -> ToolResult:
        assert self._interpreter
        ran = await self._interpreter.run(code)
        # With no operation in sight, a JPEG that looks like an input is only a copy of it.
        lossy = not ran.operations
        images = [await asyncio.to_thread(self._keep, frame, lossy) for frame in ran.frames]
        self.log.metrics_keys = ran.metrics_keys
        files = {
            stream: self._context.save(f"logs/exec_{stream}_turn_{turn}.txt", text)
            for stream, text in (("stdout", ran.stdout), ("stderr", ran.stderr))
        }
        if ran.metrics:
            files["metrics"] = self._context.save(f"logs/metrics_turn_{turn}.json", ran.metrics)
        return ToolResult(ran.said, ran.ok, images, ran.operations, files=files)

    def _keep(self, frame: Frame, lossy: bool = False) -> MadeImage:
        index = len(self.gallery.frames)
        # By index, because code may save twice under one name.
        stored = f"tool_images/transformed_image_{index}.{'png' if frame.is_png else 'jpg'}"
        path = self._context.save_image(stored, frame.data)
        untouched = self.gallery.shows_an_input(frame, lossy=lossy and not frame.is_png)
        self.gallery.frames.append(frame)
        return MadeImage(index=index, name=frame.name, path=path, untouched=untouched)
