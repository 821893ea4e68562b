"""What pytest's JUnit writer cannot do by itself, through its private parts."""

from __future__ import annotations

from typing import Any

import pytest
from _pytest.junitxml import bin_xml_escape, xml_key

from trialrun._core.jsonish import JsonObject
from trialrun._results.record import tokens_of


def report_as_error(config: pytest.Config, report: pytest.TestReport) -> None:
    """The writer knows `<error>` only for set-up and teardown. Call this before it sees the report."""
    if (writer := config.stash.get(xml_key, None)) is None:
        return
    case: Any = writer.node_reporter(report)

    def append_error(failed: pytest.TestReport) -> None:
        del case.append_failure
        crash = getattr(failed.longrepr, "reprcrash", None)
        case._add_simple("error", bin_xml_escape(crash.message if crash else failed.longrepr), str(failed.longrepr))

    case.append_failure = append_error


def properties_of(test: JsonObject) -> list[tuple[str, object]]:
    counts = {name: test[name] for name in ("trials_passed", "trials_failed", "trials_errored")}
    cost = "unknown" if test["cost_usd"] is None else f"{test['cost_usd']:.10f}".rstrip("0").rstrip(".")
    return list({"trials": sum(counts.values()), **counts, **tokens_of(test["trials"]), "cost_usd": cost}.items())


def write_extra_test(config: pytest.Config, call: pytest.TestReport) -> None:
    """A result that no pytest item stands behind."""
    if (writer := config.stash.get(xml_key, None)) is not None:
        writer.pytest_runtest_logreport(call)
        writer.pytest_runtest_logreport(pytest.TestReport(call.nodeid, call.location, {}, "passed", None, "teardown"))
