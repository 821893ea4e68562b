"""Finding the header among a table's first rows, below any title."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from trialrun._cases.names import column_name, could_be_name, count_familiar
from trialrun._cases.source import Source, quoted

ROWS_TO_SEARCH = 30


class Row(NamedTuple):
    line: int
    cells: list[str]
    after_blank: bool

    @property
    def names(self) -> list[str]:
        return [name for cell in self.cells if (name := column_name(cell))]


def wide_header(rows: Sequence[Row], source: Source) -> int | None:
    """The index of a header of two columns or more, or None if the table has no such header."""
    first = next((index for index, row in enumerate(rows) if len(row.names) > 1), None)
    if first is None or (first > 0 and count_familiar(rows[0].names)):
        return None
    if (below_notes := _header_below_notes(rows, first, source)) is not None:
        return below_notes
    if first == 0:
        return 0
    return first if _is_header_below_title(rows, first) else None


def _is_header_below_title(rows: Sequence[Row], index: int) -> bool:
    """The alternative is that the first row is a header which names only one column."""
    row = rows[index]
    familiar = count_familiar(row.names)
    body = rows[index + 1 :]
    spans_columns = any(len(below.cells) > 1 for below in body)
    if familiar:
        return familiar > 1 or spans_columns
    if row.after_blank:
        return spans_columns and _is_all_names(row)
    return " " in rows[0].names[0] and _is_all_names(row) and any(len(below.names) > 1 for below in body)


def _header_below_notes(rows: Sequence[Row], first: int, source: Source) -> int | None:
    """A title with a comma in it, or a note such as `Exported | 3 May`, fills several cells as a header does."""
    for index, row in enumerate(rows[first:], first):
        familiar = count_familiar(row.names)
        if index > first and _is_all_names(row):
            above = rows[first:index]
            narrower = all(len(note.names) < len(row.names) for note in above)
            not_names = not any(map(_is_all_names, above))
            if narrower and row.after_blank and (familiar or not_names):
                return index
            if familiar > 1 and (narrower or (row.after_blank and len(above) == 1)):
                return index
            if familiar > 1 and familiar == len(row.names):
                raise source.error(
                    row.line,
                    f"this looks like the header, but so does {source.unit} {rows[first].line}. "
                    "Delete what stands above the header, or name a column of the real header `id` or `input`.",
                )
        if familiar:
            return None
    return None


def single_header(rows: Sequence[Row], source: Source) -> int:
    """The index of the header of a table with one column, where a title looks just like a case."""
    if count_familiar(rows[0].names):
        return 0
    named = next((index for index, row in enumerate(rows[:4]) if count_familiar(row.names)), None)
    if named is not None:
        is_title = rows[named].after_blank and (named == 1 or " " in rows[0].names[0])
        if is_title or not _is_all_names(rows[0]):
            return named
    set_apart = len(rows) > 2 and rows[1].after_blank and not rows[2].after_blank and _is_all_names(rows[1])
    if named is not None or set_apart:
        other = rows[named or 1]
        raise source.error(
            rows[0].line,
            f"either {quoted(rows[0].names[0])} or {quoted(other.names[0])} on {source.unit} {other.line} could be "
            "the header. Start with the header, directly above the cases, and name the column `input` or `prompt`.",
        )
    return 0


def require_names(header: Row, source: Source) -> None:
    """A table without a header would otherwise lose its first case."""
    names = header.names
    if names[0].isdecimal() or not any(map(could_be_name, names)):
        raise source.error(
            header.line,
            f"{quoted(names[0])} looks like a case or a title, not a column's name. "
            "Start with a header that gives each column a short name, such as `input`.",
        )


def _is_all_names(row: Row) -> bool:
    return all(map(could_be_name, row.names))
