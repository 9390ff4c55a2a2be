"""`proctor env`: check what a run needs, and say how to mend each part that is not ready.

Only what the given options would use can fail. The rest is reported as a note.
"""

import argparse
import asyncio
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, replace
from typing import Literal

from proctor.api.harness import load_harness
from proctor.api.sandbox import Runtime
from proctor.core import registry
from proctor.core.errors import ProctorError
from proctor.core.redaction import redact_text
from proctor.options import Options, add_arguments, declared
from proctor.options.model import MODEL, PREFLIGHT
from proctor.options.models import evaluated_names, helper_names, options_of
from proctor.options.run import DATA, HARNESS, RUNTIME
from proctor.options.sandbox import ENGINE_SOCKET
from proctor.sandboxes import images
from proctor.sandboxes.containers import ContainerRuntime
from proctor.witness.calls import ModelCalls
from proctor.witness.endpoint import LOCAL_PREFIX, Endpoint, require_endpoint
from proctor.witness.preflight import check_vision, explain_dropped
from proctor.witness.protocols import RequestSettings
from proctor.witness.upstream import Upstream

_ANSWER_SECONDS = 120
_SHOWN = (
    *("model", "models", "base-url", "protocol", "header", "api-key-env", "preflight"),
    *("harness", "runtime", "engine-socket", "data"),
)


@dataclass(frozen=True)
class Diagnosis:
    state: Literal["ok", "note", "FAILED"]
    subject: str
    message: str


def configure(parser: argparse.ArgumentParser) -> None:
    # It takes all of a run's options, so that a command line can be checked as it stands.
    add_arguments(parser, declared(), shown=_SHOWN)
    parser.epilog = "Every other option of a run is accepted too."


def main(arguments: argparse.Namespace) -> int:
    return asyncio.run(_report(Options.from_arguments(arguments)))


async def _report(options: Options) -> int:
    failed = False

    def show(diagnosis: Diagnosis) -> None:
        nonlocal failed
        failed |= diagnosis.state == "FAILED"
        message = redact_text(diagnosis.message).replace("\n", "\n" + " " * 33)
        print(f"{diagnosis.state:<8}{diagnosis.subject:<24} {message}", flush=True)

    registry.check("runtimes", options[RUNTIME])
    sandboxed = [name for name in options[HARNESS] if load_harness(name, options).sandboxed]
    for name in (*evaluated_names(options), *helper_names(options)):
        async for diagnosis in _endpoint(options_of(options, name)):
            show(replace(diagnosis, subject=f"{diagnosis.subject} {name}".strip()))
    chosen = RUNTIME in options or ENGINE_SOCKET in options or bool(sandboxed)
    for name in [options[RUNTIME]] if chosen else ["podman", "docker", "bwrap"]:
        async for diagnosis in _runtime(name, options, sandboxed):
            show(diagnosis if chosen else _optional(diagnosis))
    for diagnosis in _datasets(options):
        show(diagnosis)
    return int(failed)


def _optional(diagnosis: Diagnosis) -> Diagnosis:
    return replace(diagnosis, state="note") if diagnosis.state == "FAILED" else diagnosis


async def _endpoint(options: Options) -> AsyncIterator[Diagnosis]:
    if options[MODEL].startswith(LOCAL_PREFIX):
        yield _local_model(options[MODEL].removeprefix(LOCAL_PREFIX))
        return
    endpoint = Endpoint.for_model(options)
    settings = replace(RequestSettings.for_model(options), max_retries=0)
    upstream = Upstream(endpoint, replace(settings, max_tokens=settings.max_tokens or 256))
    subject = "endpoint"
    try:
        require_endpoint(options)
        question = {"messages": [{"role": "user", "content": "Reply with the word OK."}]}
        await asyncio.wait_for(ModelCalls(upstream).complete(question), _ANSWER_SECONDS)
        yield Diagnosis("ok", subject, f"{endpoint.model} answers at {endpoint.shown}")
        if options[PREFLIGHT]:
            subject = "endpoint: images"
            seen = await asyncio.wait_for(check_vision(upstream), _ANSWER_SECONDS)
            if seen["status"] == "dropped":
                raise ProctorError(explain_dropped(seen))
            yield Diagnosis("ok", subject, "the server takes in images")
    except (ProctorError, TimeoutError) as error:
        silent = f"No reply within {_ANSWER_SECONDS} s. Check the server at {endpoint.shown}."
        # A model without vision is enough for the text benchmarks.
        yield Diagnosis(
            "FAILED" if subject == "endpoint" else "note", subject, str(error) or silent
        )
    finally:
        await upstream.close()


def _local_model(model: str) -> Diagnosis:
    from proctor.witness.local_server import command

    try:
        command(model, 0, ())
    except ProctorError as error:
        return Diagnosis("FAILED", "endpoint", str(error))
    return Diagnosis("ok", "endpoint", f"a run will serve {model} with transformers")


async def _runtime(name: str, options: Options, harnesses: list[str]) -> AsyncIterator[Diagnosis]:
    runtime: Runtime = registry.load("runtimes", name)(options)
    subject = f"runtime {name}"
    needed = [recipe.name for harness in harnesses if (recipe := images.recipe_for(harness))]
    try:
        usable = needed or ["base"]
        if isinstance(runtime, ContainerRuntime):
            engine = runtime.engine()
            if engine.name != name:
                raise ProctorError(
                    f"The engine at {engine.socket} is {engine.name}, so its attempts would fail "
                    f"their audit. Point the socket at {name}, or use --runtime {engine.name}."
                )
            yield Diagnosis("ok", subject, f"version {engine.version} answers")
            usable = []
            for image in images.recipes():
                found = images.look_up(engine, image, options)
                usable += [image] if found.digest else []
                lacking = image in needed and not found.digest
                yield Diagnosis(
                    "FAILED" if lacking else "note" if found.advice else "ok",
                    f"  image {image}",
                    found.advice or f"{found.reference} {found.digest[:19]}",
                )
            subject = "  sandbox"
        if usable:
            async with runtime.open(usable[0], None) as sandbox:
                await sandbox.put({"check": b""})
            yield Diagnosis("ok", subject, "a sandbox starts and takes a file")
            for warning in sandbox.info.warnings:
                if "proctor images build" not in warning:
                    yield Diagnosis("note", subject, warning)
    except ProctorError as error:
        yield Diagnosis("FAILED", subject, str(error))
    finally:
        await runtime.close()


def _datasets(options: Options) -> Iterator[Diagnosis]:
    from proctor.data import datasets, hub

    names = registry.names("benchmarks")
    datasets.validate_names(options, set(names))
    asked_for = {key.rpartition(":")[2] for key, _ in options[DATA]}
    for source in (one for name in names for one in datasets.sources_of(name, options)):
        subject, kind = f"dataset {source.name}", registry.load("benchmarks", source.kind)
        public = source.location or getattr(sys.modules[kind.__module__], "HUB_ID", "")
        try:
            if hub.is_hub_id(public):
                # Loading would download it, which takes gigabytes.
                diagnosis = Diagnosis("ok", subject, hub.availability(public))
            elif source.location:
                rows = sum(len(dataset.ids) for dataset in datasets.load(kind(), source))
                diagnosis = Diagnosis("ok", subject, f"{rows} rows in {source.location}")
            else:
                continue
        except ProctorError as error:
            diagnosis = Diagnosis("FAILED", subject, str(error))
        yield diagnosis if source.name in asked_for else _optional(diagnosis)
