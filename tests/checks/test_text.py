import re
import warnings

import pytest

from trialrun import TrialrunWarning, UsageError, contains, matches
from trialrun._runtime.context import configured, owned_by
from trialrun._runtime.journal import Journal


def test_contains_is_literal_unless_given_a_pattern():
    assert contains("costs $5 (net)", "$5 (net)")
    assert not contains("abc", "a.c")
    assert not contains("abc", "ABC")
    assert contains("abc", re.compile("A.C", re.IGNORECASE))


def test_matches_searches_anywhere():
    assert matches("order 7310 shipped", r"\d{4}").reason == r"/\d{4}/ matches '7310'"
    assert not matches("order 7310 shipped", r"^\d{4}$")


@pytest.mark.parametrize(
    ("check", "text", "wanted"),
    [
        (contains, "x", ""),
        (contains, None, "x"),
        (contains, ["x"], "x"),
        (contains, "7", 7),
        (matches, "x", "("),
        (matches, "x", ""),
    ],
)
def test_a_check_that_could_mislead_is_refused(check, text, wanted):
    with pytest.raises(UsageError):
        check(text, wanted)


@pytest.mark.parametrize(
    ("text", "wanted", "why"),
    [
        ("I can\u2019t help.", "can't", "typography"),
        ("I can't help.", "can\u2019t", "typography"),
        ("Within 30\u202fdays.", "30 days", "typography"),
        ("Within **30**\ndays.", "30 days", "typography"),
        ("Order A\u20111001", "A-1001", "typography"),
        ("cafe\u0301", "caf\u00e9", "typography"),
        ("re\u00adfund", "refund", "typography"),
        ("I can\u2019t help.", re.compile("can't|cannot"), "typography"),
        ("Within **30** days.", re.compile(r"\d+ days"), "typography"),
        ("Please calm  down.", r"calm\s+down", "regular expression"),
        ("Take a credit.", "refund|credit", "regular expression"),
        ("Sorry, no.", "(?i)sorry", "regular expression"),
        ("Sorry, no.", "[Ss]orry", "regular expression"),
        ("Sorry, no.", "^Sorry", "regular expression"),
        ("The color.", "colou?r", "regular expression"),
    ],
)
def test_a_near_miss_is_false_and_says_so(text, wanted, why):
    with pytest.warns(TrialrunWarning, match=why):
        check = contains(text, wanted)
    assert not check
    assert why in check.reason
    with configured(strict=True), pytest.raises(UsageError, match=why):
        contains(text, wanted)


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("A well-made pan.", "\u2014"),
        ("THE END", "[REDACTED]"),
        ("See 1.", "[1]"),
        ("It is 345.", "3.5"),
        ("Really.", "Really?"),
        ("In C.", "C++"),
        ("a > b", "<|im_end|>"),
        ("Some text.", r"C:\data\secret"),
        ("a", "[[a-z]]+"),
        ("**4**", re.compile(r"^\d+$")),
    ],
)
def test_a_plain_miss_is_quiet(text, wanted):
    with warnings.catch_warnings(action="error"):
        assert not contains(text, wanted)


def test_a_blank_field_of_the_case_is_no_evidence():
    journal = Journal(case={"expected": " "})
    with owned_by(journal=journal):
        assert contains("Any reply\nat all", "\n")
        assert not journal.warnings
        assert contains("Any reply\nat all", " ")
    [warning] = journal.warnings
    assert "a blank field of this test's case" in warning
