"""Keeping apart the trials that overlap in one process, and following each into the threads that it starts."""

from __future__ import annotations

import functools
import threading
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")


class Lane:
    """One overlapping trial. Code in a lane sees only what that trial, or a wider fixture, has set."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.is_open = True
        # Nobody waits for its result any more, so it must not go on spending.
        self.is_abandoned = False
        self.checks_shown: deque[Any] = deque(maxlen=16)
        # What an object that all trials share remembers of its use in this one.
        self.latest: dict[object, Any] = {}


open_lanes: list[Lane] = []
_lane: ContextVar[Lane | None] = ContextVar("trialrun.lane", default=None)
# What a new thread takes from its starter: always, and only in a lane.
always_carried: list[ContextVar[Any]] = [_lane]
carried_in_lanes: list[ContextVar[Any]] = []


def enter_lane(lane: Lane) -> None:
    follow_into_threads()
    open_lanes.append(lane)
    _lane.set(lane)


def close_lane(lane: Lane) -> None:
    lane.is_open = False
    open_lanes.remove(lane)


def current_lane() -> Lane | None:
    lane = _lane.get()
    return lane if lane is not None and (lane.is_open or lane.is_abandoned) else None


@functools.cache
def follow_into_threads() -> None:
    """Python gives a new thread, or a pool's job, an empty context."""
    from concurrent.futures import ThreadPoolExecutor

    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_with_values(thread: threading.Thread) -> None:
        if any((values := _carried()).values()):
            thread.run = functools.partial(_with, values, thread.run)  # type: ignore[method-assign]
        start(thread)

    @functools.wraps(submit)
    def submit_with_values(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Even with nothing set, since the pool's thread may have been started by another caller.
        return submit(pool, functools.partial(_with, _carried(), job), *args, **kwargs)

    threading.Thread.start = start_with_values  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_with_values  # type: ignore[method-assign, assignment]


def _carried() -> dict[ContextVar[Any], Any]:
    in_lane = current_lane() is not None
    return {var: var.get() for var in always_carried} | {var: var.get() if in_lane else () for var in carried_in_lanes}


def _with(values: dict[ContextVar[Any], Any], job: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    __tracebackhide__ = True
    for var, value in values.items():
        var.set(value)
    return job(*args, **kwargs)
