"""Checks on text that need no model."""

from __future__ import annotations

import re

from trialrun._checks.near_misses import pattern_near_miss, string_near_miss
from trialrun._core.checks import CheckResult, quote
from trialrun._core.errors import UsageError
from trialrun._runtime.context import current_journal
from trialrun._runtime.reporting import doubt_a_pass, record_error


def contains(text: str, expected: str | re.Pattern[str]) -> CheckResult:
    """Whether `text` holds this exact string, or a match of this compiled pattern.

    It warns when it is false only because of typography, or because a string was not read as a regular expression.
    """
    if isinstance(expected, re.Pattern):
        return _search("contains", text, expected)
    _require_text("contains", text)
    if not isinstance(expected, str) or not expected:
        raise record_error(UsageError(f"contains() looks for a non-empty string or a pattern, but got {expected!r}."))
    held = expected in text
    if held and expected.isspace() and _is_in_the_case(expected):
        doubt_a_pass(
            f"contains() looked for {expected!r}, a blank field of this test's case, which almost any text holds. "
            "Fill the field in."
        )
    near = " (it does in another letter case)" if not held and expected.casefold() in text.casefold() else ""
    reason = f"the text {'contains' if held else 'does not contain'} {expected!r}{near}"
    if not held and (miss := string_near_miss(text, expected)):
        reason = _doubted("contains", f"the text does not contain {expected!r}", *miss)
    return _result(held, reason, text, expected)


def matches(text: str, regex: str | re.Pattern[str]) -> CheckResult:
    """Whether the regular expression matches anywhere in `text`. Anchor it to match the whole."""
    try:
        pattern = re.compile(regex)
    except (re.error, TypeError) as error:
        raise record_error(
            UsageError(f"matches() got {regex!r}, which is not a regular expression: {error}.")
        ) from None
    return _search("matches", text, pattern)


def _is_in_the_case(value: str) -> bool:
    """A cell that holds only a space looks empty in a spreadsheet. A space that is written in the test is meant."""
    case = journal.case if (journal := current_journal()) else None
    return isinstance(case, dict) and any(isinstance(each, str) and each == value for each in case.values())


def _search(check: str, text: str, pattern: re.Pattern[str]) -> CheckResult:
    _require_text(check, text)
    if not pattern.pattern:
        raise record_error(UsageError(f"{check}() got an empty pattern, which matches everything."))
    match = pattern.search(text)
    reason = (
        f"/{pattern.pattern}/ matches {match[0]!r}" if match else f"nothing in the text matches /{pattern.pattern}/"
    )
    if match is None and (miss := pattern_near_miss(text, pattern)):
        reason = _doubted(check, f"the text does not match /{pattern.pattern}/", *miss)
    return _result(match is not None, reason, text, match and match[0])


def _result(held: bool, reason: str, text: str, found: str | None) -> CheckResult:
    result = CheckResult(held, reason, _evidence=quote("Text", text))
    result._text, result._found = text, found
    return result


def _doubted(check: str, finding: str, near_miss: str, remedy: str) -> str:
    """A check cannot tell whether it stands under `not`, where nobody would see its reason."""
    doubt_a_pass(f"{check}() is false because {finding}, but {near_miss}. {remedy}")
    return f"{finding} ({near_miss})"


def _require_text(check: str, text: object) -> None:
    if not isinstance(text, str):
        hint = "Await it first." if hasattr(text, "__await__") else "Pass the reply's text."
        raise record_error(UsageError(f"{check}() checks text, but got {type(text).__name__}. {hint}"))
