"""`load_traces`: the conversations in an export, of any size."""

from __future__ import annotations

import os
import pickle
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Generic, TypeVar, overload

from trialrun._cases.paths import source_of
from trialrun._cases.source import Source
from trialrun._core.errors import UsageError
from trialrun._core.text import plural
from trialrun._exports.assembly import assemble
from trialrun._exports.conversation import Conversation
from trialrun._exports.index import Index
from trialrun._exports.joining import Member, Place, join
from trialrun._exports.layouts import read_records, why_empty
from trialrun._exports.loaded_trace import LoadedTrace
from trialrun._exports.text import Progress
from trialrun._runtime.files import locate
from trialrun._trace.trace import Trace

T = TypeVar("T")
# Enough for the tests that run at once, each of which looks at its conversation many times.
_KEPT_IN_MEMORY = 16


def load_traces(path: str | os.PathLike[str]) -> Sequence[Trace]:
    """A `Trace` for each conversation in an export, in the order in which they began. No model is called.

    It reads OTLP JSON, exports of Langfuse, LangSmith and Phoenix, JSON or JSONL of messages, and the files of
    `Tracer`. A relative `path` is relative to the calling file. A record that cannot be read raises `UsageError` with
    its line. The file may be of any size: a trace is read from a temporary index when it is used.
    """
    __tracebackhide__ = True
    try:
        conversations = read_conversations(locate(path, sys._getframe(1), "export"))
    except UsageError as error:
        raise error.with_traceback(None) from None
    read = lru_cache(_KEPT_IN_MEMORY)(conversations.__getitem__)

    def trace(position: int) -> Trace:
        name, line = conversations.name_and_line(position)
        return LoadedTrace(name, f"{conversations.source.name}, line {line}", partial(read, position))

    return _OnDemand(len(conversations), trace, conversations.source)


def read_conversations(path: Path, progress: Progress | None = None, *, keep_going: bool = False) -> Conversations:
    """`progress` is called with the number of further bytes that have been read.

    With `keep_going`, a record whose ids can be read but whose content cannot only makes its conversation `hidden`.
    """
    source, index = source_of(path), Index()
    try:
        read_records(path, source, index, progress or (lambda count: None), keep_going=keep_going)
        if not (count := join(index)):
            raise source.error(None, why_empty(index))
    except BaseException as error:
        index.close()
        if isinstance(error, sqlite3.OperationalError):
            remedy = "It needs about as much room as the file, so free some, or set TMPDIR to a larger disk."
            raise source.error(None, f"its temporary index could not be written: {error}. {remedy}") from None
        raise
    return Conversations(index, count, source)


class _OnDemand(Sequence[T], Generic[T]):
    def __init__(self, count: int, make: Callable[[int], T], source: Source) -> None:
        self._positions = range(count)
        self._make = make
        self._source = source

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, position: int) -> T: ...
    @overload
    def __getitem__(self, position: slice) -> list[T]: ...
    def __getitem__(self, position: int | slice) -> T | list[T]:
        if isinstance(position, slice):
            return list(map(self._make, self._positions[position]))
        if not -len(self) <= position < len(self):
            raise IndexError(f"{self._source.name} holds {plural(len(self), 'conversation')}")
        return self._make(self._positions[position])

    def __iter__(self) -> Iterator[T]:
        return map(self._make, self._positions)

    def __repr__(self) -> str:
        return f"<{plural(len(self), 'conversation')} from {self._source.name}>"


class Conversations(_OnDemand[Conversation]):
    def __init__(self, index: Index, count: int, source: Source) -> None:
        super().__init__(count, partial(self._read, index, source), source)
        self.source = source
        self._index = index
        self.close = index.close

    def name_and_line(self, position: int) -> tuple[str, int]:
        return _listed(self._index, position)[1:]

    def ids(self) -> Iterator[str]:
        return (self.name_and_line(position)[0] for position in self._positions)

    def number(self, position: int) -> str:
        """What `trialrun capture` lists it as. In a joined log it is that of its first record, with `+` for more."""
        if self.records is None:
            return str(position + 1)
        query = "SELECT min(n), count(*) FROM members WHERE root = ?"
        ((first, count),) = self._index.rows(query, _listed(self._index, position)[0])
        return f"{first}{'+' * (count > 1)}"

    def holding(self, record: int) -> int:
        """The position of the conversation that the record with this number is in."""
        query = "SELECT position - 1 FROM conversations JOIN members USING (root) WHERE n = ?"
        position: int = self._index.rows(query, record)[0][0]
        return position

    @cached_property
    def records(self) -> Conversations | None:
        """Each record by itself, if all are lists of messages and some were joined by an id.

        The first release joined none, so users' commands name a conversation of such a log by its record's number.
        """
        kinds = "SELECT DISTINCT kind FROM heads"
        is_a_joined_log = len(self) < self._index.size and self._index.rows(kinds) == [("dialogue",)]
        return _Records(self._index, self._index.size, self.source) if is_a_joined_log else None

    @staticmethod
    def _read(index: Index, source: Source, position: int) -> Conversation:
        root, name, line = _listed(index, position)
        rows = index.rows("SELECT n, place FROM members JOIN heads USING (n) WHERE root = ? ORDER BY start, n", root)
        return assemble((Member(n, index.record(n), pickle.loads(place)) for n, place in rows), name, line, source)


class _Records(Conversations):
    @staticmethod
    def _read(index: Index, source: Source, position: int) -> Conversation:
        number = position + 1
        record = index.record(number)
        return assemble([Member(number, record, Place())], f"record-{number}", record.line, source)


def _listed(index: Index, position: int) -> tuple[int, str, int]:
    ((root, name, line),) = index.rows("SELECT root, id, line FROM conversations WHERE position = ?", position + 1)
    return root, pickle.loads(name), line
