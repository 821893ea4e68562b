"""What a session needs from each way of reaching a server."""

from __future__ import annotations

from abc import ABC, abstractmethod
from asyncio import AbstractEventLoop
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

# The SDK's stream of messages from the server, and its stream of messages to it.
Streams = tuple[Any, Any]
# Ends the session, with the rest of a sentence that begins "The MCP server ...".
Lose = Callable[[str], None]


class BrokenProtocolError(Exception):
    """Its message is the rest of a sentence that begins "The MCP server ..."."""


class Transport(ABC):
    """One connection, used once."""

    # The server is stuck or nobody is waiting for it, so closing gives it no time to finish.
    in_a_hurry = False
    # The event loop that it needs, where the user's choice may not do.
    loop_type: type[AbstractEventLoop] | None = None

    @abstractmethod
    def open(self, lose: Lose) -> AbstractAsyncContextManager[Streams]: ...

    def seconds_to_close(self) -> float:
        """How long to wait for it. This is longer than a child process can take to end."""
        return 10.0

    def fate(self) -> str | None:
        """Once closed: how the server ended, if that explains a failure better than the lost connection does."""
        return None

    def evidence(self) -> str:
        """Once closed: whatever else would help to find the cause."""
        return ""


def root_cause(error: BaseException) -> BaseException:
    """The exception inside the groups that the SDK's task groups wrap it in."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
