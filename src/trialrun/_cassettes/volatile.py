"""Spotting a date, a time or a generated id as the cause of a miss, which recording again would not cure."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import printable
from trialrun._runtime.reporting import warn

_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_WEEKDAY = r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day"
_HEX = r"(?<![0-9A-Za-z])[0-9a-f]{8,}\b"
# Longer ones are encoded files, and slow to search.
_LONGEST_TEXT = 200_000
# Offered to users as they are. A wider one comes before any that matches part of it.
_PATTERNS = (
    rf"\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK})?",
    _CLOCK,
    r"\b\d\d?[/.]\d\d?[/.]\d{4}\b",
    r"(?:\d\d? )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* (?:\d\d?,? )?\d{4}",
    _WEEKDAY,
    r"\b1\d{9}(?:\d{3}|\.\d+)?\b",
    r"pytest-\d+",
    _HEX,
    r"\b[0-9A-HJKMNP-TV-Z]{26}\b",
)


_NUMBER = re.compile(r"(?:(?<=<<uuid:)|(?<=<<day:)|(?<=<<ignored:))\d+")


class Volatile(NamedTuple):
    """`explains_all` says that the two requests differ in nothing else, and that an edit is an unlikely cause."""

    advice: str
    explains_all: bool


def warn_of_volatile_request(unused: Iterable[JsonObject], sent: JsonObject) -> None:
    """In auto mode such a test stays green, and pays again on every run. `unused` are this trial's, in order."""
    if (recorded := next(iter(unused), None)) and (found := find_volatile(recorded, sent)) and found.explains_all:
        warn(
            printable(f"A request was paid for again, as it differs from its recording in values alone. {found.advice}")
        )


def find_volatile(recorded: JsonObject, sent: JsonObject) -> Volatile | None:
    if recorded.get("model") != sent.get("model"):
        return None
    examples: dict[str, str] = {}
    explains_all = True
    for old, new in _differences(recorded, sent):
        if isinstance(old, str) and isinstance(new, str) and len(new) <= _LONGEST_TEXT:
            found, is_all = _changing_values(old, new)
            examples, explains_all = found | examples, explains_all and is_all
        else:
            explains_all = False
    if not examples:
        return None
    one = len(examples) == 1
    advice = (
        f"If {' and '.join(examples.values())} {'changes' if one else 'change'} from run to run, pin "
        f"{'it' if one else 'them'} in the test, or add {'this line' if one else 'these lines'} to llm_ignore in "
        "pytest's settings and record once more:"
    )
    return Volatile("\n    ".join([advice, *examples]), explains_all and list(examples) != [_WEEKDAY])


def _differences(old: object, new: object) -> Iterator[tuple[object, object]]:
    if old == new:
        return
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() == new.keys():
        old, new = [old[name] for name in new], list(new.values())
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for pair in zip(old, new, strict=True):
            yield from _differences(*pair)
    else:
        yield old, new


def _changing_values(old: str, new: str) -> tuple[dict[str, str], bool]:
    """An example for each pattern whose matches changed, and whether the texts are otherwise equal."""
    examples = {}
    for pattern in _PATTERNS:
        before, after = re.findall(pattern, old), re.findall(pattern, new)
        pairs = zip(before, after, strict=True) if len(before) == len(after) else ()
        # Digits alone are an order or a phone number, which must not be ignored.
        changed = [now for then, now in pairs if then != now and not (pattern == _HEX and (then + now).isdecimal())]
        if changed:
            examples[pattern] = changed[0]
            old, new = re.sub(pattern, "#", old), re.sub(pattern, "#", new)
    return examples, old == new


def placeholder_advice(recorded: JsonObject, sent: JsonObject) -> list[str]:
    """For a diff that shows placeholders, which says little by itself."""
    old, new = json.dumps(recorded), json.dumps(sent)
    if "<<ignored:" in new and "<<ignored:" not in old:
        return ["<<ignored:n>> is a match of llm_ignore. This recording has none, so it may be older than the pattern."]
    if old != new and _NUMBER.sub("", old) == _NUMBER.sub("", new):
        return [
            "Equal values share a number, so values that were equal now differ, or the reverse. Either the code passes "
            "on another id, or the model worked out a date from today's: for that, pin the clock in the test."
        ]
    return []
