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
_FENCE = re.compile(r"\A\s*```[\w-]*\s|```\s*\Z")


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


def after_thinking(text: str, *, must_open: bool = False) -> str | None:
    """The answer that follows inline reasoning, or None if the reasoning never ends. A tag in a JSON string is text.

    Some chat templates write the opening tag themselves, so a closing one is enough, unless `must_open`.
    """
    if not names_a_thinking_tag(text) or load(_FENCE.sub("", text)) is not BROKEN:
        return text
    if must_open and not _THINKING_START.match(text.lstrip()):
        return text
    end = _outside_json(_THINKING_END, text)
    if end is None:
        return None if _outside_json(_THINKING_START, text) else text
    rest = text[end.end() :]
    while _THINKING_START.match(rest.lstrip()):
        if (end := _outside_json(_THINKING_END, rest)) is None:
            return None
        rest = rest[end.end() :]
    return rest


def names_a_thinking_tag(text: str) -> bool:
    return bool(_THINKING_END.search(text) or _THINKING_START.search(text))


def _outside_json(tag: re.Pattern[str], text: str) -> re.Match[str] | None:
    """Reasoning may break off a draft inside a string, so broken JSON hides a tag only if it opens the text."""
    strings = [
        range(found.start, found.end)
        for found in find_values(text)
        if found.value is not BROKEN or _FENCE.sub("", text[: found.start + 1]).strip() == "{"
    ]
    return next((match for match in tag.finditer(text) if not any(match.start() in each for each in strings)), None)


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
