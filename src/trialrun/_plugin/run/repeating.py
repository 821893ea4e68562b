"""Running an item once for each of its trials."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import pytest

from trialrun._plugin.compat import forget_fixtures, renew, run_phase
from trialrun._plugin.reported import ERROR_KIND
from trialrun._plugin.run.trials import Series


class TimeLimits:
    """Keeps pytest-timeout's limit a limit on each trial."""

    def __init__(self) -> None:
        self._item: pytest.Item | None = None
        self._settings: Any = None

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_timeout_set_timer(self, item: pytest.Item, settings: Any) -> None:
        self._item, self._settings = item, settings

    def seconds(self, item: pytest.Item) -> float | None:
        return self._settings.timeout if self._item is item else None

    def restart(self, item: pytest.Item, *, in_body: bool = False) -> None:
        """A limit on the body alone has no timer outside it."""
        if self._item is item and (in_body or not self._settings.func_only):
            item.config.hook.pytest_timeout_cancel_timer(item=item)
            item.config.hook.pytest_timeout_set_timer(item=item, settings=self._settings)


def run_trials(
    series: Series,
    nextitem: pytest.Item | None,
    time_limits: TimeLimits,
    conclude: Callable[[pytest.TestReport], None],
) -> None:
    """Other plugins see one set-up, one call and one teardown reported. `conclude` gets the last before they do."""
    item: Any = series.item
    log = item.ihook.pytest_runtest_logreport
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    markers, properties = list(item.own_markers), list(item.user_properties)
    seconds, teardowns = 0.0, []
    try:
        while True:
            if renew(item):
                item.own_markers[:], item.user_properties[:] = markers, properties
            setup = run_phase(item, "setup")
            if len(series.trials) == 1:
                log(report=setup if setup.when == "setup" else _passed_setup(setup))
            else:
                seconds += setup.duration
            if setup.passed:
                seconds += run_phase(item, "call").duration
            if series.is_finished():
                break
            # With the parent as the next item, pytest tears down this test's own fixtures and no others.
            teardowns.append(run_phase(item, "teardown", nextitem=item.parent))
            seconds += teardowns[-1].duration
            forget_fixtures(item)
            time_limits.restart(item)
        if series.trials[0].verdicts is not None or setup.passed or len(series.trials) > 1:
            log(report=_as_call(series.verdict(), seconds))
        stopping = item.session.shouldfail or item.session.shouldstop
        teardowns.append(run_phase(item, "teardown", nextitem=None if stopping else nextitem))
    finally:
        forget_fixtures(item)
    teardown = next((report for report in teardowns if report.failed), teardowns[-1])
    conclude(teardown)
    log(report=teardown)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _passed_setup(failed_trial: pytest.TestReport) -> pytest.TestReport:
    setup = copy.copy(failed_trial)
    setup.when, setup.outcome, setup.longrepr = "setup", "passed", None
    return setup


def _as_call(report: pytest.TestReport, seconds: float) -> pytest.TestReport:
    """A later trial's set-up has to be reported as part of the call, since the first one's has been sent."""
    if report.when == "setup" and report.failed and not hasattr(report, ERROR_KIND):
        setattr(report, ERROR_KIND, "lasting")
    report.when, report.duration = "call", seconds
    return report
