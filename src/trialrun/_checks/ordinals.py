"""Telling an ordinal that is written with a full stop, as in "am 3. März", from a list marker or a sentence's end."""

from __future__ import annotations

import re

_MONTH = re.compile(
    r"(?:Januar|Jänner|Februar|März|Maerz|Mai|Juni|Juli|Oktober|Dezember)\b"
    r"|(?:Jan|Feb|Mär|Mrz|Apr|Aug|Sept?|Okt|Nov|Dez)\.(?! \d{1,2}\b)"
    # English has these too, and may open a sentence with one.
    r"|(?:April|August|September|November)\b(?!['\u2019]| (?:is|was|has|had|will|and|or|to|\d{1,2}(?:st|nd|rd|th)?)\b)"
    r"|\d{1,2}\. \d{4}\b"
)
_NUMBER = re.compile(r"(?<![\w.,])\d{1,2}$")
_AFTER_AN_ARTICLE = re.compile(r"(?<!\bI )\b(?:[aiAI]m|[Vv]om|[Zz]u[mr]|[Bb]eim|[Dd](?:e[mnrs]|ie|as)) \d{1,3}$")
_DAY_AND_MONTH = re.compile(r"\b\d{1,2}\. \d{1,2}$")


def opens_with_month(text: str) -> bool:
    return _MONTH.match(text) is not None


def is_ordinal(before: str, after: str) -> bool:
    """Whether the full stop between these two belongs to the number before it."""
    return bool(
        (_NUMBER.search(before) and opens_with_month(after))
        or _AFTER_AN_ARTICLE.search(before)
        or (_DAY_AND_MONTH.search(before) and re.match(r"\d{4}\b", after))
    )
