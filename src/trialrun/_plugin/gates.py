"""Making each gate a result of its own in pytest's summary, its JUnit file and its exit status."""

from __future__ import annotations

from typing import Any

import pytest

from trialrun._core.jsonish import JsonObject
from trialrun._core.text import printable
from trialrun._plugin.junit import report_as_error, write_extra_test
from trialrun._results.record import by_function_and_variant, group_of


def announce(session: pytest.Session, gates: list[JsonObject], tests: dict[str, JsonObject]) -> None:
    """Call this before the JUnit file is written. `tests` are by node id, as their own ids may be redacted."""
    terminal: Any = session.config.pluginmanager.getplugin("terminalreporter")
    for gate in gates:
        report = _report(gate)
        if gate["outcome"] == "error":
            report_as_error(session.config, report)
        write_extra_test(session.config, report)
        # A gate errors only along with one of its cases, which has already set the exit status.
        if gate["outcome"] == "failed":
            session.testsfailed += 1
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            if terminal is not None:
                terminal._add_stats("failed", [report])
    _remember_for_last_failed(session.config, gates, tests)


def _remember_for_last_failed(config: pytest.Config, gates: list[JsonObject], tests: dict[str, JsonObject]) -> None:
    """`--lf` must rerun every case of a gate that did not pass, or it could be green with the gate still red."""
    cache: Any = config.pluginmanager.getplugin("lfplugin")
    if cache is None or not (unpassed := [gate for gate in gates if gate["outcome"] != "passed"]):
        return
    groups = by_function_and_variant(test | {"id": node_id} for node_id, test in tests.items())
    for gate in unpassed:
        for case in groups[group_of(gate)]:
            cache.pytest_runtest_logreport(_report(gate | {"id": case["id"]}))


def _report(gate: JsonObject) -> pytest.TestReport:
    file, _, name = gate["id"].partition("::")
    failed = gate["outcome"] != "passed"
    why = printable(gate["reason"]) if failed else None
    return pytest.TestReport(gate["id"], (file, None, name), {}, "failed" if failed else "passed", why, "call")
