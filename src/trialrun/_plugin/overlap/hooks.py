"""The hooks that start jobs ahead, and hand each to pytest as it reaches that trial.

pytest still runs set-up, call and teardown for one trial at a time and in order, so reports are as in a serial run.
"""

from __future__ import annotations

import concurrent.futures
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from trialrun._plugin.event_loop import EventLoop, replaced
from trialrun._plugin.marker import SIBLINGS, is_llm_test
from trialrun._plugin.overlap import hazards
from trialrun._plugin.overlap.job import Job, set_up_wider_fixtures
from trialrun._plugin.overlap.lookahead import Lookahead, are_siblings
from trialrun._plugin.overlap.output import Diversions
from trialrun._plugin.series import Series
from trialrun._plugin.trials import Trials
from trialrun._tap.settings import settings

# Jobs that have ended keep their fixtures until their turn. This many times the limit may wait behind a slow one.
_BACKLOG = 4


class Overlap:
    def __init__(self, config: pytest.Config, limit: int, trials: Trials, loop: EventLoop) -> None:
        self._limit = limit
        self._trials = trials
        self._loop = loop
        self._lookahead = Lookahead(config)
        self._ahead: dict[tuple[pytest.Item, int], Job] = {}
        self._current: Job | None = None
        self._overlapping: Series | None = None
        self._nextitem: pytest.Item | None = None
        self._diversions: Diversions | None = None
        self._hazards: dict[pytest.Item, str | None] = {}

    # Outermost, so that the diversions enclose what pytest sets up for each test.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> Generator[None, Any, Any]:
        self._nextitem = nextitem
        self._overlapping = self._if_it_can_overlap(item)
        if self._overlapping is not None and self._diversions is None:
            self._diversions = Diversions(item)
        try:
            return (yield)
        except BaseException:
            self._drop(list(self._ahead.values()), wait=False)
            raise
        finally:
            if self._diversions is not None and not self._ahead:
                self._diversions.close()
                self._diversions = None

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._current = None
        # A plugin that reruns a failed test has started a series of its own.
        if (
            (series := self._overlapping) is None
            or series.trials[-1:] != [self._trials.running]
            or not self._diversions
        ):
            return (yield)
        self._diversions.during_a_test()

        def set_up() -> None:
            __tracebackhide__ = True
            set_up_wider_fixtures(item)
            trial = series.trials[-1]
            if (job := self._ahead.pop((item, trial.number), None)) is None:
                job = Job(series, trial.number, trial)
                item.addfinalizer(job.tear_down)
                job.set_up()
            self._current = job
            job.hand_over_fixtures()

        item.setup = set_up  # type: ignore[method-assign]
        try:
            return (yield)
        finally:
            del item.setup

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        if (job := self._current) is None:
            return (yield)
        with replaced(pyfuncitem, "obj", lambda **_: self._see_through(job)):
            return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.when == "call" and self._current is not None and self._current.seconds:
            report.duration = self._current.seconds
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item, nextitem: object) -> Generator[None, None, None]:
        """Jobs that pytest will not come to must end before the wider fixtures that they use."""
        if self._ahead and nextitem is not item.parent:
            goes_on = are_siblings(item, nextitem)
            self._drop([job for job in self._ahead.values() if job.series.item is item or not goes_on], wait=True)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        """A failed teardown can stop the run after the next test was promised."""
        self._drop(list(self._ahead.values()), wait=True)
        if self._diversions is not None:
            self._diversions.close()

    def _if_it_can_overlap(self, item: pytest.Item) -> Series | None:
        if not is_llm_test(item):
            return None
        series, family = self._trials.series_of(item), item.stash.get(SIBLINGS, [item])
        if series.setup.problem is not None or (len(family) == 1 and series.plan.runs == 1):
            return None
        if family[0] not in self._hazards:
            claimed = isinstance(item, pytest.Function) and self._loop.is_claimed(item)
            self._hazards[family[0]] = "another plugin runs it" if claimed else hazards.hazard(item)
        why = "it is marked serial=True" if series.setup.serial else self._hazards[family[0]]
        # Its trials can still overlap, once pytest has run that hook for the first.
        series.setup.about["ran_alone"] = why or (hazards.hook_hazard(item) if len(family) > 1 else None)
        return None if why else series

    def _see_through(self, job: Job) -> object:
        __tracebackhide__ = True
        series, about = job.series, job.series.setup.about
        if job.ending is None and not job.is_async and (why := hazards.thread_hazard(job.twin.funcargs)):
            about["ran_alone"] = self._hazards[series.item.stash.get(SIBLINGS, [series.item])[0]] = why
            job.run_here()
            return job.hand_over_result()
        if job.ending is None:
            self._start(job)
        self._fill(job)
        while job.is_running:
            self._wait([job, *self._ahead.values()], concurrent.futures.FIRST_COMPLETED)
            self._fill(job)
        return job.hand_over_result()

    def _fill(self, current: Job) -> None:
        room = self._limit - sum(job.is_running for job in (current, *self._ahead.values()))
        room = min(room, self._limit * _BACKLOG - len(self._ahead))
        for series, number in self._wanted(current.series) if room > 0 else ():
            self._ahead[series.item, number] = job = Job(series, number)
            job.set_up()
            if job.setup_error is None:
                self._start(job)
            if (room := room - 1) == 0:
                return

    def _wanted(self, current: Series) -> Iterator[tuple[Series, int]]:
        """Only trials that a serial run is sure to make, short of an error or a stop, so none is paid for in vain."""
        yield from ((current, n) for n in current.trials_to_come() if (current.item, n) not in self._ahead)
        if current.setup.about.get("ran_alone") is None:
            for item in self._lookahead.cases_after(current.item, self._nextitem, self._limit * _BACKLOG):
                series = self._trials.series_of(item)
                yield from ((series, n) for n in series.trials_to_come() if (item, n) not in self._ahead)

    def _start(self, job: Job) -> None:
        job.start(self._loop.runner().get_loop() if job.is_async else None)

    def _wait(self, jobs: list[Job], until: Any) -> None:
        __tracebackhide__ = True
        endings: list[Any] = [job.ending for job in jobs if job.is_running]
        if endings and jobs[0].is_async:
            import asyncio

            self._loop.run(asyncio.wait(endings, return_when=until))
        # In short waits, since on Windows Ctrl-C does not interrupt one.
        while endings and not jobs[0].is_async:
            done, pending = concurrent.futures.wait(endings, 0.2, until)
            endings = list(pending) if not done or until == concurrent.futures.ALL_COMPLETED else []

    def _drop(self, jobs: list[Job], *, wait: bool) -> None:
        for job in jobs:
            job.abandon()
        try:
            self._wait(jobs if wait else [], concurrent.futures.ALL_COMPLETED)
        finally:
            for job in jobs:
                del self._ahead[job.series.item, job.trial.number]
                job.discard()
                if job.trial not in job.series.trials:
                    settings().count_shared(f"unused trial of {job.series.item.nodeid}", job.trial.journal.calls)
