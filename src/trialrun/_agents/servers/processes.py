"""Starting a server's process so that everything it starts can be ended with it."""

from __future__ import annotations

import asyncio
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TextIO, cast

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


def for_windows(program: str, env: dict[str, str], cwd: str | None) -> tuple[str, dict[str, str]]:
    """Windows looks for a program in our folder and PATH, not the child's, and ignores the case of variables' names."""
    last_spellings = {name.upper(): name for name in env}
    path = env[last_spellings["PATH"]] if "PATH" in last_spellings else None
    if Path(program).name != program:
        program = str(Path(cwd or "", program).absolute())
    return shutil.which(program, path=path) or program, {name: env[name] for name in last_spellings.values()}


if sys.platform == "win32":
    from mcp.os.win32 import utilities

    # Some libraries have their users select the other loop, which cannot run a process.
    LOOP_TYPE: type[asyncio.AbstractEventLoop] | None = asyncio.ProactorEventLoop

    async def spawn(command: list[str], env: dict[str, str], cwd: str | None) -> Process:
        program, env = for_windows(command[0], env, cwd)
        program = utilities.get_windows_executable_command(program)
        # The SDK hands stderr to anyio unread, and gives another kind of process only on the other loop.
        stderr = cast("TextIO", subprocess.PIPE)
        return cast("Process", await utilities.create_windows_process(program, command[1:], env, stderr, cwd))

    async def end_tree(process: Process) -> None:
        await utilities.terminate_windows_process_tree(process)

else:
    LOOP_TYPE: type[asyncio.AbstractEventLoop] | None = None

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
