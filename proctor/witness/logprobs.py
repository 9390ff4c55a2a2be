"""Keeping an attempt's logprobs while they arrive."""

from __future__ import annotations

import itertools
import math
import shutil
from array import array
from collections.abc import Sequence
from pathlib import Path

from proctor.core.record import EntropyStats
from proctor.store.logprobs import Token, frame

_BATCH = 256


class LogprobFile:
    """That of one attempt. Only whole replies enter it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.entropies = array("d")
        self._drafts = itertools.count()

    def draft(self, call_index: int) -> Draft:
        return Draft(self.path, next(self._drafts), call_index)

    def keep(self, draft: Draft) -> None:
        draft.flush()
        if self.entropies:
            with draft.path.open("rb") as frames, self.path.open("ab") as out:
                shutil.copyfileobj(frames, out)
        else:
            draft.path.replace(self.path)
        self.entropies += draft.entropies

    def stats(self) -> EntropyStats:
        values = sorted(self.entropies)
        if not (count := len(values)):
            return EntropyStats()
        p50, p90 = (values[min(int(count * q), count - 1)] for q in (0.5, 0.9))
        mean = math.fsum(values) / count
        return EntropyStats(mean=mean, max=values[-1], p50=p50, p90=p90, n_tokens=count)


class Draft:
    """One request's tokens, on disk but apart, until its reply proves whole."""

    def __init__(self, target: Path, number: int, call_index: int) -> None:
        self._target, self._number, self._call_index = target, number, call_index
        self.entropies = array("d")
        self._waiting: list[Token] = []

    @property
    def path(self) -> Path:
        return self._target.with_name(f".{self._target.name}.{self._number}.tmp")

    @property
    def count(self) -> int:
        return len(self.entropies) + len(self._waiting)

    def add(self, tokens: Sequence[Token]) -> None:
        self._waiting += tokens
        if len(self._waiting) >= _BATCH:
            self.flush()

    def flush(self) -> None:
        if not self._waiting:
            return
        mode, (data, entropies) = (
            "ab" if self.entropies else "wb",
            frame(self._call_index, self._waiting),
        )
        self.entropies.extend(entropies)
        self._waiting = []
        if mode == "wb":
            self._target.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open(mode) as out:
            out.write(data)

    def discard(self) -> None:
        if self.entropies:
            self.path.unlink(missing_ok=True)
