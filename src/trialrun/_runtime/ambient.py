"""Values that reach code we don't own, across tasks and threads."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Generic, TypeVar

from trialrun._runtime.lanes import carried_in_lanes, current_lane

T = TypeVar("T")


class _Entry(Generic[T]):
    __slots__ = ("open", "value")

    def __init__(self, value: T) -> None:
        self.value = value
        self.open = True


class Ambient(Generic[T]):
    """The innermost open value of this context, or else of the process.

    A context variable alone misses plain threads, and tasks or servers that started before the value was set.
    Their calls would escape the tap, so they get the value that was opened last. Code in a lane does not, since
    that value may be another trial's.
    """

    def __init__(self, name: str) -> None:
        self._inherited: ContextVar[tuple[_Entry[T], ...]] = ContextVar(f"trialrun.{name}", default=())
        self._open: list[_Entry[T]] = []
        carried_in_lanes.append(self._inherited)

    def get(self) -> T | None:
        for entry in reversed(self._inherited.get()):
            if entry.open:
                return entry.value
        return None if current_lane() is not None else next((entry.value for entry in self._open[-1:]), None)

    @contextmanager
    def using(self, value: T) -> Iterator[T]:
        entry = _Entry(value)
        self._inherited.set((*(outer for outer in self._inherited.get() if outer.open), entry))
        self._open.append(entry)
        try:
            yield value
        finally:
            # No ContextVar.reset: a fixture may be torn down in another context than it was set up in.
            entry.open = False
            self._open.remove(entry)
