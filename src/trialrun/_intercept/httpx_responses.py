"""Turning a response of httpx or httpx2 into the pipeline's, and the pipeline's bodies into theirs."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any

from trialrun._pipeline.wire import Body, Stream, WireResponse
from trialrun._runtime.awaiting import run_blocking

# The body is passed on decoded, so these no longer describe it.
_ENCODING_HEADERS = (b"content-encoding", b"content-length")
_SLICE = 256


def wire_response(response: Any, body: Body, *, is_stubbed: bool = False) -> WireResponse:
    headers = {name.decode().lower(): value.decode("latin-1") for name, value in decoded_headers(response)}
    declared = response.headers.get("content-length", "")
    size = int(declared) if declared.isdecimal() else 0
    return WireResponse(response.status_code, headers, body, size, was_connected(response), is_stubbed)


def decoded_headers(response: Any) -> list[tuple[bytes, bytes]]:
    return [pair for pair in response.headers.raw if pair[0].lower() not in _ENCODING_HEADERS]


def was_connected(response: Any) -> bool:
    return "network_stream" in response.extensions


class SyncBody:
    """Its coroutines never suspend, so a sync caller can step them."""

    def __init__(self, response: Any) -> None:
        self._response = response
        source = _rebuilt(response, _sliced(response)) if _inflates_at_once(response) else response
        self._chunks: Iterator[bytes] = source.iter_bytes()

    async def read(self) -> bytes | None:
        return next(self._chunks, None)

    async def close(self) -> None:
        self._response.close()


class AsyncBody:
    def __init__(self, response: Any) -> None:
        self._response = response
        source = _rebuilt(response, _asliced(response)) if _inflates_at_once(response) else response
        self._chunks: AsyncIterator[bytes] = source.aiter_bytes()

    async def read(self) -> bytes | None:
        return await anext(self._chunks, None)

    async def close(self) -> None:
        await self._response.aclose()


def _inflates_at_once(response: Any) -> bool:
    """httpx2 decompresses a mebibyte at a time. httpx does a whole read, which may hold gigabytes."""
    is_httpx = type(response).__module__.partition(".")[0] == "httpx"
    return is_httpx and "content-encoding" in response.headers and not response.is_stream_consumed


def _rebuilt(response: Any, content: object) -> Any:
    encoding = {"content-encoding": response.headers["content-encoding"]}
    return type(response)(response.status_code, headers=encoding, content=content, request=response.request)


def _sliced(response: Any) -> Iterator[bytes]:
    for raw in response.iter_raw():
        yield from _slices(raw)


async def _asliced(response: Any) -> AsyncIterator[bytes]:
    async for raw in response.aiter_raw():
        for piece in _slices(raw):
            yield piece


def _slices(raw: bytes) -> Iterator[bytes]:
    return (raw[start : start + _SLICE] for start in range(0, len(raw), _SLICE))


@functools.cache
def stream_types(httpx: Any) -> SimpleNamespace:
    """Made from the caller's own library, as httpx and httpx2 each accept only their own base classes."""

    class Whole(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, chunks: list[bytes]) -> None:
            self._chunks = chunks

        def __iter__(self) -> Iterator[bytes]:
            return iter(self._chunks)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for chunk in self._chunks:
                yield chunk

    class Arriving(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        """`guard` encloses all that may end the attempt, and so raise one of our errors."""

        def __init__(self, stream: Stream, guard: Callable[[], AbstractContextManager[None]]) -> None:
            self._stream = stream
            self._guard = guard

        def __iter__(self) -> Iterator[bytes]:
            with self._guard():
                try:
                    while (chunk := run_blocking(self._stream.read())) is not None:
                        yield chunk
                finally:
                    self._stream.caller_left()

        async def __aiter__(self) -> AsyncIterator[bytes]:
            with self._guard():
                try:
                    while (chunk := await self._stream.read()) is not None:
                        yield chunk
                finally:
                    self._stream.caller_left()

        def close(self) -> None:
            with self._guard():
                run_blocking(self._stream.close())

        async def aclose(self) -> None:
            with self._guard():
                await self._stream.close()

    return SimpleNamespace(whole=Whole, arriving=Arriving)
