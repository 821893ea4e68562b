"""A server object in this process."""

from __future__ import annotations

import traceback
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import anyio
from mcp.shared.memory import create_client_server_memory_streams

from trialrun._agents.servers.processes import wait_until
from trialrun._agents.servers.transport import Lose, Streams, Transport, root_cause
from trialrun._core.text import indented

_SECONDS_TO_EXIT = 2.0
_SECONDS_TO_CANCEL = 1.0
_FRAMES_SHOWN = 3


class InMemory(Transport):
    def __init__(self, low_level_server: Any) -> None:
        self._server = low_level_server
        self._crash: BaseException | None = None
        self._ended = False

    @asynccontextmanager
    async def open(self, lose: Lose) -> AsyncIterator[Streams]:
        async with create_client_server_memory_streams() as (ours, theirs), anyio.create_task_group() as tasks:
            tasks.start_soon(self._serve, theirs, lose)
            try:
                yield ours
            finally:
                # The end of its input lets the server's lifespan finish by itself.
                await ours[1].aclose()
                await wait_until(lambda: self._ended or self.in_a_hurry, _SECONDS_TO_EXIT)
                tasks.cancel_scope.cancel()

    def seconds_to_close(self) -> float:
        """A sync tool that is stuck cannot be stopped, only left behind."""
        return _SECONDS_TO_CANCEL if self.in_a_hurry else super().seconds_to_close()

    def fate(self) -> str | None:
        return None if self._crash is None else f"raised {self._crash!r}"

    def evidence(self) -> str:
        if self._crash is None:
            return ""
        return indented("".join(traceback.format_exception(self._crash, limit=-_FRAMES_SHOWN, chain=False)).rstrip())

    async def _serve(self, streams: Streams, lose: Lose) -> None:
        try:
            await self._server.run(*streams, self._server.create_initialization_options())
        except anyio.get_cancelled_exc_class():
            raise
        except BaseException as error:
            self._crash = root_cause(error)
        self._ended = True
        lose("stopped")
