"""Baselines that no test owns. A rename leaves them behind, and the renamed test is then held to nothing."""

from __future__ import annotations

import functools
import glob
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import pytest

from trialrun._core.redaction import REDACTED
from trialrun._plugin.collect.owners import function_of, owner_name, stored_name_of
from trialrun._plugin.marker import family_of
from trialrun._results.golden import golden_folder, owner_of, readable_baselines


class Inheritance(NamedTuple):
    """What a function makes of the baselines that are not under the name of any test."""

    # How many stay unowned, by function: its own, and any that the module no longer has.
    counts: dict[str, int]
    # These two give a baseline's name by that of a test: its own from before a rename, or else one to stand in for it.
    formers: dict[str, str]
    stand_ins: dict[str, str]


class Orphans:
    """Those of one golden file."""

    def __init__(self, baselines: Collection[str], item: pytest.Item) -> None:
        self._names = _by_function(baselines)
        gone = {function: len(names) for function, names in self._names.items() if not _may_exist(function, item)}
        self._of_missing_functions = Counter(gone if baselines else _of_missing_modules(item.path.parent))

    def beside(self, item: pytest.Item, *, is_gated: bool) -> Inheritance:
        """What this test's function makes of them. Only a function with a baseline gate gets stand-ins.

        A module with no baselines may have been renamed, so it is told of those of modules that are gone.
        """
        if not (self._names or self._of_missing_functions):
            return Inheritance({}, {}, {})
        function, family = function_of(owner_name(item)), family_of(item)
        names = self._names.get(function, [])
        lost, formers = sort_out(names, family)
        counts = dict(self._of_missing_functions | Counter({function: len(lost)}))
        if not is_gated:
            return Inheritance(counts, formers, {})
        if not lost:
            return Inheritance(counts, formers, {} if names else self._under_another_function(function, family))
        from trialrun._plugin.collect.renames import stand_ins

        return Inheritance(counts, formers, stand_ins(lost, family, {*names, *formers}))

    def _under_another_function(self, function: str, family: list[pytest.Item]) -> dict[str, str]:
        """A function that is gone, and had only cases that this one has, was probably renamed to it."""
        candidates = []
        for old in self._of_missing_functions:
            renamed = {function + name.removeprefix(old): name for name in self._names.get(old, ())}
            if len(renamed) > 1 and not _unowned(renamed, family):
                candidates.append(renamed)
        return candidates[0] if len(candidates) == 1 else {}


def sort_out(baselines: Collection[str], family: list[pytest.Item]) -> tuple[list[str], dict[str, str]]:
    """Of one function's baselines: those that no test owns, and the former name of each that a renamed test does."""
    if not (lost := _unowned(baselines, family) if baselines else []):
        return [], {}
    from trialrun._plugin.collect.renames import former_names

    formers = former_names(baselines, family)
    claimed = set(formers.values())
    return [name for name in lost if name not in claimed], formers


def unowned(baselines: Collection[str], tests: list[pytest.Item]) -> list[str]:
    """Of a module's baselines."""
    families = defaultdict(list)
    for test in tests:
        families[function_of(owner_name(test))].append(test)
    # A redacted function's name has a hash after it, and so is no family's.
    lost = set(_unowned(baselines, tests))
    by_function = _by_function(baselines).items()
    return [name for function, names in by_function for name in sort_out(names, families[function])[0] if name in lost]


def _unowned(baselines: Iterable[str], tests: list[pytest.Item]) -> list[str]:
    owned = set(map(stored_name_of, tests))
    return [name for name in baselines if not owned & {name, owner_of(name)}]


def _by_function(baselines: Iterable[str]) -> dict[str, list[str]]:
    names: dict[str, list[str]] = {}
    for name in baselines:
        names.setdefault(function_of(owner_of(name)), []).append(name)
    return names


def _may_exist(function: str, item: pytest.Item) -> bool:
    """A name may be redacted, inherited, or defined only on another platform."""
    module, parts = getattr(item, "module", None), function.split("::")
    if module is None or REDACTED in function:
        return True
    is_defined = functools.reduce(lambda holder, name: getattr(holder, name, None), parts, module) is not None
    return is_defined or is_written(function, item.path.read_text(encoding="utf-8", errors="replace"))


def is_written(function: str, source: str) -> bool:
    return all(re.search(rf"\b(?:def|class) {re.escape(part)}\b", source) for part in function.split("::"))


def _of_missing_modules(directory: Path) -> dict[str, int]:
    return {
        path.stem: len(readable_baselines(path))
        for path in sorted(golden_folder(directory).glob("*.json"))
        if not any(directory.glob(f"{glob.escape(path.stem)}.*"))
    }
