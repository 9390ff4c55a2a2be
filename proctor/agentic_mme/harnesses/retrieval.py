"""The three retrieval tools: their arguments, where results come from, and what the model sees.

A recording is `<folder>/<task id>/<tool>_<digest of the request>.json`.
"""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal
from urllib.parse import unquote

import msgspec

from proctor import AttemptError, Json, Options, ProctorError
from proctor.agentic_mme import SAMPLE
from proctor.agentic_mme.frames import Frame, SizeLimit
from proctor.agentic_mme.options import RETRIEVAL, RETRIEVAL_DIR
from proctor.agentic_mme.toollog import FETCH, LENS, SEARCH, now
from proctor.toolkit import digest, safe_name, write_json

from .services import Services
from .tool import Gallery, Tool, ToolError, ToolResult, about, advice

SHOWN = 5
MAX_PAGE_CHARS = 50_000
# ImgBB takes 32 MB.
_UPLOAD_LIMIT = SizeLimit(8000, 95, 30)
# The benchmark's own pages hold its answers.
_LEAK = re.compile(r"agentic[\W_]?mme|2604\.03016", re.IGNORECASE)
# By Serper's key: a heading, and how each field of an item is shown. The layout is the official
# one to the character, because the official judge reads only the first 500 of them.
_SEARCH_LAYOUT = {
    "knowledgeGraph": (
        "[KnowledgeGraph]",
        {"title": " {}", "description": "\n  - {}", "website": "\n  - {}"},
    ),
    "organic": (
        "[Organic]",
        {"title": " {}", "date": " ({})", "link": "\n   {}", "snippet": "\n   {}"},
    ),
    "peopleAlsoAsk": (
        "[PeopleAlsoAsk]",
        {"question": "\n- Q: {}", "snippet": "\n  A: {}", "link": "\n  {}"},
    ),
}
_LENS_LAYOUT = {
    "organic": (
        "[Lens Organic]",
        {
            "title": " {}",
            "source": " [{}]",
            "link": "\n   {}",
            "thumbnailUrl": "\n   thumbnailUrl: {}",
        },
    ),
}


class Search(Tool, kw_only=True):
    """Search the web with Google."""

    name = SEARCH
    query: Annotated[str, about("What to search for.", min_length=1, max_length=2048)]
    gl: Annotated[str, about("Country code.", max_length=16)] = "us"
    hl: Annotated[str, about("Language code.", max_length=16)] = "en"


class Lens(Tool, kw_only=True):
    """Find web pages that show the same thing as an image, with Google Lens."""

    name = LENS
    image_index: Annotated[int, advice("The image to look up, by its index.", minimum=0)] = 0

    def choose(self, gallery: Gallery) -> Frame:
        return gallery.at(self.image_index)


class LensByName(Lens, kw_only=True):
    """Find web pages that show the same thing as an image, with Google Lens. Name the image in
    one of the three ways; the default is the original."""

    image_ref: Literal["current", "original"] | None = None
    image_path: Annotated[str, about("The name of a file that your code saved.")] = ""

    def choose(self, gallery: Gallery) -> Frame:
        if self.image_ref:
            return gallery.current if self.image_ref == "current" else gallery.at(0)
        if self.image_path:
            # Only a name in the gallery: no path that a model writes is ever opened.
            return gallery.named(PurePosixPath(self.image_path).name)
        return gallery.at(self.image_index)


class Fetch(Tool, kw_only=True):
    """Read the text of a web page."""

    name = FETCH
    url: Annotated[str, about("An http or https address.", max_length=4096)]
    max_chars: Annotated[int, about("The most characters to return.", ge=1)] = 12_000


class RecordedResult(msgspec.Struct, kw_only=True, omit_defaults=True):
    tool: str
    timestamp: str = ""
    request: Json = {}
    keywords: list[str] | None = None
    """For one that was written by hand: it also serves any request that has all these words."""
    response: Json


class Retrieval:
    """One run's source of results: the services, recordings, or both."""

    def __init__(self, options: Options) -> None:
        mode, folder = options[RETRIEVAL], options[RETRIEVAL_DIR]
        if mode == "record" and not folder:
            raise ProctorError("--retrieval record needs a folder. Add --retrieval-dir DIR.")
        if mode == "live" and folder:
            raise ProctorError("--retrieval live uses no --retrieval-dir. Use record or replay.")
        self._folder = Path(folder).expanduser().absolute() if folder else None
        if mode == "replay" and self._folder and not self._folder.is_dir():
            raise ProctorError(
                f"--retrieval-dir {folder} is not a folder. Make it with --retrieval record."
            )
        self._services = None if mode == "replay" else Services(options)

    def for_task(self, task_id: str) -> TaskRetrieval:
        if self._folder:
            return TaskRetrieval(self._services, self._folder / safe_name(task_id))
        if self._services:
            return TaskRetrieval(self._services, None)
        if (sample := SAMPLE / "recordings" / safe_name(task_id)).is_dir():
            return TaskRetrieval(None, sample)
        raise AttemptError(
            "Only Agentic-MME's sample comes with recorded results. Give yours with "
            "--retrieval-dir DIR.",
            reason="no_recordings",
            permanent=True,
        )


