"""Telling the layout of each item in an export, and putting what its reader gives in the index."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple

from trialrun._cases.source import Source, quoted
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject, as_object
from trialrun._exports import langfuse, langsmith, messages, otlp, phoenix, trace_files
from trialrun._exports.documents import Item, read_items
from trialrun._exports.exchanges import combined
from trialrun._exports.index import Index, Shelf
from trialrun._exports.limits import MAX_RECORD_CHARACTERS, TOO_DEEP, TOO_LARGE
from trialrun._exports.records import HOW_TO_UNMASK, CallContent, Exchange, ModelCall, Record, UnreadableError
from trialrun._exports.text import Progress
from trialrun._trace.layouts import read_transcript


class Layout(NamedTuple):
    recognises: Callable[[JsonObject], bool]
    # A `UsageError` from it is given the file and the line.
    read: Callable[[JsonObject], Iterable[Record]]


# The first that recognises an item reads it.
LAYOUTS = [
    Layout(otlp.recognises, otlp.read),
    Layout(phoenix.recognises, phoenix.read),
    Layout(langsmith.recognises, langsmith.read),
    Layout(langfuse.recognises, langfuse.read),
    Layout(messages.recognises, messages.read),
]
_NO_REPLY = "a model call has no reply and no error, so what it did is unknown. Export it with its output."


def read_records(path: Path, source: Source, index: Index, progress: Progress, *, keep_going: bool) -> None:
    layouts = [Layout(trace_files.recognises, partial(trace_files.read, earlier_lines=Shelf(index))), *LAYOUTS]
    loose = _Loose(source, index)
    for item in read_items(path, source, progress):
        value = item.value
        # A message can be a pair of role and text.
        if isinstance(value, list) and not (value and isinstance(value[0], str)):
            value = {"messages": value}
        layout = next((each for each in layouts if each.recognises(value)), None) if isinstance(value, dict) else None
        if layout is None:
            loose.add(item)
        else:
            loose.flush()
            _add(partial(layout.read, value), item.line, source, index, keep_going=keep_going)
    loose.flush()
    _attach_content(index)


def why_empty(index: Index) -> str:
    kinds = {kind for (kind,) in index.rows("SELECT DISTINCT kind FROM heads")}
    if "call" in kinds:
        return "it holds no model call that was answered. Give the trace of a run that got a reply."
    return f"it holds no messages, and no generation or other model call. {messages.WANTED}"


def _add(
    read: Callable[[], Iterable[Record]], line: int, source: Source, index: Index, *, keep_going: bool = False
) -> None:
    try:
        for record in read():
            record.line = line
            index.add(_checked(record))
    except UsageError as error:
        if not (keep_going and isinstance(error, UnreadableError)):
            raise source.error(line, str(error)) from None
        index.add(replace(error.stand_in, line=line, hidden=str(error)))
    except RecursionError:
        raise source.error(line, TOO_DEEP) from None


def _checked(record: Record) -> Record:
    if isinstance(record, ModelCall) and not (record.hidden or record.error or record.exchange.replies):
        record.hidden = _NO_REPLY
    elif isinstance(record, ModelCall) and not record.hidden and (mask := _mask_of(record.exchange)):
        record.hidden = (
            f"a model call has only {mask!r} for content, so what was said is unknown. {HOW_TO_UNMASK[mask]}"
        )
    return record


def _mask_of(exchange: Exchange) -> str | None:
    """It has to stand for a whole side, as one message may be a user's own, with its address or name blanked."""
    for side in (exchange.got, exchange.sent):
        if side and (mask := side[-1].text) in HOW_TO_UNMASK and all(each.text == mask for each in side):
            return mask
    return None


class _Loose:
    """Items that are single messages. Those of one list, or on lines that follow each other, are a conversation."""

    def __init__(self, source: Source, index: Index) -> None:
        self._source = source
        self._index = index
        self._items: list[Item] = []
        self._characters = 0
        self._list_number = 0
        self._conversation_id = ""

    def add(self, item: Item) -> None:
        # An application may put the id on some messages only.
        named = messages.conversation_id(as_object(item.value))
        if item.list_number != self._list_number or (named and self._conversation_id not in ("", named)):
            self.flush()
        self._list_number, self._conversation_id = item.list_number, named or self._conversation_id
        self._items.append(item)
        self._characters += item.characters
        # A large file of something else is refused at once, and for the right reason.
        if len(self._items) == 1 and not item.list_number:
            self._check(item)
        if self._characters > MAX_RECORD_CHARACTERS:
            self._check(self._items[0])
            raise self._source.error(self._items[0].line, TOO_LARGE)

    def flush(self) -> None:
        items, self._items, self._characters = self._items, [], 0
        if not items:
            return
        values, conversation_id = [item.value for item in items], self._conversation_id
        self._conversation_id = ""
        try:
            _add(partial(messages.read_loose, values, conversation_id), items[0].line, self._source, self._index)
        except UsageError:
            for item in items:
                self._check(item)
            raise

    def _check(self, item: Item) -> None:
        try:
            read_transcript([item.value])
        except UsageError as error:
            problem = str(error).removeprefix("messages[0] ")
            if problem.startswith("is "):
                problem = f"is not a message, a span or a call in a known layout. {messages.WANTED}"
            raise self._source.error(item.line, f"{quoted(item.value)} {problem}") from None


def _attach_content(index: Index) -> None:
    """Give each model call the messages that were logged apart from its span."""
    logged = "SELECT span, n FROM heads WHERE kind IN ('content', 'call') AND span IN ({}) ORDER BY span, start, n"
    rows = index.database.execute(logged.format("SELECT span FROM heads WHERE kind = 'content'"))
    for _, group in groupby(rows, key=itemgetter(0)):
        records = {n: index.record(n) for _, n in group}
        # An exporter that tries again sends them twice.
        parts = list(
            {
                (each.start, repr(each.exchange)): each for each in records.values() if isinstance(each, CallContent)
            }.values()
        )
        calls = {n: each for n, each in records.items() if isinstance(each, ModelCall)}
        first = parts[0]
        alone = ModelCall(trace_id=first.trace_id, span_id=first.span_id, start=first.start, line=first.line)
        for n, call in (calls or {min(records): alone}).items():
            if not call.exchange.replies:
                call.exchange = combined([part.exchange for part in parts], call.exchange.tools)
                call.hidden = next(
                    (part.hidden for part in parts if part.hidden),
                    None if call.exchange.replies or call.error else call.hidden,
                )
                index.put(n, _checked(call))
