"""Turning a call into what its caller asked for: text, or an instance of a type."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from trialrun._core.calls import Call
from trialrun._core.errors import ParseError
from trialrun._core.text import shorten
from trialrun._core.usage import Usage

if TYPE_CHECKING:
    from trialrun._models.structured import Shape


# A refusal is text, and would pass for the value of `str | None`.
_OUTSIDE_THE_SCHEMA = ("content_filter", "schema_enforcement_failed")


class Completion(str):
    """A reply's text. `cost` is in USD, or None when unknown."""

    usage: Usage
    cost: float | None
    finish_reason: str


def shape_for(returns: object) -> Shape | None:
    """None for plain text, which needs no pydantic."""
    if returns is None or returns is str:
        return None
    from trialrun._models.structured import shape_of

    return shape_of(returns)


def read_result(call: Call, shape: Shape | None) -> Any:
    text = call.reply.text
    if call.finish_reason == "length" and (shape is not None or not text.strip()):
        raise ParseError(cut_off_message(call), reply=text)
    if shape is not None and call.finish_reason in _OUTSIDE_THE_SCHEMA:
        why = f"{call.model} did not answer in the form asked for (finish_reason: {call.finish_reason})"
        raise ParseError(f"{why}: {shorten(repr(text), 200)}", reply=text)
    if shape is not None:
        return shape.read(text)
    completion = Completion(text)
    completion.usage, completion.cost, completion.finish_reason = call.usage, call.cost, call.finish_reason
    return completion


def cut_off_message(call: Call) -> str:
    spent = f" It spent {call.usage.reasoning_tokens:,} tokens on reasoning." if call.usage.reasoning_tokens else ""
    return f"The token limit cut off the reply from {call.model} (finish_reason: length).{spent} Raise max_tokens."
