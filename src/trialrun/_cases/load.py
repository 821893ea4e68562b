"""`load_cases`: a file of any supported format as a list of dicts."""

from __future__ import annotations

import os
import sys
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from trialrun._cases.decoding import decode
from trialrun._cases.delimited import read_delimited
from trialrun._cases.ids import refuse_repeated_ids
from trialrun._cases.json_files import read_json, read_jsonl
from trialrun._cases.limits import MAX_CASES
from trialrun._cases.paths import read_bytes, source_of
from trialrun._cases.source import Entry, Source, quoted
from trialrun._core.errors import UsageError
from trialrun._runtime.files import locate

_WORKBOOKS = (".xlsx", ".xlsm")
_YAML = (".yaml", ".yml")
_OTHERS = {
    ".csv": read_delimited,
    ".tsv": read_delimited,
    ".json": read_json,
    ".jsonl": read_jsonl,
    ".ndjson": read_jsonl,
}
_EXTENSIONS = (*_OTHERS, *_YAML, *_WORKBOOKS)


def load_cases(path: str | os.PathLike[str], sheet: str | None = None) -> list[dict[str, Any]]:
    """Read a CSV, TSV, JSON, JSONL, YAML or xlsx file: one dict for each case, in the file's order.

    A relative `path` is relative to the calling file. `sheet` names a workbook's sheet, and is needed when several
    have content. Every cell of a table is a string. A file that is missing, ambiguous, too large or without cases,
    or that repeats an id, raises `UsageError`.
    """
    __tracebackhide__ = True
    try:
        entries = read_entries(locate(path, sys._getframe(1)), sheet)
        refuse_repeated_ids(entries)
        return [entry.case for entry in entries]
    except UsageError as error:
        raise error.with_traceback(None) from None


def read_entries(path: Path, sheet: str | None) -> list[Entry]:
    source = source_of(path)
    entries: list[Entry] = []
    with closing(_read(path, sheet, source)) as found:
        for entry in found:
            if not isinstance(entry.case, dict) or not entry.case:
                raise entry.error(
                    f'a case needs named fields, such as {{"input": "Hi"}}, but this is {quoted(entry.case)}.'
                )
            if len(entries) == MAX_CASES:
                raise entry.error(f"more than {MAX_CASES:,} cases, the limit. Split the file.")
            entries.append(entry)
    if not entries:
        raise source.error(
            None if path.suffix.lower() in _WORKBOOKS else 1,
            "there are no cases, so nothing would be tested. Add one; a table needs a header too.",
        )
    return entries


def _read(path: Path, sheet: str | None, source: Source) -> Generator[Entry, None, None]:
    data = read_bytes(path, source)
    extension = path.suffix.lower()
    if extension not in _EXTENSIONS:
        raise source.error(None, f"the extension names no known format. Save it as one of {', '.join(_EXTENSIONS)}.")
    if extension in _WORKBOOKS:
        from trialrun._cases.workbooks import read_workbook

        yield from read_workbook(data, sheet, source)
    elif sheet is not None:
        raise source.error(None, f"only a workbook has sheets. Remove sheet={sheet!r}.")
    elif extension in _YAML:
        from trialrun._cases.yaml_files import read_yaml

        yield from read_yaml(decode(data, source), source)
    else:
        yield from _OTHERS[extension](decode(data, source), source)
