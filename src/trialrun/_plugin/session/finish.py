"""Ending a run that has something to record: its gates, record, reports and baselines.

Gates, leaderboards and shards need the statistics, so they are imported only by a run that has them.
"""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from trialrun._core.errors import UsageError
from trialrun._core.redaction import has_credentials, has_patterns, redact
from trialrun._core.text import printable
from trialrun._plugin import compat
from trialrun._plugin.options import read_budget
from trialrun._plugin.reported import ReportedTest
from trialrun._plugin.run.outcomes import plain_failure
from trialrun._report.outputs import FORMATS, keep_as_last_run, last_run_file, write_reports
from trialrun._report.terminal import misses_of, summary_lines
from trialrun._results.building import TestMetadata, build_confusion_matrices, build_test, build_totals, build_trial
from trialrun._results.record import RunRecord, SharedCalls, TestRecord, by_function_and_variant, group_of, tokens_of
from trialrun._runtime.context import current_config
from trialrun._runtime.journal import Journal

if TYPE_CHECKING:
    from trialrun._plugin.session.other_failures import Described
    from trialrun._report.misses.groups import Misses
    from trialrun._results.sections import Gate, Leaderboard, Shard

# A record that cannot be read back from disk.
_NOT_KEPT = pytest.StashKey[RunRecord]()


class SessionFinish:
    """Make it before the JUnit file is written, and call `finish` once the exit status is known."""

    def __init__(
        self,
        session: pytest.Session,
        reported: dict[str, ReportedTest],
        shared: list[SharedCalls],
        shard: Shard | None,
        *,
        was_stopped: bool,
    ) -> None:
        self._session = session
        self._options = session.config.option
        by_node_id = {node_id: _test(node_id, test) for node_id, test in reported.items()}
        self._by_node_id = by_node_id
        self._tests = tests = list(by_node_id.values())
        self._shared_cassette = _account_for_renames(session, tests)
        self._shard = shard
        self._shared = shared
        gates = _gates(tests, shared, against_baselines=not self._options.llm_bless)
        # Blessing still leaves out a set that was failing when the run stopped.
        self._gates_so_far = gates
        if shard:
            from trialrun._results.shards import deferred

            self.gates = deferred(gates)
        else:
            self.gates = _withhold_unfinished(gates, tests) if was_stopped else gates
            _announce(session, self.gates, by_node_id)
        self._swaps: list[tuple[str, str]] = []
        if self._options.llm_swap:
            from trialrun._plugin.session.swaps import account_for_swaps

            self._swaps, failure = account_for_swaps(session, tests, shared, is_whole=shard is None)
            if failure is not None:
                _add_result(session, failure, fails_the_run=True)

    def finish(self, other_failures: list[Described]) -> list[str]:
        """The lines for the terminal."""
        blessed = self._bless() if self._options.llm_bless else []
        config, shared = current_config(), self._shared
        record = RunRecord(
            shard=self._shard,
            run=config.run_id,
            mode=config.mode,
            jobs=config.jobs,
            exit_status=int(self._session.exitstatus),
            blessing=self._options.llm_bless,
            ignore=[pattern.pattern for pattern in config.ignore],
            swaps=self._swaps,
            totals=build_totals(self._tests, shared),
            tests=self._tests,
            shared=shared,
            gates=self.gates,
            leaderboards=_leaderboards(self._tests, shared),
            confusion_matrices=build_confusion_matrices(self._tests),
        )
        if record.exit_status or other_failures:
            from trialrun._plugin.session.other_failures import add_to, describe_problem

            add_to(record, [*other_failures, *map(describe_problem, self._shared_cassette)])
        self._redact_junit()
        written = _write(self._session, record)
        if self._options.llm_analyze:
            from trialrun._report.analysis import with_analysis

            # The reports are already on disk, in case this call hangs or is interrupted.
            record = with_analysis(record, self._options.llm_analyze)
            written = _write(self._session, record)
        verbose = self._session.config.getoption("verbose", 0) > 0
        problems = [*self._overspent(record), *self._shared_cassette]
        misses = misses_of(record) if record.totals.errors else None
        if misses is not None and not (verbose or self._session.config.getoption("fulltrace", False)):
            self._fold(misses)
        shows_tracebacks = misses is not None and self._session.config.getoption("tbstyle", "no") != "no"
        summary = summary_lines(record, verbose=verbose, after_tracebacks=shows_tracebacks)
        return [*summary, *problems, *written, *blessed]

    def _fold(self, misses: Misses) -> None:
        from trialrun._plugin.session.folding import FoldedMisses

        if folded := {node_id for node_id, test in self._by_node_id.items() if test in misses.folded}:
            self._session.config.pluginmanager.register(FoldedMisses(folded), "trialrun-folded-misses")

    def _redact_junit(self) -> None:
        if (has_patterns() or has_credentials()) and (writer := compat.junit_writer(self._session.config)) is not None:
            from trialrun._report.junit import redact_junit

            # It may have gone to a pipe or a device, which cannot be read back.
            if (path := Path(writer.logfile)).is_file():
                redact_junit(path)

    def _overspent(self, record: RunRecord) -> list[str]:
        cap, spent = read_budget(self._session.config), record.totals.spent_usd
        if cap is None or spent is None or spent <= cap:
            return []
        return [
            f"That is over --llm-budget={cap:g}, as a call's cost is known only afterwards. "
            "Set max_tokens on any call that lacks it."
        ]

    def _bless(self) -> list[str]:
        from trialrun._results.blessing import bless

        try:
            return bless(
                self._tests,
                self._gates_so_far,
                self._session.config.rootpath,
                is_whole=self._shard is None,
                shared=self._shared,
            )
        except (OSError, UsageError) as error:
            self._session.exitstatus = pytest.ExitCode.USAGE_ERROR
            return [f"Could not bless: {error}"]


