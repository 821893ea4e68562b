"""Finding JSON among a model's prose, without mistaking part of a broken value for a whole one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_OPENER = re.compile(r'\{\s*["}]|\[\s*(?:[\[\]{"\d-]|true|false|null)')
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]|\\.)*"?|[\[\]{}]', re.DOTALL)
_THINKING_START = re.compile(r"<(?:think|thinking|reasoning)>", re.IGNORECASE)
_THINKING_END = re.compile(r"</(?:think|thinking|reasoning)>", re.IGNORECASE)


class Found(NamedTuple):
    """`value` is BROKEN when the stretch looks like JSON but is not."""

    value: Any
    start: int
    end: int


BROKEN = object()


def load(text: str) -> Any:
    """Strict JSON, except that strings may hold raw line breaks. Returns BROKEN for anything else."""
    try:
        return json.loads(text, strict=False, parse_constant=_refuse, object_pairs_hook=_without_contradiction)
    except (ValueError, RecursionError):
        return BROKEN


def after_thinking(text: str) -> str | None:
    """The answer that follows inline reasoning, or None if the reasoning never ends."""
    if load(text) is not BROKEN:
        return text
    # Some chat templates write the opening tag themselves, so the reply has only the closing one.
    end = _THINKING_END.search(text)
    if end is None:
        return None if _THINKING_START.search(text) else text
    rest = text[end.end() :]
    while _THINKING_START.match(rest.lstrip()):
        if (end := _THINKING_END.search(rest)) is None:
            return None
        rest = rest[end.end() :]
    return rest


def find_values(text: str) -> Iterator[Found]:
    """Each outermost object or array."""
    position = 0
    while opener := _OPENER.search(text, position):
        position = _end_of_brackets(text, opener.start())
        yield Found(load(text[opener.start() : position]), opener.start(), position)


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _STRING_OR_BRACKET.finditer(text, start):
        depth += (token[0] in "[{") - (token[0] in "]}")
        if depth == 0:
            return token.end()
    return len(text)


def _refuse(constant: str) -> None:
    raise ValueError(constant)


def _without_contradiction(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) < len(pairs) and any(fields[name] != value for name, value in pairs):
        raise ValueError("one key with two values")
    return fields
