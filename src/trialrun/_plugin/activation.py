"""Registering the hooks for llm tests, once a run turns out to have one."""

from __future__ import annotations

import os
from contextlib import AbstractContextManager, nullcontext

import pytest

from trialrun._core.errors import UsageError
from trialrun._intercept.install import install
from trialrun._plugin.event_loop import EventLoop
from trialrun._plugin.options import check_models_and_prices
from trialrun._plugin.results import Results
from trialrun._plugin.setups import read_markers
from trialrun._plugin.shared_fixtures import SharedFixtures
from trialrun._plugin.trials import Trials
from trialrun._runtime.config import settings
from trialrun._runtime.lanes import current_lane


def activate(config: pytest.Config, llm_tests: list[pytest.Item], results: Results) -> None:
    # A usage error would crash an xdist worker, so there each test reports it at set-up.
    if not hasattr(config, "workerinput"):
        _check_usage(llm_tests)
    install()
    trials = Trials(SharedFixtures(llm_tests, results))
    config.pluginmanager.register(trials, "trialrun-trials")
    config.pluginmanager.register(trials.time_limits, "trialrun-time-limits")
    loop = EventLoop(config, lambda: trials.running is not None)
    config.pluginmanager.register(loop, "trialrun-event-loop")
    # A replay never waits, and these flags are for stepping through one test at a time.
    stepping = any(config.getoption(name, False) for name in ("usepdb", "trace", "setupshow"))
    if settings().jobs > 1 and settings().mode != "replay" and not stepping:
        from trialrun._plugin.overlap.hooks import Overlap

        config.pluginmanager.register(Overlap(config, settings().jobs, trials, loop), "trialrun-overlap")
        _announce_slow_setup(config)


def _announce_slow_setup(config: pytest.Config) -> None:
    """Suspending capture from an overlapping trial would garble that of the test being reported."""
    terminal, without_capture = os.dup(2), settings().visible
    config.add_cleanup(lambda: os.close(terminal))

    def visible() -> AbstractContextManager[object]:
        if current_lane() is None:
            return without_capture()
        os.write(terminal, b"\ntrialrun: fetching or loading a local model, which can take minutes the first time\n")
        return nullcontext()

    settings().visible = visible


def _check_usage(llm_tests: list[pytest.Item]) -> None:
    where = ""
    try:
        check_models_and_prices()
        for item in llm_tests:
            where = f"{item.nodeid}: "
            read_markers(item)
    except UsageError as error:
        raise pytest.UsageError(f"{where}{error}") from None