def correct_reports(session: pytest.Session) -> None:
    """Write them again with the final exit status. The record is read back, since holding it slows every exit."""
    from trialrun._plugin.session.other_failures import add_to, unexplained
    from trialrun._results.serialization import read_record

    def correct(record: RunRecord) -> None:
        record.exit_status = int(session.exitstatus)
        add_to(record, [unexplained(record.exit_status)])
        _write(session, record)

    config = session.config
    if _NOT_KEPT in config.stash:
        correct(config.stash[_NOT_KEPT])
        return
    asked = config.option.llm_json and Path(config.invocation_params.dir, Path(config.option.llm_json).expanduser())
    for path in filter(None, [asked, last_run_file(config.rootpath)]):
        with suppress(OSError, UsageError):
            if path.is_file() and (record := read_record(path)).run == current_config().run_id:
                correct(record)
                return


def _write(session: pytest.Session, record: RunRecord) -> list[str]:
    config = session.config
    asked = {name: path for name in FORMATS if (path := getattr(config.option, f"llm_{name}"))}
    lines, all_written = write_reports(record, asked, Path(config.invocation_params.dir))
    if not all_written:
        session.exitstatus = session.exitstatus or pytest.ExitCode.USAGE_ERROR
    try:
        keep_as_last_run(record, config.rootpath)
    except OSError as error:
        # A read-only checkout is no reason to fail a run.
        config.stash[_NOT_KEPT] = record
        lines.append(f"Could not keep this run in .trialrun/runs: {error}")
    return lines


def _test(node_id: str, test: ReportedTest) -> TestRecord:
    outcome, trials = test.outcome, test.trials
    if test.cut_short is not None:
        outcome, failure = "error", plain_failure(test.cut_short)
        trials = [*trials, build_trial(Journal(), number=len(trials) + 1, outcome="error", failure=failure)]
    metadata = test.metadata or TestMetadata()
    return build_test(
        node_id, outcome, trials, metadata, recordings=test.recordings, xfailed=test.xfailed, seconds=test.seconds
    )


def _account_for_renames(session: pytest.Session, tests: list[TestRecord]) -> list[str]:
    if not (renamed := [test for test in tests if test.golden and test.golden.renamed_from]):
        return []
    from trialrun._results.renamed import discount_orphans, shared_cassette

    discount_orphans(tests, renamed)
    if (problem := shared_cassette(renamed)) is None:
        return []
    session.testsfailed += 1
    session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
    return [printable(problem)]


