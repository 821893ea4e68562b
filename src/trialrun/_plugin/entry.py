"""The hooks that pytest loads on every start. All else waits until a run turns out to have an llm test."""

from __future__ import annotations

import sys
from collections.abc import Generator
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pytest

from trialrun._core.errors import TrialrunError, UsageError
from trialrun._plugin import marker, options
from trialrun._plugin.results import Results
from trialrun._runtime.config import Settings, configured, settings

if TYPE_CHECKING:
    from trialrun._models.model import Model
    from trialrun._runtime.journal import Journal
    from trialrun._trace.trace import Trace

_RESULTS = pytest.StashKey[Results]()


def pytest_addoption(parser: pytest.Parser) -> None:
    options.add_options(parser)


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config, parser: pytest.Parser) -> Generator[None, Any, Any]:
    """A conftest may build an SDK client, or record under `cassette(name)`, as it is imported."""
    _start(early_config, early_config.known_args_namespace)
    try:
        return (yield)
    finally:
        options.add_short_options(parser)


def pytest_configure(config: pytest.Config) -> None:
    if _RESULTS not in config.stash:
        # Loaded too late for the hook above, as by `pytest_plugins` in a conftest.
        _start(config, config.option)
    chosen = settings()
    options.read_settings(chosen, config, config.option)
    config.addinivalue_line("markers", marker.DESCRIPTION)
    if worker := getattr(config, "workerinput", None):
        chosen.run_id, chosen.workers = worker["trialrun_run"], worker["workercount"]
        if "trialrun_home" in worker:
            from trialrun._plugin.hosts import Away

            config.pluginmanager.register(Away(config, worker["trialrun_home"]), "trialrun-away")
    _start_budget_and_trace(chosen, config)
    if capture := config.pluginmanager.getplugin("capturemanager"):
        chosen.visible = capture.global_and_fixture_disabled
    config.pluginmanager.register(config.stash[_RESULTS], "trialrun-results")
    if len(chosen.flagged_models) > 1:
        from trialrun._plugin.compared_models import ComparedModels

        config.pluginmanager.register(ComparedModels(chosen.flagged_models), "trialrun-compared-models")
    if config.option.llm_shard:
        from trialrun._plugin.shards import Shard

        index, count = config.option.llm_shard
        config.pluginmanager.register(Shard(index, count, config.stash[_RESULTS]), "trialrun-shard")
    if config.option.llm_prune:
        from trialrun._plugin.pruning import Pruning

        config.pluginmanager.register(Pruning(config.stash[_RESULTS]), "trialrun-pruning")


def _spare_assertion_rewriting(config: pytest.Config) -> None:
    """pytest rewrites every module of a plugin's package. Ours have no assertion, and it doubles their import time."""
    hook = config.pluginmanager.rewrite_hook
    getattr(hook, "_must_rewrite", set()).discard("trialrun")
    getattr(hook, "_marked_for_rewrite_cache", {}).clear()


def _start(config: pytest.Config, flags: Any) -> None:
    _spare_assertion_rewriting(config)
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    chosen = cleanup.enter_context(configured(Settings()))
    options.read_settings(chosen, config, flags)
    config.stash[_RESULTS] = results = Results(config)
    chosen.count_shared = results.count_shared
    if chosen.mode == "replay" and "--no-cassette" not in config.invocation_params.args:
        from trialrun._plugin.import_keys import KeysForImports

        keys = KeysForImports()
        cleanup.callback(keys.withdraw)
        config.pluginmanager.register(keys, "trialrun-import-keys")


def _start_budget_and_trace(chosen: Settings, config: pytest.Config) -> None:
    cap, trace_path = options.read_budget(config, config.option), config.option.llm_trace
    # A worker on another host does not see the controller's PYTEST_ADDOPTS.
    cap = getattr(config, "workerinput", {}).get("trialrun_cap", cap)
    if cap is None and not trace_path:
        return
    from trialrun._plugin import whole_run

    if cap is not None:
        whole_run.start_ledger(chosen, config, cap)
    if trace_path:
        whole_run.start_tracer(chosen, config, trace_path)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config: pytest.Config, specs: list[Any]) -> None:
    from trialrun._plugin.hosts import Home, is_away

    if any(map(is_away, specs)):
        config.pluginmanager.register(Home(config), "trialrun-home")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["trialrun_run"] = settings().run_id
    node.workerinput["trialrun_steals"] = node.config.getoption("dist") == "worksteal"
    if (cap := options.read_budget(node.config, node.config.option)) is not None:
        from trialrun._plugin.whole_run import share_ledger

        share_ledger(node, cap)


def pytest_make_parametrize_id(val: object) -> str | None:
    """Ids such as `model0` would move recordings to another test when the list is reordered."""
    return marker.label_of(val)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_pycollect_makeitem() -> Generator[None, Any, Any]:
    made = yield
    if isinstance(made, list) and len(made) > 1 and isinstance(made[0], pytest.Item):
        for item in made:
            item.stash[marker.SIBLINGS] = made
    return made


def pytest_itemcollected(item: pytest.Item) -> None:
    if marker.uses_our_fixtures(item) and not marker.is_llm_test(item):
        item.add_marker("llm")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> Generator[None, None, None]:
    # Deselected tests count too: they decide which shared fixtures are recorded.
    collected = list(items)
    yield
    llm_tests = [item for item in dict.fromkeys(collected + items) if marker.is_llm_test(item)]
    if llm_tests and not config.pluginmanager.has_plugin("trialrun-trials"):
        from trialrun._plugin.activation import activate

        activate(config, llm_tests, config.stash[_RESULTS])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Checks and mocks work in any test, so their failures are tidied in any test."""
    raised = call.excinfo and call.excinfo.value
    if isinstance(raised, TrialrunError) or (raised and "trialrun._core.checks" in sys.modules):
        from trialrun._plugin.tracebacks import tidy

        tidy(item, call)
    return (yield)


# Neither takes `request`, which would cost pytest more than a replayed call's look-up does.
@pytest.fixture
def llm() -> Model:
    """The model under test. It implies the `llm` marker."""
    from trialrun._models.model import Model, default_model

    _journal("llm")
    return default_model() or Model()


@pytest.fixture
def trace() -> Trace:
    """The model calls that this test makes, through any SDK. It implies the `llm` marker."""
    from trialrun._trace.trace import Trace

    return Trace(_journal("trace").calls)


def _journal(fixture: str) -> Journal:
    from trialrun._runtime.journal import current_journal

    journal = current_journal.get()
    if journal is None:
        raise UsageError(
            f"The {fixture} fixture was requested too late to mark the test, so its calls "
            "would not be recorded. Add @pytest.mark.llm to the test."
        )
    return journal
