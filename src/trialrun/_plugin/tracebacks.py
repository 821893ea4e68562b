"""Failures that point at the user's code and explain themselves."""

from __future__ import annotations

import dataclasses
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

import trialrun
from trialrun._core.checks import explain_assertion
from trialrun._core.errors import TrialrunError

_PACKAGE = str(Path(trialrun.__file__).parent / "_")
_LIBRARIES = (_PACKAGE, "<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


def tidy(call: pytest.CallInfo[None]) -> None:
    if call.excinfo is None:
        return
    error = call.excinfo.value
    if isinstance(error, TrialrunError):
        _keep_frames(call.excinfo, lambda path: not path.startswith(_PACKAGE))
    elif isinstance(error, AssertionError):
        for explanation in explain_assertion(str(error)):
            error.add_note(f"\n{explanation}")


def describe_error(item: pytest.Item, error: BaseException, raised: pytest.ExceptionInfo[BaseException] | None) -> Any:
    """A report of `error` at the user's own frames, however an SDK wrapped it or the test swallowed it."""
    try:
        raise error.with_traceback(raised.tb if raised and _passed_through(raised, error) else error.__traceback__)
    except BaseException:
        shown = pytest.ExceptionInfo.from_current()
    error.__suppress_context__ = True
    if item.config.getoption("fulltrace") or _keep_frames(shown, _is_users):
        return item.repr_failure(shown)
    return shown.getrepr(style="value", chain=False)


def _passed_through(raised: pytest.ExceptionInfo[BaseException], error: BaseException) -> bool:
    """Whether the test's own exception came from the call. A failed assertion is only its aftermath."""
    return raised.value is error or not isinstance(raised.value, AssertionError | pytest.fail.Exception)


def _is_users(path: str) -> bool:
    return not path.startswith(_LIBRARIES)


def _keep_frames(info: pytest.ExceptionInfo[BaseException], keep: Callable[[str], bool]) -> bool:
    kept = info.traceback.filter(lambda entry: keep(str(entry.path)))
    if kept:
        info.traceback = kept
    return bool(kept)


def rewrite_text(part: Any, edit: Callable[[str], str]) -> Any:
    """Edit every string in one of pytest's failure descriptions, which are dataclasses nested in lists and tuples."""
    if isinstance(part, str):
        return edit(part)
    if type(part) in (list, tuple):
        return type(part)(rewrite_text(each, edit) for each in part)
    if dataclasses.is_dataclass(part):
        vars(part).update({name: rewrite_text(value, edit) for name, value in vars(part).items() if name != "style"})
    return part
