"""Ending a run that has something to record: its gates, record, reports and baselines."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import pytest

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject
from trialrun._core.text import printable
from trialrun._plugin import compat
from trialrun._plugin.options import read_budget
from trialrun._plugin.run.failures import plain_failure
from trialrun._plugin.run.reported import ReportedTest
from trialrun._report.outputs import FORMATS, write_reports
from trialrun._report.terminal import summary_lines
from trialrun._results.gates import build_gates
from trialrun._results.leaderboards import build_leaderboards
from trialrun._results.record import (
    build_record,
    build_test,
    by_function_and_variant,
    group_of,
    keep_as_last_run,
    tokens_of,
)
from trialrun._results.shards import deferred
from trialrun._results.trials import trial_to_json
from trialrun._runtime.context import current_config
from trialrun._runtime.journal import Journal


class SessionFinish:
    """Make it before the JUnit file is written, and call `finish` once the exit status is known."""

    def __init__(
        self, session: pytest.Session, reported: dict[str, ReportedTest], shard: JsonObject | None, *, was_stopped: bool
    ) -> None:
        self._session = session
        self._options = session.config.option
        by_node_id = {node_id: _test(node_id, test) for node_id, test in reported.items()}
        self._tests = tests = list(by_node_id.values())
        self._shard = shard
        gates = build_gates(tests, against_baselines=not self._options.llm_bless)
        # Blessing still leaves out a set that was failing when the run stopped.
        self._gates_so_far = deferred(gates) if shard else gates
        if was_stopped:
            gates = _withhold_unfinished(gates, tests)
        self._gates = self._gates_so_far if shard else gates
        if not shard:
            _announce(session, gates, by_node_id)

    def finish(self, shared: list[JsonObject]) -> list[str]:
        """The lines for the terminal."""
        blessed = self._bless() if self._options.llm_bless else []
        about = {
            "run": current_config().run_id,
            "mode": current_config().mode,
            "jobs": current_config().jobs,
            "exit_status": int(self._session.exitstatus),
            "blessing": self._options.llm_bless,
            "ignore": [pattern.pattern for pattern in current_config().ignore],
            "shard": self._shard,
        }
        record = build_record(self._tests, shared, self._gates, build_leaderboards(self._tests), about)
        written = self._write(record)
        if self._options.llm_analyze:
            from trialrun._report.analysis import with_analysis

            # The reports are already on disk, in case this call hangs or is interrupted.
            record = with_analysis(record, self._options.llm_analyze)
            written = self._write(record)
        verbose = self._session.config.getoption("verbose", 0) > 0
        return [*summary_lines(record, verbose=verbose), *self._overspent(record), *written, *blessed]

    def _overspent(self, record: JsonObject) -> list[str]:
        cap, spent = read_budget(self._session.config), record["totals"]["spent_usd"]
        if cap is None or spent is None or spent <= cap:
            return []
        return [f"That is over --llm-budget={cap:g}, as a reply's cost is known only afterwards. Set max_tokens."]

    def _bless(self) -> list[str]:
        from trialrun._results.blessing import bless

        try:
            return bless(self._tests, self._gates_so_far, self._session.config.rootpath, is_whole=self._shard is None)
        except (OSError, UsageError) as error:
            self._session.exitstatus = pytest.ExitCode.USAGE_ERROR
            return [f"Could not bless: {error}"]

    def _write(self, record: JsonObject) -> list[str]:
        config = self._session.config
        asked = {name: path for name in FORMATS if (path := getattr(self._options, f"llm_{name}"))}
        lines, all_written = write_reports(record, asked, Path(config.invocation_params.dir))
        if not all_written:
            self._session.exitstatus = self._session.exitstatus or pytest.ExitCode.USAGE_ERROR
        try:
            keep_as_last_run(record, config.rootpath)
        except OSError as error:
            # A read-only checkout is no reason to fail a run.
            lines.append(f"Could not keep this run in .trialrun/runs: {error}")
        return lines


def _test(node_id: str, test: ReportedTest) -> JsonObject:
    outcome, trials = test.outcome, test.trials
    if test.cut_short is not None:
        outcome, failure = "error", plain_failure(test.cut_short)
        trials = [*trials, trial_to_json(Journal(), number=len(trials) + 1, outcome="error", failure=failure)]
    return build_test(node_id, outcome, trials, test.metadata, xfailed=test.xfailed, seconds=test.seconds)


def junit_properties(node_id: str, reported: ReportedTest) -> list[tuple[str, object]]:
    test = _test(node_id, reported)
    counts = {name: test[name] for name in ("trials_passed", "trials_failed", "trials_errored")}
    cost = "unknown" if test["cost_usd"] is None else f"{test['cost_usd']:.10f}".rstrip("0").rstrip(".")
    return list({"trials": sum(counts.values()), **counts, **tokens_of(test["trials"]), "cost_usd": cost}.items())


def _withhold_unfinished(gates: list[JsonObject], tests: list[JsonObject]) -> list[JsonObject]:
    """The cases that happened to run before the stop can neither pass a gate nor fail it."""
    groups = by_function_and_variant(tests)

    def is_unfinished(gate: JsonObject) -> bool:
        cases = groups[group_of(gate)]
        return any(len(cases) < case["cases_in_set"] for case in cases)

    unjudged = {"outcome": "error", "reason": "the run stopped before all of its cases had run"}
    return [gate | unjudged if is_unfinished(gate) else gate for gate in gates]


def _announce(session: pytest.Session, gates: list[JsonObject], tests: dict[str, JsonObject]) -> None:
    """Make each gate a result of its own in pytest's summary, its JUnit file and its exit status.

    `tests` are by node id, as their own ids may be redacted.
    """
    for gate in gates:
        report = _report(gate)
        if gate["outcome"] == "error":
            compat.report_as_junit_error(session.config, report)
        if (writer := compat.junit_writer(session.config)) is not None:
            writer.pytest_runtest_logreport(report)
            writer.pytest_runtest_logreport(
                pytest.TestReport(report.nodeid, report.location, {}, "passed", None, "teardown")
            )
        # A gate errors only along with one of its cases, which has already set the exit status.
        if gate["outcome"] == "failed":
            session.testsfailed += 1
            session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
            compat.count_as_failed(session.config, report)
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
