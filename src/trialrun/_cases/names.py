"""Telling column names from titles and from cases."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable

_INVISIBLE = re.compile("[\u200b\u2060\ufeff\xad]")
_VISIBLE = re.compile(r"[^\s\u200b\u2060\ufeff\xad]")
_PROSE = re.compile(r"[,;|:!]|\w\. |^# ")
_LONGEST_NAME_IN_WORDS = 4

# Only ever evidence for which row is the header, where the layout alone leaves a doubt.
_FAMILIAR = re.compile(
    r"(?:(?:user|test|case|expected)[ _-]?)?"
    r"(?:id|name|input|prompt|question|query|text|message|email|context|expected|output|answer|label|category)",
    re.IGNORECASE,
)


def has_visible_text(cell: str) -> bool:
    return _VISIBLE.search(cell) is not None


def column_name(cell: str) -> str:
    """The name as it looks on screen."""
    return " ".join(unicodedata.normalize("NFC", _INVISIBLE.sub("", cell)).split())


def could_be_name(name: str) -> bool:
    words = name.split()
    is_sentence = len(words) > 1 and name.endswith((".", "?"))
    has_letter = name == "#" or any(character.isalpha() for character in name)
    return has_letter and len(words) <= _LONGEST_NAME_IN_WORDS and not is_sentence and not _PROSE.search(name)


def count_familiar(names: Iterable[str]) -> int:
    return len({name for name in names if _FAMILIAR.fullmatch(name)})
