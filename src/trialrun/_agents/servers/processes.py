"""Starting a server's process so that everything it starts can be ended with it."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio.abc import Process

_POLL_SECONDS = 0.01
_SECONDS_BEFORE_KILL = 1.0


async def wait_until(is_done: Callable[[], bool], seconds: float) -> bool:
    """Polls, because `Process.wait` also waits for the pipes, which a grandchild may hold open."""
    with anyio.move_on_after(seconds):
        while not is_done():
            await anyio.sleep(_POLL_SECONDS)
    return is_done()


if sys.platform == "win32":
    from mcp.os.win32 import utilities

    async def spawn(command: list[str], env: dict[str, str], cwd: str | None) -> Process:
        program = utilities.get_windows_executable_command(command[0])
        return await utilities.create_windows_process(program, command[1:], env, subprocess.PIPE, cwd)

    async def end_tree(process: Process) -> None:
        await utilities.terminate_windows_process_tree(process)

else:

    async def spawn(command: list[str], env: dict[str, str], cwd: str | None) -> Process:
        return await anyio.open_process(command, env=env, cwd=cwd, stderr=subprocess.PIPE, start_new_session=True)

    async def end_tree(process: Process) -> None:
        """The whole group, even when its leader has gone: npx and uvx run the real server as their child."""
        if _signal_group(process, signal.SIGTERM):
            await wait_until(lambda: not _signal_group(process, 0), _SECONDS_BEFORE_KILL)
            _signal_group(process, signal.SIGKILL)

    def _signal_group(process: Process, number: int) -> bool:
        # macOS answers "not permitted" for a group of zombies.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
            return True
        return False
