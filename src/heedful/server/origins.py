"""Protection against pages of other sites: cross-site requests and DNS rebinding."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from heedful.server.errors import create_error_response

_PROXY_HEADERS = "forwarded", "via", "x-real-ip"


def is_ip_address(hostname: str) -> bool:
    try:
        ipaddress.ip_address(hostname)
    except ValueError:
        return False
    return True


def _parse_hostname(authority: str) -> str:
    """Return the lower-case host of "host:port", or "" if it is malformed."""
    try:
        return urlsplit(f"//{authority}").hostname or ""
    except ValueError:
        return ""


def is_loopback(hostname: str) -> bool:
    return hostname == "localhost" or (
        is_ip_address(hostname) and ipaddress.ip_address(hostname).is_loopback
    )


def is_local_request(request: Request) -> bool:
    """Return whether `request` comes from this machine, with no sign of a proxy.

    A proxy may add no header at all, so HTTP/1.0, which nginx uses by default, counts as a sign.
    """
    headers = request.headers
    authorities = headers["host"], headers.get("origin", "//localhost").partition("//")[2]
    return (
        request.client is not None
        and is_loopback(request.client.host)
        and all(is_loopback(_parse_hostname(authority)) for authority in authorities)
        and request.scope["http_version"] != "1.0"
        and not any(name in _PROXY_HEADERS or name.startswith("x-forwarded-") for name in headers)
    )


def reject_embedded_request(request: Request) -> None:
    """Raise 403 for a GET that a page may have caused, through an image, a script or a link.

    Such a request has no `Origin`, and over plain HTTP no `Sec-Fetch-Site` either. But a page can
    neither change `User-Agent` nor add a header without a CORS preflight.
    """
    headers = request.headers
    if "sec-fetch-site" in headers:
        is_trusted = headers["sec-fetch-site"] == "none"  # the user typed the address
    else:
        is_browser = headers.get("user-agent", "").startswith("Mozilla/")
        is_trusted = "origin" not in headers and ("x-requested-with" in headers or not is_browser)
    if not is_trusted:
        raise HTTPException(
            403,
            "a web page cannot translate by GET: use POST /translate. A program with a browser's"
            " User-Agent must send the header X-Requested-With",
        )


class OriginValidationMiddleware:
    """Rejects a request by its `Host` and `Origin` headers, before its body is read."""

    def __init__(self, app: ASGIApp, hostnames: Collection[str]) -> None:
        self.app = app
        self.hostnames = {_parse_hostname(hostname) for hostname in hostnames} - {""}

    def _is_trusted_hostname(self, hostname: str) -> bool:
        """Another site can resolve its own name to this server, but not localhost or an address."""
        return hostname in self.hostnames or hostname == "localhost" or is_ip_address(hostname)

    def _is_same_origin(self, headers: Headers) -> bool:
        if "origin" not in headers:  # browsers send it with every POST
            return True
        origin, host = headers["origin"].partition("//")[2], headers["host"]
        if origin == host:
            return True
        # A reverse proxy may have replaced Host, so the test against rebinding applies to Origin.
        origin_hostname = _parse_hostname(origin)
        if not self._is_trusted_hostname(origin_hostname):
            return False
        if "sec-fetch-site" in headers:  # browsers send it only to HTTPS and to localhost
            return headers["sec-fetch-site"] == "same-origin"
        # Across origins, a custom header or a JSON content type requires a CORS preflight, which
        # this server never grants.
        return "x-requested-with" in headers or (
            origin_hostname in self.hostnames - {_parse_hostname(host)}
            and headers.get("content-type", "").startswith("application/json")
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self.app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            host = headers.get("host", "")
            if not self._is_trusted_hostname(_parse_hostname(host)):
                app = create_error_response(
                    421, f"Host {host!r} is not a name of this server; add it with --name"
                )
            elif scope["method"] not in ("GET", "HEAD") and not self._is_same_origin(headers):
                app = create_error_response(
                    403,
                    f"Origin {headers['origin']!r} is another site; if it is a proxy in front of"
                    " this server, add its host name with --name",
                )
        await app(scope, receive, send)
