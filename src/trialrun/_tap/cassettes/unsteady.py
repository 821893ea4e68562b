"""Spotting a date, a time or a generated id as the cause of a miss, which recording again would not cure."""

from __future__ import annotations

import json
import re
from typing import NamedTuple

from trialrun._core.jsonish import JsonObject

_CLOCK = r"\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
# Offered to users as they are. A wider one comes before any that matches part of it.
_PATTERNS = (
    rf"\d{{4}}-\d\d-\d\d(?:[T ]{_CLOCK})?",
    _CLOCK,
    r"\b\d\d?[/.]\d\d?[/.]\d{4}\b",
    r"(?:\d\d? )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]* (?:\d\d?,? )?\d{4}",
    r"(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day",
    r"\b1\d{9}(?:\d{3}|\.\d+)?\b",
    r"pytest-\d+",
    r"(?<![0-9A-Za-z])[0-9a-f]{8,}\b",
    r"\b[0-9A-HJKMNP-TV-Z]{26}\b",
)


_NUMBER = re.compile(r"(?:(?<=<<uuid:)|(?<=<<ignored:))\d+")


class Unsteady(NamedTuple):
    """`explains_all` says that the two requests differ in nothing else."""

    advice: str
    explains_all: bool


def find_unsteady(recorded: JsonObject, sent: JsonObject) -> Unsteady | None:
    if recorded.get("model") != sent.get("model"):
        return None
    # An escaped line break would run into the value after it.
    old, new = (json.dumps(request, ensure_ascii=False).replace("\\n", " ") for request in (recorded, sent))
    examples = {}
    for pattern in _PATTERNS:
        before, after = re.findall(pattern, old), re.findall(pattern, new)
        if len(before) == len(after) and before != after:
            examples[pattern] = next(now for then, now in zip(before, after, strict=True) if then != now)
        old, new = re.sub(pattern, "#", old), re.sub(pattern, "#", new)
    if not examples:
        return None
    one = len(examples) == 1
    advice = (
        f"If {' and '.join(examples.values())} {'changes' if one else 'change'} from run to run, pin "
        f"{'it' if one else 'them'} in the test, or add {'this line' if one else 'these lines'} to llm_ignore in "
        "pytest's settings and record once more:"
    )
    return Unsteady("\n    ".join([advice, *examples]), old == new)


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
