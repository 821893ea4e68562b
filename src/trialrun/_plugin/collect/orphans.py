"""Baselines that no test owns. A rename leaves them behind, and the renamed test is then held to nothing."""

from __future__ import annotations

import functools
import glob
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import NamedTuple

import pytest

from trialrun._core.redaction import REDACTED
from trialrun._plugin.collect.owners import function_of, owner_name, stored_name_of
from trialrun._plugin.marker import family_of, llm_marks
from trialrun._results.golden import golden_folder, golden_path, owner_of, readable_baselines

# A baseline's golden file and name.
_Place = tuple[Path, str]


class Unowned:
    """Baselines, by function or by a module that is gone. `heirs` gives the tests that are told of them."""

    def __init__(self, places: dict[str, list[_Place]], heirs: Callable[[], Iterable[str]]) -> None:
        self.counts = {function: len(each) for function, each in places.items() if each}
        self._places = places
        self._heirs = heirs

    def may_include(self, owner: str, is_taken: Callable[[Path, str], bool]) -> bool:
        """Whether one of them may be this test's. One that is named like another test is that test's concern."""
        for key in (None, *_likenesses(owner)) if self.counts else ():
            places = self._by_namesake.get(key, [])
            while places and is_taken(*places[-1]):
                places.pop()
            if places:
                return True
        return False

    @functools.cached_property
    def _by_namesake(self) -> dict[str | None, list[_Place]]:
        known = {key for heir in self._heirs() for key in _likenesses(heir)}
        groups = defaultdict(list)
        for path, name in itertools.chain(*self._places.values()):
            groups[next((key for key in _likenesses(owner_of(name)) if key in known), None)].append((path, name))
        return groups


class Inheritance(NamedTuple):
    """What a function makes of the baselines that are not under the name of any test."""

    # How many stay unowned, by function: its own, and any that the module no longer has.
    counts: dict[str, int]
    # These two give a baseline's name by that of a test: its own from before a rename, or else one to stand in for it.
    formers: dict[str, str]
    stand_ins: dict[str, str]
    unowned: tuple[Unowned, ...] = ()


class MissingModules:
    """The baselines of modules that are gone, by their golden file and their function."""

    def __init__(self) -> None:
        self._known: dict[Path, dict[Path, dict[str, list[str]]]] = {}

    def beside(self, module: Path) -> dict[Path, dict[str, list[str]]]:
        if (directory := module.parent) not in self._known:
            self._known[directory] = {
                path: _by_function(readable_baselines(path))
                for path in sorted(golden_folder(directory).glob("*.json"))
                if not (directory / f"{path.stem}.py").exists()
                and not any(directory.glob(f"{glob.escape(path.stem)}.*"))
            }
        return self._known[directory]


class Orphans:
    """Those of one golden file.

    A module with no baselines may have been renamed, so it is told of those of modules that are gone. One that has some
    may have taken only those that matched by content, so each function is told of those that have its name.
    """

    def __init__(self, baselines: Collection[str], item: pytest.Item, missing_modules: MissingModules) -> None:
        self._path = golden_path(item.path)
        self._baselines = baselines
        self._names = _by_function(baselines)
        self._of_missing_functions = [function for function in self._names if not _may_exist(function, item)]
        self._of_missing_modules = missing_modules.beside(item.path)
        places = {old: _places(self._path, self._names[old]) for old in self._of_missing_functions}
        for path, names in () if baselines else self._of_missing_modules.items():
            places[path.stem] = _places(path, itertools.chain(*names.values()))
        self._of_the_module = Unowned(places, lambda: self._without_baseline(_llm_tests_beside(item)))

    def beside(self, item: pytest.Item, *, is_gated: bool) -> Inheritance:
        """What this test's function makes of them. Only a function with a baseline gate gets stand-ins."""
        if not (self._names or self._of_missing_modules):
            return Inheritance({}, {}, {})
        function, family = function_of(owner_name(item)), family_of(item)
        own, formers = sort_out(self._names.get(function, []), family)
        places = {function: _places(self._path, own)}
        for path, names in self._of_missing_modules.items() if self._baselines else ():
            places[f"{path.stem}::{function}"] = _places(path, names.get(function, []))
        unowned = self._of_the_module, Unowned(places, lambda: self._without_baseline(family) - formers.keys())
        stand_ins = self._stand_ins(function, family, own, formers) if is_gated else {}
        return Inheritance(unowned[0].counts | unowned[1].counts, formers, stand_ins, unowned)

    def _without_baseline(self, tests: Iterable[pytest.Item]) -> set[str]:
        return set(map(stored_name_of, tests)) - set(map(owner_of, self._baselines))

    def _stand_ins(
        self, function: str, family: list[pytest.Item], own: list[str], formers: dict[str, str]
    ) -> dict[str, str]:
        if not own:
            return self._under_another_function(function, family)
        from trialrun._plugin.collect.renames import stand_ins

        return stand_ins(own, family, {*self._names[function], *formers})

    def _under_another_function(self, function: str, family: list[pytest.Item]) -> dict[str, str]:
        """A function that is gone, and had only cases that this one has no baseline for, was probably renamed to it."""
        candidates = []
        for old in self._of_missing_functions:
            renamed = {function + name.removeprefix(old): name for name in self._names[old]}
            if len(renamed) > 1 and not _unowned(renamed, family) and renamed.keys().isdisjoint(self._baselines):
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


def _likenesses(owner: str) -> list[str]:
    """What a test may keep of its name through a rename: all but its class, or its case."""
    function = function_of(owner)
    case = owner[len(function) :]
    return [function.rpartition("::")[2] + case, *filter(None, [case])]


def _places(golden: Path, names: Iterable[str]) -> list[_Place]:
    return [(golden, name) for name in names]


def _llm_tests_beside(item: pytest.Item) -> list[pytest.Item]:
    """Every case of the module's functions that run."""
    firsts = {family_of(test)[0] for test in item.session.items if test.path == item.path and llm_marks(test)}
    return [test for first in firsts for test in family_of(first)]
