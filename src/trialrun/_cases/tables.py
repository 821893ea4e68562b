"""From rows of text to cases. CSV, TSV and xlsx share this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from trialrun._cases.headers import Row, require_names
from trialrun._cases.limits import MAX_CELLS, MAX_COLUMNS
from trialrun._cases.names import column_name, has_visible_text
from trialrun._cases.source import Entry, Source, quoted


def is_blank(cells: Iterable[str]) -> bool:
    return not any(map(has_visible_text, cells))


def table_entries(header: Row, rows: Iterable[Row], source: Source) -> Iterator[Entry]:
    columns = _columns(header, source)
    named = set(columns.values())
    names = list(columns)
    for count, row in enumerate(rows, 1):
        if count * len(columns) > MAX_CELLS:
            raise source.too_many_cells(row.line)
        cells = row.cells
        if len(cells) > len(columns) or len(header.cells) > len(columns):
            _refuse_unnamed_values(row, named, header, source)
        case = {name: cells[index] if index < len(cells) else "" for name, index in columns.items()}
        if _repeats(names, case.values()):
            raise source.error(row.line, "the header appears again, as when files are joined. Delete this copy.")
        yield Entry(source, row.line, case)


def _columns(header: Row, source: Source) -> dict[str, int]:
    require_names(header, source)
    columns: dict[str, int] = {}
    for index, cell in enumerate(header.cells):
        name = column_name(cell)
        if name in columns:
            raise source.error(
                header.line, f"columns {columns[name] + 1} and {index + 1} are both named {quoted(name)}. Rename one."
            )
        if name:
            columns[name] = index
        if len(columns) > MAX_COLUMNS:
            raise source.error(header.line, f"more than {MAX_COLUMNS:,} columns, the limit. Remove some.")
    return columns


def _refuse_unnamed_values(row: Row, named: set[int], header: Row, source: Source) -> None:
    for index, cell in enumerate(row.cells):
        if index not in named and cell.strip():
            raise source.error(
                row.line,
                f"column {index + 1} holds {quoted(cell)}, but the header on {source.unit} {header.line} "
                "gives that column no name. Name the column or delete it.",
            )


def _repeats(names: list[str], values: Iterable[str]) -> bool:
    """With one column, a case may well be the same word as the header."""
    return len(names) > 1 and all(
        value.strip().lstrip("\ufeff") == name for name, value in zip(names, values, strict=True)
    )
