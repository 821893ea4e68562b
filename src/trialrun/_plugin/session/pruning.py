"""`--llm-prune`: deleting a cassette or a baseline only when its test provably no longer exists.

What ran proves nothing, since -k, -x, --lf and skips all leave tests out. So this goes by what each module held when
it was collected, before any selection.
"""

from __future__ import annotations

from collections.abc import Generator, Iterator
from pathlib import Path

import pytest

from trialrun._blocks.cassette import NAMED_FOLDER
from trialrun._cassettes.store import Owner, cassettes_folder, module_folder, read_cassette
from trialrun._core.errors import CassetteError
from trialrun._core.redaction import redact
from trialrun._plugin.collect.orphans import is_written, unowned
from trialrun._plugin.collect.owners import cassette_path, function_of, owner_name
from trialrun._plugin.session.results import Results
from trialrun._results.golden import golden_folder, golden_path, owner_of, readable_baselines, update_golden
from trialrun._runtime.files import shown
from trialrun._runtime.locks import exclusive


class _Module:
    def __init__(self, path: Path, tests: list[pytest.Item]) -> None:
        self.tests = tests
        self._complete = {function_of(owner_name(test)) for test in tests if not _lacks_its_cases(test)}
        self._source = path.read_text(encoding="utf-8", errors="replace")

    def lacks(self, uncollected: str) -> bool:
        """A test that is still written in the file may be defined only on another platform, or with an extra."""
        function = function_of(uncollected)
        return function in self._complete or not is_written(function, self._source)


class Pruning:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._directories: set[Path] = set()
        self._children: dict[pytest.Collector, list[pytest.Item | pytest.Collector]] = {}

    # Innermost, because --lf filters a module's tests in a wrapper of its own.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.passed and isinstance(collector, pytest.Directory):
            self._directories.add(collector.path)
        elif report.passed:
            self._children[collector] = list(report.result)
        return report

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # Every xdist worker collects everything, so one is enough.
        worker = getattr(session.config, "workerinput", {}).get("workerid", "gw0")
        if worker != "gw0" or session.config.option.collectonly:
            return
        try:
            self._prune()
        except OSError as error:
            # An exception here would take the run's reports with it.
            self._results.not_pruned = f"Could not prune {error.filename or ''}: {error.strerror or error}."

    def _prune(self) -> None:
        for path in sorted({*self._of_missing_modules(), *self._of_missing_tests()} - self._results.kept_cassettes):
            path.unlink(missing_ok=True)
            self._results.pruned.append(shown(path))
            if not any(path.parent.iterdir()):
                path.parent.rmdir()
        for module, held in self._complete_modules():
            with exclusive(golden_path(module)):
                self._trim_baselines(golden_path(module), held)

    def _of_missing_modules(self) -> Iterator[Path]:
        for directory in self._directories:
            # A plugin's session fixture is filed under the root conftest, whether or not that exists.
            present = {path.stem for path in directory.iterdir() if path.is_file()} | {NAMED_FOLDER, "conftest"}
            for path in cassettes_folder(directory).glob("*/*.json"):
                if path.parent.name not in present and _owner(path) is not None:
                    yield path
            for path in golden_folder(directory).glob("*.json"):
                if path.stem not in present and readable_baselines(path):
                    yield path

    def _of_missing_tests(self) -> Iterator[Path]:
        for module, held in self._complete_modules():
            for file in set(module_folder(module).glob("*.json")) - {cassette_path(test) for test in held.tests}:
                owner = _owner(file)
                if owner is not None and owner.kind == "test" and held.lacks(owner.name):
                    yield file

    def _trim_baselines(self, path: Path, held: _Module) -> None:
        baselines = readable_baselines(path)
        if gone := [name for name in unowned(baselines, held.tests) if held.lacks(owner_of(name))]:
            update_golden(path, dict.fromkeys(gone))
            self._results.pruned += [f"the baseline of {redact(name)} from {shown(path)}" for name in gone]

    def _complete_modules(self) -> Iterator[tuple[Path, _Module]]:
        modules = [node for node in self._children if isinstance(node, pytest.File)]
        for path in {module.path for module in modules}:
            # One file can be collected twice, as a module and for its doctests.
            tests = self._tests_in([module for module in modules if module.path == path])
            if tests is not None and any(type(m) is pytest.Module for m in modules if m.path == path):
                yield path, _Module(path, tests)

    def _tests_in(self, nodes: list[pytest.Item | pytest.Collector] | list[pytest.File]) -> list[pytest.Item] | None:
        """None if any part was not collected."""
        tests: list[pytest.Item] = []
        for node in nodes:
            if isinstance(node, pytest.Item):
                tests.append(node)
            elif node not in self._children or (inner := self._tests_in(self._children[node])) is None:
                return None
            else:
                tests += inner
        return tests


def _owner(path: Path) -> Owner | None:
    try:
        return read_cassette(path)[0]
    except CassetteError:
        return None


def _lacks_its_cases(test: pytest.Item) -> bool:
    """An empty parameter list, as from a data file that is absent here, says nothing of which cases exist."""
    return any("empty parameter set" in str(mark.kwargs.get("reason")) for mark in test.own_markers)
