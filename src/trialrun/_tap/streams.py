"""The bodies of the responses that the tap hands to httpx and httpx2."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from trialrun._protocols.responses import Response

if TYPE_CHECKING:
    from trialrun._pipeline.tee import Relay


def ready_response(httpx: Any, response: Response) -> Any:
    stream = stream_types(httpx).ready(response.payload.chunks())
    return httpx.Response(response.status, headers=response.headers, stream=stream)


@functools.cache
def stream_types(httpx: Any) -> SimpleNamespace:
    """Body streams made from the caller's own library: httpx and httpx2 each accept only their own base classes."""

    class Ready(httpx.SyncByteStream, httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, chunks: list[bytes]) -> None:
            self._chunks = chunks

        def __iter__(self) -> Iterator[bytes]:
            return iter(self._chunks)

        async def __aiter__(self) -> AsyncIterator[bytes]:
            for chunk in self._chunks:
                yield chunk

    class Sync(httpx.SyncByteStream):  # type: ignore[misc]
        def __init__(self, relay: Relay) -> None:
            self._relay = relay

        def __iter__(self) -> Iterator[bytes]:
            return self._relay.pass_on()

        def close(self) -> None:
            self._relay.upstream.close()
            self._relay.caller_left()

    class Async(httpx.AsyncByteStream):  # type: ignore[misc]
        def __init__(self, relay: Relay) -> None:
            self._relay = relay

        def __aiter__(self) -> AsyncIterator[bytes]:
            return self._relay.apass_on()

        async def aclose(self) -> None:
            await self._relay.upstream.aclose()
            self._relay.caller_left()

    return SimpleNamespace(ready=Ready, sync=Sync, async_=Async)
