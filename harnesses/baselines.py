"""Two harnesses with no model, which show that a task can be passed, and is not passed for free."""

from proctor import AgentError, Context, Harness, Task, TaskSandbox
from proctor.toolkit import expand_variables


class Oracle(Harness):
    """Runs the task's reference solution, or replies with its reference answer."""

    name = "oracle"
    version = "1"
    needs_model = False
    sees_answers = True
    may_block = False

    async def run(self, task: Task, context: Context) -> str:
        solution = task.check.solution if task.check else task.reference
        if solution is None:
            raise AgentError(
                "The task has no reference solution. Give its check one.", reason="no_solution"
            )
        if isinstance(solution, str):
            return f"````````\n{solution.rstrip()}\n````````" if task.check else solution
        async with context.sandbox(self.image, witness=False) as sandbox:
            assert isinstance(sandbox, TaskSandbox)
            await sandbox.put_files(solution.files)
            argv = [f"{sandbox.tools}/sh", "-c", f"exec 2>&1\n{solution.command}"]
            done = await sandbox.run(argv, env=expand_variables(solution.env, context.options))
        context.save("logs/solution.log", done.stdout)
        return f"The reference solution ended with exit code {done.exit_code}."


class Nop(Harness):
    """Does nothing, and replies with nothing."""

    name = "nop"
    version = "1"
    needs_model = False
    may_block = False

    async def run(self, task: Task, context: Context) -> str:
        return ""
