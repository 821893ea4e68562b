"""Baselines that no test owns. A rename leaves them behind, and the renamed test is then held to nothing."""

from __future__ import annotations

import functools
from collections import Counter

import pytest

from trialrun._core.jsonish import JsonObject
from trialrun._plugin.marker import SIBLINGS
from trialrun._plugin.owners import owner_name, stored_name
from trialrun._results.golden import owner_of


class Orphans:
    """Those of one golden file."""

    def __init__(self, baselines: dict[str, JsonObject], module: object) -> None:
        self._names: dict[str, list[str]] = {}
        for name in baselines:
            self._names.setdefault(owner_of(name).partition("[")[0], []).append(name)
        gone = [function for function in self._names if module is not None and not _defines(module, function)]
        self._of_missing_functions = Counter({function: len(self._names[function]) for function in gone})
        self._by_family: dict[pytest.Item, dict[str, int]] = {}

    def beside(self, item: pytest.Item) -> dict[str, int]:
        """How many there are, by function: the test's own, and any that the module no longer has."""
        family = item.stash.get(SIBLINGS, [item])
        if self._names and family[0] not in self._by_family:
            owned = {stored_name(owner_name(each)) for each in family}
            function = owner_name(item).partition("[")[0]
            lost = sum(not owned & {name, owner_of(name)} for name in self._names.get(function, ()))
            self._by_family[family[0]] = dict(self._of_missing_functions | Counter({function: lost}))
        return self._by_family.get(family[0], {})


def _defines(module: object, function: str) -> bool:
    return functools.reduce(lambda holder, name: getattr(holder, name, None), function.split("::"), module) is not None
