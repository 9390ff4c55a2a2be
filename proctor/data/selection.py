"""Choosing a dataset's rows by the run's options."""

from collections import Counter
from collections.abc import Callable, Iterable

from proctor.core.errors import DataError
from proctor.core.files import digest
from proctor.data.benchmark import Dataset
from proctor.options import Options
from proctor.options.data import NO_SHUFFLE, SHUFFLE
from proctor.options.run import DATASET_INDEX, MAX_TASKS, SHARD, TASK


def select(
    name: str,
    dataset: Dataset,
    options: Options,
    pick: Callable[[Dataset], Iterable[int]] | None = None,
) -> list[int]:
    """Raw row numbers, in the dataset's order. A shard is one block of what the rest choose."""
    _refuse_repeated_ids(name, dataset)
    chosen = list(dataset.ids)
    if indices := set(options[DATASET_INDEX]):
        if absent := indices - dataset.ids.keys():
            raise DataError(
                f"{name} has no row {min(absent)} to run: it is past the end, or filtered out. "
                f"--dataset-index counts from 0, and the last row is {max(chosen, default=0)}."
            )
        chosen = [index for index in chosen if index in indices]
    if wanted := set(options[TASK]):
        chosen = [index for index in chosen if dataset.ids[index] in wanted]
    if pick and not (indices or wanted or options[MAX_TASKS]):
        chosen = list(pick(dataset))
    if options[MAX_TASKS] and (SHUFFLE in options or not options[NO_SHUFFLE]):
        seed = options[SHUFFLE] or 0
        # By id, so that a larger draw holds a smaller one, and settings get the same questions.
        ranked = sorted(chosen, key=lambda index: digest([seed, dataset.ids[index]]))
        chosen = sorted(ranked[: options[MAX_TASKS]])
    chosen = chosen[: options[MAX_TASKS]]
    if shard := options[SHARD]:
        return block(chosen, *shard)
    return chosen


def block(rows: list[int], number: int, count: int) -> list[int]:
    """One of `count` contiguous blocks, whose sizes differ by at most one."""
    return rows[-(-len(rows) * number // count) : -(-len(rows) * (number + 1) // count)]


def _refuse_repeated_ids(name: str, dataset: Dataset) -> None:
    # Ids become file names, and some file systems ignore letter case.
    counts = Counter(task_id.casefold() for task_id in dataset.ids.values())
    if len(counts) < len(dataset.ids):
        repeated = counts.most_common(1)[0][0]
        raise DataError(f"{name} has several tasks with the id {repeated!r}. Make each unique.")
