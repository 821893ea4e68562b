"""Budgets, steps and tracers: nested blocks that follow their code into the tasks and threads it starts.

Unlike an `Ambient`, a scope never reaches other code, so concurrent requests of a server can each have their own.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

# Each entry holds its scope until the block ends, and is then emptied, also for the tasks that inherited it.
_Entries = tuple[list[object], ...]
_entries: ContextVar[_Entries] = ContextVar("trialrun.scopes", default=())


# Those that a test's fixtures opened. An async plugin may run the test in a context that was copied before them.
_of_fixtures: list[list[object]] = []
_opened_in_setup: list[list[list[object]]] = []


def open_scopes(kind: type[T]) -> list[T]:
    """Outermost first, each once."""
    entries = (*_of_fixtures, *_entries.get())
    found = {id(scope): scope for entry in entries for scope in entry[:1] if isinstance(scope, kind)}
    return list(found.values())


@contextmanager
def scoped(scope: object) -> Iterator[None]:
    _follow_into_threads()
    entry = [scope]
    _entries.set((*filter(None, _entries.get()), entry))
    for opened in _opened_in_setup[-1:]:
        opened.append(entry)
    try:
        yield
    finally:
        entry.clear()


@contextmanager
def setting_up_fixtures() -> Iterator[None]:
    """Scopes that are opened now, and left open, reach the whole process."""
    _of_fixtures[:] = filter(None, _of_fixtures)
    _opened_in_setup.append([])
    try:
        yield
    finally:
        _of_fixtures.extend(filter(None, _opened_in_setup.pop()))


@functools.cache
def _follow_into_threads() -> None:
    """Python gives a new thread, or a pool's job, an empty context."""
    from concurrent.futures import ThreadPoolExecutor

    start = threading.Thread.start
    submit: Callable[..., Any] = ThreadPoolExecutor.submit

    @functools.wraps(start)
    def start_in_scope(thread: threading.Thread) -> None:
        if entries := tuple(filter(None, _entries.get())):
            thread.run = functools.partial(_within, entries, thread.run)  # type: ignore[method-assign]
        start(thread)

    @functools.wraps(submit)
    def submit_in_scope(pool: ThreadPoolExecutor, job: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Even with no scope open, since the pool's thread may have been started inside another caller's.
        entries = tuple(filter(None, _entries.get()))
        return submit(pool, functools.partial(_within, entries, job), *args, **kwargs)

    threading.Thread.start = start_in_scope  # type: ignore[method-assign, assignment]
    ThreadPoolExecutor.submit = submit_in_scope  # type: ignore[method-assign, assignment]


def _within(entries: _Entries, job: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
    __tracebackhide__ = True
    _entries.set(entries)
    return job(*args, **kwargs)
