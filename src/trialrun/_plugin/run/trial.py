"""One run of a test's set-up, body and teardown, during all of which it owns every model call."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

from trialrun._cassettes.recorder import Recorder
from trialrun._core.checks import Verdict
from trialrun._plugin.run import outcomes
from trialrun._plugin.run.failures import describe_failure
from trialrun._results.building import build_trial
from trialrun._results.record import Failure, Outcome, TrialRecord
from trialrun._runtime.context import ConcurrentTrial, owned_by
from trialrun._runtime.journal import Journal

if TYPE_CHECKING:
    from trialrun._blocks.tracer import TraceWriter


class Trial:
    def __init__(self, number: int, journal: Journal, recorder: Recorder, tracer: TraceWriter | None) -> None:
        self.number = number
        self.journal = journal
        self.recorder = recorder
        self.outcome: Outcome = "passed"
        self.failure: Failure | None = None
        self.error: BaseException | None = None
        # The report of the set-up if that did not pass, or else of the body.
        self.report: pytest.TestReport | None = None
        # None until the body has run.
        self.verdicts: list[Verdict] | None = None
        self.last_comparison: str | None = None
        self.failed_a_subtest = False
        self._reported: list[BaseException] = []
        self._tracer = tracer
        self._owner = owned_by(journal=journal, recorder=recorder)

    def errors_for(self, report: pytest.TestReport) -> list[BaseException]:
        """The recorded errors that this phase must answer for."""
        if report.when == "setup" and report.passed:
            # The body may yet get the same request through.
            return []
        errors: list[BaseException] = list(self.journal.errors)
        if report.when == "teardown":
            return [error for error in errors if error not in self._reported]
        self._reported += errors
        return errors

    def note(self, report: pytest.TestReport, error: BaseException | None) -> None:
        outcome = outcomes.outcome_of(report, error)
        if outcome != "passed" and (self.outcome == "passed" or (outcome == "error" and self.outcome != "error")):
            self.outcome, self.error = outcome, error
            if outcome != "skipped":
                self.failure = describe_failure(error, report, self.last_comparison, self.journal.verdicts)
                self.failure.crash &= outcome == "failed"

    def close(self, *, ran_to_the_end: bool) -> None:
        with self._owner:
            self.journal.settle()
            if self._tracer is not None:
                self._tracer.flush()
            self.recorder.close(passed=ran_to_the_end and self.outcome == "passed" and not self.journal.errors)
        if self.outcome == "passed" and self.verdicts is None:
            # As under --setup-only.
            self.outcome = "skipped"

    def to_record(self) -> TrialRecord:
        return build_trial(
            self.journal, number=self.number, outcome=self.outcome, failure=self.failure, verdicts=self.verdicts or ()
        )


class TrialAhead(ConcurrentTrial):
    """What the context knows of a trial that `--llm-jobs` runs beside others."""

    def __init__(self, trial: Trial) -> None:
        super().__init__(trial.journal)
        self.trial = trial
        # What it has printed, logged and warned, as functions that do so again. None once pytest has reached it.
        self.held_output: list[Callable[[], object]] | None = []

    def take_output(self, *, and_stop: bool = False) -> list[Callable[[], object]]:
        taken, self.held_output = self.held_output or [], None if and_stop else []
        return taken
