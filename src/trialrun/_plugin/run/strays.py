"""Reporting model calls that were made outside any llm test. These hooks are registered at the first such call."""

from __future__ import annotations

import threading
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from trialrun._core.errors import TrialrunWarning
from trialrun._core.redaction import redact

if TYPE_CHECKING:
    from trialrun._core.calls import Call
    from trialrun._runtime.interfaces import Session

_NAME = "trialrun-strays"
_lock = threading.Lock()


class _Stray(NamedTuple):
    message: str
    # None if it was refused.
    call: Call | None
    when: str | None = None


def note(config: pytest.Config, session: Session, message: str, call: Call | None, *, is_strict: bool) -> None:
    with _lock:
        hooks: Any = config.pluginmanager.get_plugin(_NAME)
        if hooks is None:
            config.pluginmanager.register(hooks := Strays(session, is_strict=is_strict), _NAME)
        hooks.waiting.append(_Stray(message, call))


class Strays:
    def __init__(self, session: Session, *, is_strict: bool) -> None:
        self.waiting: list[_Stray] = []
        self._session = session
        self._is_strict = is_strict
        self._after_the_tests: list[str] = []

    def pytest_collection_finish(self) -> None:
        """The first test will report these, though they are not its own."""
        with _lock:
            self.waiting = [stray._replace(when="while tests were imported") for stray in self.waiting]

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        messages, is_error = self._take(f"during {item.nodeid}")
        try:
            for message in () if is_error else messages:
                item.warn(TrialrunWarning(message))
        except TrialrunWarning:
            # As with -W error. Raising it from this hook would crash pytest.
            is_error = True
        if is_error and report.failed:
            report.sections.append(("trialrun", "\n".join(messages)))
        elif is_error:
            report.outcome, report.longrepr = "failed", "\n".join(messages)
            vars(report).pop("wasxfail", None)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        self._after_the_tests, is_error = self._take("after the last test")
        if is_error:
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        return (yield)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for message in self._after_the_tests:
            terminalreporter.line(f"trialrun: {message}")

    def _take(self, when: str) -> tuple[list[str], bool]:
        """Count the calls that wait. It gives what to say of them, and whether that is an error."""
        with _lock:
            taken, self.waiting = self.waiting, []
        calls = [stray.call for stray in taken if stray.call is not None]
        self._session.count_shared(redact(f"outside an llm test, {when}"), calls)
        messages = dict.fromkeys(redact(f"{stray.message} It happened {stray.when or when}.") for stray in taken)
        return list(messages), self._is_strict and bool(taken)
