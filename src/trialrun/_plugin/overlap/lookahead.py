"""Which cases of the running function pytest will come to next, and is sure to run."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import pytest
from _pytest.skipping import evaluate_skip_marks, evaluate_xfail_marks

from trialrun._plugin.marker import SIBLINGS
from trialrun._plugin.overlap.job import shares_wider_fixtures

# Marks that may differ between overlapping cases. Any other could mean something to a plugin.
_UNDERSTOOD = ("skip", "skipif", "xfail")


class Lookahead:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._positions: dict[pytest.Item, int] = {}

    def cases_after(self, item: pytest.Item, nextitem: pytest.Item | None, limit: int) -> Iterator[pytest.Item]:
        for other in self._upcoming(item, nextitem, limit):
            if not are_siblings(item, other) or not shares_wider_fixtures(item, other):
                return
            mine, theirs = item.own_markers, other.own_markers
            if any(mark.name not in _UNDERSTOOD for mark in (*mine, *theirs) if (mark in mine) != (mark in theirs)):
                return
            if _will_run(other):
                yield other

    def _upcoming(self, item: pytest.Item, nextitem: pytest.Item | None, limit: int) -> list[pytest.Item]:
        items = item.session.items
        if nextitem is None:
            return []
        if (worker := getattr(self._config, "workerinput", None)) is not None:
            queued = [] if worker.get("trialrun_steals") else self._queued(limit)
            return [nextitem, *(items[index] for index in queued if type(index) is int)]
        self._positions = self._positions or {each: position for position, each in enumerate(items)}
        position = self._positions.get(nextitem)
        return [nextitem] if position is None else items[position : position + limit]

    def _queued(self, limit: int) -> list[object]:
        """What xdist has given this worker. That is private, so without it only the next case is known."""
        plugins: Any = self._config.pluginmanager.get_plugins()
        queue = next((plugin.torun for plugin in plugins if type(plugin).__name__ == "WorkerInteractor"), None)
        if queue is None or not hasattr(queue, "lock"):
            return []
        with queue.lock() as queued:
            return list(itertools.islice(queued, limit))


def are_siblings(item: pytest.Item, other: object) -> bool:
    return isinstance(other, pytest.Item) and item.stash.get(SIBLINGS, item) is other.stash.get(SIBLINGS, other)


def _will_run(item: pytest.Item) -> bool:
    try:
        xfail = evaluate_xfail_marks(item)
        return evaluate_skip_marks(item) is None and (xfail is None or xfail.run)
    except (Exception, pytest.fail.Exception):
        # pytest will report the bad mark when it gets there.
        return False
