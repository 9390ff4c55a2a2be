"""Finding and reading task files: `json/NNNN.json`, with `images/image_NNNN[_K].png` beside it."""

import itertools
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from proctor import Attachment, DataError, DatasetInfo, Json, Task
from proctor.agentic_mme.options import level as parse_level
from proctor.agentic_mme.rubric import TaskRubric
from proctor.toolkit import locate, read_text

MAX_FILE_BYTES = 5_000_000
ID_PREFIX = "agentic_mme_"
SYSTEM_PROMPT = (
    "Answer the question about the images. End with your final answer, as short as it can be, "
    "inside <answer></answer>."
)

# The evidence folders, image_cause/ and search_url/, are never listed, downloaded or opened.
_IMAGE_FOLDERS = ("image", "images")
_SUFFIXES = (".png", ".jpg", ".jpeg")


@dataclass(frozen=True)
class TaskFile:
    task: Task
    level: int = 0
    domain: str = ""
    images: Sequence[Path] = ()
    problem: str = ""
    """Why the file is of no use. Then only the task's id is known."""

    def fingerprint(self) -> object:
        sizes = [path.stat().st_size for path in self.images]
        return [self.task.prompt, self.level, self.task.rubric, sizes]


def _unreadable(name: str, cause: str) -> tuple[Attachment]:
    """What cannot be read fails its own row, with the reason, and the others still run."""

    def refuse() -> bytes:
        raise DataError(cause)

    return (Attachment(name, refuse),)


def read_tasks(source: str) -> tuple[list[TaskFile], DatasetInfo]:
    """Every task of a hub dataset, a folder or one file, in the order of their file names."""
    snapshot = locate(source, _pick)
    files = [snapshot.folder / file for file in snapshot.files]
    paths = [file for file in files if file.suffix.lower() == ".json"] or files
    for one, other in itertools.pairwise(sorted(paths, key=lambda p: p.stem.casefold())):
        if one.stem.casefold() == other.stem.casefold():
            raise DataError(f"{one.name} and {other.name} differ only in case. Rename one.")
    images = _images_near(paths[0].parent)
    tasks = [_read_or_note(file, images) for file in paths]
    problems = [task.problem for task in tasks if task.problem]
    if len(problems) == len(tasks):
        raise DataError(problems[0])
    if not any(task.images for task in tasks):
        raise DataError(
            f"{source} has no images. {paths[0].name} needs {_image_stem(paths[0].stem)}.png, .jpg "
            f"or .jpeg in {paths[0].parent.parent / 'images'}."
        )
    warnings = list(snapshot.warnings)
    if problems:
        warnings.append(
            f"{len(problems)} of {len(tasks)} task files cannot be used, so their rows will be "
            f"errors. The first: {problems[0]}"
        )
    return tasks, DatasetInfo(source=snapshot.name, revision=snapshot.revision, warnings=warnings)


def _pick(where: str, names: Sequence[str], card: str) -> list[str]:
    paths = [PurePosixPath(name) for name in names]
    tasks = [path for path in paths if path.suffix.lower() == ".json"]
    homes = {path.parent for path in tasks if path.parent.name.lower() == "json"}
    home = min(homes, key=lambda folder: (len(folder.parts), folder), default=PurePosixPath())
    # Outside json/, a file without a number is a dataset's own description or the like.
    tasks = [p for p in tasks if p.parent == home and (homes or re.search(r"\d", p.stem))]
    if not tasks:
        raise DataError(
            f"{where} has no task files such as json/0001.json. Only those hold the levels and "
            "checkpoints, so give the folder that has json/ and images/."
        )
    folders = [home.parent / name for name in _IMAGE_FOLDERS]
    images = [path for path in paths if path.parent in folders and path.suffix.lower() in _SUFFIXES]
    return [str(path) for path in tasks + images]


def _images_near(folder: Path) -> dict[str, Path]:
    """Image files by lower-case stem. An earlier folder or suffix outranks a later one."""
    found: dict[str, Path] = {}
    above = folder.resolve().parent if folder.name == ".." else folder.parent
    for home in [*(base / name for base in (above, folder) for name in _IMAGE_FOLDERS), folder]:
        files = sorted(home.iterdir()) if home.is_dir() else []
        for suffix, file in itertools.product(_SUFFIXES, files):
            if file.suffix.lower() == suffix and file.is_file():
                found.setdefault(file.stem.lower(), file)
    return found


