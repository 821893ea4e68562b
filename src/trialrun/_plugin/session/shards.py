"""`--llm-shard`: running one stable share of the llm tests."""

from __future__ import annotations

from collections.abc import Generator

import pytest

from trialrun._core.redaction import redact
from trialrun._plugin.collect.owners import owner_name
from trialrun._plugin.marker import llm_marks
from trialrun._plugin.session.results import Results
from trialrun._results import sections
from trialrun._results.shards import selection_of, shard_of


class Shard:
    def __init__(self, results: Results, index: int, count: int) -> None:
        self._index = index
        self._count = count
        self._results = results
        results.shard = sections.Shard(index, count, selection=None, tests={})

    # Outermost, so that it divides what every other selection has left.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> Generator[None, None, None]:
        yield
        # By the cassette's owner, so that two shards never write one file.
        names = {item: f"{item.nodeid.partition('::')[0]}::{owner_name(item)}" for item in items if llm_marks(item)}
        others = {item for item, name in names.items() if shard_of(name, self._count) != self._index}
        self._results.shard = sections.Shard(
            self._index,
            self._count,
            selection=selection_of([item.nodeid for item in names]) if names else None,
            tests={redact(item.nodeid): position for position, item in enumerate(names) if item not in others},
        )
        config.hook.pytest_deselected(items=[item for item in items if item in others])
        items[:] = [item for item in items if item not in others]
