"""Placeholder keys while conftests and test modules are imported, for SDK clients that are built at import."""

from __future__ import annotations

import os
import re
from collections.abc import Generator
from contextlib import ExitStack
from typing import Any

import pytest

from trialrun._intercept.keys_on_demand import KeysOnDemand
from trialrun._intercept.placeholder_keys import on_demand, placeholder_keys, without_placeholder_keys
from trialrun._runtime.context import current_context
from trialrun._runtime.credentials import KEY_VARIABLES, PLACEHOLDER_KEY
from trialrun._runtime.provider_keys import read_by_settings, refused

_USES_TRIALRUN = rb"trialrun|mark\.llm|\(.*\b(?:llm|trace)\b"
_PRETENDED = (
    "{variable} is not set, and {file} got a placeholder for it at import, so that recordings can replay. If this test "
    "relies on there being no key, pass --llm-mode=auto, which gives no placeholder."
)


def provide_keys(config: pytest.Config, flags: Any) -> None:
    """Whoever passes `--llm-mode=auto` means to record, and gets no placeholders."""
    mode = current_context().config.mode
    if "--no-cassette" in config.invocation_params.args or not (mode == "replay" or flags.llm_mode is None):
        return
    if mode in ("replay", "auto"):
        keys = KeysForImports() if mode == "replay" else KeysInAutoMode(config, flags.file_or_dir or [])
        config.add_cleanup(keys.withdraw)
        config.pluginmanager.register(keys, "trialrun-import-keys")


class KeysForImports:
    def __init__(self) -> None:
        # An xdist worker inherits the controller's placeholders, and could not otherwise withdraw them.
        for name in KEY_VARIABLES:
            if os.environ.get(name) == PLACEHOLDER_KEY:
                del os.environ[name]
        self._stack = ExitStack()
        self._stack.enter_context(placeholder_keys())

    def withdraw(self) -> None:
        self._stack.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        """A module that is not ours and looks at a key itself, as `skipif` on a missing key does, sees the truth."""
        source = collector.path.read_bytes() if isinstance(collector, pytest.Module) else b""
        looks_at_a_key = b"skip" in source and any(name.encode() in source for name in KEY_VARIABLES)
        if looks_at_a_key and not re.search(_USES_TRIALRUN, source):
            with without_placeholder_keys():
                return (yield)
        return (yield)

    def pytest_collection_finish(self) -> None:
        """From here on only llm tests get placeholders."""
        self.withdraw()


class KeysInAutoMode:
    def __init__(self, config: pytest.Config, arguments: list[str]) -> None:
        start, self._session = config.invocation_params.dir, current_context().session
        named = [start / argument.partition("::")[0] for argument in arguments]
        folders = [path.parent if path.suffix == ".py" else path for path in named]
        self._keys = on_demand[self._session] = KeysOnDemand([*folders, start, config.rootpath])
        self._plugins = config.pluginmanager
        self._explaining: _ExplainingFailures | None = None
        self._importing = ExitStack()
        self._importing.enter_context(self._keys.lending())

    def withdraw(self) -> None:
        self._importing.close()
        del on_demand[self._session]
        read_by_settings.clear()

    def pytest_collection_finish(self) -> None:
        self._importing.close()
        self._explaining = _ExplainingFailures(dict(self._keys.pretended))
        if not (self._keys.has_lent or self._plugins.has_plugin("trialrun-trials")):
            self._plugins.unregister(self)

    def pytest_runtest_logstart(self) -> None:
        self._keys.deleted.clear()
        refused.clear()
        # A hook around every report takes time, and most runs lend no key.
        if self._keys.has_lent and self._explaining is not None:
            self._plugins.register(self._explaining, "trialrun-explaining-failures")
            self._explaining = None


class _ExplainingFailures:
    def __init__(self, pretended_at_import: dict[str, str]) -> None:
        self._pretended_at_import = pretended_at_import

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """A `skipif` or an offline fallback that asks the application whether it has a key was told that it has."""
        report = yield
        if not report.failed or item.get_closest_marker("llm"):
            return report
        for variable, file in self._pretended_at_import.items():
            report.sections.append(("trialrun", _PRETENDED.format(variable=variable, file=file)))
        if refused and _skips_without_a_key(item):
            reason = f"Skipped: it needs {refused[0]}, and its skipif may have taken a placeholder for that key"
            report.outcome, report.longrepr = "skipped", (str(item.path), (item.location[1] or 0) + 1, reason)
        return report


def _skips_without_a_key(item: pytest.Item) -> bool:
    """Its condition is only True or False by now, so this goes by its reason."""
    return any(re.search(r"(?i)key|credential|token", str(mark.kwargs)) for mark in item.iter_markers("skipif"))
