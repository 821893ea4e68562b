"""Checks on text that need no model."""

from __future__ import annotations

import re

from trialrun._core.checks import CheckResult, quote
from trialrun._core.errors import UsageError
from trialrun._runtime.reporting import record_error


def contains(text: str, expected: str | re.Pattern[str]) -> CheckResult:
    """Whether `text` holds this exact string, or a match of this compiled pattern."""
    if isinstance(expected, re.Pattern):
        return _search("contains", text, expected)
    _require_text("contains", text)
    if not isinstance(expected, str) or not expected:
        raise record_error(UsageError(f"contains() looks for a non-empty string or a pattern, but got {expected!r}."))
    held = expected in text
    near = " (it does in another letter case)" if not held and expected.casefold() in text.casefold() else ""
    reason = f"the text {'contains' if held else 'does not contain'} {expected!r}{near}"
    return CheckResult(held, reason, _evidence=quote("Text", text))


def matches(text: str, regex: str | re.Pattern[str]) -> CheckResult:
    """Whether the regular expression matches anywhere in `text`. Anchor it to match the whole."""
    try:
        pattern = re.compile(regex)
    except (re.error, TypeError) as error:
        raise record_error(
            UsageError(f"matches() got {regex!r}, which is not a regular expression: {error}.")
        ) from None
    return _search("matches", text, pattern)


def _search(check: str, text: str, pattern: re.Pattern[str]) -> CheckResult:
    _require_text(check, text)
    if not pattern.pattern:
        raise record_error(UsageError(f"{check}() got an empty pattern, which matches everything."))
    match = pattern.search(text)
    reason = (
        f"/{pattern.pattern}/ matches {match[0]!r}" if match else f"nothing in the text matches /{pattern.pattern}/"
    )
    return CheckResult(match is not None, reason, _evidence=quote("Text", text))


def _require_text(check: str, text: object) -> None:
    if not isinstance(text, str):
        hint = "Await it first." if hasattr(text, "__await__") else "Pass the reply's text."
        raise record_error(UsageError(f"{check}() checks text, but got {type(text).__name__}. {hint}"))
