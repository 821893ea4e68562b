"""Failures that point at the user's code and explain themselves."""

from __future__ import annotations

import dataclasses
import subprocess
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest

from trialrun._core.checks import explain_assertion
from trialrun._core.errors import TrialrunError
from trialrun._core.redaction import redact
from trialrun._core.text import printable, without_colours
from trialrun._plugin.compat import failure_without_frames, source_folder

_PACKAGE = str(Path(__file__).parents[2] / "_")
_LIBRARIES = (_PACKAGE, "<", *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")))
CHILD_FAILED = (subprocess.CalledProcessError, subprocess.TimeoutExpired)
# Characters kept from each end. Node names its error first, and Python last.
_STDERR_END = 500


def is_library(path: str) -> bool:
    """The example suite is in the package, but is a user's code."""
    installed = path.startswith((*_LIBRARIES, source_folder())) or "site-packages" in path or "dist-packages" in path
    return installed and not path.startswith(f"{_PACKAGE}demo")


def tidy(item: pytest.Item, call: pytest.CallInfo[None]) -> None:
    if call.excinfo is None:
        return
    error = call.excinfo.value
    if isinstance(error, TrialrunError) and not item.config.getoption("fulltrace", False):
        if frames := _only(call.excinfo.tb, lambda path: not path.startswith(_PACKAGE)):
            call.excinfo = pytest.ExceptionInfo.from_exception(error.with_traceback(frames))
    elif isinstance(error, AssertionError):
        for explanation in explain_assertion(str(error)):
            error.add_note(f"\n{explanation}")
    elif isinstance(error, CHILD_FAILED) and item.get_closest_marker("llm"):
        # If the test took the child's stderr for itself, pytest has none to show.
        if stderr := quoted_stderr(error.stderr):
            error.add_note(stderr)
        # The source of `subprocess.run` fills a screen, and says nothing of the child.
        frames = _only(call.excinfo.tb, lambda path: path != subprocess.__file__)
        if frames and not item.config.getoption("fulltrace", False):
            call.excinfo = pytest.ExceptionInfo.from_exception(error.with_traceback(frames))


def quoted_stderr(stderr: str | bytes | None) -> str:
    """It is redacted before it is cut, as half a secret would not be recognised."""
    text = stderr.decode("utf-8", "replace") if isinstance(stderr, bytes) else stderr or ""
    text = printable(redact(without_colours(text.replace("\r\n", "\n")))).strip()
    if len(text) > 2 * _STDERR_END:
        text = f"{text[:_STDERR_END]}\n...\n{text[-_STDERR_END:]}"
    return text and f"stderr:\n{text}"


def describe_error(item: pytest.Item, error: BaseException, raised: pytest.ExceptionInfo[BaseException] | None) -> Any:
    """A report of `error` at the user's own frames, however an SDK wrapped it or the test swallowed it."""
    frames = raised.tb if raised and _passed_through(raised, error) else error.__traceback__
    if not item.config.getoption("fulltrace", False):
        frames = _only(frames, lambda path: not path.startswith(_LIBRARIES))
        error.__suppress_context__ = True
    if frames is not None:
        return item.repr_failure(pytest.ExceptionInfo.from_exception(error.with_traceback(frames)))
    # The pipeline saw the error, but the SDK raised one of its own, which was swallowed.
    return failure_without_frames(item, f"trialrun.{type(error).__name__}: {error}")


def _passed_through(raised: pytest.ExceptionInfo[BaseException], error: BaseException) -> bool:
    """Whether the test's own exception came from the call. A failed assertion is only its aftermath."""
    return raised.value is error or not isinstance(raised.value, AssertionError | pytest.fail.Exception)


def _only(frames: TracebackType | None, keep: Callable[[str], bool]) -> TracebackType | None:
    """A traceback of the frames whose file `keep` accepts."""
    kept = []
    while frames is not None:
        if keep(frames.tb_frame.f_code.co_filename):
            kept.append(frames)
        frames = frames.tb_next
    for frame in reversed(kept):
        frames = TracebackType(frames, frame.tb_frame, frame.tb_lasti, frame.tb_lineno)
    return frames


def rewrite_text(part: Any, edit: Callable[[str], str]) -> Any:
    """Edit every string in one of pytest's failure descriptions, which are dataclasses nested in lists and tuples."""
    if isinstance(part, str):
        return edit(part)
    if type(part) in (list, tuple):
        return type(part)(rewrite_text(each, edit) for each in part)
    if dataclasses.is_dataclass(part):
        vars(part).update({name: rewrite_text(value, edit) for name, value in vars(part).items() if name != "style"})
    return part
