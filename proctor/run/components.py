"""The harnesses, scorers, runtime and gates that options name, each made once for the run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from proctor.api.gates import Gate, installed
from proctor.api.harness import Harness, load_harness
from proctor.api.sandbox import Runtime
from proctor.api.scorer import Scorer, load_scorer
from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.options import Options
from proctor.options.model import JUDGE_MODEL
from proctor.options.models import with_entry
from proctor.options.run import RUNTIME
from proctor.run.supervisor import close_harness
from proctor.verifier import cheating


@dataclass(frozen=True)
class CellSetup:
    """What a cell's rows are attempted and judged with."""

    harness: Harness
    scorer: Scorer
    runtime: Runtime
    gates: Sequence[Gate]
    model_name: str = ""
    """Which of the run's models. Empty where it has only the one that `--model` gives."""


class Components:
    """Makes each part when it is first asked for, and closes them all at the end."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self._harnesses: dict[str, Harness] = {}
        self._scorers: dict[str, Scorer] = {}
        self._entries: dict[Options, Components] = {}
        self.used: list[Harness | Scorer | Runtime] = []

    def for_model(self, setup: CellSetup) -> CellSetup:
        """The setup, with its harness and runtime made anew if the model's entry sets options."""
        options = with_entry(self.options, setup.model_name)
        if options is self.options:
            return setup
        if options not in self._entries:
            self._entries[options] = Components(options)
            self._entries[options].used = self.used
        own = self._entries[options]
        named = (name for name, harness in self._harnesses.items() if harness is setup.harness)
        harness = own.harness(name) if (name := next(named, "")) else setup.harness
        runtime = own.runtime if setup.runtime is self.runtime else setup.runtime
        return replace(setup, harness=harness, runtime=runtime)

    def harness(self, name: str) -> Harness:
        if name not in self._harnesses:
            self._harnesses[name] = load_harness(name, self.options)
            self.used.append(self._harnesses[name])
        return self._harnesses[name]

    def scorer(self, name: str) -> Scorer:
        if name not in self._scorers:
            scorer = load_scorer(name, self.options)
            if scorer.needs_judge and not self.options[JUDGE_MODEL]:
                raise ProctorError(
                    f"These rows are scored by {name}, which has no judge. Give --judge-model "
                    "NAME, and --judge-base-url URL if another endpoint serves it."
                )
            self._scorers[name] = scorer
            self.used.append(scorer)
        return self._scorers[name]

    @cached_property
    def runtime(self) -> Runtime:
        runtime: Runtime = registry.load("runtimes", self.options[RUNTIME])(self.options)
        self.used.append(runtime)
        return runtime

    @cached_property
    def gates(self) -> list[Gate]:
        return installed(*cheating.GATES)

    def setup(self, harness: str, scorer: str) -> CellSetup:
        return CellSetup(self.harness(harness), self.scorer(scorer), self.runtime, self.gates)

    async def close(self) -> None:
        while self.used:
            part = self.used.pop()
            await (close_harness(part) if isinstance(part, Harness) else part.close())
