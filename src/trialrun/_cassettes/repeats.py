"""A request that one trial sends several times: which of its recordings goes to which sending.

By default they go in order. Where the sendings differed in an ignored value, or came from parallel branches, their
entries are marked with that, and a replay follows the marks.
"""

from __future__ import annotations

import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from datetime import date

from trialrun._cassettes.placeholders import Placeholders
from trialrun._core.calls import Call
from trialrun._core.jsonish import JsonObject
from trialrun._core.text import digest
from trialrun._runtime.branches import Branch, tick

# The branch of requests that overlapped, but came from code that cannot be told apart.
_UNKNOWN = "?"
_MOST_VALUES = 8
_NEAR_DAYS = 14


class Sending:
    __slots__ = ("born", "call", "ended", "is_displaced", "is_placed", "placeholders", "started", "steps")

    def __init__(self, placeholders: Placeholders, branch: Branch | None) -> None:
        self.placeholders = placeholders
        # Once it is answered.
        self.call: Call | None = None
        self.steps, self.born = (branch.steps, branch.born) if branch else ((), ())
        self.started = self.ended = tick()
        # A mark, and not its turn, said which recording is its own. None if the recordings have no marks.
        self.is_placed: bool | None = None
        # Its own recording has gone to an earlier sending, whose values are new.
        self.is_displaced = False


class Marked:
    """The recordings of one request, as their fields by occurrence."""

    def __init__(self, recordings: Mapping[int, JsonObject]) -> None:
        self._branches = {number: str(fields.get("branch", _UNKNOWN)) for number, fields in recordings.items()}
        self._is_parallel = any("branch" in fields for fields in recordings.values())
        self._by_value: dict[str, list[int]] = defaultdict(list)
        self._by_branch: dict[str, deque[int]] = defaultdict(deque)
        self._in_turn = deque(recordings)
        # Those that went to a sending with none of their values.
        self._given_to_strangers: set[int] = set()
        for number, fields in recordings.items():
            self._by_branch[self._branches[number]].append(number)
            for value in fields.get("values", ()):
                self._by_value[value].append(number)

    def choose(self, sending: Sending, taken: Container[int]) -> int | None:
        """None if all are taken."""
        own = [
            number
            for value in sending.placeholders.ignored_values()
            for number in self._by_value.get(_digest(value), ())
        ]
        sending.is_displaced = not self._given_to_strangers.isdisjoint(own)
        endings = list(_endings(sending.steps))[::-1]
        sending.is_placed = True
        if shared := Counter(number for number in own if number not in taken):
            return min(shared, key=lambda number: (-shared[number], self._branches[number] not in endings, number))
        chosen = next(filter(None, (_first_free(self._by_branch.get(ending), taken) for ending in endings)), None)
        if chosen is None:
            sending.is_placed, chosen = not self._is_parallel, _first_free(self._in_turn, taken)
        if chosen is not None:
            self._given_to_strangers.add(chosen)
        return chosen


def _first_free(numbers: deque[int] | None, taken: Container[int]) -> int | None:
    while numbers and numbers[0] in taken:
        numbers.popleft()
    return numbers[0] if numbers else None


def marks_for(sendings: list[Sending]) -> list[JsonObject]:
    """For the sendings of one request, in the order they were made. None is no mark."""
    is_parallel = any(itertools.starmap(_could_swap, itertools.pairwise(sendings)))
    values = [
        [value for value in each.placeholders.ignored_values() if is_parallel or not _is_near_today(value)]
        for each in sendings
    ]
    common = set(values[0]).intersection(*values)
    branches = _branch_marks(sendings) if is_parallel else [None] * len(sendings)
    digests = [[_digest(value) for value in own if value not in common][:_MOST_VALUES] for own in values]
    return [
        {"values": own if any(digests) else None, "branch": branch}
        for own, branch in zip(digests, branches, strict=True)
    ]


def may_be_swapped(sendings: list[Sending]) -> bool:
    """Whether a replay had to guess which of these gets which reply."""
    if any(each.is_placed is False for each in sendings):
        return len(sendings) > 1
    return len({each.steps for each in sendings if not each.is_placed}) > 1


def _could_swap(first: Sending, second: Sending) -> bool:
    """Not if the second's branch was started only once the first had its reply, as with one task after another."""
    if first.steps == second.steps:
        return second.started < first.ended
    own = (born for born in second.born if born not in first.born)
    return next(own, 0) < first.ended


def may_follow(first: Sending, second: Sending) -> bool:
    """Whether the second may be a retry or a fallback. The code that started the first's branch can have awaited it."""
    is_above = all(born in first.born for born in second.born)
    return second.started > first.ended if is_above else not _could_swap(first, second)


def _branch_marks(sendings: list[Sending]) -> list[str | None]:
    """The shortest ending of each branch's steps that is no other's. How a test is run decides the first steps."""
    counts = Counter(ending for steps in {each.steps for each in sendings} for ending in _endings(steps))
    latest: dict[tuple[str, ...], Sending] = {}
    overlapping = set()
    for each in sendings:
        if each.steps in latest and each.started < latest[each.steps].ended:
            overlapping.add(each.steps)
        latest[each.steps] = each
    marks = {steps: next((end for end in _endings(steps) if counts[end] == 1), "/".join(steps)) for steps in latest}
    parent = min(latest, key=len)
    if all(steps[: len(parent)] == parent for steps in latest):
        # The one that started all the others is whichever sending fits none of them.
        marks[parent] = ""
    return [_UNKNOWN if each.steps in overlapping else marks[each.steps] for each in sendings]


def _endings(steps: tuple[str, ...]) -> Iterator[str]:
    """From the shortest, which is empty."""
    return ("/".join(steps[start:]) for start in range(len(steps), -1, -1))


def _digest(value: str) -> str:
    return digest(value, 8)


def _is_near_today(value: str) -> bool:
    """Such a date moves with the calendar: what a test asks of tomorrow now, it will ask of today in a day's time."""
    with suppress(ValueError):
        day = re.search(r"\d{4}-\d\d-\d\d", value)
        return day is not None and abs((date.fromisoformat(day[0]) - date.today()).days) <= _NEAR_DAYS
    return False
