"""What an llm test's reports carry from where it ran to where the run is summed up."""

from __future__ import annotations

import json
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from trialrun._core.jsonish import JsonObject

# Attributes on a report, which xdist carries to the controller.
TRIALS = "trialrun_trials"
ERROR_KIND = "trialrun_error"
FATAL = "trialrun_fatal"

_SEVERITY = ("passed", "skipped", "failed", "error")


class ReportedTest:
    """What pytest's reports have said of one llm test so far."""

    def __init__(self) -> None:
        self.outcome = "passed"
        self.xfailed = False
        self.seconds = 0.0
        self.trials: list[JsonObject] = []
        self.metadata: JsonObject = {}
        self.cut_short: str | None = "The run stopped before this test finished."

    def add(self, report: pytest.TestReport) -> None:
        outcome: str = report.outcome
        if report.failed and (report.when != "call" or hasattr(report, ERROR_KIND)):
            outcome = "error"
        # Another plugin may report an attempt under an outcome of its own, such as "rerun".
        if outcome in _SEVERITY:
            self.outcome = max(self.outcome, outcome, key=_SEVERITY.index)
        self.xfailed |= report.skipped and hasattr(report, "wasxfail")
        self.seconds += report.duration
        carried = vars(report).pop(TRIALS, {})
        carried = json.loads(carried) if isinstance(carried, str) else carried
        self.trials += carried.get("trials", [])
        self.metadata |= carried.get("about", {})
        if carried.get("failed"):
            self.outcome = max(self.outcome, "failed", key=_SEVERITY.index)
        if report.when == "teardown":
            self.cut_short = None
        elif is_crash(report):
            self.cut_short = str(report.longrepr)


def is_crash(report: pytest.TestReport) -> bool:
    return report.when not in ("setup", "call", "teardown")
