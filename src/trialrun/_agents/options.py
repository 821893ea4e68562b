"""Checking the arguments that every kind of agent takes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import TypeVar

from trialrun._core.errors import UsageError
from trialrun._core.text import shorten

T = TypeVar("T")

# With the package's name, as the mcp SDK has an MCPServer of its own, which has to be wrapped in ours.
SERVERS_WANTED = "trialrun.MCPServer(your_server) or connected clients"


def check_text(option: str, text: object, *, may_be_empty: bool = False) -> None:
    if not isinstance(text, str) or not (may_be_empty or text.strip()):
        raise UsageError(f"{option} must be text, but got {shorten(repr(text), 80)}.")


def listed(option: str, given: Iterable[T], kinds: tuple[type, ...], wanted: str) -> list[T]:
    if isinstance(given, str | Mapping | set | frozenset) or not isinstance(given, Iterable):
        raise UsageError(f"{option}= takes a list of {wanted}, but got {shorten(repr(given), 80)}.")
    items = list(given)
    for item in items:
        if not isinstance(item, kinds):
            raise UsageError(f"{option}= takes a list of {wanted}, but the list holds {shorten(repr(item), 80)}.")
    return items
