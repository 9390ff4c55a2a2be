"""A task's image, found, pulled or built, and the programs mounted into it. All this blocks."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from proctor.api.sandbox import AGENT_FOLDER
from proctor.core.check import Environment, content_digest
from proctor.core.errors import ProctorError, SandboxError
from proctor.core.files import cache_folder
from proctor.options import Options
from proctor.sandboxes import images, owner
from proctor.sandboxes.build import build
from proctor.sandboxes.supervisor.sandbox import TOOLS

if TYPE_CHECKING:
    from filelock import BaseFileLock

    from proctor.sandboxes.engine import Engine

_KEPT_SECONDS = 30 * 86400


@dataclass(frozen=True)
class TaskImage:
    """What a task's container is started from."""

    engine: str
    found: images.ImageInfo
    config: Mapping[str, Any]
    """The image's ENV, WORKDIR, USER and ENTRYPOINT, as the engine gives them."""
    mounts: Mapping[str, Path]
    """Folders of this machine, by their path in the container."""
    programs: str = ""
    """The digest of the agent's image, if its programs are among them."""


class _TaskRecipe(images.Recipe):
    file_names = ("Dockerfile", "Containerfile")

    @property
    def tag(self) -> str:
        return f"localhost/proctor-task:{self.fingerprint}"

    @cached_property
    def fingerprint(self) -> str:
        return content_digest(self.folder)

    def copy_to(self, context: Path) -> None:
        shutil.copytree(self.folder, context, symlinks=True)


def prepare(
    engine: Engine, options: Options, environment: Environment, agent_image: str
) -> TaskImage:
    mounts = {TOOLS: _tools(engine)}
    agent = images.require(engine, agent_image or "base", options)
    if agent_image and (folder := _copy_of(engine, agent.digest, AGENT_FOLDER)):
        mounts[AGENT_FOLDER] = folder
    if environment.image or environment.build:
        found = _own_image(engine, options, environment)
    else:
        # An agent that cannot be mounted can still take a task that asks for no image.
        found = images.require(engine, "base", options) if AGENT_FOLDER in mounts else agent
    config = (engine.image(found.digest) or {}).get("Config") or {}
    mounted = agent.digest if AGENT_FOLDER in mounts else ""
    return TaskImage(engine.name, found, config, mounts, mounted)


def _tools(engine: Engine) -> Path:
    base = images.require(engine, "base", Options())
    if folder := _copy_of(engine, base.digest, TOOLS):
        return folder
    raise SandboxError(
        f"The image {base.reference} lacks the tools that Proctor mounts into a task's image. "
        f"{base.advice or 'Run `proctor images build base --no-cache`.'}",
        reason="image_missing",
        permanent=True,
    )


def _own_image(engine: Engine, options: Options, environment: Environment) -> images.ImageInfo:
    warning = ""
    if name := environment.image:
        if images.recipe_for(name):
            return images.require(engine, name, options)
        with _lock(content_digest(name)):
            problem = "" if engine.image(name) else engine.pull(name)
        if not problem:
            return images.look_up(engine, name, options)
        if not environment.build:
            raise SandboxError(
                f"{engine.name} has no image {name}, and cannot pull it: {problem}. Build, pull "
                "or import it under that name.",
                reason="image_missing",
            )
        warning = f"{name} cannot be pulled, so the task's image was built from its Dockerfile."
    tag = _built(engine, options, environment)
    return replace(images.look_up(engine, tag, options), advice=warning)


def _built(engine: Engine, options: Options, environment: Environment) -> str:
    assert environment.build
    recipe = _TaskRecipe(str(environment.build), environment.build)
    said: deque[str] = deque(maxlen=12)
    try:
        with _lock(recipe.fingerprint):
            if not engine.image(recipe.tag):
                build(engine, options, recipe, {}, said.append, seconds=environment.build_timeout)
                if not engine.image(recipe.tag):
                    raise ProctorError(f"Building {recipe.name} was interrupted")
    except (ProctorError, OSError) as error:
        cause = str(error).partition(". ")[0]
        ending = " | ".join(line.strip() for line in said)[-1200:]
        raise SandboxError(
            f"{cause}. Mend the task's Dockerfile, or pull the image that it starts from. The "
            f"build ended with: {ending or 'nothing'}",
            reason="build_failed",
        ) from error
    return recipe.tag


def _lock(name: str) -> BaseFileLock:
    """So that of several processes on this machine, one does the work and the others wait."""
    from filelock import FileLock

    return FileLock(cache_folder() / "locks" / name)


def _copy_of(engine: Engine, digest: str, folder: str) -> Path | None:
    """An image's folder, copied out once. None if the image has no such folder."""
    name = Path(folder).name
    kept = cache_folder() / "programs" / f"{name.lstrip('.')}-{digest.rpartition(':')[2][:16]}"
    try:
        with _lock(kept.name):
            if not kept.is_dir():
                kept.parent.mkdir(parents=True, exist_ok=True)
                _remove_unused(kept.parent)
                _copy(engine, digest, folder, kept)
            kept.touch()
    except OSError as error:
        raise _cannot_copy(folder, str(error)) from error
    return kept / name if (kept / name).is_dir() else None


def _copy(engine: Engine, digest: str, folder: str, target: Path) -> None:
    partial = Path(tempfile.mkdtemp(prefix="partial-", dir=target.parent))
    unpack = ["tar", "-xpof", "-", "-C", str(partial)]
    try:
        with tempfile.TemporaryFile(dir=partial) as archive:
            archive.writelines(_archive(engine, digest, folder))
            if archive.tell():
                archive.seek(0)
                done = subprocess.run(unpack, stdin=archive, capture_output=True, check=False)
                if done.returncode:
                    raise _cannot_copy(folder, done.stderr.decode(errors="replace")[-300:])
        partial.rename(target)
    finally:
        owner.remove_folder(partial)


def _archive(engine: Engine, digest: str, folder: str) -> Iterator[bytes]:
    from docker.errors import NotFound

    with engine.doing(f"read {folder} from an image"):
        labels = {owner.LABEL: owner.this_process()}
        container = engine.api.create_container(digest, ["true"], labels=labels)["Id"]
        try:
            with suppress(NotFound):
                yield from engine.api.get_archive(container, folder)[0]
        finally:
            engine.remove(container)


def _remove_unused(root: Path) -> None:
    for folder in root.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - folder.stat().st_mtime > _KEPT_SECONDS:
                owner.remove_folder(folder)


def _cannot_copy(folder: str, cause: str) -> SandboxError:
    return SandboxError(
        f"Cannot copy an image's {folder} to {cache_folder()}: {cause}. Free some space, or set "
        "$XDG_CACHE_HOME to another folder.",
        permanent=True,
    )
