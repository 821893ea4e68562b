"""Markdown in which users' and models' text stays text.

Backslashes are not enough: GitHub finds mentions and issue links after it has parsed them away. Only code is spared.
"""

from __future__ import annotations

import re
from collections.abc import Iterable

from trialrun._core.text import printable, shorten


def code(text: str, limit: int = 200) -> str:
    line = shorten(" ".join(printable(text).split()), limit)
    ticks = "`" * (_longest_ticks(line) + 1)
    return f"{ticks} {line} {ticks}" if "`" in line else f"`{line or ' '}`"


def fenced(text: str, language: str = "text") -> str:
    fence = "`" * max(_longest_ticks(text) + 1, 3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def table_row(cells: Iterable[str]) -> str:
    """A pipe ends a cell even inside code. Parsers disagree on a backslash before one, so a space parts them."""
    return "| " + " | ".join(cell.replace("\\|", "\\ |").replace("|", "\\|") for cell in cells) + " |"


def table_head(*titles: str) -> str:
    return f"{table_row(titles)}\n|{'---|' * len(titles)}"


def _longest_ticks(text: str) -> int:
    return max(map(len, re.findall("`+", text)), default=0)
