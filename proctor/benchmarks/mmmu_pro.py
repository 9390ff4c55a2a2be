"""MMMU-Pro (Yue et al., 2025): college-level multiple choice that needs its images."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from string import ascii_uppercase
from typing import Any

from proctor import (
    Attachment,
    Benchmark,
    DataError,
    Dataset,
    Json,
    Options,
    Record,
    Rows,
    Summary,
    Task,
    load_rows,
)
from proctor.benchmarks import SAMPLES, authors_rules
from proctor.toolkit import Columns, bound_images, choice_prompt, column_key, style_setting

HUB_ID = "MMMU/MMMU_Pro@563f3e84bb3b90893083a1f039cfa13077f2302b?"
CONFIGS = {
    "vision": "vision",
    "standard4": "standard (4 options)",
    "standard10": "standard (10 options)",
}
ROLES = {
    "id": ["id"],
    "question": ["question"],
    "options": ["options"],
    "answer": ["answer"],
    "image": ["image", "image_1"],
    "subject": ["subject"],
    "level": ["topic_difficulty"],
}
VISION_PROMPT = "The image shows a multiple-choice question and its options."


class MmmuPro(Benchmark):
    name = "mmmu_pro"
    id_prefix = "mmmu_pro_"

    def metrics(self, records: Iterable[Record]) -> dict[str, Any]:
        return authors_rules.authors_reading(records, authors_rules.mmmu_pro, guesses=True)

    def metrics_over_planned(self, summary: Summary) -> Json:
        return authors_rules.over_planned(summary)

    def load(self, source: str | None, options: Options) -> Sequence[Dataset]:
        settings = list(dict.fromkeys(map(_setting, options["data-config"])))
        sources = [
            load_rows(
                source or HUB_ID,
                ROLES,
                options,
                required=("id", "options", "answer"),
                config=CONFIGS[setting],
                sample=SAMPLES / self.name,
                image_keys=_image_keys,
            )
            for setting in settings or ["vision"]
        ]
        if len({tuple(rows.columns.files) for rows in sources}) < len(sources):
            raise DataError(
                f"{sources[0].columns.source} holds one config, but --data-config names "
                f"{len(sources)}. Name one, or give a folder with a folder for each config."
            )
        return [
            dataset
            for rows, setting in zip(sources, settings or [""], strict=True)
            for dataset in _datasets(rows, setting, options["prompt-style"] or ["cot"])
        ]

    def overall(self, summaries: Sequence[Summary]) -> Json:
        """The paper's figure: the mean of two settings, each at the better of its prompts."""
        parts, uppers = {}, []
        for setting in ("standard10", "vision"):
            cells = [
                summary
                for summary in summaries
                if summary["setting"].partition("-")[0] == setting and summary["planned"]
            ]
            if not cells:
                return {}
            parts[setting] = max(cells, key=lambda cell: cell["accuracy"] or 0)
            uppers.append(max(cell["accuracy_upper"] or 0.0 for cell in cells))
        accuracies = {setting: cell["accuracy"] or 0.0 for setting, cell in parts.items()}
        # Both settings ask the same questions. The mean of their bounds holds however they covary.
        bounds = zip(*(cell["accuracy_interval"] or () for cell in parts.values()), strict=True)
        interval = [sum(bound) / 2 for bound in bounds]
        found: Json = {"overall": sum(accuracies.values()) / 2, "interval": interval, **accuracies}
        if sum(uppers) / 2 > found["overall"]:
            found["upper"] = sum(uppers) / 2
        if some := [cell for cell in parts.values() if cell["is_subset"]]:
            found["rows"] = f"{some[0]['tasks']:,} of {some[0]['dataset_rows'] or 1730:,}"
        return found


def _setting(config: str) -> str:
    for setting, name in CONFIGS.items():
        if column_key(config) in (setting, column_key(name)):
            return setting
    raise DataError(
        f"MMMU-Pro has no config {config!r}. "
        f"Give --data-config one of: {', '.join(map(repr, CONFIGS.values()))}."
    )


def _numbered(columns: Columns) -> list[str]:
    return [key for key in columns.names if re.fullmatch(r"image_\d+", key)]


def _is_vision(columns: Columns) -> bool:
    return not columns.keys["question"] or ("image" in columns.names and not _numbered(columns))


def _image_keys(columns: Columns) -> list[str]:
    return [columns.keys["image"]] if _is_vision(columns) else _numbered(columns)


def _datasets(rows: Rows, setting: str, styles: Sequence[str]) -> list[Dataset]:
    """With no `setting`, the rows show which they are."""
    name, is_vision = rows.columns.source, _is_vision(rows.columns)
    if setting and (setting == "vision") != is_vision:
        kind = "vision" if is_vision else "standard"
        raise DataError(
            f"{name} holds rows of the {kind} setting, not of {CONFIGS[setting]!r}. "
            "Leave out --data-config, or give other data."
        )
    rows.columns.require("image" if is_vision else "question")
    ids = rows.ids(
        lambda row: "mmmu_pro_" + row.text("id", required=True).removeprefix("mmmu_pro_")
    )
    counts = []
    for row in rows.all[:100]:
        with suppress(DataError):  # That is an error of its own row.
            counts.append(len(row.options()))
    # Both standard configs have the same columns, and some rows with other counts of options.
    is_ten = sum(count > 5 for count in counts) * 3 > len(counts)
    seeming = "vision" if is_vision else "standard10" if is_ten else "standard4"
    setting = setting or seeming
    if setting != seeming:
        rows.info.warnings.append(
            f"The rows of {name} look like {CONFIGS[seeming]!r}, but are reported as "
            f"{CONFIGS[setting]!r}. Check --data-config."
        )
    return [
        Dataset(
            ids=ids,
            scorer="exact_match",
            task=partial(_task, rows, ids, setting, style),
            setting=style_setting(setting, style),
            info=rows.info,
            identity={"prompt style": style},
        )
        for style in styles
    ]


def _task(rows: Rows, ids: dict[int, str], setting: str, style: str, index: int) -> Task:
    row = rows.all[index]
    options, answer = row.options(), row.text("answer", required=True).upper()
    if answer not in list(ascii_uppercase[: len(options)]):
        raise row.error(f"the answer {answer!r} is none of its {len(options)} options.")
    if setting == "vision":
        question = VISION_PROMPT
        prompt = choice_prompt(question, (), style)
        readers = row.images()
        if not readers:
            raise row.error("the image is missing, and it holds the whole question.")
        attachments: tuple[Attachment, ...] = (Attachment("image_1", readers[0]),)
    else:
        question = row.text("question", required=True)
        prompt = choice_prompt(question, options, style)
        held = {
            int(key.removeprefix("image_")): read
            for key in rows.image_keys
            for read in row.images(key)
        }
        # As in the authors' script, an image that no token names is not part of the question.
        named = bound_images(prompt, held, unnamed=False)
        attachments = named or bound_images(prompt, held, unnamed=True)
    return Task(
        id=ids[index],
        prompt=prompt,
        reference=answer,
        attachments=attachments,
        options=options,
        metadata={"data_config": CONFIGS[setting], **row.labels()},
        question=question,
    )
