"""Data as Python source. Users' and models' text enters a generated file only through here."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field

# ruff's default, so that the file suits a project with any limit.
_WIDTH = 88
_INDENT = "    "
_NARROWEST_TEXT = 20


@dataclass(frozen=True)
class Invocation:
    """`function` and the keywords are ours, and are written as they are."""

    function: str
    arguments: list[object]
    keywords: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Code:
    """An expression of ours."""

    source: str


def statement(start: str, value: object, depth: int = 0, end: str = "") -> str:
    """`start`, then `value` on that line if it fits, and otherwise an item a line."""
    indent = _INDENT * depth
    if _width(line := f"{indent}{start}{_flat(value)}{end}") <= _WIDTH:
        return line
    if isinstance(value, str):
        room = max(_WIDTH - len(indent + _INDENT) - 2, _NARROWEST_TEXT)
        opening, lines, closing = "(", [indent + _INDENT + piece for piece in _pieces(value, room)], ")"
    elif isinstance(value, dict | list | Invocation):
        opening, items, closing = _parts(value)
        lines = [statement(label, item, depth + 1, ",") for label, item in items]
    else:
        return line
    return "\n".join([f"{indent}{start}{opening}", *lines, f"{indent}{closing}{end}"]) if lines else line


def _flat(value: object) -> str:
    if isinstance(value, str):
        quote = _quote_for(value)
        return quote + "".join(_escaped(character, quote) for character in value) + quote
    if isinstance(value, dict | list | Invocation):
        opening, items, closing = _parts(value)
        return opening + ", ".join(label + _flat(item) for label, item in items) + closing
    if isinstance(value, Code):
        return value.source
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    return "str" if value is str else repr(value)


def _parts(value: dict[str, object] | list[object] | Invocation) -> tuple[str, list[tuple[str, object]], str]:
    if isinstance(value, dict):
        return "{", [(f"{_flat(key)}: ", item) for key, item in value.items()], "}"
    if isinstance(value, list):
        return "[", [("", item) for item in value], "]"
    named = [(f"{name}=", item) for name, item in value.keywords.items()]
    return f"{value.function}(", [*(("", item) for item in value.arguments), *named], ")"


def _pieces(text: str, room: int) -> Iterator[str]:
    """Quoted, and broken after a line break, else between words, else anywhere."""
    piece, quote = "", _quote_for(text)
    for word in re.findall(r"[^ \n]* |[^ \n]*\n+|[^ \n]+", text):
        characters = [_escaped(character, quote) for character in word]
        for part in characters if _width(whole := "".join(characters)) > room else [whole]:
            if _width(piece + part) > room:
                yield quote + piece + quote
                piece = ""
            piece += part
        if word.endswith("\n"):
            yield quote + piece + quote
            piece = ""
    if piece:
        yield quote + piece + quote


def _quote_for(text: str) -> str:
    return "'" if text.count('"') > text.count("'") else '"'


def _escaped(character: str, quote: str) -> str:
    """Letters stay readable. Whatever could hide, or pass for another sign, is spelt out."""
    if character == quote:
        return f"\\{quote}"
    if unicodedata.category(character) in ("Lu", "Ll", "Lo", "Sc"):
        return character
    return ascii(character)[1:-1]


def _width(line: str) -> int:
    return len(line) if line.isascii() else sum(1 + (unicodedata.east_asian_width(each) in "WF") for each in line)
