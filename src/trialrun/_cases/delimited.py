"""CSV and TSV."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile

from trialrun._cases.headers import Row
from trialrun._cases.layouts import find_layout
from trialrun._cases.names import column_name
from trialrun._cases.source import Entry, Source
from trialrun._cases.splitting import long_cells, split_rows
from trialrun._cases.tables import is_blank, table_entries
from trialrun._core.text import plural

_DECLARATION = re.compile(r'\s*"?sep=([^\w\n"])"?[,;\t ]*(?=\n|\Z)', re.IGNORECASE)


def read_delimited(text: str, source: Source) -> Iterator[Entry]:
    declared = None
    if declaration := _DECLARATION.match(text):
        declared = declaration[1]
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    with long_cells():
        layout = find_layout(text, declared, source)
        if layout is None:
            return
        rows = split_rows(text, layout.separator, source, spaced=layout.is_spaced)
        table = dropwhile(lambda row: row.line < layout.header.line, rows)
        header = next(table)
        yield from table_entries(header, _aligned(table, header, layout.separator, source), source)


def _aligned(rows: Iterable[Row], header: Row, separator: str, source: Source) -> Iterator[Row]:
    """Refuse rows whose values may have slipped into a neighbouring column."""
    needed = max(index for index, cell in enumerate(header.cells) if column_name(cell)) + 1
    allowed = len(header.cells)
    first: Row | None = None
    for row in rows:
        first = first or row
        if len(row.cells) < needed:
            raise source.error(
                row.line,
                f"{_mismatch(row, header)} End the row with {separator!r} for each empty cell, put quotes around a "
                "value that spans lines, or delete the line if it is a note.",
            )
        # Some programs end every row but the header with a separator. When only some rows do, one has slipped.
        longer = row if len(row.cells) >= len(first.cells) else first
        is_padding = len(row.cells) == len(first.cells) and is_blank(row.cells[allowed:])
        if len(longer.cells) > allowed and not is_padding:
            raise source.error(
                longer.line,
                f"{_mismatch(longer, header)} Put quotes around a value that contains {separator!r}, "
                "or add the missing column to the header.",
            )
        yield row


def _mismatch(row: Row, header: Row) -> str:
    return (
        f"this row has {plural(len(row.cells), 'cell')}, but the header on line {header.line} has {len(header.cells)}."
    )
