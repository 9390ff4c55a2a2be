"""AlphaDiana's YAML run files, as a thin translation into pytest's arguments."""

from __future__ import annotations

import difflib
import json
import os
import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from proctor.cli.runfile import document, keys
from proctor.core import registry
from proctor.core.errors import DataError, ProctorError
from proctor.core.yaml_text import as_json
from proctor.options import Options, boolean, declared

_SECTIONS = ("agent", "benchmark", "scorer", "sandbox")
_UNSET: tuple[object, ...] = (None, "", "EMPTY", [], {})


@dataclass(frozen=True)
class Translation:
    benchmark: str
    options: Options
    arguments: list[str]
    """For pytest, without the path of the evals."""
    environment: dict[str, str]
    """Keys that the file gives, which never go on a command line."""
    notes: list[str]

    def followed_by(self, more: Sequence[str]) -> Translation:
        """With more of pytest's arguments, which replace the file's for the same option."""
        given = {word.partition("=")[0] for word in more if word.startswith("--")}
        kept = [word for word in self.arguments if word.partition("=")[0] not in given]
        return replace(self, arguments=[*kept, *more])

    def command(self) -> str:
        hidden = [f"{name}=..." for name in self.environment]
        return " ".join([*hidden, shlex.join(["pytest", "evals", *self.arguments])])


