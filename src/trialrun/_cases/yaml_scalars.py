"""What a YAML scalar means. It gets a type only when that loses nothing of what was typed."""

from __future__ import annotations

import re
from typing import Any

STANDARD_TAG = "tag:yaml.org,2002:"

_WORDS = {
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("null", "Null", "NULL", "~", ""), None),
}
_NUMBER = re.compile(r"-?[0-9]{1,100}(\.[0-9]+)?(e[-+][0-9]+)?")


def plain_value(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if match := _NUMBER.fullmatch(text):
        number = float(text) if match.lastindex else int(text)
        if repr(number) == text:
            return number
    return text


def tagged_value(text: str, tag: str) -> Any:
    """Raises ValueError for a tag that is not a plain type, or a text that does not fit it."""
    kind = tag.removeprefix(STANDARD_TAG)
    if kind in ("str", "!"):
        return text
    if kind in ("int", "float"):
        return int(text) if kind == "int" else float(text)
    value = plain_value(text)
    if (kind == "bool" and isinstance(value, bool)) or (kind == "null" and value is None):
        return value
    raise ValueError(tag)
