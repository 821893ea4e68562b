"""xlsx: opening a workbook safely, choosing its sheet, and reading each cell as text, as a CSV file would give it."""

from __future__ import annotations

import re
import warnings
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time, timedelta
from decimal import Decimal
from io import BytesIO
from typing import IO, Any
from xml.etree.ElementTree import Element, iterparse
from zipfile import ZipFile

from openpyxl.reader.excel import ExcelReader
from openpyxl.utils.cell import coordinate_to_tuple
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.xml.constants import SHEET_MAIN_NS

from trialrun._cases.limits import (
    MAX_CELLS,
    MAX_COLUMNS,
    MAX_PACKING_RATIO,
    MAX_UNPACKED_BYTES,
    MEGABYTE,
    RATIO_FREE_BYTES,
)
from trialrun._cases.source import Entry, Source
from trialrun._cases.tables import ROWS_TO_SEARCH, Row, is_blank, single_header, table_entries, wide_header
from trialrun._core.encodings import unix_lines
from trialrun._core.errors import UsageError
from trialrun._core.text import shorten, suggest

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PART = "xl/workbook.xml"
_CALCULATE_ON_OPENING = re.compile(rb'fullCalcOnLoad="(1|true)"')
_ROW_NUMBER = re.compile(rb"""(<(?:\w+:)?row\b[^<>]*?)\sr\s*=\s*["'][^"']*["']""")
_ROW, _FORMULA, _MERGED = (f"{{{SHEET_MAIN_NS}}}{name}" for name in ("row", "f", "mergeCell"))

# How xlsx spells the control characters that XML cannot hold.
_ESCAPED_CONTROL = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_LITERAL = re.compile(r'"[^"]*"|\\.|\[[^\]]*\]')
_DIGIT_MASK = re.compile(r'(?:0|[-() ]|"[^"0]*"|\\[^0])+')
_FIXED_DECIMALS = re.compile(r"0\.(0+)")


def read_workbook(data: bytes, sheet: str | None, source: Source) -> Iterator[Entry]:
    if data.startswith(_OLE_SIGNATURE):
        raise source.error(None, "this is an old .xls file, or has a password. Save it as .xlsx with no password.")
    try:
        rows, source = _chosen_rows(data, sheet, source)
    except UsageError:
        raise
    except Exception as error:
        # A damaged workbook surfaces as nearly any exception, from zipfile, zlib, the XML parser or openpyxl.
        cause = shorten(str(error.__cause__ or error), 100)
        raise source.error(None, f"not a readable workbook ({cause}). Open it and save it again as .xlsx.") from None
    if rows:
        start = wide_header(rows[:ROWS_TO_SEARCH], source)
        if start is None:
            start = single_header(rows[:ROWS_TO_SEARCH], source)
        yield from table_entries(rows[start], rows[start + 1 :], source)


def _chosen_rows(data: bytes, name: str | None, source: Source) -> tuple[list[Row], Source]:
    with ZipFile(BytesIO(data)) as archive, warnings.catch_warnings():
        _refuse_bomb(archive, len(data), source)
        settings = archive.read(_WORKBOOK_PART) if _WORKBOOK_PART in archive.namelist() else b""
        # These are about styles and extensions that would be lost on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        # What `load_workbook` calls. Unlike the workbook, it can say which part of the archive holds a sheet.
        reader: Any = ExcelReader(_without_row_numbers(archive), read_only=True, data_only=True, keep_links=False)
        with closing(reader.archive):
            reader.read()
            parts = {sheet.name: relation.target for sheet, relation in reader.parser.find_sheets()}
            candidates = reader.wb.worksheets if name is None else [_named_sheet(reader.wb, name, source)]
            sheet = _only_sheet([_Sheet(each, archive.open(parts[each.title])) for each in candidates], source)
            source = Source(f"{source.name}, sheet {sheet.title!r}", "row")
            return sheet.rows(source, awaits_calculation=bool(_CALCULATE_ON_OPENING.search(settings))), source


