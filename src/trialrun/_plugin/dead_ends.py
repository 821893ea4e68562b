"""Ending a run at a dead key, a spent quota or a cassette that cannot be written, as -x would."""

from __future__ import annotations

from typing import Any

import pytest

from trialrun._core.jsonish import JsonObject
from trialrun._results.record import by_function_and_variant, group_of


def stop_run(config: pytest.Config, why: str) -> None:
    """An xdist worker stops itself, and the controller hands out no more tests."""
    message = f"stopping after {why}"
    distributed: Any = config.pluginmanager.getplugin("dsession")
    session: Any = config.pluginmanager.getplugin("session")
    if distributed is not None:
        distributed.shouldstop = distributed.shouldstop or message
    else:
        session.shouldfail = session.shouldfail or message


def withhold_unfinished(gates: list[JsonObject], tests: list[JsonObject]) -> list[JsonObject]:
    """The cases that happened to run before the stop can neither pass a gate nor fail it."""
    groups = by_function_and_variant(tests)

    def is_unfinished(gate: JsonObject) -> bool:
        cases = groups[group_of(gate)]
        return any(len(cases) < case["cases_in_set"] for case in cases)

    unjudged = {"outcome": "error", "reason": "the run stopped before all of its cases had run"}
    return [gate | unjudged if is_unfinished(gate) else gate for gate in gates]
