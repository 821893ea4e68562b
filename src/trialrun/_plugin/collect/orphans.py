"""Baselines that no test owns. A rename leaves them behind, and the renamed test is then held to nothing."""

from __future__ import annotations

import functools
import glob
import re
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path

import pytest

from trialrun._core.redaction import REDACTED
from trialrun._plugin.collect.owners import function_of, owner_name, stored_name
from trialrun._plugin.marker import family_of
from trialrun._results.golden import golden_folder, owner_of, readable_baselines


class Orphans:
    """Those of one golden file."""

    def __init__(self, baselines: Collection[str], item: pytest.Item) -> None:
        self._names: dict[str, list[str]] = {}
        for name in baselines:
            self._names.setdefault(function_of(owner_of(name)), []).append(name)
        gone = {function: len(names) for function, names in self._names.items() if not _may_exist(function, item)}
        self._of_missing_functions = Counter(gone if baselines else _of_missing_modules(item.path.parent))

    def beside(self, item: pytest.Item) -> dict[str, int]:
        """How many there are, by function: the test's own, and any that the module no longer has.

        A module with no baselines may have been renamed, so it is told of those of modules that are gone.
        """
        if not (self._names or self._of_missing_functions):
            return {}
        function = function_of(owner_name(item))
        lost = len(unowned(self._names.get(function, ()), family_of(item)))
        return dict(self._of_missing_functions | Counter({function: lost}))


def unowned(baselines: Iterable[str], tests: list[pytest.Item]) -> list[str]:
    owned = {stored_name(owner_name(test)) for test in tests}
    return [name for name in baselines if not owned & {name, owner_of(name)}]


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
