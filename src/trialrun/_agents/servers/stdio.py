"""A server as a child process.

The SDK's own stdio transport hides the process, so it can neither report an exit code nor end what the server left
running. This one carries the SDK's messages over a process of ours.
"""

from __future__ import annotations

import math
import sys
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from anyio.abc import ByteReceiveStream, ByteSendStream, Process
from anyio.streams.buffered import BufferedByteReceiveStream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import JSONRPCMessage
from pydantic import TypeAdapter, ValidationError

from trialrun._agents.servers.processes import LOOP_TYPE, end_tree, spawn, wait_until
from trialrun._agents.servers.transport import Lose, Streams, Transport
from trialrun._core.checks import quote
from trialrun._core.redaction import redact
from trialrun._core.text import indented, shorten
from trialrun._runtime.reporting import warn

_SECONDS_TO_EXIT = 2.0
_STDERR_LINES = 30
_PIPE_ERRORS = (anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)
_message: TypeAdapter[Any] = TypeAdapter(JSONRPCMessage)


class Stdio(Transport):
    loop_type = LOOP_TYPE

    def __init__(self, command: list[str], env: dict[str, str], cwd: str | None) -> None:
        self._command, self._env, self._cwd = command, env, cwd
        self._was_run = False
        self._exit_code: int | None = None
        self._stderr: deque[str] = deque(maxlen=_STDERR_LINES)
        self._stderr_ended = False
        self._stray_output = ""

    @asynccontextmanager
    async def open(self, lose: Lose) -> AsyncIterator[Streams]:
        try:
            process = await spawn(self._command, get_default_environment() | self._env, self._cwd)
        except OSError as error:
            lose(f"could not be run ({error})")
            raise
        self._was_run = True
        assert process.stdin
        assert process.stdout
        assert process.stderr
        to_session, from_server = anyio.create_memory_object_stream[SessionMessage](math.inf)
        to_server, from_session = anyio.create_memory_object_stream[SessionMessage](math.inf)
        async with process, to_session, from_server, to_server, from_session, anyio.create_task_group() as tasks:
            tasks.start_soon(self._read_messages, process.stdout, to_session, lose)
            tasks.start_soon(self._read_stderr, process.stderr)
            tasks.start_soon(_write_messages, from_session, process.stdin)
            tasks.start_soon(_notice_exit, process, lose)
            try:
                yield from_server, to_server
            finally:
                with anyio.CancelScope(shield=True):
                    await self._shut_down(process, process.stdin)
                tasks.cancel_scope.cancel()

    def fate(self) -> str | None:
        if self._exit_code is None:
            return None
        return f"exited with code {self._exit_code}"

    def evidence(self) -> str:
        if not self._was_run:
            return "Check command= and cwd=."
        stderr = "\n".join(shorten(line, 500) for line in self._stderr).strip("\n")
        parts = [f"Its stderr ends:\n{indented(stderr)}" if stderr else "It wrote nothing to stderr."]
        if self._stray_output:
            parts.append(quote("Its stdout, which is only for MCP messages, held", self._stray_output))
        return "\n".join(parts)

    async def _shut_down(self, process: Process, stdin: ByteSendStream) -> None:
        """The specification's order: close its input, wait, then signal."""

        def has_exited() -> bool:
            return process.returncode is not None

        if not self.in_a_hurry:
            with anyio.move_on_after(_SECONDS_TO_EXIT), suppress(*_PIPE_ERRORS):
                await stdin.aclose()
            await wait_until(lambda: has_exited() or self.in_a_hurry, _SECONDS_TO_EXIT)
        self._exit_code = process.returncode
        await end_tree(process)
        await wait_until(lambda: has_exited() and self._stderr_ended, _SECONDS_TO_EXIT)

    async def _read_messages(
        self, stdout: ByteReceiveStream, to_session: MemoryObjectSendStream[SessionMessage], lose: Lose
    ) -> None:
        async for line in _lines(stdout):
            try:
                with suppress(*_PIPE_ERRORS):
                    await to_session.send(SessionMessage(_message.validate_json(line)))
            except ValidationError:
                self._note_stray(line, lose)
        lose("closed its stdout")

    def _note_stray(self, line: str, lose: Lose) -> None:
        if '"jsonrpc"' in line:
            # It was meant as a message, so some request would wait for it in vain.
            self._stray_output, self.in_a_hurry = line, True
            lose("sent a message that cannot be read")
        elif line.strip() and not self._stray_output:
            self._stray_output = line
            with suppress(Warning):
                warn(f"An MCP server printed {shorten(redact(line), 80)!r} to stdout, which breaks strict clients.")

    async def _read_stderr(self, stderr: ByteReceiveStream) -> None:
        async for line in _lines(stderr):
            self._stderr.append(redact(line))
            # pytest shows it beside a failure. It is where servers log why a tool crashed.
            with suppress(ValueError, OSError):
                print(self._stderr[-1], file=sys.stderr)
        self._stderr_ended = True


async def _notice_exit(process: Process, lose: Lose) -> None:
    """Its stdout stays open for as long as any child of its own holds it."""
    await wait_until(lambda: process.returncode is not None, math.inf)
    lose("exited")


async def _write_messages(from_session: MemoryObjectReceiveStream[SessionMessage], stdin: ByteSendStream) -> None:
    async for each in from_session:
        with suppress(*_PIPE_ERRORS):
            await stdin.send(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")


async def _lines(pipe: ByteReceiveStream) -> AsyncIterator[str]:
    buffered = BufferedByteReceiveStream(pipe)
    with suppress(anyio.IncompleteRead, *_PIPE_ERRORS):
        while True:
            yield (await buffered.receive_until(b"\n", sys.maxsize)).decode("utf-8", "replace").removesuffix("\r")
    if buffered.buffer:
        yield buffered.buffer.decode("utf-8", "replace")
