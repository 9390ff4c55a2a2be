"""Agentic-MME (arXiv 2604.03016): visual questions, scored on the answer and on the way to it."""

from collections.abc import Iterable, Sequence

from proctor import Benchmark, DataError, Dataset, Json, Options, ProctorError, Record, Summary
from proctor.agentic_mme import SAMPLE
from proctor.agentic_mme.metrics import over_planned, summarize
from proctor.agentic_mme.options import LEVEL, TRACK
from proctor.agentic_mme.task_files import ID_PREFIX, read_tasks
from proctor.toolkit import column_key, digest

HUB_ID = "Crystal1047/Agentic-MME@b9ea9d3f68ff896d83fec666b6143da594c054a8?"


class AgenticMme(Benchmark):
    name = "agentic_mme"
    id_prefix = ID_PREFIX
    fixed_scorer = True

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        if options[TRACK] == "A" and not options["judge-model"]:
            raise ProctorError(
                "Agentic-MME's Track A needs a judge that can see. Set --judge-model (the paper "
                "used gpt-4o-mini), or score accuracy alone with --agentic-track B."
            )
        is_sample = source == "sample"
        files, info = read_tasks(str(SAMPLE) if is_sample else source or HUB_ID)
        info.fingerprint = digest([file.fingerprint() for file in files])
        if is_sample:
            info.source, info.is_sample = "sample", True
        info.rows = len(files)
        levels, categories = options[LEVEL], set(map(column_key, options["data-category"]))
        ids = {
            row: file.task.id
            for row, file in enumerate(files)
            if (not levels or file.level in levels)
            and (not categories or column_key(file.domain) in categories)
        }
        if not ids:
            domains = ", ".join(sorted({file.domain for file in files} - {""})) or "none"
            raise DataError(
                f"{info.source} has no task that --agentic-level and --data-category keep. Its "
                f"levels are {sorted({f.level for f in files} - {0})}, its categories {domains}."
            )
        return [Dataset(ids, lambda row: files[row].task, "agentic_mme", info=info)]

    def metrics(self, records: Iterable[Record]) -> Json:
        return summarize(records)

    def metrics_over_planned(self, summary: Summary) -> Json:
        return over_planned(summary)
