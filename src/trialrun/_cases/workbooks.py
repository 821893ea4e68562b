"""xlsx: opening a workbook safely and choosing its sheet."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from typing import Any
from zipfile import ZipFile

import openpyxl

from trialrun._cases.limits import MAX_PACKING_RATIO, MAX_UNPACKED_BYTES, MEGABYTE, RATIO_FREE_BYTES
from trialrun._cases.sheets import has_content, sheet_rows
from trialrun._cases.source import Entry, Source
from trialrun._cases.tables import ROWS_TO_SEARCH, Row, single_header, table_entries, wide_header
from trialrun._core.errors import UsageError
from trialrun._core.text import shorten, suggest

_OLE_SIGNATURE = b"\xd0\xcf\x11\xe0"
_WORKBOOK_PART = "xl/workbook.xml"
_CALCULATE_ON_OPENING = re.compile(rb'fullCalcOnLoad="(1|true)"')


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
    with ZipFile(BytesIO(data)) as archive:
        _refuse_bomb(archive, len(data), source)
        settings = archive.read(_WORKBOOK_PART) if _WORKBOOK_PART in archive.namelist() else b""
    with warnings.catch_warnings():
        # These are about styles and extensions that would be lost on saving.
        warnings.filterwarnings("ignore", module="openpyxl")
        with closing(openpyxl.load_workbook(BytesIO(data), read_only=True, keep_links=False)) as book:
            sheet = _only_sheet(book, source) if name is None else _named_sheet(book, name, source)
            source = Source(f"{source.name}, sheet {sheet.title!r}", "row")
            return sheet_rows(sheet, source, awaits_calculation=bool(_CALCULATE_ON_OPENING.search(settings))), source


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


def _only_sheet(book: Any, source: Source) -> Any:
    filled = [sheet for sheet in book.worksheets if has_content(sheet)]
    if len(filled) > 1:
        titles = ", ".join(
            repr(sheet.title) + ("" if sheet.sheet_state == "visible" else " (hidden)") for sheet in filled
        )
        raise source.error(None, f"several sheets have content: {titles}. Choose one, as in sheet={filled[0].title!r}.")
    return (filled or book.worksheets)[0]


def _named_sheet(book: Any, name: str, source: Source) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name not in sheets:
        titles = ", ".join(map(repr, sheets))
        raise source.error(None, f"no sheet is named {name!r}.{suggest(str(name), sheets)} Its sheets: {titles}.")
    return sheets[name]
