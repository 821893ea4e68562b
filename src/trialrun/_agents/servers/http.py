"""A server over streamable HTTP."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib import import_module
from typing import Any

import mcp
from mcp.client.streamable_http import streamable_http_client

from trialrun._agents.servers.transport import Lose, Streams, Transport
from trialrun._tap.faults import describe
from trialrun._tap.transports import past_the_tap

_CONNECT_SECONDS = 10.0
_httpx: Any = import_module("httpx2" if hasattr(mcp, "Client") else "httpx")


class Http(Transport):
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self._url, self._headers = url, headers
        self._refusal = ""

    @asynccontextmanager
    async def open(self, lose: Lose) -> AsyncIterator[Streams]:
        http = _WatchedClient(lambda response: self._inspect(response, lose), lose, self._headers)
        # Tools really run on replay, whatever llm_record_urls matches.
        with past_the_tap():
            async with http, streamable_http_client(self._url, http_client=http) as streams:
                yield streams[0], streams[1]

    def evidence(self) -> str:
        return self._refusal or "Check that it is running, and that url= is right."

    def _inspect(self, response: Any, lose: Lose) -> None:
        status = response.status_code
        if status in (401, 403):
            self._refusal = "Check the credentials in headers=."
        elif status in (404, 405):
            self._refusal = "Check that url= is its streamable HTTP endpoint, often /mcp."
        # The newest protocol sends JSON-RPC errors with these two statuses. In a session, 404 means that it is gone.
        in_protocol = status == 400 or (status == 404 and "mcp-session-id" not in response.request.headers)
        if status >= 400 and not (in_protocol and "json" in response.headers.get("content-type", "")):
            lose(f"answered HTTP {status}")


class _WatchedClient(_httpx.AsyncClient):  # type: ignore[misc]
    """The SDK would pass an outage off as a tool's error, or wait for ever on a connection that broke."""

    def __init__(self, inspect: Callable[[Any], None], lose: Lose, headers: dict[str, str]) -> None:
        super().__init__(headers=headers, timeout=_httpx.Timeout(None, connect=_CONNECT_SECONDS))
        self._inspect, self._lose = inspect, lose

    async def send(self, request: Any, **options: Any) -> Any:
        if request.method != "POST":
            return await super().send(request, **options)
        try:
            response = await super().send(request, **options)
        except _httpx.TransportError as error:
            self._lose(f"could not be reached ({describe(error)})")
            raise
        self._inspect(response)
        response.stream = _WatchedStream(response.stream, lambda: self._lose("dropped the connection"))
        return response


class _WatchedStream(_httpx.AsyncByteStream):  # type: ignore[misc]
    def __init__(self, stream: Any, on_break: Callable[[], None]) -> None:
        self._stream, self._on_break = stream, on_break

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                yield chunk
        except _httpx.TransportError:
            self._on_break()
            raise

    async def aclose(self) -> None:
        await self._stream.aclose()
