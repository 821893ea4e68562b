"""CSV and TSV: working out the separator and the header, and splitting the text into rows.

csv.Sniffer counts characters, and so takes the commas in prompts for separators. This goes by the header instead.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import dropwhile, islice

from trialrun._cases.limits import MAX_FILE_BYTES
from trialrun._cases.source import Entry, Source, quoted
from trialrun._cases.tables import (
    ROWS_TO_SEARCH,
    Row,
    column_name,
    could_be_name,
    count_familiar,
    is_blank,
    single_header,
    table_entries,
    wide_header,
)
from trialrun._core.text import plural

_SEPARATORS = "\t,;|"
# Decoding refuses NUL, so this separator keeps each line whole.
_NO_SEPARATOR = "\0"

# Not str.splitlines, which also breaks at U+2028 and form feeds.
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_QUOTING_RULE = 'Put the whole cell in quotes, and write each quote inside it twice ("").'
_DECLARATION = re.compile(r'\s*"?sep=([^\w\n"])"?[,;\t ]*(?=\n|\Z)', re.IGNORECASE)


def read_delimited(text: str, source: Source) -> Iterator[Entry]:
    declared = None
    if declaration := _DECLARATION.match(text):
        declared = declaration[1]
        text = "\n" * declaration[0].count("\n") + text[declaration.end() :]
    with _long_cells():
        layout = _find_layout(text, declared, source)
        if layout is None:
            return
        rows = _split_rows(text, layout.separator, source, spaced=layout.is_spaced)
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


@contextmanager
def _long_cells() -> Iterator[None]:
    """The csv module's limit on a cell is global, so it is put back for the user's own code."""
    previous = csv.field_size_limit(MAX_FILE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def _split_rows(
    text: str, separator: str, source: Source, *, spaced: bool = False, strict: bool = True
) -> Iterator[Row]:
    """The rows that are not blank, each with the line on which it starts."""
    last_line = ""
    lines = (last_line := match[0] for match in _LINE.finditer(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=strict)
    line, after_blank = 1, False
    try:
        for cells in reader:
            # With one column, "" is the only way to write a case whose input is empty.
            blank = is_blank(cells) and not (strict and separator == _NO_SEPARATOR and '"' in last_line)
            if not blank:
                yield Row(line, cells, after_blank)
            line, after_blank = reader.line_num + 1, blank
    except csv.Error as error:
        if "end of data" in str(error):
            raise source.error(line, f"a quote opens in this row and never closes. {_QUOTING_RULE}") from None
        raise source.error(
            line,
            f"a quoted cell in this row has text after its closing quote, on line {reader.line_num}. {_QUOTING_RULE}",
        ) from None


def _first_rows(text: str, separator: str, source: Source) -> list[Row]:
    """Errors are left for the full reading, since this separator may turn out to be the wrong one."""
    return list(islice(_split_rows(text, separator, source, strict=False), ROWS_TO_SEARCH))


@dataclass(frozen=True)
class _Layout:
    """One way to read the first rows. `start` is the index of the header."""

    separator: str
    rows: list[Row]
    start: int

    @property
    def header(self) -> Row:
        return self.rows[self.start]

    @property
    def body(self) -> list[Row]:
        return self.rows[self.start + 1 :]

    @property
    def is_even(self) -> bool:
        return all(len(row.cells) == len(self.header.cells) for row in self.body)

    @property
    def is_spaced(self) -> bool:
        """Whether the file was typed as `a, b`, where the space belongs to the separator."""
        if self.separator == "\t" or not all(cell.startswith(" ") for cell in self.header.cells[1:]):
            return False
        spaced = [cell.startswith(" ") for row in self.body for cell in row.cells[1:] if cell]
        return 2 * sum(spaced) > len(spaced)

    @property
    def rank(self) -> tuple[int, bool, int, bool]:
        return count_familiar(self.header.names), self.is_even, -self.header.line, self.separator == "\t"


def _find_layout(text: str, declared: str | None, source: Source) -> _Layout | None:
    """None means that the file is blank."""
    readings = {separator: _first_rows(text, separator, source) for separator in declared or _SEPARATORS}
    if not all(readings.values()):
        return None
    wide = [
        _Layout(separator, rows, start)
        for separator, rows in readings.items()
        if (start := wide_header(rows, source)) is not None
    ]
    if certain := [layout for layout in wide if declared or not _could_be_one_column(layout)]:
        return _best(certain, source)
    if not declared:
        for separator, rows in readings.items():
            _refuse_hidden_table(separator, rows, source)
    # Blank columns beside a single one leave a separator in the first row.
    padded = (separator for separator, rows in readings.items() if len(rows[0].cells) > len(rows[0].names))
    separator = declared or next(padded, _NO_SEPARATOR)
    rows = _first_rows(text, separator, source)
    return _Layout(separator, rows, single_header(rows, source))


def _could_be_one_column(layout: _Layout) -> bool:
    """Whether the title could be a lone header, and the header a prompt with a comma in it."""
    title, header = layout.rows[0], layout.header
    if layout.start == 0 or len(title.cells) > 1:
        return False
    reads_as_prose = all(cell.startswith(" ") for cell in header.cells[1:])
    if count_familiar(header.names) > reads_as_prose:
        return False
    set_apart = header.after_blank and not all(row.after_blank for row in layout.body)
    is_title = set_apart or layout.start > 1 or not could_be_name(title.names[0])
    return reads_as_prose or not (is_title and layout.is_even)


def _best(layouts: list[_Layout], source: Source) -> _Layout:
    layouts = [layout for layout in layouts if not any(_starts_inside(layout, other) for other in layouts)]
    best, *others = sorted(layouts, key=lambda layout: layout.rank, reverse=True)
    if others and others[0].rank == best.rank:
        raise source.error(
            best.header.line,
            f"the separator could be {best.separator!r} or {others[0].separator!r}. "
            f"Say which in a new first line, such as sep={best.separator}",
        )
    return best


def _starts_inside(layout: _Layout, other: _Layout) -> bool:
    """Whether this layout's header is one of the other's cases, which happens to list some names."""
    return layout.header.line > other.header.line and other.is_even and other.separator in "".join(layout.header.cells)


def _refuse_hidden_table(separator: str, rows: list[Row], source: Source) -> None:
    """Before reading lines whole, make sure that they are not a table below a title."""
    first = next((index for index, row in enumerate(rows) if len(row.cells) > 1), 0)
    if first == 0:
        return
    table = _Layout(separator, rows, first)
    is_prose = all(cell.startswith(" ") for row in rows[first:] for cell in row.cells[1:])
    if is_prose and count_familiar(rows[0].names):
        return
    has_names = all(map(could_be_name, table.header.names))
    splits = [len(row.cells) > 1 for row in table.body]
    starts_a_table = has_names and any(not cell.startswith(" ") for row in table.body for cell in row.cells[1:])
    splits_throughout = all(splits) and (first == 1 or (any(splits) and table.is_even))
    if starts_a_table or (splits_throughout and (has_names or not is_prose)):
        raise source.error(
            table.header.line,
            f"this row has {len(table.header.cells)} cells separated by {separator!r}, but line {rows[0].line} has "
            f"one, {quoted(rows[0].names[0])}. If that is a title, delete it. If it is the header, "
            f"put quotes around each value that contains {separator!r}.",
        )
