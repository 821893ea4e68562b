"""What a trial is held to once its body has run, besides its own assertions."""

from __future__ import annotations

import inspect
import sys

import pytest

from trialrun._blocks.budget import Budget
from trialrun._core.errors import UsageError
from trialrun._core.jsonish import JsonObject
from trialrun._core.text import shorten
from trialrun._plugin.trial import Trial
from trialrun._results.baselines import summarise
from trialrun._results.changes import changes_between
from trialrun._runtime.journal import Journal


def refuse_unawaited_method(item: pytest.Item) -> None:
    """unittest calls an `async def` method of a plain TestCase, drops the coroutine and reports a pass."""
    unittest, owner = sys.modules.get("unittest"), getattr(item, "cls", None)
    if unittest is None or owner is None or not issubclass(owner, unittest.TestCase):
        return
    is_async = inspect.iscoroutinefunction(getattr(owner, item.name, None))
    if is_async and not any(base.__name__.endswith("AsyncioTestCase") for base in owner.__mro__):
        raise UsageError(
            f"unittest would never await {item.name}. Derive {owner.__name__} from unittest.IsolatedAsyncioTestCase."
        )


def enforce_budget(journal: Journal, raised: BaseException | None) -> None:
    """A refusal fails the trial even if the code under test swallowed it, or an SDK renamed it."""
    __tracebackhide__ = True
    budget = journal.budget
    if not isinstance(budget, Budget) or getattr(raised, "_budget", None) is budget:
        return
    if (excess := budget._first_refusal or (None if raised else budget._overrun())) is not None:
        raise excess from None


def regression(trial: Trial, baseline: JsonObject, *, body_passed: bool) -> str | None:
    """An account of the blessed passes that this trial lost, if it lost any."""
    required = {key for key, verdict in baseline["verdicts"].items() if verdict["verdict"] == "PASS"}
    if not required or (now := summarise([trial.to_json()])) is None:
        return None
    # A body that failed never reached its later verdicts, which is no news.
    lost = [key for key in required if now["verdicts"].get(key, {"passed": not body_passed})["passed"] == 0]
    if not lost:
        return None
    one_trial = baseline | {
        "scores": now["scores"],
        "verdicts": {key: each | {"passed": int(key in required)} for key, each in baseline["verdicts"].items()},
    }
    changes = [
        change
        for change in changes_between(one_trial, now)
        if change.criterion in lost or change.kind in ("new", "tools", "reply")
    ]
    lines = [line for change in changes for line in change.lines]
    lines += ["If that is right, run with --llm-bless."] if body_passed else []
    return "\n".join([f"A blessed PASS no longer holds: {shorten(min(lost), 200)!r}", *lines])
