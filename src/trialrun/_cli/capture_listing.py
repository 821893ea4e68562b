"""Opening an export for `trialrun capture`, and listing and finding its conversations."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click

from trialrun._authoring.redacting import blanked
from trialrun._authoring.tidying import why_untestable
from trialrun._cli.session import say
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import to_json
from trialrun._core.text import plural, printable, shorten
from trialrun._exports.conversation import Conversation
from trialrun._exports.load import Conversations, read_conversations

_MOST_LISTED = 30
# A bar is shown for about a second's work or more.
_MANY_BYTES = 5_000_000
_MANY_CONVERSATIONS = 500
_HEADINGS = ("No.", "Id", "Began (UTC)", "Turns", "Tools called", "Opening")
# A long list is printed as it is read, so its first rows set the widths.
_ROWS_MEASURED = 200
_DAY = 86_400
_YEAR_9999 = 253_370_764_800


@contextmanager
def opened(path: Path) -> Iterator[Conversations]:
    size = path.stat().st_size if path.is_file() else 0
    with _progress("Reading", size, is_long=size >= _MANY_BYTES) as advance:
        conversations = read_conversations(path, advance, keep_going=True)
    with closing(conversations):
        yield conversations


@contextmanager
def going_through(
    conversations: Conversations, positions: Sequence[int], label: str
) -> Iterator[Iterator[tuple[int, Conversation]]]:
    with _progress(label, len(positions), is_long=len(positions) >= _MANY_CONVERSATIONS) as advance:

        def each() -> Iterator[tuple[int, Conversation]]:
            for position in positions:
                yield position, conversations[position]
                advance(1)

        yield each()


@contextmanager
def _progress(label: str, length: int, *, is_long: bool) -> Iterator[Callable[[int], object]]:
    # Off a terminal, click would still print the label.
    if not (is_long and sys.stderr.isatty()):
        yield lambda count: None
        return
    with click.progressbar(length=length, label=label, file=sys.stderr) as bar:
        yield bar.update


def find(conversations: Conversations, which: str | None) -> tuple[Conversations, Sequence[int]]:
    """The positions of the one with this number, else of the one with this id, else of all that hold this text.

    They come with what they are positions in, as in a joined log a number stands for a single record.
    """
    everything = range(len(conversations))
    if which is None:
        return conversations, everything
    is_number = re.fullmatch(r"\s*[+-]?\d{1,20}\s*", which) is not None
    named = [position for position, name in enumerate(conversations.ids()) if name == which]
    numbered = conversations.records or conversations
    # The list writes no number as `007`, so that is an id if any conversation has it.
    if is_number and 0 < int(which) <= len(numbered) and not (named and which != str(int(which))):
        if named and (other := conversations.number(named[0])) != which:
            say(f"{which} is taken as a number in the list. The conversation with that id is number {other}.")
        elif conversations.records and "+" in (whole := conversations.number(conversations.holding(int(which)))):
            say(f"Record {int(which)} is taken by itself. For its whole conversation, pass --conversation {whole}.")
        return numbered, [int(which) - 1]
    if named:
        return conversations, named
    if conversations.records and re.fullmatch(r"\d{1,20}\+", which) and 0 < int(which[:-1]) <= len(numbered):
        return conversations, [conversations.holding(int(which[:-1]))]
    total = f"{conversations.source.name} holds {plural(len(conversations), 'conversation')}"
    # A number that is slightly too high must not pick a conversation that happens to mention it.
    if is_number:
        _show(conversations, everything[-_MOST_LISTED:])
        raise UsageError(f"{total}, and none has the number or id {which}. To search for it, add a word beside it.")
    with going_through(conversations, everything, "Searching") as each:
        found = [position for position, conversation in each if _holds(conversation, which.casefold())]
    if not found:
        raise UsageError(f"{total}, and none has the id or text {which!r}. See them all with --list.")
    return conversations, found


def _holds(conversation: Conversation, text: str) -> bool:
    """A system prompt is the same in all of them, so it is not searched."""
    said = [message for message in conversation.transcript if message.role != "system"]
    calls = (f"{call.name} {to_json(call.args)}" for message in said for call in message.tool_calls)
    places = itertools.chain([conversation.id], (message.text for message in said), calls)
    return any(text in place.casefold() for place in places)


def choose_one(conversations: Conversations, found: Sequence[int], which: str | None) -> int:
    if len(found) == 1:
        return found[0]
    _show(conversations, found[-_MOST_LISTED:])
    count = plural(len(found), "conversation") + (f" with {which!r}" if which else "")
    rest = f" These are the last {_MOST_LISTED}, and --list shows all." if len(found) > _MOST_LISTED else ""
    raise UsageError(
        f"{conversations.source.name} holds {count}.{rest} Choose one with --conversation and its number, id or "
        "text, or write them all with --cases FILE."
    )


def list_all(conversations: Conversations, found: Sequence[int]) -> None:
    try:
        _show(conversations, found)
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough.
        raise SystemExit(0) from None


def _show(conversations: Conversations, positions: Sequence[int]) -> None:
    hints: list[str] = []

    def rows() -> Iterator[tuple[str, ...]]:
        for position in positions:
            conversation = conversations[position]
            if conversation.hidden and not hints:
                hints.append(conversation.hidden)
            yield _row(conversations.number(position), conversation)

    rest = rows()
    first = [_HEADINGS, *itertools.islice(rest, _ROWS_MEASURED)]
    widths = [max(map(len, column)) for column in zip(*first, strict=True)]
    widths[0] = max(widths[0], len(conversations.number(positions[-1])))
    has_times = any(row[2] for row in first[1:]) or len(positions) > _ROWS_MEASURED
    for number, name, time, turns, tools, opening in itertools.chain(first, rest):
        times = [time.ljust(widths[2])] if has_times else []
        cells = [number.rjust(widths[0]), name.ljust(widths[1]), *times, turns.rjust(widths[3]), tools.ljust(widths[4])]
        say("  ".join([*cells, opening]))
    for hint in hints:
        say(f"The first with unknown content is in {hint}", err=True)


def _row(number: str, conversation: Conversation) -> tuple[str, ...]:
    # A start on the first day is no date: the export had no time, or only a time of day.
    is_dated = _DAY < conversation.start < _YEAR_9999
    began = f"{datetime.fromtimestamp(conversation.start, UTC):%Y-%m-%d %H:%M}" if is_dated else ""
    head = (number, _one_line(conversation.id, 100), began)
    if conversation.hidden:
        return *head, "?", "?", f"(unknown content, from line {conversation.line})"
    asked = [message.text for message in conversation.messages if message.role == "user"]
    names = dict.fromkeys(call.name for message in conversation.transcript for call in message.tool_calls)
    opening = _one_line(next(filter(str.strip, asked), ""), 60)
    opening += " (nothing to test)" if why_untestable(conversation) else ""
    return *head, str(len(asked)), _one_line(", ".join(names), 40) or "none", opening.strip()


def _one_line(text: str, limit: int) -> str:
    """A secret is blanked first, as its pattern may rest on the spaces."""
    return shorten(printable(" ".join(blanked(text).split())), limit)
