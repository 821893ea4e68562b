"""`@cases`: one test for each case of a file or a list."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Mapping, Set
from typing import Any

import pytest

from trialrun._cases.ids import case_ids, without_secrets
from trialrun._cases.load import read_entries
from trialrun._cases.source import Entry, Source, quoted
from trialrun._core.errors import UsageError
from trialrun._plugin.collect.hidden_ids import SPELT_OUT
from trialrun._runtime.credentials import note_environment
from trialrun._runtime.files import locate

_LIST = Source("The list given to @cases", "item")
_PARAM = type(pytest.param())


def cases(
    path_or_list: str | os.PathLike[str] | Iterable[Any], *, id: str | None = None, sheet: str | None = None
) -> pytest.MarkDecorator:
    """Run a test once for each case, which it receives as the argument `case`.

    A path is read as `load_cases` reads it, relative to the calling file. Test ids come from the field that `id`
    names, else from a field `id`, else from the case's content, so they don't change when cases are added or moved.
    """
    __tracebackhide__ = True
    note_environment()
    try:
        if isinstance(path_or_list, str | os.PathLike):
            entries = read_entries(locate(path_or_list, sys._getframe(1)), sheet)
        else:
            entries = _listed(path_or_list, sheet)
        ids = case_ids(entries, id)
    except UsageError as error:
        raise error.with_traceback(None) from None
    shown = without_secrets(entries, id, ids)
    SPELT_OUT.update({safe: name for safe, name in zip(shown, ids, strict=True) if safe != name})
    return pytest.mark.parametrize("case", [entry.case for entry in entries], ids=shown)


def _listed(given: Iterable[Any], sheet: str | None) -> list[Entry]:
    # A set's order differs between xdist workers, which must all collect the same tests in the same order.
    if not isinstance(given, Iterable) or isinstance(given, Mapping | Set | bytes):
        raise UsageError(f'@cases takes a path or a list, as in @cases("cases.csv"), not {quoted(given)}.')
    if sheet is not None:
        raise _LIST.error(None, f"only a workbook has sheets. Remove sheet={sheet!r}.")
    entries = [Entry(_LIST, position, case) for position, case in enumerate(given, 1)]
    if not entries:
        raise _LIST.error(None, "there are no cases, so nothing would be tested. Add one.")
    for entry in entries:
        if isinstance(entry.case, _PARAM):
            raise entry.error("pytest.param cannot be a case. Give the case itself, or use pytest.mark.parametrize.")
    return entries
