"""Why a test cannot share the process with its other trials and cases. When in doubt, it runs alone."""

from __future__ import annotations

import inspect
import itertools
import sys
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any

import pytest

from trialrun._plugin.compat import argument_names, fixture_definitions, is_made_by_pytest
from trialrun._plugin.concurrent.shared_state import helpers_of, shared_use
from trialrun._plugin.run.tracebacks import is_library

# pytest's own fixtures that keep to their test. The others patch or capture for the whole process.
_HARMLESS_FIXTURES = ("tmp_path", "tmpdir", "record_property", "llm", "trace")
_XUNIT = ("setup_method", "teardown_method", "setup_function", "teardown_function")


def hazard(item: pytest.Item) -> str | None:
    if type(item) is not pytest.Function or "anyio_backend" in item.fixturenames:
        return "unittest or another plugin runs it"
    if "request" in argument_names(item):
        return "it takes the request fixture"
    definitions = fixture_definitions(item)
    shared = [name for name, each in definitions.items() if each[-1].scope != "function"]
    if connected := next((name for name in shared if _opens_a_connection(definitions[name][-1].func)), None):
        return f"its trials share the connection in the {connected} fixture, and so its state"
    fixtures = [(name, each.func) for name in definitions for each in definitions[name] if each.scope == "function"]
    for name, function in [*fixtures, *((name, getattr(item.cls or item.module, name, None)) for name in _XUNIT)]:
        if why := _fixture_hazard(name, function, item.cls, shared):
            return why
    function = item.function
    while function is not None:
        if hasattr(function, "patchings") or not isinstance(function, FunctionType) or _is_foreign(function):
            return "it has a decorator from another library, such as mock.patch"
        if used := shared_use(function, item.cls, shared, is_fixture=False):
            return f"it uses {used}"
        function = getattr(function, "__wrapped__", None)
    return _hook_hazard(item)


def thread_hazard(item: Any) -> str | None:
    """Known only once its fixtures are set up."""
    if (sqlite := sys.modules.get("sqlite3")) is None:
        return None
    helpers = helpers_of(inspect.unwrap(item.function), item.cls)
    named = {name: each.__globals__.get(name) for each in helpers for name in each.__code__.co_names}
    for name, value in (named | {f"the {name} fixture": value for name, value in item.funcargs.items()}).items():
        if any(type(each) in (sqlite.Connection, sqlite.Cursor) for each in _parts(value, 2)):
            return f"{name} holds an sqlite connection, which is tied to its thread"
    return None


def _hook_hazard(item: pytest.Item) -> str | None:
    """Such a hook may skip a trial or prepare for it, and runs only when pytest reaches that trial."""
    for name in ("pytest_runtest_setup", "pytest_runtest_call", "pytest_pyfunc_call"):
        if any(not is_library(inspect.getfile(each.function)) for each in getattr(item.ihook, name).get_hookimpls()):
            return f"the project has a {name} hook"
    return None


def _fixture_hazard(name: str, function: Any, owner: type | None, shared: list[str]) -> str | None:
    function = inspect.unwrap(getattr(function, "__func__", function))
    if is_made_by_pytest(name, function) or not isinstance(function, FunctionType):
        return None
    if _is_foreign(function):
        return None if name in _HARMLESS_FIXTURES else f"it uses the {name} fixture"
    used = shared_use(function, owner, shared, is_fixture=True)
    return used and f"its {name} fixture uses {used}"


def _opens_a_connection(fixture: Any) -> bool:
    """To an MCP server or a database."""
    function = inspect.unwrap(getattr(fixture, "__func__", fixture))
    if not isinstance(function, FunctionType) or _is_foreign(function):
        return False
    return any("connect" in each.__code__.co_names for each in helpers_of(function, None))


def _is_foreign(function: FunctionType) -> bool:
    return is_library(function.__code__.co_filename)


def _parts(value: object, depth: int) -> Iterator[object]:
    yield value
    if depth and not isinstance(value, ModuleType | type):
        holder = value if isinstance(value, dict | list | tuple) else getattr(value, "__dict__", {})
        for part in itertools.islice(holder.values() if isinstance(holder, dict) else holder, 50):
            yield from _parts(part, depth - 1)
