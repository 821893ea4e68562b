"""What a phase of a trial came to. A trial that measured nothing is an error, whatever the body did.

This makes pytest's report agree with the journal, and describes a failure for the run record.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import pytest

from trialrun._cassettes.placeholders import steady
from trialrun._core.checks import Verdict
from trialrun._core.errors import BudgetExceeded, CassetteMiss, GuardError, ParseError, ProviderError, measured_nothing
from trialrun._core.redaction import redact
from trialrun._core.text import printable, shorten, without_colours
from trialrun._plugin.collect.owners import cassette_path
from trialrun._plugin.reported import ERROR_KIND, FATAL, MISSED
from trialrun._plugin.run.tracebacks import CHILD_FAILED, describe_error, quoted_stderr, rewrite_text
from trialrun._results.record import Failure, Outcome
from trialrun._runtime.context import current_config
from trialrun._runtime.journal import Journal

_NEEDS_NO_KEY = "This test has recordings. To run it from them with no API key, pass --llm-mode=replay."
_BLANKED = (
    "A replayed reply holds <<redacted:n>> where the model wrote text that llm_redact matches. Only text that was also "
    "in the request can be restored. If the test needs that text, narrow llm_redact and record again."
)
# What a wrong answer raises. Anything else is a crash, which an eval set does not tolerate.
_WRONG_ANSWERS = (AssertionError, pytest.fail.Exception, ParseError, GuardError, BudgetExceeded)
_VALUE_LENGTH = 70
_MOST_TOOL_CALLS = 10
_TRACEBACK_LENGTH = 6000


class Comparison(NamedTuple):
    """`summary` is written at once, as a `finally` block may change the operands."""

    summary: str
    operands: tuple[object, object]


def apply_errors(
    item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, recorded: list[BaseException]
) -> BaseException | None:
    """Turn the report into an error if the phase had one, and return it. Neither xfail nor skip outranks it."""
    raised = call.excinfo.value if call.excinfo else None
    if raised is None and not recorded:
        return None
    errors = [*recorded, *([raised] if raised is not None and measured_nothing(raised) else [])]
    if _cancels_calls(raised):
        errors = [error for error in errors if not getattr(error, "_cancelled", False)]
    if not errors:
        return None
    error = min(errors, key=lambda each: (_is_outage(each), not getattr(each, "_fatal", None)))
    as_error(item, report, error, call.excinfo)
    if not any(raised is each for each in errors):
        seen = "ended without it" if raised is None else f"saw {type(raised).__name__} instead"
        why = f"The test {seen}: it was caught or wrapped on the way. Nothing was measured, so it is neither a pass "
        why += "nor a failure." + (f"\n{type(raised).__name__}: {shorten(said(raised), 500)}" if raised else "")
        add_section(report, "why this is an error", why)
    return error


def blame_cancellations(journal: Journal, raised: BaseException | None) -> None:
    """A cancelled call is an error after all if a time limit ended the test, or it went wrong with no answer at all."""
    if raised is not None and journal.cancelled and not _cancels_calls(raised):
        is_aftermath = isinstance(raised, AssertionError | pytest.skip.Exception | pytest.xfail.Exception)
        for error, call in journal.cancelled.items():
            if not (is_aftermath and journal.has_an_answer(call)):
                journal.record_error(error)


def as_error(
    item: pytest.Item,
    report: pytest.TestReport,
    error: BaseException,
    raised: pytest.ExceptionInfo[BaseException] | None,
) -> None:
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)
    setattr(report, ERROR_KIND, "outage" if _is_outage(error) else "lasting")
    if why := getattr(error, "_fatal", None):
        setattr(report, FATAL, printable(redact(why)))
    if isinstance(error, CassetteMiss):
        from trialrun._plugin.run.missed import describe_miss

        error._reported = describe_miss(item, error, raised and raised.value)
        setattr(report, MISSED, True)
    report.longrepr = describe_error(item, error, raised)


def as_xfailed(report: pytest.TestReport, reason: str) -> pytest.TestReport:
    if report.failed:
        report.outcome, report.wasxfail = "skipped", printable(reason)
    return report


def as_passed(report: pytest.TestReport) -> pytest.TestReport:
    if report.failed:
        report.outcome, report.longrepr = "passed", None
    return report


def outcome_of(report: pytest.TestReport, error: BaseException | None) -> Outcome:
    """The trial's own outcome, whatever an xfail mark made of it."""
    if report.failed and (report.when != "call" or hasattr(report, ERROR_KIND)):
        return "error"
    if hasattr(report, "wasxfail") and report.skipped:
        return "failed" if report.when == "call" else "skipped"
    passed_unexpectedly = report.failed and error is None and report.longreprtext.startswith("[XPASS(strict)]")
    return "passed" if passed_unexpectedly else report.outcome


def add_section(report: pytest.TestReport, title: str, text: str) -> None:
    """As part of the failure, so that JUnit has it too."""
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection(title, text)  # type: ignore[union-attr]
    else:
        report.sections.append((title, text))


