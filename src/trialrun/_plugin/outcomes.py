"""Making pytest's report agree with the journal: a trial that measured nothing is an error, whatever the body did."""

from __future__ import annotations

import pytest

from trialrun._core.errors import ProviderError, measured_nothing
from trialrun._core.jsonish import JsonObject
from trialrun._core.text import printable
from trialrun._plugin.results import ERROR_KIND
from trialrun._plugin.tracebacks import describe_error, rewrite_text
from trialrun._tap.redaction import redact


def apply_errors(
    item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, latched: list[BaseException]
) -> BaseException | None:
    """Turn the report into an error if the phase had one, and return it. Neither xfail nor skip outranks it."""
    raised = call.excinfo.value if call.excinfo else None
    errors = [*latched, *([raised] if raised is not None and measured_nothing(raised) else [])]
    if not errors:
        return None
    lasting = [error for error in errors if not (isinstance(error, ProviderError) and error.transient)]
    error = (lasting or errors)[0]
    report.outcome = "failed"
    vars(report).pop("wasxfail", None)
    setattr(report, ERROR_KIND, "lasting" if lasting else "outage")
    report.longrepr = described = describe_error(item, error, call.excinfo)
    if not any(raised is each for each in errors) and hasattr(described, "addsection"):
        described.addsection("why this is an error", _why(raised))
    return error


def _why(raised: BaseException | None) -> str:
    seen = "The test ended without it" if raised is None else f"The test saw {type(raised).__name__} instead"
    return f"{seen}: it was caught or wrapped on the way. Nothing was measured, so it is neither a pass nor a failure."


def outcome_of(report: pytest.TestReport) -> str:
    if report.failed:
        return "failed" if report.when == "call" and not hasattr(report, ERROR_KIND) else "error"
    return "failed" if report.skipped and hasattr(report, "wasxfail") else report.outcome


def failure_to_json(error: BaseException | None, report: pytest.TestReport) -> JsonObject:
    if error is None:
        return {"type": None, "message": report.longreprtext}
    return {"type": type(error).__name__, "message": "\n".join([_said(error), *getattr(error, "__notes__", ())])}


def _said(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return "<its message could not be read>"


def make_safe_to_show(report: pytest.TestReport) -> None:
    """The terminal, JUnit and other plugins' reports all show these."""
    report.longrepr = rewrite_text(report.longrepr, _without_secrets)
    if hasattr(report, "wasxfail"):
        report.wasxfail = _without_secrets(report.wasxfail)
    report.sections = [(title, redact(text)) for title, text in report.sections]


def _without_secrets(text: str) -> str:
    redacted = redact(text)
    # pytest colours its own diffs with escapes, so only the ones that do more than colour are spelt out.
    return "\x1b[".join(map(printable, redacted.split("\x1b["))) if _only_colours(redacted) else printable(redacted)


def _only_colours(text: str) -> bool:
    return all(piece.lstrip("0123456789;").startswith("m") for piece in text.split("\x1b[")[1:])
