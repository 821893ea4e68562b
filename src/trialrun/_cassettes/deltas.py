"""A long text as edits to a similar one, for a prompt that has a few values of each test filled in."""

from __future__ import annotations

import bisect
import functools
import itertools
import re

from trialrun._cassettes.rewriting import Edit

_LONG_LINE = 400
# One equal line, such as a blank one, is no sign that two texts are in step again.
_IN_STEP = 3


def parts_of(text: str) -> list[str]:
    """Its lines, and the words of any line that is too long to repeat for one changed word."""
    lines = text.splitlines(keepends=True)
    if max(map(len, lines), default=0) <= _LONG_LINE:
        return lines
    return [part for line in lines for part in (re.split("(?<=[ ,。])", line) if len(line) > _LONG_LINE else (line,))]


class Original:
    """A text that others are compared with. difflib would take quadratic time on lines that repeat."""

    def __init__(self, text: str) -> None:
        self.text = text

    @functools.cached_property
    def _index(self) -> tuple[list[str], list[int], dict[str, list[int]]]:
        parts = parts_of(self.text)
        positions: dict[str, list[int]] = {}
        for position, part in enumerate(parts):
            positions.setdefault(part, []).append(position)
        return parts, [0, *itertools.accumulate(map(len, parts))], positions

    def edits_to(self, new: list[str], length: int) -> list[Edit] | None:
        """None unless the two have at least half of each in common."""
        spare = length - max(length, len(self.text)) // 2
        if spare < 0:
            return None
        old, offsets, _ = self._index
        ending = _equal_run(old[::-1], new[::-1], 0, 0)
        old, new = old[: len(old) - ending], new[: len(new) - ending]
        edits: list[Edit] = []
        here = there = 0
        while True:
            run = _equal_run(old, new, here, there)
            here, there = here + run, there + run
            if here == len(old) and there == len(new):
                return edits
            start = there
            while there < len(new) and (found := self._find(old, new[there : there + _IN_STEP], here)) is None:
                spare -= len(new[there])
                there += 1
                if spare < 0:
                    return None
            end = len(old) if there == len(new) or found is None else found
            edits.append((offsets[here], offsets[end], "".join(new[start:there])))
            here = end

    def _find(self, old: list[str], wanted: list[str], start: int) -> int | None:
        positions = self._index[2].get(wanted[0], ())
        first = bisect.bisect_left(positions, start)
        return next((at for at in positions[first : first + _IN_STEP] if old[at : at + _IN_STEP] == wanted), None)


def _equal_run(old: list[str], new: list[str], here: int, there: int) -> int:
    most, run = min(len(old) - here, len(new) - there), 0
    while run < most and old[here + run] == new[there + run]:
        run += 1
    return run
