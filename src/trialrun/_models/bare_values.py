"""Reading a reply that is one word or number, however it is dressed and in whatever script."""

from __future__ import annotations

import unicodedata
from typing import Any

_DRESSING = "*`\"' \u00a0\u202f\u3000\u2018\u2019\u201c\u201d\u201e\u00ab\u00bb\u300c\u300d\u300e\u300f\u200e\u200f"
# How Unicode's names for the marks that end a statement end.
_STOPS = ("FULL STOP", "DANDA", "EXCLAMATION MARK", "MYANMAR SIGN SECTION", "KHMER SIGN KHAN", "TIBETAN MARK SHAD")


def without_stop(text: str) -> str:
    """Without the full stop or exclamation mark that ends it."""
    is_stop = text and unicodedata.category(text[-1]) == "Po" and unicodedata.name(text[-1], "").endswith(_STOPS)
    return text[:-1] if is_stop else text


def undressed(answer: str) -> str:
    bare = answer.strip(_DRESSING)
    return without_stop(bare[:-1] if bare.endswith("!.") else bare).strip(_DRESSING)


def chosen(answer: str, choices: list[Any]) -> list[Any]:
    """The one choice that the answer spells, or nothing. It is in a list because None may be a choice."""
    # A choice may have a full stop or quotation marks of its own.
    readings = (answer, answer.strip(_DRESSING), undressed(answer))
    for reading in readings:
        if reading in choices:
            return [reading]
    for reading in map(_folded, readings):
        if len(alike := [choice for choice in choices if _folded(str(choice)) == reading]) == 1:
            return alike
    return []


def _folded(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).replace("\u2019", "'").casefold()
    return "".join(str(unicodedata.decimal(character, character)) for character in plain)
