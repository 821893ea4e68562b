"""Calling a function of the user's, sync or async, where they would expect it to run: in their own thread."""

from __future__ import annotations

import asyncio
import inspect
import math
import threading
import weakref
from collections.abc import Awaitable
from typing import Any

import anyio

from trialrun._agents.clock import OutOfTimeError
from trialrun._runtime.awaiting import context_for_a_loop, resolve

_this_thread = threading.local()


async def finish(returned: Any, within: float = math.inf) -> Any:
    """What a function returned, awaited for up to `within` seconds if need be."""
    if not inspect.isawaitable(returned):
        return returned
    if _loop_is_running():
        return await resolve(_limited(returned, within))
    return _lent_loop().run(_limited(returned, within), context=context_for_a_loop())


async def _limited(awaitable: Awaitable[Any], seconds: float) -> Any:
    with anyio.move_on_after(seconds):
        return await awaitable
    raise OutOfTimeError


def _loop_is_running() -> bool:
    try:
        anyio.get_cancelled_exc_class()
    except RuntimeError:
        return False
    return True


def _lent_loop() -> asyncio.Runner:
    """One for the life of the thread, since an HTTP client that tools share is tied to the loop it first ran on."""
    if not hasattr(_this_thread, "runner"):
        # With a factory, the runner leaves the thread's current loop alone.
        _this_thread.runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        weakref.finalize(_this_thread.runner, _this_thread.runner.get_loop().close)
    runner: asyncio.Runner = _this_thread.runner
    return runner
