"""The route to a provider: the proxy and the certificates that the environment names."""

from __future__ import annotations

import ipaddress
import os
import re
import ssl
import urllib.request
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from proctor.core.errors import ProctorError
from proctor.core.redaction import hide_in_url
from proctor.witness.faults import Fault

# OpenSSL itself reads SSL_CERT_FILE and SSL_CERT_DIR.
_BUNDLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def proxy_for(url: str) -> str | None:
    """Look the proxy up once. aiohttp's own `trust_env` does it in a thread for every request."""
    parts = urlsplit(url)
    if _is_local(parts.hostname or "") or urllib.request.proxy_bypass(host_of(url)):
        return None
    proxies = urllib.request.getproxies()
    if not (proxy := proxies.get(parts.scheme) or proxies.get("all")):
        return None
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    hide_in_url(proxy)
    if (scheme := urlsplit(proxy).scheme) not in ("http", "https"):
        raise Fault("bad_proxy", f"the proxy {host_of(proxy)} is {scheme}, and not an HTTP proxy")
    return proxy


def route_to(url: str) -> dict[str, Any]:
    """aiohttp's `proxy` and `ssl` arguments for `url`, as the environment names them."""
    try:
        return {"proxy": proxy_for(url), "ssl": certificates() or True}
    except Fault as fault:
        raise ProctorError(f"Cannot reach {host_of(url)}: {fault}. Mend that variable.") from None


def _is_local(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def host_of(url: str) -> str:
    """The host and port, without any password."""
    return urlsplit(url).netloc.rpartition("@")[2]


def certificates() -> ssl.SSLContext | None:
    """The system's authorities and those of the user's bundle, if the environment names one."""
    name = next((name for name in _BUNDLES if os.environ.get(name)), None)
    if name is None:
        return None
    context, path = ssl.create_default_context(), os.environ[name]
    try:
        if Path(path).is_dir():
            context.load_verify_locations(capath=path)
        else:
            context.load_verify_locations(path)
    except OSError as error:
        raise Fault("bad_certificate", f"${name} ({path}) cannot be read: {error}") from None
    return context


def fault_of(error: Exception, shown: str) -> Fault:
    """What an error of aiohttp's means. `shown` is the endpoint's address."""
    import aiohttp

    # A URL's query can hold a key.
    text = re.sub(r"https?://[^\s'\"]+", "the endpoint", str(error))
    if isinstance(error, aiohttp.ClientHttpProxyError):
        kind = "unreachable" if error.status >= 500 else "bad_proxy"
        return Fault(kind, f"the proxy answered HTTP {error.status} when asked for {shown}")
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Fault("bad_certificate", f"cannot trust {shown}: {error.certificate_error}")
    if isinstance(error, aiohttp.InvalidURL):
        return Fault("not_found", f"the address {shown!r}, or its proxy's, is not a valid URL")
    if isinstance(error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        return Fault("unreachable", f"cannot reach {shown}: {text}")
    return Fault("broken_reply", f"the connection broke ({type(error).__name__}: {text})")
