"""Runs the application under Uvicorn."""

import asyncio
import logging
import os
import socket
import sys
import threading
from collections.abc import Collection, Sequence
from typing import override

import h11
import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from heedful.errors import HeedfulError, UsageError, format_option
from heedful.server import limits
from heedful.server.app import create_app
from heedful.server.errors import create_error_response
from heedful.server.origins import is_ip_address, is_loopback
from heedful.text.files import StrPath

logger = logging.getLogger(__name__)

# A network releases the GIL at each operation. Beside a thread that parses a document, it would
# wait the default interval of 5 ms each time.
_GIL_SWITCH_INTERVAL = 0.0001


class _HttpProtocol(H11Protocol):
    """Adds a timeout outside the application's part of a request, and a JSON body for status 400.

    Uvicorn waits indefinitely for a request's headers, for the rest of a rejected body, and for a
    client to read its reply.
    """

    _timer: asyncio.TimerHandle | None = None

    def _restart_timer(self, timeout: float) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self.loop.call_later(timeout, self._abort_if_idle)

    def _abort_if_idle(self) -> None:
        if self.cycle and not self.cycle.response_complete and not self.flow.write_paused:
            self._restart_timer(limits.IDLE_TIMEOUT)
        else:
            self.transport.abort()

    @override
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._restart_timer(limits.IDLE_TIMEOUT)

    @override
    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        if self._timer:
            self._timer.cancel()

    @override
    def on_response_complete(self) -> None:
        is_sending = self.transport.get_write_buffer_size() > 0
        self._restart_timer(limits.TRANSFER_TIMEOUT if is_sending else limits.IDLE_TIMEOUT)
        super().on_response_complete()

    @override
    def send_400_response(self, msg: str) -> None:
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            response = create_error_response(400, msg, {"Connection": "close"})
            head = h11.Response(status_code=400, headers=response.raw_headers, reason="Bad Request")
            for event in head, h11.Data(bytes(response.body)), h11.EndOfMessage():
                self.transport.write(self.conn.send(event) or b"")
        self.transport.close()


class _Server(uvicorn.Server):
    @override
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Stop, even if an inference thread is in a call that cannot be cancelled."""
        watchdog = threading.Timer(limits.FORCED_SHUTDOWN_TIMEOUT, os._exit, [1])
        watchdog.daemon = True
        watchdog.start()
        await super().shutdown(sockets)


def create_config(app: ASGIApp) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=_HttpProtocol,
        ws="none",
        log_level="warning",
        timeout_graceful_shutdown=limits.GRACEFUL_SHUTDOWN_TIMEOUT,
    )


def create_listener(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise HeedfulError(f"cannot listen on {host}, port {port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(
    model_directories: Sequence[StrPath],
    host: str,
    port: int,
    names: Collection[str],
    *,
    device: str | None = None,
    write_memory: StrPath | None = None,
    api_key: str | None = None,
    **options: object,
) -> None:
    """Serve until SIGINT or SIGTERM. The process must then exit: a watchdog enforces it."""
    hostnames = names if is_ip_address(host) or host == "localhost" else [host, *names]
    if write_memory and not api_key and not is_loopback(host):
        raise UsageError(
            f"{format_option('write_memory')} with {format_option('host', host)} requires"
            f" {format_option('api_key')}"
        )
    app = create_app(
        model_directories,
        hostnames,
        device=device,
        write_memory=write_memory,
        api_key=api_key,
        **options,
    )
    listener = create_listener(host, port)
    url_host = f"[{host}]" if ":" in host else host
    models = ", ".join(map(str, model_directories))
    logger.info("serving %s at http://%s:%d", models, url_host, listener.getsockname()[1])
    sys.setswitchinterval(_GIL_SWITCH_INTERVAL)
    _Server(create_config(app)).run([listener])
