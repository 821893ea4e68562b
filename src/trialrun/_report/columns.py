"""Plain-text tables."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest


def aligned(rows: Sequence[list[str] | str]) -> list[str]:
    """A row that is a string is a note, and takes no part in the columns."""
    cells = [row for row in rows if not isinstance(row, str)]
    widths = [max(map(len, column)) for column in zip_longest(*cells, fillvalue="")]
    return [row if isinstance(row, str) else "   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
