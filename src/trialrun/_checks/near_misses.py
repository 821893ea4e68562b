"""Why a search that found nothing may have been meant to find something. Under `not`, it would pass unnoticed."""

from __future__ import annotations

import re
import unicodedata

_PLAIN = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc\u2032\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    | dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufe0f\ufeff", "")
)
_EMPHASIS = re.compile(r"[*`]+|(?<!\w)_+(?=[^\W_])|(?<=[^\W_])_+(?!\w)|\\(?=[^\w\s])")
_ANCHOR = re.compile(r"(?<![\[\\])\^|(?<!\\)\$|\\[AZ]")
# Not a lone dot, a closing question mark or "[REDACTED]", which ordinary text is full of.
_REGEX_SYNTAX = re.compile(
    r"\\[sSdDwWbAZ.$?()\[]|\.[*+?{]|\(\?|[\])][*+?{]|\w\{\d|[\w)]\|[\w(]|\w\?[\w ]|\ws\?$|^\^|\$$"
    r"|\[[^\]]*(?:a-z|A-Z|0-9)|\[[^\]]+\][a-z]|[a-z]\[[^\]\d]+\]"
)
# Python warns when it compiles these.
_NESTED_SET = re.compile(r"\[[^\]]*(?:\[|--|&&|~~|\|\|)")
_EMPTY = "the text is empty", "Assert first that there is a reply."
_TYPOGRAPHY = "it does in other typography: quotes, dashes, spaces, accents or Markdown"


def string_near_miss(text: str, expected: str) -> tuple[str, str] | None:
    """What was nearly found, and what to do about it."""
    if not text.strip():
        return _EMPTY
    plain, wanted = _plain(text), _plain(expected)
    is_there = wanted in plain or wanted in _without_markdown(plain)
    # A search for punctuation alone is about typography.
    if is_there and _has_a_word(wanted):
        return _TYPOGRAPHY, "Use matches() with a pattern that allows both, or `in` to mean these exact characters."
    if _REGEX_SYNTAX.search(expected) and _matches_as_regex(expected, plain):
        return (
            "it matches as a regular expression",
            "Use matches() for a regular expression, or `in` to mean these exact characters.",
        )
    return None


def pattern_near_miss(text: str, pattern: re.Pattern[str]) -> tuple[str, str] | None:
    if not text.strip():
        return _EMPTY
    plain = _plain(text)
    match = pattern.search(plain) if plain != text else None
    # An anchored pattern is about the form of the text, of which Markdown is a part.
    if match is None and (bare := _without_markdown(plain)) != plain and not _ANCHOR.search(pattern.pattern):
        match = pattern.search(bare)
    if match is None or not _has_a_word(match[0]):
        return None
    return _TYPOGRAPHY, "Have the pattern allow both, or use re.search() to mean these exact characters."


def _plain(text: str) -> str:
    return text if text.isascii() else unicodedata.normalize("NFKC", text.translate(_PLAIN))


def _without_markdown(text: str) -> str:
    return " ".join(_EMPHASIS.sub("", text).split())


def _has_a_word(text: str) -> bool:
    return any(map(str.isalnum, text))


def _matches_as_regex(expected: str, text: str) -> bool:
    try:
        match = None if _NESTED_SET.search(expected) else re.search(expected, text)
    except (re.error, OverflowError):
        return False
    return bool(match and match[0])
