"""A user's own harness, scorer and checked task. The stored runs hold digests of this code."""

from proctor import AgentError, Check, Task, Verdict, assert_gates, rows


async def routed(task, context):
    await context.complete([{"role": "user", "content": "Is this hard?"}], model="router")
    reply = await context.complete(context.messages())
    if "Answer" not in reply.text:
        raise AgentError("The model gave no answer.")
    return reply.text


def last_letter(submission):
    letter = submission.response[-1]
    return Verdict(letter == submission.reference, letter, metrics={"length": len(letter)})


DOUBLE = Task(
    "double",
    "Write double(n) in double.py.",
    check=Check.python("from double import double\nassert double(4) == 8", reply_file="double.py"),
)


@rows([DOUBLE], name="code")
async def test_code(task, harness, grade):
    record = await grade(task, harness)
    assert_gates(record)
    assert record.correct
