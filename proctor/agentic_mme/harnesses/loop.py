"""The conversation of one attempt, in either mode and any protocol."""

import asyncio
import json

from proctor import Attempt, Context, Json, Reply, Step
from proctor.agentic_mme.events import first_answer
from proctor.agentic_mme.frames import INPUT_LIMIT, Frame, limit_after
from proctor.agentic_mme.options import MAX_ROUNDS, MAX_TOOL_CALLS

from . import prompts
from .protocols import Action, ToolProtocol, Turn, read_turn, stopped
from .tool import ToolResult, declaration
from .toolbox import Toolbox

TOKENS = {"atomic": 4000, "general": 12000}
FINAL_TOKENS = 2000


class ToolLoop:
    def __init__(self, context: Context, toolbox: Toolbox, protocol: ToolProtocol) -> None:
        self._context = context
        self._toolbox = toolbox
        self._protocol = protocol
        self._general = toolbox.log.mode == "general"
        self._rounds = context.options[MAX_ROUNDS]
        self._messages: list[Json] = []
        self._messages_with_images = 0
        self._used_ids: set[str] = set()

    async def run(self, question: str) -> Attempt:
        await self._open(question)
        by_function = not self._general and not self._protocol.tagged
        withdrawn = False
        for number in range(self._rounds):
            if by_function and 0 < number == self._rounds - 1 and not withdrawn:
                withdrawn = True
                self._tell(prompts.ANSWER_NOW)
            reply, turn = await self._ask(number, TOKENS[self._toolbox.log.mode], not withdrawn)
            if turn.actions:
                # As in the official runner, a function that is no longer on offer still runs.
                ran_code = await self._act(turn.actions, number, withdrawn and not by_function)
                if turn.answered and (ran_code or withdrawn):
                    return Attempt(reply.text)
                if withdrawn or self._toolbox.overdrawn:
                    withdrawn = True
                    self._tell(prompts.ANSWER_NOW)
            elif number == 0 and self._protocol.tagged and not self._general:
                self._tell(prompts.TOOLS_FIRST)
            elif reply.text.strip() and not (by_function and first_answer(reply.text) == ""):
                return Attempt(reply.text)
            else:
                withdrawn |= by_function
                self._tell(prompts.ANSWER_MISSING)
        self._tell(prompts.ANSWER_NOW)
        reply, turn = await self._ask(self._rounds, FINAL_TOKENS, False)
        await self._act(turn.actions, self._rounds, True)
        unanswered = turn.actions and not turn.answered
        return Attempt(reply.text, exhausted="max_rounds" if unanswered else "")

    async def _open(self, question: str) -> None:
        system = prompts.system_prompt(
            self._context.system_prompt,
            self._protocol,
            list(self._toolbox.tools.values()),
            general=self._general,
            max_rounds=self._rounds,
            max_calls=self._context.options[MAX_TOOL_CALLS],
        )
        inputs = self._toolbox.gallery.inputs
        parts = await asyncio.to_thread(lambda: [f.within(INPUT_LIMIT).part() for f in inputs])
        labels = "\n".join(self._label(index, frame) for index, frame in enumerate(inputs))
        text = f"{labels}\n\n{question}".strip()
        self._messages = [
            {"role": "system", "content": system},
            {"role": "user", "content": [*parts, {"type": "text", "text": text}]},
        ]
        self._messages_with_images = int(bool(parts))
        shown = self._toolbox.log.inputs
        self._context.trajectory.append(
            Step(role="user", type="message", content=text, images=shown)
        )

    def _label(self, index: int, frame: Frame) -> str:
        file = f", file {frame.name}" if self._general else ""
        return f"Image {index} ({frame.size[0]}x{frame.size[1]} pixels{file})"

    async def _ask(self, number: int, tokens: int, with_tools: bool) -> tuple[Reply, Turn]:
        parameters: Json = {"temperature": 0, "max_tokens": tokens}
        if with_tools and self._toolbox.tools and not self._protocol.tagged:
            tools = [declaration(tool) for tool in self._toolbox.tools.values()]
            parameters |= {"tools": tools, "tool_choice": "auto"}
        stops = self._protocol.stop if self._general else ()
        # `transformers serve` crashes on stop strings when its model is a vision model.
        if stops and not self._context.options["model"].startswith("local:"):
            parameters["stop"] = list(stops)
        if self._general and self._protocol.name == "thyme" and number == 1:
            self._messages[0]["content"] += f"\n\n{prompts.ANSWER_EARLY}"
        reply = stopped(await self._context.complete(self._messages, **parameters), stops)
        turn = read_turn(reply, self._protocol, general=self._general, used_ids=self._used_ids)
        self._messages.append(turn.message)
        steps = self._context.trajectory
        if reply.reasoning:
            steps.append(Step(role="assistant", type="reasoning", content=reply.reasoning))
        # Even when empty, so that the trajectory has one message for each turn.
        steps.append(Step(role="assistant", type="message", content=reply.text))
        return reply, turn

    async def _act(self, actions: list[Action], number: int, withdrawn: bool) -> bool:
        """Reply to every action, and return whether code was run.

        Strict servers want all tool messages straight after their calls, and allow no image in
        them. So the rest follows in one user message.
        """
        logged: list[tuple[Action, ToolResult]] = []
        texts: list[str] = []
        shown: list[int] = []
        for action in actions:
            result = await self._toolbox.perform(action, number, withdrawn=withdrawn)
            shown += [image.index for image in result.images]
            if action.wire_id:
                reply = {"role": "tool", "tool_call_id": action.wire_id, "content": result.text}
                self._messages.append(reply)
            elif action.is_code:
                texts.append(result.text)
            else:
                logged.append((action, result))
        gallery = self._toolbox.gallery
        if logged:
            texts.append(_tool_results(logged))
            if self._general and gallery.inputs and any(result.ok for _, result in logged):
                shown.append(gallery.frames.index(gallery.current))
        await self._show(texts, shown)
        return not withdrawn and any(action.is_code and not action.dropped for action in actions)

    async def _show(self, texts: list[str], indices: list[int]) -> None:
        parts: list[Json] = [{"type": "text", "text": text} for text in texts]
        cap = limit_after(self._messages_with_images)
        self._messages_with_images += bool(indices)
        for index in indices:
            frame = self._toolbox.gallery.frames[index]
            parts.append({"type": "text", "text": f"{self._label(index, frame)}:"})
            parts.append(await asyncio.to_thread(frame.padded_part, cap))
        if parts:
            self._messages.append({"role": "user", "content": parts})

    def _tell(self, text: str) -> None:
        part, last = {"type": "text", "text": text}, self._messages[-1]
        if last["role"] != "user":
            self._messages.append({"role": "user", "content": [part]})
        elif last["content"][-1] != part:
            # Some chat templates refuse two user messages in a row.
            last["content"].append(part)
        else:
            return
        self._context.trajectory.append(Step(role="user", type="message", content=text))


def _tool_results(logged: list[tuple[Action, ToolResult]]) -> str:
    entries = [
        {"tool_name": a.tool, "output": json.loads(r.text) if r.text[0] == "{" else r.text}
        for a, r in logged
    ]
    return f"<tool_results>{json.dumps(entries, ensure_ascii=False)}</tool_results>"
