"""What a layout's reader makes of one item of an export."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from trialrun._core.errors import UsageError
from trialrun._core.messages import Message, Tool, ToolCall
from trialrun._core.usage import Usage

# By the word that a library writes in the place of every message.
HOW_TO_UNMASK = {
    "[REDACTED]": "In Strands, take gen_ai_unredacted_attributes out of OTEL_SEMCONV_STABILITY_OPT_IN.",
    "redacted-by-litellm": "In LiteLLM, unset turn_off_message_logging, mask_input and mask_output.",
}


@dataclass
class Exchange:
    """Messages in order, of which the last `replies` are what the model answered.

    `tools` is None when they are unknown. `incomplete` says, by position, why a reply may hide a tool call.
    """

    messages: list[Message] = field(default_factory=list)
    replies: int = 0
    tools: list[Tool] | None = None
    incomplete: dict[int, str] = field(default_factory=dict)

    @property
    def sent(self) -> list[Message]:
        return self.messages[: len(self.messages) - self.replies]

    @property
    def got(self) -> list[Message]:
        return self.messages[len(self.messages) - self.replies :]


@dataclass(kw_only=True)
class Record:
    """Leave empty what the export does not say. A record takes its conversation and its agent from those above it."""

    conversation_id: str = ""
    # What to call a conversation that starts here and has no id. Unlike an id, it joins nothing.
    name: str = ""
    # Without a conversation id, records of two users are never joined.
    user_id: str = ""
    trace_id: str = ""
    span_id: str = ""
    parent_id: str = ""
    # In seconds since 1970.
    start: float = 0.0
    end: float = 0.0
    agent: str | None = None
    error: str | None = None
    # Why its content is missing, and how to get it. Checks refuse the whole conversation with these sentences.
    hidden: str | None = None
    # It only adds detail to a conversation that other records show, and is dropped if there is none.
    is_detail: bool = False
    # Readers leave this to their caller.
    line: int = 0


@dataclass(kw_only=True)
class Span(Record):
    """Any other step, kept for those below it. All calls below one that `is_run`, as an agent's is, belong together.

    One that is `hidden` stands for the model calls of its trace, if the export has none of them.
    """

    is_run: bool = False


@dataclass(kw_only=True)
class ModelCall(Record):
    exchange: Exchange = field(default_factory=Exchange)
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    cost: float | None = None
    finish_reason: str = ""
    response_id: str = ""
    # The response that it goes on from, where the provider keeps the history.
    previous_response_id: str = ""
    # The conversation in which the provider keeps the history. An application's own may span several of these.
    thread_id: str = ""
    # Its trace id is known to cover the whole conversation, so no call of another trace continues it.
    stays_in_trace: bool = False


@dataclass(kw_only=True)
class CallContent(Record):
    """Messages of the model call with the same span id, which were logged apart from it."""

    exchange: Exchange


@dataclass(kw_only=True)
class ToolRun(Record):
    """`call` has the name, and the arguments, id and result if they are known.

    `hidden` only counts if no reply in the conversation shows the call.
    """

    call: ToolCall


@dataclass(kw_only=True)
class Dialogue(Record):
    """A whole conversation."""

    exchange: Exchange


@dataclass(kw_only=True)
class LooseMessages(Record):
    """Some messages, as they were written, of a conversation that may have more elsewhere in the file."""

    messages: list[object]


class UnreadableError(UsageError):
    """For an item whose ids can be read, but not its content. `stand_in` has those ids."""

    def __init__(self, message: str, stand_in: Record) -> None:
        super().__init__(message)
        self.stand_in = stand_in


def number(value: Any) -> float | None:
    """Decimals and 64-bit counts are exported as text."""
    with suppress(TypeError, ValueError, OverflowError):
        if 0 <= (found := float(value)) < math.inf:
            return found
    return None


def seconds(time: object) -> float:
    """An ISO 8601 time, or a count since 1970 in any unit from seconds to nanoseconds. It is 0 if there is none."""
    time = time.strip() if isinstance(time, str) else time
    if time is None or time == "":
        return 0.0
    try:
        if isinstance(time, str) and not time.replace(".", "", 1).isdigit():
            moment = datetime.fromisoformat(time)
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        count = float(str(time))
    except ValueError:
        count = -1
    if not 0 <= count < 1e20:
        raise UsageError(f"{str(time)[:40]!r} is not a time, so the order of the calls is unknown. Export it again.")
    return count / next(unit for unit in (1, 1e3, 1e6, 1e9) if count / unit < 1e11)
