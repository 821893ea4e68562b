"""Tests that were recorded until they passed. A replay repeats the lucky reply, so the reports say how many it took."""

from __future__ import annotations

from trialrun._results.record import TestRecord

MEANING = "Earlier recordings of the same request failed, so a live run may fail too."
_ORDINALS = ("second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")


def recorded_again(test: TestRecord) -> str | None:
    """Such as "passed on the third recording"."""
    lucky = [trial for trial in test.trials if trial.recording > 1 and trial.outcome == "passed"]
    if not lucky:
        return None
    trial = max(lucky, key=lambda trial: trial.recording)
    count = trial.recording
    which = f"the {_ORDINALS[count - 2]} recording" if count - 2 < len(_ORDINALS) else f"recording {count}"
    return f"passed on {which}" + (f" of trial {trial.number}" if len(test.trials) > 1 else "")
