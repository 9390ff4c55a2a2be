"""Proctor's options as pytest flags and ini settings, beside those of other plugins."""

import argparse
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import pytest

from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.options import (
    SANDBOX,
    Option,
    Options,
    boolean,
    declared,
    declared_in,
    installed,
    long_spelling,
    sections,
)
from proctor.options.model import MODEL
from proctor.options.run import DATA, HARNESS, RUNTIME, SCORER
from proctor.plugin import keyword


class Flags:
    """Every name has a spelling that starts with `proctor`. The short one is taken only if free."""

    def __init__(self, parser: pytest.Parser, plugins: pytest.PytestPluginManager) -> None:
        self._parser, self._plugins = parser, plugins
        self._known: list[Option[Any]] = []
        self._short_settings: set[str] = set()
        # Which names are free, and which options a conftest.py declares, is known only when pytest
        # is about to read its command line. It has no hook for that moment.
        parse = parser.parse

        def add_then_parse(*arguments: Any, **more: Any) -> argparse.Namespace:
            self.known()
            return parse(*arguments, **more)

        parser.parse = add_then_parse  # type: ignore[method-assign]

    def known(self) -> list[Option[Any]]:
        """The options of installed packages and loaded plugins, which the first call registers."""
        if not self._known:
            modules = [p for p in self._plugins.get_plugins() if isinstance(p, ModuleType)]
            try:
                self._known = declared_in(sorted(modules, key=lambda m: m.__name__), declared())
            except ProctorError as error:
                raise pytest.UsageError(str(error)) from None
            self._add()
        return self._known

    def _add(self) -> None:
        flags, previous = set(self._parser.optparser._option_string_actions), None
        for title, members in sections(self._known).items():
            name = f"proctor: {title}"
            intro = "" if previous else f"{installed()}\nEach option is also an ini setting.\n"
            group = self._parser.getgroup(name, intro + name, after=previous)
            previous = name
            for option in members:
                for flag, settings in option.arguments():
                    if flag not in flags:
                        group.addoption(flag, **settings)
                        settings["help"] = argparse.SUPPRESS
                    group.addoption(long_spelling(flag), **settings)
                self._add_setting(option.key, option.name, option.kind == "repeated")
                if option.kind == "flag" and option.default:
                    self._add_setting(f"no_{option.key}", f"no-{option.name}", False, "bool")

    def _add_setting(self, key: str, flag: str, many: bool, kind: Any = None) -> None:
        names = [f"proctor_{key}"]
        if key not in self._parser._inidict:
            names.insert(0, key)
            self._short_settings.add(key)
        text = f"as --{flag}, one to a line" if many else f"as --{flag}"
        kind = "linelist" if many else kind
        self._parser.addini(names[0], text, type=kind, default=None, aliases=names[1:])

    def read(self, config: pytest.Config, saved: Mapping[str, list[str]] | None = None) -> Options:
        """A flag outranks a `saved` one, then come the ini file and then the environment."""

        def setting(key: str) -> Any:
            return config.getini(key if key in self._short_settings else f"proctor_{key}")

        _name_bare_data(config)
        raw = {}
        for option in self.known():
            given = config.getoption(option.dest, None) or setting(option.key) or []
            if not given and option.kind == "flag" and option.default:
                given = ["false"] if boolean(str(setting(f"no_{option.key}") or 0)) else []
            raw[option.name] = [given] if isinstance(given, str) else given
            _refuse_repeat(option, raw[option.name], config.invocation_params.args)
        options = Options(raw | dict(saved or {}), self.known())
        for name in options[HARNESS]:
            registry.check("harnesses", name)
        registry.check("runtimes", options[RUNTIME])
        if options[SCORER]:
            registry.check("scorers", options[SCORER])
        return options


def _name_bare_data(config: pytest.Config) -> None:
    """`--data FILE` is for the one benchmark that `-k` names, and is saved with that name."""
    names = keyword.named(config.option.keyword, registry.names("benchmarks"))
    if len(names) == 1 and (given := config.getoption(DATA.dest, None)):
        whole = [
            text if "=" in text or text == "sample" else f"{names[0]}={text}" for text in given
        ]
        setattr(config.option, DATA.dest, whole)


def _refuse_repeat(option: Option[Any], values: list[str], typed: Sequence[str]) -> None:
    """Two typed values look like a sweep. One may still overrule that of `addopts`."""
    # Scripts name a model and a sandbox, and let their caller's arguments overrule those.
    is_place = option is MODEL or SANDBOX in option.owners
    if option.kind != "value" or option.affects != "answer" or is_place or not values[1:]:
        return
    flags = (f"--{option.name}", long_spelling(option.name))
    count = sum(word.partition("=")[0] in flags for word in typed)
    if count and len(set(values[-count:])) > 1:
        raise ProctorError(
            f"--{option.name} is given {count} times, and takes one value. To compare the values "
            f"in one run, give each an entry with its own `{option.key}` in a --models file."
        )
