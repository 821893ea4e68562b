"""Working out a delimited file's separator and header.

csv.Sniffer counts characters, and so takes the commas in prompts for separators. This goes by the header.
"""

from __future__ import annotations

from dataclasses import dataclass

from trialrun._cases.headers import Row, single_header, wide_header
from trialrun._cases.names import could_be_name, count_familiar
from trialrun._cases.source import Source, quoted
from trialrun._cases.splitting import NO_SEPARATOR, first_rows

_SEPARATORS = "\t,;|"


@dataclass(frozen=True)
class Layout:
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
    def merit(self) -> tuple[int, bool, int, bool]:
        return count_familiar(self.header.names), self.is_even, -self.header.line, self.separator == "\t"


def find_layout(text: str, declared: str | None, source: Source) -> Layout | None:
    """None means that the file is blank."""
    readings = {separator: first_rows(text, separator, source) for separator in declared or _SEPARATORS}
    if not all(readings.values()):
        return None
    wide = [
        Layout(separator, rows, start)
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
    separator = declared or next(padded, NO_SEPARATOR)
    rows = first_rows(text, separator, source)
    return Layout(separator, rows, single_header(rows, source))


def _could_be_one_column(layout: Layout) -> bool:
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


def _best(layouts: list[Layout], source: Source) -> Layout:
    layouts = [layout for layout in layouts if not any(_starts_inside(layout, other) for other in layouts)]
    best, *others = sorted(layouts, key=lambda layout: layout.merit, reverse=True)
    if others and others[0].merit == best.merit:
        raise source.error(
            best.header.line,
            f"the separator could be {best.separator!r} or {others[0].separator!r}. "
            f"Say which in a new first line, such as sep={best.separator}",
        )
    return best


def _starts_inside(layout: Layout, other: Layout) -> bool:
    """Whether this layout's header is one of the other's cases, which happens to list some names."""
    return layout.header.line > other.header.line and other.is_even and other.separator in "".join(layout.header.cells)


def _refuse_hidden_table(separator: str, rows: list[Row], source: Source) -> None:
    """Before reading lines whole, make sure that they are not a table below a title."""
    first = next((index for index, row in enumerate(rows) if len(row.cells) > 1), 0)
    if first == 0:
        return
    table = Layout(separator, rows, first)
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
