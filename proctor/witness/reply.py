"""One whole reply of the model."""

import json
from dataclasses import dataclass, field

from proctor.core.reasoning import split_reasoning
from proctor.core.record import Json, Usage

# What a template puts around a reply and its tool calls.
_MARKUP_TOKENS = 32


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which need not be JSON."""
    extra_content: Json = field(default_factory=dict)
    """Gemini puts a thought signature here, and refuses the next request without it."""


@dataclass(frozen=True)
class Reply:
    content: str
    """The message's text as it came, think tags included."""
    finish_reason: str
    """`stop`, `length`, `tool_calls` or `content_filter`, however the provider spelt it."""
    thinking: str = ""
    """The reasoning that came in a field of its own."""
    tool_calls: tuple[ToolCall, ...] = ()
    usage: Usage = field(default_factory=Usage)
    model: str = ""
    hosted_tools: tuple[str, ...] = ()
    """The provider's own tools, such as a web search, that went into it."""
    cut_by_run: bool = False
    """It ran out of tokens at the run's limit or the server's, and not at the harness's own."""
    protocol: str = "chat"
    """What the provider spoke."""
    native: Json = field(default_factory=dict, repr=False, compare=False)
    """The reply in that protocol, put together from its events, without logprobs."""

    @property
    def text(self) -> str:
        """The content without its reasoning."""
        return split_reasoning(self.content)[1]

    @property
    def answer(self) -> str:
        """Its tool calls as a JSON list, or its text if it makes none."""
        calls = [{"name": call.name, "arguments": call.arguments} for call in self.tool_calls]
        return json.dumps(calls, ensure_ascii=False) if calls else self.text

    @property
    def reasoning(self) -> str:
        return "\n".join(filter(None, (self.thinking, split_reasoning(self.content)[0])))

    def unseen_tokens(self, *, streamed: bool) -> int:
        """How many tokens, at the least, the model wrote while nothing arrived."""
        written, thought = self.usage.output_tokens or 0, self.usage.reasoning_tokens or 0
        texts = (self.content, self.thinking, *(c.name + c.arguments for c in self.tool_calls))
        sizes = [len(text.encode(errors="replace")) for text in texts]
        if not streamed:
            return written or sum(sizes) // 4
        # No token is shorter than a byte, and those of reasoning have two or more on average.
        shown = len(self.reasoning.encode(errors="replace")) // 2
        return max(0, thought - shown, written - sum(sizes) - _MARKUP_TOKENS)

    def message(self) -> Json:
        """The assistant's turn, to put in the next request."""
        message: Json = {"role": "assistant", "content": self.content}
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                | ({"extra_content": call.extra_content} if call.extra_content else {})
                for call in self.tool_calls
            ]
        return message
