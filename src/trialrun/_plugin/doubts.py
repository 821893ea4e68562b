"""Warnings for a test that passed without exercising the model that it seems to."""

from __future__ import annotations

from trialrun._core.text import shorten
from trialrun._models.providers import parse_spec
from trialrun._plugin.compared_models import flagged_model
from trialrun._plugin.series import Series
from trialrun._runtime.config import settings
from trialrun._runtime.journal import Journal

_NO_CALL = (
    "This llm test passed, but trialrun saw no model call in it. If the code under test did call a model, it did so "
    "in another process, on a client that is patched or not built on httpx, or answered from a cache."
)
_FLAG_UNUSED = (
    "--llm-model={spec} changed no request of this test, so the result says nothing about that model. Its calls name "
    "a model of their own, or are made in a wider-scoped fixture. Your own code can read the choice from `llm.spec`."
)
_ONE_REPLY = (
    "This test is repeated, but does not call the model under test. If its replies come from a cache or a wider-scoped "
    "fixture, every trial sees the same ones. Make the call in the test or a function-scoped fixture."
)
_ORPHAN = (
    "This test has no baseline, but there is one for {name} that no test owns. If the test was renamed, as when "
    "its id is a prompt's text, it is no longer guarded. Settle its name, then use --llm-bless --llm-prune."
)


def warn_of_missing_calls(series: Series, journal: Journal) -> None:
    in_fixtures = bool(journal.fixture_calls)
    if journal.errors:
        return
    about = series.setup.about
    if about["baseline"] is None and about["golden"]["orphans"] and not series.item.config.option.llm_bless:
        journal.warn(_ORPHAN.format(name=shorten(" and ".join(about["golden"]["orphans"]), 120)))
    if not (journal.calls or in_fixtures or journal.warnings):
        journal.warn(_NO_CALL)
    elif (spec := flagged_model(series.item)) and _ignores(spec, journal, in_fixtures=in_fixtures):
        journal.warn(_FLAG_UNUSED.format(spec=spec))
    elif series.plan.runs != 1 and not any(call._role == "subject" for call in journal.calls):
        journal.warn(_ONE_REPLY)


def _ignores(spec: str, journal: Journal, *, in_fixtures: bool) -> bool:
    chats = [call for call in journal.calls if call._role == "subject" and call._kind == "chat"]
    if not chats:
        return in_fixtures and spec != settings().flagged_models[0]
    real = {call.model for call in chats if call._source != "mocked"}
    return bool(real) and parse_spec(spec)[1] not in real
