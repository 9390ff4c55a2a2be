"""Bringing the calls of an application's own `openai` and `anthropic` clients to the witness.

Each SDK builds every request in one method. That is wrapped, and a request that is made while a
harness runs gets the witness's address and its row's token. The row is known from a context
variable, which follows the harness into its tasks, `asyncio.to_thread` and thread pools.
"""

import contextlib
import functools
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from proctor.core.errors import AgentError
from proctor.witness.application import ADDRESS_HEADER, ROW_HEADER
from proctor.witness.loopback import Address, is_witness

_BUILDERS = ("openai._base_client", "anthropic._base_client")
_NO_ROW = (
    "The application called a model from a thread that belongs to no row, so the call was not "
    "made. Start that thread's work with `contextvars.copy_context().run` or a ThreadPoolExecutor."
)
_LIVE = (
    "A replay sends nothing, and this call is outside every row, so it has no recording. Make it "
    "inside the harness or, in a scorer, with `submission.ask_judge`."
)

_row: ContextVar[Address | None] = ContextVar("row")
"""None for work that is known to be no harness's, such as a scorer's."""
_running: set[Address] = set()
_offline: ContextVar[bool] = ContextVar("offline", default=False)


@contextlib.contextmanager
def within(address: Address) -> Iterator[None]:
    """The calls that this context makes belong to that attempt."""
    _install()
    token = _row.set(address)
    _running.add(address)
    try:
        yield
    finally:
        _running.discard(address)
        with contextlib.suppress(ValueError):  # An abandoned harness ends in another context.
            _row.reset(token)


@contextlib.contextmanager
def outside(*, offline: bool) -> Iterator[None]:
    """This context's calls belong to no row. They go where they would, or if `offline` nowhere."""
    if offline:
        _install()
    tokens = _row.set(None), _offline.set(offline)
    try:
        yield
    finally:
        _row.reset(tokens[0])
        _offline.reset(tokens[1])


def _redirect(client: Any, request: Any, route: str) -> None:
    url, is_main = str(request.url), threading.current_thread() is threading.main_thread()
    if request.url.host == "witness.invalid":
        return
    address = _row.get(None)
    if address is None:
        if is_witness(url):
            return
        if _offline.get():
            raise AgentError(_LIVE, reason="live_call")
        if _running and _row not in copy_context() and not is_main:
            # Any of them may be waiting for it, and the application may swallow the error.
            for each in list(_running):
                each.fail(AgentError(_NO_ROW, reason="call_without_row"))
            raise AgentError(_NO_ROW, reason="call_without_row")
        return
    base_url, request.headers[ROW_HEADER] = address.get()
    if is_witness(url):
        return
    # A reply is whole before it is passed on, which a short limit on silence would cut off.
    request.extensions["timeout"] = dict.fromkeys(("connect", "read", "write", "pool"))
    request.headers[ADDRESS_HEADER] = url
    request.url = type(request.url)(f"{base_url}/{route.lstrip('/')}")
    request.headers["Host"] = request.url.netloc.decode()
    # No proxy could reach this machine's loopback.
    mounts = getattr(client._client, "_mounts", None)
    if mounts and not any(
        p.matches(request.url) and t is None for p, t in list(mounts.items())[:1]
    ):
        client._client._mounts = {type(next(iter(mounts)))(base_url): None, **mounts}


def _wrap(module: ModuleType) -> None:
    build = module.BaseClient._build_request

    @functools.wraps(build)
    def build_for_the_witness(client: Any, options: Any, **more: Any) -> Any:
        request = build(client, options, **more)
        _redirect(client, request, str(options.url))
        return request

    module.BaseClient._build_request = build_for_the_witness


class _WrapOnImport:
    """An application may import its SDK only when it first needs it."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in _BUILDERS or getattr(_finding, "name", "") == name:
            return None
        _finding.name = name
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            _finding.name = ""
        if spec:
            load = spec.loader.exec_module

            def load_and_wrap(module: ModuleType) -> None:
                load(module)
                _wrap(module)

            spec.loader.exec_module = load_and_wrap
        return spec  # type: ignore[no-any-return]


_finding = threading.local()


@functools.cache
def _install() -> None:
    for name in _BUILDERS:
        if name in sys.modules:
            _wrap(sys.modules[name])
    sys.meta_path.insert(0, _WrapOnImport())
    submit: Any = ThreadPoolExecutor.submit

    def submit_with_row(pool: Any, work: Callable[..., Any], /, *given: Any, **named: Any) -> Any:
        if (address := _row.get(None)) is None:
            return submit(pool, work, *given, **named)

        def in_row() -> Any:
            token = _row.set(address)
            try:
                return work(*given, **named)
            finally:
                _row.reset(token)

        return submit(pool, in_row)

    ThreadPoolExecutor.submit = submit_with_row  # type: ignore[method-assign]
