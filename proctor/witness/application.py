"""Where an application's own call goes, and with which of its headers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from proctor.core.redaction import hide_named
from proctor.options import Options
from proctor.options import model as opt
from proctor.options.models import VENDORS, helper_names, options_of, origin
from proctor.witness.endpoint import Endpoint, require_endpoint

ROW_HEADER = "X-Proctor-Row"
ADDRESS_HEADER = "X-Proctor-Address"
"""The URL for which the application meant the request."""

_CREDENTIALS = ("authorization", "x-api-key", "api-key")
_OF_THE_CONNECTION = (
    "host",
    "content-",
    "accept",
    "connection",
    "transfer-",
    "expect",
    "x-proctor",
)


class Route(NamedTuple):
    name: str
    """What the run calls the model, and prices it by."""
    endpoint: Endpoint
    own_key: bool
    """Whether it goes where the application sent it, and so keeps the application's key."""


def route_of(run: Options, evaluated: str, model: str, protocol: str, meant_for: str) -> Route:
    """A call keeps its model, and the address that it was `meant_for`.

    The run's endpoint takes the place only of a vendor's default one, or of none. A helper model
    with that served name lends its name, and so its prices, and its endpoint.
    """
    served = {options_of(run, name)[opt.MODEL]: name for name in helper_names(run)}
    options = options_of(run, served.get(model, evaluated))
    name = served.get(model) or (evaluated if model == options[opt.MODEL] else "") or model
    ours, theirs = origin(options[opt.BASE_URL]), origin(meant_for)
    if not meant_for or (theirs in VENDORS and ours and ours not in VENDORS):
        require_endpoint(options.replace(model=model or "none"))
        endpoint = replace(Endpoint.for_model(options), model=model)
        is_plain = protocol.startswith("/")
        return Route(name, replace(endpoint, protocol=protocol) if is_plain else endpoint, False)
    headers = options[opt.HEADER] if ours == theirs else ()
    key = (ours == theirs and options[opt.API_KEY_ENV]) or opt.NO_KEY
    return Route(name, Endpoint(meant_for, model, key, "--", protocol, headers), True)


def passed_on(headers: Mapping[str, str], *, own_key: bool) -> dict[str, str]:
    """The application's headers for the provider. Any secret among them is masked from now on."""
    kept = {}
    for name, value in headers.items():
        is_key = name.lower() in _CREDENTIALS
        if not name.lower().startswith(_OF_THE_CONNECTION) and (own_key or not is_key):
            hide_named(
                "api_key" if is_key else name, value.removeprefix("Bearer "), if_random=False
            )
            kept[name] = value
    return kept