@dataclass(frozen=True)
class TaskRetrieval:
    services: Services | None
    """None in a replay, which therefore cannot reach the network."""
    recordings: Path | None

    async def run(self, tool: Tool, gallery: Gallery) -> tuple[ToolResult, RecordedResult]:
        request, ask = await _prepare(tool, gallery)
        folder = self.recordings
        found = await asyncio.to_thread(_find, folder, tool.name, request) if folder else None
        if found is None:
            if self.services is None:
                raise ToolError("No result was recorded for this request, and the web is off.")
            response = await ask(self.services)
            found = RecordedResult(
                tool=tool.name, timestamp=now(), request=request, response=response
            )
            if folder:
                file = folder / f"{tool.name}_{digest(request)}.json"
                await asyncio.to_thread(write_json, file, found)
        return _shown(tool, found.response), found


def _find(folder: Path, tool: str, request: Json) -> RecordedResult | None:
    # macOS leaves a `._name` beside each file on a foreign disk.
    kept = [found for found in map(_read, sorted(folder.glob("[!.]*.json"))) if found.tool == tool]
    text = " ".join(map(str, request.values())).casefold()
    loose = [
        found
        for found in kept
        if found.keywords is not None and all(w.casefold() in text for w in found.keywords)
    ]
    loose.sort(key=lambda found: -len(found.keywords or ()))
    return next(iter([found for found in kept if found.request == request] or loose), None)


def _read(file: Path) -> RecordedResult:
    try:
        return msgspec.json.decode(file.read_text("utf-8-sig"), type=RecordedResult)
    except (OSError, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise AttemptError(
            f"The recording {file} cannot be read: {error}. Mend or delete it, then resume.",
            reason="damaged_recording",
        ) from error


async def _prepare(
    tool: Tool, gallery: Gallery
) -> tuple[Json, Callable[[Services], Awaitable[Json]]]:
    """The request by which a result is recorded, and the way to get one."""
    if isinstance(tool, Search):
        if not tool.query.strip():
            raise ToolError("The query is empty.")
        request = {"q": tool.query.strip(), "gl": tool.gl, "hl": tool.hl}
        return request, lambda services: services.search(request)
    if isinstance(tool, Lens):
        frame = tool.choose(gallery)

        async def look_up(services: Services) -> Json:
            return await services.lens((await asyncio.to_thread(frame.within, _UPLOAD_LIMIT)).data)

        return {"image_pixels_sha256": await asyncio.to_thread(frame.content_key)}, look_up
    assert isinstance(tool, Fetch)
    url = tool.url.strip()
    if not re.fullmatch(r"https?://[^/\s?#][^\r\n]*", url, re.IGNORECASE):
        raise ToolError("Only an address that starts with http:// or https:// can be read.")
    if _LEAK.search(unquote(url)):
        raise ToolError("This benchmark's own pages cannot be read.")
    return {"url": url}, lambda services: services.page(url)


def _shown(tool: Tool, response: Json) -> ToolResult:
    if isinstance(tool, Fetch):
        text = str(response.get("text", "")).strip()
        if _LEAK.search(text):
            raise ToolError("This page is about the benchmark itself, so it cannot be read.")
        result = ToolResult.of(
            {"url": tool.url, "text": text[: min(tool.max_chars, MAX_PAGE_CHARS)]}
        )
        result.empty = not text
        return result
    layouts = _LENS_LAYOUT if isinstance(tool, Lens) else _SEARCH_LAYOUT
    sections = [_section(response.get(key), *layout) for key, layout in layouts.items()]
    text = "\n\n".join(filter(None, sections))
    return ToolResult(text or "No results.", empty=not text)


def _section(found: object, heading: str, forms: dict[str, str]) -> str:
    items = found if isinstance(found, list) else [found]
    texts = [
        "".join(
            form.format(str(item[key]).strip()[:2000])
            for key, form in forms.items()
            if item.get(key)
        )
        for item in items
        if isinstance(item, dict)
    ]
    kept = [text for text in texts if text and not _LEAK.search(text)][:SHOWN]
    if "Organic" in heading:
        kept = [f"\n{number}.{text}" for number, text in enumerate(kept, 1)]
    return heading + "".join(kept) if kept else ""
