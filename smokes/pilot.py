"""Which agents the pilot runs, and on which rows."""

from collections.abc import Sequence

from proctor.api.harness import Harness
from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.data import datasets
from proctor.data.benchmark import Dataset
from proctor.data.images.prepare import prepare
from proctor.data.selection import select
from proctor.options import Options
from proctor.run.manifest import cell_name

AGENTS = ("opencode", "openclaw", "zeroclaw")
BENCHMARK = "mmmu_pro"
TASKS = ("mmmu_pro_test_History_1", "mmmu_pro_test_Art_113", "mmmu_pro_validation_Design_19")


def pick(dataset: Dataset) -> list[int]:
    """The three usual rows of the vision config, or the first three of any other data."""
    usual = [row for row, task_id in dataset.ids.items() if task_id in TASKS]
    if len(usual) == len(TASKS) and dataset.setting.startswith("vision"):
        return usual
    return list(dataset.ids)[: len(TASKS)]


def plan_rows(options: Options, harnesses: Sequence[Harness]) -> dict[str, list[str]]:
    """The task ids that each of the pilot's cells has to hold. Their images must be readable."""
    planned = {}
    source = datasets.sources_of(BENCHMARK, options)[0]
    for dataset in datasets.load(registry.load("benchmarks", source.kind)(), source):
        rows = select(source.name, dataset, source.options, pick)
        tasks = [dataset.task(row) for row in rows]
        if not [prepare(attachment) for task in tasks for attachment in task.attachments]:
            raise ProctorError(
                "No row of the pilot has an image, so it would prove nothing about images. Choose "
                "rows with --task or --dataset-index, or use --data sample."
            )
        for harness in harnesses:
            cell = cell_name(source.name, dataset, harness.name, "readiness-pilot")
            planned[cell] = [task.id for task in tasks]
    return planned
