"""Telling the running trial of an error or a warning, from code that has no `Context` at hand."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

from trialrun._core.errors import NotMeasuredError, ProviderError, TrialrunWarning, UsageError, measured_nothing
from trialrun._core.redaction import redact
from trialrun._runtime.context import current_config, current_journal

E = TypeVar("E", bound=NotMeasuredError)


def record_error(error: E) -> E:
    """Note `error` on the running trial, so that catching it cannot turn the trial green. It returns it, to raise."""
    if (journal := current_journal()) is not None:
        journal.record_error(error)
    return error


@contextmanager
def failing_closed() -> Iterator[None]:
    """Around a check. Whatever it raises ends the trial as it would have if no code had caught it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, NotMeasuredError):
            if measured_nothing(error):
                record_error(error)
        elif (journal := current_journal()) is not None:
            journal.failures.append(error)
        raise


def clear_error(error: ProviderError) -> None:
    """The caller has another way to get its answer, so this is no error of the trial's."""
    if (journal := current_journal()) is not None:
        journal.clear_error(error)


def warn(message: str) -> None:
    """Inside a trial the warning waits for its end, where it is shown once and cannot be swallowed."""
    # It may quote a tool's error, and ends up in CI's log.
    message = redact(message)
    if (journal := current_journal()) is not None:
        journal.warn(message)
    else:
        warnings.warn(message, TrialrunWarning, stacklevel=_depth_of_users_code())


def doubt(message: str) -> None:
    """A result may be wrong, but a correct program can look the same. So it warns, or under `llm_strict` raises."""
    if current_config().strict:
        raise record_error(UsageError(f"{message} This is an error because llm_strict is on."))
    warn(message)


def doubt_a_pass(message: str) -> None:
    """For a check that is false, and cannot tell whether it stands under `not`. A trial that fails is in no doubt."""
    journal = current_journal()
    if current_config().strict and journal is not None and journal.labels:
        journal.doubts.append(message)
    else:
        doubt(message)


def _depth_of_users_code() -> int:
    depth, frame = 1, sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("trialrun."):
        depth, frame = depth + 1, frame.f_back
    return depth
