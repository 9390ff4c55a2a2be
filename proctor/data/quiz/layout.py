"""Which of a file's columns make up each part of a task."""

import re
from collections.abc import Collection

from proctor.data.columns import Columns
from proctor.data.quiz.shapes import EXTRA_ROLES, OPTION_PREFIXES, WRONG
from proctor.data.quiz.spare_columns import picture_columns, spare_roles
from proctor.data.tables import column_key
from proctor.data.values import LETTERS

Layout = dict[str, list[str]]
"""The keys of each role's columns."""


def layout_of(columns: Columns, template_names: Collection[str]) -> Layout:
    """The role `template` has the columns that a prompt template places by their own names."""
    mapped = columns.mapped
    layout = {role: [key] if key else [] for role, key in columns.keys.items()}
    layout["question"] = mapped.get("question") or layout["question"]
    layout["options"], layout["image"] = _option_keys(columns), image_keys(columns)
    for role, names in EXTRA_ROLES.items():
        taken = {key for keys in layout.values() for key in keys}
        usual = sorted(filter(WRONG.fullmatch, columns.names)) if role == "wrong" else names
        layout[role] = mapped.get(role, [key for key in columns.filled(usual) if key not in taken])
    if "question" in columns.given and "context" not in mapped:
        layout["context"] = []
    if layout["answer"] and layout["answer"][0] in layout["options"]:
        # Left in that order, the right answer would always have the same letter.
        layout["wrong"] = [key for key in layout["options"] if key not in layout["answer"]]
        layout["options"] = []
    elif mapped.get("wrong"):
        layout["options"] = []
    elif layout["options"] or "options" in mapped:
        layout["wrong"] = []
    hidden = ("answer", "also_accepted", "wrong", "rubric", "image")
    secret = {key for role in hidden for key in layout[role]}
    named = sorted(set(map(column_key, template_names)) & columns.names.keys() - secret)
    layout["template"] = named
    layout["context"] = [key for key in layout["context"] if key not in named]
    if "tools" not in mapped:  # A column of this name may as well hold labels.
        layout["tools"] = [k for k in layout["tools"] if "{" in str(columns.first_cell(k))][:1]
    used = {key for keys in layout.values() for key in keys}
    for role, key in list(spare_roles(columns, used, layout["question"][-1])):
        layout[role] = [*layout[role], key]
    return layout


def image_keys(columns: Columns) -> list[str]:
    numbered = [key for key in columns.names if re.fullmatch(r"image_?\d{1,4}", key)]
    numbered.sort(key=lambda key: int(re.sub(r"\D", "", key)))
    if columns.files[0].stem == "metadata" and "file_name" in columns.names:
        numbered.insert(0, "file_name")  # The hub's layout for a folder of images.
    usual = [key for key in (columns.keys["image"], *numbered) if key]
    if "image" in columns.mapped:
        return columns.mapped["image"]
    return usual or picture_columns(columns)


def _option_keys(columns: Columns) -> list[str]:
    """One column of lists, or a column for each option: A, B, C or option_1, option_2."""
    if "options" in columns.mapped or columns.keys["options"]:
        return columns.mapped.get("options", [columns.keys["options"]])
    for prefix in OPTION_PREFIXES:
        for marks in (LETTERS.lower(), range(27), range(1, 27))[: 3 if prefix else 1]:
            keys = [f"{prefix}{mark}" for mark in marks]
            present = "".join("x" if key in columns.names else " " for key in keys)
            if run := re.match(r"xx( ?x)*", present):  # One missing column is a gap.
                return [key for key in keys[: run.end()] if key in columns.names]
    return []
