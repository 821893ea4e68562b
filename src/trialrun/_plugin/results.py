"""Gathering reports into the run record, on the controller under xdist, and ending the run with it.

This is loaded on every start, so it imports the record's modules only when there is something to record.
"""

from __future__ import annotations

import json
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from trialrun._core.errors import UsageError
from trialrun._tap.settings import settings

if TYPE_CHECKING:
    from trialrun._core.calls import Call
    from trialrun._core.jsonish import JsonObject

# Attributes on a report, which xdist carries to the controller.
TRIALS = "trialrun_trials"
ERROR_KIND = "trialrun_error"
# EX_TEMPFAIL: try again later.
OUTAGE_STATUS = 75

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
        carried = json.loads(vars(report).pop(TRIALS, "{}"))
        self.trials += carried.get("trials", [])
        self.about |= carried.get("about", {})
        if report.when == "teardown":
            self.cut_short = None
        elif _is_crash(report):
            self.cut_short = str(report.longrepr)

    def to_json(self, test_id: str) -> JsonObject:
        from trialrun._core.journal import Journal
        from trialrun._plugin.failures import plain_failure
        from trialrun._results.record import build_test
        from trialrun._results.trials import trial_to_json

        outcome, trials = self.outcome, self.trials
        if self.cut_short is not None:
            outcome, failure = "error", plain_failure(self.cut_short)
            trials = [*trials, trial_to_json(Journal(), number=len(trials) + 1, outcome="error", failure=failure)]
        return build_test(test_id, outcome, trials, self.about, xfailed=self.xfailed, seconds=self.seconds)


class Results:
    def __init__(self, config: pytest.Config) -> None:
        self.pruned: list[str] = []
        self._config = config
        self._tests: dict[str, _Test] = {}
        self._shared: list[JsonObject] = []
        self._collected: list[str] = []
        self._outages = 0
        self._closing_lines: list[str] = []

    def count_shared(self, owner: str, calls: list[Call]) -> None:
        if calls:
            from trialrun._results.trials import calls_to_json

            self._shared.append({"owner": owner, **calls_to_json(calls)})

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(self._config, "workerinput"):
            return
        # A test that crashes its worker during set-up has sent no report that says whether it is one of ours.
        if _is_crash(report) and self._tests:
            setattr(report, ERROR_KIND, "lasting")
        elif not hasattr(report, TRIALS):
            return
        self._tests.setdefault(report.nodeid, _Test()).add(report)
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
        shared, pruned = json.loads(getattr(node, "workeroutput", {}).pop("trialrun", "[[], []]"))
        self._shared += shared
        self.pruned += pruned

    # Inside the terminal's and xdist's wrappers, which use the result, and after the last fixture's teardown.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> Generator[None, None, None]:
        in_order = dict.fromkeys([*self._collected, *self._tests])
        tests = [self._tests[test_id].to_json(test_id) for test_id in in_order if test_id in self._tests]
        gates = self._apply_gates(session, tests) if tests else []
        yield
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output["trialrun"] = json.dumps([self._shared, self.pruned], default=repr)
            return
        if self._outages and self._outages == session.testsfailed and _stopped_by_failures(session):
            session.exitstatus = OUTAGE_STATUS
        if self._tests or self._config.option.llm_json:
            self._write_record(session, tests, gates)
        if self._config.option.llm_bless:
            self._bless(session, tests)
        if session.exitstatus == OUTAGE_STATUS:
            self._closing_lines.append(f"Every problem was an outage, so the exit status is {OUTAGE_STATUS}.")
        if self._config.option.llm_prune:
            self._closing_lines += [f"Pruned {path}" for path in self.pruned] or ["Found nothing to prune."]

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._closing_lines:
            terminalreporter.section("trialrun")
            for line in self._closing_lines:
                terminalreporter.line(line)

    def _apply_gates(self, session: pytest.Session, tests: list[JsonObject]) -> list[JsonObject]:
        from trialrun._plugin.gates import announce
        from trialrun._results.gates import build_gates

        gates = build_gates(tests, against_baselines=not self._config.option.llm_bless)
        announce(session, gates)
        return gates

    def _bless(self, session: pytest.Session, tests: list[JsonObject]) -> None:
        from trialrun._results.blessing import bless

        try:
            self._closing_lines += bless(tests, self._config.rootpath)
        except (OSError, UsageError) as error:
            self._closing_lines.append(f"Could not bless: {error}")
            session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def _write_record(self, session: pytest.Session, tests: list[JsonObject], gates: list[JsonObject]) -> None:
        from trialrun._report.terminal import summary_lines
        from trialrun._results.leaderboards import build_leaderboards
        from trialrun._results.record import build_record, encode_record, keep_as_last_run
        from trialrun._tap.files import write_atomically

        boards = build_leaderboards(tests)
        record = build_record(tests, self._shared, gates, boards, run_id=settings().run_id, mode=settings().mode)
        self._closing_lines += summary_lines(record, verbose=self._config.getoption("verbose", 0) > 0)
        content = encode_record(record)
        try:
            keep_as_last_run(content, self._config.rootpath)
        except OSError as error:
            # A read-only checkout is no reason to fail a run.
            self._closing_lines.append(f"Could not keep this run in .trialrun/runs: {error}")
        if path := self._config.option.llm_json:
            try:
                write_atomically(self._config.invocation_params.dir / Path(path).expanduser(), content)
                self._closing_lines.append(f"Run record: {path}")
            except OSError as error:
                self._closing_lines.append(f"Could not write --llm-json {path}: {error.strerror}")
                session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR


def _is_crash(report: pytest.TestReport) -> bool:
    return report.when not in ("setup", "call", "teardown")


def _stopped_by_failures(session: pytest.Session) -> bool:
    """Under xdist, -x and --maxfail end a run as "interrupted"."""
    distributed = session.config.pluginmanager.getplugin("dsession")
    return session.exitstatus == pytest.ExitCode.TESTS_FAILED or (
        session.exitstatus == pytest.ExitCode.INTERRUPTED
        and str(getattr(distributed, "shouldstop", "")).startswith("stopping after")
    )
