"""Fitting text to the page."""

from __future__ import annotations


def both_ends(text: str, limit: int) -> str:
    """A test's id ends with its variant, and a templated prompt with its input, so the cut is in the middle."""
    text = " ".join(text.split())
    if len(text) <= limit:
        return text
    start, end = text[: limit // 3], text[-(limit * 2 // 3) :]
    return f"{start.rsplit(' ', 1)[0]} … {end.split(' ', 1)[-1]}"


def with_arrows(text: str) -> str:
    """The terminal's `->` would break across lines."""
    return text.replace(" -> ", " → ")
