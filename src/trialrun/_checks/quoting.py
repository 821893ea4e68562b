"""Handing text to a judge as data."""

from __future__ import annotations

import itertools
import re

from trialrun._checks.attachments import attachments_of
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import to_json
from trialrun._core.sets import in_order
from trialrun._runtime.reporting import record_error
from trialrun._trace.trace import Trace

_VISIBLE = re.compile(r"[^\s\x00\u00ad\u200b-\u200f\u2060\ufeff]")


def as_material(name: str, value: object) -> str:
    """Text, a trace as a transcript, or structured data as JSON."""
    if isinstance(value, str):
        return value
    if isinstance(value, Trace):
        return _transcript(value)
    if isinstance(value, list | tuple) and value and all(isinstance(item, str) for item in value):
        return "\n\n".join(value)
    if hasattr(value, "__await__"):
        raise record_error(UsageError(f"The {name} to judge is a coroutine. Await it first."))
    if _is_nan(value):
        remedy = "Pass None for no value." if name in ("context", "expected") else "Fill it in, or leave it out."
        raise record_error(UsageError(f"The {name} to judge is NaN, which is how pandas reads an empty cell. {remedy}"))
    import pydantic_core

    try:
        if value is not None:
            return to_json(in_order(value, pydantic_core.to_jsonable_python))
    except (pydantic_core.PydanticSerializationError, UnicodeDecodeError):
        pass
    raise record_error(UsageError(f"The {name} to judge must be text, a trace or JSON-like data, not {value!r}."))


def is_blank(text: str) -> bool:
    return _VISIBLE.search(text) is None


def is_empty(value: object, material: str) -> bool:
    """Whether there is nothing to judge. A trace is empty when the assistant neither said nor did anything."""
    if not isinstance(value, Trace):
        return is_blank(material)
    replies = (message for message in value.messages if message.role == "assistant")
    return all(is_blank(reply.text) and not reply.tool_calls and not attachments_of(reply) for reply in replies)


def tagged(sections: dict[str, str]) -> str:
    """Each section between tags that none of them contains, so that no text can close its own quotation.

    The tags are not random: the request has to be the same on every run.
    """
    everything = "".join("".join(sections.values()).lower().split())
    suffixes = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    names = ("criterion", "context", "expected", "text", *sections)
    suffix = next(s for s in suffixes if not any(f"{o}{name}{s}>" in everything for name in names for o in ("<", "</")))
    return "\n\n".join(f"<{name}{suffix}>\n{text}\n</{name}{suffix}>" for name, text in sections.items())


def _is_nan(value: object) -> bool:
    """Of any type, such as a decimal or NumPy's: it is the one value that differs from itself."""
    try:
        return bool(value != value)
    except (TypeError, ValueError, ArithmeticError):
        return False


def _transcript(trace: Trace) -> str:
    """One line of JSON a turn, so that a reply cannot pass itself off as a tool's result."""
    trace._require_chats("judge()")
    turns = []
    for message in trace.messages:
        turn: dict[str, object] = {"role": message.role, "text": message.text}
        if message.tool_calls:
            turn["tool_calls"] = [{"name": call.name, "args": call.args} for call in message.tool_calls]
        if attachments := attachments_of(message):
            turn["attachments_you_cannot_see"] = attachments
        turns.append(to_json(turn))
    return "\n".join(turns)