def _without_row_numbers(archive: ZipFile) -> BytesIO:
    """A copy for openpyxl, which silently skips a row that is out of order, and counts its way up to a far one."""
    with ZipFile(copy := BytesIO(), "w") as unnumbered:
        for name in dict.fromkeys(archive.namelist()):
            unnumbered.writestr(name, _ROW_NUMBER.sub(rb"\1", archive.read(name)))
    return copy


def _refuse_bomb(archive: ZipFile, packed: int, source: Source) -> None:
    """zipfile never unpacks more than a member declares, so the declared sizes can be trusted."""
    unpacked = sum(member.file_size for member in archive.infolist())
    limit = min(MAX_UNPACKED_BYTES, max(RATIO_FREE_BYTES, MAX_PACKING_RATIO * packed))
    if unpacked > limit:
        raise source.error(
            None,
            f"it unpacks to {unpacked // MEGABYTE:,} MB, and the limit for a workbook of its size is "
            f"{limit // MEGABYTE:,} MB. Save the sheet as CSV.",
        )


def _only_sheet(sheets: list[_Sheet], source: Source) -> _Sheet:
    filled = [sheet for sheet in sheets if len(sheets) == 1 or sheet.has_content()]
    if len(filled) > 1:
        titles = ", ".join(repr(sheet.title) + (" (hidden)" if sheet.is_hidden else "") for sheet in filled)
        raise source.error(None, f"several sheets have content: {titles}. Choose one, as in sheet={filled[0].title!r}.")
    return (filled or sheets)[0]


def _named_sheet(book: Any, name: str, source: Source) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name not in sheets:
        titles = ", ".join(map(repr, sheets))
        raise source.error(None, f"no sheet is named {name!r}.{suggest(str(name), sheets)} Its sheets: {titles}.")
    return sheets[name]


class _Sheet:
    """A worksheet in openpyxl's read-only mode, and what that mode leaves out: merged ranges, formulas and true size.

    The normal mode has them, but it builds every cell of a merged range, drops the values under one, and writes a
    link's address into an empty cell.
    """

    def __init__(self, worksheet: Any, xml: IO[bytes]) -> None:
        self.title: str = worksheet.title
        self.is_hidden: bool = worksheet.sheet_state != "visible"
        self._worksheet = worksheet
        # The number and the width of each row, in the file's order.
        self._rows: list[tuple[int, int]] = []
        self._formulas: set[tuple[int, int]] = set()
        self._merged: list[CellRange] = []
        number = 0
        with xml:
            # openpyxl has read the start of this XML with defusedxml, so it declares no entities.
            for _, element in iterparse(xml):
                if element.tag == _MERGED:
                    self._merged.append(CellRange(element.attrib["ref"]))
                elif element.tag == _ROW:
                    number = int(float(element.get("r", number + 1)))
                    self._note_row(number, element)
                    element.clear()

    def _note_row(self, number: int, row: Element) -> None:
        column = width = 0
        for cell in row:
            column = coordinate_to_tuple(cell.attrib["r"])[1] if cell.get("r") else column + 1
            if len(cell):
                width = max(column, width)
            if cell.find(_FORMULA) is not None:
                self._formulas.add((number, column))
        self._rows.append((number, width))

    def _cells(self) -> Iterator[tuple[int, tuple[Any, ...]]]:
        # Some programs declare the wrong size, and openpyxl would stop there.
        self._worksheet.reset_dimensions()
        widest = max((width for _, width in self._rows), default=0) or 1
        for (number, width), cells in zip(self._rows, self._worksheet.iter_rows(max_col=widest), strict=True):
            if width:
                yield number, cells[:width]

    def has_content(self) -> bool:
        texts = (_cell_text(cell.value, "") for _, cells in self._cells() for cell in cells)
        return bool(self._formulas) or any(map(str.strip, texts))

    def rows(self, source: Source, *, awaits_calculation: bool) -> list[Row]:
        rows: list[Row] = []
        size = 0
        for number, cells in self._cells():
            texts: list[str] = []
            for column, cell in enumerate(cells, 1):
                if (number, column) in self._formulas:
                    _require_result(cell, source, awaits_calculation)
                if cell.value is not None or cell.data_type == "e":
                    texts += [*[""] * (column - 1 - len(texts)), _checked_text(cell, source)]
            size += len(texts)
            if size > MAX_CELLS:
                raise source.too_many_cells(number)
            if not is_blank(texts):
                rows.append(Row(number, texts, after_blank=bool(rows) and number > rows[-1].line + 1))
        _fill_down(rows, self._merged)
        return rows


