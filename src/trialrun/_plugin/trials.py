"""Running an llm test as a trial: the tap is on from set-up to teardown, and its journal goes into the report."""

from __future__ import annotations

import json
import shlex
from collections.abc import Callable, Generator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from trialrun._core.errors import TrialrunWarning, UsageError
from trialrun._core.journal import Journal
from trialrun._core.jsonish import JsonObject
from trialrun._plugin import outcomes
from trialrun._plugin.event_loop import EventLoop
from trialrun._plugin.marker import is_llm_test, marker_options
from trialrun._plugin.options import check_models_and_prices
from trialrun._plugin.owners import cassette_path, listening, owner_name
from trialrun._plugin.results import TRIALS, Results
from trialrun._plugin.shared_fixtures import SharedFixtures
from trialrun._results.trials import trial_to_json
from trialrun._tap.cassettes.misses import shown
from trialrun._tap.cassettes.recorder import Recorder
from trialrun._tap.cassettes.store import Owner
from trialrun._tap.install import install
from trialrun._tap.settings import settings

_NO_CALL = (
    "This llm test passed, but trialrun saw no model call in it. If the code under test did call a model, it did so "
    "in another process, on a client that is patched or not built on httpx, or answered from a cache."
)
_NEEDS_NO_KEY = "This test has recordings. To run it from them with no API key, pass --llm-mode=replay."


def activate(config: pytest.Config, llm_tests: list[pytest.Item], results: Results) -> None:
    # A usage error would crash an xdist worker, so there each test reports it at set-up.
    if not hasattr(config, "workerinput"):
        _check_usage(llm_tests)
    install()
    trials = Trials(SharedFixtures(llm_tests, results))
    config.pluginmanager.register(trials, "trialrun-trials")
    config.pluginmanager.register(EventLoop(config, lambda: trials.running is not None), "trialrun-event-loop")


def _check_usage(llm_tests: list[pytest.Item]) -> None:
    where = ""
    try:
        check_models_and_prices()
        for item in llm_tests:
            where = f"{item.nodeid}: "
            marker_options(item)
    except UsageError as error:
        raise pytest.UsageError(f"{where}{error}") from None


class Trial:
    """One run of a test's set-up, body and teardown."""

    def __init__(self, item: pytest.Item, number: int = 1) -> None:
        self.number = number
        self.journal = Journal()
        self.outcome = "passed"
        self.failure: JsonObject | None = None
        self.cassette = cassette_path(item)
        self._reported: list[BaseException] = []
        self._recorder = Recorder(
            self.cassette, Owner("test", owner_name(item)), _recording_command(item), trial=number
        )
        self._stack = ExitStack()
        self._stack.enter_context(listening(self.journal, self._recorder))

    def errors_for(self, report: pytest.TestReport) -> list[BaseException]:
        """The latched errors that this phase must answer for."""
        if report.when == "setup" and report.passed:
            # The body may yet get the same request through.
            return []
        errors: list[BaseException] = list(self.journal.errors)
        if report.when == "teardown":
            return [error for error in errors if error not in self._reported]
        self._reported += errors
        return errors

    def note(self, report: pytest.TestReport, error: BaseException | None) -> None:
        outcome = outcomes.outcome_of(report)
        if outcome != "passed" and (self.outcome == "passed" or (outcome == "error" and self.outcome != "error")):
            self.outcome = outcome
            self.failure = None if outcome == "skipped" else outcomes.failure_to_json(error, report)

    def close(self, *, ran_to_the_end: bool) -> None:
        with self._stack:
            self.journal.settle()
            self._recorder.close(passed=ran_to_the_end and self.outcome == "passed" and not self.journal.errors)


class Trials:
    def __init__(self, shared_fixtures: SharedFixtures) -> None:
        self.running: Trial | None = None
        self._shared_fixtures = shared_fixtures
        self._body_ran = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self.running = trial = Trial(item) if is_llm_test(item) else None
        self._body_ran = False
        if trial is None:
            return (yield)
        problem = None
        try:
            chosen = marker_options(item).get("model")
            trial.journal.model = settings().model if item.config.option.llm_model else chosen
        except UsageError as error:
            problem = error
        try:
            yield
        finally:
            self._shared_fixtures.pass_on_errors(item, trial.journal)
        if problem is not None:
            raise problem

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: Any, request: Any) -> Generator[None, object, object]:
        with self._shared_fixtures.owning_calls(fixturedef, request, in_llm_test=self.running is not None):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        if (trial := self.running) is None:
            return (yield)
        self._body_ran = True
        journal = trial.journal
        try:
            yield
        finally:
            journal.settle()
        if not (journal.calls or journal.errors or journal.warnings or self._shared_fixtures.made_calls_for(item)):
            journal.warn(_NO_CALL)
        _issue_warnings(item, journal)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        if (trial := self.running) is None:
            return (yield)
        try:
            yield
        except BaseException:
            trial.close(ran_to_the_end=False)
            raise
        trial.close(ran_to_the_end=self._body_ran)
        _issue_warnings(item, trial.journal)

    # Outermost, so that it has the last word after xfail and unittest have had theirs.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (trial := self.running) is None:
            return report
        error = outcomes.apply_errors(item, call, report, trial.errors_for(report))
        trial.note(report, error or (call.excinfo.value if call.excinfo else None))
        if report.failed and error is None and _lacks_only_a_key(report, trial.cassette):
            report.sections.append(("trialrun", _NEEDS_NO_KEY))
        outcomes.make_safe_to_show(report)
        finished = []
        if report.when == "teardown":
            self.running = None
            finished = [trial_to_json(trial.journal, number=trial.number, outcome=trial.outcome, failure=trial.failure)]
        # As ASCII text, since xdist cannot send every string that a model can write.
        setattr(report, TRIALS, json.dumps(finished, default=repr))
        return report

    def pytest_sessionfinish(self) -> None:
        if self.running is not None:
            self.running.close(ran_to_the_end=False)
            self.running = None


def _issue_warnings(item: pytest.Item, journal: Journal) -> None:
    while journal.warnings:
        item.warn(TrialrunWarning(journal.warnings.pop(0)))


def _lacks_only_a_key(report: pytest.TestReport, cassette: Path) -> bool:
    return settings().mode == "auto" and "api_key" in report.longreprtext.lower()[-1500:] and cassette.exists()


def _recording_command(item: pytest.Item) -> Callable[[], str]:
    def command() -> str:
        models = [f"--llm-model={spec}" for spec in item.config.option.llm_model]
        test = f"{Path(shown(item.path)).as_posix()}::{owner_name(item)}"
        return shlex.join(["pytest", test, *models, "--llm-mode=auto"])

    return command
