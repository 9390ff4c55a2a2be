"""The score that a task's check gave. It is read from the record, so it needs no sandbox."""

from proctor import Scorer, ScorerError, Submission, Task, Verdict


class CheckScorer(Scorer):
    name = "check"

    def refuses(self, task: Task) -> str | None:
        return None if task.check else "it has no check to run"

    async def score(self, submission: Submission) -> Verdict:
        result = submission.record.check if submission.record else None
        if result is None or result.reward is None:
            raise ScorerError(
                "No check has given this reply a result. Run the task, which needs a sandbox."
            )
        outcome = {0.0: "failed", 1.0: "passed"}.get(result.reward, "partly passed")
        last = result.output.strip().rpartition("\n")[2].strip("= ")[:200]
        if result.broken_by_solution:
            last = f"it works without the solution. {result.broken_by_solution}."
        return Verdict(
            score=result.reward,
            predicted=outcome,
            method="check",
            reason=f"The check {outcome}" + (f": {last}" if last else "."),
            metrics={name: value for name, value in result.rewards.items() if name != "reward"},
        )
