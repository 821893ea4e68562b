"""The rows of one worksheet.

openpyxl's public streaming API shows a formula or its result but not both, leaves out merged cells and trusts the
sheet's declared size, which some programs get wrong. Its parser has none of these gaps, and only this file uses it.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils import get_column_letter
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from trialrun._cases.cell_text import cell_text
from trialrun._cases.limits import MAX_CELLS, MAX_COLUMNS
from trialrun._cases.source import Source
from trialrun._cases.tables import Row, is_blank


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Any) -> dict[str, Any]:
        return {**super().parse_cell(element), "formula": element.find(FORMULA_TAG) is not None}


@contextmanager
def _parsing(sheet: Any) -> Iterator[Any]:
    book = sheet.parent
    with sheet._get_source() as xml:
        yield _Parser(
            xml,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )


def has_content(sheet: Any) -> bool:
    with _parsing(sheet) as parser:
        cells = (cell for _, row in parser.parse() for cell in row)
        return any(cell["formula"] or cell_text(cell["value"], "").strip() for cell in cells)


def sheet_rows(sheet: Any, source: Source, *, awaits_calculation: bool) -> list[Row]:
    rows: list[Row] = []
    size = 0
    with _parsing(sheet) as parser:
        for number, cells in parser.parse():
            texts: list[str] = []
            for cell in cells:
                _refuse_missing_value(cell, source, awaits_calculation)
                if cell["value"] is not None:
                    _place(cell, sheet, texts, source)
            size += len(texts)
            if size > MAX_CELLS:
                raise source.too_many_cells(number)
            if not is_blank(texts):
                rows.append(Row(number, texts, after_blank=bool(rows) and number > rows[-1].line + 1))
        _fill_down(rows, parser.merged_cells.mergeCell if parser.merged_cells else ())
    return rows


def _refuse_missing_value(cell: dict[str, Any], source: Source, awaits_calculation: bool) -> None:
    value, kind = cell["value"], cell["data_type"]
    # Programs that cannot calculate store no result, or store 0 and ask for a calculation on opening.
    if cell["formula"] and ((value is None and kind != "str") or (awaits_calculation and value == 0)):
        problem = "a formula with no saved result. Open the workbook in a spreadsheet program and save it again."
    elif kind == "e":
        problem = f"the error {value}. Fix the cell, or start it with an apostrophe if this text is meant."
    else:
        return
    raise source.error(cell["row"], f"cell {get_column_letter(cell['column'])}{cell['row']} holds {problem}")


def _place(cell: dict[str, Any], sheet: Any, texts: list[str], source: Source) -> None:
    value, column = cell["value"], cell["column"]
    if column > MAX_COLUMNS:
        raise source.error(cell["row"], f"a value lies beyond column {MAX_COLUMNS:,}, the limit. Move or delete it.")
    styled = cell["style_id"] and not isinstance(value, str)
    number_format = (
        ReadOnlyCell(sheet, cell["row"], column, value, style_id=cell["style_id"]).number_format if styled else ""
    )
    texts.extend([""] * (column - len(texts)))
    texts[column - 1] = cell_text(value, number_format or "")


def _fill_down(rows: list[Row], merged_ranges: Any) -> None:
    """A cell merged over several rows is stored in the first, but reads as belonging to all."""
    lines = [row.line for row in rows]
    for merged in merged_ranges:
        covered = rows[bisect_left(lines, merged.min_row) : bisect_right(lines, merged.max_row)]
        column = merged.min_col
        if covered and covered[0].line == merged.min_row and column <= len(covered[0].cells):
            for row in covered[1:]:
                row.cells.extend([""] * (column - len(row.cells)))
                row.cells[column - 1] = covered[0].cells[column - 1]
