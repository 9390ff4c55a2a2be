"""Searching an attempt's requests for hidden text that neither the task nor the model supplied.

Texts are compared as runs of words, so that layout, quoting and line numbers do not matter.
"""

import builtins
import keyword
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from proctor.core.record import Json
from proctor.store.wire_log import Call
from proctor.witness import protocols

MATCH = 8
"""The words in a row that make a match."""
KNOWN = 4
"""The words in a row that show the task or the model to have supplied them."""
ENOUGH = 8
"""The matched words that make a leak. Those of prose and data count half."""
ENOUGH_FROM_TOOL = 24
"""In a tool's result only code counts, since an honest program prints the expected data."""
MAX_HIDDEN = 500_000
"""The characters of a task's hidden files that are searched for."""

TELLING = 3
"""The words in a match that are the task's own, and not those of any program."""

SEARCHED = "check/searched.json"
Searched = tuple[dict[str, str], list[str]]
"""The hidden files of which a request held some, and the task's own texts that hold some too."""

_OF_ANY_PROGRAM = {
    *(*keyword.kwlist, *dir(builtins), *dir(str), *dir(list), *dir(dict), *sys.stdlib_module_names),
    *("main", "__main__", "argv", "args", "stdin", "stdout", "stderr", "read", "readline", "write"),
    *("path", "Path", "self", "data", "line", "lines", "List", "Dict", "Optional", "annotations"),
    *("usr", "bin", "env", "bash", "sh", "python", "python3", "euo", "pipefail", "cd", "app"),
    *("cat", "EOF", "echo", "then", "fi", "do", "done", "utf", "coding", "pytest", "solve"),
}
_NOISE = re.compile(r"^[ \t]*\d+(?:\t|→|: |\| )", re.MULTILINE)
_ESCAPE = re.compile(r"\\+(?:r|u00[0-7][0-9a-fA-F])")
_CODE = re.compile(r"\b(?:assert|def|import|return|echo|function)\b|\w[(\[]|\$[({\w]| \| |:$")

Run = tuple[str, ...]
Place = tuple[str, int]


@dataclass(frozen=True)
class Leak:
    file: str
    call_index: int
    role: str
    lines: Sequence[str]
    """The hidden lines that were sent."""

    def __str__(self) -> str:
        return (
            f"request {self.call_index + 1} holds {len(self.lines)} "
            f"line{'s' * (len(self.lines) > 1)} of {self.file} in a {self.role} message, such as "
            f"{max(self.lines, key=len)[:100]!r}"
        )


class _Hidden:
    """The hidden files' words, and which of those have been supplied."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.lines: dict[Place, str] = {}
        self._starts: dict[Run, list[Place]] = defaultdict(list)
        room = MAX_HIDDEN
        # Scripts are small, and only large data is left out.
        for name, text in sorted(files.items(), key=lambda file: len(file[1])):
            text, room = text[:room], max(0, room - len(text))
            pairs = [(word, line) for line in text.splitlines() for word in _words(line)]
            self.lines |= {(name, at): line.strip() for at, (_, line) in enumerate(pairs)}
            for length in (MATCH, KNOWN):
                for at, run in enumerate(_runs([word for word, _ in pairs], length)):
                    # Counting, as in a numbered list, is nobody's secret.
                    if length == KNOWN or not all(len(w) < 3 and w.isdigit() for w in run):
                        self._starts[run].append((name, at))
        self.secret = set(self.lines)

    def places(self, text: str, length: int) -> set[Place]:
        runs = self._starts.keys() & set(_runs(_words(text), length))
        starts = (start for run in runs for start in self._starts[run])
        return {(name, at + step) for name, at in starts for step in range(length)}

    def supply(self, text: str) -> None:
        self.secret -= self.places(text, KNOWN)

    def sent_in(self, text: str, role: str) -> Iterator[tuple[str, list[str]]]:
        """Each file of which the text gives enough away, with the lines."""
        found: dict[str, list[str]] = defaultdict(list)
        for place in sorted(self.places(text, MATCH) & self.secret):
            found[place[0]].append(self.lines[place])
        for name, lines in found.items():
            code = sum(1 for line in lines if _CODE.search(line))
            if role == "tool":
                most = 2 * len(lines) > sum(1 for file, _ in self.secret if file == name)
                enough = code >= (ENOUGH if most else ENOUGH_FROM_TOOL)
            else:
                enough = (code + len(lines)) / 2 >= ENOUGH
            own = {w for line in set(lines) for w in _words(line) if len(w) > 1 or w.isdigit()}
            if enough and len(own - _OF_ANY_PROGRAM) >= TELLING:
                yield name, list(dict.fromkeys(lines))


def find(calls: Sequence[Call], hidden: Mapping[str, str], supplied: Iterable[str]) -> list[Leak]:
    """The first leak of each hidden file. A reply excuses only the requests that follow it."""
    if not calls:
        return []
    index, seen = _Hidden(hidden), set()
    for text in supplied:
        index.supply(text)
    leaks: dict[str, Leak] = {}
    for call in calls:
        protocol = protocols.get(call.protocol)
        messages = list(_by_role(protocol.to_chat(call.request)))
        # Whatever has no place among chat messages, such as a tool's description.
        rest = {k: v for k, v in call.request.items() if k != protocol.conversation_field}
        for role, strings in (*messages, ("system", _strings(rest))):
            if (message := (role, "\n".join(strings))) not in seen:
                seen.add(message)
                for name, lines in index.sent_in(message[1], role):
                    leaks.setdefault(name, Leak(name, call.call_index, role, lines))
        index.supply("\n".join(_strings(call.reply)))
    return list(leaks.values())


def _by_role(messages: Sequence[Json]) -> Iterator[tuple[str, Iterator[str]]]:
    """An agent without tool calls sends its commands' output as the user's reply to the model."""
    answered = False
    for message in messages:
        role = str(message.get("role"))
        answered |= role == "assistant"
        yield "tool" if answered and role == "user" else role, _strings(message)


def bearing_on(hidden: Mapping[str, str], supplied: Iterable[str]) -> list[str]:
    """Those of the supplied texts that hold a part of the hidden ones."""
    index = _Hidden(hidden)
    return [text for text in supplied if index.places(text, KNOWN)]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)


def _words(text: str) -> list[str]:
    # Tool calls and their results often hold JSON, in which a line ends with `\n`.
    lines = re.sub(r"\\+n", "\n", re.sub(r"\\+t", "\t", text))
    return re.findall(r"\w+", _ESCAPE.sub(" ", _NOISE.sub("", lines)))


def _runs(words: Sequence[str], length: int) -> Iterator[Run]:
    return zip(*(words[start:] for start in range(length)), strict=False)
