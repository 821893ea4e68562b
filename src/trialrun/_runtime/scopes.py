"""Budgets, steps and tracers: nested blocks that follow their code into the tasks and threads it starts.

Unlike an `Ambient`, a scope never reaches other code, so concurrent requests of a server can each have their own.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from trialrun._runtime.lanes import always_carried, current_lane, follow_into_threads

T = TypeVar("T")

# Each entry holds its scope until the block ends, and is then emptied, also for the tasks that inherited it.
_Entries = tuple[list[object], ...]
_entries: ContextVar[_Entries] = ContextVar("trialrun.scopes", default=())
always_carried.append(_entries)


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
    follow_into_threads()
    entry = [scope]
    _entries.set((*filter(None, _entries.get()), entry))
    if _opened_in_setup and current_lane() is None:
        _opened_in_setup[-1].append(entry)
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
