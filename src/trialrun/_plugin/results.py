"""Gathering pytest's reports, on the controller under xdist, for the run record.

This is loaded on every start, so it imports the record's modules only when there is something to record.
"""

from __future__ import annotations

import json
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from trialrun._core.calls import Call
    from trialrun._core.jsonish import JsonObject
    from trialrun._plugin.closing import Closing

# Attributes on a report, which xdist carries to the controller.
TRIALS = "trialrun_trials"
ERROR_KIND = "trialrun_error"
DEAD_END = "trialrun_dead_end"

_WANT_A_RECORD = ("json", "html", "markdown", "csv", "bless")
_SEVERITY = ("passed", "skipped", "failed", "error")


class _Test:
    def __init__(self) -> None:
        self.outcome = "passed"
        self.xfailed = False
        self.seconds = 0.0
        self.trials: list[JsonObject] = []
        self.about: JsonObject = {}
        self.cut_short: str | None = "The run stopped before this test finished."

    def add(self, report: pytest.TestReport) -> None:
        outcome: str = report.outcome
        if report.failed and (report.when != "call" or hasattr(report, ERROR_KIND)):
            outcome = "error"
        # Another plugin may report an attempt under an outcome of its own, such as "rerun".
        if outcome in _SEVERITY:
            self.outcome = max(self.outcome, outcome, key=_SEVERITY.index)
        self.xfailed |= report.skipped and hasattr(report, "wasxfail")
        self.seconds += report.duration
        carried = vars(report).pop(TRIALS, {})
        carried = json.loads(carried) if isinstance(carried, str) else carried
        self.trials += carried.get("trials", [])
        self.about |= carried.get("about", {})
        if carried.get("failed"):
            self.outcome = max(self.outcome, "failed", key=_SEVERITY.index)
        if report.when == "teardown":
            self.cut_short = None
        elif _is_crash(report):
            self.cut_short = str(report.longrepr)

    def to_json(self, test_id: str) -> JsonObject:
        from trialrun._plugin.failures import plain_failure
        from trialrun._results.record import build_test
        from trialrun._results.trials import trial_to_json
        from trialrun._runtime.journal import Journal

        outcome, trials = self.outcome, self.trials
        if self.cut_short is not None:
            outcome, failure = "error", plain_failure(self.cut_short)
            trials = [*trials, trial_to_json(Journal(), number=len(trials) + 1, outcome="error", failure=failure)]
        return build_test(test_id, outcome, trials, self.about, xfailed=self.xfailed, seconds=self.seconds)


class Results:
    def __init__(self, config: pytest.Config) -> None:
        self.pruned: list[str] = []
        self.not_pruned: str | None = None
        self.shard: JsonObject | None = None
        self._config = config
        self._tests: dict[str, _Test] = {}
        self._shared: list[JsonObject] = []
        self._collected: list[str] = []
        self._outages = 0
        self._met_dead_end = False
        self._closing_lines: list[str] = []

    def count_shared(self, owner: str, calls: list[Call]) -> None:
        if calls:
            from trialrun._results.trials import calls_to_json

            self._shared.append({"owner": owner, **calls_to_json(calls)})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, DEAD_END) and report.failed:
            from trialrun._plugin.dead_ends import stop_run

            self._met_dead_end = True
            stop_run(self._config, getattr(report, DEAD_END))
        if hasattr(self._config, "workerinput"):
            return
        # A test that crashes its worker during set-up has sent no report that says whether it is one of ours.
        if _is_crash(report) and self._tests:
            setattr(report, ERROR_KIND, "lasting")
        elif not hasattr(report, TRIALS):
            return
        test = self._tests.setdefault(report.nodeid, _Test())
        test.add(report)
        if report.when == "teardown" and self._config.getoption("xmlpath", None):
            from trialrun._plugin.junit import properties_of

            report.user_properties += properties_of(test.to_json(report.nodeid))
        self._outages += report.failed and getattr(report, ERROR_KIND, None) == "outage"
        if report.when == "call" and hasattr(report, ERROR_KIND):
            from trialrun._plugin.junit import report_as_error

            report_as_error(self._config, report)

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("error", "E", "ERROR") if hasattr(report, ERROR_KIND) and report.failed else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids: list[str]) -> None:
        self._collected = ids

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        shared, pruned, shard = json.loads(getattr(node, "workeroutput", {}).pop("trialrun", "[[], [], null]"))
        self.not_pruned = getattr(node, "workeroutput", {}).get("trialrun_not_pruned") or self.not_pruned
        self.shard = shard or self.shard
        self._shared += shared
        self.pruned += pruned

    # Inside the terminal's and xdist's wrappers, which use the result, and around the writing of the JUnit file.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        output = getattr(self._config, "workeroutput", None)
        closing = self._begin_closing(session) if output is None else None
        yield
        if output is not None:
            output["trialrun"] = json.dumps([self._shared, self.pruned, self.shard], default=repr)
            output["trialrun_not_pruned"] = self.not_pruned
            return
        if self.not_pruned:
            session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
        if closing is not None:
            self._closing_lines += closing.finish(self._shared)
        if self._config.option.llm_prune:
            lines = [*(f"Pruned {path}" for path in self.pruned), *filter(None, [self.not_pruned])]
            self._closing_lines += lines or ["Found nothing to prune."]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._closing_lines:
            terminalreporter.section("trialrun")
            for line in self._closing_lines:
                terminalreporter.line(line)

    def _begin_closing(self, session: pytest.Session) -> Closing | None:
        options = self._config.option
        if not (self._tests or self.shard or any(getattr(options, f"llm_{name}") for name in _WANT_A_RECORD)):
            return None
        from trialrun._plugin.closing import Closing
        from trialrun._results.record import OUTAGE_STATUS

        if self.shard and self.shard["selection"] and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            # The other shards have them all.
            session.exitstatus = pytest.ExitCode.OK
        in_order = dict.fromkeys([*self._collected, *self._tests])
        tests = {test_id: self._tests[test_id].to_json(test_id) for test_id in in_order if test_id in self._tests}
        if self._met_dead_end and _stopped_by_failures(session):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        closing = Closing(session, tests, self.shard, was_stopped=self._met_dead_end)
        if self._outages and self._outages == session.testsfailed and _stopped_by_failures(session):
            session.exitstatus = OUTAGE_STATUS
        return closing


def _is_crash(report: pytest.TestReport) -> bool:
    return report.when not in ("setup", "call", "teardown")


def _stopped_by_failures(session: pytest.Session) -> bool:
    """Under xdist, -x and --maxfail end a run as "interrupted"."""
    distributed = session.config.pluginmanager.getplugin("dsession")
    return session.exitstatus == pytest.ExitCode.TESTS_FAILED or (
        session.exitstatus == pytest.ExitCode.INTERRUPTED
        and str(getattr(distributed, "shouldstop", "")).startswith("stopping after")
    )
