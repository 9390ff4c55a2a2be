"""Several named expectations of one row, scored as one."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from proctor.api.scorer import Scorer, Submission, Verdict, as_scorer, load_scorer
from proctor.core.errors import ProctorError
from proctor.core.task import EXPECT, Task
from proctor.options import Options


class Expectations(Scorer):
    """Each is a metric, and the row is right only if all hold. They are read from its rubric.

    That names a built-in scorer, so the record alone can be scored again. A function cannot be
    saved, and comes from `functions`.
    """

    name = EXPECT

    def __init__(
        self,
        options: Options | None = None,
        functions: Mapping[str, object] | None = None,
        load: Callable[[str], Scorer] | None = None,
    ) -> None:
        super().__init__(options)
        self._load = load or (lambda name: load_scorer(name, self.options))
        self._own = {name: as_scorer(one) for name, one in (functions or {}).items()}
        if self._own:  # So a resume runs them again, and an audit knows that it cannot.
            self.name, self.function = f"{EXPECT} with functions", functions

    def _scorer(self, name: str, given: Mapping[str, str]) -> Scorer:
        if "scorer" not in given and name not in self._own:
            raise ProctorError(f"{name} is a function of the suite. Resume the run to score it.")
        return self._own.get(name) or self._load(given["scorer"])

    def refuses(self, task: Task) -> str | None:
        for name, given in task.rubric.get(EXPECT, {}).items():
            own = {key: given[key] for key in ("reference", "rubric") if key in given}
            alone = replace(task, expect={}, scorer="", **own)
            scorer = self._scorer(name, given)
            if scorer.needs_reference and alone.reference is None:
                return f"{name} needs a reference. Give it as ({given.get('scorer')!r}, REFERENCE)."
            if why := scorer.refuses(alone):
                return f"{name}: {why}"
        return None

    async def score(self, submission: Submission) -> Verdict:
        verdicts = {}
        for name, given in submission.rubric[EXPECT].items():
            own = {key: given[key] for key in ("reference", "rubric") if key in given}
            own |= {"also_accepted": ()} if "reference" in own else {}
            verdicts[name] = await self._scorer(name, given).score(replace(submission, **own))
        failed = {
            name: one.reason or "it failed" for name, one in verdicts.items() if not one.correct
        }
        return Verdict(
            not failed,
            method=EXPECT,
            reason="; ".join(map(": ".join, failed.items())) or "every expectation holds",
            metrics={name: one.score or 0.0 for name, one in verdicts.items()},
        )
