"""Ending a run that has something to record: its gates, record, reports and baselines."""

from __future__ import annotations

from pathlib import Path

import pytest

from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject
from trialrun._plugin.gates import announce
from trialrun._plugin.options import read_budget
from trialrun._report.outputs import FORMATS, write_reports
from trialrun._report.terminal import summary_lines
from trialrun._results.gates import build_gates
from trialrun._results.leaderboards import build_leaderboards
from trialrun._results.record import build_record, keep_as_last_run
from trialrun._results.shards import deferred
from trialrun._runtime.config import settings


class Closing:
    """Make it before the JUnit file is written, and call `finish` once the exit status is known."""

    def __init__(
        self, session: pytest.Session, by_node_id: dict[str, JsonObject], shard: JsonObject | None, *, was_stopped: bool
    ) -> None:
        self._session = session
        self._options = session.config.option
        self._tests = tests = list(by_node_id.values())
        self._shard = shard
        gates = build_gates(tests, against_baselines=not self._options.llm_bless)
        # Blessing still leaves out a set that was failing when the run stopped.
        self._gates_so_far = deferred(gates) if shard else gates
        if was_stopped:
            from trialrun._plugin.dead_ends import withhold_unfinished

            gates = withhold_unfinished(gates, tests)
        self._gates = self._gates_so_far if shard else gates
        if not shard:
            announce(session, gates, by_node_id)

    def finish(self, shared: list[JsonObject]) -> list[str]:
        """The lines for the terminal."""
        blessed = self._bless() if self._options.llm_bless else []
        about = {
            "run": settings().run_id,
            "mode": settings().mode,
            "jobs": settings().jobs,
            "exit_status": int(self._session.exitstatus),
            "blessing": self._options.llm_bless,
            "ignore": [pattern.pattern for pattern in settings().ignore],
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
        cap, spent = read_budget(self._session.config, self._options), record["totals"]["spent_usd"]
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