def split_overrides(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """What follows a run file: the values of `-o`, and pytest's own arguments."""
    overrides, others, queue = [], [], iter(words)
    for word in queue:
        if word in ("-o", "--override"):
            overrides.append(next(queue, ""))
        elif word.startswith(("-o", "--override=")):
            overrides.append(word.removeprefix("--override").removeprefix("-o").removeprefix("="))
        else:
            others.append(word)
    return overrides, others


def translate(path: Path, overrides: Sequence[str] = ()) -> Translation:
    """Raises DataError. `overrides` are what `-o` gave, like `agent.config.temperature=0`."""
    notes: list[str] = []
    top = document.read(path, overrides, notes)
    try:
        return _Translator(path, notes).translate(top)
    except ProctorError as error:
        raise DataError(f"{path.name}: {error}") from None


class _Translator:
    def __init__(self, path: Path, notes: list[str]) -> None:
        self.path, self.notes = path, notes
        self.known = {option.name: option for option in declared()}
        self.raw: dict[str, list[str]] = {}
        self.origins: dict[str, str] = {}
        self.unused: dict[str, list[str]] = {}

    def translate(self, top: dict[str, Any]) -> Translation:
        sections = {name: top.pop(name, None) for name in _SECTIONS}
        if "/" in (run_id := str(top.get("run_id") or "")):
            top["run_id"] = run_id.replace("/", "_")
            self.notes.append(f"run_id names one folder, so it is {top['run_id']}.")
        self.section("", top, keys.TOP, _SECTIONS)
        benchmark, data = self.named("benchmark", sections["benchmark"])
        if not benchmark:
            raise DataError("benchmark.name is missing. Add it, like `benchmark: {name: hle}`.")
        if benchmark == "gpqa_diamond":
            benchmark = "gpqa"
            if not data.get("dataset"):
                self.default("data", "benchmark.config.dataset", f"gpqa={keys.GPQA_COPY}")
        self.agent(*self.named("agent", sections["agent"]))
        self.benchmark(benchmark, data)
        self.scorer(benchmark, *self.named("scorer", sections["scorer"]))
        runtime, limits = self.named("sandbox", sections["sandbox"])
        self.set("runtime", "sandbox.name", runtime)
        self.section("sandbox.config.", limits, keys.SANDBOX)
        if "shuffle" not in self.raw:  # AlphaDiana's max_tasks takes the first rows.
            self.raw.setdefault("no-shuffle", ["true"])
        self.raw.setdefault("logprob-sidecars", ["true"])
        if "rock-url" in self.raw:
            self.raw.setdefault("runtime", ["rock"])
        if self.raw.get("runtime") == ["local"]:
            self.raw["runtime"] = ["host"]
        for name in self.raw.get("runtime", ()):
            registry.check("runtimes", name)
        for reason, names in self.unused.items():
            self.notes.append(f"Not used: {', '.join(names)} ({reason}).")

        secrets = {name[1:]: self.raw.pop(name)[0] for name in list(self.raw) if name[0] == "$"}
        return Translation(
            benchmark=benchmark,
            options=Options(self.raw),
            arguments=["-k", benchmark, *self.arguments()],
            environment={name: key for name, key in secrets.items() if os.environ.get(name) != key},
            notes=list(dict.fromkeys(self.notes)),
        )

    def arguments(self) -> list[str]:
        words = []
        for name, texts in self.raw.items():
            if self.known[name].kind == "flag":
                words.append(f"--{name}" if boolean(texts[0]) else f"--no-{name}")
            else:
                words += [f"--{name}={text}" for text in texts]
        return words

    def named(self, section: str, given: Any) -> tuple[str, dict[str, Any]]:
        """The name and config of one of the four sections."""
        if not isinstance(given, dict):
            given = {"name": given}
        name, config = given.pop("name", None) or "", given.pop("config", None) or {}
        if not isinstance(name, str) or not isinstance(config, dict):
            raise DataError(
                f"{section} needs one `name`, and keys under `config`. Check its indents."
            )
        for key in given:
            if key != "version":
                raise DataError(
                    f"{section}.{key} is not a known key. "
                    + (_suggestion(key, ["name", "config"]) or f"Put it under {section}.config.")
                )
            self.skip(f"{section}.{key}", keys.NO_COUNTERPART[key])
        if config and not name and section in ("agent", "sandbox"):
            raise DataError(f"{section}.name is missing. Add it beside {section}.config.")
        return name.strip(), config

    def agent(self, name: str, config: dict[str, Any]) -> None:
        where, name = "agent.config.", name or "direct_llm"
        registry.check("harnesses", name)
        self.set("harness", "agent.name", name)
        table, model = dict(keys.AGENT), str(config.get("model") or "")
        if name == "direct_llm":
            table["request_timeout"] = "idle-timeout"  # There it was the HTTP client's.
        if name == "opencode" and model.startswith("custom/"):
            config["model"] = model.removeprefix("custom/")
        if name == "openclaw" and (model.startswith("openclaw") or "gateway_token" in config):
            # These then describe a gateway, not the model behind it.
            for key in ("api_base", "api_key", *["model"] * model.startswith("openclaw")):
                if config.pop(key, None):
                    self.skip(where + key, keys.NO_COUNTERPART["gateway_token"])
        if name == "zeroclaw":
            patch: dict[str, Any] = {}
            for key in [key for key in keys.ZEROCLAW if config.get(key) is not None]:
                patch.setdefault(keys.ZEROCLAW[key], {})[key] = as_json(config.pop(key))
            self.set("agent-config", where[:-1], patch and f"zeroclaw={json.dumps(patch)}")
        if config.get("max_completion_tokens"):
            config.setdefault("max_tokens_field", "max_completion_tokens")
        if (thinking := config.pop("enable_thinking", None)) not in _UNSET:
            config["extra_body"] = self.with_thinking(config.get("extra_body") or {}, thinking)
        self.section(where, config, table, ["enable_thinking", *keys.ZEROCLAW])
        if temperature := {"direct_llm": "0.7", "zeroclaw": "0"}.get(name):
            self.default("temperature", where + "temperature", temperature)

    def with_thinking(self, body: Any, thinking: Any) -> dict[str, Any]:
        try:
            body = json.loads(body) if isinstance(body, str) else body
            switch = {"enable_thinking": boolean(str(thinking))}
            return {**body, "chat_template_kwargs": switch | body.get("chat_template_kwargs", {})}
        except (ValueError, TypeError, AttributeError):
            raise DataError(
                "agent.config.enable_thinking must be true or false, and extra_body a mapping."
            ) from None

    def benchmark(self, name: str, config: dict[str, Any]) -> None:
        where = "benchmark.config."
        registry.check("benchmarks", name)
        if dataset := str(config.pop("dataset", None) or "").strip():
            beside = self.path.parent / dataset
            if dataset != "sample" and not Path(dataset).exists() and beside.exists():
                dataset = str(beside)
            self.set("data", where + "dataset", f"{name}={dataset}")
        elif name == "custom":
            raise DataError(
                f"{where}dataset is missing. Save the rows as CSV or JSONL, and name that file."
            )
        columns = [(role, config.pop(key, None)) for key, role in keys.COLUMNS.items()]
        mapped = [f"{role}={column}" for role, column in columns if column]
        if mapped:
            config["data_column"] = [*mapped, *_listed(config.get("data_column") or [])]
        if types := _listed(config.pop("answer_types", None) or []):
            both = set(map(str, types)) == {"multipleChoice", "exactMatch"}
            self.set("answer-type", where + "answer_types", "all" if both else types)
        self.section(where, config, keys.BENCHMARK, ["dataset", "answer_types", *keys.COLUMNS])
        if name == "mmmu_pro" and not Path(dataset or ".").is_file():
            self.default("data-config", where + "data_config", "standard (4 options)")

    def scorer(self, benchmark: str, name: str, config: dict[str, Any]) -> None:
        kind = registry.load("benchmarks", benchmark)
        if getattr(kind, "fixed_scorer", False):
            if name not in ("", own := getattr(kind, "scorer", benchmark)):
                raise DataError(
                    f"{benchmark} is scored only by {own}, not {name}. Remove scorer.name."
                )
        elif name:
            if name == "math_verify":
                self.notes.append("imo_verify stands in for the scorer math_verify.")
                name = "imo_verify"
            registry.check("scorers", name)
            self.set("scorer", "scorer.name", name)
        self.section("scorer.config.", config, keys.SCORER)

    def section(
        self,
        where: str,
        config: dict[str, Any],
        table: Mapping[str, str],
        others: Collection[str] = (),
    ) -> None:
        """Translate plain keys: those of `table`, and any option by its ini name."""
        names = dict(table)
        names |= {
            option.key: name for name, option in self.known.items() if option.key not in table
        }
        for key, name in names.items():
            if key in config:
                self.set(name, where + key, config[key])
        for key in config:
            if key in names:
                continue
            hint = _suggestion(key, [*names, *others])
            if key in keys.NO_COUNTERPART or key in others:
                self.skip(where + key, keys.NO_COUNTERPART.get(key, "it is another agent's"))
            elif hint or not where:
                # A misspelt setting would otherwise spend a whole run on its default.
                hint = hint or _suggestion(key, keys.NO_COUNTERPART) or "Remove it."
                raise DataError(f"{where}{key} is not a known key. {hint}")
            else:
                hint = _suggestion(key, keys.NO_COUNTERPART)
                self.skip(where + key, f"not a known key. {hint}" if hint else "not a known key")

    def set(self, name: str, key: str, value: Any) -> None:
        if value in _UNSET:
            return
        texts = [
            json.dumps(as_json(item)) if isinstance(item, dict | list) else str(item or "")
            for item in _listed(value)
        ]
        if name != "system-prompt":
            texts = [text.strip() for text in texts]
        if option := self.known.get(name):
            try:
                if len(texts) > 1 and option.kind != "repeated":
                    raise ValueError("expected one value")
                option.convert(texts)
            except ValueError as error:
                raise DataError(f"{key} is {', '.join(texts)[:80]!r}: {error}.") from None
        if self.raw.setdefault(name, texts) != texts:
            self.skip(key, f"{self.origins[name]} decides that")
        self.origins.setdefault(name, key)

    def default(self, name: str, key: str, value: str) -> None:
        if name not in self.raw:
            self.raw[name] = [value]
            self.notes.append(f"{key} is not given, so it is {value}, as in AlphaDiana.")

    def skip(self, key: str, reason: str) -> None:
        self.unused.setdefault(reason, []).append(key)


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _suggestion(key: str, known: Collection[str]) -> str:
    close = difflib.get_close_matches(key.lower().replace("-", "_"), known, n=1, cutoff=0.82)
    return f"Did you mean {close[0]}?" if close else ""
