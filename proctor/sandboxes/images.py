"""The images that Proctor can build: its base image, and those that harnesses have recipes for."""

from __future__ import annotations

import hashlib
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from proctor.core import registry
from proctor.core.errors import ProctorError, SandboxError
from proctor.options import Options
from proctor.options.sandbox import SANDBOX_IMAGE

if TYPE_CHECKING:
    from proctor.sandboxes.engine import Engine

RECIPE_LABEL = "proctor.recipe"


@dataclass(frozen=True)
class Recipe:
    """An image's name, and the folder that holds its Containerfile."""

    name: str
    folder: Path
    file_names: ClassVar[tuple[str, ...]] = ("Containerfile",)

    @property
    def tag(self) -> str:
        return self.name if _is_reference(self.name) else f"localhost/proctor-{self.name}:latest"

    @cached_property
    def text(self) -> str:
        paths = [self.folder / name for name in self.file_names]
        try:
            return next(filter(Path.exists, paths), paths[0]).read_text(encoding="utf-8-sig")
        except OSError as error:
            raise ProctorError(
                f"The recipe of the image {self.name} cannot be read: {error}. A harness's "
                "`recipe` is the folder that holds its Containerfile."
            ) from error

    @cached_property
    def files(self) -> list[Path]:
        """What the Containerfile copies in. The harness's code beside it is no part of it."""
        lines = re.findall(r"(?im)^(?:COPY|ADD) +(.+)", self.text.replace("\\\n", " "))
        sources = [word for line in lines if "--from" not in line for word in line.split()[:-1]]
        named = [
            path
            for source in sources
            for path in ([self.folder] if source in (".", "./") else self.folder.glob(source))
        ]
        found = {file for path in named for file in (path, *path.rglob("*")) if file.is_file()}
        return sorted(file for file in found if "__pycache__" not in file.parts)

    @cached_property
    def fingerprint(self) -> str:
        contents = [self.text.encode(), *(file.read_bytes() for file in self.files)]
        return hashlib.sha256(b"\0".join(contents)).hexdigest()[:16]

    def copy_to(self, context: Path) -> None:
        """Make a folder with what the build needs."""
        context.mkdir()
        for file in self.files:
            copy = context / file.relative_to(self.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, copy)


@dataclass(frozen=True)
class ImageInfo:
    reference: str
    digest: str = ""
    """Empty if the engine does not have the image."""
    size: int = 0
    advice: str = ""
    """Why the image is missing or out of date, and the command that mends it."""
    driver: str = ""
    """How the engine stores it."""


_BASE = Recipe("base", Path(__file__).with_name("base"))


@cache
def recipes() -> dict[str, Recipe]:
    """Every recipe by its image's name. This imports all the installed harnesses."""
    found: dict[str, Recipe] = {}
    for harness in registry.names("harnesses"):
        # One that cannot be loaded says so when it is used, and must not stop the others.
        with suppress(Exception):
            if recipe := recipe_of(harness):
                found.setdefault(recipe.name, recipe)
    return {_BASE.name: _BASE} | dict(sorted(found.items()))


def recipe_of(harness: str) -> Recipe | None:
    """The recipe of a harness that is installed, or is given as `module:name`."""
    found = registry.load("harnesses", harness)
    # A subclass that names another image does not inherit the recipe, which would overwrite it.
    for owner in found.__mro__ if isinstance(found, type) else (found, *type(found).__mro__):
        if "image" in (declared := getattr(owner, "__dict__", {})):
            folder = declared.get("recipe")
            return Recipe(declared["image"], folder) if isinstance(folder, Path) else None
    return None


def recipe_for(name: str) -> Recipe | None:
    """The recipe of an image, or of the image of the installed harness with that name."""
    if name == _BASE.name:
        return _BASE
    # Most images have their harness's name, so that a run need not import the other harnesses.
    own = recipe_of(name) if name in registry.names("harnesses") else None
    return own or recipes().get(name)


def resolve(name: str, options: Options) -> tuple[str, Recipe | None]:
    """The reference that `name` stands for, and its recipe if Proctor builds it."""
    overrides = {}
    for key, image in options[SANDBOX_IMAGE]:
        if not (replaced := recipe_for(key)):
            raise ProctorError(
                f"--sandbox-image names {key!r}, which is not one of Proctor's images. "
                f"Choose from {', '.join(recipes())}."
            )
        overrides[replaced.name] = image
    if not (recipe := recipe_for(name)):
        return name, None
    return (overrides[recipe.name], None) if overrides.get(recipe.name) else (recipe.tag, recipe)


def _is_reference(name: str) -> bool:
    return "/" in name or ":" in name


def look_up(engine: Engine, name: str, options: Options) -> ImageInfo:
    reference, recipe = resolve(name, options)
    if recipe:
        where = "" if engine.name == "podman" else f" --runtime {engine.name}"
        mend = f"Run `proctor images build {recipe.name}{where}`."
    else:
        mend = f"Build it, or run `{engine.name} pull {reference}`."
    image = engine.image(reference)
    if image is None:
        return ImageInfo(reference, advice=f"{engine.name} has no image {reference}. {mend}")
    labels = (image.get("Config") or {}).get("Labels") or {}
    stale = recipe and labels.get(RECIPE_LABEL) != recipe.fingerprint
    advice = f"{reference} was built from another version of its Containerfile. {mend}"
    driver = (image.get("GraphDriver") or {}).get("Name", "")
    return ImageInfo(reference, image["Id"], image.get("Size", 0), advice if stale else "", driver)


def require(engine: Engine, name: str, options: Options) -> ImageInfo:
    found = look_up(engine, name, options)
    if not found.digest:
        raise SandboxError(found.advice, reason="image_missing", permanent=True)
    return found
