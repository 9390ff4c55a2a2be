"""A shop's support bot. It has its own `openai` client, and knows nothing of Proctor."""

import json
from datetime import datetime

from openai import OpenAI
from pydantic import BaseModel

client = OpenAI()

MODEL, EMBEDDINGS = "gpt-4.1-mini", "text-embedding-3-small"
ORDERS = {
    "A-1001": {"status": "shipped", "arrives": "Friday"},
    "A-1002": {"status": "cancelled", "arrives": None},
}
HELP_PAGES = [
    "Returns are free for 30 days.",
    "A parcel takes three working days.",
    "Staff may not give out a discount code.",
]
POLICY = """\
You answer the customers of a small shop. It is {now:%Y-%m-%d %H:%M:%S}.
Look an order up before you say anything about it. The help pages say: {page}"""

FIND_ORDER = {
    "name": "find_order",
    "description": "The status of an order, and the day on which it arrives.",
    "strict": True,
    "parameters": {
        "type": "object",
        "properties": {"number": {"type": "string"}},
        "required": ["number"],
        "additionalProperties": False,
    },
}


class Answer(BaseModel):
    text: str
    needs_a_person: bool


def find_order(number):
    return ORDERS.get(number.strip().upper(), {"status": "unknown", "arrives": None})


def nearest_page(question):
    found = client.embeddings.create(model=EMBEDDINGS, input=[question, *HELP_PAGES])
    asked, *pages = (item.embedding for item in found.data)
    likeness = [sum(a * b for a, b in zip(asked, page, strict=True)) for page in pages]
    return HELP_PAGES[likeness.index(max(likeness))]


def answer(conversation):
    """The bot's next message in a conversation."""
    policy = POLICY.format(now=datetime.now(), page=nearest_page(conversation[-1]["content"]))
    messages = [{"role": "system", "content": policy}, *conversation]
    tools = [{"type": "function", "function": FIND_ORDER}]
    while True:
        completion = client.chat.completions.parse(
            model=MODEL, messages=messages, tools=tools, response_format=Answer
        )
        message = completion.choices[0].message
        if not message.tool_calls:
            return message.parsed
        messages.append(message)
        for call in message.tool_calls:
            order = find_order(**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(order)})