def prefix_message(report: pytest.TestReport, prefix: str) -> None:
    """For the one line that the short summary shows."""
    if (crash := getattr(report.longrepr, "reprcrash", None)) is not None:
        crash.message = prefix + crash.message


def add_hints(item: pytest.Item, report: pytest.TestReport, journal: Journal, regression: str | None) -> None:
    if regression is not None:
        add_section(report, "since the baseline", regression)
    if (
        current_config().mode == "auto"
        and not journal.errors
        and "api_key" in report.longreprtext.lower()[-1500:]
        and cassette_path(item).exists()
    ):
        add_section(report, "trialrun", _NEEDS_NO_KEY)
    if any(call.replayed and "<<redacted:" in repr(call.reply) for call in journal.calls):
        add_section(report, "trialrun", _BLANKED)


def add_tool_calls(report: pytest.TestReport, journal: Journal, raised: BaseException | None) -> None:
    """An agent that loops, or gives a tool bad arguments, dies in a traceback that says nothing of what it did."""
    if raised is None or _is_wrong_answer(raised):
        return
    asked = [each for call in journal.calls if call._role == "subject" for each in call.reply.tool_calls]
    lines = [f"{number}. {shorten(redact(repr(each)), 200)}" for number, each in enumerate(asked, 1)]
    if lines:
        title = "tool calls" if len(lines) <= _MOST_TOOL_CALLS else f"the last {_MOST_TOOL_CALLS} tool calls"
        add_section(report, title, "\n".join(lines[-_MOST_TOOL_CALLS:]))


def _is_outage(error: BaseException) -> bool:
    return isinstance(error, ProviderError) and error.transient and not error._replayed


def _cancels_calls(raised: BaseException | None) -> bool:
    """Whether the test's own failure is why calls were cancelled, as when a sibling task crashes.

    A time limit on a call is the provider's slowness, and a failed assertion may be only the aftermath of one.
    """
    if raised is None or isinstance(raised, AssertionError | pytest.skip.Exception | pytest.xfail.Exception):
        return False
    if _is_pytest_timeout(raised):
        return False
    causes = [each for each in (raised, raised.__cause__, raised.__context__) if each is not None]
    return not any(isinstance(each, TimeoutError) or type(each).__name__ == "CancelledError" for each in causes)


def make_safe_to_show(report: pytest.TestReport) -> None:
    """The terminal, JUnit and other plugins' reports all show these."""
    if report.longrepr is not None:
        report.longrepr = rewrite_text(report.longrepr, _without_secrets)
    if "wasxfail" in report.__dict__:
        report.wasxfail = _without_secrets(report.wasxfail)
    if report.sections:
        report.sections = [(title, redact(text)) for title, text in report.sections]


def _without_secrets(text: str) -> str:
    redacted = redact(text)
    # pytest colours its own diffs with escapes, so only the ones that do more than colour are spelt out.
    return "\x1b[".join(map(printable, redacted.split("\x1b["))) if _only_colours(redacted) else printable(redacted)


def _only_colours(text: str) -> bool:
    return all(piece.lstrip("0123456789;").startswith("m") for piece in text.split("\x1b[")[1:])


def describe_failure(
    error: BaseException | None,
    report: pytest.TestReport,
    comparison: Comparison | None = None,
    verdicts: Sequence[Verdict] = (),
) -> Failure:
    """`comparison` is the one that failed in an `assert`, and `verdicts` are those that it may rest on."""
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
        summary = comparison.summary if comparison and judged is None and "assert " in message else asserted
    notes = list(getattr(error, "__notes__", ()))
    # An exit status gives no reason, and the reports have none of pytest's captured output.
    if isinstance(error, CHILD_FAILED) and (stderr := quoted_stderr(report.capstderr)):
        notes.append(stderr)
    return Failure(
        type=type(error).__name__,
        message="\n".join([message, *notes]),
        summary=_one_line(summary),
        crash=not _is_wrong_answer(error),
        traceback=redact(without_colours(report.longreprtext))[-_TRACEBACK_LENGTH:],
        miss=error._reported if isinstance(error, CassetteMiss) else None,
    )


def plain_failure(message: str) -> Failure:
    return Failure(message=message, summary=_one_line(message))


def describe_comparison(operator: str, left: object, right: object) -> Comparison:
    """pytest cuts each side to a few characters, and then different wrong values read the same."""
    return Comparison(f"assert {_value(left)} {operator} {_value(right)}", (left, right))


def _is_wrong_answer(error: BaseException) -> bool:
    if isinstance(error, BaseExceptionGroup):
        return all(map(_is_wrong_answer, error.exceptions))
    return isinstance(error, _WRONG_ANSWERS) and not _is_pytest_timeout(error)


def _is_pytest_timeout(error: BaseException) -> bool:
    return isinstance(error, pytest.fail.Exception) and said(error).startswith("Timeout ")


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
