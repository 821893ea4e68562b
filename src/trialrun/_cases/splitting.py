"""Cutting delimited text into rows."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice

from trialrun._cases.headers import ROWS_TO_SEARCH, Row
from trialrun._cases.limits import MAX_FILE_BYTES
from trialrun._cases.source import Source
from trialrun._cases.tables import is_blank

# Decoding refuses NUL, so this separator keeps each line whole.
NO_SEPARATOR = "\0"

# Not str.splitlines, which also breaks at U+2028 and form feeds.
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_QUOTING_RULE = 'Put the whole cell in quotes, and write each quote inside it twice ("").'


@contextmanager
def long_cells() -> Iterator[None]:
    """The csv module's limit on a cell is global, so it is put back for the user's own code."""
    previous = csv.field_size_limit(MAX_FILE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(previous)


def split_rows(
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
            blank = is_blank(cells) and not (strict and separator == NO_SEPARATOR and '"' in last_line)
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


def first_rows(text: str, separator: str, source: Source) -> list[Row]:
    """Faults are left for the full reading, since this separator may turn out to be the wrong one."""
    return list(islice(split_rows(text, separator, source, strict=False), ROWS_TO_SEARCH))
