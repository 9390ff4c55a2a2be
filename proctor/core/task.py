"""One row of a benchmark."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Protocol

from proctor.core import turns
from proctor.core.check import Check, Environment
from proctor.core.errors import ProctorError
from proctor.core.files import digest, plain

EXPECT = "expect"
"""The scorer of a task with expectations, and the key of its rubric that holds them."""
MESSAGE_IMAGE = "message_image_{}"
"""The name of the attachment that stands for the nth image of a task's messages, from 1."""


@dataclass(frozen=True, slots=True)
class Attachment:
    """An image that is read only when its row is attempted."""

    name: str
    """A file stem that is unique within the task, such as `image_1`."""
    read: Callable[[], bytes]
    """Returns the bytes as the dataset holds them. Called in a worker thread."""
    label: str = ""
    """How the prompt refers to the image, such as `<image 3>`, if it does."""

    @classmethod
    def from_file(cls, path: str | PathLike[str], name: str = "image_1") -> Attachment:
        return cls(name, Path(path).read_bytes)


class _Picture(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def label(self) -> str: ...
    def data_url(self) -> str: ...


@dataclass(frozen=True, slots=True)
class Task:
    """A question, with what is needed to score its answer. Give `prompt` or `messages`."""

    id: str
    prompt: str = ""
    """The whole text of the user's last message, with options and instructions."""
    reference: str | None = None
    """The right answer. For choices it is a letter, or several, as in `A,C`."""
    attachments: tuple[Attachment, ...] = ()
    """In the order in which they are sent. The images of `messages` come first."""
    options: tuple[str, ...] = ()
    """The texts of choices A, B, C and so on, for the scorer."""
    system_prompt: str = ""
    """The benchmark's own, with any that `messages` opens with. `--system-prompt` replaces it."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that a harness may see. `subject`, `category` and `level` split the scores."""
    rubric: Mapping[str, Any] = field(default_factory=dict)
    """JSON values that only the scorer may see."""
    also_accepted: tuple[str, ...] = ()
    """Right answers beside `reference`."""
    scorer: str = ""
    """The name of this row's own scorer, in place of its benchmark's. With a `check`, `check`."""
    must_pass: bool = False
    """The run fails unless this row is right, whatever its other figures are."""
    environment: Environment | None = None
    """Where the task is worked on, if it brings a machine of its own."""
    check: Check | None = None
    """What decides the score by running in that machine."""
    messages: Sequence[Mapping[str, Any]] = ()
    """A whole conversation as chat messages. An image in it is a data URL or a file's path.

    It ends with the user's turn, or `prompt` is added as that. Empty for a plain question.
    """
    question: str = ""
    """The question without options or instructions, for a prompt template. Default: `prompt`."""
    tools: Sequence[Mapping[str, Any]] = ()
    """The tools that the model is offered, as a chat request declares them. None is run."""
    expect: Mapping[str, Any] = field(default_factory=dict)
    """Several things that must all hold, each a metric by its name.

    Each is a function of a `Submission`, a scorer's name, or that name paired with a reference or
    a rubric: `{"looks_up": ("called", "find_order"), "short": is_short}`.
    """

    def __post_init__(self) -> None:
        if not isinstance(self.scorer, str):  # A function or a Scorer.
            name = getattr(self.scorer, "__name__", type(self.scorer).__name__)
            object.__setattr__(self, "expect", {**self.expect, name: self.scorer})
            object.__setattr__(self, "scorer", "")
        if self.expect:
            self._take_expectations()
        if self.check and not self.scorer:
            object.__setattr__(self, "scorer", "check")
        if self.messages or not isinstance(self.prompt, str):
            try:
                self._take_messages()
            except ValueError as error:
                raise ValueError(f"Task {self.id}: {error}.") from None

    def _take_expectations(self) -> None:
        """Put into the rubric all of them that can be saved. Doing so twice changes nothing."""
        own = self.scorer or ("check" if self.check else "")
        given = ({own: own} if own not in ("", EXPECT) else {}) | dict(self.expect)
        saved: dict[str, dict[str, object]] = {}
        for name, one in given.items():
            match one:
                case str(scorer):
                    saved[name] = {"scorer": scorer}
                case (str(scorer), str() | Mapping() as against):
                    key = "reference" if isinstance(against, str) else "rubric"
                    saved[name] = {"scorer": scorer, key: against}
                case _ if callable(one) or hasattr(one, "score"):
                    saved[name] = {}
                case _:
                    raise ValueError(
                        f"Task {self.id}: the expectation {name} is {one!r}. Give a function, a "
                        "scorer's name, or a pair such as ('contains', 'Friday')."
                    )
        fields = {"expect": given, "scorer": EXPECT, "rubric": {**self.rubric, EXPECT: saved}}
        for name, value in fields.items():
            object.__setattr__(self, name, value)

    def _take_messages(self) -> None:
        """Fill `prompt`, `system_prompt` and `attachments`. Doing so twice changes nothing."""
        given: object = self.prompt
        prompt = given if isinstance(given, str) else ""
        if not isinstance(given, str) and (self.messages or not isinstance(given, list | tuple)):
            raise ValueError(f"the prompt must be text, not {type(given).__name__}")
        messages = list(turns.checked(self.messages or given))
        roles = [turn["role"] for turn in messages]
        if "user" not in roles or roles[-1] not in ("user", "tool"):
            if not prompt:
                raise ValueError("the messages must end with the user's turn")
            messages.append({"role": "user", "content": prompt})
        at = turns.last_question(messages)
        asked = turns.text_of(messages[at])
        if prompt and asked not in prompt:
            raise ValueError("`prompt` and the last user message differ. Give only one of them")
        messages[at] = turns.with_text(messages[at], prompt or asked)
        systems = map(turns.text_of, messages[: turns.opening(messages)])
        new = [text for text in systems if text not in self.system_prompt]
        known = {attachment.name for attachment in self.attachments}
        images = [
            Attachment(name, partial(_read_image, url))
            for number, url in enumerate(turns.image_urls(messages), 1)
            if (name := MESSAGE_IMAGE.format(number)) not in known
        ]
        for name, value in {
            "messages": tuple(messages),
            "prompt": prompt or asked,
            "system_prompt": "\n\n".join(filter(None, (self.system_prompt, *new))),
            "attachments": (*images, *self.attachments),
        }.items():
            object.__setattr__(self, name, value)

    @property
    def references(self) -> tuple[str, ...]:
        """Every right answer: `reference` first, if there is one."""
        return () if self.reference is None else (self.reference, *self.also_accepted)

    def without_answer(self) -> Task:
        """The task as a harness gets it."""
        return dataclasses.replace(
            self, reference=None, also_accepted=(), rubric={}, check=None, expect={}
        )

    def _turns(self) -> Sequence[turns.Turn]:
        own = self.messages[turns.opening(self.messages) :]
        return own or [{"role": "user", "content": self.prompt}]

    def conversation(
        self, images: Sequence[_Picture] = (), system_prompt: str = ""
    ) -> list[dict[str, Any]]:
        """The chat messages to send, given the attachments as they were read.

        An image of `messages` keeps its place. Any other follows the text of the user's last
        turn, with its label if there are several.
        """
        messages: list[dict[str, Any]] = plain(self._turns())
        loose = {image.name: image for image in images}
        slots = [part for turn in messages for part in turns.parts(turn) if turns.image_url(part)]
        for number, part in enumerate(slots, 1):
            if image := loose.pop(MESSAGE_IMAGE.format(number), None):
                details = part["image_url"] if isinstance(part["image_url"], dict) else {}
                part |= {"type": "image_url", "image_url": details | {"url": image.data_url()}}
        last = messages[turns.last_question(messages)]
        for image in [one for one in images if one.name in loose]:
            content = last["content"] = turns.parts(last) or [{"type": "text", "text": self.prompt}]
            assert isinstance(content, list)
            if image.label and len(images) > 1:
                content.append({"type": "text", "text": f"{image.label}:"})
            content.append({"type": "image_url", "image_url": {"url": image.data_url()}})
        system = [{"role": "system", "content": system_prompt}] if system_prompt else []
        return [*system, *messages]

    def earlier_turns(self) -> list[dict[str, Any]]:
        """The role and text of each message between the system prompt and `prompt`."""
        own = self._turns()
        return [turns.as_plain(turn) for turn in own[: turns.last_question(own)]]

    def as_text(self) -> str:
        """The conversation as one prompt, for an agent that takes no earlier turns."""
        own = self._turns()
        if len(own) == 1:
            return self.prompt
        said = [f"[{turn['role']}]\n{turn['content']}" for turn in map(turns.as_plain, own)]
        return "\n\n".join(["Write the assistant's next reply in this conversation.", *said])

    def fingerprint(self) -> str:
        """A digest of all but the id. It reads each image, so call it in a thread if any."""
        whole = {
            "prompt": self.prompt,
            "reference": self.reference,
            "images": [(a.name, a.label, _image_digest(a)) for a in self.attachments],
            "options": self.options,
            "system_prompt": self.system_prompt,
            "metadata": self.metadata,
            "rubric": self.rubric,
            "also_accepted": self.also_accepted,
            "scorer": self.scorer,
            "must_pass": self.must_pass,
            "environment": self.environment and self.environment.fingerprint(),
            "check": self.check and self.check.fingerprint(),
            "messages": [turns.as_plain(turn) for turn in self.messages],
            "tools": self.tools,
        }
        # Without the empty fields, so that a field added later leaves saved digests true.
        return digest(plain({name: value for name, value in whole.items() if value}))


def _read_image(url: str) -> bytes:
    if url.startswith("data:"):
        return base64.b64decode(url.rpartition(",")[2] + "==")
    if url.startswith(("http://", "https://")):
        raise ValueError(f"{url[:80]} is not fetched; give a file's path or a data URL")
    return Path(url).read_bytes()


def _image_digest(attachment: Attachment) -> str:
    try:
        return hashlib.sha256(attachment.read()).hexdigest()
    except (ProctorError, OSError, ValueError):
        return "unreadable"  # Its own attempt says why.