def without_secrets(properties: list[tuple[str, object]]) -> list[tuple[str, object]]:
    """JUnit shows each value as text. One with no secret in it stays as it is, for other plugins."""
    return [
        (redact(str(name)), value if (text := redact(str(value))) == str(value) else text) for name, value in properties
    ]


def junit_properties(node_id: str, reported: ReportedTest) -> list[tuple[str, object]]:
    test = _test(node_id, reported)
    tokens = tokens_of(test.trials)
    return [
        ("trials", test.trials_passed + test.trials_failed + test.trials_errored),
        ("trials_passed", test.trials_passed),
        ("trials_failed", test.trials_failed),
        ("trials_errored", test.trials_errored),
        ("input_tokens", tokens.input_tokens),
        ("output_tokens", tokens.output_tokens),
        ("cost_usd", "unknown" if test.cost_usd is None else f"{test.cost_usd:.10f}".rstrip("0").rstrip(".")),
    ]


def _gates(tests: list[TestRecord], shared: list[SharedCalls], *, against_baselines: bool) -> list[Gate]:
    if not any(test.plan.tolerates_noise for test in tests):
        return []
    from trialrun._results.gates import build_gates

    return build_gates(tests, against_baselines=against_baselines, shared=shared)


def _leaderboards(tests: list[TestRecord], shared: list[SharedCalls]) -> list[Leaderboard]:
    if not any(test.variant for test in tests):
        return []
    from trialrun._results.leaderboards import build_leaderboards

    return build_leaderboards(tests, shared)


def _withhold_unfinished(gates: list[Gate], tests: list[TestRecord]) -> list[Gate]:
    """The cases that happened to run before the stop can neither pass a gate nor fail it."""
    groups = by_function_and_variant(tests)

    def is_unfinished(gate: Gate) -> bool:
        cases = groups[group_of(gate)]
        return any(len(cases) < case.cases_in_set for case in cases)

    why = "the run stopped before all of its cases had run"
    return [replace(gate, outcome="error", reason=why) if is_unfinished(gate) else gate for gate in gates]


def _announce(session: pytest.Session, gates: list[Gate], tests: dict[str, TestRecord]) -> None:
    """Make each gate a result of its own in pytest's summary, its JUnit file and its exit status.

    `tests` are by node id, as their own ids may be redacted.
    """
    for gate in gates:
        report = _report(gate)
        if gate.outcome == "error":
            compat.report_as_junit_error(session.config, report)
        # A gate errors only along with one of its cases, which has already set the exit status.
        _add_result(session, report, fails_the_run=gate.outcome == "failed")
    _remember_for_last_failed(session.config, gates, tests)


def _add_result(session: pytest.Session, report: pytest.TestReport, *, fails_the_run: bool) -> None:
    if (writer := compat.junit_writer(session.config)) is not None:
        writer.pytest_runtest_logreport(report)
        writer.pytest_runtest_logreport(
            pytest.TestReport(report.nodeid, report.location, {}, "passed", None, "teardown")
        )
    if fails_the_run:
        session.testsfailed += 1
        session.exitstatus = session.exitstatus or pytest.ExitCode.TESTS_FAILED
        compat.count_as_failed(session.config, report)


def _remember_for_last_failed(config: pytest.Config, gates: list[Gate], tests: dict[str, TestRecord]) -> None:
    """`--lf` must rerun every case of a gate that did not pass, or it could be green with the gate still red."""
    cache: Any = config.pluginmanager.getplugin("lfplugin")
    if cache is None or not (unpassed := [gate for gate in gates if gate.outcome != "passed"]):
        return
    groups = by_function_and_variant(replace(test, id=node_id) for node_id, test in tests.items())
    for gate in unpassed:
        for case in groups[group_of(gate)]:
            cache.pytest_runtest_logreport(_report(replace(gate, id=case.id)))


def _report(gate: Gate) -> pytest.TestReport:
    file, _, name = gate.id.partition("::")
    failed = gate.outcome != "passed"
    why = printable(gate.reason) if failed else None
    return pytest.TestReport(gate.id, (file, None, name), {}, "failed" if failed else "passed", why, "call")
