"""Why a test cannot share the process with its other trials and cases. When in doubt, it runs alone."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import pytest

from trialrun._plugin.marker import fixture_definitions
from trialrun._plugin.tracebacks import is_library

# pytest's own fixtures that keep to their test. The others patch or capture for the whole process.
_HARMLESS_FIXTURES = ("tmp_path", "tmpdir", "record_property", "llm", "trace")
_PROCESS_WIDE = {
    *("patch", "MonkeyPatch", "setattr", "chdir", "putenv", "freeze_time", "time_machine", "respx", "seed", "signal"),
    *("dependency_overrides", "getfixturevalue", "warns", "deprecated_call", "catch_warnings", "cache_clear"),
    *("redirect_stdout", "redirect_stderr", "breakpoint", "set_trace"),
}
_CHANGES_A_MAPPING = {"update", "pop", "setdefault", "clear"}


def hazard(item: pytest.Item) -> str | None:
    if type(item) is not pytest.Function or "anyio_backend" in item.fixturenames:
        return "unittest or another plugin runs it"
    if "request" in item._fixtureinfo.argnames:
        return "it takes the request fixture"
    for name, definitions in fixture_definitions(item).items():
        for definition in (each for each in definitions if each.scope == "function"):
            if why := _fixture_hazard(name, definition.func):
                return why
    for name in ("setup_method", "teardown_method", "setup_function", "teardown_function"):
        if why := _fixture_hazard(name, getattr(item.cls or item.module, name, None)):
            return why
    function = item.function
    while function is not None:
        if hasattr(function, "patchings") or not inspect.isfunction(function) or _is_foreign(function):
            return "it has a decorator from another library, such as mock.patch"
        if used := _process_wide_use(function, is_fixture=False):
            return f"it uses {used}"
        function = getattr(function, "__wrapped__", None)
    return None


def hook_hazard(item: pytest.Item) -> str | None:
    """Such a hook may skip a case or prepare for it, and runs only when pytest reaches that case."""
    for name in ("pytest_runtest_setup", "pytest_runtest_call"):
        if any(not is_library(inspect.getfile(each.function)) for each in getattr(item.ihook, name).get_hookimpls()):
            return f"the project has a {name} hook"
    return None


def thread_hazard(fixtures: dict[str, object]) -> str | None:
    sqlite = sys.modules.get("sqlite3")
    for name, value in fixtures.items() if sqlite else ():
        if any(isinstance(each, sqlite.Connection | sqlite.Cursor) for each in _parts(value, 2)):  # type: ignore[union-attr]
            return f"the {name} fixture holds an sqlite connection, which is tied to its thread"
    return None


def _fixture_hazard(name: str, function: Any) -> str | None:
    function = inspect.unwrap(getattr(function, "__func__", function))
    is_parameter = getattr(function, "__name__", "").startswith("get_direct_param")
    if is_parameter or name.startswith("_xunit_setup") or not inspect.isfunction(function):
        return None
    if _is_foreign(function):
        return None if name in _HARMLESS_FIXTURES else f"it uses the {name} fixture"
    used = _process_wide_use(function, is_fixture=True)
    return used and f"its {name} fixture uses {used}"


def _is_foreign(function: FunctionType) -> bool:
    return is_library(function.__code__.co_filename)


@functools.lru_cache(maxsize=512)
def _process_wide_use(function: FunctionType, *, is_fixture: bool) -> str | None:
    """By the names in its code, and in that of the helpers beside it."""
    for code in _reachable(function.__code__, function.__globals__, set()):
        names = set(code.co_names)
        if found := sorted(names & _PROCESS_WIDE):
            return found[0]
        steps = list(dis.get_instructions(code))
        if "environ" in names and (names & _CHANGES_A_MAPPING or any("E_SUBSCR" in step.opname for step in steps)):
            return "os.environ"
        for before, step in itertools.pairwise(steps):
            holder = function.__globals__.get(before.argval) if before.opname == "LOAD_GLOBAL" else None
            if step.opname == "STORE_ATTR" and holder is not None:
                return f"an assignment to {before.argval}.{step.argval}"
            # A counter is no shared state to speak of.
            if is_fixture and step.opname == "STORE_GLOBAL" and before.opname != "BINARY_OP":
                return f"an assignment to the global {step.argval}"
    return None


def _reachable(code: CodeType, names: dict[str, Any], seen: set[CodeType]) -> Iterator[CodeType]:
    if code in seen:
        return
    seen.add(code)
    yield code
    helpers = (
        getattr(inspect.unwrap(names[n]), "__code__", None) for n in code.co_names if inspect.isfunction(names.get(n))
    )
    for inner in (*code.co_consts, *helpers):
        if isinstance(inner, CodeType) and inner.co_filename == code.co_filename:
            yield from _reachable(inner, names, seen)


def _parts(value: object, depth: int) -> Iterator[object]:
    yield value
    if depth and not isinstance(value, ModuleType | type):
        holder = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", {})
        for part in itertools.islice(holder.values() if isinstance(holder, dict) else holder, 50):
            yield from _parts(part, depth - 1)
