"""Fitting text to the page."""

from __future__ import annotations


def both_ends(text: str, limit: int) -> str:
    """A test's id ends with its variant, and a templated prompt with its input, so the cut is in the middle."""
    text = " ".join(text.split())
    return text if len(text) <= limit else f"{text[: limit // 3]} … {text[-(limit - limit // 3 - 3) :]}"


def with_arrows(text: str) -> str:
    """The terminal's `->` would break across lines."""
    return text.replace(" -> ", " → ")
