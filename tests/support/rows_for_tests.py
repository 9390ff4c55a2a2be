"""Small datasets in the shapes of the real ones, and loading them as a run does."""

import io
import json

from PIL import Image

from proctor import Options
from proctor.core import registry
from proctor.data import datasets


def png(number):
    buffer = io.BytesIO()
    Image.new("RGB", (8, 8), (number % 256, number // 256, 0)).save(buffer, "PNG")
    return buffer.getvalue()


def vision_row(number):
    return {
        "id": f"test_Art_{number}",
        "image": {"bytes": png(number), "path": f"{number}.png"},
        "options": str(["red", "green", "blue"]),
        "answer": "ABC"[number % 3],
        "subject": "Art",
    }


def write_parquet(path, rows, group=3):
    import pyarrow as pa
    import pyarrow.parquet as pq

    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), path, row_group_size=group)
    return path


def write_jsonl(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def load_all(benchmark, source, **options):
    (found,) = datasets.sources_of(benchmark, Options.of(data=f"{benchmark}={source}", **options))
    return datasets.load(registry.load("benchmarks", benchmark)(), found)


def load(benchmark, source, **options):
    (dataset,) = load_all(benchmark, source, **options)
    return dataset


def tasks(dataset):
    return [dataset.task(row) for row in dataset.ids]
