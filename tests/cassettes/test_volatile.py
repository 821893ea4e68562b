import re

import pytest

from trialrun._cassettes.volatile import find_volatile


def saying(text, model="m"):
    return {"model": model, "messages": [{"role": "user", "content": text}]}


@pytest.mark.parametrize(
    ("then", "now"),
    [
        ("2026-12-25T09:00:00.123456+00:00", "2027-01-01T10:11:12.000001+00:00"),
        ("Friday, 25 December 2026, 09:00", "Monday, 4 January 2027, 17:45"),
        ("Dec 25, 2026", "Jan 4, 2027"),
        ("25/12/2026", "4/1/2027"),
        ("at 1798189200.25", "at 1798189299.5"),
        ("ord_9f3c2a1b", "ord_00d4e5f6"),
        ("id:\n9f3c2a1b", "id:\n00d4e5f6"),
        ("01JG2Z8Q5N3V7X9K4M6P8R0T2W", "01JG2Z9AAAAV7X9K4M6P8R0T2X"),
        ("/pytest-3/test0/a.txt", "/pytest-41/test0/a.txt"),
    ],
)
def test_the_patterns_that_are_offered_cover_all_that_changed(then, now):
    advice, explains_all = find_volatile(saying(then), saying(now))
    for pattern in advice.split("\n    ")[1:]:
        then, now = re.sub(pattern, "#", then), re.sub(pattern, "#", now)
    assert (then, explains_all) == (now, True)


def test_an_edit_is_not_taken_for_a_changing_value():
    assert find_volatile(saying("Free for 30 days"), saying("Free for 14 days")) is None
    assert find_volatile(saying("Hi", "m-2026-01-01"), saying("Hi", "m-2026-06-01")) is None
    assert find_volatile(saying("Order 20004411"), saying("Order 20004412")) is None
    assert find_volatile(saying("Hi") | {"seed": 1798189200}, saying("Hi") | {"seed": 1798189299}) is None
    assert not find_volatile(saying("Shut on Sunday"), saying("Shut on Monday")).explains_all
    assert not find_volatile(saying("Be brief. 2026-12-25"), saying("Be warm. 2026-12-26")).explains_all
