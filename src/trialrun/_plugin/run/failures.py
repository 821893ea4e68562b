"""A trial's failure as data, with a one-line summary that is the same for failures of the same kind."""

from __future__ import annotations

import re
from collections.abc import Sequence

import pytest

from trialrun._cassettes.placeholders import steady
from trialrun._core.checks import Verdict
from trialrun._core.errors import BudgetExceeded, GuardError, ParseError
from trialrun._core.redaction import redact
from trialrun._core.text import shorten
from trialrun._results.record import Failure

# What a wrong answer raises. Anything else is a crash, which an eval set does not tolerate.
_WRONG_ANSWERS = (AssertionError, pytest.fail.Exception, ParseError, GuardError, BudgetExceeded)
_VALUE_LENGTH = 70
_TRACEBACK_LENGTH = 6000
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def describe_failure(
    error: BaseException | None, report: pytest.TestReport, comparison: str | None, verdicts: Sequence[Verdict]
) -> Failure:
    """`comparison` is the last one that failed in an `assert`."""
    if error is None:
        return plain_failure(report.longreprtext)
    message = said(error)
    summary = f"{type(error).__name__}: {message}"
    if isinstance(error, AssertionError):
        # A judge words its reason anew each time, so its failures go by the criterion.
        judged = next((verdict for verdict in reversed(verdicts) if verdict._brief() in message), None)
        asserted = message.lstrip().partition("\n")[0] or "AssertionError"
        if judged is not None:
            asserted = f"judged {'PASS' if judged else 'FAIL'}: {' '.join(judged._criterion.split())}"
        summary = comparison if comparison and judged is None and "assert " in message else asserted
    return Failure(
        type=type(error).__name__,
        message="\n".join([message, *getattr(error, "__notes__", ())]),
        summary=_one_line(summary),
        crash=not _is_wrong_answer(error),
        traceback=redact(_COLOURS.sub("", report.longreprtext))[-_TRACEBACK_LENGTH:],
    )


def plain_failure(message: str) -> Failure:
    return Failure(message=message, summary=_one_line(message))


def describe_comparison(operator: str, left: object, right: object) -> str:
    """pytest cuts each side to a few characters, and then different wrong values read the same."""
    return f"assert {_value(left)} {operator} {_value(right)}"


def _is_wrong_answer(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_wrong_answer, error.exceptions))
    # pytest-timeout ends a test with pytest.fail.
    timed_out = isinstance(error, pytest.fail.Exception) and said(error).startswith("Timeout ")
    return isinstance(error, _WRONG_ANSWERS) and not timed_out


def _value(value: object) -> str:
    try:
        return shorten(repr(value), _VALUE_LENGTH)
    except Exception:
        return f"<{type(value).__name__}>"


def _one_line(text: str) -> str:
    return shorten(steady(text.partition("\n")[0]), 160)


def said(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<its message could not be read>"