def _image_stem(stem: str) -> str:
    number = re.search(r"\d+", stem)
    return f"image_{number[0].zfill(4) if number else stem.lower()}"


def _own_images(stem: str, named: object, images: Mapping[str, Path]) -> list[Path]:
    base = _image_stem(stem)
    numbered = (f"{base}_{number}" for number in itertools.count(1))
    if several := list(itertools.takewhile(images.__contains__, numbered)):
        return [images[name] for name in several]
    if base in images:
        return [images[base]]
    # `input.image` is the last resort, by stem, because some released values have a wrong suffix.
    listed = named if isinstance(named, list) else [named]
    stems = [PurePosixPath(str(name).replace("\\", "/")).stem.lower() for name in listed]
    return [images[name] for name in stems] if all(name in images for name in stems) else []


def _without_nulls(value: Any) -> Any:
    """Tools that pass through a table write null for each key that another row has."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


def _constant(name: str) -> None:
    """NaN is how pandas writes a missing number."""
    if name != "NaN":
        raise ValueError(f"it holds {name}")


def _keep_bare_check(fields: Json) -> Json:
    """The official scorer takes `"code_check": null` for an empty check, and not for none."""
    others = fields.get("visual_check") or fields.get("answer_check")
    bare = fields.get("axis") == "V" and fields.get("code_check", {}) is None and not others
    return fields | {"code_check": {}} if bare else fields


def _parse(path: Path) -> Json:
    text = read_text(path, limit=MAX_FILE_BYTES)
    try:
        fields = json.loads(text, parse_constant=_constant, object_hook=_keep_bare_check)
        fields = _without_nulls(fields)
        msgspec.json.encode(fields)  # Refuses a lone surrogate, which no record could hold.
    except (ValueError, RecursionError) as error:
        raise DataError(
            f"{path} is not one task in valid JSON: {error}. Mend it, or give the folder that "
            "has json/ and images/."
        ) from None
    fields = fields[0] if isinstance(fields, list) and len(fields) == 1 else fields
    if not isinstance(fields, dict):
        raise DataError(f"{path} must hold one task, as a JSON object. Put each in its own file.")
    return fields


def _read_or_note(path: Path, images: Mapping[str, Path]) -> TaskFile:
    try:
        return _read(path, images)
    except DataError as error:
        problem = str(error).replace(str(path), path.name)
        task = Task(ID_PREFIX + path.stem, attachments=_unreadable(f"{path.stem}.json", problem))
        return TaskFile(task, problem=problem)


def _read(path: Path, images: Mapping[str, Path]) -> TaskFile:
    fields = _parse(path)

    def needed(section: str, key: str) -> Any:
        holder = fields.get(section)
        value = holder.get(key) if isinstance(holder, dict) else None
        if value is None or value == [] or not str(value).strip():
            raise DataError(f"{path} has no {section}.{key}. Add it, or remove the file.")
        return value

    prompt, gold = needed("input", "prompt"), needed("golden_answer", "value")
    if not isinstance(prompt, str):
        raise DataError(f"{path}: input.prompt must be text. Mend it.")
    try:
        level = parse_level(str(needed("meta", "level")).removesuffix(".0"))
    except ValueError as error:
        raise DataError(f"{path}: meta.level is {fields['meta']['level']!r}; {error}.") from None
    scored = ("task_id", "golden_answer", "process_evaluation")
    rubric = {key: fields[key] for key in scored if key in fields} | {"file": path.stem}
    try:
        TaskRubric.parse(rubric)
    except msgspec.ValidationError as error:
        raise DataError(f"{path}: {str(error).replace('`$.', '`')}. Mend that field.") from None
    domain = str(fields["meta"].get("domain", "")).strip()
    own = _own_images(path.stem, fields["input"].get("image"), images)
    attachments = tuple(Attachment(f"image_{n}", file.read_bytes) for n, file in enumerate(own, 1))
    missing = f"images/ has no {_image_stem(path.stem)}.png, .jpg or .jpeg for {path.stem}.json"
    task = Task(
        id=ID_PREFIX + path.stem,
        prompt=prompt.strip(),
        reference=" | ".join(map(str, gold)) if isinstance(gold, list) else str(gold).strip(),
        attachments=attachments or _unreadable("image_1", missing),
        system_prompt=SYSTEM_PROMPT,
        metadata={"level": f"L{level}"} | ({"category": domain} if domain else {}),
        rubric=rubric,
    )
    return TaskFile(task, level, domain, own)
