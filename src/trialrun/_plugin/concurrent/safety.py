"""Whether a test may share the process with its other trials and cases. What is not understood runs alone."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterator, Mapping
from types import FunctionType
from typing import Any

import pytest

from trialrun._blocks.mock import mock_llm
from trialrun._plugin.compat import argument_names, fixture_definitions, is_made_by_pytest, is_wider_than_a_test
from trialrun._plugin.concurrent import known
from trialrun._plugin.concurrent.reach import Finding, Reach
from trialrun._plugin.concurrent.source import source_of
from trialrun._plugin.concurrent.uses import Uses
from trialrun._plugin.marker import family_of, params_of
from trialrun._report.overlap import CANNOT_OVERLAP

# Libraries' fixtures that keep to their test.
_SAFE_FIXTURES = ("tmp_path", "record_property", "llm", "trace", "__pytest_repeat_step_number")
# Those of wider scope that patch nothing. Most are autouse, so that every test has them.
_SAFE_WIDER_FIXTURES = (
    *("tmp_path_factory", "pytestconfig", "worker_id", "testrun_uid", "event_loop_policy", "_session_faker"),
    *("record_mode", "disable_recording", "vcr_cassette_dir"),
)
# pytest fills these for the one test that it takes to be running.
_ONE_AT_A_TIME = ("capsys", "capsysbinary", "capteesys", "capfd", "capfdbinary", "caplog", "recwarn", "subtests")
_SAFE_IN_A_REQUEST = {"param", "addfinalizer"}
_HOOKS_AROUND_A_TEST = (
    *("pytest_runtest_protocol", "pytest_runtest_setup", "pytest_runtest_call", "pytest_runtest_teardown"),
    *("pytest_fixture_setup", "pytest_pyfunc_call"),
)
_EACH_TESTS_XUNIT = ("setup_method", "teardown_method", "setup_function", "teardown_function")
_WIDER_XUNIT = ("setup_class", "setup_module", "setUpModule")


class Safety:
    """Each function is examined once, and again for other values of its wider-scoped fixtures."""

    def __init__(self) -> None:
        self._of_the_set_up: dict[pytest.Item, list[Finding]] = {}
        self._of_the_code: dict[pytest.Item, tuple[list[int], object, list[Finding]]] = {}

    def before_set_up(
        self, item: pytest.Item, is_claimed: Callable[[pytest.Function], bool], *, is_vouched_for: bool
    ) -> str | None:
        """Why it runs alone, as far as its plugins and the names of its fixtures tell."""
        if (first := family_of(item)[0]) not in self._of_the_set_up:
            if type(item) is not pytest.Function or is_claimed(item) or item.get_closest_marker("langsmith"):
                self._of_the_set_up[first] = [Finding("unittest or another plugin runs it", is_final=True)]
            else:
                self._of_the_set_up[first] = [*_from_fixtures(item), *_from_hooks(item)]
        return _reason(findings, is_vouched_for) if (findings := self._of_the_set_up[first]) else None

    def after_set_up(self, item: Any, wider: Mapping[str, object], *, is_vouched_for: bool) -> str | None:
        """Why it runs alone, given the values of its wider-scoped fixtures, which may also have changed globals."""
        first, ids = family_of(item)[0], [*map(id, wider.values())] if wider else []
        if first in self._of_the_code and self._of_the_code[first][0] == ids:
            return _reason(findings, is_vouched_for) if (findings := self._of_the_code[first][2]) else None
        reach = Reach()
        try:
            findings = _from_code(item, wider, reach)
        except Exception as error:
            # Looking at a stranger's objects can raise anything, and must not fail the test.
            findings = [Finding(f"its code could not be examined ({type(error).__name__}: {error})")]
        if not reach.awaits_an_import:
            self._of_the_code[first] = ids, wider, findings
        return _reason(findings, is_vouched_for)


def _reason(findings: list[Finding], is_vouched_for: bool) -> str | None:
    for finding in findings:
        if finding.is_final:
            return finding.reason + CANNOT_OVERLAP
    return findings[0].reason if findings and not is_vouched_for else None


def _fixtures(item: pytest.Function, *, wider: bool) -> Iterator[tuple[str, Any, tuple[str, ...]]]:
    """The name, function and arguments of each. One that is overridden runs only if the nearer one asks for it."""
    for name, definitions in fixture_definitions(item).items():
        for each in reversed(definitions):
            is_wider = is_wider_than_a_test(item, name) if each is definitions[-1] else each.scope != "function"
            if is_wider == wider and not is_made_by_pytest(name, each.func):
                yield name, getattr(each.func, "__func__", each.func), each.argnames
            if name not in each.argnames:
                break


def _is_a_librarys(fixture: Any) -> bool:
    return not known.is_projects(inspect.unwrap(fixture))


def _from_fixtures(item: pytest.Function) -> Iterator[Finding]:
    is_recording = any(map(item.get_closest_marker, ("vcr", "block_network")))
    is_recording = is_recording or item.config.getoption("block_network", False)
    for name, function, arguments in _fixtures(item, wider=False):
        module = known.module_of(inspect.unwrap(function))
        if not _is_a_librarys(function):
            if "request" in arguments and not _taken_from_request(function) <= _SAFE_IN_A_REQUEST:
                yield Finding(f"its {name} fixture uses more of request than its param")
        elif known.is_within(module, "pytest_recording"):
            # They are autouse, and do nothing unless asked.
            yield from [Finding("pytest-recording patches the process for it", is_final=True)] * bool(is_recording)
        elif name not in _SAFE_FIXTURES:
            is_final = name in _ONE_AT_A_TIME or known.is_within(module, "pytest_check")
            yield Finding(f"it uses the {name} fixture", is_final)
    for name, function, _ in _fixtures(item, wider=True):
        if _is_a_librarys(function) and name not in _SAFE_WIDER_FIXTURES:
            yield Finding(f"it uses the {name} fixture")
    if "request" in argument_names(item):
        yield Finding("it takes the request fixture", is_final="addfinalizer" in _taken_from_request(item.function))


def _taken_from_request(function: Any) -> set[str | None]:
    function = inspect.unwrap(function)
    source = source_of(function.__code__) if isinstance(function, FunctionType) else None
    return {None} if source is None else Uses(function, source).attributes_of("request")


def _from_hooks(item: pytest.Item) -> Iterator[Finding]:
    """Such a hook may skip a trial or reset something for it, and runs only when pytest reaches that trial."""
    for name in _HOOKS_AROUND_A_TEST:
        for each in getattr(item.ihook, name).get_hookimpls():
            function = inspect.unwrap(getattr(each.function, "__func__", each.function))
            if not known.is_safe_plugin(module := known.module_of(function)):
                owner = "the project" if known.is_projects(function) else f"the plugin {module.partition('.')[0]}"
                yield Finding(f"{owner} has a {name} hook", is_final=name == "pytest_pyfunc_call")


def _from_code(item: pytest.Function, wider: Mapping[str, object], reach: Reach) -> list[Finding]:
    reach.add(item.function, item.originalname)
    reach.add(item.cls, "its class")
    taken = {*argument_names(item)}
    for name, function, arguments in _fixtures(item, wider=False):
        if not _is_a_librarys(function):
            reach.add(function, f"the {name} fixture")
            taken.update(arguments)
    for name in _EACH_TESTS_XUNIT:
        reach.add(getattr(item.cls or item.module, name, None), name)
    for name in sorted(taken & wider.keys()):
        reach.add(wider[name], f"the {name} fixture")
    for case in family_of(item):
        for name, value in params_of(case).items():
            if name == "case":
                reach.add_copied(value, "the parameter case")
            elif type(value) not in (str, int):
                reach.add(value, f"the parameter {name}")
    return [*reach.findings(), *_from_wider_fixtures(item)]


def _from_wider_fixtures(item: pytest.Function) -> Iterator[Finding]:
    """They run once, so what they change is no matter. But they may leave a patch or a server for trials to share."""
    functions = {name: each for name, each, _ in _fixtures(item, wider=True) if not _is_a_librarys(each)}
    functions |= {
        name: getattr(holder, name)
        for holder in (item.cls, item.module)
        for name in _WIDER_XUNIT
        if hasattr(holder, name)
    }
    for name, function in functions.items():
        reach = Reach()
        reach.add(function, f"the {name} fixture")
        yield from (Finding(each.reason) for each in reach.unknowns())
        stays_open = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        if stays_open and reach.reaches(mock_llm):
            yield Finding(f"its trials share the mock of the {name} fixture")
