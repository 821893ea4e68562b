"""The hooks that run an llm test as a series of trials, and put what happened into its reports."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from trialrun._core.errors import BudgetExceeded, GuardError, ParseError, TrialrunWarning
from trialrun._core.text import printable
from trialrun._intercept.placeholder_keys import keys_for_replay
from trialrun._models.model import Model, configured_spec, default_model
from trialrun._plugin import compat
from trialrun._plugin.collect.spec import Specs
from trialrun._plugin.marker import llm_marks, params_of
from trialrun._plugin.reported import METADATA, RESULT
from trialrun._plugin.run import outcomes, postconditions
from trialrun._plugin.run.repeating import TimeLimits, run_trials
from trialrun._plugin.run.shared_fixtures import SharedFixtures
from trialrun._plugin.run.trials import Series, Trial, TrialAhead
from trialrun._results.building import TestMetadata, TestResult
from trialrun._results.serialization import encode
from trialrun._runtime.context import begin_fixture_setup, current_context, end_fixture_setup
from trialrun._runtime.journal import Journal
from trialrun._runtime.reporting import doubt

if TYPE_CHECKING:
    from trialrun._blocks.tracer import TraceWriter
    from trialrun._runtime.interfaces import Session

_WRONG_REPLIES = (ParseError, GuardError, BudgetExceeded)


class Trials:
    def __init__(
        self,
        specs: Specs,
        shared_fixtures: SharedFixtures,
        session: Session,
        tracer: TraceWriter | None,
        *,
        is_worker: bool,
    ) -> None:
        self.running: Trial | None = None
        # `blame` and `mutate` choose each test's trials themselves.
        self.make_series: Callable[..., Series] = Series
        self._shared_fixtures = shared_fixtures
        self._specs = specs
        self.session = session
        self._tracer = tracer
        self._series: Series | None = None
        self._waiting: dict[pytest.Item, Series] = {}
        self._repeating = False
        self._in_body = False
        self._regression: str | None = None
        self.time_limits = TimeLimits()
        self._keys: ExitStack | None = None
        self._process = None if is_worker else os.getpid()

    def series_of(self, item: pytest.Item) -> Series:
        """The series of a test that has yet to start."""
        if item not in self._waiting:
            self._waiting[item] = self._new_series(item)
        return self._waiting[item]

    def _take_series(self, item: pytest.Item) -> Series:
        waiting = self._waiting.pop(item, None) if self._waiting else None
        return waiting or self._new_series(item)

    def _new_series(self, item: pytest.Item) -> Series:
        series = self.make_series(item, self._specs.of(item), self._tracer, self._shared_fixtures.adoptions)
        series.fixtures = partial(self._shared_fixtures.journals_of, item)
        return series

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """A plain test with one trial runs by pytest's own protocol, or another plugin's."""
        self._series = series = self._take_series(item) if llm_marks(item) else None
        is_plain = series is None or (series.plan.runs == 1 and series.plan.min_score is None)
        self._repeating = (
            not is_plain and isinstance(item, pytest.Function) and not item.config.getoption("setuponly", False)
        )
        if series is None or not self._repeating:
            return None
        run_trials(series, nextitem, self.time_limits, self._conclude)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self.running = self._regression = None
        if self._series is None or self._series.item is not item:
            if not llm_marks(item):
                self._withdraw_keys()
                return (yield)
            self._series, self._repeating = self._take_series(item), False
        if self._keys is None:
            # Setting them is slow, so they stay until a test that is not ours.
            self._keys = ExitStack()
            self._keys.enter_context(keys_for_replay())
        self.running = trial = self._series.begin_trial()
        # pytest takes longer to run the `llm` fixture than a replay takes, and skips one that has a value.
        if fills_llm := self._series.spec.alone_takes_llm:
            spec_before = configured_spec()
            compat.set_argument(item, "llm", default_model() or Model())
        begin_fixture_setup()
        try:
            yield
        finally:
            end_fixture_setup()
            self._shared_fixtures.inform(item, trial.journal)
        # Another fixture may have set TRIALRUN_MODEL.
        if fills_llm and configured_spec() != spec_before:
            compat.set_argument(item, "llm", default_model() or Model())
        if (problem := self._series.spec.problem or self._series.guard.error(before_its_calls=True)) is not None:
            raise problem
        postconditions.refuse_unawaited_method(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, object, object]:
        if request.scope == "function":
            return (yield)
        with self._shared_fixtures.owning_calls(fixturedef, request, in_llm_test=self.running is not None):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if (trial := self.running) is None or (series := self._series) is None:
            return (yield)
        self._in_body = True
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            self._after_body(series, trial, error)
            raise
        self._after_body(series, trial, None)
        if trial.journal.failures:
            raise trial.journal.failures[0]
        if self._regression is not None:
            account, self._regression = self._regression, None
            pytest.fail(account, pytrace=False)
        for message in trial.journal.doubts:
            doubt(message)
        if trial.number == 1:
            postconditions.warn_of_missing_calls(series, trial.journal)
        if trial.journal.warnings:
            _issue_warnings(item, trial.journal)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        if (trial := self.running) is None:
            return (yield)
        try:
            yield
        except BaseException:
            trial.close(ran_to_the_end=False)
            raise
        trial.close(ran_to_the_end=trial.verdicts is not None)
        if trial.journal.warnings:
            _issue_warnings(item, trial.journal)

    # Outermost, so that it has the last word after xfail and unittest have had theirs.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (trial := self.running) is None or (series := self._series) is None:
            return report
        raised = call.excinfo.value if call.excinfo else None
        if self._in_body and report.when == "call":
            _note_subtest(trial, report, raised, params_of(item))
            return report
        self._in_body = False
        if raised is not None or report.outcome != "passed" or trial.journal.errors:
            self._account_for_trouble(series, trial, call, report)
        outcomes.make_safe_to_show(report)
        self._attach(report, METADATA, series.spec.metadata if call.when == "setup" else None)
        if report.when != "teardown":
            trial.report = report
            return report if self._repeating or report.when == "setup" else series.verdict()
        self.running = None
        if not self._repeating:
            self._conclude(report)
        return report

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        ahead = current_context().concurrent_trial
        if (trial := ahead.trial if isinstance(ahead, TrialAhead) else self.running) is not None:
            trial.last_comparison = outcomes.describe_comparison(op, left, right)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """After Ctrl-C, what the unfinished test spent still counts."""
        if self.running is not None:
            self.running.close(ran_to_the_end=False)
        if (series := self._series) is not None:
            calls = [call for trial in series.trials for call in trial.journal.calls]
            self.session.count_shared(f"unfinished {series.item.nodeid}", calls)
        self.running = self._series = None
        self._withdraw_keys()

    def _withdraw_keys(self) -> None:
        if self._keys is not None:
            self._keys.close()
            self._keys = None

    def _account_for_trouble(
        self, series: Series, trial: Trial, call: pytest.CallInfo[None], report: pytest.TestReport
    ) -> None:
        item, raised = series.item, call.excinfo.value if call.excinfo else None
        outcomes.blame_cancellations(trial.journal, raised)
        error = outcomes.apply_errors(item, call, report, trial.errors_for(report))
        if (
            self._repeating
            and error is None
            and report.failed
            and isinstance(raised, _WRONG_REPLIES)
            and call.when == "setup"
        ):
            # A fixture that samples the model has measured it, so this is a failed trial and no broken set-up.
            report.when, trial.verdicts = "call", list(trial.journal.verdicts)
        trial.note(report, error or raised, params_of(item))
        if report.failed and error is None:
            outcomes.add_hints(item, report, trial.journal, self._regression)
            outcomes.add_tool_calls(report, trial.journal, raised)

    def _after_body(self, series: Series, trial: Trial, raised: BaseException | None) -> None:
        __tracebackhide__ = True
        self._in_body = False
        trial.journal.settle()
        trial.verdicts = list(trial.journal.verdicts)
        series.spec = series.guard.updated_spec()
        is_excused = trial.journal.errors or isinstance(raised, pytest.skip.Exception)
        if not is_excused and (unguarded := series.guard.error()) is not None:
            raise unguarded from None
        postconditions.enforce_budget(trial.journal, raised)
        baseline = series.spec.metadata.baseline
        if baseline and not (series.plan.tolerates_noise or series.item.config.option.llm_bless):
            account = postconditions.regression(trial, baseline, body_passed=raised is None)
            self._regression = account and printable(account)

    def _conclude(self, teardown: pytest.TestReport) -> None:
        if (series := self._series) is not None:
            self._attach(teardown, RESULT, series.result())
        self._series = None

    def _attach(self, report: pytest.TestReport, name: str, value: TestMetadata | TestResult | None) -> None:
        """A report that leaves its process, as under xdist or pytest-forked, can hold only plain values.

        The text is ASCII, since xdist cannot send every string that a model can write.
        """
        travels = value is not None and os.getpid() != self._process
        setattr(report, name, encode(value, ascii_only=True) if travels else value)


def _note_subtest(trial: Trial, report: pytest.TestReport, raised: BaseException | None, parameters: object) -> None:
    """pytest reports a subtest by itself. The test's own report answers for any error."""
    if report.failed:
        trial.note(report, raised, parameters)
        trial.failed_a_subtest = True
    outcomes.make_safe_to_show(report)


def _issue_warnings(item: pytest.Item, journal: Journal) -> None:
    while journal.warnings:
        item.warn(TrialrunWarning(journal.warnings.pop(0)))
