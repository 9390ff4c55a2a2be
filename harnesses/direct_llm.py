"""The bare model: one request, with no sandbox and no tools but the row's own."""

from proctor import Context, Harness, Task


class DirectLlm(Harness):
    name = "direct_llm"
    version = "1"
    may_block = False

    async def run(self, task: Task, context: Context) -> str:
        if task.tools:
            return (await context.complete(context.messages(), tools=list(task.tools))).answer
        return (await context.complete(context.messages())).text
