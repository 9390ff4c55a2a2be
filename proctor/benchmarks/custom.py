"""A user's own rows, in whatever layout the file has."""

from collections.abc import Sequence

from proctor import Benchmark, Dataset, Options, load_questions
from proctor.benchmarks import SAMPLES
from proctor.benchmarks.humaneval import HumanEval
from proctor.benchmarks.mbpp import load_mbpp
from proctor.toolkit import MissingColumn


class Custom(Benchmark):
    name = "custom"

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        if source is None:
            return []
        try:
            return load_questions(source, options, sample=SAMPLES / self.name)
        except MissingColumn as error:
            # Rows of code have tests in place of an answer.
            if "test_list" in error.columns:
                return load_mbpp(source, options)
            if {"test", "entry_point"} <= error.columns:
                return HumanEval().load(source, options)
            raise
