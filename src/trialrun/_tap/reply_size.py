"""The most that is read of one reply, so that an endless or a highly compressed one cannot fill the memory."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator
from typing import Any

# In bytes, once decompressed. A stream of 128,000 tokens takes about a third of it.
LARGEST_REPLY = 128 * 2**20
_SLICE = 256


class ReplyTooLarge(Exception):
    def __init__(self) -> None:
        super().__init__(f"the reply is larger than {LARGEST_REPLY / 2**20:g} MiB, the most that trialrun reads")


def limited(response: Any) -> Iterator[bytes]:
    """The decoded body of an httpx or httpx2 response. Past the limit, it hangs up and raises `ReplyTooLarge`."""
    try:
        size = _Size(response)
        source = _rebuilt(response, _sliced(response)) if _inflates_at_once(response) else response
        for chunk in source.iter_bytes():
            size.add(chunk)
            yield chunk
    except ReplyTooLarge:
        response.close()
        raise


async def alimited(response: Any) -> AsyncIterator[bytes]:
    try:
        size = _Size(response)
        source = _rebuilt(response, _asliced(response)) if _inflates_at_once(response) else response
        async for chunk in source.aiter_bytes():
            size.add(chunk)
            yield chunk
    except ReplyTooLarge:
        await response.aclose()
        raise


class _Size:
    def __init__(self, response: Any) -> None:
        self._bytes = 0
        declared = response.headers.get("content-length", "")
        if declared.isdecimal() and int(declared) > LARGEST_REPLY:
            raise ReplyTooLarge

    def add(self, chunk: bytes) -> None:
        self._bytes += len(chunk)
        if self._bytes > LARGEST_REPLY:
            raise ReplyTooLarge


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
