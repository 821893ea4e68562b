"""Running one pytest item several times, each with fresh function-scoped fixtures and a fresh instance of its class.

pytest has no public way to do that, so every use of its private parts for it is in this file.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import pytest
from _pytest.runner import call_and_report

from trialrun._plugin.results import ERROR_KIND
from trialrun._plugin.series import Series


def run_trials(
    series: Series,
    nextitem: pytest.Item | None,
    between: Callable[[], None],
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
            _renew(item, markers, properties)
            setup = call_and_report(item, "setup", log=False)
            if len(series.trials) == 1:
                log(report=setup if setup.when == "setup" else _passed_setup(setup))
            else:
                seconds += setup.duration
            if setup.passed:
                seconds += call_and_report(item, "call", log=False).duration
            if series.is_finished():
                break
            # With the parent as the next item, pytest tears down this test's own fixtures and no others.
            teardowns.append(call_and_report(item, "teardown", log=False, nextitem=item.parent))
            seconds += teardowns[-1].duration
            item._request = False
            between()
        if series.trials[0].verdicts is not None or setup.passed or len(series.trials) > 1:
            log(report=_as_call(series.verdict(), seconds))
        stopping = item.session.shouldfail or item.session.shouldstop
        teardowns.append(call_and_report(item, "teardown", log=False, nextitem=None if stopping else nextitem))
    finally:
        item._request, item.funcargs = False, None
    teardown = next((report for report in teardowns if report.failed), teardowns[-1])
    conclude(teardown)
    log(report=teardown)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def _renew(item: Any, markers: list[pytest.Mark], properties: list[object]) -> None:
    if item._request:
        return
    if isinstance(item.parent, pytest.Class):
        vars(item).pop("_instance", None)
        item._obj = None
    item._initrequest()
    item._report_sections.clear()
    item.own_markers[:], item.user_properties[:] = markers, properties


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
