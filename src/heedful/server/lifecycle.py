"""The life of a request: a bounded upload, then work that ends when the client disconnects."""

import asyncio
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from heedful.server import limits
from heedful.server.errors import create_error_response


class _Exchange:
    """The ASGI channels of one request, with its body buffered."""

    def __init__(self, receive: Receive, send: Send) -> None:
        self.receive_from_client, self._send = receive, send
        self.chunks: list[bytes] = []
        self.byte_count = 0
        self.is_response_started = False

    async def receive_message(self) -> Message:
        if not self.chunks:
            return await self.receive_from_client()
        body, self.chunks = b"".join(self.chunks), []
        return {"type": "http.request", "body": body}

    async def send_message(self, message: Message) -> None:
        self.is_response_started = True
        await self._send(message)


class RequestLifecycleMiddleware:
    """Reads the whole body under the limits, then runs the route while the client is connected.

    An upload counts against the limits only by the bytes that have arrived, so stalled uploads do
    not block other requests. `max_bytes_by_route` overrides the limit by a path's last segment.
    """

    def __init__(
        self, app: ASGIApp, max_body_bytes: int, max_bytes_by_route: Mapping[str, int]
    ) -> None:
        self.app, self.max_body_bytes = app, max_body_bytes
        self.max_bytes_by_route = max_bytes_by_route
        self.buffered_byte_count = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        exchange = _Exchange(receive, send)
        try:
            self._validate_length(scope)
            await self._read_body(exchange)
            await self._run_until_disconnect(scope, exchange)
        except ClientDisconnect:
            pass
        except HTTPException as error:
            response = create_error_response(error.status_code, error.detail, error.headers)
            await response(scope, receive, send)
        except asyncio.CancelledError:
            # Uvicorn cancels the remaining requests when it stops, and would log each as a crash.
            if not exchange.is_response_started:
                await create_error_response(503, "the server is stopping")(scope, receive, send)
        finally:
            self.buffered_byte_count -= exchange.byte_count

    def _validate_length(self, scope: Scope) -> None:
        headers, route_name = Headers(scope=scope), scope["path"].rpartition("/")[2]
        max_length = self.max_bytes_by_route.get(route_name, self.max_body_bytes)
        if "transfer-encoding" in headers:
            raise HTTPException(411, "a body requires a Content-Length header")
        if (length := int(headers.get("content-length", 0))) > max_length:
            raise HTTPException(413, f"the body has {length:,} bytes; the limit is {max_length:,}")

    async def _read_body(self, exchange: _Exchange) -> None:
        loop = asyncio.get_running_loop()
        deadline, has_more_body = loop.time() + limits.TRANSFER_TIMEOUT, True
        while has_more_body:
            try:
                async with asyncio.timeout_at(min(deadline, loop.time() + limits.IDLE_TIMEOUT)):
                    message = await exchange.receive_from_client()
            except TimeoutError:
                raise HTTPException(
                    408,
                    f"the body must arrive in {limits.TRANSFER_TIMEOUT:g} seconds, with no pause"
                    f" over {limits.IDLE_TIMEOUT:g} seconds",
                    {"Connection": "close"},
                ) from None
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunk, has_more_body = message.get("body", b""), message.get("more_body", False)
            exchange.chunks.append(chunk)
            exchange.byte_count += len(chunk)
            self.buffered_byte_count += len(chunk)
            if (
                exchange.byte_count > limits.SMALL_BODY_BYTES
                and self.buffered_byte_count > limits.MAX_BUFFERED_BYTES
            ):
                raise HTTPException(
                    503, f"pending requests exceed {limits.MAX_BUFFERED_BYTES:,} bytes"
                )

    async def _run_until_disconnect(self, scope: Scope, exchange: _Exchange) -> None:
        route = asyncio.ensure_future(
            self.app(scope, exchange.receive_message, exchange.send_message)
        )
        # After the body, the only remaining message is the disconnection.
        disconnection = asyncio.ensure_future(exchange.receive_from_client())
        try:
            await asyncio.wait((route, disconnection), return_when=asyncio.FIRST_COMPLETED)
            if route.done() or exchange.is_response_started:
                await route
        finally:
            route.cancel()
            disconnection.cancel()
