import re

import pytest

from trialrun import UsageError, contains, matches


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