def _require_result(cell: Any, source: Source, awaits_calculation: bool) -> None:
    """Programs that cannot calculate store no result, or store 0 and ask for a calculation on opening."""
    if (cell.value is None and cell.data_type != "str") or (awaits_calculation and cell.value == 0):
        raise source.error(
            cell.row,
            f"cell {cell.coordinate} holds a formula with no saved result. "
            "Open the workbook in a spreadsheet program and save it again.",
        )


def _checked_text(cell: Any, source: Source) -> str:
    if cell.data_type == "e":
        raise source.error(
            cell.row,
            f"cell {cell.coordinate} holds the error {cell.value}. "
            "Fix the cell, or start it with an apostrophe if this text is meant.",
        )
    if cell.column > MAX_COLUMNS:
        raise source.error(cell.row, f"a value lies beyond column {MAX_COLUMNS:,}, the limit. Move or delete it.")
    number_format = cell.number_format if cell.has_style and not isinstance(cell.value, str) else ""
    return _cell_text(cell.value, number_format or "")


def _fill_down(rows: list[Row], merged_ranges: list[CellRange]) -> None:
    """A cell merged over several rows is stored in the first, but reads as belonging to all."""
    lines = [row.line for row in rows]
    for merged in merged_ranges:
        covered = rows[bisect_left(lines, merged.min_row) : bisect_right(lines, merged.max_row)]
        column = merged.min_col
        if covered and covered[0].line == merged.min_row and column <= len(covered[0].cells):
            for row in covered[1:]:
                row.cells.extend([""] * (column - len(row.cells)))
                row.cells[column - 1] = covered[0].cells[column - 1]


def _cell_text(value: object, number_format: str) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return unix_lines(_ESCAPED_CONTROL.sub(lambda match: chr(int(match[1], 16)), value))
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, int | float):
        return _number_text(value, number_format.split(";")[0])
    if isinstance(value, datetime) and value.time() == time() and "h" not in _LITERAL.sub("", number_format).lower():
        return value.date().isoformat()
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
        return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(value)


def _number_text(value: int | float, number_format: str) -> str:
    """Formats may add zeros and a percent sign, but never round a digit away."""
    # A spreadsheet keeps 15 digits. Any beyond them are binary noise, as in 0.30000000000000004.
    number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
    codes = _LITERAL.sub("", number_format)
    if "0" in codes and _DIGIT_MASK.fullmatch(number_format) and number >= 0 and number == number.to_integral_value():
        return _masked(f"{number:f}", number_format)
    percent = "%" if "%" in codes else ""
    whole, _, decimals = f"{number.scaleb(2) if percent and number else number:f}".partition(".")
    if fixed := _FIXED_DECIMALS.search(codes):
        decimals = decimals.ljust(len(fixed[1]), "0")
    return f"{whole}.{decimals}{percent}" if decimals else f"{whole}{percent}"


def _masked(digits: str, mask: str) -> str:
    """Fill a format such as 00000 or "INV-"000 from the right."""
    prefix, *after_each_digit = re.sub(r'["\\]', "", mask).split("0")
    places = len(after_each_digit)
    digits = digits.zfill(places)
    return prefix + digits[:-places] + "".join(map(str.__add__, digits[-places:], after_each_digit))
