"""The values that one run gives to the options."""

from __future__ import annotations

import argparse
import difflib
import json
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, TypeVar, overload

from proctor.core.errors import ProctorError
from proctor.options.discovery import declared
from proctor.options.option import Affects, Option

T = TypeVar("T")


class Options:
    """The options of one run, kept as the texts that were given, by flag name.

    `known` holds the options that exist. By default they are those of the installed packages.
    """

    def __init__(
        self,
        raw: Mapping[str, Sequence[str]] | None = None,
        known: Sequence[Option[Any]] | None = None,
    ) -> None:
        self.raw = {name: list(texts) for name, texts in (raw or {}).items() if texts}
        self.known = declared() if known is None else known
        self._values: dict[str, Any] = {}
        for option in self.known:
            if option.name not in self.raw and os.environ.get(option.env, "").strip():
                self.raw[option.name] = [os.environ[option.env].strip()]
            given = option.name in self.raw
            self._values[option.name] = self._convert(option) if given else option.default
        for name in self.raw.keys() - self._values.keys():
            close = difflib.get_close_matches(name, self._values, n=1)
            hint = f"Did you mean {close[0]}?" if close else "See `proctor run --help`."
            raise ProctorError(f"There is no option {name!r}. {hint}")

    @classmethod
    def of(cls, **values: object) -> Options:
        """Options from Python values: `Options.of(max_tokens=64, data=["sample"])`."""
        return cls().replace(**values)

    @classmethod
    def from_arguments(cls, arguments: argparse.Namespace) -> Options:
        return cls({option.name: getattr(arguments, option.dest, ()) for option in declared()})

    def replace(self, **values: object) -> Options:
        """A copy with these values. None unsets an option."""
        changes = {key.replace("_", "-"): _texts(given) for key, given in values.items()}
        return Options(self.raw | changes, self.known)

    def _convert(self, option: Option[T]) -> T:
        try:
            return option.convert(self.raw[option.name])
        except ValueError as error:
            given = " ".join(self.raw[option.name])[:80]
            raise ProctorError(f"--{option.name} {given!r}: {error}.") from None

    @overload
    def __getitem__(self, option: Option[T]) -> T: ...
    @overload
    def __getitem__(self, option: str) -> Any: ...
    def __getitem__(self, option: Option[Any] | str) -> Any:
        """An option's value. Name one of Proctor's own by its flag: `options["judge-model"]`."""
        name = option if isinstance(option, str) else option.name
        try:
            return self._values[name]
        except KeyError:
            raise ProctorError(
                f"The option --{name} is not declared. Make it a constant of conftest.py, "
                "or of a module in the entry point group `proctor.options`, and read it from the "
                "run's options."
            ) from None

    def __contains__(self, option: Option[Any]) -> bool:
        """Whether the user set it."""
        return option.name in self.raw

    def affecting(self, what: Affects, names: Collection[str]) -> list[Option[Any]]:
        """The options that affect this in a cell whose plug-ins have these names."""
        return [o for o in self.known if o.affects == what and o.applies_to(names)]

    def recorded(self) -> dict[str, Any]:
        return {option.key: self[option] for option in self.known if option.recorded}


def _texts(given: object) -> list[str]:
    items = given if isinstance(given, list | tuple) else [] if given is None else [given]
    return [json.dumps(item) if isinstance(item, dict) else str(item) for item in items]
